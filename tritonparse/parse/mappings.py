"""`source_mappings`: for each line of each stage, all its peers in every other stage.

That is quadratic in size, so it is counted before it is written, and written in pieces.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from msgspec.json import encode

from tritonparse.ir.listing import Position
from tritonparse.parse.marks import LOCATION_DEFINITION, READERS, Mark, Marks

Key = TypeVar("Key")

_WITHOUT_COLUMNS = "sass"


class SourceMappings:
    def __init__(self, texts: Mapping[str, str]) -> None:
        stages = ((stage, read(texts[stage])) for stage, read in READERS.items() if texts.get(stage))
        self._marks: dict[str, Marks] = {stage: marks for stage, marks in stages if marks}
        self._by_position = {stage: _group(marks, lambda at: at) for stage, marks in self._marks.items()}
        with_sass = self._marks if _WITHOUT_COLUMNS in self._marks else {}
        self._by_line = {stage: _group(marks, lambda at: at[:2]) for stage, marks in with_sass.items()}

    def count_links(self) -> int:
        """How many line numbers the lists of peers hold in all."""
        return sum(
            len(lines) * len(peers)
            for stage, groups in self._by_position.items()
            for position, lines in groups.items()
            for _, peers in self._peers(stage, position)
        )

    def write(self, *, with_peers: bool, with_python: bool) -> Iterator[bytes]:
        """The JSON object. Without peers, each line still links to Python, and Python to it."""
        yield b"{"
        for stage in self._marks:
            yield b'"%s":{' % stage.encode()
            yield from self._write_stage(stage, with_peers)
            yield b"},"
        yield b'"python":%s}' % encode(self._python_lines() if with_python else {})

    def _write_stage(self, stage: str, with_peers: bool) -> Iterator[bytes]:
        own_line = b'"%s_line":' % stage.encode()
        parts: dict[Mark, tuple[bytes, bytes]] = {}  # of an entry: before and after its own line number
        peers: dict[Position, bytes] = {}
        opening = b'"'
        for number, mark in self._marks[stage]:
            if mark not in parts:
                parts[mark] = (
                    encode(mark.position._asdict())[:-1] + b"," + own_line,
                    _members(dict(mark.details)),
                )
            if mark.position not in peers:
                found = self._peers(stage, mark.position) if with_peers else ()
                peers[mark.position] = _members({f"{other}_lines": lines for other, lines in found})
            before, after = parts[mark]
            yield b'%s%d":%s%d%s%s}' % (opening, number, before, number, after, peers[mark.position])
            opening = b',"'

    def _peers(self, stage: str, position: Position) -> Iterator[tuple[str, list[int]]]:
        for other in self._marks:
            if other == stage:
                continue
            if _WITHOUT_COLUMNS in (stage, other):
                lines = self._by_line[other].get(position[:2])
            else:
                lines = self._by_position[other].get(position)
            if lines:
                yield other, lines

    def _python_lines(self) -> dict[int, dict[str, list[str]]]:
        python: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for stage, marks in self._marks.items():
            key = f"{stage}_lines"
            for number, mark in sorted(marks, key=_definitions_last):
                python[mark.python_line][key].append(str(number))
        return python


def _definitions_last(entry: tuple[int, Mark]) -> int:
    """The format's order: uses of a location, then the definitions of names, then those of call sites."""
    details = entry[1].details
    return 0 if LOCATION_DEFINITION not in details else 1 if len(details) > 1 else 2


def _group(marks: Marks, key: Callable[[Position], Key]) -> dict[Key, list[int]]:
    groups: dict[Key, list[int]] = defaultdict(list)
    for number, mark in marks:
        groups[key(mark.position)].append(number)
    return groups


def _members(fields: Mapping[str, object]) -> bytes:
    """The members of a JSON object, to follow others."""
    return b"," + encode(fields)[1:-1] if fields else b""
