"""The trace file of this process."""

import contextlib
import functools
import os
import re
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from tritonparse.capture.compression import choose_format
from tritonparse.capture.encoding import encode, members
from tritonparse.capture.guard import log, warn_once
from tritonparse.capture.settings import Settings
from tritonparse.trace.names import TRACE_PREFIX


class Writer:
    """Appends each event with one system call. With no buffer, no death of the process can lose any."""

    def __init__(self, settings: Settings, describe_environment: Callable[[], Mapping[str, object] | None]):
        self.lock = threading.RLock()
        self.closed = False
        self.rank: int | None = None
        self._folder = settings.folder
        self._format = choose_format(settings.compression)
        self._pack = self._format.pack
        self._describe_environment = describe_environment
        self._pid = os.getpid()
        self._file: int | None = None
        self._path = ""
        self._millisecond, self._ending = 0, b""

    def make_folder(self) -> None:
        try:
            os.makedirs(self._folder, exist_ok=True)
        except OSError as error:
            self._give_up(error)

    def opening(self, event_type: str) -> bytes:
        """How the line of an event starts."""
        return b'{"event_type":%b,"pid":%d' % (encode(event_type), self._pid)

    def write_event(
        self, event_type: str, fields: Mapping[str, object], stack: bytes = b',"stack":[]'
    ) -> None:
        self.tick()
        self.write(self.opening(event_type), stack, members(fields))

    def tick(self) -> bool:
        """Set the time of the events that follow. True if it has moved on."""
        millisecond = time.time_ns() // 1_000_000
        if millisecond == self._millisecond:
            return False
        self._ending = b'%b.%03dZ"}\n' % (_timestamp(millisecond // 1000), millisecond % 1000)
        self._millisecond = millisecond
        return True

    def write(self, *parts: bytes) -> None:
        """Write one event from its opening and members. The time and the closing brace are added here."""
        with self.lock:
            if self.closed:
                return
            try:
                file = self._open() if self._file is None else self._file
                line = self._pack((*parts, self._ending))
                if (written := os.write(file, line)) < len(line):
                    _write_rest(file, line, written)
            except OSError as error:
                self._give_up(error)

    def follow_rank(self) -> bool:
        """Start a new file if the process has got a new rank. It keeps its rank when its group ends."""
        distributed: Any = sys.modules.get("torch.distributed")
        if not hasattr(distributed, "get_rank") or not distributed.is_initialized():
            return False
        with self.lock:
            if (rank := distributed.get_rank()) == self.rank:
                return False
            self._finish_file()
            self.rank = rank
            return True

    def after_fork(self) -> None:
        self.lock = threading.RLock()
        self._pid = os.getpid()
        self._release()

    def close(self) -> None:
        with self.lock:
            self.closed = True
            self._finish_file()

    def _open(self) -> int:
        os.makedirs(self._folder, exist_ok=True)
        self._path = os.path.join(self._folder, _file_stem(self.rank, self._pid) + self._format.ending)
        self._file = file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        log.debug("tritonparse: writing %s", self._path)
        if environment := self._describe_environment():
            self.write_event("environment", environment)
        if self.closed:
            raise OSError("the first event could not be written")
        return file

    def _finish_file(self) -> None:
        if self._file is not None:
            self._release()
            self._format.finish(self._path)

    def _release(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            with contextlib.suppress(OSError):
                os.close(file)

    def _give_up(self, error: OSError) -> None:
        self.closed = True
        self._release()
        cause = error.strerror or error
        warn_once(
            "write", f"cannot write to {self._folder} ({cause}); tracing stops, the program goes on", error
        )


@functools.lru_cache(1)
def _timestamp(second: int) -> bytes:
    return time.strftime(',"timestamp":"%Y-%m-%dT%H:%M:%S', time.gmtime(second)).encode()


def _write_rest(file: int, line: bytes, written: int) -> None:
    """Finish a short write, or take it back, so that a full disk leaves no half line."""
    try:
        while written < len(line):
            written += os.write(file, line[written:])
    except OSError:
        os.ftruncate(file, os.fstat(file).st_size - written)
        raise


def _file_stem(rank: int | None, pid: int) -> str:
    user = re.sub(r"[/\\]", "-", os.environ.get("USER") or "unknown")
    host = re.sub(r"[^A-Za-z0-9-]", "-", socket.gethostname().partition(".")[0])
    return f"{TRACE_PREFIX}{user}_rank_{'none' if rank is None else rank}_pid_{pid}_host_{host}_"
