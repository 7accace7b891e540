"""Lists and shapes as findings spell them."""

from collections.abc import Iterable

_NAMED = 4


def series(items: Iterable[str]) -> str:
    """`a, b and c`, or `a, b, c, d and 9 more`."""
    names = list(items)
    if len(names) > _NAMED + 1:
        names[_NAMED:] = [f"{len(names) - _NAMED} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def by(shape: Iterable[int]) -> str:
    return "×".join(map(str, shape))
