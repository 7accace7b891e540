"""Changing parts of Python source, and leaving the rest of it as it was written."""

import ast
import difflib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tritonparse.trace.events import SourceText
from tritonparse.trace.trials import SourceEdit

Position = tuple[int, int]  # a line, from 1, and a column in bytes, as `ast` counts


class Replacement(NamedTuple):
    start: Position
    end: Position
    text: str

    @classmethod
    def of(cls, node: ast.expr | ast.keyword, text: str) -> "Replacement":
        return cls((node.lineno, node.col_offset), _end(node), text)

    @classmethod
    def after(cls, node: ast.expr, text: str) -> "Replacement":
        return cls(_end(node), _end(node), text)


def _end(node: ast.expr | ast.keyword) -> Position:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


def add_keywords(source: str, call: ast.Call, keywords: Iterable[str]) -> Replacement:
    """After the last argument, and after any brackets around that one."""
    line, column = _end(call)
    lines = source.encode().split(b"\n")
    last_line, last_column = max([*map(_end, [call.func, *call.args]), *map(_end, call.keywords)])
    position = last_line, last_column
    for number in range(last_line, line + 1):
        start = last_column if number == last_line else 0
        code = lines[number - 1][start : column - 1 if number == line else None].partition(b"#")[0]
        if b")" in code:
            position = number, start + code.rindex(b")") + 1
    return Replacement(position, position, "".join(f", {keyword}" for keyword in keywords))


def replaced(source: str, replacements: Iterable[Replacement]) -> str:
    data = source.encode()
    starts = [0, *(at + 1 for at, byte in enumerate(data) if byte == ord("\n"))]
    for start, end, text in sorted(set(replacements), reverse=True):
        data = data[: starts[start[0] - 1] + start[1]] + text.encode() + data[starts[end[0] - 1] + end[1] :]
    return data.decode()


def changed_lines(path: str, first_line: int, before: str, after: str) -> Iterator[SourceEdit]:
    old, new = before.split("\n"), after.split("\n")
    for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            yield SourceEdit(
                SourceText(path, first_line + a, "\n".join(old[a:b])),
                SourceText(path, first_line + a, "\n".join(new[c:d])),
            )
