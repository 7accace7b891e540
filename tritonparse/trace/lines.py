"""Reading the lines of a plain trace file, whole or by range."""

from collections.abc import Iterator
from pathlib import Path


def read_lines(path: Path, start: int = 0, end: int | None = None) -> Iterator[tuple[int, bytes]]:
    """The offset and bytes of each line that begins in `start` up to `end`."""
    with path.open("rb", buffering=1 << 20) as file:
        offset = start
        if start:
            file.seek(start - 1)
            offset += len(file.readline()) - 1
        while (end is None or offset < end) and (line := file.readline()):
            yield offset, line
            offset += len(line)
