"""The diffs that a trial gives, of the kernel and of its call."""

import ast

import pytest

from tests.tune.launches import COPY, FIRST_LINE, tunable
from tritonparse.summary.findings import Finding, Proposal
from tritonparse.trace.events import AutotuneEvent, RecordedCandidate
from tritonparse.trace.model import Variant
from tritonparse.tune.call_edits import instructions_for
from tritonparse.tune.changes import Change

LARGER = Change((("BLOCK", 1024), ("num_warps", 8)))
RELAX, NARROW = Proposal(edit="relaxed atomics"), Proposal(edit="fp32", argument="scale")
TF32X3 = Proposal(edit="tf32x3")


def edited(body, proposal):
    launch = tunable(f"def kernel(x, scale):\n    {body}\n    tl.atomic_max(x, tl.load(scale))", (1,))
    finding = Finding("rule", "warning", "", file="k.py", line=FIRST_LINE + 1)
    if (change := launch.follow(Change(), finding, proposal)) is None:
        return None
    ast.parse(launch.module_for(change))
    (edit,) = instructions_for(launch, Variant("hash", "kernel"), change).edits
    assert edit.after.code.strip() in launch.module_for(change)
    assert edit.before.start_line == FIRST_LINE + 1 + body.count("\n") // 2
    return edit.after.code.strip()


@pytest.mark.parametrize(
    ("body", "proposal", "expected"),
    [
        ("tl.atomic_add(x, 1)  # größer", RELAX, 'tl.atomic_add(x, 1, sem="relaxed")  # größer'),
        ("ä = tl.atomic_add(x, (1 + 2))", RELAX, 'ä = tl.atomic_add(x, (1 + 2), sem="relaxed")'),
        ("tl.atomic_add(\n        x, 1,  # (one)\n    )", RELAX, 'x, 1, sem="relaxed",  # (one)'),
        ("tl.atomic_add(x, 1, None, 'acq_rel')", RELAX, 'tl.atomic_add(x, 1, None, "relaxed")'),
        ("tl.atomic_add(x, 1, sem='release')", RELAX, None),
        ("y = tl.load(x) * tl.load(scale + 1)", NARROW, "y = tl.load(x) * tl.load(scale + 1).to(tl.float32)"),
        ("y = x.to(tl.float64)", Proposal(edit="fp32"), "y = x.to(tl.float32)"),
        ("tl.dot(x, x, input_precision=HOW)", TF32X3, 'tl.dot(x, x, input_precision="tf32x3")'),
        ("tl.dot(x, x, allow_tf32=False)", TF32X3, 'tl.dot(x, x, input_precision="tf32x3")'),
        ("tl.dot(x, x, x, 'ieee')", TF32X3, 'tl.dot(x, x, x, "tf32x3")'),
        ("y = x * 1e300", Proposal(edit="fp32"), None),
    ],
)
def test_an_edit_touches_the_findings_line_alone(body, proposal, expected):
    assert edited(body, proposal) == expected


def instructions(tmp_path, program, inner=(), tuning=()):
    path = tmp_path / "program.py"
    path.write_text(program)
    line, text = next((n, text) for n, text in enumerate(program.split("\n"), 1) if "copy[" in text)
    launch = tunable(COPY, (8192,), n=1 << 20, BLOCK=128, stack=[(str(path), line, "main", text), *inner])
    found = instructions_for(launch, Variant("hash", "copy", tuning=list(tuning)), LARGER)
    assert path.read_text() == program
    return found


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (
            "copy[(triton.cdiv(n, 128),)](x, y, n, BLOCK=128)",
            "copy[(triton.cdiv(n, 1024),)](x, y, n, BLOCK=1024, num_warps=8)",
        ),
        ("copy[n // 128,](*given, BLOCK=128)", "copy[(n // 1024,)](*given, BLOCK=1024, num_warps=8)"),
        ("k.copy[n // 128,](x, y, n, 128, num_warps=4)", "k.copy[(n // 1024,)](x, y, n, 1024, num_warps=8)"),
        (
            "def f(size):\n    grid = (cdiv(n, size),)\n    copy[grid](x, y, n, BLOCK=size)",
            "    copy[(cdiv(n, 1024),)](x, y, n, BLOCK=1024, num_warps=8)",
        ),
        (
            "grid = lambda meta: (cdiv(n, meta['BLOCK']),)\ncopy[grid](x, y, n, BLOCK=128)",
            "copy[grid](x, y, n, BLOCK=1024, num_warps=8)",
        ),
    ],
)
def test_the_call_is_rewritten_with_its_grid(tmp_path, program, expected):
    found = instructions(tmp_path, program)
    assert [edit.after.code for edit in found.edits] == [expected]
    assert found.call is None


@pytest.mark.parametrize(
    "program",
    [
        "copy[(8192,)](x, y, n, BLOCK=128)",
        "copy[((n + 127) // 128,)](x, y, n, BLOCK=128)",
        "copy[(cdiv(n, 128),)](*tensors, n, 128)",
        "copy[(cdiv(n, 128),)](x, y, n, **config)",
        "copy[lambda meta: (cdiv(n, 128),)](x, y, n, BLOCK=128)",
        "def f(grid):\n    copy[grid](x, y, n, BLOCK=128)",
        "grid = (cdiv(m, 128),)\nm = 1\ncopy[grid](x, y, n, BLOCK=128)",
        "copy[(cdiv(n, 128),)](x, y, n, BLOCK=128); copy[(1,)](x, y, 1, BLOCK=128)",
    ],
)
def test_a_call_that_does_not_show_what_to_change_gets_words_and_no_diff(tmp_path, program):
    found = instructions(tmp_path, program)
    assert (found.edits, found.call) == ((), "`BLOCK=1024, num_warps=8`, on a grid of 1024")


def test_an_autotuned_kernel_gets_a_config(tmp_path):
    config = {"BLOCK": 128, "FLAG": True, "num_warps": 4, "num_ctas": 1, "num_stages": 3, "maxnreg": None}
    tuning = [AutotuneEvent(candidates=(RecordedCandidate("hash", config, picked=True),))]
    inner = [("/lib/site-packages/triton/runtime/autotuner.py", 1, "run", "")]
    found = instructions(tmp_path, "copy[grid](x, y, n)", inner, tuning)
    assert found.config == 'triton.Config({"BLOCK": 1024, "FLAG": True}, num_warps=8, num_stages=3)'
    with_one_config = instructions(tmp_path, "copy[grid](x, y, n)", inner)
    assert with_one_config.edits == () and "changing its `triton.Config`" in with_one_config.call


def test_a_config_keeps_its_hook(tmp_path):
    pick = RecordedCandidate("hash", {"BLOCK": 128, "num_warps": 4}, picked=True, pre_hook=True)
    found = instructions(tmp_path, "copy[grid](x, y, n)", tuning=[AutotuneEvent(candidates=(pick,))])
    assert found.config.endswith("num_warps=8, pre_hook=<the same as the best config's>)")
