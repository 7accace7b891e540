"""AMDGCN, instruction by instruction."""

import re

from tritonparse.ir.vendors.instruction_set import Direction, InstructionSet, Transfer
from tritonparse.ir.vendors.instruction_set import InstructionClass as Class

_MEMORY = re.compile(r"(?:global|buffer|flat)_(load|store|atomic)_")
_DIRECTIONS: dict[str, Direction] = {"load": "load", "store": "store", "atomic": "atomic"}
_SPILL_COMMENT = "-byte Folded "  # before gfx942, spills are buffer instructions
# CDNA counts in words, RDNA in bits.
_WIDTH = re.compile(r"_(?:(dword)(?:x(\d))?|[us]?(byte|short)|(?:[buif]|bf)(8|16|32|64|96|128))(?:_|$)")


def _transfer(opcode: str, code: str) -> Transfer | None:
    if opcode.startswith("tensor_"):
        return Transfer("load" if "_load" in opcode else "store", None, asynchronous=True)
    if not (memory := _MEMORY.match(opcode)) or _SPILL_COMMENT in code:
        return None
    return Transfer(_DIRECTIONS[memory[1]], _width(opcode), "_lds" in opcode or " lds" in code)


def _width(opcode: str) -> int:
    if not (size := _WIDTH.search(opcode)):
        return 8 if opcode.endswith("_x2") else 4
    if size[1]:
        return 4 * int(size[2] or 1)
    if size[3]:
        return 1 if size[3] == "byte" else 2
    return int(size[4]) // 8 * (2 if "_pk_" in opcode else 1)


AMDGCN = InstructionSet(
    "amdgcn",
    {
        Class.MATRIX: r"v_(?:mfma|smfmac|wmma|swmmac)",
        Class.GLOBAL: r"(?:global|buffer|flat|tensor)_(?:load|store|atomic)",
        Class.SHUFFLE: r"ds_(?:b?permute|swizzle)|v_(?:permlane|read(?:first)?lane|writelane)|\w+_dpp$",
        Class.SHARED: r"ds_",
        Class.LOCAL: r"scratch_",
        Class.WAIT: r"s_(?:wait|barrier|sleep|delay|nop|setprio|clause)|(?:buffer|global)_(?:inv|wb|gl\d)",
        Class.CONSTANT: r"s_(?:buffer_)?load",
        Class.CONTROL: r"s_(?:c?branch|endpgm|[a-z]+pc_|call|trap|sendmsg|\w+_saveexec)",
        Class.CONVERSION: r"[vs]_cvt",
        Class.MOVE: r"[vs]_(?:dual_|pk_)?(?:c?mov|accvgpr|cndmask|cselect|perm_|pack|swap)",
        Class.SPECIAL: r"v_(?:s_)?(?:exp|log|rcp|rsq|sqrt|sin|cos|tanh)_",
        Class.FLOAT: r"[vs]_\w*_b?f(?:16|32|64)",
        Class.INTEGER: r"[vs]_",
    },
    _transfer,
    re.compile(r"\bs_c?branch\w* ([.\w]+)"),
    re.compile("s_endpgm"),
    loop_comment="Loop",
    spill_comment=_SPILL_COMMENT,
)
