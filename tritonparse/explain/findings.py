"""What the rules concluded, as lines: the findings, what was not checked, the baseline and the gate."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tritonparse import sentences, words
from tritonparse.explain.explanation import Explanation
from tritonparse.explain.source_line import SourceLine
from tritonparse.ir import find_stage
from tritonparse.sentences import plain
from tritonparse.summary.comparisons import Regression, RunComparison, VariantComparison
from tritonparse.summary.finding_groups import (
    FindingGroup,
    list_unchecked,
    list_unchecked_parts,
    rank_findings,
)
from tritonparse.summary.findings import SEVERITIES, Finding, WitnessLaunch, name_place
from tritonparse.summary.run import RunSummary
from tritonparse.trace.events import Frame
from tritonparse.trace.frames import is_generated, without_graph_breaks
from tritonparse.trace.trials import Trials

_ALWAYS_IN_FULL = 3
_MOST_NOTES = 5  # beside the first of each rule; the kernels' rows say more than further notes would
_NOTES_IN_FULL = 2
_EVIDENCE_IN_OVERVIEW = 2
_CODE_LENGTH = 160
_ARGUMENTS_SHOWN = 24


class ListedFinding(NamedTuple):
    group: FindingGroup
    finding: Finding
    is_new: bool  # it is a regression against the baseline
    code: str | None  # the text of its line

    @property
    def model_line(self) -> Frame | None:
        """For a kernel that Inductor wrote, the user's line that it computes."""
        origin = self.group.variant.origin
        return origin.main_line if origin and is_generated(self.finding.file or "") else None

    def is_on(self, line: SourceLine) -> bool:
        """Whether it names this line, or its kernel was launched or compiled from there."""
        finding = self.finding
        places = [(finding.file, n) for n in (finding.line, finding.called_from, *finding.other_lines)]
        frames = without_graph_breaks([finding.launched_from]) if finding.launched_from else []
        places += [(frame.filename, frame.line) for frame in (*frames, self.model_line) if frame]
        return any(file in line.paths and number == line.line for file, number in places)


def list_findings(summary: RunSummary) -> list[ListedFinding]:
    regressions = summary.comparison.regressions if summary.comparison else ()
    new = {(each.hash or "", each.rule, each.line) for each in regressions}
    # A finding may lie on a line of the model, which is no part of a kernel's source.
    model = {(each.finding.file, each.finding.line): each.code for each in summary.library_findings}
    for _, variant in summary.variants():
        for frame in (*variant.origin.model_lines, *variant.origin.launched_from) if variant.origin else ():
            model[frame.filename, frame.line] = frame.loc.strip()
    return [
        ListedFinding(
            group,
            each,
            is_new=any((variant.hash, each.rule, each.line) in new for variant in group.variants),
            code=group.variant.source_line(each.file, each.line) or model.get((each.file, each.line)) or None,
        )
        for group, each in rank_findings(summary.checked_kernels)
    ]


def count_findings(found: Sequence[ListedFinding]) -> str:
    counts = Counter(each.finding.severity for each in found)
    return words.series(
        words.count(counts[severity], severity) for severity in SEVERITIES if counts[severity]
    )


def headline(listed: ListedFinding) -> str:
    group, finding, is_new, _ = listed
    gain = None if finding.tried else group.gain(finding)
    return (
        f"  {finding.severity}: {finding.place and f'{finding.place}: '}"
        f"{sentences.name_variant(group.kernel, group.variant)} "
        f"{plain(sentences.describe_finding(group, finding))}"
        f"{f'; estimated gain {sentences.describe_gain(gain)}' if gain else ''}"
        f" [{finding.rule}{', new' if is_new else ''}]"
    )


def _tried_lines(finding: Finding) -> list[str]:
    return [f"    {plain(each)}" for each in sentences.describe_tried(finding)]


def _how_to_apply(finding: Finding, trials: Trials | None) -> list[str]:
    if not (best := finding.best_trial):
        return []
    lines = [f"  {line}" for line in sentences.list_diff_lines(best)]
    lines += map(plain, sentences.list_steps_beside_diff(best, trials))
    if trials:
        lines.append(f"{'Tried on' if best.measured else 'For'}: {sentences.describe_tried_launch(trials)}")
    return [f"    {line}" for line in lines]


def next_steps(listed: ListedFinding, explanation: Explanation) -> list[str]:
    """Where a wrong launch came from, how to repeat it, and the fix."""
    finding = listed.finding
    call, script = (
        finding.launched_from,
        explanation.file(finding.witness.reproducer if finding.witness else None),
    )
    origin = [f"Launched from {name_place(call.filename, call.line)}."] if call else []
    origin += [f"Reproducer: {script}"] if script else []
    steps = [" ".join(origin), finding.advice and f"Fix: {plain(finding.advice)}"]
    return [f"    {step}" for step in steps if step]


def in_brief(listed: ListedFinding) -> list[str]:
    return [headline(listed), *_tried_lines(listed.finding)]


def in_full(listed: ListedFinding, explanation: Explanation, *, deep: bool = False) -> list[str]:
    """The headline, the source line, the evidence and the fix. `deep` adds the witness and its launch."""
    finding, lines = listed.finding, []
    if listed.code:
        lines.append(f"Code: {words.shorten(listed.code, _CODE_LENGTH)}")
    if frame := listed.model_line:
        lines.append(f"Compiled from {describe_frame(frame)}")
    if deep and finding.other_lines:
        lines.append(f"Also on line{'s' if finding.other_lines[1:] else ''} {_numbers(finding.other_lines)}")
    if deep and finding.called_from:
        lines.append(f"The kernel reaches this through its line {finding.called_from}.")
    if finding.details:
        lines.append(f"Why: {plain(finding.details)}")
    lines += [
        f"{find_stage(each.stage).title} line {each.line}, {plain(each.caption)}: {each.text}"
        for each in finding.evidence[: None if deep else _EVIDENCE_IN_OVERVIEW]
    ]
    if deep and (witness := finding.witness):
        lines += [
            f"{label}: {plain(text)}." for label, text in sentences.describe_witness(finding.rule, witness)
        ]
        lines += [_describe_launch(witness.launch)] if witness.launch else []
    head = [*in_brief(listed), *_how_to_apply(finding, listed.group.variant.trials)]
    if finding.best_trial and not deep:  # a change that is known to help needs no argument
        return head
    return [*head, *(f"    {line}" for line in lines), *next_steps(listed, explanation)]


def describe_frame(frame: Frame) -> str:
    code = words.shorten(frame.loc.strip(), _CODE_LENGTH)
    return ": ".join(filter(None, [name_place(frame.filename, frame.line), code]))


def _numbers(numbers: Sequence[int]) -> str:
    return words.series(map(str, numbers), 12)


def _describe_launch(launch: WitnessLaunch) -> str:
    parts = [f"grid {words.by(launch.grid)}"] if launch.grid else []
    parts += [f"{name}={value}" for name, value in launch.arguments.items()]
    lead = "Launch, by an autotuner" if launch.benchmark else "Launch"
    return f"{lead}{f' in {launch.test}' if launch.test else ''}: {words.series(parts, _ARGUMENTS_SHOWN)}"


def fit_findings(found: Sequence[ListedFinding], explanation: Explanation, room: int) -> dict[int, list[str]]:
    """The lines of those findings that fit into `room` lines, by their index. Some get only a headline.

    A second case of a rule teaches less than the first, so each rule gets its turn before any gets two.
    """
    first_of_rule = set({each.finding.rule: n for n, each in reversed(list(enumerate(found)))}.values())
    problems = [n for n, each in enumerate(found) if each.finding.is_problem]
    notes = [n for n, each in enumerate(found) if not each.finding.is_problem]
    wishes = [
        (problems[:_ALWAYS_IN_FULL], True),
        ([n for n in problems if n in first_of_rule], False),
        ([n for n in problems if found[n].finding.is_about_correctness or found[n].is_new], False),
        ([n for n in problems if n in first_of_rule and found[n].finding.severity == "error"], True),
        (problems[: room // 2], False),
        ([n for n in problems if n in first_of_rule], True),
        (problems, False),
        ([n for n in notes if n in first_of_rule], False),
        (problems, True),
        (notes[:_MOST_NOTES], False),
        ([n for n in notes if n in first_of_rule][:_NOTES_IN_FULL], True),
    ]
    granted: dict[int, list[str]] = {}
    for indexes, whole in wishes:
        for n in indexes:
            if whole or n not in granted:
                lines = in_full(found[n], explanation) if whole else in_brief(found[n])
                if (needed := len(lines) - len(granted.get(n, ()))) > room:
                    break
                granted[n], room = lines, room - needed
    return dict(sorted(granted.items()))


def not_checked_lines(summary: RunSummary) -> list[str]:
    kernels = summary.kernels
    lines = [
        f"{words.series(rules, 5)} on {words.count(max(rules.values()), 'variant')}: {reason}"
        for reason, rules in list_unchecked(kernels).items()
    ]
    if without_ir := [words.shorten(kernel.name, 40) for kernel in kernels if not kernel.variants]:
        lines.append(f"{words.series(without_ir, 2)}: the trace has only their launches")
    for part in list_unchecked_parts(kernels):
        names = words.series((words.shorten(kernel.name, 40) for kernel, _ in part.kernels), 2)
        lines.append(f"{part.rule} in {words.count(part.total, 'place')} of {names}: {part.reason}")
    return [f"  {plain(line)}" for line in lines]


def baseline_lines(summary: RunSummary, shown: Collection[ListedFinding] = ()) -> tuple[list[str], list[str]]:
    """What got worse, and the other changes. A finding that is `shown` elsewhere is only named."""
    if not (comparison := summary.comparison):
        return [], []
    told = {(v.hash, each.finding.rule, each.finding.line) for each in shown for v in each.group.variants}
    worse = [
        line for pair in comparison.with_verdict("worse") for line in _worse_pair(comparison, pair, told)
    ]
    worse += map(regression_line, comparison.unpaired_regressions)
    return worse, [f"  {plain(line)}" for line in _other_changes(summary, comparison)]


def _worse_pair(
    comparison: RunComparison, pair: VariantComparison, told: Collection[object]
) -> Iterator[str]:
    regressions = comparison.regressions_of(pair)
    causes = [*sentences.describe_causes(pair), *(["an uncertain match"] if pair.uncertain else [])]
    yield f"  {_name_pair(pair)} got worse{': ' if causes else ''}{', '.join(causes)}"
    findings = [each for each in regressions if each.rule not in {change.key for change in pair.metrics}]
    above = [each for each in findings if (each.hash, each.rule, each.line) in told]
    for each in findings:
        if each not in above:
            yield f"    {each.place and f'{each.place}: '}{plain(each.message)} [{each.rule}]"
    effects = [f"new {rule}" for rule in dict.fromkeys(each.rule for each in above)]
    if effects := [*effects, *sentences.describe_metrics(pair, regressions)]:
        yield f"    {plain(', '.join(effects))}"
    if pair.call:
        yield f"    From the call at {describe_frame(pair.call)}"


def _other_changes(summary: RunSummary, comparison: RunComparison) -> Iterator[str]:
    discarded = {variant.hash for _, variant in summary.variants() if variant.discarded}
    yield from sentences.list_new_graph_breaks(comparison)
    # The headline counts a kernel also if only an unused config changed, so one of those stands for it.
    named = {(pair.kernel, pair.verdict) for pair in comparison.variants if pair.after not in discarded}
    for pair in comparison.variants:
        is_shown = pair.after not in discarded or (pair.kernel, pair.verdict) not in named
        if pair.verdict in ("better", "changed") and is_shown:
            named.add((pair.kernel, pair.verdict))
            effects = ", ".join(sentences.describe_effects(pair)) or sentences.describe_code(pair)
            news = "; ".join(filter(None, [", ".join(sentences.describe_causes(pair)), effects]))
            yield f"{_name_pair(pair)} {'got better' if pair.verdict == 'better' else 'changed'}: {news}"
    for kernel, change in sentences.list_other_changes(comparison):
        yield f"{words.shorten(kernel, 60)}: {change}"
    for each in comparison.exempt:
        if each.hash not in discarded:
            yield f"{words.shorten(each.kernel, 60)}: {each.message}; not counted ({each.exemption})"


def _name_pair(pair: VariantComparison) -> str:
    return f"{words.shorten(pair.kernel, 60)} ({pair.after[:8]})"


def regression_line(each: Regression) -> str:
    parts = each.place and f"{each.place}:", words.shorten(each.kernel, 60), plain(each.message)
    return f"  {' '.join(filter(None, parts))} [{each.rule}]"
