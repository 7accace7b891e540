"""Which lines of a stage have an entry in `source_mappings`, and what the entry says of its source.

The format lists more than instructions (directives, labels, `#loc` definitions) and names locations by their
ids in the text. So this walks the lines itself, and leaves resolving a location to the readers in `ir`.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tritonparse.ir.chains import UnreadableLocation, called_from, frame
from tritonparse.ir.directives import LocDirectives
from tritonparse.ir.listing import Location, Position, blank_listing
from tritonparse.ir.llvm_metadata import MetadataTable
from tritonparse.ir.mlir_locations import MlirLocations
from tritonparse.ir.sass import MARKER, PTX_FILE
from tritonparse.ir.strings import STRING_BODY, unescape_assembly

Details = tuple[tuple[str, str | int | bool], ...]


LOCATION_DEFINITION = ("kind", "loc_def")


class Mark(NamedTuple):
    position: Position  # for inlined code, in the callee
    python_line: int  # for inlined code, of the outermost call
    details: Details = ()  # further keys of the entry


Marks = list[tuple[int, Mark]]  # by line number, from 1


def _mark(location: Location | None, *details: tuple[str, str]) -> Mark | None:
    return Mark(location[0], location[0].line, details) if location else None


def _inlined_mark(location: Location | None, *details: tuple[str, str]) -> Mark | None:
    if not location or len(location) < 2:
        return _mark(location)
    call = location[-1]
    at = (("inlined_at_file", call.file), ("inlined_at_line", call.line))
    return Mark(location[0], call.line, (("is_callsite", True), *details, *at))


_DEFINITION = re.compile(r"#loc(\d*) = loc\((.*)\)$")
_ALIAS = re.compile(r"#loc\d+")
_CALL_SITE = re.compile(r"callsite\(#loc(\d*) at #loc(\d*)\)")
_NAMED = re.compile(rf'"({STRING_BODY})"\(#loc\d*\)')
_FILE_LOCATION = re.compile(r'loc\(("[^"]{1,4096}":\d+:\d+)\)')


class _MlirMarks:
    def __init__(self, lines: list[str]) -> None:
        aliases = [line for line in lines if line.startswith("#loc")]
        self._locations = MlirLocations(aliases)
        self._definitions = {found[1]: found[2] for line in aliases if (found := _DEFINITION.match(line))}
        self._uses: dict[str, Mark | None] = {}

    def of_line(self, line: str) -> Mark | None:
        if line.startswith("#loc") and (found := _DEFINITION.match(line)) and not _is_file(found[2]):
            used = self._of_alias(found[1])
            named = used.details if used and _NAMED.fullmatch(found[2]) else ()
            return used and Mark(used.position, used.position.line, (LOCATION_DEFINITION, *named))
        _, _, last = line.rstrip().rpartition("loc(")
        if _ALIAS.fullmatch(last[:-1]):
            number = last[len("#loc") : -1]
            if number not in self._uses:
                self._uses[number] = self._of_alias(number)
            return self._uses[number]
        found = _FILE_LOCATION.search(line)
        return found and _mark(self._resolve(found[1]))

    def _of_alias(self, number: str) -> Mark | None:
        definition, location = self._definitions.get(number, ""), self._resolve(f"#loc{number}")
        if call := _CALL_SITE.fullmatch(definition):
            if not self._resolve(f"#loc{call[1]}"):
                return None
            return _inlined_mark(location, ("callsite_callee", call[1]), ("callsite_caller", call[2]))
        if named := _NAMED.fullmatch(definition):
            return _mark(location, ("alias_name", named[1]), ("loc_id", number))
        return _mark(location)

    def _resolve(self, text: str) -> Location | None:
        try:
            return self._locations.resolve(text)
        except UnreadableLocation:
            return None


def _is_file(definition: str) -> bool:
    return definition.startswith('"') and definition[-1].isdigit()


def _mlir_marks(text: str) -> Marks:
    lines = text.split("\n")
    marks = _MlirMarks(lines)
    return [(n, mark) for n, line in enumerate(lines, 1) if "loc(" in line and (mark := marks.of_line(line))]


_DEBUG_NODE = re.compile(r"![0-9]+")


def _llvm_marks(text: str) -> Marks:
    lines = text.split("\n")
    table = MetadataTable(line for line in lines if line.startswith("!"))
    known: dict[str, Mark | None] = {}
    marks = []
    for number, line in enumerate(lines, 1):
        _, found, rest = line.rpartition(" !dbg ")
        if found and not line.startswith("!"):
            if rest not in known:
                node = _DEBUG_NODE.match(rest)
                known[rest] = node and _llvm_mark(table, node[0])
            if mark := known[rest]:
                marks.append((number, mark))
    return marks


def _llvm_mark(table: MetadataTable, node: str) -> Mark | None:
    try:
        location = table.location(node)
    except UnreadableLocation:
        return None
    fields = table.fields(node)
    if fields.get("line", "0") == "0":
        return None
    if "name" in fields:
        return _mark(location, ("kind", "subprogram"))
    caller = fields.get("inlinedAt", "")
    return _inlined_mark(location, ("callsite_callee", node[1:]), ("callsite_caller", caller[1:]))


# Code merged from several lines of a file. The format counts it to the line before.
_MERGED_LOCATION = re.compile(r"[^:\d]:0(?: |$)")


def _assembly_marks(text: str, comment: str) -> Marks:
    """PTX and AMDGCN: a `.loc` holds for every line up to the next one, except blank lines and comments."""
    function_end = f"{comment} -- End function"
    listing = blank_listing("", text[: max(text.rfind(function_end), 0)])
    directives = LocDirectives(listing, text, {})
    marks = []
    mark = None
    for index, line in enumerate(listing.lines):
        line = line.lstrip()
        if line.startswith(".loc") and line[4:5].isspace():
            listing.code[index] = " ".join(line.split())
            location = directives.location(index)
            if not _MERGED_LOCATION.search(line):
                mark = _inlined_mark(location) if "inlined_at" in line else _mark(location)
        if line.startswith(comment):
            mark = None if line.startswith(function_end) else mark
        elif mark and line:
            marks.append((index + 1, mark))
    return marks


_SASS_INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]+\*/")


def _sass_marks(text: str) -> Marks:
    return [(number, mark) for number, mark in _sass_lines(text) if mark]


def _sass_lines(text: str) -> Iterator[tuple[int, Mark | None]]:
    chain = mark = None
    caller_follows = False
    for number, line in enumerate(text.split("\n"), 1):
        if _SASS_INSTRUCTION.match(line):
            yield number, mark
        elif (marker := MARKER.match(line.strip())) and not marker[1].startswith(PTX_FILE):
            here = frame(unescape_assembly(marker[1]), int(marker[2]), 0)
            chain = called_from(chain if caller_follows else None, here)
            mark, caller_follows = _inlined_mark(chain), bool(marker[3])
            yield number, _mark(here)


READERS: dict[str, Callable[[str], Marks]] = {  # in the order of the pipeline
    "ttir": _mlir_marks,
    "ttgir": _mlir_marks,
    "ttadapter": _mlir_marks,
    "bcmlir": _mlir_marks,
    "llir": _llvm_marks,
    "ptx": lambda text: _assembly_marks(text, "//"),
    "amdgcn": lambda text: _assembly_marks(text, ";"),
    "sass": _sass_marks,
}
