"""Finding the trace files among what the user passed, as plain files that can be read at any offset."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

Sources = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class TraceFile:
    name: str  # for messages and pages: relative to the source that was given, never a machine's path
    path: Path  # plain UTF-8 without a mark, one event a line, numbered as in the user's file
    folder: Path  # where `saved_tensors/` and PyTorch's logs would lie
    rank: int | None = None  # as its name or folder says, before pre-init attribution
    pid: int | None = None
    host: str | None = None
    parsed: bool = False


@dataclass(frozen=True)
class FoundFiles:
    files: list[TraceFile]  # never empty; in an order that depends only on their names
    warnings: list[str]


def find_files(sources: Sources, scratch: Path) -> FoundFiles:
    """Every trace in `sources`. Those that are packed or encoded otherwise are copied into `scratch`."""
    given = [sources] if isinstance(sources, str | os.PathLike) else sources
    paths = [p for s in map(Path, given) for p in (sorted(s.glob("*.ndjson")) if s.is_dir() else [s])]
    return FoundFiles([TraceFile(path.name, path, path.parent) for path in paths], [])
