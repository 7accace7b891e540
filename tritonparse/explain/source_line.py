"""What one Python line became: in a kernel, its instructions in each stage; in a model, its kernels."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from tritonparse import words
from tritonparse.errors import OptionError, TraceError
from tritonparse.ir import Listing, SourceMap
from tritonparse.summary.compiling import FrameCompilation, GraphBreak
from tritonparse.summary.kernels import KernelSummary, VariantSummary
from tritonparse.summary.ranking import rank_kernels, rank_variants
from tritonparse.summary.run import RunSummary
from tritonparse.summary.steps import LineTime
from tritonparse.trace.events import Frame
from tritonparse.trace.frames import base_name, short_path, without_graph_breaks

# In LLVM's IR, what matters most is a call: of an intrinsic, or of inline assembly.
_CALLED = re.compile(r'\basm\b[^"]*"[^a-z@"]*(?:@\S+ +)?([a-z][\w.:]*)|@([\w.]+)\(')

ReadFile = Callable[[str], bytes | None]  # a file that the summary names; None if it is missing


class Place(NamedTuple):
    file: str  # a path, or its last parts
    line: int


class Instruction(NamedTuple):
    line: int  # in its stage, from 1
    opcode: str
    text: str


class CompiledLine(NamedTuple):
    kernel: KernelSummary
    variant: VariantSummary
    stages: dict[str, list[Instruction] | None]  # None if the report lacks the stage's text
    nearest: list[int]  # if it has no instruction, the lines before and after it that have some


class SourceLine(NamedTuple):
    paths: frozenset[str]  # the files of the run that the given name can mean; usually one
    line: int
    text: str | None
    compiled: CompiledLine | None  # in the variant that has a finding there, or else takes the most time
    others: list[tuple[KernelSummary, VariantSummary]]  # the rest of the variants that hold it
    callers: list[KernelSummary]  # the kernels that the line launches, or that Inductor fused it into
    time: LineTime | None  # in a measured step
    graph_breaks: list[GraphBreak]
    recompilations: list[FrameCompilation]  # of the function that starts there, or for a guard from there


def parse_place(text: str) -> Place:
    """A column, as compilers and editors add it, is ignored."""
    match = re.fullmatch(r"(.+?):([1-9]\d{0,8})(?::\d+)?:?", text.strip())
    if not match:
        raise OptionError(f"--line needs a file and a line number, as in kernels.py:48, not {text!r}")
    return Place(match[1], int(match[2]))


def follow_line(summary: RunSummary, place: Place, read: ReadFile) -> SourceLine:
    """Raises `TraceError` if nothing in the run has to do with that line."""
    kernels = rank_kernels(summary.kernels)
    variants = [(kernel, variant) for kernel in kernels for variant in rank_variants(kernel)]
    frames = [*_model_frames(summary), *(frame for kernel in kernels for frame in _calling_frames(kernel))]
    known = {function.path for _, variant in variants for function in variant.for_comparison.functions}
    paths = _best_matches(place.file, known | {frame.filename for frame in frames})

    def is_here(frame: Frame | None) -> bool:
        return frame is not None and frame.filename in paths and frame.line == place.line

    texts = {variant.hash: _text_at(variant, paths, place.line) for _, variant in variants}
    holders = [(kernel, variant) for kernel, variant in variants if texts[variant.hash] is not None]
    calls = [*filter(is_here, frames)]
    if not holders and not calls:
        # Only the IR knows the lines of Triton's own library, and of a kernel whose source was not recorded.
        mentions = {variant.hash: _files_in_ir(variant, place, read) for _, variant in variants}
        paths = paths or _best_matches(place.file, set().union(*mentions.values()))
        holders = [(kernel, variant) for kernel, variant in variants if mentions[variant.hash] & paths]
    if not holders and not calls:
        raise TraceError(_describe_miss(summary, place, paths))
    holders.sort(key=lambda each: not any(f.file in paths and f.line == place.line for f in each[1].findings))
    return SourceLine(
        paths,
        place.line,
        text=next(filter(None, [*texts.values(), *(frame.loc.strip() for frame in calls)]), None),
        compiled=_compile(*holders[0], paths, place.line, read) if holders else None,
        others=holders[1:],
        callers=[kernel for kernel in kernels if any(map(is_here, _calling_frames(kernel)))],
        time=next((each for each in _line_times(summary) if is_here(each.at)), None),
        graph_breaks=[each for each in summary.graph_breaks or () if any(map(is_here, _break_frames(each)))],
        recompilations=[each for each in summary.recompilations if any(map(is_here, _guard_frames(each)))],
    )


def _line_times(summary: RunSummary) -> tuple[LineTime, ...]:
    return summary.steps.step.lines if summary.steps else ()


def _break_frames(each: GraphBreak) -> Iterator[Frame]:
    return filter(None, [Frame(each.path or "", each.line or 0, loc=each.code), each.called_from])


def _guard_frames(compilation: FrameCompilation) -> Iterator[Frame]:
    return filter(None, [compilation.function, *(guard.at for guard in compilation.guards)])


def _model_frames(summary: RunSummary) -> Iterator[Frame]:
    """The lines that the run says something about, beside those of its Triton kernels."""
    yield from (each.at for each in _line_times(summary))
    for each in summary.library_findings:
        yield Frame(each.finding.file or "", each.finding.line or 0, loc=each.code)
    for graph_break in summary.graph_breaks or ():
        yield from _break_frames(graph_break)
    for compilation in summary.recompilations:
        yield from _guard_frames(compilation)


def _calling_frames(kernel: KernelSummary) -> Iterator[Frame]:
    for stack in kernel.launch_diff.stacks:
        yield from without_graph_breaks(stack.user_frames)
    for part in (*kernel.variants, kernel.unattributed):
        if part and part.origin:
            yield from (*part.origin.model_lines, *without_graph_breaks(part.origin.launched_from))


def _best_matches(name: str, paths: Iterable[str]) -> frozenset[str]:
    """The paths that share the longest ending with `name`, since the run may be of another checkout."""

    def shared_parts(path: str) -> int:
        if name == short_path(path) and name.startswith("<"):  # as findings name Inductor's files
            return 1
        pairs = zip(*(reversed(each.replace("\\", "/").split("/")) for each in (name, path)), strict=False)
        equal = [ours == theirs for ours, theirs in pairs]
        return [*equal, False].index(False)

    scores = {path: shared_parts(path) for path in paths}
    best = max(scores.values(), default=0)
    return frozenset(path for path, score in scores.items() if score == best > 0)


def _text_at(variant: VariantSummary, paths: frozenset[str], line: int) -> str | None:
    functions = variant.for_comparison.functions
    texts = (variant.source_line(each.path, line) for each in functions if each.path in paths)
    return next((text for text in texts if text is not None), None)


def _read_stages(variant: VariantSummary, stages: Iterable[str], read: ReadFile) -> dict[str, str]:
    found = {stage: read(file) for stage in stages if (file := variant.stages[stage].file)}
    return {stage: data.decode(errors="replace") for stage, data in found.items() if data is not None}


def _files_in_ir(variant: VariantSummary, place: Place, read: ReadFile) -> set[str]:
    """The files of this name, if the variant's TTGIR has code from that line of one."""
    text = _read_stages(variant, variant.stages.keys() & {"ttgir"}, read).get("ttgir", "")
    ending = f'{base_name(place.file)}":{place.line}:'
    return set(re.findall(r'"([^"\n]*)":\d+:', "\n".join(row for row in text.split("\n") if ending in row)))


def _compile(
    kernel: KernelSummary, variant: VariantSummary, paths: frozenset[str], line: int, read: ReadFile
) -> CompiledLine:
    source_map = SourceMap.of(variant.with_stages(_read_stages(variant, variant.stages, read)))
    lines_with_code = {
        (at.file, at.line)
        for listing in source_map.listings.values()
        for location in set(listing.locations)
        for at in location or ()
        if at.file in paths
    }
    files = {file for file, number in lines_with_code if number == line}
    stages: dict[str, list[Instruction] | None] = dict.fromkeys(variant.stages)
    for stage, listing in source_map.listings.items():
        numbers = sorted({n for file in files for n in source_map.lines_for(line, stage, file)})
        stages[stage] = [_instruction(listing, number) for number in numbers]
    before = sorted(number for _, number in lines_with_code if number < line)
    after = sorted(number for _, number in lines_with_code if number > line)
    return CompiledLine(kernel, variant, stages, [] if any(stages.values()) else [*before[-1:], *after[:1]])


def _instruction(listing: Listing, number: int) -> Instruction:
    opcode, text = listing.opcodes[number - 1] or "", listing.code[number - 1].strip()
    called = _CALLED.search(text) if opcode == "call" else None
    return Instruction(number, called[1] or called[2] if called else opcode, text)


def _describe_miss(summary: RunSummary, place: Place, paths: frozenset[str]) -> str:
    functions = dict.fromkeys(f for _, v in summary.variants() for f in v.for_comparison.functions)
    nearby = sorted((f for f in functions if f.path in paths), key=lambda f: abs(f.line - place.line))
    spans = dict.fromkeys(
        f"{f.name} ({f.line}–{f.line + len(f.text.rstrip().splitlines()) - 1})" for f in nearby
    )
    if spans:
        return f"{place.file}:{place.line} is in no compiled kernel. That file has {words.series(spans)}"
    if paths:
        return f"{place.file}:{place.line} is in no compiled kernel, and launched none"
    files = dict.fromkeys(short_path(function.path) for function in functions)
    where = f"; the kernels are in {words.series(files)}" if files else ""
    return f"no kernel has code from {place.file}:{place.line}{where}"
