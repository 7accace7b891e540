"""Opening one file of any kind, layer by layer, down to the traces that it holds."""

import contextlib
import enum
import hashlib
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from tritonparse.trace import archives, limits, names, plain, sniff
from tritonparse.trace.found import TraceFile
from tritonparse.trace.profile_names import split_profile_name
from tritonparse.trace.streams import DamageError, Stream, charged, decompress, find_codec

# An archive that a search comes upon may be a data set. This much of it is searched for a first trace.
_STRAY_ARCHIVE_BYTES = 32 * limits.MIB
_STRAY_ARCHIVE_MEMBERS = 5000
_SAFE_NAME = re.compile(r"\w[\w.-]{0,139}", re.ASCII)
_SAFE_DEPTH = 16


class Interest(enum.Enum):
    """How a file was come by."""

    STRAY = enum.auto()  # found by a search: if it is no trace, that is nothing to mention
    EXPECTED = enum.auto()  # named as a trace, or given by the user


@dataclass(frozen=True)
class Origin:
    name: str
    folder: Path
    interest: Interest
    rank_folder: str = ""  # the name of the folder that it lies in
    path: Path | None = None  # set as long as the content is that of a regular file, unchanged
    depth: int = 0


@dataclass(frozen=True)
class Rejection:
    name: str
    reason: str  # follows the name: "is empty"
    interest: Interest


class Unpacker:
    """Collects the traces in the files that are fed to it, and the reasons why others were none."""

    def __init__(self, scratch: Path):
        self._scratch = scratch
        self._budget = limits.Budget()
        self.files: list[TraceFile] = []
        self.warnings: list[str] = []
        self.rejections: list[Rejection] = []

    def add_file(self, file: IO[bytes], origin: Origin) -> None:
        self._add(Stream(self._counted(archives.chunks_of(file), origin)), origin)

    def reject(self, origin: Origin, reason: str) -> None:
        self.rejections.append(Rejection(origin.name, reason, origin.interest))

    def _counted(self, chunks: Iterator[bytes], origin: Origin) -> Iterator[bytes]:
        try:
            for chunk in chunks:
                self._budget.read += len(chunk)
                yield chunk
        except OSError as error:
            raise DamageError(str(error.strerror or error).lower()) from error

    def _add(self, content: Stream, origin: Origin) -> None:
        if origin.depth > limits.PACKING_DEPTH:
            raise limits.LimitError(
                f"{origin.name}: packed deeper than the limit of {limits.PACKING_DEPTH} layers"
            )
        head = content.peek(sniff.HEAD_BYTES)
        inner = replace(origin, path=None, depth=origin.depth + 1)
        if archives.is_tar(head):
            self._add_members(archives.tar_members(content), inner)
        elif codec := find_codec(head):
            self._add(Stream(decompress(content, codec, self._budget, origin.name)), inner)
        elif archives.is_zip(head):
            with self._on_disk(content, origin) as path:
                self._add_members(archives.zip_members(path, self._budget, origin.name), inner)
        elif archives.is_clp(head):
            with self._on_disk(content, origin) as path:
                lines = Stream(charged(archives.clp_chunks(path), self._budget, origin.name))
                self._add(lines, replace(inner, interest=Interest.EXPECTED))
        else:
            self._add_text(content, origin)

    def _add_text(self, content: Stream, origin: Origin) -> None:
        text = plain.as_utf8(content)
        head = text.peek(sniff.HEAD_BYTES)
        if not sniff.shows_events(head):
            other = sniff.describe_other(head)
            if text.damage and sniff.EVENT_KEY not in head:
                return self.reject(origin, f"cannot be read: {text.damage}")
            if other or origin.interest is Interest.STRAY:
                return self.reject(origin, f"is {other or 'no trace'}")
        path, parsed = origin.path, False
        if path is None or text is not content or not plain.is_plain_raw(path, head):
            path = self._new_path()
            copy = plain.write_copy(text, path, origin.name)
            parsed = copy.parsed
            self.warnings += [copy.warning] if copy.warning else []
        said = names.split_name(f"{origin.rank_folder}/{origin.name.rpartition('/')[2]}")
        pid = None if parsed else said.pid  # a parsed file is named after only one of its processes
        self.files.append(TraceFile(origin.name, path, origin.folder, said.rank, pid, said.host, parsed))
        return None

    def _add_members(self, members: Iterator[archives.Member], origin: Origin) -> None:
        root = self._new_path()
        files, unpacked, read = len(self.files), self._budget.unpacked, self._budget.read
        try:
            for count, member in enumerate(members):
                self._add_member(member, origin, root)
                searched = max(self._budget.unpacked - unpacked, self._budget.read - read) + member.size
                tired = searched > _STRAY_ARCHIVE_BYTES or count > _STRAY_ARCHIVE_MEMBERS
                promising = len(self.files) > files or root.exists()  # blobs and PyTorch's logs go there
                if tired and origin.interest is Interest.STRAY and not promising:
                    return self.reject(origin, "is a large archive; to have all of it searched, name it")
        except DamageError as damage:
            if len(self.files) == files:
                return self.reject(origin, f"cannot be read: {damage}")
            self.warnings.append(f"{origin.name}: {damage}; files may be missing")
        if len(self.files) == files and not any(r.name.startswith(f"{origin.name}/") for r in self.expected):
            self.reject(origin, "is an archive with no trace in it")
        return None

    @property
    def expected(self) -> list[Rejection]:
        return [rejection for rejection in self.rejections if rejection.interest is Interest.EXPECTED]

    def _add_member(self, member: archives.Member, archive: Origin, root: Path) -> None:
        parts = [part for part in member.name.replace("\\", "/").split("/") if part not in ("", ".")] or ["_"]
        name = "/".join(parts)
        path = root.joinpath(*map(_safe_name, parts[-_SAFE_DEPTH:]))
        if names.is_blob(name) or names.is_torch_log(name) or split_profile_name(parts[-1]):
            # Without them the trace is still whole, and who needs one says that it is missing.
            with contextlib.suppress(DamageError, FileExistsError, NotADirectoryError, IsADirectoryError):
                _write(member.content, path)
        elif not names.is_unrelated_file(name) and not any(map(names.is_unrelated_folder, parts[:-1])):
            interest = Interest.EXPECTED if names.is_named_as_trace(name) else Interest.STRAY
            folder_name = parts[-2] if len(parts) > 1 else archive.name.rpartition("/")[2].partition(".")[0]
            name = f"{archive.name}/{names.printable(name)}"
            self._add(member.content, Origin(name, path.parent, interest, folder_name, None, archive.depth))

    @contextlib.contextmanager
    def _on_disk(self, content: Stream, origin: Origin) -> Iterator[Path]:
        """For the formats that cannot be read as a stream."""
        if origin.path is not None:
            self._budget.read += origin.path.stat().st_size
            yield origin.path
            return
        path = self._new_path()
        with contextlib.suppress(DamageError):  # its reader meets the same end
            _write(content, path)
        yield path
        path.unlink()

    def _new_path(self) -> Path:
        self._scratch.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="trace-", dir=self._scratch), "content")


def _safe_name(part: str) -> str:
    """One step of a member's path, as a name that leads nowhere else on any system."""
    if _SAFE_NAME.fullmatch(part):
        return part
    digest = hashlib.sha256(part.encode(errors="replace")).hexdigest()[:16]
    return f"dedicated_log_torch_trace_{digest}.log" if names.is_torch_log(part) else digest


def _write(chunks: Iterable[bytes], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(chunks)
