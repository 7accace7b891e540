"""Summarising one variant from its IR. This runs in workers, each of which holds one variant's IR."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from tritonparse import words
from tritonparse.analysis.accesses import MemoryAccess, buffer_ops, memory_accesses
from tritonparse.analysis.assumptions import assumptions
from tritonparse.analysis.bounds import access_counts
from tritonparse.analysis.chips import Chip, chip
from tritonparse.analysis.context import VariantContext
from tritonparse.analysis.cost.bottleneck import Cost, describe_cost
from tritonparse.analysis.counters import hot_instructions
from tritonparse.analysis.instructions import instruction_mix
from tritonparse.analysis.launch_diff import diff_launches, label_shape
from tritonparse.analysis.layouts import TileLayout, blocked_layouts
from tritonparse.analysis.loops import loops
from tritonparse.analysis.metadata import compile_steps
from tritonparse.analysis.occupancy import occupancy
from tritonparse.analysis.options import Analysis, AnalysisOptions
from tritonparse.analysis.parameters import definition_line, function_text
from tritonparse.analysis.parsed_code import save_parsed_code
from tritonparse.analysis.procedure_checks import ProcedureResult, check_procedures
from tritonparse.analysis.resources import ResourceUsage, resource_usage
from tritonparse.analysis.roofline import Work, estimate_work
from tritonparse.analysis.rules import check_variant
from tritonparse.analysis.timing import GpuTime
from tritonparse.analysis.trials import with_trials
from tritonparse.ir import SourceMap
from tritonparse.summary.code import (
    AccessSummary,
    ChipSummary,
    CodeSummary,
    LayoutSummary,
    MemoryOp,
    OccupancySummary,
    ParameterSummary,
    ProcedureSummary,
    ResourceDetails,
    StageSummary,
)
from tritonparse.summary.file_names import stage_file
from tritonparse.summary.findings import Finding, Unchecked
from tritonparse.summary.kernels import Function, VariantSummary
from tritonparse.summary.launches import WorkSummary
from tritonparse.trace.counters.launches import CountedLaunch
from tritonparse.trace.events import SourceText
from tritonparse.trace.frames import base_name, is_machinery
from tritonparse.trace.launches import LaunchShape
from tritonparse.trace.model import Variant

T = TypeVar("T")

_SHAPES_ESTIMATED = 24  # the most frequent launch shapes
_ACCESSES_LISTED = 200
_LOOPS_LISTED = 12
_LAYOUTS_LISTED = 4
_QUOTED_LENGTH = 150


@dataclass(frozen=True)
class VariantTask:
    variant: Variant
    outline: VariantSummary  # all that is known without reading its IR, with the findings of kernel rules
    callees: tuple[SourceText, ...]
    time: GpuTime | None
    options: AnalysisOptions
    folder: Path  # the text of each stage is written below this
    parsed_file: Path | None  # where its parsed code is saved, if a page will show it
    counted: CountedLaunch | None = None


def summarize_variant(task: VariantTask) -> VariantSummary:
    """An analysis that fails becomes a warning, so that strange IR cannot fail a build."""
    variant, outline, options = task.variant, task.outline, task.options
    context = VariantContext.of(variant, assemble=options.assemble, counted=task.counted, time=task.time)
    if task.parsed_file:
        save_parsed_code(task.parsed_file, context.compilation, context.source_map)
    checked = check_variant(context)
    failures = list(checked.failures)

    def attempt(
        what: str, analyse: Callable[[VariantContext], T], switch: Analysis | None = None
    ) -> T | None:
        if switch and switch not in options.selected:
            return None
        try:
            return analyse(context)
        except Exception as error:
            failures.append(f"the analysis of {what} failed ({type(error).__name__}: {error})")
            return None

    shapes = (variant.log.real_shapes or variant.log.shapes[:1])[:_SHAPES_ESTIMATED]
    card = attempt("the chip", chip)
    usage = attempt("resources", resource_usage) or ResourceUsage()
    occupied = attempt("occupancy", occupancy)
    mix = attempt("instructions", instruction_mix)
    accesses = attempt("loads and stores", memory_accesses) or []
    all_loops = attempt("loops", loops, "loop_schedules") or []
    works = attempt("work", lambda c: [estimate_work(c, shape) for shape in shapes], "roofline") or []
    layouts = sorted(attempt("layouts", blocked_layouts) or [], key=lambda layout: not layout.uses)
    buffers = attempt("buffer operations", buffer_ops, "amd_buffer_ops")
    procedures = attempt("procedures", lambda c: check_procedures(c, options.procedures), "procedure_checks")
    counts, assumes = attempt("bounds", access_counts), attempt("assumptions", assumptions)
    measured_lines = attempt("hardware counters", hot_instructions) or {}
    cost = attempt("the launch's time", describe_cost) or Cost(
        why_no_estimate="the cost model failed on this IR"
    )
    layouts_listed = 1 if outline.discarded else _LAYOUTS_LISTED
    code = CodeSummary(
        chip=ChipSummary(card.name, card.arch, card.vendor.processor, card.bandwidth, card.assumption)
        if card
        else None,
        resources=_copy(usage, ResourceDetails),
        occupancy=_copy(occupied, OccupancySummary) if occupied else None,
        buffer_ops=buffers.reason if buffers else None,
        common_opcodes={group.name: tuple(group.opcodes)[:2] for group in mix.classes} if mix else {},
        accesses=tuple(map(_describe_access, accesses[:_ACCESSES_LISTED])),
        more_accesses=len(accesses[_ACCESSES_LISTED:]),
        loops=tuple(all_loops[:_LOOPS_LISTED]),
        more_loops=len(all_loops[_LOOPS_LISTED:]),
        layouts=tuple(map(_describe_layout, layouts[:layouts_listed])),
        more_layouts=len(layouts[layouts_listed:]),
        procedures=tuple(
            _describe_procedure(p) for p in procedures or () if p.detected or options.procedures
        ),
        parameters=tuple(_copy(parameter, ParameterSummary) for parameter in context.parameters),
        compile_steps=compile_steps(variant),
        metadata={
            k: words.shorten(str(v), 1000) for k, v in sorted(variant.metadata.items()) if k != "times"
        },
    )
    summary = replace(
        outline,
        stages=_write_stages(context, task.folder, outline.page or ""),
        registers=usage.registers,
        registers_estimated=None if usage.registers is None else usage.registers_estimated,
        shared_bytes=usage.shared_bytes,
        spill_bytes=usage.spill_bytes,
        local_bytes=usage.local_bytes,
        occupancy=occupied.fraction if occupied else None,
        pipeline_depth=max((loop.depth for loop in all_loops), default=None),
        instruction_mix={group.name: group.count for group in mix.classes} if mix else None,
        work=tuple(
            _describe_work(work, shape, card, task) for work, shape in zip(works, shapes, strict=False)
        ),
        work_assumptions=tuple(dict.fromkeys(text for work in works for text in work.assumptions)),
        hot_instructions=measured_lines,
        findings=_place_findings([*checked.findings, *outline.findings], context.source_map, outline.page),
        **cost._asdict(),
        not_checked=checked.not_checked,
        accesses=counts,
        assumes=assumes,
        unchecked=_join_alike(checked.unchecked),
        warnings=(*context.source_map.warnings, *failures),
        launch_diff=diff_launches([(variant, variant.log)]),
        code=code,
        for_comparison=replace(
            outline.for_comparison,
            functions=_list_functions(context, task.callees),
            access_bytes=min((access.width for access in accesses if access.width), default=None),
            mix_stage=mix.stage if mix else None,
        ),
    )
    return with_trials(summary, variant.trials)


def rounded(seconds: float | None) -> float | None:
    """To a nanosecond, which keeps report.json short."""
    return None if seconds is None else round(seconds, 9)


def _copy(source: object, record: type[T]) -> T:
    """The record with the attributes of `source` that have the names of its fields."""
    fields: Any = record
    return record(*(getattr(source, name) for name in fields.__struct_fields__))


def _write_stages(context: VariantContext, folder: Path, page: str) -> dict[str, StageSummary]:
    (folder / page).parent.mkdir(parents=True, exist_ok=True)
    recorded, stages = context.compilation.stages, {}
    for stage, listing in context.source_map.listings.items():  # with --assemble, the SASS may be new
        name = stage_file(page.removesuffix(".html"), stage)
        (folder / name).write_bytes(
            (recorded.get(stage) or "\n".join(listing.lines)).encode(errors="replace")
        )
        stages[stage] = StageSummary(*context.source_map.counts(stage), name)
    return stages


def _place_findings(
    findings: Iterable[Finding], source_map: SourceMap, page: str | None
) -> tuple[Finding, ...]:
    """Gives each finding its address in the report, and quotes the lines of its evidence."""
    placed: dict[str, Finding] = {}
    for finding in findings:
        anchor = finding.rule if finding.rule not in placed else f"{finding.rule}-{len(placed)}"
        evidence = tuple(
            replace(each, text=words.shorten(listing.code[each.line - 1].strip(), _QUOTED_LENGTH))
            for each in finding.evidence
            if (listing := source_map.listings.get(each.stage)) and 0 < each.line <= len(listing.code)
        )
        file_name = finding.file and base_name(finding.file)
        placed[anchor] = replace(finding, evidence=evidence, file_name=file_name, page=f"{page}#{anchor}")
    return tuple(sorted(placed.values(), key=lambda finding: finding.sort_key))


def _join_alike(parts: Iterable[Unchecked]) -> tuple[Unchecked, ...]:
    """An unrolled loop repeats the accesses of one line many times."""
    counts: Counter[Unchecked] = Counter()
    for part in parts:
        counts[replace(part, count=1)] += part.count
    return tuple(replace(part, count=count) for part, count in counts.items())


def _list_functions(context: VariantContext, callees: Iterable[SourceText]) -> tuple[Function, ...]:
    """The kernel, under the path that its IR uses, and then the user's functions that it calls."""
    if (source := context.variant.source) is None:
        return ()
    kernel = _function(source, context.source_map.kernel_file)
    others = (*context.compilation.sources, *callees)
    return (kernel, *dict.fromkeys(_function(text) for text in others if not is_machinery(text.file_path)))


def _function(source: SourceText, path: str | None = None) -> Function:
    return Function(
        path or source.file_path, definition_line(source), function_text(source), source.path_in_ir or UNSET
    )


def _describe_work(work: Work, shape: LaunchShape, card: Chip | None, task: VariantTask) -> WorkSummary:
    peak = card.flops.get(work.dtype or "") if card else None
    memory = _divide(work.least_bytes, card.bandwidth if card else None)
    compute = work.compute_seconds(card.flops if card else {})
    best = None if memory is None or compute is None else max(memory, compute)
    return WorkSummary(
        grid=shape.grid,
        launches=shape.tally.launches,
        flops=work.flops,
        least_bytes=work.least_bytes,
        gpu_seconds_each=rounded(task.time.of_shape(shape).seconds_each) if task.time else None,
        label=label_shape(shape, task.variant.log.varied),
        requested_bytes=work.bytes_requested,
        dtype=work.dtype,
        peak_flops=peak,
        memory_seconds=memory,
        compute_seconds=compute,
        best_seconds=best,
        bound=None if not best else "memory" if best == memory else "compute",
        unknown=work.unknown,
    )


def _divide(amount: float | None, rate: float | None) -> float | None:
    return amount / rate if amount is not None and rate else None


def _describe_access(access: MemoryAccess) -> AccessSummary:
    return AccessSummary(
        access.direction,
        access.width,
        access.asynchronous,
        access.count,
        access.opcode,
        access.stage,
        access.lines[0],
        access.source,
    )


def _describe_layout(layout: TileLayout) -> LayoutSummary:
    blocked = layout.blocked
    uses: dict[object, MemoryOp] = {}
    for use in layout.uses:
        uses.setdefault(use.source, use)
    return LayoutSummary(
        layout.name,
        layout.ttgir_line,
        layout.shape,
        blocked.size_per_thread,
        blocked.threads_per_warp,
        blocked.warps,
        blocked.order,
        tuple(uses.values()),
    )


def _describe_procedure(result: ProcedureResult) -> ProcedureSummary:
    procedure = result.procedure
    return ProcedureSummary(
        procedure.heading or procedure.name,
        result.detected,
        result.mismatch or procedure.message or procedure.description,
        tuple((label, str(value)) for label, value in result.labelled),
    )
