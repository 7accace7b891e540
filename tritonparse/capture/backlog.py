"""The launches that wait to be written together, which spares each of them a system call.

Only a line of which the file has a copy may wait, so a crash hides no kernel, argument or caller.
"""

import contextlib
import os
import sys
import threading
from collections.abc import Callable

from tritonparse.capture.compression import Line

BATCH = 32
BURST = 1000  # repeats in one second, from which they wait. A calmer program gets no thread
LONGEST_WAIT = 0.05  # seconds
_IDLE_LOOKS = 40  # after which a burst is over
# Whoever sets one of these is after the launch at fault, so the order of the last ones matters.
_BLOCKING_VARIABLES = ("CUDA_LAUNCH_BLOCKING", "HIP_LAUNCH_BLOCKING", "AMD_SERIALIZE_KERNEL")


class Backlog:
    """It is open during a burst, while a thread watches that no line waits for long."""

    def __init__(self, flush: Callable[[], None], forked: bool = False) -> None:
        self.is_open = False
        self.lines: list[tuple[Line, int]] = []  # each with its millisecond
        self._flush = flush
        self._forked = forked
        self._batches = 0
        self._repeats, self._since = 0, 0
        self._stopped = threading.Event()
        self._watcher: threading.Thread | None = None

    def take(self) -> list[tuple[Line, int]]:
        taken = self.lines[:]
        del self.lines[: len(taken)]  # another thread may have added one
        self._batches += 1
        return taken

    def count_repeat(self, millisecond: int) -> None:
        """Note a repeat that was written at once, and open if it makes a burst."""
        if not 0 <= millisecond - self._since < 1000:
            self._repeats, self._since = 0, millisecond
        self._repeats += 1
        if self._repeats == BURST and self._may_open():
            # No daemon: a child of `multiprocessing` may skip `atexit`, but it waits for its threads.
            watcher = threading.Thread(target=self._watch, name="tritonparse", daemon=False)
            with contextlib.suppress(RuntimeError):  # out of threads, or Python is shutting down
                watcher.start()
                self._watcher = watcher

    def stop(self) -> None:
        self._stopped.set()
        if self._watcher is not None:
            self._watcher.join(LONGEST_WAIT)  # a signal handler may get here with the writer's lock

    def _may_open(self) -> bool:
        """Not where an abrupt end is normal: `os._exit` after a fork, `terminate` for a pool's worker."""
        processes = sys.modules.get("multiprocessing.process")
        if self._forked or (processes and processes.current_process().daemon):
            return False
        return all(os.environ.get(name, "0") in ("", "0") for name in _BLOCKING_VARIABLES)

    def _watch(self) -> None:
        self.is_open, idle_looks = True, 0
        try:
            while idle_looks < _IDLE_LOOKS and threading.main_thread().is_alive():
                batches = self._batches
                if self._stopped.wait(LONGEST_WAIT / 2):
                    return
                if self._batches == batches:  # else the program is writing them itself
                    self._flush()
                idle_looks = idle_looks + 1 if self._batches == batches else 0
        finally:
            self.is_open = False  # first, so that no line is left behind
            self._flush()
