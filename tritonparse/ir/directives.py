"""The `.file` and `.loc` directives, which PTX and AMDGCN share."""

import re
from collections.abc import Mapping

from tritonparse.ir.chains import KnownChains, called_from, frame
from tritonparse.ir.inlined_at import InlinedCalls
from tritonparse.ir.listing import Listing, Location, Position
from tritonparse.ir.strings import NUMBER, STRING_BODY, join_path, unescape_assembly

_FILE = re.compile(rf'\.file[ \t]+({NUMBER})[ \t]+"({STRING_BODY})"(?:[ \t]+"({STRING_BODY})")?')
_PLACE = rf"({NUMBER}) ({NUMBER})(?: ({NUMBER}))?\b"
_LOC = re.compile(rf"\.loc {_PLACE}(?:, function_name [^ ,]+(?: ?\+ ?[0-9]+)?, inlined_at {_PLACE})?")
_CALLER = re.compile(rf":({NUMBER})(?::({NUMBER}))?$")


class LocDirectives:
    """Turns each `.loc` of one listing, in order, into a chain."""

    def __init__(self, listing: Listing, text: str, earlier: Mapping[str, Listing]) -> None:
        self._listing = listing
        self._files: dict[str, str] = {}
        for number, first, second in _FILE.findall(text):
            self._files[number] = unescape_assembly(join_path(first, second) if second else first)
        self._known = KnownChains(earlier)
        self._known.add_paths(self._files.values())
        self._parsed: dict[str, tuple[Position, Position | None, Location | None]] = {}
        self._calls = InlinedCalls(earlier) if "inlined_at" in text else None

    def location(self, index: int) -> Location | None:
        """The location that the directive on this line sets. A malformed one is noted, and sets none."""
        code = self._listing.code[index]
        if code not in self._parsed and not self._parse(code):
            self._listing.unreadable.append(index + 1)
            return None
        position, inlined_at, location = self._parsed[code]
        if self._calls:
            if inlined_at:
                after_directive = self._listing.code[index - 1].startswith(".loc ")
                location = self._known.complete(self._calls.chain(position, inlined_at, after_directive))
            self._calls.note(location)
        return location

    def _parse(self, code: str) -> bool:
        match = _LOC.match(code)
        if not match or match[1] not in self._files or (match[4] and match[4] not in self._files):
            return False
        position = self._position(*match.group(1, 2, 3))
        if match[4]:
            self._parsed[code] = position, self._position(*match.group(4, 5, 6)), None
        else:
            chain = called_from(frame(*position), _callers_in_comment(code))
            self._parsed[code] = position, None, self._known.complete(chain)
        return True

    def _position(self, file: str, line: str, column: str | None) -> Position:
        return Position(self._files[file], int(line), int(column or 0))


def _callers_in_comment(code: str) -> Location | None:
    """The callers in `a.py:8:31 @[ b.py:13:18 @[ c.py:52 ] ]`. Their files have base names only."""
    chain = None
    for text in code.rstrip(" ]").split(" @[ ")[1:]:
        if match := _CALLER.search(text):
            chain = called_from(chain, frame(text[: match.start()], int(match[1]), int(match[2] or 0)))
    return chain
