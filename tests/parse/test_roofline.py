import gzip
import json
from pathlib import Path

from click.testing import CliRunner

from tritonparse.cli.parse import command

TRACE = Path(__file__).parents[1] / "fixtures" / "versions" / "triton-3.4.0-cuda-90.ndjson.gz"


def parse(out):
    result = CliRunner().invoke(command, [str(TRACE), "-o", str(out)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [
        json.loads(line)
        for path in out.glob("*.gz")
        for line in gzip.decompress(path.read_bytes()).splitlines()
    ]


def test_each_launch_has_its_work(tmp_path):
    events = parse(tmp_path / "out")
    (at,) = (i for i, e in enumerate(events) if e["event_type"] == "roofline" and e["name"] == "tiled_matmul")
    launches = [e for e in events if e["event_type"] == "launch" and e["name"] == "tiled_matmul"]
    roofline = events[at]["roofline"]
    assert (roofline["is_gemm"], roofline["flops_per_cta"]) == (True, 2 * 64 * 64 * 128)
    assert roofline["bytes_breakdown_per_cta"] == {"load": 2 * 64 * 128 * 2, "store": 64 * 64 * 2}
    assert [entry["occurrence_id"] for entry in roofline["per_launch"]] == [
        e["occurrence_id"] for e in launches
    ]
    first = roofline["per_launch"][0]
    assert (first["grid"], first["num_ctas"], first["flops"]) == ([2, 2], 4, 2 * 128**3)
    assert first["bytes_moved"] == first["bytes_from_args"] == 3 * 128 * 128 * 2
    assert first["arithmetic_intensity"] == first["flops"] / first["bytes_moved"]
    following = events[at + 1]
    assert (following["event_type"], following["occurrence_id"]) == (
        "launch_diff",
        events[at]["occurrence_id"] + 1,
    )


def test_the_variable_switches_it_off(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITONPARSE_ANALYSIS", "loop_schedules")
    kinds = {event["event_type"] for event in parse(tmp_path / "out")}
    assert "launch_diff" in kinds
    assert "roofline" not in kinds
