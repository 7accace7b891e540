"""ptxas gives Hopper's matrix instructions no line of their own: they get that of whatever precedes them.

That is often a pointer increment from another line, and these are the instructions a reader looks for first.
Each comes from one `wgmma.mma_async`, and those are issued in order, so the two lists can be paired.
"""

import re

from tritonparse.ir.listing import Listing

_SASS = re.compile(r"[A-Z]GMMA(?:\.SP)?\.(\d+)x(\d+)x(\d+)")
_PTX = re.compile(r"wgmma\.mma_async[a-z.]*\.m(\d+)n(\d+)k(\d+)")


def relink_matrix_instructions(sass: Listing, ptx: Listing) -> None:
    """Pair them if they agree in number and shapes. Otherwise use the PTX's location, if it has but one."""
    made, asked = _shapes(sass, _SASS), _shapes(ptx, _PTX)
    if list(made.values()) == list(asked.values()):
        for index, ptx_index in zip(made, asked, strict=True):
            sass.locations[index] = ptx.locations[ptx_index] or sass.locations[index]
            sass.ptx_lines[index + 1] = ptx_index + 1
    elif len(locations := {ptx.locations[index] for index in asked}) == 1:
        (location,) = locations
        for index in made:
            sass.locations[index] = location or sass.locations[index]


def _shapes(listing: Listing, pattern: re.Pattern[str]) -> dict[int, tuple[str, ...]]:
    """The shape of each matrix instruction, by the index of its line."""
    opcodes = filter(None, set(listing.opcodes))
    shapes = {opcode: match.groups() for opcode in opcodes if (match := pattern.match(opcode))}
    return {index: shapes[opcode] for index, opcode in enumerate(listing.opcodes) if opcode in shapes}
