"""The figures that a comparison leads with, and how far each may move before that is a regression."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tritonparse import words
from tritonparse.analysis.rules.register_spill import WARNING_BYTES
from tritonparse.diff.snapshot import VariantSnapshot


class Threshold(NamedTuple):
    """How much worse a figure may get: a fraction of the baseline's value, or an amount."""

    amount: float
    relative: bool = True


Thresholds = Mapping[str, Threshold | None]  # by a figure's key; None: it never counts


@dataclass(frozen=True)
class Figure:
    key: str
    title: str
    spell: Callable[[float], str]
    worse: int  # 1 if more is worse, -1 if less is, 0 if neither
    threshold: Threshold | None = None
    floor: float = 0  # a relative threshold lets a move this small pass
    is_price: bool = False  # what a kernel pays for a gain elsewhere
    free: float = 0  # up to this, the figure costs next to nothing on any chip


def _count(value: float) -> str:
    return f"{value:,.0f}"


def _time(seconds: float) -> str:
    return f"{words.figure(seconds * 1e6)} µs" if seconds < 1e-3 else f"{words.figure(seconds * 1e3)} ms"


FIGURES = {
    figure.key: figure
    for figure in (
        Figure("gpu_seconds", "time for a launch", _time, 1, Threshold(0.10), floor=2e-6),
        Figure("registers", "registers", _count, 1, Threshold(0.25), floor=8, is_price=True, free=32),
        Figure("spill_bytes", "spills", words.size, 1, Threshold(0.10), free=WARNING_BYTES - 1),
        Figure("shared_bytes", "shared memory", words.size, 1, Threshold(0.50), floor=4096, is_price=True),
        Figure("occupancy", "occupancy", "{:.0%}".format, -1, is_price=True),
        Figure("pipeline_depth", "pipeline depth", _count, -1),
        Figure("access_bytes", "narrowest access", words.size, -1),
        Figure("instructions", "instructions", _count, 1, is_price=True),
        Figure("programs", "programs", _count, 0),
        Figure("variants", "variants", _count, 1),
    )
}


@dataclass(frozen=True)
class FigureChange:
    key: str
    before: float | None
    after: float | None
    estimated: tuple[bool, bool] = (False, False)

    @property
    def figure(self) -> Figure:
        return FIGURES[self.key]

    @property
    def moved(self) -> bool:
        return self.before is not None and self.after is not None and self.before != self.after

    @property
    def worsening(self) -> float:
        """Negative for a gain; 0 if either side is unknown."""
        if self.before is None or self.after is None:
            return 0
        return (self.after - self.before) * self.figure.worse

    @property
    def is_noise(self) -> bool:
        """No two times are equal. One must move, either way, by more than its default threshold."""
        back = FigureChange(self.key, self.after, self.before)
        return self.key == "gpu_seconds" and not self.exceeds({}) and not back.exceeds({})

    @property
    def texts(self) -> list[str]:
        values = zip((self.before, self.after), self.estimated, strict=True)
        return ["?" if value is None else "≈" * rough + self.figure.spell(value) for value, rough in values]

    @property
    def step(self) -> str:
        """`+12%` or `×2.5`; empty if it did not move."""
        if not self.moved or self.after is None:
            return ""
        if not self.before:
            return "new"
        ratio = self.after / self.before
        if ratio >= 2:
            return f"×{words.figure(ratio)}"
        return f"{ratio - 1:+.{int(abs(ratio - 1) < 0.01)}%}".replace("-", "−")

    def __str__(self) -> str:
        return f"{self.figure.title} {' → '.join(self.texts)}"

    def exceeds(self, thresholds: Thresholds) -> bool:
        threshold = thresholds.get(self.key, self.figure.threshold)
        if threshold is None:
            return False
        if not threshold.relative:
            return self.worsening > threshold.amount
        # The floor belongs to the default: one who asks for 0% means it.
        floor = 0 if self.key in thresholds else self.figure.floor
        if self.key not in thresholds and (self.after or 0) <= self.figure.free:
            return False
        return self.worsening > max(threshold.amount * (self.before or 0), floor)


def compare_figures(before: VariantSnapshot, after: VariantSnapshot) -> list[FigureChange]:
    """Those that at least one side has."""
    return [c for c in _changes(before, after) if c.before is not None or c.after is not None]


def _changes(before: VariantSnapshot, after: VariantSnapshot) -> Iterator[FigureChange]:
    a, b = before.details, after.details
    yield FigureChange("gpu_seconds", *common_times(before, after))
    estimated = bool(before.registers_estimated), bool(after.registers_estimated)
    yield FigureChange("registers", before.registers, after.registers, estimated)
    yield FigureChange("spill_bytes", before.spill_bytes, after.spill_bytes)
    yield FigureChange("shared_bytes", before.shared_bytes, after.shared_bytes)
    yield FigureChange("occupancy", before.occupancy, after.occupancy, estimated)
    yield FigureChange("pipeline_depth", before.pipeline_depth, after.pipeline_depth)
    yield FigureChange("access_bytes", a.access_bytes, b.access_bytes)
    if (
        (old_mix := before.instruction_mix)
        and (new_mix := after.instruction_mix)
        and a.mix_stage == b.mix_stage
    ):
        yield FigureChange("instructions", sum(old_mix.values()), sum(new_mix.values()))
    grids = [side.shapes[0].grid if side.shapes else None for side in (a, b)]
    old, new = (None if grid is None else math.prod(grid) for grid in grids)
    yield FigureChange("programs", old, new)


def common_times(before: VariantSnapshot, after: VariantSnapshot) -> tuple[float | None, float | None]:
    """The mean over the problems that both solved, weighted alike. Times on others don't compare."""
    old, new = _times_by_problem(before), _times_by_problem(after)
    weights = {problem: launches for problem, (launches, _) in new.items() if problem in old}
    if not (total := sum(weights.values())):
        return None, None
    a, b = (sum(n * times[problem][1] for problem, n in weights.items()) / total for times in (old, new))
    return a, b


def _times_by_problem(variant: VariantSnapshot) -> dict[object, tuple[int, float]]:
    """Launches, and the mean time of one. Of a launch in a CUDA graph, only the grid may be known."""
    sums: dict[object, tuple[int, float]] = {}
    for shape in variant.details.shapes:
        if shape.seconds and shape.launches > 0:
            launches, seconds = sums.get(problem := shape.arguments or shape.grid, (0, 0.0))
            sums[problem] = launches + shape.launches, seconds + shape.launches * shape.seconds
    return {problem: (launches, seconds / launches) for problem, (launches, seconds) in sums.items()}
