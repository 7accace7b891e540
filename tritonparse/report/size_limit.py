"""`--max-size`: choosing the detail that a report does without, and rendering it again without that."""

import math
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tritonparse.compare.baseline import KEPT_STAGES
from tritonparse.errors import OutputError
from tritonparse.files import list_files
from tritonparse.report.destination import bookkeeping_files
from tritonparse.report.packages import Package
from tritonparse.report.site import SiteInputs, WrittenSite, write_site
from tritonparse.summary.kernels import KernelSummary, VariantSummary
from tritonparse.summary.run import Omission, RunSummary
from tritonparse.trace.events import Record
from tritonparse.workers import Workers

_FINAL_STAGES = ("ttgir", "ptx", "amdgcn", "sass")
# What a pane saves is an estimate, and the notices add a little. This margin avoids most second attempts.
_MARGIN_BYTES, _MARGIN_SHARE = 2000, 0.02


class DetailKind(Enum):
    """In the order in which they are left out. docs/sharing.md states it."""

    KEPT_STAGES = "stages of a kept baseline"
    EXACT_DIFFS = "exact diffs"
    UNUSED_LLIR = "LLIR of discarded candidates"
    UNUSED_DOWNLOADS = "downloads of discarded candidates"
    UNUSED_STAGES = "other stages of discarded candidates"
    LLIR = "LLIR of variants in use"
    SIBLING_DIFFS = "comparisons between variants"
    UNUSED_PAGES = "pages and reproducers of discarded candidates"
    DOWNLOADS = "downloads of variants in use"
    EARLY_STAGES = "TTIR of variants in use"
    FINAL_STAGES = "TTGIR and assembly of variants in use"
    BASELINE_DIFFS = "comparisons with the baseline"
    VARIANT_PAGES = "pages and reproducers of variants in use"


@dataclass(frozen=True)
class _Detail:
    """What one variant or comparison has of one kind."""

    kind: DetailKind
    files: tuple[str, ...] = ()
    variant: VariantSummary | None = None
    panes: tuple[str, ...] = ()  # stages on the variant's page


# Gives the size of a site in the form in which it is sent, and the bytes that each file takes up in that.
_Measure = Callable[[WrittenSite], tuple[int, dict[str, int]]]


def fit_package(
    inputs: SiteInputs,
    whole: WrittenSite,
    package: Package,
    path: Path,
    limit: int | None,
    scratch: Path,
    workers: Workers,
) -> RunSummary:
    """Writes the package to `path`, and returns the summary that it holds."""

    def write(site: WrittenSite) -> tuple[int, dict[str, int]]:
        sizes = _count_copies_as_downloads(package.write(site, path), site, package.copy_cost)
        return path.stat().st_size, sizes

    return _fit(inputs, whole, write, package.noun, limit, scratch, workers).summary


def fit_folder(
    inputs: SiteInputs, whole: WrittenSite, limit: int, scratch: Path, workers: Workers
) -> WrittenSite:
    """Replaces the files in the folder of `whole`, if they are too large."""

    def measure(site: WrittenSite) -> tuple[int, dict[str, int]]:
        sizes = {name: (site.folder / name).stat().st_size for name in list_files(site.folder)}
        total = sum(sizes.values()) + sum(map(len, bookkeeping_files(sizes).values()))
        return total, _count_copies_as_downloads(sizes, site, 1)

    site = _fit(inputs, whole, measure, "folder", limit, scratch, workers)
    if site is not whole:
        shutil.rmtree(whole.folder)
        site.folder.rename(whole.folder)
    return site


def _count_copies_as_downloads(sizes: dict[str, int], site: WrittenSite, cost: float) -> dict[str, int]:
    """A page's copy of a download is left out with the download."""
    moved = dict(sizes)
    for _, variant in site.summary.variants():
        if variant.page:
            for download, size in site.variant_pages[variant.hash].copy_bytes.items():
                moved[download] += round(size * cost)
                moved[variant.page] -= round(size * cost)
    return moved


def _fit(
    inputs: SiteInputs,
    whole: WrittenSite,
    measure: _Measure,
    noun: str,
    limit: int | None,
    scratch: Path,
    workers: Workers,
) -> WrittenSite:
    size, sizes = measure(whole)
    if limit is None or size <= limit:
        return whole
    details = _list_details(whole.summary, sizes)
    savings, count = _estimate_savings(details, whole, sizes), 0
    folder = Path(tempfile.mkdtemp(dir=scratch), "report")
    while True:
        if count == len(details):
            raise OutputError(
                f"--max-size {limit:,} bytes is too little: with only the index and the kernels' pages, "
                f"the {noun} needs {math.ceil(size / 1000)}kB"
            )
        excess = size - limit * (1 - _MARGIN_SHARE) + _MARGIN_BYTES
        while excess > 0 and count < len(details):
            excess, count = excess - next(savings), count + 1
        shutil.rmtree(folder, ignore_errors=True)
        site = write_site(inputs, _leave_out(whole.summary, details[:count], details), folder, workers)
        shutil.rmtree(folder / KEPT_STAGES, ignore_errors=True)  # always the first detail to go
        if (size := measure(site)[0]) <= limit:
            return site


def _list_details(summary: RunSummary, files: Collection[str]) -> list[_Detail]:
    """In the order in which they are left out."""
    with_baseline = summary.comparison.variants if summary.comparison else ()
    pages = [
        *(
            (DetailKind.EXACT_DIFFS, pair.exact_page)
            for pair in (*summary.variant_comparisons, *with_baseline)
        ),
        *((DetailKind.SIBLING_DIFFS, pair.page) for pair in summary.variant_comparisons),
        *((DetailKind.BASELINE_DIFFS, pair.page) for pair in reversed(with_baseline)),
    ]
    variants = sorted((variant for _, variant in summary.variants()), key=_worth)
    details = [
        _Detail(DetailKind.KEPT_STAGES, tuple(name for name in files if name.startswith(f"{KEPT_STAGES}/"))),
        *(_Detail(kind, (page,)) for kind, page in pages if page),
        *(detail for variant in variants for detail in _details_of(variant)),
    ]
    return [
        detail
        for kind in DetailKind
        for detail in details
        if detail.kind is kind and (detail.files or detail.panes)
    ]


def _worth(variant: VariantSummary) -> tuple[float, ...]:
    has_problem = any(finding.is_problem for finding in variant.findings)
    return variant.launches > 0, has_problem, variant.gpu_seconds or 0, variant.launches


def _details_of(variant: VariantSummary) -> Iterator[_Detail]:
    unused = variant.discarded
    downloads = {stage: about.file for stage, about in variant.stages.items() if about.file}
    if llir := downloads.pop("llir", None):
        yield _Detail(DetailKind.UNUSED_LLIR if unused else DetailKind.LLIR, (llir,), variant, ("llir",))
    yield _Detail(DetailKind.UNUSED_DOWNLOADS if unused else DetailKind.DOWNLOADS, tuple(downloads.values()))
    if unused:
        yield _Detail(DetailKind.UNUSED_STAGES, (), variant, tuple(downloads))
    else:
        yield _Detail(
            DetailKind.EARLY_STAGES, (), variant, tuple(s for s in downloads if s not in _FINAL_STAGES)
        )
        yield _Detail(DetailKind.FINAL_STAGES, (), variant, tuple(s for s in downloads if s in _FINAL_STAGES))
    files = (variant.page or "", *variant.reproducers)
    yield _Detail(DetailKind.UNUSED_PAGES if unused else DetailKind.VARIANT_PAGES, files)


def _estimate_savings(details: list[_Detail], whole: WrittenSite, sizes: dict[str, int]) -> Iterator[float]:
    """The bytes that each detail saves once those before it are gone."""
    left: dict[str, float] = dict(sizes)
    for detail in details:
        saved = sum(left[name] for name in detail.files)
        if detail.variant and (page := detail.variant.page):
            written = whole.variant_pages[detail.variant.hash]
            markup = sum(written.pane_bytes[stage] for stage in detail.panes)
            page_bytes = (whole.folder / page).stat().st_size - sum(written.copy_bytes.values())
            share = sizes[page] * markup / page_bytes
            left[page] -= share
            saved += share
        yield saved


def _leave_out(summary: RunSummary, dropped: list[_Detail], details: list[_Detail]) -> RunSummary:
    hidden = {(detail.variant.hash, stage) for detail in dropped if detail.variant for stage in detail.panes}

    def hide_panes(kernel: KernelSummary) -> KernelSummary:
        variants = (
            replace(
                v,
                stages={s: replace(about, shown=(v.hash, s) not in hidden) for s, about in v.stages.items()},
            )
            for v in kernel.variants
        )
        return replace(kernel, variants=tuple(variants))

    totals, counts = Counter(each.kind for each in details), Counter(each.kind for each in dropped)
    summary = replace(
        summary,
        kernels=tuple(map(hide_panes, summary.kernels)),
        left_out=tuple(Omission(kind.value, count, totals[kind]) for kind, count in counts.items()),
    )
    without_links: RunSummary = _unlink(summary, {name for detail in dropped for name in detail.files})
    return without_links


def _unlink(value: Any, gone: set[str]) -> Any:
    """Wherever a summary has the path of a file that is gone, it becomes None, or leaves its list."""
    if isinstance(value, str):
        return None if value.partition("#")[0] in gone else value
    if type(value) is tuple:  # a named tuple holds figures, and must keep its type
        return tuple(_unlink(item, gone) for item in value if not (isinstance(item, str) and item in gone))
    if isinstance(value, dict):
        return {key: _unlink(item, gone) for key, item in value.items()}
    if isinstance(value, Record):
        return replace(
            value, **{name: _unlink(getattr(value, name), gone) for name in value.__struct_fields__}
        )
    return value
