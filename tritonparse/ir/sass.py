"""The reader for SASS as `nvdisasm -c -g -gp` prints it, and for Triton's own listing without locations."""

import re
from collections.abc import Mapping

from tritonparse.ir.chains import KnownChains, called_from, frame
from tritonparse.ir.listing import INSTRUCTION, NOISE, STRUCTURE, Listing, Location, blank_listing
from tritonparse.ir.strings import NUMBER

_INSTRUCTION = re.compile(
    r"(?:/\*(?P<address>[0-9a-f]+)\*/|[-\w]+(?::[-\w]+){4}) "
    r"(?P<text>(?:\{ )?(?:@!?\w+ )?(?P<opcode>[A-Z][\w.]*)[^;]*)"
)
_MARKER = re.compile(rf'//## File "(.*?)", line ({NUMBER})\b( inlined at )?')
_PTX_FILE = ".nv_debug_ptx_txt"


class _Markers:
    """What the markers so far say about the next instruction. Each kind holds until its next occurrence."""

    def __init__(self, earlier: Mapping[str, Listing]) -> None:
        self.ptx_line: int | None = None
        self._ptx_locations = earlier["ptx"].locations if "ptx" in earlier else []
        self._known = KnownChains(earlier)
        self._source: Location | None = None
        self._caller_follows = False
        self._shared: dict[Location | None, Location | None] = {}

    def read(self, line: str) -> bool:
        match = _MARKER.match(line)
        if not match:
            self._source = self.ptx_line = None
        elif match[1].startswith(_PTX_FILE):
            self.ptx_line = int(match[2]) or None
        else:
            callee = self._source if self._caller_follows else None
            self._source = called_from(callee, frame(match[1], int(match[2]), 0))
            self._caller_follows = bool(match[3])
        return bool(match)

    def location(self) -> Location | None:
        location = None
        if self.ptx_line and self.ptx_line <= len(self._ptx_locations):
            location = self._ptx_locations[self.ptx_line - 1]
        location = location or self._known.complete(self._source)
        return self._shared.setdefault(location, location)


def read(text: str, earlier: Mapping[str, Listing]) -> Listing:
    listing = blank_listing("sass", text)
    markers = _Markers(earlier)
    location = None
    for index, line in enumerate(listing.lines):
        listing.code[index] = code = " ".join(line.split())
        if match := _INSTRUCTION.match(code):
            address, instruction, listing.opcodes[index] = match.groups()
            listing.kinds[index] = INSTRUCTION
            listing.code[index] = f"{address or ''} {instruction}".strip()
            listing.locations[index] = location
            if markers.ptx_line:
                listing.ptx_lines[index + 1] = markers.ptx_line
        elif code.startswith("//## File"):
            if not markers.read(line.strip()):
                listing.unreadable.append(index + 1)
            location = markers.location()
        elif code.endswith(":") or (code and not code.startswith((".", "//", "/*"))):
            listing.kinds[index] = STRUCTURE
    _fold_padding(listing)
    return listing


def _fold_padding(listing: Listing) -> None:
    """The code ends in a branch to itself and NOPs up to an alignment. They never run: make them noise."""
    for index, opcode in enumerate(listing.opcodes):
        if opcode == "BRA" and index and _is_trap(listing.code[index - 1], listing.code[index]):
            end = index + 1
            while end < len(listing.lines) and (listing.opcodes[end] == "NOP" or listing.kinds[end] is NOISE):
                end += 1
            if end == len(listing.lines) or end > index + 1 or listing.opcodes[end] is None:
                for padding in range(index - 1, end):
                    listing.kinds[padding] = NOISE
                    listing.opcodes[padding] = listing.locations[padding] = None
                    listing.ptx_lines.pop(padding + 1, None)


def _is_trap(label: str, branch: str) -> bool:
    target = label.removesuffix(":")
    return target != label and "@" not in branch and branch.endswith((f"BRA `({target})", f"BRA {target}"))
