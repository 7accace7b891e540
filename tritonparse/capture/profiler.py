"""`run --time`: PyTorch's profiler, on the GPU's work only, from the start of CUDA to the process's end.

It is driven below `torch.profiler`, which would make Inductor take slower routes. A process has room for
one profiler, so ours steps aside while the program runs its own.
"""

import atexit
import contextlib
import os
import sys
import threading
import time
from types import ModuleType
from typing import Any

from tritonparse.capture.guard import guarded, warn_once
from tritonparse.capture.patches import Function, Patches
from tritonparse.capture.profile_files import ProfileFiles, Span
from tritonparse.capture.recorder import Recorder

# The profiler keeps its records in memory until it stops, so it is stopped and saved this often.
PART_EVENTS = 20_000
PART_SECONDS = 10.0
_DRAIN_SECONDS = 10.0


class GpuProfiler:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._files = ProfileFiles(recorder.settings.folder)
        self._patches = Patches()
        self._lock = threading.RLock()
        self._session: _Session | None = None
        self._pid: int | None = None  # of the process in which CUDA has started
        self._program_profiles = False
        self._events = 0
        self._deadline = 0.0
        self._benchmarks: list[Span] = []
        self._benchmarking = 0

    def install(self) -> None:
        patches, writer = self._patches, self._recorder.writer
        os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it prints two lines for every part
        # Not sooner: CUDA that has started cannot be forked, and most helper processes never use it.
        patches.when_imported("torch", lambda torch: torch.cuda._lazy_call(self._cuda_started))
        patches.when_imported("torch.autograd.profiler", self._make_room)
        patches.when_imported("torch.autograd.profiler_legacy", self._make_room)
        patches.when_imported("torch._inductor.runtime.benchmarking", self._watch_benchmarks)
        patches.replace(writer, "write", self._ticking(writer.write))

    @guarded("start the GPU profiler")
    def _cuda_started(self) -> None:
        if "triton.profiler" in sys.modules:
            warn_once("proton", "--time is off in this process: Proton needs the GPU's profiler for itself")
            return
        self._pid = os.getpid()
        atexit.register(self._finish)
        self._patches.wrap(os, "_exit", self._exiting)  # how a forked worker ends
        self._begin_part()

    def _begin_part(self) -> None:
        with self._lock:
            self._events, self._deadline = 0, time.monotonic() + PART_SECONDS
            if self._session is None and self._pid == os.getpid() and not self._program_profiles:
                self._pid = None  # so that a failure is not repeated
                self._session, self._pid = _Session(sys.modules["torch"]), os.getpid()

    @guarded("save the GPU profile")
    def _end_part(self) -> None:
        if self._pid != os.getpid():
            return
        with self._lock:
            if self._session is not None and self._session.can_stop():
                session, self._session = self._session, None
                benchmarks, self._benchmarks = self._benchmarks, []
                self._files.save(session.stop(), benchmarks)

    def _finish(self) -> None:
        self._end_part()
        self._pid = None

    def _ticking(self, write: Function) -> Function:
        """A launch is written just before it is made, which is the moment to begin a new part."""

        def tick_and_write(*args: Any, **kwargs: Any) -> None:
            self._events += 1
            due = self._session is None or self._events > PART_EVENTS or time.monotonic() > self._deadline
            if due and self._pid and not self._program_profiles:
                self._next_part()
            write(*args, **kwargs)

        return tick_and_write

    @guarded("go on with the GPU profile")
    def _next_part(self) -> None:
        recorder = self._recorder
        if self._pid != os.getpid() or self._benchmarking or recorder.tuning.trial or recorder.captures:
            return
        if not sys.modules["torch"].cuda.is_current_stream_capturing():
            self._end_part()
            self._begin_part()

    def _exiting(self, original: Function) -> Function:
        def exit_now(status: int) -> None:
            try:
                self._finish()
            finally:
                original(status)

        return exit_now

    def _make_room(self, module: ModuleType) -> None:
        for name in ("_prepare_profiler", "_enable_profiler", "_enable_profiler_legacy"):
            self._patches.wrap(module, name, self._stepping_aside)
        for name in ("_disable_profiler", "_disable_profiler_legacy"):
            self._patches.wrap(module, name, self._coming_back)

    def _stepping_aside(self, original: Function) -> Function:
        def start(*args: Any, **kwargs: Any) -> Any:
            self._program_profiles = True
            self._end_part()
            return original(*args, **kwargs)

        return start

    def _coming_back(self, original: Function) -> Function:
        def stop(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            self._program_profiles = False
            if self._pid and not self._benchmarking and self._recorder.tuning.trial is None:
                guarded("read the program's own profile")(self._files.save_borrowed)(result)
            return result

        return stop

    def _watch_benchmarks(self, benchmarking: ModuleType) -> None:
        """Inductor times cuBLAS too, and flushes the cache in between. None of that is the program's work."""
        for owner in set(filter(lambda value: isinstance(value, type), vars(benchmarking).values())):
            if "benchmark_gpu" in vars(owner):
                self._patches.wrap(owner, "benchmark_gpu", self._noting_span)

    def _noting_span(self, original: Function) -> Function:
        def benchmark_gpu(*args: Any, **kwargs: Any) -> Any:
            start = time.time_ns()
            self._benchmarking += 1
            try:
                return original(*args, **kwargs)
            finally:
                self._benchmarking -= 1
                self._benchmarks.append(Span(start, time.time_ns()))

        return benchmark_gpu


class _Session:
    """The profiler while it runs."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._owner: int | None = None
        try:
            options = torch._C._profiler._ExperimentalConfig(profile_all_threads=True)
        except TypeError:  # before PyTorch 2.9, the profiler belongs to the thread that starts it
            options, self._owner = None, threading.get_ident()
        settings = torch.autograd.profiler.profile(
            use_device="cuda", use_cpu=False, use_kineto=True, experimental_config=options
        )
        torch.autograd._prepare_profiler(settings.config(), settings.kineto_activities)
        torch.autograd._enable_profiler(settings.config(), settings.kineto_activities)

    def can_stop(self) -> bool:
        return self._owner is None or (
            self._owner == threading.get_ident() and self._torch._C._current_graph_task_id() == -1
        )

    def stop(self) -> Any:
        with contextlib.suppress(Exception):  # after a fault on the GPU, what ran before it still counts
            self._drain()
        return self._torch.autograd._disable_profiler()

    def _drain(self) -> None:
        """Not `synchronize`: a kernel may be waiting for another rank, which in turn waits for us."""
        cuda, deadline = self._torch.cuda, time.monotonic() + _DRAIN_SECONDS
        for device in filter(self._torch._C._cuda_hasPrimaryContext, range(cuda.device_count())):
            while not cuda.current_stream(device).query() and time.monotonic() < deadline:
                time.sleep(0.001)
