"""Typed events; finding, reading and indexing trace files."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tritonparse.trace.events import Argument, Compilation, Launch
    from tritonparse.trace.launches import LaunchShape
    from tritonparse.trace.model import Kernel, Trace, Variant
    from tritonparse.trace.opening import open_trace

__all__ = ["Argument", "Compilation", "Kernel", "Launch", "LaunchShape", "Trace", "Variant", "open_trace"]

_HOMES = {
    "Argument": "events",
    "Compilation": "events",
    "Launch": "events",
    "LaunchShape": "launches",
    "Kernel": "model",
    "Trace": "model",
    "Variant": "model",
    "open_trace": "opening",
}


def __getattr__(name: str) -> Any:
    """Late, so that the tracer can share a module of this package without loading the reader."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
