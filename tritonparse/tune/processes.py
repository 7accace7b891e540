"""The processes in which trials are compiled and run. A fault or a hang ends one, and another starts."""

import contextlib
import itertools
import math
import multiprocessing
import os
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from tritonparse.subprocesses import running
from tritonparse.tune.compiling import CompiledTrial
from tritonparse.tune.requests import Comparison, Original, Times, TrialError

_COMPILE_SECONDS = 40
_RUN_SECONDS = 10  # on a GPU, beside the time that so many launches of the original would take:
_RUN_LAUNCHES = 200
_POLL_SECONDS = 0.1
# They would trace a trial, or send it to the user's caches and dumps.
_NOT_INHERITED = (
    "TRITONPARSE_",
    "TRITON_TRACE",
    "TRITON_INTERPRET",
    "TRITON_CACHE_",
    "TRITON_REMOTE_CACHE_",
    "TRITON_KERNEL_",
    "TRITON_ALWAYS_COMPILE",
)


class OutOfTime(Exception):
    pass


class Deadline:
    def __init__(self, seconds: float, within: "Deadline | None" = None) -> None:
        self._end, self._outer = time.monotonic() + seconds, within

    @property
    def seconds_left(self) -> float:
        return min(self._end - time.monotonic(), self._outer.seconds_left if self._outer else math.inf)

    def end_now(self) -> None:
        self._end = -math.inf


class _Worker:
    """For one thread at a time."""

    def __init__(self, mode: str, target: str, folder: Path, deadline: Deadline) -> None:
        self._mode, self._target, self._folder, self._deadline = mode, target, folder, deadline
        self._stack = contextlib.ExitStack()
        self._connection: Connection | None = None
        self.is_ready = False

    def start(self) -> Connection:
        if self._connection is None:
            self._connection, theirs = multiprocessing.Pipe()
            self._stack.enter_context(self._connection)
            command = [
                sys.executable,
                "-m",
                "tritonparse.tune.worker",
                str(theirs.fileno()),
                self._mode,
                self._target,
            ]
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            with theirs:
                self._stack.enter_context(
                    running(
                        command,
                        cwd=self._folder,
                        env=self._environment(),
                        pass_fds=[theirs.fileno()],
                        **quiet,
                    )
                )
        return self._connection

    def _environment(self) -> dict[str, str]:
        variables = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        variables |= {
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            "TRITON_CACHE_DIR": str(self._folder / "cache"),
            "TMPDIR": str(self._folder),  # a process that is killed cannot clean up
        }
        if self._mode != "gpu":
            variables |= {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
        return variables

    def stop(self) -> None:
        self._stack.close()
        self._connection, self.is_ready = None, False

    def call(self, name: str, *arguments: object, seconds: float = math.inf) -> Any:
        if self._deadline.seconds_left <= 0:
            raise OutOfTime
        connection = self.start()
        try:
            if not self.is_ready:
                self._receive(connection, math.inf)
                self.is_ready = True
            connection.send((name, arguments))
            result, has_faulted = self._receive(connection, seconds)
        except (EOFError, OSError):
            self.stop()
            raise TrialError("its process crashed") from None
        if has_faulted:
            self.stop()
        if isinstance(result, TrialError):
            raise result
        return result

    def _receive(self, connection: Connection, seconds: float) -> Any:
        limit = Deadline(seconds, self._deadline)
        while not connection.poll(_POLL_SECONDS):
            if limit.seconds_left <= 0:
                self.stop()
                raise (
                    OutOfTime
                    if self._deadline.seconds_left <= 0
                    else TrialError(f"it did not end in {seconds:.0f} s")
                )
        return connection.recv()


class TrialProcesses:
    """Several processes compile, and one runs, so that nothing else is on the GPU while a trial is timed.

    `mode` is "gpu", "interpret", or "compile" if nothing is to run. Any method raises `OutOfTime` at the
    deadline, and `TrialError` if its trial fails.
    """

    def __init__(self, mode: str, target: str, folder: Path, compilers: int, deadline: Deadline) -> None:
        self.measures, self.compilers = mode == "gpu", compilers
        self._folder, self._numbers = folder, itertools.count()
        self._runner = _Worker(mode, target, folder, deadline)
        self._runner_lock = threading.Lock()
        self._workers = [_Worker("compile", target, folder, deadline) for _ in range(compilers)]
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        self._threads = ThreadPoolExecutor(compilers)
        self._run_seconds: dict[Path, float] = {}
        for worker in self._workers:
            self._idle.put(worker)
        for worker in [*self._workers, *([] if mode == "compile" else [self._runner])]:
            worker.start()

    def close(self) -> None:
        self._threads.shutdown()
        for worker in [self._runner, *self._workers]:
            worker.stop()

    def write(self, module: str) -> Path:
        path = self._folder / f"trial_{next(self._numbers)}.py"
        path.write_text(module, encoding="utf-8")
        return path

    def compile(self, modules: list[Path]) -> list[CompiledTrial | TrialError | OutOfTime]:
        """All at once, so each error is returned in the place of its result."""
        return list(self._threads.map(self._compile, modules))

    def _compile(self, module: Path) -> CompiledTrial | TrialError | OutOfTime:
        worker = self._idle.get()
        try:
            compiled: CompiledTrial = worker.call("compile_trial", module, seconds=_COMPILE_SECONDS)
            return compiled
        except (TrialError, OutOfTime) as error:
            return error
        finally:
            self._idle.put(worker)

    def load(self, original: Original, estimated_seconds: float | None) -> None:
        """Runs the original, to find out whether there are results to compare."""
        limit = _RUN_SECONDS + _RUN_LAUNCHES * (estimated_seconds or 0) if self.measures else math.inf
        self._run_seconds[original.module] = limit
        with self._runner_lock:
            self._runner.call("load", original, seconds=_COMPILE_SECONDS + limit)

    def unload(self, original: Original) -> None:
        with self._runner_lock, contextlib.suppress(TrialError, OutOfTime):
            if self._runner.is_ready:
                self._runner.call("unload", original)

    def compare(self, original: Original, trial: Path, changes_precision: bool) -> Comparison:
        comparison: Comparison = self._run("compare_trial", original, trial, changes_precision)
        return comparison

    def time(self, original: Original, trial: Path) -> list[Times]:
        times: list[Times] = self._run("time_trial", original, trial)
        return times

    def _run(self, name: str, original: Original, *arguments: object) -> Any:
        limit = self._run_seconds[original.module]
        with self._runner_lock:
            self._runner.call("load", original, seconds=_COMPILE_SECONDS + limit)  # again, after a fault
            return self._runner.call(name, original, *arguments, seconds=limit)
