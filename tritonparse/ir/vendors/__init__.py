"""All that differs between NVIDIA and AMD: their words, their chips' limits, and their instructions."""

from tritonparse.ir.vendors.amd import AMD
from tritonparse.ir.vendors.nvidia import NVIDIA
from tritonparse.ir.vendors.vendor import Architecture, Vendor

__all__ = ["AMD", "NVIDIA", "Architecture", "Vendor", "find_vendor"]


def find_vendor(backend: object) -> Vendor | None:
    """The vendor behind one of Triton's backends, such as "cuda"."""
    return next((vendor for vendor in (NVIDIA, AMD) if vendor.backend == backend), None)
