"""Snapshots made by hand, and the recorded program before and after an edit."""

from tests.events import FIXTURES
from tritonparse.diff.changes import compare_variants
from tritonparse.diff.matching import match_runs
from tritonparse.diff.picks import list_moved_picks
from tritonparse.diff.regressions import list_regressions
from tritonparse.diff.snapshot import (
    Details,
    FindingSnapshot,
    Function,
    KernelSnapshot,
    Round,
    Shape,
    Snapshot,
    VariantSnapshot,
)

# An H200 ran both. The edit gave matmul 256×256 tiles and attention one stage, and swapped one kernel.
BEFORE, AFTER = (FIXTURES / "edit" / f"{side}.ndjson.gz" for side in ("before", "after"))

BODY = (
    "x_ptr, n):\n    i = tl.program_id(0) * 64 + tl.arange(0, 64)\n    tl.store(x_ptr + i, i, mask=i < n)\n"
)
OTHER_BODY = (
    "q, k, v, out, scale):\n    for j in range(8):\n        acc += tl.dot(q, k) * scale\n    return acc\n"
)


def variant(
    hash, *, block=64, dtype="*fp32", line=7, call="launch(x)", body=BODY, path="/a/kernels.py", **more
):
    seconds, shape = more.pop("seconds", None), more.pop("shape", "n=1024")
    details = Details(
        traits={"dtype": {"x_ptr": dtype}, "constexpr": {"BLOCK": str(block)}},
        calls=(("main.py:main", line, call),),
        functions=(Function(path=path, line=3, text=f"def kernel({body}"),),
        shapes=(Shape(arguments=shape, grid=(8,), launches=1, seconds=seconds),),
        generated=more.pop("generated", False),
        dormant=more.pop("dormant", ()),
    )
    return VariantSnapshot(hash=hash, details=details, **{"target": "sm_90"} | more)


def kernel(name, *variants, pick=None, seconds=None):
    candidates = tuple(variant.hash for variant in variants)
    picks = (
        (Round(key="n=1024", candidates=candidates, pick=pick, config=pick, seconds=seconds),) if pick else ()
    )
    return KernelSnapshot(name=name, variants=variants, picks=picks)


def found(*rules, severity="warning"):
    return tuple(FindingSnapshot(rule=rule, severity=severity, message=rule) for rule in rules)


def match(before, after):
    return match_runs(Snapshot(kernels=tuple(before)), Snapshot(kernels=tuple(after)))


def pairs(matching):
    return {(pair.before.variant.hash, pair.after.variant.hash) for pair in matching.pairs}


def regressions(before, after, **thresholds):
    matching = match(before, after)
    changes = {pair: compare_variants(pair) for pair in matching.pairs}
    return [
        regression.rule
        for each in matching.kernels
        for regression in list_regressions(each, changes, list_moved_picks(each), thresholds)
    ]
