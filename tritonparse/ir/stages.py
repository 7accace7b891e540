"""The registry of stages: ours, and those that other packages add."""

import functools
import logging
from collections.abc import Mapping

from tritonparse.ir import amdgcn, llvm, mlir, ptx, sass
from tritonparse.ir.listing import NOISE, STRUCTURE, Listing, Stage, blank_listing

ENTRY_POINT_GROUP = "tritonparse.stages"
_LAST = 1_000_000


def _mlir_stage(name: str, title: str, order: int) -> Stage:
    return Stage(name, title, order, functools.partial(mlir.read, name), "//", mlir.TYPES)


_stages = {
    stage.name: stage
    for stage in (
        _mlir_stage("source", "Source IR", 100),
        _mlir_stage("ttir", "TTIR", 200),
        _mlir_stage("glir", "Gluon IR", 250),
        _mlir_stage("ttgir", "TTGIR", 300),
        _mlir_stage("ttadapter", "TTAdapter", 330),
        _mlir_stage("bcmlir", "BCMLIR", 360),
        Stage("llir", "LLIR", 400, llvm.read, ";", llvm.TYPES),
        Stage("ptx", "PTX", 500, ptx.read, "//"),
        Stage("amdgcn", "AMDGCN", 550, amdgcn.read, ";"),
        Stage("sass", "SASS", 600, sass.read, "//"),
    )
}


def register_stage(stage: Stage) -> None:
    """Read files that end in `stage.name` with this stage from now on, in this process."""
    _stages[stage.name] = stage


def find_stage(name: str) -> Stage:
    """The stage of this name. One that nobody registered is plain text, and comes last."""
    if name not in _stages:
        _load_entry_points()
    return _stages.get(name) or Stage(name, name.upper(), _LAST, functools.partial(read_plain_text, name))


def read_plain_text(stage: str, text: str, earlier: Mapping[str, Listing]) -> Listing:
    listing = blank_listing(stage, text)
    listing.code = [line.rstrip().expandtabs(4) for line in listing.lines]
    listing.kinds = [STRUCTURE if code else NOISE for code in listing.code]
    return listing


@functools.cache
def _load_entry_points() -> None:
    from importlib.metadata import entry_points  # slow to import, and rarely needed

    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            stage = entry_point.load()
            if not isinstance(stage, Stage):
                raise TypeError("it is not a Stage")
        except Exception as error:
            logging.getLogger(__name__).warning("The stage %s cannot be loaded: %s", entry_point.value, error)
        else:
            _stages.setdefault(stage.name, stage)
