"""Choosing the launches of a trace to try advice on, and sharing the time out between them."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from tritonparse import words
from tritonparse.analysis.compile_key import describe_target
from tritonparse.analysis.context import VariantContext
from tritonparse.analysis.cost import costliest_shape
from tritonparse.analysis.cost.gains import SECONDS_FOR_A_WARNING, WORTH_A_WARNING
from tritonparse.analysis.counters.joining import digest_of_shape
from tritonparse.analysis.options import AnalysisOptions
from tritonparse.analysis.run_summary import analyse_trace, load_profile_and_torch_log
from tritonparse.capture.inputs import saved_launches
from tritonparse.capture.offline.targets import parse_target
from tritonparse.errors import TritonParseError
from tritonparse.interrupts import interrupts_handled
from tritonparse.reproducer.types import LaunchToReplay, ReproducerError
from tritonparse.summary.finding_groups import is_worth_a_look
from tritonparse.summary.findings import Finding
from tritonparse.summary.kernels import VariantSummary
from tritonparse.trace.launches import LaunchShape
from tritonparse.trace.model import Trace, Variant
from tritonparse.trace.opening import open_trace
from tritonparse.trace.trials import EVENT_TYPE, Trials, TrialsOfFinding
from tritonparse.tune.call_edits import instructions_for
from tritonparse.tune.changes import TunableLaunch
from tritonparse.tune.processes import Deadline, OutOfTime, TrialProcesses
from tritonparse.tune.requests import TrialError
from tritonparse.tune.search import NEEDS_A_REWRITE, Search
from tritonparse.workers import Workers, default_jobs

_MOST_COMPILERS = 8
_LEAST_SECONDS_EACH = 10  # for a search. It is better to finish those with the most to gain than to begin all
_OUT_OF_TIME = "the time ran out; raise `--tune-seconds`"


@dataclass(frozen=True)
class _Subject:
    variant: Variant
    summary: VariantSummary
    findings: list[Finding]  # about speed, the most to gain first

    @property
    def is_at_limit(self) -> bool:
        return self.summary.bottleneck is not None and self.summary.bottleneck.at_limit

    @property
    def is_worth_trying(self) -> bool:
        """On a GPU, other configs are timed also where no finding says what is slow, or nothing is known."""
        if self.is_at_limit:
            return any(finding.is_problem for finding in self.findings)
        if any(finding.proposals or is_worth_a_look(finding) for finding in self.findings):
            return True
        limit = self.summary.bottleneck
        has_headroom = limit is None or limit.seconds - (limit.ideal_seconds or 0) >= SECONDS_FOR_A_WARNING
        return has_headroom and not self.summary.compiled_without_gpu

    @property
    def seconds_to_gain(self) -> float:
        """Without a finding, a better config is taken to gain the least that is worth a warning."""
        gains = [finding.gain.seconds for finding in self.findings if finding.gain]
        return max([*gains, WORTH_A_WARNING * (self.summary.estimated_total_seconds or 0)])

    def not_tried(self, why: str) -> Trials:
        owners = (each for each in self.findings if each.proposals or each.is_problem)
        findings = tuple(TrialsOfFinding(*each.key_of_trials) for each in owners)
        return Trials(self.variant.hash, findings=findings, stopped=why)


def tune_trace(
    folder: Path, inputs: Path | None, seconds: float, tell: Callable[[str], object]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The events that say what was tried. `inputs` has what `InputSaver` saved, if the kernels ran."""
    with open_trace(folder) as trace, tempfile.TemporaryDirectory(prefix="tritonparse-trials-") as scratch:
        every = _list_subjects(trace, Path(scratch, "stages"))
        subjects = [each for each in every if each.is_worth_trying]
        for each in every:
            if not each.is_worth_trying and not each.summary.compiled_without_gpu:
                yield EVENT_TYPE, msgspec.to_builtins(Trials(each.variant.hash))
        if not subjects:
            tell("--tune has nothing to try: no handwritten kernel has enough to gain, by the estimates.")
            return
        tell(f"Trying advice on {words.count(len(subjects), 'variant')}, for up to {seconds:g} s.")
        deadline, records = Deadline(seconds), []
        targets = list(dict.fromkeys(describe_target(each.variant) or "" for each in subjects))
        with interrupts_handled(lambda _: deadline.end_now()):  # what has been tried is still reported
            for number, target in enumerate(targets):
                own = [each for each in subjects if (describe_target(each.variant) or "") == target]
                share = Deadline(deadline.seconds_left / (len(targets) - number), deadline)
                records += _tune_for_target(own, target, inputs, Path(tempfile.mkdtemp(dir=scratch)), share)
    tell(_describe_outcome(records))
    for record in records:
        yield EVENT_TYPE, msgspec.to_builtins(record)


def _list_subjects(trace: Trace, folder: Path) -> list[_Subject]:
    """Inductor writes and tunes its own kernels, so there is nothing that the user could change in them."""
    variants = {v.hash: v for v in trace.variants if v.launches and v.compiled and not v.is_inductor}
    with Workers(progress=True) as workers:
        side_files = load_profile_and_torch_log(trace)
        run = analyse_trace(
            trace, side_files, AnalysisOptions(), folder, workers, title="", only=variants.values()
        )
    subjects = []
    for _, summary in run.summary.variants():
        slow = [f for f in summary.findings if not f.is_about_correctness and (f.gain or f.proposals)]
        if summary.hash in variants:
            subjects.append(_Subject(variants[summary.hash], summary, slow))
    return sorted(subjects, key=lambda subject: -subject.seconds_to_gain)


def _tune_for_target(
    subjects: Sequence[_Subject], target: str, inputs: Path | None, folder: Path, deadline: Deadline
) -> list[Trials]:
    try:
        chip = parse_target(target)
    except TritonParseError:
        return [each.not_tried(f"trials cannot be compiled for {target or 'this GPU'}") for each in subjects]
    mode = "compile" if inputs is None else "interpret" if subjects[0].summary.compiled_without_gpu else "gpu"
    # On a GPU, one core is kept for the launches that are timed.
    compilers = max(min(default_jobs() - (mode == "gpu"), _MOST_COMPILERS), 1)
    at_once, started = min(compilers, len(subjects)), itertools.count()

    def tune(subject: _Subject) -> Trials:
        turns_left = -((next(started) - len(subjects)) // at_once)
        share = Deadline(max(deadline.seconds_left / turns_left, _LEAST_SECONDS_EACH), deadline)
        try:
            return _tune(subject, inputs, processes, share)
        except TrialError as error:
            return subject.not_tried(str(error))
        except ReproducerError as error:
            return subject.not_tried(f"its launch cannot be replayed: {error.cause}")
        except Exception as error:  # one strange kernel must not cost the user the report
            return subject.not_tried(f"tritonparse failed on it ({type(error).__name__}: {error})")

    with (
        contextlib.closing(TrialProcesses(mode, chip.target, folder, compilers, deadline)) as processes,
        ThreadPoolExecutor(at_once) as threads,
    ):
        return list(threads.map(tune, subjects))


def _tune(subject: _Subject, inputs: Path | None, processes: TrialProcesses, deadline: Deadline) -> Trials:
    variant, summary = subject.variant, subject.summary
    if fault := next((f for f in summary.findings if f.is_about_correctness and f.severity == "error"), None):
        raise TrialError(f"the kernel is wrong, so fix that first ({fault.rule})")
    if summary.source_patched:
        raise TrialError("the program changed its source before compiling it")
    if deadline.seconds_left <= 0:
        raise TrialError(_OUT_OF_TIME)
    shape, saved = _choose_launch(variant, inputs)
    recording = LaunchToReplay(variant.load(), shape.load(), variant.environment)
    tunable = TunableLaunch(recording, summary.for_comparison.functions)
    search, stopped = Search(tunable, subject.findings, subject.is_at_limit, processes), None
    if not search.has_anything_to_try:
        raise TrialError(NEEDS_A_REWRITE if subject.findings else "it has no setting to change")
    try:
        search.run(saved, deadline)
    except OutOfTime:
        stopped = _OUT_OF_TIME
    trials, owners = search.results()
    if not trials:
        raise TrialError(_OUT_OF_TIME)
    advised = {search.best_change, *(trials[owner.trials[0]][1].change for owner in owners if owner.trials)}
    constexprs = {tunable.parameters[path[0]] for path in tunable.specialization.constants if len(path) == 1}
    return Trials(
        variant.hash,
        {name: text for name, text in shape.values().items() if name not in constexprs},
        tuple(
            replace(trial, **instructions_for(tunable, variant, change)._asdict())
            if trial.change in advised and trial.outcome == "better"
            else trial
            for change, trial in trials
        ),
        tuple(owners),
        stopped,
        search.best_change,
        shape.tally.launches,
    )


def _choose_launch(variant: Variant, inputs: Path | None) -> tuple[LaunchShape, Path | None]:
    """The launch shape that the findings judge, if its inputs were saved; or else one whose inputs were."""
    shapes = [*variant.log.real_shapes]
    if len(shapes) != 1 and (costliest := costliest_shape(VariantContext.of(variant))):  # it parses the IR
        shapes.insert(0, costliest)
    if inputs is None:
        return shapes[0], None
    saved = saved_launches(inputs, variant.hash)
    for shape in shapes:
        if folder := saved.get(digest_of_shape(shape)):
            return shape, folder
    raise TrialError(
        "its inputs were not saved: they are too large, or it ran only in a compiled or CUDA graph"
    )


def _describe_outcome(records: Sequence[Trials]) -> str:
    tried = [record for record in records if record.trials]
    better = sum(record.best is not None for record in tried)
    changes = words.count(sum(len(record.trials) for record in tried), "change")
    text = f"Tried {changes} on {len(tried)} of {words.count(len(records), 'variant')}; {better} got better."
    if any(record.stopped == _OUT_OF_TIME for record in records):
        text += " The time ran out; --tune-seconds gives it more."
    return text
