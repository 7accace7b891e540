"""Tracing a test suite from inside its runner. The processes that it starts are traced as under `run`."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from tritonparse.capture import program_start
from tritonparse.capture.offline import parse_target
from tritonparse.capture.program import has_trace, make_trace_folder, ordered_environment
from tritonparse.capture.program_start import SKIPPED_A_KERNEL, Orders
from tritonparse.capture.tracer import running_tracers, stop_tracing_into

_DEFAULT_FOLDER = "logs"


class Suite:
    """One process's part in tracing a suite."""

    def __init__(self, orders: Orders) -> None:
        self.orders = orders
        self.folder = Path(orders.trace_folder)

    def name_test(self, test: str | None) -> None:
        """The launches that follow are this test's, also in the suite's own traces."""
        if test and not _is_traced(self.orders):  # the suite's own `init()` took the folder, and has stopped
            program_start.start_tracer(self.orders)
        for tracer in running_tracers():
            tracer.recorder.name_test(test)

    def stop(self) -> None:
        stop_tracing_into(self.orders.trace_folder)

    @property
    def has_trace(self) -> bool:
        return has_trace(self.folder)

    @property
    def skipped_a_kernel(self) -> bool:
        return Path(self.orders.notes_folder, SKIPPED_A_KERNEL).exists()


def join_suite() -> Suite:
    """For a process that inherited its orders: a worker of xdist, or a runner under `tritonparse run`."""
    orders = program_start.read_orders()
    if not _is_traced(orders):
        program_start.start()
    suite = Suite(orders)
    suite.name_test(None)
    return suite


@contextlib.contextmanager
def lead_suite(target: str | None, interpret: bool, tell: Callable[[str], object]) -> Iterator[Suite]:
    """Trace this process and all that it starts. `tell` gets messages for the user."""
    target = parse_target(target).target if target else None
    wanted = Path(os.path.abspath(os.path.expanduser(os.environ.get("TRITON_TRACE") or _DEFAULT_FOLDER)))
    folder = make_trace_folder(wanted, tell)
    with tempfile.TemporaryDirectory(prefix="tritonparse-notes-") as notes:
        orders = Orders(str(folder), notes, target, interpret, time=False)
        with _environment(ordered_environment(orders)):
            suite = join_suite()
            try:
                yield suite
            finally:
                suite.stop()
                if folder != wanted:
                    with contextlib.suppress(OSError):
                        folder.rmdir()  # a numbered folder that stayed empty


def _is_traced(orders: Orders) -> bool:
    return any(tracer.settings.folder == orders.trace_folder for tracer in running_tracers())


@contextlib.contextmanager
def _environment(wanted: Mapping[str, str]) -> Iterator[None]:
    changed = [name for name in {*os.environ, *wanted} if os.environ.get(name) != wanted.get(name)]
    before = dict(os.environ)
    _copy_variables(changed, wanted)
    try:
        yield
    finally:
        _copy_variables(changed, before)


def _copy_variables(names: list[str], source: Mapping[str, str]) -> None:
    for name in names:
        if name in source:
            os.environ[name] = source[name]
        else:
            os.environ.pop(name, None)
