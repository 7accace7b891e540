"""Replacing output safely: whole or not at all, and only ever files that we wrote."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from tritonparse.errors import OutputError
from tritonparse.interrupts import interrupts_deferred

PathLike = str | os.PathLike[str]

_WORK_PREFIX = ".tritonparse-"
_LOCK = "in-use"


@contextlib.contextmanager
def staged_folder(out: Path, ours: Collection[str] = ()) -> Iterator[Path]:
    """Yield an empty folder to write into, then move its files to `out`.

    `ours` lists, relative to `out`, the files of an earlier run. They are replaced or removed; every other
    file stays. If anything fails, `out` is left as it was.
    """
    if out.exists() and not out.is_dir():
        raise OutputError(f"{out} is a file; the output needs a folder")
    created = [folder for folder in (out, *out.parents) if not folder.exists()]
    work, lock = None, None
    try:
        out.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(out)
        # Inside `out`, so that renames never cross a file system, also when `out` is a mount point.
        work = Path(tempfile.mkdtemp(prefix=_WORK_PREFIX, dir=out)).absolute()
        lock = (work / _LOCK).open("wb")
        take_lock(lock)
        (work / "new").mkdir()
        yield work / "new"
        with interrupts_deferred():
            _swap(work, out, {name for name in ours if _lies_inside(out, name)})
    except OSError as error:
        raise OutputError(f"cannot write {out}: {error.strerror or error}") from error
    finally:
        if lock is not None:
            lock.close()
        if work is not None:
            shutil.rmtree(work, ignore_errors=True)
        for folder in created:
            with contextlib.suppress(OSError):
                folder.rmdir()


def replace_file(path: Path, content: bytes) -> None:
    """A reader finds the old content or the new, whenever this process or the machine stops."""
    draft = path.with_name(f".{path.name}.new")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def check_writable(out: Path) -> None:
    """Raise `OutputError` if the folder `out` can be seen, before any work, to take no files."""
    nearest = next(folder for folder in (out, *out.absolute().parents) if os.path.lexists(folder))
    if nearest.is_symlink() and not os.path.exists(nearest):
        raise OutputError(f"cannot write {out}: {nearest} is a broken link")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OutputError(f"cannot write {out}: {error.strerror or error}") from error


def is_empty(folder: Path) -> bool:
    """True also if `folder` is missing, or holds only what a killed run of ours left."""
    return not folder.is_dir() or all(entry.name.startswith(_WORK_PREFIX) for entry in folder.iterdir())


def list_files(folder: Path) -> list[str]:
    """Every file below `folder`, relative and sorted, with forward slashes."""
    files = []
    for parent, _, names in os.walk(folder):
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        files += [prefix + name for name in names]
    return sorted(files)


def take_lock(file: IO[bytes]) -> bool | None:
    """Lock `file` until it is closed. False if another process has; None where there are no locks."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:  # as on some network file systems
        return None
    return True


def _remove_abandoned(out: Path) -> None:
    """What a run that was killed had written so far. It would be published with the next one's output."""
    for work in out.glob(f"{_WORK_PREFIX}*"):
        with contextlib.suppress(OSError), (work / _LOCK).open("r+b") as lock:
            # With `old`, it died in the swap, and that folder has a part of the earlier output.
            if os.path.isdir(work / "new") and not os.path.exists(work / "old") and take_lock(lock):
                shutil.rmtree(work)


def _lies_inside(out: Path, name: str) -> bool:
    """A list of our files is read from disk, so it can't be trusted to stay within the folder."""
    if "\0" in name or PurePosixPath(name).is_absolute() or ".." in name.replace("\\", "/").split("/"):
        return False
    path = out / name
    return os.path.isfile(path) and path.resolve() == out.resolve() / name


def _swap(work: Path, out: Path, old: set[str]) -> None:
    new = list_files(work / "new")
    _refuse_foreign(out, new, old)
    # Plain strings, as there are thousands and `Path` is slow.
    moves = [(f"{out}/{name}", f"{work}/old/{name}") for name in sorted(old)]
    moves += [(f"{work}/new/{name}", f"{out}/{name}") for name in new]
    done = []
    try:
        for parent in {os.path.dirname(target) for _, target in moves}:
            os.makedirs(parent, exist_ok=True)
        for source, target in moves:
            os.replace(source, target)
            done.append((source, target))
    except OSError:
        for source, target in reversed(done):
            os.replace(target, source)
        raise
    for folder in reversed(_folders_of(out, old.difference(new))):
        with contextlib.suppress(OSError):
            folder.rmdir()


def _folders_of(out: Path, names: Collection[str]) -> list[Path]:
    """Those below `out`, each before the ones inside it."""
    direct = map(PurePosixPath, {name.rpartition("/")[0] for name in names})
    return sorted({out / folder for inner in direct for folder in (inner, *inner.parents)} - {out})


def _refuse_foreign(out: Path, new: list[str], old: set[str]) -> None:
    blocking = [folder for folder in _folders_of(out, new) if folder.is_symlink() or folder.is_file()]
    blocking += [out / name for name in new if name not in old and os.path.lexists(f"{out}/{name}")]
    if blocking:
        raise OutputError(
            f"{blocking[0]} is in the way, and tritonparse did not write it; move it or use another folder"
        )
