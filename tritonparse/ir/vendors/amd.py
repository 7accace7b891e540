"""AMD's chips, and what AMDGCN tells of a kernel's share of them."""

import re
from typing import NamedTuple

from tritonparse.ir.vendors.vendor import KIB, Architecture, Vendor

_CDNA2 = frozenset({"fp16", "bf16", "fp32", "i8"})


def _cdna(name: str, lds_kib: int, lds_unit: int, types: frozenset[str]) -> Architecture:
    """The figures are those of ROCm's table of GPU specifications, and of LLVM's AMDGPU back end."""
    return Architecture(
        name,
        warps=32,
        blocks=32,
        shared_bytes=lds_kib * KIB,
        shared_bytes_per_block=lds_kib * KIB,
        shared_unit=lds_unit,
        warp_size=64,
        registers_per_thread=512,  # 256 VGPRs and 256 AGPRs
        matrix_types=types,
    )


def _rdna(name: str, registers: int, unit: int, types: frozenset[str]) -> Architecture:
    """Two CUs work as one here, and ROCm counts the pair as one processor."""
    return Architecture(
        name,
        warps=64,
        blocks=32,
        shared_bytes=128 * KIB,
        shared_bytes_per_block=64 * KIB,
        shared_unit=512,
        registers_per_lane=registers,
        registers_per_thread=256,
        register_unit=unit,
        matrix_types=types,
    )


_RDNA3 = frozenset({"fp16", "bf16", "i8"})
_ARCHITECTURES = (
    _cdna("gfx90a", 64, 512, _CDNA2),
    _cdna("gfx942", 64, 512, _CDNA2 | {"tf32", "fp8"}),
    _cdna("gfx950", 160, 1280, _CDNA2 | {"fp8"}),
    _rdna("gfx1100", 1536, 24, _RDNA3),
    _rdna("gfx1101", 1536, 24, _RDNA3),
    _rdna("gfx1102", 1024, 16, _RDNA3),
    _rdna("gfx1151", 1536, 24, _RDNA3),
    _rdna("gfx1200", 1536, 24, _RDNA3 | {"fp8"}),
    _rdna("gfx1201", 1536, 24, _RDNA3 | {"fp8"}),
)

AMD = Vendor(
    "AMD",
    "hip",
    processor="CU",
    shared_memory="LDS",
    matrix_units="matrix cores",
    architectures={architecture.name: architecture for architecture in _ARCHITECTURES},
)

_FIGURE = re.compile(r"\.(\w+_count|private_segment_fixed_size):[ \t]+(\d{1,9})\b")
# On CDNA, a wave with more scalar registers than this leaves room for only seven on its SIMD.
_SCALAR_REGISTERS_FOR_EIGHT_WAVES = 100


class KernelNotes(NamedTuple):
    """The metadata at the end of the text. Unlike the comments, it covers the functions that are called."""

    vgpr_count: int | None  # the AGPRs included
    sgpr_count: int | None
    vgpr_spill_count: int | None
    private_segment_fixed_size: int | None


def read_notes(amdgcn: str) -> KernelNotes:
    start = amdgcn.rfind("amdhsa.kernels:")
    figures = {name: int(value) for name, value in _FIGURE.findall(amdgcn, start)} if start >= 0 else {}
    return KernelNotes(*map(figures.get, KernelNotes._fields))


def warps_by_scalar_registers(architecture: Architecture, scalar_registers: int) -> int:
    crowded = architecture.warp_size == 64 and scalar_registers > _SCALAR_REGISTERS_FOR_EIGHT_WAVES
    return architecture.warps - architecture.schedulers * crowded
