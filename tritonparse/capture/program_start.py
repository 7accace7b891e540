"""The side of `tritonparse run` that lives in each process of the program."""

import contextlib
import functools
import json
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from tritonparse.capture.imports import when_imported
from tritonparse.capture.settings import read_settings
from tritonparse.capture.tracer import Tracer

VARIABLE = "TRITONPARSE_RUN"
SKIPPED_A_KERNEL = "skipped-a-kernel"
USED_TORCH_COMPILE = "used-torch-compile"


class Orders(NamedTuple):
    """What `run` tells the program's processes, through `VARIABLE`."""

    trace_folder: str
    notes_folder: str  # where they answer, each note an empty file
    target: str | None
    interpret: bool
    time: bool


def read_orders() -> Orders:
    return Orders(*json.loads(os.environ[VARIABLE]))


def start() -> None:
    orders = read_orders()
    if orders.target is not None:
        from tritonparse.capture import offline

        note = functools.cache(functools.partial(_leave_note, orders.notes_folder))
        offline.activate(orders.target, orders.interpret).on_skip = lambda: note(SKIPPED_A_KERNEL)
        when_imported("torch", lambda torch: _run_eagerly(torch, orders.notes_folder))
    start_tracer(orders)


def start_tracer(orders: Orders) -> None:
    # SASS is on unless a variable says otherwise.
    chosen = any(name in os.environ for name in ("TRITONPARSE_DUMP_SASS", "TRITONPARSE_DERIVED_ARTIFACTS"))
    # A tracer of our own: one that the program starts with `init` runs beside it, and stops without it.
    tracer = Tracer(read_settings(orders.trace_folder, launches=not _only_profiled(), sass=not chosen))
    # In a process that a test started. pytest adds the phase, as in " (call)".
    tracer.recorder.name_test(os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0])
    if orders.time:
        from tritonparse.capture.profiler import GpuProfiler

        GpuProfiler(tracer.recorder).install()


def _only_profiled() -> bool:
    return read_settings("").launches == "profiled"


def _leave_note(folder: str, name: str) -> bool:
    """True for the first process that leaves it."""
    with contextlib.suppress(OSError), open(os.path.join(folder, name), "x"):
        return True
    return False


def _run_eagerly(torch: ModuleType, notes_folder: str) -> None:
    """Inductor would write C++ for our CPU tensors. Without it, hand-written kernels are still reached."""
    compile_for_real: Callable[..., Any] = torch.compile

    @functools.wraps(compile_for_real)
    def compile_nothing(model: Any = None, **options: Any) -> Any:
        if options.get("backend") not in (None, "inductor"):
            return compile_for_real(model, **options)
        if not options.get("disable") and _leave_note(notes_folder, USED_TORCH_COMPILE):
            print(
                "Warning: torch.compile needs a GPU to generate its GPU kernels. Under --target that code "
                "runs eagerly, and the report has only the kernels written with @triton.jit.",
                file=sys.stderr,
            )
        return (lambda function: function) if model is None else model

    vars(torch)["compile"] = compile_nothing
