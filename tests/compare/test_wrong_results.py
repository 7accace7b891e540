"""A wrong line counts once for its kernel, on any candidate, and no exemption for speed excuses it."""

import json

import pytest

from tests.compare.runs import BODY, compare, found, kernel, variant
from tritonparse.compare.gate import apply_gate
from tritonparse.compare.matching import match_runs
from tritonparse.compare.policy import Policy
from tritonparse.compare.runs import compare_runs
from tritonparse.explain.findings import baseline_lines
from tritonparse.sentences import describe_no_findings, describe_outcome
from tritonparse.summary.finding_groups import list_unchecked_parts
from tritonparse.summary.findings import Finding, Unchecked, Witness
from tritonparse.summary.kernels import AccessCounts
from tritonparse.summary.run import RunSummary, from_json

RULE = "offset-overflow"
NEEDS_CHECK = {"nan-origin": "the run was traced without `--check`"}


def fault(line=5, rule=RULE, severity="error"):
    return (
        Finding(rule, severity, "is wrong", file="/a/kernels.py", line=line, witness=Witness(argument="x")),
    )


def tuned(*wrong, pick="a", **more):
    candidates = (
        variant(
            name,
            block=block,
            findings=fault() if name in wrong else (),
            discarded=name != pick,
            launches=int(name == pick),
            benchmark_launches=9,
            stages={"ttir": None},
            **more,
        )
        for name, block in {"a": 64, "b": 128, "c": 256}.items()
    )
    return kernel("k", *candidates, pick=pick)


def gate(*kernels, fail_on):
    return apply_gate(RunSummary(kernels=kernels), fail_on.split(","), Policy())


def outcome(comparison):
    return [each.hash for each in comparison.regressions], [each.exemption for each in comparison.exempt]


@pytest.mark.parametrize(("wrong", "pick", "named"), [("c", "a", "c"), ("abc", "b", "b")])
def test_it_trips_a_gate_once_from_any_candidate(wrong, pick, named):
    after = tuned(*wrong, pick=pick)
    comparison = compare([tuned()], [after])
    assert outcome(comparison) == ([named], [])
    run = RunSummary(kernels=(after,), comparison=comparison)
    for conditions in (["error"], [RULE], ["regression", "warning"]):
        assert [each.hash for each in apply_gate(run, conditions, Policy()).tripped] == [named]


def test_neither_a_moved_pick_nor_inductors_search_excuses_it():
    for more in ({}, {"generated": True}):
        assert outcome(compare([tuned(**more)], [tuned("b", pick="b", **more)])) == (["b"], [])


def test_a_fault_that_the_baseline_had_is_not_new_wherever_the_pick_goes():
    assert outcome(compare([tuned("b")], [tuned("b", pick="b")])) == ([], [])


def test_curing_a_discarded_candidate_is_an_improvement():
    assert "1 improved" in compare([tuned("c")], [tuned()]).headline


@pytest.mark.parametrize(("line", "expected"), [(5, ([], ["already-in-kernel"])), (4, (["b"], []))])
def test_a_new_variant_is_excused_only_for_the_line_that_was_wrong(line, expected):
    old = variant("a", findings=fault())
    new = variant("b", dtype="*fp16", findings=fault(line))
    assert outcome(compare([kernel("k", old)], [kernel("k", old, new)])) == expected


@pytest.mark.parametrize(("line", "expected"), [(6, []), (5, ["b"])])
def test_a_fault_is_followed_by_its_text_and_another_cannot_take_its_place(line, expected):
    edited = variant("b", body=BODY.replace("\n", "\n    # a comment\n", 1), findings=fault(line))
    assert (
        outcome(compare([kernel("k", variant("a", findings=fault()))], [kernel("k", edited)]))[0] == expected
    )


@pytest.mark.parametrize(
    ("hash", "shape", "changed_stages", "excused"),
    [
        ("a", "n=1024", None, True),
        ("b", "n=1024", (), True),
        ("b", "n=1024", ("ttir",), False),
        ("b", "n=1024", None, False),
        ("a", "n=1000", None, False),
    ],
)
def test_a_new_rule_excuses_only_the_same_code_in_the_same_launches(hash, shape, changed_stages, excused):
    old = RunSummary(kernels=(kernel("k", variant("a")),))
    after = variant(hash, findings=fault(rule="out-of-bounds"), shape=shape)
    new = RunSummary(kernels=(kernel("k", after),), rules=(*old.rules, "out-of-bounds"))
    matching = match_runs(old, new)
    code = {} if changed_stages is None else {matching.pairs[0]: (changed_stages, True)}
    comparison = compare_runs(old, new, matching, Policy(), code)
    assert outcome(comparison) == (([], ["new-rule"]) if excused else ([hash], []))


def test_a_fault_is_not_gone_because_its_access_was_not_checked():
    after = variant("a", unchecked=(Unchecked(RULE, "it is loaded", argument="x"),))
    (pair,) = compare([kernel("k", variant("a", findings=fault()))], [kernel("k", after)]).variants
    assert (pair.verdict, pair.findings_lost) == ("same", ())


def test_a_rule_that_needs_check_is_missed_only_if_it_is_named():
    unchecked = kernel("k", variant("a", launches=1, stages={"ttir": None}, not_checked=NEEDS_CHECK))
    ordinary = gate(unchecked, fail_on="error,warning")
    assert (ordinary.tripped, ordinary.notices) == ((), ())
    assert [each.rule for each in gate(unchecked, fail_on="nan-origin").tripped] == ["incomplete"]


def test_a_named_rule_must_have_run_on_discarded_candidates_too():
    lacking = {RULE: "no grid", "register-spill": "no SASS"}
    used = variant("a", launches=1, stages={"ttir": None})
    both = kernel("k", used, variant("b", discarded=True, benchmark_launches=9, not_checked=lacking))
    assert [len(gate(both, fail_on=rule).tripped) for rule in lacking] == [1, 0]


def test_an_unchecked_access_passes_the_gate_but_not_for_a_proof():
    part = Unchecked("out-of-bounds", "it is loaded")
    counts = AccessCounts(total=3, proved=2, faulty=0, not_checked=1)
    partly = kernel("k", variant("a", launches=1, stages={"ttir": None}, accesses=counts, unchecked=(part,)))
    result, run = gate(partly, fail_on="out-of-bounds"), RunSummary(kernels=(partly,))
    assert result.tripped == () and "out-of-bounds" in result.notices[0]
    assert describe_outcome(run).endswith("; 2 of 3 accesses proved in bounds, 1 not checked.")
    assert describe_no_findings(run) == "No findings in what could be checked."


def test_the_index_has_a_reason_for_the_accesses_of_a_candidate_that_never_ran():
    counts = AccessCounts(total=5, proved=0, faulty=0, not_checked=5)
    idle = variant("a", discarded=True, accesses=counts, not_checked={"out-of-bounds": "no launch"})
    assert [(each.reason, each.total) for each in list_unchecked_parts([kernel("k", idle)])] == [
        ("no launch", 5)
    ]


def test_an_earlier_report_has_unknown_accesses_and_not_zero():
    stored = {"format": 1, "kernels": [{"name": "k", "variants": [{"hash": "a", "launches": 2}]}]}
    run = from_json(json.dumps(stored).encode())
    (only,) = run.kernels[0].variants
    assert (run.accesses, only.accesses, only.assumes) == (None, None, None)
    assert (
        describe_outcome(run) == "The trace does not say how the run ended; no access was checked for bounds."
    )


def test_a_kernel_that_improved_only_in_an_unused_config_is_listed_as_it_is_counted():
    def run(**fields):
        return [kernel("k", variant("a", discarded=True, **fields))]

    after = run()
    comparison = compare(run(findings=found("write-race", severity="error")), after)
    assert "1 improved" in comparison.headline
    (line,) = baseline_lines(RunSummary(kernels=tuple(after), comparison=comparison))[1]
    assert "k (a) got better" in line
