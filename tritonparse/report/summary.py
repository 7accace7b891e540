"""The report in a few lines: `summary.md` for a pull request, and the same for a terminal."""

import re
from collections.abc import Iterator

from tritonparse import words
from tritonparse.report.attention import Concern
from tritonparse.report.entries import KernelEntry
from tritonparse.report.overview import Overview
from tritonparse.terminal import one_line

# With every text shortened too, these keep the file far below GitHub's 1 MiB for a job summary.
_ROWS = 100
_WARNINGS = 20
_TEXT_LENGTH = 400
_TERMINAL_FINDINGS = 10

# Markdown's own signs, and those that Jekyll, mentions and automatic links act on.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&~${}@#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def escape_markdown(text: str) -> str:
    text = words.shorten(one_line(text), _TEXT_LENGTH)
    return _SPECIAL.sub(lambda match: "\\_" if match[0] == "_" else f"&#{ord(match[0])};", text)


def write_markdown(
    title: str,
    overview: Overview,
    kernels: list[KernelEntry],
    concerns: list[Concern],
    warnings: list[str],
    comparison: list[str],
) -> str:
    parts = [
        f"# {escape_markdown(title)}",
        escape_markdown(" · ".join([*overview.platform, overview.totals])),
        *(f"> {escape_markdown(notice.replace('`', ''))}" for notice in overview.notices),
        *comparison,
        "## Findings",
        markdown_table(["", "Kernel", "Finding", "Line"], list(_finding_rows(concerns))) or "None.",
        "## Kernels",
        markdown_table(
            ["Kernel", "Variants", "Launches", "For autotuning"], [_kernel_row(k) for k in kernels]
        )
        or "None.",
    ]
    if warnings:
        listed = [f"- {escape_markdown(warning)}" for warning in warnings[:_WARNINGS]]
        more = [f"- and {len(warnings) - _WARNINGS} more"] if len(warnings) > _WARNINGS else []
        parts += ["## Warnings about the input", "\n".join(listed + more)]
    return "\n\n".join(parts) + "\n"


def write_digest(overview: Overview, concerns: list[Concern]) -> list[str]:
    rows = [row for row in _finding_rows(concerns) if row[0] != "note"]
    lines = [overview.totals, *overview.notices]
    lines += [
        f"  {severity}: {f'{place}: ' if place else ''}{kernel} {message}"
        for severity, kernel, message, place in rows[:_TERMINAL_FINDINGS]
    ]
    if len(rows) > _TERMINAL_FINDINGS:
        lines.append(f"  and {len(rows) - _TERMINAL_FINDINGS} more findings in the report")
    return [one_line(line) for line in lines]


def _finding_rows(concerns: list[Concern]) -> Iterator[list[str]]:
    for concern in concerns:
        name = f"{words.shorten(concern.kernel.kernel.name, 60)} ({concern.entry.variant.hash[:8]})"
        for linked in concern.findings:
            yield [linked.finding.severity, name, linked.finding.message.replace("`", ""), linked.place or ""]


def _kernel_row(entry: KernelEntry) -> list[str]:
    kernel = entry.kernel
    counts = len(kernel.variants), kernel.launches, kernel.benchmark_launches
    return [kernel.name, *(f"{count:,}" for count in counts)]


def markdown_table(header: list[str], rows: list[list[str]], limit: int = _ROWS) -> str:
    if not rows:
        return ""
    cells = [
        header,
        ["---"] * len(header),
        *([escape_markdown(cell) for cell in row] for row in rows[:limit]),
    ]
    more = f"\n\nand {len(rows) - limit:,} more in the report" if len(rows) > limit else ""
    return "\n".join(f"| {' | '.join(row)} |" for row in cells) + more
