import pytest

from tests.events import NVIDIA, recorded, write_trace


@pytest.fixture(scope="session")
def two_kernels(tmp_path_factory):
    """Real compilations and launches, few enough to build many times."""
    events = recorded(NVIDIA)
    names = [e["payload"]["metadata"]["name"] for e in events if e["event_type"] == "compilation"][:2]
    kept = [e for e in events if (e.get("name") or e["payload"]["metadata"]["name"]) in names]
    return write_trace(tmp_path_factory.mktemp("trace") / "trace.ndjson", kept)
