"""Whether the code of two variants differs, and which of their stages a comparison page shows."""

import filecmp
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tritonparse.compare.text import TextDiff, diff_code
from tritonparse.ir import SourceMap
from tritonparse.summary.kernels import VariantSummary

# The comparisons that nobody asked for share this many bytes of IR, so that reports stay small.
# Reading and comparing this much takes a fifth of a second.
SHARED_BYTES = 480_000


@dataclass(frozen=True)
class VariantCode:
    """A variant, and where the texts of its stages are."""

    kernel: str
    variant: VariantSummary
    folder: Path

    def file(self, stage: str) -> Path | None:
        found = self.variant.stages.get(stage)
        return self.folder / found.file if found and found.file else None

    def texts(self, stages: Iterable[str]) -> dict[str, str]:
        files = {stage: file for stage in stages if (file := self.file(stage))}
        return {stage: file.read_bytes().decode(errors="replace") for stage, file in files.items()}

    def parse(self, stages: Iterable[str]) -> SourceMap:
        return SourceMap.of(self.variant.with_stages(self.texts(stages)))


class DiffPlan(NamedTuple):
    """Which stages of two variants are to be diffed."""

    before: VariantCode
    after: VariantCode
    unequal: tuple[str, ...]  # the stages whose texts differ in any byte
    stages: tuple[str, ...]  # among those, the ones to diff
    exact: tuple[str, ...]  # among those, the ones that also get an exact diff

    @property
    def is_complete(self) -> bool:
        """True if every stage that both variants have is covered. A report cut to size lacks some texts."""
        common = self.before.variant.stages.keys() & self.after.variant.stages.keys()
        return 0 < len(stages_at_hand(self.before, self.after)) == len(common) and self.stages == self.unequal


class CodeDiff(NamedTuple):
    maps: tuple[SourceMap, SourceMap]
    diffs: dict[str, TextDiff]  # by stage

    @property
    def changed_stages(self) -> tuple[str, ...]:
        return tuple(stage for stage, diff in self.diffs.items() if diff.changes)


def stages_at_hand(before: VariantCode, after: VariantCode) -> list[str]:
    return [stage for stage in after.variant.stages if before.file(stage) and after.file(stage)]


def plan_in_full(before: VariantCode, after: VariantCode) -> DiffPlan:
    unequal = tuple(
        stage
        for stage in stages_at_hand(before, after)
        if not filecmp.cmp(str(before.file(stage)), str(after.file(stage)), shallow=False)
    )
    return DiffPlan(before, after, unequal, unequal, unequal)


def limit_plans(plans: Sequence[DiffPlan]) -> list[DiffPlan]:
    """Cuts the plans to `SHARED_BYTES`: TTGIR first, then other stages, then exact diffs, each by size."""
    wishes = sorted(
        (exact, stage != "ttgir", _size(plan, stage), number, stage)
        for number, plan in enumerate(plans)
        for stage in plan.unequal
        for exact in (False, True)
    )
    granted: set[tuple[int, str, bool]] = set()
    left = SHARED_BYTES
    for exact, _, size, number, stage in wishes:
        if size <= left and (not exact or (number, stage, False) in granted):
            granted.add((number, stage, exact))
            left -= size
    return [
        plan._replace(
            stages=tuple(stage for stage in plan.unequal if (number, stage, False) in granted),
            exact=tuple(stage for stage in plan.unequal if (number, stage, True) in granted),
        )
        for number, plan in enumerate(plans)
    ]


def diff_stages(before: VariantCode, after: VariantCode, stages: Iterable[str]) -> CodeDiff:
    old, new = before.parse(stages), after.parse(stages)
    names = before.kernel, after.kernel
    common = (stage for stage in new.listings if stage in old.listings)
    return CodeDiff((old, new), {s: diff_code(old.listings[s], new.listings[s], names) for s in common})


def find_changed_stages(plan: DiffPlan) -> tuple[str, ...]:
    """This runs in workers."""
    return diff_stages(plan.before, plan.after, plan.stages).changed_stages


def _size(plan: DiffPlan, stage: str) -> int:
    return sum(file.stat().st_size for side in (plan.before, plan.after) if (file := side.file(stage)))
