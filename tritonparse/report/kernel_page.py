"""A kernel's page: its sources, its variants and what sets them apart, its tuning and its launches."""

from dataclasses import dataclass

from markupsafe import Markup

from tritonparse.analysis.compile_times import compile_seconds, lacks_compile_times
from tritonparse.analysis.origins import Origin
from tritonparse.analysis.study import tabulate_settings
from tritonparse.analysis.traits import SOURCE
from tritonparse.analysis.tuning import picked_variants
from tritonparse.report.attention import fold_concerns, list_unchecked, rank_concerns
from tritonparse.report.comparison.siblings import nearest_siblings
from tritonparse.report.entries import KernelEntry, VariantEntry
from tritonparse.report.launch_view import view_launches
from tritonparse.report.sources import SourceFile, show_kernel
from tritonparse.report.templating import render
from tritonparse.trace.model import Variant
from tritonparse.trace.selection import describe_ranks

CONCERNS_SHOWN = 4


@dataclass
class SourceGroup:
    """The variants of one source, with only the columns in which these differ."""

    digest: str
    source: SourceFile | None
    texts: int  # Inductor writes constants into the text, so one source can have many
    entries: list[VariantEntry]
    columns: list[str]
    settings: dict[Variant, dict[str, str]]
    graphs: list[str]
    common: dict[str, str]  # what they share, and other sources' variants don't


def render_kernel(entry: KernelEntry, title: str, notes: Markup | None = None) -> str:
    kernel, study = entry.kernel, entry.study
    ranks = {v: sorted(rank for rank in v.ranks if rank is not None) for v in kernel.variants}
    concerns, folded_concerns = fold_concerns(rank_concerns([entry]), CONCERNS_SHOWN)
    return render(
        "kernel.html",
        root="../../",
        title=title,
        kernel=kernel,
        study=study,
        notes=notes,
        time=entry.time,
        entries=entry.variants,
        siblings=nearest_siblings(entry),
        concerns=concerns,
        folded_concerns=folded_concerns,
        unchecked=list_unchecked([entry]),
        groups=_group_by_source(entry),
        origins=_distinct_origins(list(study.origins.values())),
        offline_targets=sorted({e.target for v in kernel.variants if (e := v.environment) and e.target}),
        picked=picked_variants(study.tunings),
        ranks={v: describe_ranks(of).partition(" ")[2] for v, of in ranks.items() if of},
        compile_seconds=compile_seconds,
        lacks_compile_times=lacks_compile_times,
        launches=view_launches([*((v, v.log) for v in kernel.variants), (None, kernel.unattributed)]),
    )


def _group_by_source(entry: KernelEntry) -> list[SourceGroup]:
    by_digest: dict[str, list[Variant]] = {}
    for variant, traits in entry.study.traits.items():
        by_digest.setdefault(traits[SOURCE].value or "" if SOURCE in traits else "", []).append(variant)
    return [_build_group(entry, digest, variants) for digest, variants in by_digest.items()]


def _build_group(kernel: KernelEntry, digest: str, variants: list[Variant]) -> SourceGroup:
    # Those that the program used come before the candidates that it only timed.
    entries = sorted((kernel.variants[variant] for variant in variants), key=lambda entry: entry.discarded)
    settings = tabulate_settings(variants, kernel.study.traits)
    source = entries[0].variant.source
    shown = show_kernel(source, whole_file=True) if source else None
    if shown:
        _mark_findings(shown, entries)
    return SourceGroup(
        digest,
        shown,
        len({variant.source for variant in variants}),
        entries,
        list(dict.fromkeys(name for row in settings.values() for name in row)),
        settings,
        sorted({entry.origin.graph for entry in entries if entry.origin and entry.origin.graph}),
        {
            name: value
            for name, value in entries[0].settings.items()
            if all(entry.settings.get(name) == value for entry in entries)
            and kernel.study.traits[entries[0].variant][name].kind == "size"
        },
    )


def _mark_findings(source: SourceFile, entries: list[VariantEntry]) -> None:
    lines = {line.number: line for line in source.lines}
    for finding in (linked.finding for entry in entries for linked in entry.findings):
        numbers = (finding.line, *finding.other_lines) if finding.file == source.path else ()
        for number in dict.fromkeys((*numbers, finding.called_from)):
            if number in lines:
                lines[number].findings.append(finding)


def _distinct_origins(origins: list[Origin]) -> list[tuple[list[str], Origin]]:
    """Each origin with the graphs that share it. Those that add nothing to another are left out."""
    graphs: dict[object, tuple[list[str], Origin]] = {}
    for origin in [origin for origin in origins if origin.main_line or origin.aten_ops] or origins[:1]:
        labels, _ = graphs.setdefault(
            (origin.direction, origin.aten_ops, origin.model_lines or origin.launched_from), ([], origin)
        )
        if origin.graph and origin.graph not in labels:
            labels.append(origin.graph)
    return list(graphs.values())
