"""One input of the `diff` command: its compilations by number, and a launch of each."""

from dataclasses import dataclass
from typing import Any

import msgspec

from tritonparse.analysis.study import KernelStudy, study_trace
from tritonparse.diff.tensors import RecordedLaunch
from tritonparse.errors import TraceError
from tritonparse.trace.decode import read_as, read_json
from tritonparse.trace.model import Trace, Variant
from tritonparse.trace.places import Place

_NAMES_SHOWN = 8


class _Metadata(msgspec.Struct):
    hash: str = ""


class _Payload(msgspec.Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


class _Identity(msgspec.Struct):
    payload: _Payload = msgspec.field(default_factory=_Payload)


@dataclass(frozen=True)
class Listed:
    """A compilation event. A cache hit repeats a variant."""

    variant: Variant
    position: int  # among all events, from 0


class Input:
    def __init__(self, name: str, trace: Trace, kernel: str | None) -> None:
        self.name = name
        self.trace = trace
        self.kernel = kernel
        self.studies = [study for study in study_trace(trace) if kernel in (None, study.kernel.name)]
        self.study_of: dict[Variant, KernelStudy] = {v: s for s in self.studies for v in s.kernel.variants}
        self.variants = {variant.hash: variant for variant in self.study_of}
        self.events = 0
        self.compilations: list[Listed] = []
        for event in trace.events():
            if event.type == "compilation":
                digest = read_as(event.text, _Identity, _Identity()).payload.metadata.hash
                if digest in self.variants:
                    self.compilations.append(Listed(self.variants[digest], self.events))
            self.events += 1

    def require_kernel(self) -> None:
        if self.kernel is not None and not self.studies:
            names = sorted({kernel.name for kernel in self.trace.kernels})
            more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
            has = ", ".join(map(repr, names[:_NAMES_SHOWN])) or "none"
            raise TraceError(f"{self.name} has no kernel {self.kernel!r}; it has {has}{more}")

    def compilation(self, index: int) -> Variant:
        self.require_kernel()
        if not 0 <= index < (count := len(self.compilations)):
            of = f" of {self.kernel}" if self.kernel else ""
            has = f"numbers 0 to {count - 1}" if count > 1 else "only number 0" if count else "none"
            raise TraceError(f"{self.name} has no compilation {index}{of}; it has {has} (see --list)")
        return self.compilations[index].variant


def first_launch(variant: Variant) -> RecordedLaunch | None:
    """The program's own, if there is one: a tuner's launches save no blobs."""
    real = [shape.first_real for shape in variant.log.shapes if shape.first_real]
    place: Place | None = next(iter(real or [shape.first for shape in variant.log.shapes]), None)
    if place is None:
        return None
    arguments: Any = read_json(place.read()).get("extracted_args")
    return RecordedLaunch(arguments, place.file.folder) if isinstance(arguments, dict) else None
