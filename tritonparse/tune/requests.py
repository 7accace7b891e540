"""What passes between the search and the process that runs trials. The search itself imports no PyTorch."""

import statistics
from pathlib import Path
from typing import Any, NamedTuple

LEAST_GAIN = 0.05  # of the time
_LEAST_SECONDS = 1e-6  # a GPU's events resolve about half of this


class TrialError(Exception):
    """The text is a clause that says why a trial, or the original, gave no result."""


class OutOfSharedMemory(TrialError):
    pass


class Original(NamedTuple):
    module: Path
    inputs: Path
    ttir: str
    signature: dict[str, Any]


class Comparison(NamedTuple):
    same: bool
    tolerance: float
    differing: str | None = None  # the first such tensor


class Times(NamedTuple):
    """The seconds of each launch of the original and of the trial, taken in turn."""

    before: list[float]
    after: list[float]

    @property
    def medians(self) -> tuple[float, float]:
        return statistics.median(self.before), statistics.median(self.after)

    @property
    def is_faster(self) -> bool:
        return _is_clearly_less(self.after, self.before)

    @property
    def is_slower(self) -> bool:
        return _is_clearly_less(self.before, self.after)


def _is_clearly_less(less: list[float], more: list[float]) -> bool:
    """The medians must differ enough to matter, and the middle halves of the two must not overlap."""
    (_, low, upper_quartile), (lower_quartile, high, _) = map(statistics.quantiles, (less, more))
    return upper_quartile < lower_quartile and high - low >= max(LEAST_GAIN * high, _LEAST_SECONDS)
