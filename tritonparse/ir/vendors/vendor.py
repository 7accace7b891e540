"""What we need to know of a vendor and of its chips."""

from dataclasses import dataclass, field

KIB = 1024


@dataclass(frozen=True)
class Architecture:
    """The limits of one SM, or on AMD of one CU. Registers are 32 bits wide."""

    name: str  # "sm_90", "gfx942"
    warps: int
    blocks: int
    shared_bytes: int
    shared_bytes_per_block: int
    shared_unit: int  # a block's share is rounded up to a multiple of this
    shared_reserve: int = 0  # what the driver adds to each block's share
    warp_size: int = 32
    schedulers: int = 4  # each has a register file of its own, and a warp lives on one of them
    registers_per_lane: int = 512  # in one scheduler's file
    registers_per_thread: int = 255
    register_unit: int = 8
    tensor_memory_columns: int = 0
    matrix_types: frozenset[str] = frozenset()  # the inputs that Triton gives to the tensor cores


@dataclass(frozen=True)
class Vendor:
    name: str
    backend: str  # as Triton calls it
    # The vendor's own words.
    processor: str
    shared_memory: str
    matrix_units: str
    architectures: dict[str, Architecture] = field(repr=False, compare=False)
