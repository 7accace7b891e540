"""Running another program under a time limit, so that nothing it started outlives it."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import IO, NamedTuple

KEPT_BYTES = 16 << 20  # of the end of each output


class Ended(NamedTuple):
    status: int | None  # None: stopped at the limit. Below zero: ended by that signal
    stdout: str
    stderr: str
    seconds: float


def run_limited(
    command: Sequence[str],
    seconds: float,
    *,
    stdin: str = "",
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
) -> Ended:
    """Raises `OSError` if the program cannot be started."""
    # Files, not pipes: a pipe stays open for as long as any grandchild lives.
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        start, status = time.monotonic(), None
        child = subprocess.Popen(
            command, stdin=given, stdout=out, stderr=err, cwd=cwd, env=env, start_new_session=True
        )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                status = child.wait(seconds)
        finally:
            _end(child)
        return Ended(status, _tail(out), _tail(err), time.monotonic() - start)


def _end(child: "subprocess.Popen[bytes]") -> None:
    if hasattr(os, "killpg"):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.wait()


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - KEPT_BYTES))
    return file.read().decode(errors="replace")
