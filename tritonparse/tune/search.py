"""The search on one variant: first what its findings propose, and then on from the best.

On a GPU, the next steps are what the best trial's own findings propose, its neighbours, and at last a few
distant configs. Without one, the times are estimates, which a blind search would only flatter, so it follows
proposals alone.
"""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tritonparse.analysis.assumptions import is_implied
from tritonparse.summary.findings import VALUE_RULES, Finding
from tritonparse.trace.trials import Outcome, Trial, TrialsOfFinding
from tritonparse.tune.changes import Change, TunableLaunch
from tritonparse.tune.compiling import CompiledTrial
from tritonparse.tune.processes import Deadline, OutOfTime, TrialProcesses
from tritonparse.tune.requests import LEAST_GAIN, Original, OutOfSharedMemory, Times, TrialError

NEEDS_A_REWRITE = "its advice takes more than a setting or a small edit"

_WORTH_A_STEP = 0.02  # of the best time so far
# A step whose estimate is this many times the original's is not run: the model is seldom off by more.
_HOPELESS = 2
_MOST_TRIALS = 60
_WIDE_RANGE = 0.1  # times at different addresses that differ by more are given as a range


@dataclass(frozen=True)
class _Tried:
    change: Change
    trial: Trial
    compiled: CompiledTrial | None = None

    @property
    def relative_time(self) -> float:
        """Its time over the original's. Without times, a trial counts as gaining the least that counts."""
        share = self.trial.share_gained
        return 1 - (LEAST_GAIN if share is None else share)


class Search:
    """`findings` are the variant's about speed, the most to gain first."""

    def __init__(
        self,
        tunable: TunableLaunch,
        findings: Sequence[Finding],
        is_at_limit: bool,
        processes: TrialProcesses,
    ) -> None:
        self._tunable, self._findings, self._processes = tunable, findings, processes
        self._tries_neighbours = processes.measures and not is_at_limit
        self._tried: dict[Change, _Tried] = {}
        self._best: _Tried | None = None
        self._least_time = 1.0  # relative, of all that have been the best
        self._too_large: list[Change] = []  # for the shared memory
        self._original: Original | None = None
        self._before: CompiledTrial
        # For each finding, those of its proposals that can be made, each with its change.
        self._proposed = [
            [
                (each, change)
                for each in finding.proposals
                if (change := tunable.follow(Change(), finding, each))
            ]
            for finding in findings
        ]

    @property
    def has_anything_to_try(self) -> bool:
        return any(self._proposed) or bool(self._next_steps())

    @property
    def best_change(self) -> str | None:
        return self._best.trial.change if self._best else None

    def run(self, inputs: Path | None, deadline: Deadline) -> None:
        """Raises `TrialError` if the original cannot be replayed, and `OutOfTime` with its results kept.

        The proposals are tried even past this deadline, since the time to start the search is spent by then.
        """
        module = self._processes.write(self._tunable.original_module)
        if isinstance(before := self._processes.compile([module])[0], Exception):
            raise before
        self._before = before
        if inputs:
            recording = self._tunable.recording
            signature = self._tunable.specialization.signature(recording, self._tunable.parameters)
            self._original = Original(module, inputs, recording.compilation.stages.get("ttir", ""), signature)
            self._processes.load(self._original, before.estimated_seconds)
        try:
            proposed = dict.fromkeys(change for each in self._proposed for _, change in each)
            self._try([(change, True) for change in proposed])
            while len(self._tried) < _MOST_TRIALS and (steps := self._next_steps()):
                if self._tried and deadline.seconds_left <= 0:
                    raise OutOfTime
                self._try(steps[: max(self._processes.compilers, 2)])
        finally:
            if self._original:
                self._processes.unload(self._original)

    def _next_steps(self) -> list[tuple[Change, bool]]:
        """Each with whether a finding proposes it. Distant ones come once no near one is left."""
        start = self._best or self._fastest_within_the_noise()
        change = start.change if start else Change()
        steps = dict.fromkeys(filter(self._is_new, self._proposed_after(start)), True)
        if self._tries_neighbours:
            near = [*filter(self._is_new, self._tunable.neighbours(change))]
            for step in near if near or steps else filter(self._is_new, self._tunable.distant(change)):
                steps.setdefault(step, False)
        return list(steps.items())

    def _fastest_within_the_noise(self) -> _Tried | None:
        """Two steps that each gain too little may gain enough together."""
        timed = (each for each in self._tried.values() if each.trial.measured)
        fastest = min(timed, key=lambda each: each.relative_time, default=None)
        return fastest if fastest and fastest.relative_time < 1 - _WORTH_A_STEP else None

    def _is_new(self, change: Change) -> bool:
        is_too_large = any(self._tunable.has_tiles_as_large(change, other) for other in self._too_large)
        return change not in self._tried and change != Change() and not is_too_large

    def _proposed_after(self, start: _Tried | None) -> Iterator[Change]:
        remaining = start.compiled.findings if start and start.compiled else []
        rules = {finding.rule for finding in self._findings}
        # The larger of two causes hides the smaller, so an edit that did not help alone may help now.
        steps = [(finding, each) for finding in self._findings for each in finding.proposals if each.edit]
        for finding in remaining:
            if finding.is_problem or finding.rule in rules:
                steps += [(finding, each) for each in finding.proposals if not each.edit]
        change = start.change if start else Change()
        return filter(None, (self._tunable.follow(change, *step) for step in steps))

    def _try(self, steps: Sequence[tuple[Change, bool]]) -> None:
        modules = [self._processes.write(self._tunable.module_for(change)) for change, _ in steps]
        results = list(zip(steps, modules, self._processes.compile(modules), strict=True))
        results.sort(key=lambda each: getattr(each[2], "estimated_seconds", None) or 0)
        for (change, is_proposed), module, compiled in results:
            if isinstance(compiled, OutOfSharedMemory):
                self._too_large.append(change)
            if not isinstance(compiled, OutOfTime):
                tried = self._tried[change] = self._judge(change, is_proposed, module, compiled)
                if self._beats_best(tried):
                    self._best, self._least_time = tried, min(self._least_time, tried.relative_time)
        if any(isinstance(compiled, OutOfTime) for _, _, compiled in results):
            raise OutOfTime

    def _beats_best(self, tried: _Tried) -> bool:
        """Of two that are as fast, the one that changes less is the better advice."""
        if tried.trial.outcome != "better" or self._best is None:
            return tried.trial.outcome == "better"
        margin = _WORTH_A_STEP if tried.change.size < self._best.change.size else -_WORTH_A_STEP
        return tried.relative_time < (1 + margin) * self._least_time

    def _judge(
        self, change: Change, is_proposed: bool, module: Path, compiled: CompiledTrial | TrialError
    ) -> _Tried:
        before, grid = self._before, self._tunable.grid(change)
        trial = Trial(
            str(change),
            "failed",
            changes_precision=change.changes_precision,
            grid=None if grid == self._tunable.recording.launch.grid else grid,
            usage_before=before.usage,
        )
        if isinstance(compiled, OutOfSharedMemory):
            return _Tried(change, replace(trial, reason=str(compiled)))
        if isinstance(compiled, TrialError):
            return _Tried(change, replace(trial, reason=f"it does not compile or load ({compiled})"))
        assumes = tuple(each for each in compiled.assumes if not is_implied(each, before.assumes))
        warnings = tuple(sorted(_rules_that_warn(compiled) - _rules_that_warn(before)))
        trial = replace(trial, usage_after=compiled.usage, assumes=assumes, new_warnings=warnings)
        if fault := _new_fault(before.findings, compiled.findings):
            reason = f"it would be wrong, as it {fault.message} ({fault.rule})"
            return _Tried(change, replace(trial, outcome="wrong", reason=reason))
        estimated = replace(
            trial,
            outcome=_estimated_outcome(before, compiled),
            seconds_before=before.estimated_seconds,
            seconds_after=compiled.estimated_seconds,
        )
        if not is_proposed and self._is_hopeless(compiled):
            return _Tried(change, replace(estimated, outcome="worse"), compiled)
        try:
            return self._run(_Tried(change, estimated, compiled), module)
        except TrialError as error:
            return _Tried(change, replace(trial, reason=f"it does not run ({error})"))

    def _is_hopeless(self, compiled: CompiledTrial) -> bool:
        limit = self._before.estimated_seconds
        return bool(limit and compiled.estimated_seconds and compiled.estimated_seconds > _HOPELESS * limit)

    def _run(self, tried: _Tried, module: Path) -> _Tried:
        if (original := self._original) is None:
            return tried
        same, tolerance, tensor = self._processes.compare(original, module, tried.trial.changes_precision)
        trial = replace(tried.trial, same_results=same, tolerance=tolerance)
        if not same:
            reason = f"it writes other results to `{tensor}`"
            trial = replace(
                trial, outcome="different results", reason=reason, seconds_before=None, seconds_after=None
            )
        elif self._processes.measures:
            trial = self._time(trial, original, module)
            # The best of many timings is partly luck, so a new best has to do it again.
            if self._beats_best(_Tried(tried.change, trial)):
                trial = self._time(trial, original, module)
        return _Tried(tried.change, trial, tried.compiled)

    def _time(self, trial: Trial, original: Original, module: Path) -> Trial:
        times = self._processes.time(original, module)
        before, after = ([round(each.medians[side], 9) for each in times] for side in (0, 1))
        return replace(
            trial,
            outcome=_measured_outcome(times),
            seconds_before=statistics.median_low(before),
            seconds_after=statistics.median_low(after),
            range_after=(min(after), max(after)) if max(after) > (1 + _WIDE_RANGE) * min(after) else None,
            measured=True,
        )

    def results(self) -> tuple[list[tuple[Change, Trial]], list[TrialsOfFinding]]:
        """All trials in their order, and which of them belong to each finding.

        The best goes to the first finding whose advice it follows. If there is none, faster-config shows it.
        """
        order = {change: number for number, change in enumerate(self._tried)}
        unclaimed, owners = self._best, []
        for finding, proposed in zip(self._findings, self._proposed, strict=True):
            own = [(proposal, change) for proposal, change in proposed if change in order]
            changes = sorted((change for _, change in own), key=self._rank)
            if unclaimed and any(self._tunable.agrees(unclaimed.change, change) for _, change in proposed):
                changes, unclaimed = [unclaimed.change, *changes], None
            advice = next((order[change] for proposal, change in own if proposal.is_whole_advice), None)
            if proposed:
                numbers = tuple(order[change] for change in dict.fromkeys(changes))
                owners.append(TrialsOfFinding(*finding.key_of_trials, numbers, advice))
            elif finding.is_problem:
                owners.append(TrialsOfFinding(*finding.key_of_trials, why_not_tried=self._why_not(finding)))
        return [(change, each.trial) for change, each in self._tried.items()], owners

    def _why_not(self, finding: Finding) -> str:
        if (best := self._best) and best.compiled:
            may_remain = VALUE_RULES | {each.rule for each in best.compiled.findings}
            if finding.rule not in may_remain:
                return f"with `{best.change}` this finding is gone too"
        return NEEDS_A_REWRITE

    def _rank(self, change: Change) -> tuple[bool, float]:
        tried = self._tried[change]
        return tried.trial.outcome != "better", tried.relative_time


def _rules_that_warn(compiled: CompiledTrial) -> set[str]:
    return {each.rule for each in compiled.findings if each.is_problem and not each.is_about_correctness}


def _new_fault(before: Iterable[Finding], after: Iterable[Finding]) -> Finding | None:
    """A fault whose rule did not find the like of it in the original."""

    def kind(finding: Finding) -> object:
        return finding.rule, finding.severity, finding.witness and finding.witness.argument

    known = set(map(kind, before))
    return next((f for f in after if f.is_about_correctness and f.is_problem and kind(f) not in known), None)


def _measured_outcome(times: Sequence[Times]) -> Outcome:
    """Where there are times for several addresses, the majority decides."""
    if 2 * sum(each.is_faster for each in times) > len(times):
        return "better"
    return "worse" if 2 * sum(each.is_slower for each in times) > len(times) else "no gain"


def _estimated_outcome(before: CompiledTrial, after: CompiledTrial) -> Outcome:
    old: float | None = before.estimated_seconds
    new: float | None = after.estimated_seconds
    if old is None or new is None:
        old, new = before.usage.spill_bytes, after.usage.spill_bytes
    if old is None or new is None or old == new:
        return "no gain"
    return (
        "better" if new < (1 - LEAST_GAIN) * old else "worse" if old < (1 - LEAST_GAIN) * new else "no gain"
    )
