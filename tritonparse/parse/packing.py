"""One gzip member, packed in parts by several workers. Browsers read no further than the first member."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from zlib_ng import zlib_ng

_LEVEL = 5
_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"  # with no time, so equal input gives equal bytes
_LAST_BLOCK = b"\x03\x00"


class Part(NamedTuple):
    """Deflate blocks that end on a whole byte and refer to nothing before them."""

    packed: bytes
    size: int  # unpacked
    crc: int


def pack(pieces: Iterable[bytes]) -> Part:
    packer = zlib_ng.compressobj(_LEVEL, wbits=-zlib_ng.MAX_WBITS)
    packed = bytearray()
    size = crc = 0
    for piece in pieces:
        packed += packer.compress(piece)
        size += len(piece)
        crc = zlib_ng.crc32(piece, crc)
    return Part(bytes(packed + packer.flush(zlib_ng.Z_SYNC_FLUSH)), size, crc)


class GzipFile:
    """Open only while a part is added, as a trace can be split into more files than a process may open."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._size = self._crc = 0
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_HEADER)

    def add(self, part: Part) -> None:
        self._append(part.packed)
        self._crc = zlib_ng.crc32_combine(self._crc, part.crc, part.size)
        self._size += part.size

    def finish(self) -> None:
        self._append(_LAST_BLOCK + struct.pack("<II", self._crc, self._size % (1 << 32)))

    def _append(self, data: bytes) -> None:
        with self._path.open("ab") as file:
            file.write(data)
