"""Aligning two sequences: the lines of a stage, or the words of a line."""

import functools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

# The longest common subsequence takes a step for every 64 cells, however much differs: a twentieth of a
# second for this many. Larger inputs are cut into pieces, which keeps the time near linear.
_CELL_LIMIT = 20_000**2


class Block(NamedTuple):
    """A run that is the same on both sides, or all that differs between two such runs."""

    same: bool
    before: range
    after: range


def align(before: Sequence[Hashable], after: Sequence[Hashable]) -> list[Block]:
    """Blocks that cover both sequences in order. Equal and differing ones alternate."""
    numbers: dict[Hashable, int] = {}
    a = [numbers.setdefault(item, len(numbers)) for item in before]
    b = [numbers.setdefault(item, len(numbers)) for item in after]
    blocks: list[Block] = []
    i = j = 0
    for start_a, start_b, size in (*_matches(a, b, 0, 0), (len(a), len(b), 0)):
        if start_a > i or start_b > j:
            blocks.append(Block(False, range(i, start_a), range(j, start_b)))
        i, j = start_a + size, start_b + size
        if size:
            append_block(blocks, Block(True, range(start_a, i), range(start_b, j)))
    return blocks


def append_block(blocks: list[Block], block: Block) -> None:
    """Add a block, or extend the last one if it is of the same kind."""
    if blocks and blocks[-1].same == block.same:
        last = blocks.pop()
        before, after = range(last.before.start, block.before.stop), range(last.after.start, block.after.stop)
        block = Block(block.same, before, after)
    blocks.append(block)


def edits(before: Sequence[Hashable], after: Sequence[Hashable]) -> list[tuple[str, int, int, int, int]]:
    """Runs that are "equal", "delete" or "insert", with their bounds on both sides. For short sequences."""
    opcodes: list[tuple[str, int, int, int, int]] = _indel().opcodes(before, after).as_list()
    return opcodes


@functools.cache
def _indel() -> Any:
    from rapidfuzz.distance import Indel  # slow to import, and many reports compare nothing

    return Indel


def similarity(before: Sequence[Hashable], after: Sequence[Hashable]) -> float:
    """From 0 for nothing in common to 1 for equal."""
    common = sum(len(block.before) for block in align(before, after) if block.same)
    return 2 * common / (len(before) + len(after)) if before or after else 1.0


def _matches(a: list[int], b: list[int], at_a: int, at_b: int) -> Iterator[tuple[int, int, int]]:
    if a == b:
        yield at_a, at_b, len(a)
    elif len(a) * len(b) <= _CELL_LIMIT:
        for kind, start_a, end_a, start_b, _ in edits(a, b):
            if kind == "equal":
                yield at_a + start_a, at_b + start_b, end_a - start_a
    else:
        i, j = _cut(a, b)
        yield from _matches(a[:i], b[:j], at_a, at_b)
        yield from _matches(a[i:], b[j:], at_a + i, at_b + j)


def _cut(a: list[int], b: list[int]) -> tuple[int, int]:
    """Near the middle: at an item that each side has only once, if there is one."""
    in_a, in_b = Counter(a), Counter(b)
    middle = len(a) // 2
    unique = [i for i in range(len(a) // 4 + 1, 3 * len(a) // 4) if in_a[a[i]] == 1 == in_b[a[i]]]
    if not unique:
        return middle, len(b) // 2
    i = min(unique, key=lambda i: abs(i - middle))
    return i, b.index(a[i])
