import pytest

from tests.ai.fakes import Server, isolate
from tritonparse.ai import backend


@pytest.fixture(autouse=True)
def programs(monkeypatch, tmp_path):
    """The only folder on PATH."""
    isolate(monkeypatch, tmp_path / "bin")
    monkeypatch.setattr(backend, "FIRST_PAUSE_SECONDS", 0.001)
    return tmp_path / "bin"


@pytest.fixture
def server(programs, monkeypatch):
    with Server() as running:
        running.point_all_providers_here(monkeypatch)
        yield running
