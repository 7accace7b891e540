"""Running builds and tests: into a log, under a time limit, and leaving no process behind."""

import contextlib
import os
import shlex
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tritonparse.words import duration

_GRACE_SECONDS = 5
# It waits for its input to close, which happens however we end, by SIGKILL too.
_WATCHDOG = 'read _; kill -s TERM -- "-$1"; sleep 1; kill -s KILL -- "-$1"'


@dataclass(frozen=True)
class Command:
    name: str  # for people: "the build"
    arguments: Sequence[str | Path]
    folder: Path
    variables: Mapping[str, str]


@dataclass(frozen=True)
class Exit:
    command: Command
    status: int | None  # negative after a signal; None if the time ran out
    limit: float

    def __str__(self) -> str:
        if self.status is None:
            return f"{self.command.name} was stopped after {duration(self.limit)}"
        if self.status < 0:
            return f"{self.command.name} died of signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"{self.command.name} exited with status {self.status}"


@dataclass(frozen=True)
class Log:
    path: Path

    def write(self, line: str) -> None:
        with self.path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            print(line, file=file)

    def tail(self, byte_count: int) -> list[str]:
        """The last lines. Of one that a progress bar redrew, only its last look."""
        try:
            with self.path.open("rb") as file:
                start = file.seek(max(0, self.path.stat().st_size - byte_count))
                lines = file.read(byte_count).decode(errors="replace").rstrip().split("\n")
        except FileNotFoundError:
            return []
        return [line.rstrip("\r").rpartition("\r")[2] for line in (start and lines[1:]) or lines]

    def run(self, command: Command, limit: float) -> Exit:
        arguments = [str(argument) for argument in command.arguments]
        self.write(f"$ {shlex.join(arguments)}")
        with self.path.open("ab") as output:
            try:
                child = subprocess.Popen(
                    arguments,
                    cwd=command.folder,
                    env=command.variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                self.write(f"{error.filename}: {error.strerror}")
                return Exit(command, 127, limit)  # as a shell would say
        with _ended_with_us(child):
            try:
                return Exit(command, child.wait(limit), limit)
            except subprocess.TimeoutExpired:
                return Exit(command, None, limit)


@contextlib.contextmanager
def _ended_with_us(child: "subprocess.Popen[bytes]") -> Iterator[None]:
    """End the child's whole process group when the block ends, or when this process does."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, "sh", str(child.pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            # SIGTERM first: ninja's jobs have groups of their own, and only ninja can end them.
            for number in (signal.SIGTERM, signal.SIGKILL):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, number)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(_GRACE_SECONDS)
            watchdog.kill()
