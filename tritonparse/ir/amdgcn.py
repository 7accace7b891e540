"""The reader for AMDGCN assembly."""

import re
from collections.abc import Mapping

from tritonparse.ir.directives import LocDirectives
from tritonparse.ir.listing import INSTRUCTION, STRUCTURE, Listing, Location, blank_listing

_OPCODE = re.compile(r"[a-z]\w*(?= |$)")
_SECTION = re.compile(r'\.section "?([\w.-]*)|(\.text|\.amdgpu_metadata)\b')
_METADATA = ".amdgpu_metadata"
# Directives that say how much of the chip a kernel takes. The assembler's other directives are noise.
_RESOURCES = re.compile(
    r"\.(?:amdgcn_target|amdhsa_(?:kernel|next_free_\w+|accum_offset|(?:group|private)_segment_fixed_size)"
    r"|end_amdhsa_kernel) ?"
)
_RESOURCE_METADATA = re.compile(r"(?:- )?\.\w+(?:_count|_fixed_size|_workgroup_size|front_size):")
_BOILERPLATE_COMMENTS = ("; %bb.", "; -- ", ";;#ASM", "; COMPUTE_PGM_", "; implicit-def", "; kill:")


def read(text: str, earlier: Mapping[str, Listing]) -> Listing:
    listing = blank_listing("amdgcn", text)
    listing.code = [" ".join(line.split()) for line in listing.lines]
    directives = LocDirectives(listing, text, earlier)
    location: Location | None = None
    section = ".text"
    inline_asm = False
    for index, code in enumerate(listing.code):
        if code.startswith(".loc "):
            if not inline_asm:  # see the PTX reader
                location = directives.location(index)
        elif section.startswith(".text") and (match := _OPCODE.match(code)):
            listing.kinds[index] = INSTRUCTION
            listing.opcodes[index] = match[0]
            listing.locations[index] = location
        elif match := _SECTION.match(code):
            section = match[2] or match[1]
        elif code.startswith(".Lfunc_end"):
            location = None  # the next function may have no locations at all
        elif code in (";;#ASMSTART", ";;#ASMEND"):
            inline_asm = code == ";;#ASMSTART"
        elif code and _informs(code, section):
            listing.kinds[index] = STRUCTURE
    return listing


def _informs(code: str, section: str) -> bool:
    if section == _METADATA:
        return _RESOURCE_METADATA.match(code) is not None
    if section.startswith(".debug"):
        return False
    if code.startswith("."):
        return code.startswith(".LBB") or _RESOURCES.match(code) is not None
    return not code.startswith(_BOILERPLATE_COMMENTS)
