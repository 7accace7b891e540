"""Finding the trace files among what the user passed, as plain files that can be read at any offset."""

import gzip
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import zstandard

from tritonparse.errors import TraceError
from tritonparse.trace.names import split_name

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
    files = []
    for source in map(Path, given):
        paths = sorted(source.rglob("*")) if source.is_dir() else [source]
        for path in paths:
            if source.is_dir() and not (path.is_file() and ".ndjson" in path.name):
                continue
            name = path.relative_to(source).as_posix() if source.is_dir() else path.name
            said = split_name(f"{path.parent.name}/{path.name}")
            plain = _plain(path, scratch / f"{len(files)}.ndjson")
            files.append(TraceFile(name, plain, path.parent, said.rank, said.pid, said.host, said.parsed))
    if not files:
        raise TraceError("no trace found")
    return FoundFiles(files, [])


def _plain(path: Path, copy: Path) -> Path:
    with path.open("rb") as file:
        magic = file.read(4)
        file.seek(0)
        if magic[:2] == b"\x1f\x8b":
            with gzip.open(file) as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target)
            return copy
        if magic == b"\x28\xb5\x2f\xfd":
            with copy.open("wb") as target:
                reader = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
                shutil.copyfileobj(reader, target)
            return copy
    return path
