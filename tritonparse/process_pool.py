"""A pool of processes that ends cleanly whenever a signal comes, and whenever a worker dies."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from tritonparse.interrupts import interrupts_blocked, interrupts_deferred, unblock_interrupts

Result = TypeVar("Result")

_PATIENCE_SECONDS = 1.0


class ProcessPool(ProcessPoolExecutor):
    def __init__(self, jobs: int, start_method: str) -> None:
        super().__init__(jobs, multiprocessing.get_context(start_method), _prepare_worker)
        self._watcher: threading.Thread | None = None

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        # Workers start in here. A signal would leave half a pool, or be lost in a hook of `fork`.
        # Blocking shields the workers, but not us: another thread may take the signal. So we defer it too.
        with interrupts_deferred(), interrupts_blocked():
            future = super().submit(_run_and_collect, fn, *args, **kwargs)
            if self._watcher is None:
                parts = (self._executor_manager_thread, self._processes, self._result_queue)
                self._watcher = threading.Thread(target=_see_to_the_end, args=parts, daemon=True)
                self._watcher.start()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        # Told to wait, Python would close the pipe of results, which is the watcher's to close.
        super().shutdown(wait=False, cancel_futures=cancel_futures)
        if wait and self._watcher is not None:
            self._watcher.join()


def _see_to_the_end(manager: threading.Thread, workers: Mapping[int, BaseProcess], results: Any) -> None:
    """If a worker dies while it sends a result, Python's manager thread waits for the rest for ever.

    Only the end of the pipe frees it, and that comes once no process can write there.
    """
    while not wait([worker.sentinel for worker in list(workers.values())], _PATIENCE_SECONDS):
        pass  # spawned workers start one by one, so the list may have grown
    manager.join(_PATIENCE_SECONDS)
    while manager.is_alive():
        for worker in list(workers.values()):
            worker.kill()
        results._writer.close()
        manager.join(_PATIENCE_SECONDS)
    results.close()


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a fork has the parent's handler
    unblock_interrupts()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # A task makes millions of small objects and few cycles, and the parent's are best left untouched.
    gc.freeze()
    gc.set_threshold(1_000_000)


def _run_and_collect(function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    """Between tasks little is alive, so that is when collecting is cheapest."""
    result = function(*args, **kwargs)
    gc.collect(0)
    return result


def _exit_with_parent() -> None:
    """Else the workers of a parent that was killed wait for ever, and hold its pipes open."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
