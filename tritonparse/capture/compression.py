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
_LONGEST_CACHED_LINE = 32 << 10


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
    """Launches repeat, whole or in parts, so those are deflated once. The last part, the time, is stored."""
    repeating, last = tuple(parts[:-1]), parts[-1]
    size = sum(map(len, repeating))
    if size > _LONGEST_CACHED_LINE:
        blocks, checksum = _deflate_all(repeating, _deflate)
    else:
        blocks, checksum = _deflate_all_once(repeating, _deflate_once)
    stored = struct.pack("<BHH", 1, len(last), len(last) ^ 0xFFFF)
    trailer = struct.pack("<II", zlib.crc32(last, checksum), (size + len(last)) % (1 << 32))
    return b"".join((_GZIP_HEADER, blocks, stored, last, trailer))


def _deflate_all(parts: tuple[bytes, ...], deflate: Callable[[bytes], bytes]) -> tuple[bytes, int]:
    return b"".join(map(deflate, parts)), zlib.crc32(b"".join(parts))


def _deflate(part: bytes) -> bytes:
    """Deflate blocks that end on a byte and are not final: any others can follow them."""
    small = len(part) <= 2048  # setting up the full-size tables would cost more than the work
    compressor = zlib.compressobj(6, zlib.DEFLATED, -11 if small else -15, 3 if small else 8)
    return compressor.compress(part) + compressor.flush(zlib.Z_SYNC_FLUSH)


_deflate_once = functools.lru_cache(2048)(_deflate)
_deflate_all_once = functools.lru_cache(2048)(_deflate_all)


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
