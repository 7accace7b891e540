"""Readers for each stage of IR, and the source map that joins them."""

from tritonparse.ir.listing import LineKind, Listing, Location, Position, Stage, blank_listing
from tritonparse.ir.source_map import Counts, SourceMap
from tritonparse.ir.stages import find_stage, register_stage

__all__ = [
    "Counts",
    "LineKind",
    "Listing",
    "Location",
    "Position",
    "SourceMap",
    "Stage",
    "blank_listing",
    "find_stage",
    "register_stage",
]
