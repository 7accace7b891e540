"""The page that compares two variants, and its twin with the exact diff. This runs in workers."""

import filecmp
import functools
import posixpath
from dataclasses import dataclass, field
from pathlib import Path

from tritonparse.analysis.blame import user_line
from tritonparse.diff.alignment import Block
from tritonparse.diff.changes import VariantChange, pair_functions
from tritonparse.diff.python_lines import compare_python_lines
from tritonparse.diff.regressions import Regression
from tritonparse.diff.snapshot import Function, VariantSnapshot
from tritonparse.diff.text import TextDiff, diff_code, diff_exactly, diff_source
from tritonparse.ir import SourceMap, find_stage
from tritonparse.report.comparison.markup import Hunk, build_hunks
from tritonparse.report.destination import write_text
from tritonparse.report.templating import render
from tritonparse.report.urls import stage_key
from tritonparse.trace.events import Compilation
from tritonparse.trace.frames import short_path

# An exact diff is mostly debug data. Past this many lines, its unchanged runs are counted and not held.
_EXPANDABLE_LINES = 1500
_LINE_STAGES = ("ttgir", "ptx", "amdgcn", "sass")
_PYTHON_LINES = 200


@dataclass(frozen=True)
class Operand:
    kernel: str
    variant: VariantSnapshot
    root: Path  # its stages' files are relative to this
    run: str | None = None  # the baseline's title; None for a variant of this report

    def file(self, stage: str) -> Path | None:
        found = self.variant.stages.get(stage)
        return self.root / found.file if found and found.file else None


@dataclass(frozen=True)
class PageTask:
    before: Operand
    after: Operand
    change: VariantChange
    page: str  # relative to the report
    title: str
    stages: tuple[str, ...]  # those to compare
    exact: tuple[str, ...]  # among them, those to give an exact diff
    regressions: list[Regression] = field(default_factory=list)
    doubt: str | None = None
    always: bool = True  # False: no page unless some text differs


@dataclass(frozen=True)
class PageResult:
    page: str | None
    changed: list[str]  # the titles of the stages whose code changed
    complete: bool  # every stage that both have was compared, and there is one


@dataclass(frozen=True)
class Section:
    """One text on a page."""

    key: str
    title: str
    diff: TextDiff | None = None  # None: the files are equal
    hunks: list[Hunk] = field(default_factory=list)
    has_exact: bool = False


def shared_stages(before: Operand, after: Operand) -> list[str]:
    return [stage for stage in after.variant.stages if before.file(stage) and after.file(stage)]


def write_comparison(task: PageTask) -> PageResult:
    before, after = task.before, task.after
    shared = shared_stages(before, after)
    unequal = [s for s in shared if not filecmp.cmp(str(before.file(s)), str(after.file(s)), shallow=False)]
    omitted = [stage for stage in unequal if stage not in task.stages]
    # A report that was cut to size lists stages whose text it lacks.
    at_hand = 0 < len(shared) == len(before.variant.stages.keys() & after.variant.stages.keys())
    if not unequal and not task.always:
        return PageResult(None, [], at_hand)
    compared = [stage for stage in unequal if stage in task.stages]
    maps = _read(before, compared), _read(after, compared)
    names = before.kernel, after.kernel
    diffs = {stage: diff_code(maps[0].listings[stage], maps[1].listings[stage], names) for stage in compared}
    changed = {stage: diff for stage, diff in diffs.items() if diff.changes}
    exact = [_exact_section(stage, maps) for stage in compared if stage in task.exact]
    line_stages = {s: diff for s, diff in changed.items() if s in _LINE_STAGES} or changed
    lines = compare_python_lines((before.variant, after.variant), maps, line_stages)
    result = PageResult(task.page, [find_stage(stage).title for stage in changed], at_hand and not omitted)
    context = {
        "root": "../../",
        "title": task.title,
        "task": task,
        "result": result,
        "page": posixpath.basename(task.page),
        "exact_page": posixpath.basename(_exact_name(task.page)) if exact else None,
    }
    page = render(
        "comparison.html",
        **context,
        sources=_source_sections(task),
        lines=[line for line in lines if line.changed][:_PYTHON_LINES],
        line_stages={stage: find_stage(stage).title for stage in line_stages},
        stages=[_section(stage, diffs.get(stage), maps, task) for stage in shared if stage not in omitted],
        omitted=[find_stage(stage).title for stage in omitted],
        one_sided=[
            find_stage(s).title for s in before.variant.stages | after.variant.stages if s not in shared
        ],
    )
    write_text(after.root / task.page, page)
    if exact:
        write_text(
            after.root / _exact_name(task.page), render("comparison_exact.html", **context, stages=exact)
        )
    return result


def _exact_name(page: str) -> str:
    return f"{page.removesuffix('.html')}-exact.html"


def _read(side: Operand, stages: list[str]) -> SourceMap:
    files = {stage: side.file(stage) for stage in stages}
    texts = {f"kernel.{s}": file.read_bytes().decode(errors="replace") for s, file in files.items() if file}
    return SourceMap.of(Compilation(file_content=texts))


def _section(stage: str, diff: TextDiff | None, maps: tuple[SourceMap, SourceMap], task: PageTask) -> Section:
    key, title = stage_key(stage), find_stage(stage).title
    if diff is None or not diff.changes:
        return Section(key, title, diff, [], diff is not None and stage in task.exact)
    hunks = build_hunks(diff, key, origin=functools.partial(_origin, diff, maps, stage))
    return Section(key, title, diff, hunks, stage in task.exact)


def _origin(diff: TextDiff, maps: tuple[SourceMap, SourceMap], stage: str, block: Block) -> str | None:
    """The Python line of a change's first new line, or else of the first that it took away."""
    for source_map, side, indexes, label in (
        (maps[1], diff.after, block.after, ""),
        (maps[0], diff.before, block.before, "from what was "),
    ):
        locations = source_map.listings[stage].locations
        for index in indexes:
            if at := user_line(locations[side.numbers[index] - 1]):
                return f"{label}{short_path(at.file)}:{at.line}"
    return None


def _exact_section(stage: str, maps: tuple[SourceMap, SourceMap]) -> Section:
    diff = diff_exactly(maps[0].listings[stage], maps[1].listings[stage])
    hunks = build_hunks(diff, stage_key(stage), expandable=len(diff.after.texts) <= _EXPANDABLE_LINES)
    return Section(stage_key(stage), find_stage(stage).title, diff, hunks)


def _source_sections(task: PageTask) -> list[Section]:
    pairs = pair_functions(task.before.variant, task.after.variant)
    sections = [_source_section(f"python-{number}", *pair) for number, pair in enumerate(pairs, 1)]
    return [section for section in sections if section.diff and section.diff.changes]


def _source_section(key: str, old: Function, new: Function) -> Section:
    diff = diff_source(old.text, new.text, old.line, new.line)
    return Section(
        key, f"{short_path(new.path)} · {new.name}", diff, build_hunks(diff, key) if diff.changes else []
    )
