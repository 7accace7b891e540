"""Sharing a fixed amount of IR among the comparisons that nobody asked for, so that reports stay small."""

from collections.abc import Sequence
from typing import NamedTuple

from tritonparse.report.comparison.page import Operand, shared_stages

# Bytes of IR, on both sides together. Reading and comparing this much takes a fifth of a second.
ALLOWANCE = 480_000
_MOST_TELLING = "ttgir"


class Share(NamedTuple):
    stages: tuple[str, ...]
    exact: tuple[str, ...]


def in_full(before: Operand, after: Operand) -> Share:
    stages = tuple(shared_stages(before, after))
    return Share(stages, stages)


def share_out(pairs: Sequence[tuple[Operand, Operand]]) -> list[Share]:
    """TTGIR comes first, then the other stages, and last the exact diffs; among each, small before large."""
    wishes = sorted(
        (exact, stage != _MOST_TELLING, _size(pair, stage), number, stage)
        for number, pair in enumerate(pairs)
        for stage in shared_stages(*pair)
        for exact in (False, True)
    )
    granted: list[tuple[list[str], list[str]]] = [([], []) for _ in pairs]
    left = ALLOWANCE
    for exact, _, size, number, stage in wishes:
        if size <= left and (not exact or stage in granted[number][0]):
            granted[number][exact].append(stage)
            left -= size
    return [Share(tuple(stages), tuple(exact)) for stages, exact in granted]


def _size(pair: tuple[Operand, Operand], stage: str) -> int:
    return sum(file.stat().st_size for side in pair if (file := side.file(stage)))
