"""Triton's own route: compiling, loading and launching a `CompiledKernel`."""

import sys
from types import ModuleType
from typing import Any

from tritonparse.capture.compiled import Compiled
from tritonparse.capture.failures import failed_compilation
from tritonparse.capture.guard import guarded
from tritonparse.capture.hooks.compile_ids import current_pt_info
from tritonparse.capture.patches import Function, Patches
from tritonparse.capture.recorder import Recorder

_INDUCTOR_RUNTIME = "torch._inductor.runtime.triton_heuristics"


def install(patches: Patches, recorder: Recorder) -> None:
    patches.when_imported("triton", lambda triton: _JitHooks(recorder).install(patches, triton))


def inductor_autotuner() -> Any:
    """The `CachingAutotuner` on whose behalf this thread is compiling or loading, if any."""
    frame = sys._getframe()
    while frame := frame.f_back:  # type: ignore[assignment]
        if frame.f_globals.get("__name__") == _INDUCTOR_RUNTIME:
            owner = frame.f_locals.get("self")
            if isinstance(owner, frame.f_globals["CachingAutotuner"]):
                return owner
    return None


class _JitHooks:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def install(self, patches: Patches, triton: ModuleType) -> None:
        compilation = triton.knobs.compilation
        patches.replace(compilation, "listener", self._listener(compilation.listener))
        patches.wrap(triton.compiler.CompiledKernel, "_init_handles", self._loading)
        patches.wrap(triton.compiler.CompiledKernel, "launch_metadata", self._launching)
        patches.wrap(triton, "compile", self._compiling)
        # Each JITFunction has its own reference to `compile`, so failures are caught in its caller.
        if not patches.wrap(triton.JITFunction, "_do_compile", self._compiling):
            patches.wrap(triton.JITFunction, "run", self._compiling)

    def _listener(self, previous: Function | None) -> Function:
        def listener(**event: Any) -> None:
            self._compiled(event)
            if previous is not None:
                previous(**event)

        return listener

    @guarded("record a compilation")
    def _compiled(self, event: dict[str, Any]) -> None:
        compiled = Compiled.from_source(event["src"], event["metadata"], event["metadata_group"])
        compiled.cache_hit, compiled.times = event["cache_hit"], event["times"]
        if inductor_autotuner() is None:
            compiled.pt_info = current_pt_info()
            self._recorder.compilation(compiled)
        else:  # recorded once it is loaded, which is in the user's process and in its graph's context
            self._recorder.unclaimed[compiled.hash] = compiled.cache_hit, compiled.times

    def _compiling(self, original: Function) -> Function:
        def compile_kernel(*args: Any, **kwargs: Any) -> Any:
            try:
                return original(*args, **kwargs)
            except Exception as error:
                self._compile_failed(error)
                raise

        return compile_kernel

    @guarded("record a failed compilation")
    def _compile_failed(self, error: Exception) -> None:
        if compiled := failed_compilation(error):
            compiled.pt_info = current_pt_info()
            self._recorder.failure(error, compiled)

    def _loading(self, original: Function) -> Function:
        def init_handles(kernel: Any) -> None:
            if kernel.module is not None:  # Triton asks at every launch
                return
            try:
                original(kernel)
            except Exception as error:
                self._load_ended(kernel, error)
                raise
            self._load_ended(kernel, None)

        return init_handles

    @guarded("record the loading of a kernel")
    def _load_ended(self, kernel: Any, error: Exception | None) -> None:
        if inductor_autotuner() is not None:
            return
        if error is None:
            self._recorder.loaded(kernel, Compiled.from_kernel)
        else:
            self._recorder.load_failed(error, Compiled.from_kernel(kernel))

    def _launching(self, original: Function) -> Function:
        launch, find = self._recorder.launch, Compiled.from_kernel
        traced_by_inductor = self._recorder.inductor_hashes

        def launch_metadata(kernel: Any, grid: Any, stream: Any, *args: Any) -> Any:
            result = original(kernel, grid, stream, *args)
            if kernel.hash not in traced_by_inductor:
                if kernel.module is None:
                    kernel._init_handles()  # Triton 3.4 would do so next, and it may raise OutOfResources
                launch(kernel, find, grid, stream, args)
            return result

        return launch_metadata
