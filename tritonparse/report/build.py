"""Building a report: read the traces, render each variant in a worker, then the pages above them."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tritonparse.analysis.facts import AnalysisOptions
from tritonparse.analysis.study import KernelStudy, study_trace
from tritonparse.report.attention import list_unchecked, rank_concerns
from tritonparse.report.destination import check_destination, staged_report, write_text
from tritonparse.report.entries import KernelEntry, VariantEntry
from tritonparse.report.facts_file import describe_report, to_json
from tritonparse.report.kernel_page import render_kernel
from tritonparse.report.kernel_table import group_kernels
from tritonparse.report.overview import survey
from tritonparse.report.sources import KernelSources
from tritonparse.report.stylesheet import build_stylesheet
from tritonparse.report.summary import write_digest, write_markdown
from tritonparse.report.templating import render
from tritonparse.report.urls import kernel_folder, variant_stems
from tritonparse.report.variant_page import VariantTask, write_variant
from tritonparse.trace.files import Sources
from tritonparse.trace.model import Trace
from tritonparse.trace.opening import open_trace
from tritonparse.trace.selection import Patterns, Rank
from tritonparse.workers import Workers

_VARIANT_WARNINGS = 20


@dataclass(frozen=True)
class Report:
    """A finished report. As a path, it stands for its `index.html`."""

    index: Path
    warnings: list[str]
    facts: dict[str, Any]  # the contents of report.json
    digest: list[str]  # a few lines for a terminal

    def __fspath__(self) -> str:
        return str(self.index)


def build_report(
    sources: Sources,
    out: str | os.PathLike[str],
    *,
    title: str | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    rank: Rank | None = None,
    kernel_allowlist: Patterns | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Report:
    """Build the report of `sources`, which are trace files, folders or archives, in the folder `out`.

    An earlier report in `out` is replaced; any other folder that is not empty needs `overwrite`. Files that
    tritonparse did not write always stay. Raises `TritonParseError`, and then leaves `out` as it was.
    """
    given = [Path(sources)] if isinstance(sources, str | os.PathLike) else [Path(s) for s in sources]
    out = Path(out)
    check_destination(out, overwrite)
    options = AnalysisOptions()
    with (
        Workers(jobs, executor=executor, progress=progress) as workers,
        open_trace(given, rank=rank, kernel_allowlist=kernel_allowlist, workers=workers) as trace,
        staged_report(out) as folder,
        workers,  # again, so that after a failure they stop before their folder is removed
    ):
        title = title or _default_title(given)
        kernels = list(_write_kernels(trace, study_trace(trace), folder, title, options, workers))
        return _write_front(trace, kernels, folder, title, out / "index.html")


def _default_title(sources: list[Path]) -> str:
    names = dict.fromkeys(Path(os.path.abspath(source)).name for source in sources)
    generic = len(names) > 3 or any(name.startswith("dedicated_log_triton_trace") for name in names)
    return "Triton kernels" if generic else ", ".join(names) or "Triton kernels"


def _write_kernels(
    trace: Trace,
    studies: list[KernelStudy],
    root: Path,
    title: str,
    options: AnalysisOptions,
    workers: Workers,
) -> Iterator[KernelEntry]:
    callees = KernelSources(trace.variants)
    plans = [_plan_variants(study, root, title, options, callees) for study in studies]
    results = workers.map(write_variant, [task for tasks in plans for task in tasks], "Rendering")
    for study, tasks in zip(studies, plans, strict=True):
        folder = kernel_folder(study.kernel)
        variants = {
            t.variant: VariantEntry(
                t.variant, folder, t.stem, t.settings, t.discarded, t.origin, next(results)
            )
            for t in tasks
        }
        entry = KernelEntry(study, folder, variants)
        write_text(root / entry.page, render_kernel(entry, title))
        yield entry
    next(results, None)  # lets the progress bar close


def _plan_variants(
    study: KernelStudy, root: Path, title: str, options: AnalysisOptions, callees: KernelSources
) -> list[VariantTask]:
    variants = study.kernel.variants
    stems = variant_stems(variants)
    order = [None, *(stems[variant] for variant in variants), None]
    picked = {tuning.pick.variant for tuning in study.tunings if tuning.pick}
    return [
        VariantTask(
            variant=variant,
            folder=root / kernel_folder(study.kernel),
            stem=stems[variant],
            title=title,
            options=options,
            settings=study.settings[variant],
            previous=order[index],
            next=order[index + 2],
            position=(index + 1, len(variants)),
            discarded=variant in study.discarded,
            picked=variant in picked,
            origin=study.origins.get(variant),
            callees=callees.named_by(variant),
            findings=study.findings.get(variant, []),
        )
        for index, variant in enumerate(variants)
    ]


def _write_front(trace: Trace, kernels: list[KernelEntry], root: Path, title: str, index: Path) -> Report:
    entries = [entry for kernel in kernels for entry in kernel.variants.values()]
    warnings = [*trace.warnings, *_variant_warnings(entries)]
    overview, concerns = survey(trace), rank_concerns(kernels)
    page = render(
        "index.html",
        root="",
        title=title,
        trace=trace,
        overview=overview,
        concerns=concerns,
        unchecked=list_unchecked(kernels),
        groups=group_kernels(kernels),
        warnings=warnings,
    )
    facts = describe_report(title, kernels, warnings)
    stylesheet = build_stylesheet(
        max((entry.result.linked_lines for entry in entries), default=0),
        max((len(entry.result.stages) for entry in entries), default=0),
    )
    write_text(root / "index.html", page)
    write_text(root / "style.css", stylesheet)
    write_text(root / "report.json", to_json(facts))
    write_text(root / "summary.md", write_markdown(title, overview, kernels, concerns, warnings))
    return Report(index, warnings, facts, write_digest(overview, concerns))


def _variant_warnings(entries: list[VariantEntry]) -> list[str]:
    warnings = [
        f"{entry.variant.place or entry.variant.log.shapes[0].first}: {entry.variant.name} "
        f"({entry.variant.hash[:8]}): {warning}"
        for entry in entries
        for warning in entry.result.warnings
    ]
    if len(warnings) > _VARIANT_WARNINGS:
        warnings[_VARIANT_WARNINGS:] = [
            f"{len(warnings) - _VARIANT_WARNINGS} more, each on its variant's page"
        ]
    return warnings
