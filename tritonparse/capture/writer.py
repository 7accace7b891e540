"""The trace file of this process."""

import contextlib
import os
import re
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

from tritonparse.capture.backlog import BATCH, Backlog
from tritonparse.capture.compression import Line, choose_format
from tritonparse.capture.encoding import encode, line_ending, members
from tritonparse.capture.guard import log, warn_once
from tritonparse.capture.settings import Settings
from tritonparse.trace.live import being_written
from tritonparse.trace.names import TRACE_PREFIX


class Writer:
    """Hands each event to the system before the program goes on, but for repeats in a burst of launches."""

    def __init__(self, settings: Settings, describe_environment: Callable[[], Mapping[str, object] | None]):
        self.lock = threading.RLock()
        self.closed = False
        self.rank: int | None = None
        self._folder = settings.folder
        self.format = choose_format(settings.compression)
        self._describe_environment = describe_environment
        self._pid = os.getpid()
        self._file: int | None = None
        self._path = ""
        self._backlog = Backlog(self.flush)
        being_written.add(self)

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
        line = self.format.pack((self.opening(event_type), stack, members(fields)))
        self.write(line, time.time_ns() // 1_000_000)

    def write(self, line: Line, millisecond: int, is_repeat: bool = False) -> None:
        """Write one event, after all earlier ones. A repeat is a line that was given before, and may wait."""
        backlog = self._backlog
        if is_repeat and backlog.is_open:
            backlog.lines.append((line, millisecond))
            if len(backlog.lines) >= BATCH or not backlog.is_open:  # the burst may just have ended
                self.flush()
            return
        start, pack_ending = line
        with self.lock:
            if backlog.lines:
                self.flush()
            self._append(b"".join((*start, pack_ending(line_ending(millisecond)))))
        if is_repeat:
            backlog.count_repeat(millisecond)

    def flush(self) -> None:
        with self.lock:
            if self._backlog.lines:
                pieces: list[bytes] = []
                for (start, pack_ending), millisecond in self._backlog.take():
                    pieces += start
                    pieces.append(pack_ending(line_ending(millisecond)))
                self._append(b"".join(pieces))

    def follow_rank(self) -> bool:
        """Start a new file if the process has got a new rank. It keeps its rank when its group ends."""
        distributed: Any = sys.modules.get("torch.distributed")
        if not hasattr(distributed, "get_rank") or not distributed.is_initialized():
            return False
        with self.lock:
            if (rank := distributed.get_rank()) == self.rank:
                return False
            self.flush()
            self._finish_file()
            self.rank = rank
            return True

    def after_fork(self) -> None:
        self.lock = threading.RLock()
        self._pid = os.getpid()
        self._backlog = Backlog(self.flush, forked=True)
        self._release()

    def close(self) -> None:
        self._backlog.stop()
        with self.lock:
            self.flush()
            self.closed = True
            self._finish_file()

    def _append(self, text: bytes) -> None:
        if self.closed:
            return
        try:
            file = self._open() if self._file is None else self._file
            if (written := os.write(file, text)) < len(text):
                _write_rest(file, text, written)
        except OSError as error:
            self._give_up(error)

    def _open(self) -> int:
        os.makedirs(self._folder, exist_ok=True)
        self._path = os.path.join(self._folder, _file_stem(self.rank, self._pid) + self.format.ending)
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
            self.format.finish(self._path)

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


def _write_rest(file: int, text: bytes, written: int) -> None:
    """Finish a short write, or take it back, so that a full disk leaves no half line."""
    try:
        while written < len(text):
            written += os.write(file, text[written:])
    except OSError:
        os.ftruncate(file, os.fstat(file).st_size - written)
        raise


def _file_stem(rank: int | None, pid: int) -> str:
    user = re.sub(r"[/\\]", "-", os.environ.get("USER") or "unknown")
    host = re.sub(r"[^A-Za-z0-9-]", "-", socket.gethostname().partition(".")[0])
    return f"{TRACE_PREFIX}{user}_rank_{'none' if rank is None else rank}_pid_{pid}_host_{host}_"
