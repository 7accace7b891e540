"""What a report can do without, least useful first. docs/sharing.md states the order."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from tritonparse.report.urls import stage_key

_FINAL_STAGES = ("ttgir", "ptx", "amdgcn", "sass")


class Kind(Enum):
    """In the order in which they go."""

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
class Detail:
    """What one variant or comparison has of one kind."""

    kind: Kind
    files: tuple[str, ...] = ()
    page: str = ""
    panes: tuple[str, ...] = ()  # of `page`, by the keys of their stages


def list_details(facts: dict[str, Any], files: Collection[str]) -> list[Detail]:
    variants = sorted((variant for kernel in facts["kernels"] for variant in kernel["variants"]), key=_worth)
    details = [
        *(Detail(_kind_of_diff(name), (name,)) for name in files if _is_diff(name)),
        *(detail for variant in variants for detail in _of_variant(variant) if detail.files or detail.panes),
    ]
    return [detail for kind in Kind for detail in details if detail.kind is kind]


def _worth(variant: dict[str, Any]) -> tuple[float, ...]:
    serious = any(finding["severity"] != "note" for finding in variant["findings"])
    return variant["launches"] > 0, serious, variant["gpu_seconds"] or 0, variant["launches"]


def _is_diff(name: str) -> bool:
    return name.endswith(".html") and "-vs-" in name.rpartition("/")[2]


def _kind_of_diff(name: str) -> Kind:
    if name.endswith("-exact.html"):
        return Kind.EXACT_DIFFS
    return Kind.BASELINE_DIFFS if name.endswith("-vs-baseline.html") else Kind.SIBLING_DIFFS


def _of_variant(variant: dict[str, Any]) -> Iterator[Detail]:
    page, unused = variant["page"], variant["discarded"]
    downloads = {stage_key(stage): facts["file"] for stage, facts in variant["stages"].items()}
    if llir := downloads.pop("llir", None):
        yield Detail(Kind.UNUSED_LLIR if unused else Kind.LLIR, (llir,), page, ("llir",))
    yield Detail(Kind.UNUSED_DOWNLOADS if unused else Kind.DOWNLOADS, tuple(downloads.values()))
    if unused:
        yield Detail(Kind.UNUSED_STAGES, (), page, tuple(downloads))
    else:
        yield Detail(Kind.EARLY_STAGES, (), page, tuple(s for s in downloads if s not in _FINAL_STAGES))
        yield Detail(Kind.FINAL_STAGES, (), page, tuple(s for s in downloads if s in _FINAL_STAGES))
    yield Detail(Kind.UNUSED_PAGES if unused else Kind.VARIANT_PAGES, (page, *variant["reproducers"]))
