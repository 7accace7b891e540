"""`summary.md`: the run in Markdown, for a pull request or a job's page."""

import re
from collections.abc import Sequence

from tritonparse import sentences, words
from tritonparse.compare.metrics import METRICS
from tritonparse.compare.regressions import EXEMPTIONS
from tritonparse.summary.comparisons import Regression, RunComparison, VariantComparison
from tritonparse.summary.finding_groups import (
    FindingGroup,
    list_unchecked,
    rank_findings,
)
from tritonparse.summary.findings import Finding
from tritonparse.summary.ranking import rank_kernels
from tritonparse.summary.run import RunSummary
from tritonparse.terminal import one_line
from tritonparse.trace.frames import short_path

# With every text shortened too, these keep summary.md far below GitHub's 1 MiB for a job summary.
_ROWS = 100
_COMPARISON_ROWS = 25
_FINDINGS_OF_A_PAIR = 6
_WARNINGS = 20
_TEXT_LENGTH = 400

# Markdown's own signs, and those that Jekyll, mentions and automatic links act on.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~${}@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# Code that is harmless even where its backticks are not understood: no tag, link, template or mention.
_PLAIN_CODE = re.compile(r"`((?:[\w.,()\[=+*/%& -]|\](?![(\[:])|[<>](?=[ =`]))+)`")


def markdown(summary: RunSummary) -> str:
    comparison, gate = summary.comparison, summary.gate
    parts = [f"# {_escape(summary.title)}"]
    if status := sentences.describe_status(summary.run):
        parts.append(f"**{_escape(status)}**")
    parts.append(_escape(" · ".join([*summary.platform, sentences.describe_totals(summary)])))
    parts.append(_escape(sentences.describe_outcome(summary) or ""))
    parts += map(_escape, [*sentences.describe_gpu_time(summary), *sentences.describe_compiling(summary)])
    parts += [f"> {_escape(_plain(notice))}" for notice in sentences.list_notices(summary)]
    if gate:
        listed = set(comparison.regressions if comparison else ())
        rows = [[r.kernel, r.rule, _plain(r.message), r.place] for r in gate.tripped if r not in listed]
        parts += [
            f"**{_escape(sentences.describe_gate(gate))}**",
            _table(["Kernel", "Rule", "What", "Line"], rows, _COMPARISON_ROWS),
        ]
    if comparison:
        parts += _comparison_markdown(comparison, {v.hash for _, v in summary.variants() if v.discarded})
    parts += [f"> {_escape(caveat)}" for caveat in sentences.list_caveats(summary)]
    parts += ["## Findings", *_findings_markdown(summary), "## Kernels", *_kernels_markdown(summary)]
    if summary.warnings:
        parts += [
            "## Warnings about the input",
            _bullets([_escape(each) for each in summary.warnings], _WARNINGS),
        ]
    if left_out := summary.left_out:
        parts.append(f"Left out to keep the report small: {words.series(map(str, left_out), len(left_out))}.")
    return "\n\n".join(filter(None, parts)) + "\n"


def _kernels_markdown(summary: RunSummary) -> list[str]:
    kernels = rank_kernels(summary.kernels)
    header, rows = sentences.tabulate_kernels(kernels)
    legend = sentences.describe_table(kernels, header, rows)
    lead = f"Registers and spills are per thread{'; ' if legend else ''}{legend}."
    rows = [[name, *map(_mark_estimates, figures)] for name, *figures in rows]
    return [_escape(_mark_estimates(lead)), _table(header, rows)] if rows else ["None."]


def _finding_item(group: FindingGroup, finding: Finding) -> str:
    """The finding, and below it what it costs, where a wrong launch came from, and the fix."""
    place = finding.place and f"{finding.place}: "
    name = sentences.name_variant(group.kernel, group.variant)
    sentence = f"{place}{name} {sentences.describe_finding(group, finding)} ({finding.rule})"
    call, script = finding.launched_from, finding.witness and finding.witness.reproducer
    origin = [f"Launched from {short_path(call.filename)}:{call.line}."] if call else []
    origin += [f"Reproducer: {script}"] if script else []
    gain = None if finding.tried else group.gain(finding)
    steps = [
        *sentences.describe_tried(finding),
        gain and f"Estimated gain: {_mark_estimates(sentences.describe_gain(gain))}",
        " ".join(origin),
        finding.advice and f"Fix: {finding.advice}",
    ]
    title = f"**{finding.severity}** {_escape_with_code(sentence)}"
    return "\n  - ".join([title, *(_escape_with_code(step) for step in steps if step)])


def _findings_markdown(summary: RunSummary) -> list[str]:
    parts = [_bullets([_finding_item(*each) for each in rank_findings(summary.checked_kernels)], _ROWS)]
    skipped = dict.fromkeys(rule for rules in list_unchecked(summary.kernels).values() for rule in rules)
    gaps = [f"Not checked on every variant: {words.series(skipped, 12)}."] if skipped else []
    not_run = sentences.describe_not_run(summary.kernels, summary.not_checked)
    gaps += filter(None, [sentences.describe_tuning(summary), not_run])
    return [
        *(parts if any(parts) else [sentences.describe_no_findings(summary)]),
        *(
            _escape(_mark_estimates(each))
            for each in sentences.describe_unexplained_headroom(summary.kernels)
        ),
        _escape(_plain(" ".join(gaps))),
    ]


def _comparison_markdown(comparison: RunComparison, discarded: set[str]) -> list[str]:
    parts = [f"## Against the baseline, {_escape(comparison.baseline)}", f"{comparison.headline}."]
    worse = [_worse_item(pair, comparison.regressions_of(pair)) for pair in comparison.with_verdict("worse")]
    worse += [f"**{_escape(each.kernel)}** {_sentence(each)}" for each in comparison.unpaired_regressions]
    if worse:
        parts += ["### Got worse", _bullets(worse, _COMPARISON_ROWS)]
    if breaks := [*map(_escape, map(sentences.plain, sentences.list_new_graph_breaks(comparison)))]:
        parts += ["### New graph breaks", _bullets(breaks, _COMPARISON_ROWS)]
    news = [
        [
            pair.kernel,
            f"{pair.verdict}, uncertain match" if pair.uncertain else pair.verdict,
            ", ".join(sentences.describe_causes(pair)),
            ", ".join(sentences.describe_effects(pair)) or sentences.describe_code(pair),
        ]
        for pair in comparison.variants
        if pair.verdict in ("better", "changed") and pair.after not in discarded
    ]
    exempt = [
        [each.kernel, _plain(each.message), f"{each.exemption}: {EXEMPTIONS[each.exemption].explanation}"]
        for each in comparison.exempt
        if each.exemption and each.hash not in discarded
    ]
    return [
        *parts,
        _table(["Kernel", "", "Change", "Consequence"], news, _COMPARISON_ROWS),
        _table(["Kernel", "Also"], list(sentences.list_other_changes(comparison)), _COMPARISON_ROWS),
        _table(["Kernel", "Worse, but not counted", "Exemption"], exempt, _COMPARISON_ROWS),
    ]


def _worse_item(pair: VariantComparison, regressions: list[Regression]) -> str:
    causes = [*sentences.describe_causes(pair), *(["an uncertain match"] if pair.uncertain else [])]
    title = f"**{_escape(pair.kernel)}**" + (f": {_escape(', '.join(causes))}" if causes else "")
    lines = [_sentence(each) for each in regressions[:_FINDINGS_OF_A_PAIR] if each.rule not in METRICS]
    if moved := sentences.describe_metrics(pair, regressions):
        lines.append(_escape(", ".join(moved)))
    return "\n  - ".join([title, *lines])


def _sentence(regression: Regression) -> str:
    message = _plain(regression.message)
    return _escape(f"{message}, at {regression.place}" if regression.place else message)


def _plain(text: str) -> str:
    return text.replace("`", "")


def _mark_estimates(text: str) -> str:
    """With the sign that the pages use, since Markdown strikes out what stands between two tildes."""
    return text.replace("~", "≈")


def _escape(text: str) -> str:
    return _escape_signs(words.shorten(one_line(text), _TEXT_LENGTH))


def _escape_signs(text: str) -> str:
    return _SPECIAL.sub(lambda match: "\\_" if match[0] == "_" else f"&#{ord(match[0])};", text)


def _escape_with_code(text: str) -> str:
    """`x_ptr[1000]` stays code, which also reads well as plain text."""
    parts = re.split(r"(`[^`]*`)", words.shorten(one_line(text), _TEXT_LENGTH))
    return "".join(part if _PLAIN_CODE.fullmatch(part) else _escape_signs(_plain(part)) for part in parts)


def _bullets(items: list[str], limit: int) -> str:
    more = [f"and {len(items) - limit:,} more in the report"] if len(items) > limit else []
    return "\n".join(f"- {item}" for item in (*items[:limit], *more))


def _table(header: list[str], rows: Sequence[Sequence[str]], limit: int = _ROWS) -> str:
    """It is empty if there are no rows."""
    if not rows:
        return ""
    cells = [header, ["---"] * len(header), *([_escape(cell) for cell in row] for row in rows[:limit])]
    more = f"\n\nand {len(rows) - limit:,} more in the report" if len(rows) > limit else ""
    return "\n".join(f"| {' | '.join(row)} |" for row in cells) + more
