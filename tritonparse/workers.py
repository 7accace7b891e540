"""Mapping a pure function over worker processes, in order, with a progress bar on a terminal."""

import multiprocessing
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from pathlib import Path
from types import TracebackType
from typing import TypeVar

from tritonparse.errors import WorkerError
from tritonparse.process_pool import ProcessPool

Task = TypeVar("Task")
Result = TypeVar("Result")

# Each worker holds one variant at a time, so memory grows with their number. More must be asked for.
DEFAULT_JOB_LIMIT = 8


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, DEFAULT_JOB_LIMIT)


class Workers:
    """Runs tasks on `executor` if one is given, else on a pool of its own that starts when first needed."""

    def __init__(self, jobs: int | None = None, *, executor: Executor | None = None, progress: bool = False):
        self.jobs = jobs if jobs and jobs > 0 else default_jobs()
        self.shared_folder: Path | None = None  # for temporary files, where workers are on other machines
        self._executor = executor
        self._owns_executor = executor is None
        self._progress = progress and sys.stderr is not None and sys.stderr.isatty()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._owns_executor and self._executor is not None:
            self._executor.shutdown(cancel_futures=True)
            self._executor = None

    def map(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str, ahead: int = 4
    ) -> Iterator[Result]:
        """Results in the order of `tasks`. At most `ahead` for each worker are held at once."""
        inline = self._owns_executor and (self.jobs == 1 or len(tasks) < 2)
        results = map(function, tasks) if inline else self._distribute(function, tasks, ahead)
        if not self._progress:
            return results
        from tqdm import tqdm

        return iter(tqdm(results, desc=label, total=len(tasks), delay=0.5, leave=False, unit=""))

    def _distribute(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], ahead: int
    ) -> Iterator[Result]:
        if self._executor is None:
            self._executor = _start_pool(self.jobs)
        running: deque[Future[Result]] = deque()
        try:
            for task in tasks:
                running.append(self._executor.submit(function, task))
                if len(running) >= ahead * self.jobs:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except BrokenExecutor as error:
            raise WorkerError("a worker process died, perhaps out of memory; try --jobs 1") from error


def _start_pool(jobs: int) -> Executor:
    if sys.platform == "linux" and _is_safe_to_fork() and not multiprocessing.current_process().daemon:
        return ProcessPool(jobs, "fork")
    if _is_our_command():
        return ProcessPool(jobs, "spawn")
    # A spawned worker would run the caller's script again, and few scripts guard against that.
    return ThreadPoolExecutor(jobs)


def _is_safe_to_fork() -> bool:
    """Workers never touch a GPU, so only another thread's locks could hurt them. Daemon threads idle."""
    return all(thread.daemon or thread is threading.current_thread() for thread in threading.enumerate())


def _is_our_command() -> bool:
    command = getattr(sys.modules.get("tritonparse.cli"), "main", None)
    return command is not None and getattr(sys.modules.get("__main__"), "main", None) is command
