"""Packing the parts of one line. Each line is packed on its own, so a file cut short stays readable."""

import functools
import importlib
import os
import struct
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tritonparse.capture.guard import guarded, warn_once

_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_LONGEST_CACHED_PART = 32 << 10


class Format(NamedTuple):
    ending: str
    pack: Callable[[Sequence[bytes]], bytes]
    finish: Callable[[str], object] = lambda path: None


_PLAIN = Format(".ndjson", b"".join)


def choose_format(compression: str) -> Format:
    try:
        if compression == "gzip":
            return Format(".bin.ndjson", _gzip_member)
        if compression == "zstd":
            compressor = importlib.import_module("zstandard").ZstdCompressor(level=1)
            return Format(".bin.ndjson", lambda parts: compressor.compress(b"".join(parts)))
        if compression == "clp":
            importlib.import_module("yscope_clp_core")
            return _PLAIN._replace(finish=_archive_as_clp)
    except ImportError as error:
        package = "yscope-clp-core" if compression == "clp" else "zstandard"
        warn_once("compression", f"{compression} needs `pip install {package}`; not compressing", error)
    return _PLAIN


def _gzip_member(parts: Sequence[bytes]) -> bytes:
    """Launches repeat their parts, so each is deflated once. The last, with the time, is stored as it is."""
    checksum = size = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
        size += len(part)
    *repeating, last = parts
    blocks = [
        _deflate(part) if len(part) > _LONGEST_CACHED_PART else _deflate_once(part) for part in repeating
    ]
    final_block = struct.pack("<BHH", 1, len(last), len(last) ^ 0xFFFF)
    return b"".join(
        [_GZIP_HEADER, *blocks, final_block, last, struct.pack("<II", checksum, size % (1 << 32))]
    )


def _deflate(part: bytes) -> bytes:
    """Deflate blocks that end on a byte and are not final: any others can follow them."""
    small = len(part) <= 2048  # setting up the full-size tables would cost more than the work
    compressor = zlib.compressobj(6, zlib.DEFLATED, -11 if small else -15, 3 if small else 8)
    return compressor.compress(part) + compressor.flush(zlib.Z_SYNC_FLUSH)


_deflate_once = functools.lru_cache(2048)(_deflate)


@guarded("make the CLP archive; the trace stays uncompressed")
def _archive_as_clp(path: str) -> None:
    """An archive can only be written whole, so a plain file stands in until tracing stops."""
    archive = path.removesuffix(_PLAIN.ending) + ".clp"
    if os.path.exists(archive):  # from an earlier `init()`; the plain file beside it is read too
        return
    draft = os.path.join(os.path.dirname(path), f".{os.path.basename(archive)}.tmp")
    with importlib.import_module("yscope_clp_core").open_archive(draft, "w") as writer:
        writer.add(path)
    os.replace(draft, archive)
    os.remove(path)
