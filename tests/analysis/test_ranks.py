from tests.events import benchmark, compilation, digest, launch, write_trace
from tritonparse.analysis.ranks import list_deviations
from tritonparse.report import build_report
from tritonparse.trace import open_trace


def write_job(folder, odd):
    for rank in range(6):
        events = [compilation("a"), *[benchmark("a")] * rank, *odd.get(rank, [launch("a")] * 2)]
        write_trace(folder / f"dedicated_log_triton_trace_u_rank_{rank}_pid_{rank}_host_h_.ndjson", events)
    return folder


def test_ranks_that_did_the_same_make_one_variant_and_one_group(tmp_path):
    built = build_report(write_job(tmp_path / "logs", {}), tmp_path / "out")
    (variant,) = built.facts["kernels"][0]["variants"]
    assert (variant["launches"], variant["ranks"]) == (12, [0, 1, 2, 3, 4, 5])
    assert "All 6 ranks launched the same" in built.index.read_text()


def test_another_count_variant_or_shape_names_its_rank(tmp_path):
    odd = {
        1: [launch("a")],
        3: [launch("a"), launch("a", n=4096)],
        4: [launch("a"), launch("a"), compilation("b", block=64), launch("b", block=64)],
    }
    found = list_deviations(open_trace(write_job(tmp_path / "logs", odd)))
    assert [(d.ranks, d.variant.hash, d.shape and d.shape.grid, d.launches, d.usual) for d in found] == [
        ((1,), digest("a"), None, 1, 2),
        ((3,), digest("a"), (32,), 1, 0),
        ((4,), digest("b"), None, 1, 0),
    ]
    assert "Ranks 1, 3–4 of 6 launched" in build_report(tmp_path / "logs", tmp_path / "out").index.read_text()
