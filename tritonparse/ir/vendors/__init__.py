"""All that differs between NVIDIA and AMD: their words, their chips' limits, and their instructions."""

from tritonparse.ir.vendors.amd import AMD
from tritonparse.ir.vendors.amd_instructions import AMDGCN
from tritonparse.ir.vendors.instruction_set import Direction, InstructionClass, InstructionSet, Transfer
from tritonparse.ir.vendors.nvidia import NVIDIA
from tritonparse.ir.vendors.nvidia_instructions import PTX, SASS
from tritonparse.ir.vendors.vendor import Architecture, Vendor

__all__ = [
    "AMD",
    "INSTRUCTION_SETS",
    "NVIDIA",
    "Architecture",
    "Direction",
    "InstructionClass",
    "InstructionSet",
    "Transfer",
    "Vendor",
    "find_vendor",
]

INSTRUCTION_SETS = (SASS, AMDGCN, PTX)  # the nearest to the machine first


def find_vendor(backend: object) -> Vendor | None:
    """The vendor behind one of Triton's backends, such as "cuda"."""
    return next((vendor for vendor in (NVIDIA, AMD) if vendor.backend == backend), None)
