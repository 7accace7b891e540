import subprocess
import sys
from dataclasses import replace

import pytest

from tests.ir.recorded import found, map_of, recorded, shown, stages_in
from tritonparse.errors import TraceError
from tritonparse.ir import Position, Stage, blank_listing, find_stage, register_stage, stages

TRACE = "triton-3.6.0-cuda-90"


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(stages, "_stages", dict(stages._stages))


def opcodes(source_map, stage, numbers):
    return [source_map.listings[stage].opcodes[number - 1] for number in numbers]


def test_a_line_owns_what_it_calls():
    source_map = recorded(TRACE, "apply_swish")
    squash = ["neg.f32", "fma.rn.f32", "mul.f32", "ex2.approx.f32", "add.f32", "mov.b32", "div.full.f32"]
    assert opcodes(source_map, "ptx", source_map.lines_for(52, "ptx")) == [*squash, "mul.f32"]
    assert opcodes(source_map, "ptx", source_map.lines_for(13, "ptx", "activations.py")) == squash
    assert source_map.lines_for(13, "ptx") == source_map.lines_for(13, "ptx", "tions.py") == []


def test_counterparts():
    source_map = recorded(TRACE, "apply_swish")
    (index,) = found(source_map.listings["sass"], "LDG")
    assert source_map.location("sass", index + 1) == (Position("/home/dev/project/kernels.py", 51, 16),)
    counterparts = source_map.counterparts("sass", index + 1)
    assert list(counterparts) == ["ttir", "ttgir", "llir", "ptx"]
    assert opcodes(source_map, "ttir", counterparts["ttir"]) == ["tt.splat", "tt.addptr", "tt.load"]
    assert not any(source_map.counterparts("ptx", 1).values())


def test_asking_for_what_is_not_there_says_what_is():
    source_map = map_of(ttir="tt.return")
    with pytest.raises(TraceError, match=r"no stage 'ptx'. It has: ttir"):
        source_map.counts("ptx")
    with pytest.raises(TraceError, match="no line 0: it has lines 1 to 1"):
        source_map.location("ttir", 0)


def test_a_stage_that_was_too_large_is_reported_and_the_others_still_link():
    source_map = map_of(**{**stages_in(TRACE)["apply_swish"], "llir": "<file too large: 20000000 bytes>"})
    assert source_map.warnings == ["llir: not in the trace, as it was over the tracer's size limit"]
    assert source_map.counts("llir") == (0, 0)
    assert source_map.listings["sass"].locations == recorded(TRACE, "apply_swish").listings["sass"].locations


def test_windows_line_ends_change_nothing():
    texts = stages_in(TRACE)["scale_each"]
    source_map = map_of(**{stage: text.replace("\n", "\r\n") for stage, text in texts.items()})
    for stage, listing in recorded(TRACE, "scale_each").listings.items():
        assert source_map.listings[stage].locations == listing.locations
        assert shown(source_map.listings[stage]) == shown(listing)


def test_an_unknown_stage_is_plain_text_and_last():
    source_map = map_of(aaa="one\n\n\ttwo", sass="")
    assert list(source_map.listings) == ["sass", "aaa"]
    assert shown(source_map.listings["aaa"]) == ["one", "    two"]
    assert source_map.warnings == []


def test_a_registered_stage_is_read_in_its_place():
    seen = []

    def read(text, earlier):
        seen.extend(earlier)
        return blank_listing("mine", text)

    register_stage(Stage("mine", "Mine", find_stage("ttir").order + 1, read))
    assert list(map_of(llir="", mine="", ttir="").listings) == ["ttir", "mine", "llir"]
    assert seen == ["ttir"]


def test_a_stage_can_borrow_a_reader():
    register_stage(replace(find_stage("ttir"), name="linalg"))
    source_map = map_of(linalg='linalg.fill loc("k.py":3:1)')
    assert source_map.lines_for(3, "linalg") == [1]
    assert source_map.listings["linalg"].stage == "linalg"


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (lambda text, earlier: 1 / 0, "ZeroDivisionError"),
        (lambda text, earlier: None, "AttributeError"),
        (
            lambda text, earlier: replace(blank_listing("mine", text), code=[]),
            "code has 0 entries for 2 lines",
        ),
    ],
)
def test_a_broken_reader_costs_only_the_links(read, cause):
    register_stage(Stage("mine", "Mine", 1, read))
    source_map = map_of(mine="one\ntwo")
    assert shown(source_map.listings["mine"]) == ["one", "two"]
    (warning,) = source_map.warnings
    assert warning.startswith("mine: shown as plain text") and cause in warning


def test_entry_points_are_loaded_only_for_an_unknown_stage(tmp_path):
    (info := tmp_path / "plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tritonparse.stages]\nbad = missing:X\nmine = plugin:STAGE\n")
    (tmp_path / "plugin.py").write_text(
        "from tritonparse.ir import Stage\nSTAGE = Stage('mine', 'Own', 1, id)"
    )
    script = f"""
import sys
sys.path.append({str(tmp_path)!r})
from tritonparse.ir import find_stage
print(find_stage("ttir").title, "plugin" in sys.modules, find_stage("mine").title)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout == "TTIR False Own\n"
    assert "missing:X cannot be loaded" in result.stderr
