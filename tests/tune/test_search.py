"""The search, on a made-up GPU whose times and results are functions of the trial's settings."""

import random
import re
from pathlib import Path

import pytest
from msgspec.structs import astuple, replace

from tests.tune.launches import COPY, tunable
from tritonparse.analysis.trials import with_trials
from tritonparse.compare.changes import _list_lacking
from tritonparse.sentences import (
    describe_all_trials,
    describe_trial,
    describe_tried,
    describe_tuning,
    list_steps_beside_diff,
)
from tritonparse.summary.findings import Finding, Gain, Proposal
from tritonparse.summary.kernels import KernelSummary, VariantSummary
from tritonparse.summary.run import RunSummary
from tritonparse.trace.trials import Trials, Usage
from tritonparse.tune.compiling import CompiledTrial
from tritonparse.tune.processes import Deadline, OutOfTime
from tritonparse.tune.requests import Comparison, OutOfSharedMemory, Times, TrialError
from tritonparse.tune.search import Search

TINY = Finding(
    "tiny-programs",
    "warning",
    "starts tiny programs",
    "Use a larger block.",
    gain=Gain(0.5, 1e-4, 1e-4),
    proposals=(Proposal(8, "grid", is_whole_advice=True),),
)


class MadeUpProcesses:
    """A module is here its block size and its warps."""

    compilers = 2

    def __init__(self, microseconds, *, measures=True, differs=(), wrong=(), faults=(), too_big=()):
        self.microseconds, self.measures = microseconds, measures
        self.differs, self.wrong, self.faults, self.too_big = differs, wrong, faults, too_big
        self.ran = []

    def write(self, module):
        return tuple(
            int(re.search(pattern, module)[1]) for pattern in (r'"BLOCK": (\d+)', r"num_warps=(\d+)")
        )

    def compile(self, modules):
        return [
            OutOfSharedMemory("it needs 300 KiB") if each[0] in self.too_big else self._compiled(*each)
            for each in modules
        ]

    def _compiled(self, block, warps):
        findings = [Finding("out-of-bounds", "error", "reads past `x`")] if block in self.wrong else []
        return CompiledTrial(
            findings, 1e-4 if self.measures else self.microseconds(block, warps) / 1e6, Usage(), ()
        )

    def load(self, original, seconds):
        pass

    unload = lambda self, original: None  # noqa: E731

    def compare(self, original, trial, changes_precision):
        self.ran.append(trial[0])
        if trial[0] in self.faults:
            raise TrialError("its process crashed")
        return Comparison(trial[0] not in self.differs, 0, "y")

    def time(self, original, trial):
        sides = original.module, trial
        return [Times(*([self.microseconds(*each) / 1e6 for _ in range(9)] for each in sides))]


def record_after(processes, findings, *, is_at_limit=False):
    search = Search(tunable(COPY, (8192,), n=1 << 20, BLOCK=128), findings, is_at_limit, processes)
    search.run(Path("inputs") if processes.measures else None, Deadline(60))
    trials, owners = search.results()
    return Trials("", {}, tuple(trial for _, trial in trials), tuple(owners), None, search.best_change, 3)


def finding_after(processes, finding=TINY, *, is_at_limit=False):
    record = record_after(processes, [finding], is_at_limit=is_at_limit)
    return with_trials(VariantSummary(findings=(finding,)), record).findings[0]


def best_at_4096_and_8_warps(block, warps):
    return 100 + 30 * abs(block.bit_length() - 13) + 20 * abs(warps.bit_length() - 4)


def test_it_searches_on_from_the_proposal_to_the_best():
    finding = finding_after(MadeUpProcesses(best_at_4096_and_8_warps))
    assert describe_tried(finding) == ["Tried `BLOCK=4096, num_warps=8`: 270 → 100 µs, same results."]
    assert [trial.change for trial in finding.tried] == ["BLOCK=4096, num_warps=8", "BLOCK=1024"]
    assert (finding.severity, finding.best_trial.grid) == ("warning", (256,))


@pytest.mark.parametrize("how", ["differs", "wrong", "faults", "too_big"])
def test_a_trial_that_is_not_right_is_never_advised_and_costs_only_itself(how):
    processes = MadeUpProcesses(best_at_4096_and_8_warps, **{how: (4096, 8192, 16384)})
    assert finding_after(processes).best_trial.change == "BLOCK=2048, num_warps=8"
    assert (4096 in processes.ran) == (how in ("differs", "faults"))


def test_advice_that_does_not_help_says_so_and_becomes_a_note():
    finding = finding_after(MadeUpProcesses(lambda block, warps: 100 - (block > 128)))
    assert describe_tried(finding) == ["Tried `BLOCK=1024`: 100 → 99 µs, no gain."]
    assert (finding.severity, finding.gain, finding.severity_by_rule) == ("note", None, "warning")


def test_wrong_advice_is_withdrawn_also_where_another_change_helps():
    finding = finding_after(
        MadeUpProcesses(lambda block, warps: 100 if block == 256 else 200, differs=[1024])
    )
    assert describe_tried(finding) == [
        "Tried `BLOCK=256`: 200 → 100 µs, same results.",
        "Tried `BLOCK=1024`: it writes other results to `y`.",
        "The advice is withdrawn.",
    ]
    assert (finding.severity, finding.advice) == ("warning", "")


def test_a_gain_is_not_credited_to_advice_that_it_does_not_follow():
    processes = MadeUpProcesses(lambda block, warps: 100 if warps == 8 else 200)
    assert record_after(processes, [TINY]).best == "num_warps=8"
    assert describe_tried(finding_after(processes)) == ["Tried `BLOCK=1024`: 200 → 200 µs, no gain."]


def test_two_steps_that_each_gain_too_little_are_tried_together():
    processes = MadeUpProcesses(lambda block, warps: 100 - 3 * (block == 64) - 4 * (warps == 2))
    assert record_after(processes, []).best == "BLOCK=64, num_warps=2"


def test_a_distant_config_is_found_where_every_neighbour_is_slower():
    times = {(128, 4): 100, (1024, 32): 70}
    processes = MadeUpProcesses(lambda *config: times.get(config, 120))
    assert record_after(processes, []).best == "BLOCK=1024, num_warps=32"


def test_a_setting_that_adds_nothing_is_left_out_of_the_advice():
    processes = MadeUpProcesses(lambda block, warps: 100 if block < 512 else 50 - (warps == 8) / 2)
    assert record_after(processes, []).best == "BLOCK=512"


def test_no_tile_is_compiled_that_is_larger_than_one_that_did_not_fit():
    processes = MadeUpProcesses(lambda block, warps: 100, too_big=[2**n for n in range(8, 16)])
    failed = [each.change for each in record_after(processes, []).trials if each.outcome == "failed"]
    assert failed == ["BLOCK=256"]


@pytest.mark.parametrize(("after", "severity"), [(80, "warning"), (93, "note")])
def test_a_measured_gain_replaces_the_estimate_and_weighs_a_note(after, severity):
    processes = MadeUpProcesses(lambda block, warps: after if block >= 1024 else 100)
    finding = finding_after(processes, replace(TINY, severity="note"))
    gained = (100 - after) / 1e6
    assert astuple(finding.gain) == pytest.approx((1 - after / 100, gained, 3 * gained))
    assert (finding.severity, finding.severity_by_rule) == (severity, "note")


@pytest.mark.parametrize(
    ("microseconds", "why"),
    [
        (lambda block, warps: 100, "its advice takes more than a setting or a small edit"),
        (lambda block, warps: 50 if block == 256 else 100, "with `BLOCK=256` this finding is gone too"),
    ],
)
def test_a_warning_whose_advice_was_not_tried_says_why(microseconds, why):
    finding = finding_after(MadeUpProcesses(microseconds), replace(TINY, proposals=()))
    assert describe_tried(finding) == [f"Not tried: {why}."]


@pytest.mark.parametrize(("afters", "outcome"), [((280, 370, 260), "better"), ((280, 440, 445), "no gain")])
def test_a_time_that_depends_on_the_address_is_given_with_its_range(afters, outcome):
    processes = MadeUpProcesses(None)
    processes.time = lambda *_: [Times([440e-6] * 7, [after / 1e6] * 7) for after in afters]
    (trial,) = finding_after(processes, is_at_limit=True).tried
    assert (trial.outcome, trial.seconds_after) == (outcome, sorted(afters)[1] / 1e6)
    assert ("440 → 280 µs (260 µs to 370 µs, " in describe_trial(trial)) == (outcome == "better")


def test_the_run_names_the_kernels_on_which_nothing_was_faster():
    def kernel(name, microseconds):
        variant = VariantSummary(trials=record_after(MadeUpProcesses(microseconds), [TINY], is_at_limit=True))
        return KernelSummary(name=name, page=name, variants=(variant,))

    kernels = kernel("slow", lambda block, warps: 1e5 / block), kernel("fine", lambda block, warps: 100)
    text = describe_tuning(RunSummary(kernels=kernels))
    assert text == "`--tune` tried 2 changes on 2 variants. None was faster for fine."


def test_a_faster_change_tells_of_the_warning_that_it_brings():
    processes = MadeUpProcesses(lambda block, warps: 1e5 / block)
    spill = Finding("register-spill", "warning", "spills")
    processes._compiled = lambda block, warps: CompiledTrial([spill] * (block > 128), 1e-4, Usage(), ())
    (step,) = list_steps_beside_diff(finding_after(processes, is_at_limit=True).best_trial, None)
    assert "expect a warning from register-spill" in step


def test_without_a_gpu_the_verdict_on_all_trials_is_called_an_estimate():
    record = record_after(MadeUpProcesses(lambda block, warps: 100, measures=False), [TINY])
    assert describe_all_trials(record) == "1 change tried by `--tune`; by the estimates, none is faster"


def test_a_warning_is_not_new_against_a_baseline_whose_trials_made_it_a_note():
    note = finding_after(MadeUpProcesses(lambda block, warps: 100))
    assert note.severity == "note"
    assert _list_lacking(VariantSummary(findings=(TINY,)), VariantSummary(findings=(note,))) == []


def test_a_kernel_at_its_limit_is_not_searched():
    processes = MadeUpProcesses(lambda block, warps: 100)
    assert finding_after(processes, is_at_limit=True).best_trial is None
    assert processes.ran == [1024]


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({}, "Compiled with `BLOCK=1024`: an estimated 128 µs → 1.02 ms, worse."),
        ({"too_big": [1024]}, "Tried `BLOCK=1024`: it needs 300 KiB."),
    ],
)
def test_without_a_gpu_bad_advice_is_withdrawn_and_the_warning_stays(options, outcome):
    finding = finding_after(MadeUpProcesses(lambda block, warps: block, measures=False, **options))
    assert describe_tried(finding) == [outcome, "The advice is withdrawn."]
    assert (finding.severity, finding.advice) == ("warning", "")


def test_when_the_time_runs_out_the_proposals_are_kept():
    processes = MadeUpProcesses(best_at_4096_and_8_warps)
    search = Search(tunable(COPY, (8192,), n=1 << 20, BLOCK=128), [TINY], False, processes)
    with pytest.raises(OutOfTime):
        search.run(Path("inputs"), Deadline(0))
    assert search.best_change == "BLOCK=1024"


def test_noise_alone_is_next_to_never_advised():
    generator = random.Random(23)
    noisy = lambda block, warps: generator.gauss(100, 8)  # noqa: E731
    assert sum(finding_after(MadeUpProcesses(noisy)).best_trial is not None for _ in range(30)) == 0


@pytest.mark.parametrize(
    ("before", "after", "is_faster"),
    [
        ([100] * 7, [90] * 7, True),
        ([100] * 7, [96] * 7, False),
        ([3] * 7, [2.5] * 7, False),
        ([80, 85, 90, 100, 110, 115, 120], [70, 75, 80, 90, 100, 105, 110], False),
        ([100] * 6 + [5000], [90] * 6 + [5000], True),
    ],
)
def test_a_gain_within_the_noise_is_no_gain(before, after, is_faster):
    assert Times([n / 1e6 for n in before], [n / 1e6 for n in after]).is_faster == is_faster
