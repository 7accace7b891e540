import pytest

from tests.events import compilation, launch, write_trace
from tritonparse.output import list_files
from tritonparse.report import build_report, reuse

EVENTS = [compilation("a"), launch("a"), compilation("b", "other"), launch("b", "other")]


@pytest.fixture
def rebuild(tmp_path, monkeypatch):
    """Builds again, checks the bytes against a fresh build, and says which kernels were rendered."""
    rendered, write_variant = [], reuse.write_variant
    monkeypatch.setattr(
        reuse, "write_variant", lambda task: rendered.append(task.variant.name) or write_variant(task)
    )

    def build(out, events, **options):
        rendered.clear()
        build_report(write_trace(tmp_path / "trace.ndjson", events), tmp_path / out, jobs=1, **options)
        return {name: (tmp_path / out / name).read_bytes() for name in list_files(tmp_path / out)}

    def again(events, **options):
        fresh = build("fresh", events, **options)
        assert build("out", events, **options) == fresh
        return list(rendered)

    build("out", EVENTS)
    return again


def test_nothing_changed_and_nothing_is_rendered(rebuild):
    assert rebuild(EVENTS) == []


def test_only_what_changed_is_rendered(rebuild):
    assert rebuild([*EVENTS, launch("b", "other", n=7)]) == ["other"]


def test_other_ir_under_the_same_hash_is_rendered(rebuild):
    changed = compilation("a")
    changed["payload"]["file_content"]["scale.ttir"] = EVENTS[0]["payload"]["file_content"][
        "scale.ttir"
    ].replace("12:4", "11:4")
    assert rebuild([changed, *EVENTS[1:]]) == ["scale"]


def test_another_title_renders_everything(rebuild):
    assert rebuild(EVENTS, title="Another") == ["scale", "other"]


def test_a_file_that_was_edited_or_removed_is_written_again(rebuild, tmp_path):
    next(tmp_path.glob("out/kernels/scale*/*.ttir")).write_text("edited")
    next(tmp_path.glob("out/kernels/other*/*.ttir")).unlink()
    assert rebuild(EVENTS) == ["scale", "other"]
