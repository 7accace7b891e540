"""The first pass over one range of a file: note each compilation, and fold launches into shapes."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from tritonparse.trace import events
from tritonparse.trace.arguments import shape_key
from tritonparse.trace.decode import (
    DamagedLine,
    Envelope,
    convert,
    read_as,
    read_grid,
    read_json,
    read_stack,
    text_or,
    was_captured,
)
from tritonparse.trace.files import TraceFile
from tritonparse.trace.frames import is_benchmark
from tritonparse.trace.places import RangeReader, Span

# Fixed, so that the result does not depend on the number of workers.
RANGE_BYTES = 8 << 20

_RECORDS: dict[str, type[events.Record]] = {
    "environment": events.Environment,
    "resources": events.Resources,
    "autotune": events.AutotuneRound,
    "inductor_graph": events.InductorGraph,
    "graph_replay": events.GraphReplay,
}
_ENTRY_HEADER = re.compile(r"tt\.func public [^\n]*")


class FileRange(NamedTuple):
    file: TraceFile
    start: int
    end: int


class Outline(events.Record, frozen=True):
    """A compilation without its IR."""

    metadata: dict[str, Any] = {}
    python_source: events.SourceText | None = None
    pt_info: events.CompileId | None = None
    signature: dict[str, Any] = {}
    error: events.Failure | None = None
    times: dict[str, Any] | None = None  # where traces of 2025 have it; later it is in the metadata


class _Texts(msgspec.Struct):
    file_content: dict[str, Raw] = {}


@dataclass(slots=True)
class SeenCompilation:
    span: Span
    outline: Outline
    stack: tuple[events.Frame, ...]
    stages: dict[str, int]  # bytes of each
    entry_header: str
    timestamp: str


class ShapeKey(NamedTuple):
    name: str
    hash: str | None
    grid: tuple[int, ...] | None
    arguments: bytes
    template_arguments: bytes


@dataclass(slots=True)
class SeenShape:
    first: Span
    last: Span
    first_real: Span | None = None
    captured: int = 0
    calls: Counter[tuple[int, bool]] = field(default_factory=Counter)  # by stack, and whether a benchmark
    tests: dict[tuple[str, bool], int] = field(default_factory=dict)  # the same by test


@dataclass
class RangeSummary:
    lines: int = 0
    event_count: int = 0
    damage: list[tuple[int, str]] = field(default_factory=list)
    compilations: list[SeenCompilation] = field(default_factory=list)
    shapes: dict[ShapeKey, SeenShape] = field(default_factory=dict)
    stacks: list[tuple[events.Frame, ...]] = field(default_factory=list)
    launch_metadata: dict[str, dict[str, Any]] = field(default_factory=dict)
    seconds: Counter[tuple[str, bool]] = field(default_factory=Counter)  # by time, and whether a benchmark
    records: list[tuple[Span, events.Record]] = field(default_factory=list)


def split_into_ranges(file: TraceFile) -> list[FileRange]:
    size = file.path.stat().st_size
    return [FileRange(file, at, min(at + RANGE_BYTES, size)) for at in range(0, size, RANGE_BYTES)]


def scan_range(part: FileRange) -> RangeSummary:
    reader, scanner = RangeReader(*part), _Scanner()
    summary = scanner.summary
    for span, text, envelope in reader:
        try:
            scanner.add(span, text, envelope)
            summary.event_count += 1
        except DamagedLine as damage:
            reader.damage.append((span.line, f"{damage}; skipped"))
    summary.lines, summary.damage = reader.line, reader.damage
    return summary


class _Scanner:
    """Stacks and metadata repeat from launch to launch, so each distinct text is decoded once."""

    def __init__(self) -> None:
        self.summary = RangeSummary()
        self._stacks: dict[bytes, tuple[int, bool]] = {}
        self._identities: dict[bytes, tuple[str, str | None]] = {}
        self._shape_keys: dict[bytes, bytes] = {}

    def add(self, span: Span, text: bytes, envelope: Envelope) -> None:
        kind = envelope.event_type
        if kind == "launch":
            self._add_launch(span, envelope)
        elif kind in ("compilation", "compilation_failed") and not envelope.is_fake:
            self.summary.compilations.append(_outline_compilation(span, envelope))
        elif kind in _RECORDS:
            self.summary.records.append((span, read_as(text, _RECORDS[kind], _RECORDS[kind]())))

    def _add_launch(self, span: Span, launch: Envelope) -> None:
        stack, benchmark = self._identify_stack(launch.stack)
        benchmark = benchmark or launch.benchmark is True
        name, variant = self._identify_variant(launch.compilation_metadata)
        key = ShapeKey(
            text_or(launch.name, name),
            variant,
            read_grid(launch.grid),
            self._shape_key(launch.extracted_args),
            self._shape_key(launch.extracted_inductor_args),
        )
        shape = self.summary.shapes.get(key)
        if shape is None:
            shape = self.summary.shapes[key] = SeenShape(span, span)
        shape.last = span
        if shape.first_real is None and not benchmark:
            shape.first_real = span
        shape.captured += was_captured(launch)
        shape.calls[stack, benchmark] += 1
        if launch.test and isinstance(launch.test, str):
            shape.tests[launch.test, benchmark] = shape.tests.get((launch.test, benchmark), 0) + 1
        self.summary.seconds[text_or(launch.timestamp, "")[:19], benchmark] += 1

    def _identify_stack(self, raw: Raw) -> tuple[int, bool]:
        text = bytes(raw)
        if (known := self._stacks.get(text)) is None:
            stack = read_stack(raw)
            known = self._stacks[text] = len(self.summary.stacks), is_benchmark(stack)
            self.summary.stacks.append(stack)
        return known

    def _identify_variant(self, raw: Raw) -> tuple[str, str | None]:
        text = bytes(raw)
        if (known := self._identities.get(text)) is None:
            metadata: dict[str, Any] = read_as(raw, dict[str, Any], {})
            variant = text_or(metadata.get("hash"), "") or None
            known = self._identities[text] = text_or(metadata.get("name"), ""), variant
            if variant:
                self.summary.launch_metadata.setdefault(variant, metadata)
        return known

    def _shape_key(self, raw: Raw) -> bytes:
        text = bytes(raw)
        if (known := self._shape_keys.get(text)) is None:
            known = self._shape_keys[text] = shape_key(raw)
        return known


def _outline_compilation(span: Span, envelope: Envelope) -> SeenCompilation:
    outline = read_as(envelope.payload, Outline, Outline())
    if not text_or(outline.metadata.get("hash"), ""):
        raise DamagedLine("a compilation without a hash")
    texts = _find_texts(envelope.payload)
    if not text_or(outline.metadata.get("name"), "") and texts:
        outline.metadata["name"] = next(iter(texts)).rpartition(".")[0]
    stages = {name.rpartition(".")[2]: text for name, text in texts.items()}
    stages.pop("json", None)
    first = stages.get("ttir") or stages.get("ttgir")
    header = _ENTRY_HEADER.search(convert(read_json(first), str, "")) if first else None
    return SeenCompilation(
        span,
        outline,
        read_stack(envelope.stack),
        {stage: len(text) for stage, text in stages.items()},
        header[0] if header else "",
        text_or(envelope.timestamp, "")[:19],
    )


def _find_texts(payload: Raw) -> dict[str, Raw]:
    try:
        texts = msgspec.json.decode(payload, type=_Texts).file_content
    except (msgspec.DecodeError, UnicodeError):
        loose = read_as(payload, events.Compilation, events.Compilation()).file_content
        texts = {name: Raw(msgspec.json.encode(text)) for name, text in loose.items()}
    return {name: text for name, text in texts.items() if memoryview(text)[0] == ord('"')}
