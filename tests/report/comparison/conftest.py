import pytest

from tests.diff.runs import AFTER, BEFORE
from tritonparse.report import build_report


@pytest.fixture(scope="session")
def edited(tmp_path_factory):
    """The report of the edit that made matmul and attention worse."""
    out = tmp_path_factory.mktemp("edited")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(out)
        return build_report(AFTER, out, baseline=BEFORE, fail_on="regression", sarif=out / "findings.sarif")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A repository of its own, so that no other pyproject.toml is found."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path
