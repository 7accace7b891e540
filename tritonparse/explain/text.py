"""All that a terminal shows of a run. The views differ in depth, and are made of the same parts."""

import shlex
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from tritonparse import sentences, words
from tritonparse.explain import findings, kernels, run_time
from tritonparse.explain.explanation import Explanation
from tritonparse.explain.findings import ListedFinding
from tritonparse.explain.instructions import instruction_lines
from tritonparse.explain.source_line import SourceLine
from tritonparse.sentences import plain
from tritonparse.summary.ranking import rank_kernels
from tritonparse.summary.run import RunSummary
from tritonparse.terminal import one_line

OVERVIEW_LINES = 60
_LEAST_FOR_FINDINGS = 16
_FRAME_LINES = 7  # two headings, the names of the columns, two closing lines, and blank lines


class _Limits(NamedTuple):
    """How many items a part of the overview may have. The findings get the lines that these leave."""

    changes: int
    items_on_time: int
    gaps: int
    tripped: int
    # These two get more if the findings leave room.
    kernels: int
    hot_lines: int


_USUAL = _Limits(changes=10, items_on_time=3, gaps=4, tripped=8, kernels=8, hot_lines=3)
_CROWDED = _Limits(changes=4, items_on_time=1, gaps=1, tripped=2, kernels=4, hot_lines=1)

# After a build, whose pages have the rest.
_BRIEF_FINDINGS = 10
_BRIEF_FAULTS = 20
_BRIEF_REGRESSIONS = 20

_KERNELS_IN_DEPTH = 6
_FINDINGS_IN_DEPTH = 20
_ITEMS_IN_DEPTH = 40  # changes, or gaps in what was checked
_KERNELS_OF_A_LINE = 30
_SOURCE_LENGTH = 400


def explain_lines(explanation: Explanation) -> list[str]:
    """What `tritonparse explain` prints."""
    if explanation.line:
        sections = _line_sections(explanation, explanation.line)
    else:
        sections = _kernel_sections(explanation) if explanation.is_narrowed else _overview(explanation)
    return [one_line(line) for section in sections if section for line in ("", *section)][1:]


def brief_lines(explanation: Explanation) -> list[str]:
    """What is printed after a report has been built. If the run went wrong, the first line says so."""
    summary = explanation.summary
    # Whoever did not ask for `--check` need not be told on every run what it would add.
    asked = any(environment.check for environment in summary.environments)
    lines = _opening(summary, sentences.describe_totals(summary), with_not_run=asked)
    found = [each for each in findings.list_findings(summary) if each.finding.is_problem]
    faults = sum(each.finding.is_about_correctness for each in found)
    shown = found[: min(max(faults, _BRIEF_FINDINGS), _BRIEF_FAULTS)]
    for each in shown:
        lines += findings.in_brief(each)
        lines += findings.next_steps(each, explanation) if each.finding.is_about_correctness else []
    if more := len(found) - len(shown):
        lines.append(f"  and {words.count(more, 'more finding')} in the report")
    lines += [
        f"Compared in {explanation.file(pair.page)}"
        for pair in summary.variant_comparisons
        if pair.requested and pair.page
    ]
    worse = [] if sentences.is_gated_on_regressions(summary) else findings.baseline_lines(summary, shown)[0]
    lines += _baseline(summary, _cut(worse, _BRIEF_REGRESSIONS, "in the report"))
    lines += _gate(summary, _BRIEF_REGRESSIONS, "in the report")
    if shown and explanation.source:
        lines.append(f"For the evidence and fixes: {_command(explanation.source)}")
    return [one_line(line) for line in lines]


def _command(source: Path) -> str:
    return f"tritonparse explain {shlex.quote(str(source))}"


def _cut(lines: Sequence[str], limit: int, where: str = "not shown") -> list[str]:
    if len(lines) <= limit + 1:
        return list(lines)
    return [*lines[:limit], f"  and {len(lines) - limit:,} more {where}"]


def _opening(summary: RunSummary, totals: str, *, with_not_run: bool) -> list[str]:
    not_run = sentences.describe_not_run(summary.kernels, summary.not_checked) if with_not_run else None
    outcome = " ".join(filter(None, [sentences.describe_outcome(summary), not_run]))
    lines = [sentences.describe_status(summary.run), totals, plain(outcome)]
    return [*filter(None, lines), *map(plain, sentences.list_notices(summary))]


def _heading(summary: RunSummary) -> list[str]:
    totals = " · ".join([summary.title, *summary.platform, sentences.describe_totals(summary)])
    return _opening(summary, totals, with_not_run=False)


def _baseline(summary: RunSummary, changes: Sequence[str]) -> list[str]:
    comparison = summary.comparison
    lead = [f"Against the baseline, {comparison.baseline}: {comparison.headline}."] if comparison else []
    return [*lead, *changes, *sentences.list_caveats(summary)]


def _gate(
    summary: RunSummary, limit: int, where: str = "not shown", listed: Sequence[ListedFinding] = ()
) -> list[str]:
    """What tripped it, except for the findings that are `listed` above."""
    if not (gate := summary.gate):
        return []
    above = {(each.group.kernel.name, each.finding.rule, each.finding.line) for each in listed}
    rest = [each for each in gate.tripped if (each.kernel, each.rule, each.line) not in above]
    return [sentences.describe_gate(gate), *_cut([*map(findings.regression_line, rest)], limit, where)]


def _changes(summary: RunSummary, shown: Sequence[ListedFinding], limit: int) -> list[str]:
    worse, others = findings.baseline_lines(summary, shown)
    return _baseline(summary, _cut([*worse, *others], limit))


def _not_checked(summary: RunSummary, limit: int) -> list[str]:
    gaps = _cut(findings.not_checked_lines(summary), limit)
    not_run = sentences.describe_not_run(summary.kernels, summary.not_checked)
    return [*(["Not checked:", *gaps] if gaps else []), *([plain(not_run)] if not_run else [])]


def _findings_heading(summary: RunSummary, found: Sequence[ListedFinding]) -> str:
    return f"Findings: {findings.count_findings(found)}" if found else sentences.describe_no_findings(summary)


def _overview(explanation: Explanation, limits: _Limits = _USUAL) -> list[list[str]]:
    summary = explanation.summary
    found, ranked = findings.list_findings(summary), rank_kernels(summary.kernels)
    heading = [*_heading(summary), *sentences.describe_rank_differences(summary)]
    gaps, gate = _not_checked(summary, limits.gaps), _gate(summary, limits.tripped, listed=found)
    times, times_left_out = run_time.time_lines(summary, limits.items_on_time)
    unexplained = sentences.describe_unexplained_headroom(summary.kernels)
    unexplained += [plain(tuning)] if (tuning := sentences.describe_tuning(summary)) else []
    fixed = [heading, unexplained, _changes(summary, found, limits.changes), times, gaps, gate]
    room = OVERVIEW_LINES - sum(len(section) + 1 for section in fixed if section) - _FRAME_LINES
    rows, hot_lines = min(len(ranked), limits.kernels), kernels.hottest_lines(ranked)
    is_wrong = any(each.finding.severity == "error" for each in found)  # then speed can wait
    reserved = rows + (0 if is_wrong else min(sum(n < rows for n in hot_lines), limits.hot_lines))
    if limits is _USUAL and room - reserved < _LEAST_FOR_FINDINGS:
        return _overview(explanation, _CROWDED)
    granted = findings.fit_findings(found, explanation, max(room - reserved, _LEAST_FOR_FINDINGS))
    spare = max(room - reserved - sum(map(len, granted.values())), 0)
    more_rows = min(len(ranked) - rows, spare)
    below = [n for n in hot_lines if n < rows + more_rows][: reserved - rows + spare - more_rows]
    rows += more_rows
    table = kernels.table_lines(ranked[:rows], {n: hot_lines[n] for n in below}) if ranked else []
    hidden = [each for n, each in enumerate(found) if n not in granted]
    cut = [n for n, lines in granted.items() if len(lines) < len(findings.in_full(found[n], explanation))]
    left_out = [
        findings.count_findings(hidden),
        cut and f"the evidence and fix of {words.count(len(cut), 'finding')}",
        len(ranked) > rows and words.count(len(ranked) - rows, "kernel"),
        *times_left_out,
    ]
    return [
        heading,
        [_findings_heading(summary, found), *chain(*granted.values())],
        unexplained,
        _changes(summary, [found[n] for n in granted], limits.changes),
        times,
        table,
        gaps,
        gate,
        _closing(explanation, [str(each) for each in left_out if each]),
    ]


def _closing(explanation: Explanation, left_out: Sequence[str]) -> list[str]:
    lines = [f"Left out: {'; '.join(left_out)}."] if left_out else []
    if not explanation.summary.kernels:
        return lines
    if explanation.source is None:
        return [
            *lines,
            "To go deeper, run again with -o DIR, and then: tritonparse explain DIR --kernel NAME",
        ]
    command = _command(explanation.source)
    return [*lines, f"To go deeper: {command} with --kernel NAME, --line FILE:N or --json"]


def _kernel_sections(explanation: Explanation) -> list[list[str]]:
    summary = explanation.summary
    found, ranked = findings.list_findings(summary), rank_kernels(summary.kernels)
    shown = found[:_FINDINGS_IN_DEPTH]
    details = [line for each in shown for line in findings.in_full(each, explanation, deep=True)]
    details += _cut([*map(findings.headline, found[_FINDINGS_IN_DEPTH:])], _FINDINGS_IN_DEPTH)
    rest = ranked[_KERNELS_IN_DEPTH:]
    return [
        _heading(summary),
        [_findings_heading(summary, found), *details],
        _changes(summary, shown, _ITEMS_IN_DEPTH),
        *([*kernels.kernel_lines(kernel, explanation)] for kernel in ranked[:_KERNELS_IN_DEPTH]),
        ["These match too. A narrower pattern shows them in full.", *kernels.table_lines(rest)]
        if rest
        else [],
        _not_checked(summary, _ITEMS_IN_DEPTH),
    ]


def _line_sections(explanation: Explanation, line: SourceLine) -> list[list[str]]:
    summary, compiled = explanation.summary, line.compiled
    places = words.series(sorted(f"{path}:{line.line}" for path in line.paths), 2)
    found = [each for each in findings.list_findings(summary) if each.is_on(line)]
    granted = findings.fit_findings(found, explanation, _LEAST_FOR_FINDINGS)
    more = findings.count_findings([each for n, each in enumerate(found) if n not in granted])
    others = words.series((sentences.name_variant(*each) for each in line.others), 6)
    heading = f"{places}: {words.shorten(line.text, _SOURCE_LENGTH)}" if line.text else places
    callers = "The line launches these kernels, or was compiled into them."
    return [
        [*filter(None, [sentences.describe_status(summary.run), heading])],
        [*run_time.lines_about(summary, line)],
        [*chain(*granted.values()), *([f"  Left out: {more}, which --json lists"] if more else [])],
        [*instruction_lines(compiled, line)] if compiled else [],
        [f"The line is also in {others}. Add --kernel HASH to see it there."] if others else [],
        [callers, *_cut(kernels.table_lines(line.callers), _KERNELS_OF_A_LINE)] if line.callers else [],
    ]
