"""All the stages of one variant, each line linked to the Python that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from operator import not_
from types import MappingProxyType
from typing import NamedTuple

from tritonparse.errors import TraceError
from tritonparse.ir.listing import INSTRUCTION, Listing, Location, Stage
from tritonparse.ir.stages import find_stage, read_plain_text
from tritonparse.trace.events import Compilation, SourceText

# What TritonParse 0.6 records in place of a stage that is over its size limit.
_PLACEHOLDER = "<file too large"


class Counts(NamedTuple):
    instructions: int
    mapped: int  # the instructions that are linked to a Python line


@dataclass
class SourceMap:
    """Line numbers count from 1. Asking about a stage or a line that is not there raises TraceError."""

    listings: dict[str, Listing] = field(default_factory=dict, repr=False)  # in the order of the pipeline
    warnings: list[str] = field(default_factory=list)  # at most one for each stage
    kernel_file: str | None = None

    @classmethod
    def of(cls, compilation: Compilation) -> "SourceMap":
        source_map = cls()
        texts = compilation.stages
        for stage in sorted(map(find_stage, texts), key=lambda stage: (stage.order, stage.name)):
            source_map.listings[stage.name] = source_map._read(stage, texts[stage.name])
        if moved := [text for text in compilation.sources if text.path_in_ir]:
            for listing in source_map.listings.values():
                listing.locations = _relocate(listing.locations, moved)
        # The IR's path, since other tracers do not record that a cache hit came from another file.
        locations = (location for listing in source_map.listings.values() for location in listing.locations)
        source_map.kernel_file = next((location[-1].file for location in locations if location), None)
        return source_map

    def counts(self, stage: str) -> Counts:
        listing = self._listing(stage)
        locations = [*compress(listing.locations, map(not_, listing.kinds))]  # INSTRUCTION is 0
        return Counts(len(locations), len([*filter(None, locations)]))

    def location(self, stage: str, line: int) -> Location | None:
        """Where a line came from: the innermost frame first, the kernel's own line last."""
        locations = self._listing(stage).locations
        if not 1 <= line <= len(locations):
            raise TraceError(f"{stage} has no line {line}: it has lines 1 to {len(locations)}")
        return locations[line - 1]

    def lines_for(self, python_line: int, stage: str, file: str | None = None) -> list[int]:
        """The instructions that a Python line became, with those of the functions that it calls.

        `file` is a path or its last parts, such as "kernels.py". The default is the kernel's own file.
        """
        listing = self._listing(stage)
        file = file or self.kernel_file
        wanted = {
            location
            for location in set(listing.locations)
            if location and any(at.line == python_line and _names(file, at.file) for at in location)
        }
        return _instructions_at(listing, wanted)

    def counterparts(self, stage: str, line: int) -> dict[str, list[int]]:
        """In each other stage, the instructions from the same Python line, reached by the same calls."""
        lines = _without_columns(self.location(stage, line))
        return {
            name: _instructions_at(
                listing, {at for at in set(listing.locations) if at and _without_columns(at) == lines}
            )
            for name, listing in self.listings.items()
            if name != stage
        }

    def _listing(self, stage: str) -> Listing:
        if stage not in self.listings:
            raise TraceError(
                f"This variant has no stage {stage!r}. It has: {', '.join(self.listings) or 'none'}"
            )
        return self.listings[stage]

    def _read(self, stage: Stage, text: str) -> Listing:
        if text.startswith(_PLACEHOLDER):
            self.warnings.append(f"{stage.name}: not in the trace, as it was over the tracer's size limit")
            return read_plain_text(stage.name, text, {})
        try:
            listing = stage.read(text, MappingProxyType(self.listings))
            _check_lengths(listing, text)
            listing.stage = stage.name  # the reader may be borrowed from another stage
        except Exception as error:  # the reader may be anybody's
            cause = f"{type(error).__name__}: {error}"[:200]
            self.warnings.append(f"{stage.name}: shown as plain text, as its reader failed ({cause})")
            return read_plain_text(stage.name, text, {})
        if listing.unreadable:
            first, *others = listing.unreadable
            more = f" (and on {len(others)} more)" if others else ""
            self.warnings.append(f"{stage.name}, line {first}: unreadable location{more}; left unlinked")
        return listing


def _relocate(locations: list[Location | None], moved: Sequence[SourceText]) -> list[Location | None]:
    """Triton's cache ignores paths, so its IR may name a file that the program did not run."""
    paths = {
        (text.path_in_ir, line): text.file_path
        for text in moved
        for line in range(text.start_line, text.start_line + len(text.code.splitlines()))
    }
    new = {
        location: location and tuple(at._replace(file=paths.get(at[:2], at.file)) for at in location)
        for location in set(locations)
    }
    return [new[location] for location in locations]


def _check_lengths(listing: Listing, text: str) -> None:
    count = text.count("\n") + 1
    for name in ("lines", "kinds", "locations", "code", "opcodes"):
        if (length := len(getattr(listing, name))) != count:
            raise ValueError(f"{name} has {length} entries for {count} lines")


def _names(file: str | None, path: str) -> bool:
    return path == file or path.endswith((f"/{file}", f"\\{file}"))


def _without_columns(location: Location | None) -> list[tuple[str, int]]:
    return [(position.file, position.line) for position in location or ()]


def _instructions_at(listing: Listing, wanted: set[Location]) -> list[int]:
    lines = enumerate(zip(listing.kinds, listing.locations, strict=True), 1)
    return [number for number, (kind, location) in lines if kind == INSTRUCTION and location in wanted]
