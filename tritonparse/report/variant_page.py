"""The second pass: one variant's page and downloads. This runs in workers, which get offsets and not IR."""

from dataclasses import dataclass, field
from pathlib import Path

from tritonparse.analysis.causes import compile_steps
from tritonparse.analysis.facts import AnalysisOptions, VariantFacts, gather_facts
from tritonparse.analysis.finding import Finding
from tritonparse.analysis.origins import Origin
from tritonparse.analysis.subject import Subject
from tritonparse.analysis.traits import describe_target
from tritonparse.ir import Counts
from tritonparse.report.destination import write_text
from tritonparse.report.findings import LinkedFinding, cited_lines, link_findings
from tritonparse.report.launch_view import view_launches
from tritonparse.report.python_pane import PythonPane
from tritonparse.report.stage_pane import StagePane, build_stage_pane
from tritonparse.report.templating import render
from tritonparse.report.urls import stage_file
from tritonparse.trace.events import SourceText
from tritonparse.trace.model import Variant


@dataclass(frozen=True)
class VariantTask:
    """A variant, and what only a view of the whole trace can say of it."""

    variant: Variant
    folder: Path
    stem: str
    title: str
    options: AnalysisOptions
    settings: dict[str, str]
    previous: str | None  # the stems of its neighbours
    next: str | None
    position: tuple[int, int]
    discarded: bool
    picked: bool
    origin: Origin | None
    callees: tuple[SourceText, ...]
    findings: list[Finding]


@dataclass
class VariantResult:
    """What other pages need of a variant, so that its IR is read only once."""

    facts: VariantFacts
    stages: dict[str, Counts]
    downloads: dict[str, str]
    findings: list[LinkedFinding]  # also those of a discarded candidate
    linked_lines: int
    warnings: list[str]
    reproducers: list[str] = field(default_factory=list)


def write_variant(task: VariantTask) -> VariantResult:
    variant = task.variant
    subject = Subject.of(variant, assemble=task.options.assemble)
    compilation, source_map = subject.compilation, subject.source_map
    facts = gather_facts(subject, task.options)
    findings = [*facts.findings, *task.findings]
    shown = [] if task.discarded else findings

    downloads = {stage: stage_file(task.stem, stage) for stage in source_map.listings}
    for stage, text in compilation.stages.items():
        write_text(task.folder / downloads[stage], text)
    python = PythonPane(compilation.python_source, (*compilation.sources, *task.callees), source_map)
    python.mark(shown)
    result = VariantResult(
        facts,
        {stage: source_map.counts(stage) for stage in source_map.listings},
        downloads,
        link_findings(findings, source_map, python),
        python.class_count,
        [*source_map.warnings, *facts.failures],
    )
    page = render(
        "variant.html",
        root="../../",
        title=task.title,
        task=task,
        variant=variant,
        target=describe_target(variant),
        result=result,
        facts=facts,
        parameters=subject.parameters,
        python=python,
        panes=_build_panes(subject, python, findings, downloads),
        steps=compile_steps(variant),
        launches=view_launches([(variant, variant.log)]),
    )
    write_text(task.folder / f"{task.stem}.html", page)
    return result


def _build_panes(
    subject: Subject, python: PythonPane, findings: list[Finding], downloads: dict[str, str]
) -> list[StagePane]:
    source_map = subject.source_map
    stages = list(source_map.listings)
    # Three panes fit a laptop: the source, the IR with its layouts, and what the chip runs.
    lowest = next((stage for stage in reversed(stages) if source_map.counts(stage).mapped), None)
    shown = {"ttgir" if "ttgir" in stages else next(iter(stages), None), lowest}
    return [
        build_stage_pane(
            source_map,
            stage,
            python.links,
            cited_lines(findings, source_map, stage),
            downloads[stage],
            stage in shown,
        )
        for stage in stages
    ]
