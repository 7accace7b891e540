"""One period of tracing: a recorder, and the hooks that feed it."""

import atexit
import os
import weakref
from types import ModuleType

from tritonparse.capture.guard import forget_warnings, guarded, log, show_debug_messages
from tritonparse.capture.hooks import autotuner, graphs, inductor, jit
from tritonparse.capture.patches import Patches
from tritonparse.capture.recorder import Recorder
from tritonparse.capture.settings import Settings, flag

_running: "weakref.WeakSet[Tracer]" = weakref.WeakSet()


class Tracer:
    """Traces from its creation until `stop`, or until the process ends. Several can run side by side."""

    def __init__(self, settings: Settings, hooks: bool = True) -> None:
        if flag("TRITONPARSE_DEBUG"):
            show_debug_messages()
        log.debug("tritonparse: tracing with %s", settings)
        self.settings = settings
        self.recorder = Recorder(settings)
        self.recorder.writer.make_folder()
        self._patches = Patches()
        _running.add(self)
        atexit.register(self.stop)
        if hooks and not self.recorder.writer.closed:
            for module in (jit, autotuner, inductor, graphs):
                module.install(self._patches, self.recorder)
            self._patches.when_imported("torch._dynamo.trace_rules", _hide_from_dynamo)
            self._patches.when_imported("multiprocessing.process", self._pass_on_to_children)

    def stop(self) -> None:
        atexit.unregister(self.stop)
        _running.discard(self)
        self._patches.undo()
        self.recorder.close()
        forget_warnings()

    def _pass_on_to_children(self, process: ModuleType) -> None:
        """`multiprocessing` sends this dict to each process that it spawns, and those to theirs."""
        inherited, key = process.current_process()._config, f"tritonparse {self.settings.folder}"
        inherited[key] = _Inheritance(self.settings)
        self._patches.on_undo(lambda: inherited.pop(key, None))


def running_tracers() -> list[Tracer]:
    return list(_running)


def stop_tracing_into(folder: str) -> None:
    """A folder has one file for each process, so one tracer."""
    for tracer in list(_running):
        if tracer.settings.folder == folder:
            tracer.stop()


class _Inheritance:
    """Starts a tracer in the process that unpickles it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def __reduce__(self) -> tuple[object, ...]:
        return _inherit, (self._settings,)


def _inherit(settings: Settings) -> _Inheritance:
    if all(tracer.settings.folder != settings.folder for tracer in _running):
        guarded("trace a child process")(Tracer)(settings)
    return _Inheritance(settings)


def _hide_from_dynamo(trace_rules: ModuleType) -> None:
    """After a graph break Dynamo compiles each function that it sees called. It must leave ours alone."""
    folder = os.path.dirname(__file__) + os.sep
    if folder not in trace_rules.SKIP_DIRS:
        trace_rules.add(__package__)


def _after_fork() -> None:
    for tracer in _running:
        tracer.recorder.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
