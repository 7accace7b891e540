"""Lines that read the same without their value names, yet use other values: `a - b` against `b - a`."""

import re
from itertools import groupby

from tritonparse.diff.alignment import Block, append_block

# How MLIR defines a name: as a result, a loop's variable, or an argument with its type.
_DEFINED = re.compile(r"(%[\w$.-]+)(?=(?::\d+)?(?:, %[\w$.-]+)* = |: )")


class _Correspondence:
    """Which name on one side stands for which on the other, as far as the lines so far tell."""

    def __init__(self) -> None:
        self._forward: dict[str, str] = {}
        self._backward: dict[str, str] = {}

    def forget(self, before: list[str], after: list[str]) -> None:
        for name in before:
            self._forward.pop(name, None)
        for name in after:
            self._backward.pop(name, None)

    def agrees(self, before: list[str], after: list[str]) -> bool:
        """A name whose definition changed is not known, and is given the benefit of the doubt."""
        agreed = True
        for a, b in zip(before, after, strict=False):
            if a not in self._forward and b not in self._backward:
                self._forward[a], self._backward[b] = b, a
            elif a in self._forward and b in self._backward:
                agreed &= self._forward[a] == b
        return agreed


def split_rewired(
    blocks: list[Block], before: list[str], after: list[str], values: re.Pattern[str], scoped: bool
) -> list[Block]:
    """`blocks` with such lines as changes. If `scoped`, a name may be defined again in another region."""
    names = _Correspondence()
    result: list[Block] = []

    def defined(line: str) -> list[str]:
        return _DEFINED.findall(line) if scoped else []

    def agrees(a: str, b: str) -> bool:
        names.forget(defined(a), defined(b))
        return names.agrees(values.findall(a), values.findall(b))

    for block in blocks:
        if not block.same:
            for i in block.before:
                names.forget(defined(before[i]), [])
            for j in block.after:
                names.forget([], defined(after[j]))
            append_block(result, block)
            continue
        i, j = block.before.start, block.after.start
        verdicts = [agrees(before[x], after[y]) for x, y in zip(block.before, block.after, strict=True)]
        for same, run in groupby(verdicts):
            size = len(list(run))
            append_block(result, Block(same, range(i, i + size), range(j, j + size)))
            i, j = i + size, j + size
    return result
