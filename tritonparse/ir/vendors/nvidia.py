"""NVIDIA's chips, and what PTX and SASS tell of a kernel's share of them."""

import re

from tritonparse.ir.listing import Listing
from tritonparse.ir.vendors.vendor import KIB, Architecture, Vendor

_AMPERE = frozenset({"fp16", "bf16", "tf32", "i8"})
_ADA = _AMPERE | {"fp8"}


def _sm(
    number: int, warps: int, blocks: int, shared_kib: int, types: frozenset[str], columns: int = 0
) -> Architecture:
    """The figures are those of `arch_traits.h` in NVIDIA's CCCL, and of `cuda_occupancy.h`."""
    reserve = KIB if number >= 80 else 0
    return Architecture(
        f"sm_{number}",
        warps,
        blocks,
        shared_kib * KIB,
        shared_kib * KIB - reserve,
        shared_unit=128 if number >= 80 else 256,
        shared_reserve=reserve,
        tensor_memory_columns=columns,
        matrix_types=types,
    )


_ARCHITECTURES = (
    _sm(70, 64, 32, 96, frozenset()),
    _sm(75, 32, 16, 64, frozenset()),
    _sm(80, 64, 32, 164, _AMPERE),
    _sm(86, 48, 16, 100, _AMPERE),
    _sm(87, 48, 16, 164, _AMPERE),
    _sm(89, 48, 24, 100, _ADA),
    _sm(90, 64, 32, 228, _ADA),
    _sm(100, 64, 32, 228, _ADA, columns=512),
    _sm(103, 64, 32, 228, _ADA, columns=512),
    _sm(120, 48, 24, 100, _ADA),
    _sm(121, 48, 24, 100, _ADA),
)

NVIDIA = Vendor(
    "NVIDIA",
    "cuda",
    processor="SM",
    shared_memory="shared memory",
    matrix_units="tensor cores",
    architectures={architecture.name: architecture for architecture in _ARCHITECTURES},
)

_REGISTER = re.compile(r"R(?<=[^U]R)(\d{1,3})\b")
# R1 is the stack pointer. Older chips subtract from it, newer ones add the two's complement.
_FRAME = re.compile(r"\b(?:IADD3?|VIADD|IMAD\.IADD) R1, (?:PT, )*R1, (?:0x1, )?(-?0x[0-9a-f]{1,8})\b")
_LOCAL_ARRAY = re.compile(r"\.local[ \t]+(?:\.align \d+ )?\.[busf](\d{1,3})[ \t]+[\w$]+\[(\d{1,9})\]")
_REGISTER_CAP = re.compile(r"\.maxnreg (\d{1,3})\b")
# ptxas counts from R0 and keeps two registers for itself.
_UNNAMED_REGISTERS = 3


def estimate_registers(sass: Listing, ptx: str) -> int | None:
    """From the highest register named. It is short where that one is the first of a pair or vector."""
    numbers = set(_REGISTER.findall("\n".join(sass.code[i] for i, op in enumerate(sass.opcodes) if op)))
    # Specialized warps trade registers, so some name more than the launch sets aside for each.
    cap = _REGISTER_CAP.search(ptx)
    return min(max(map(int, numbers)) + _UNNAMED_REGISTERS, int(cap[1]) if cap else 255) if numbers else None


def stack_frame(sass: Listing) -> int:
    """A thread's local memory in bytes: the first step that the stack pointer takes."""
    for code in sass.code:
        if " R1, " in code and (match := _FRAME.search(code)):
            step = int(match[1], 16)
            return -step if step < 0 else (1 << 32) - step if step >> 31 else 0
    return 0


def local_array_bytes(ptx: str) -> int:
    """The local memory that the PTX itself asks for, as for `sin` or `printf`. It is no spill."""
    return sum(int(bits) // 8 * int(count) for bits, count in _LOCAL_ARRAY.findall(ptx))
