"""Keeping the tracer's own faults away from the traced program: each kind gives one warning."""

import functools
import logging
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Not `warnings.warn`, which a program may have turned into an exception.
log = logging.getLogger("tritonparse")
_warned: set[str] = set()


def warn_once(topic: str, message: str, error: BaseException | None = None) -> None:
    if topic not in _warned:
        _warned.add(topic)
        log.warning("tritonparse: %s", message, exc_info=error if log.isEnabledFor(logging.DEBUG) else None)


def warn_of(task: str, error: BaseException) -> None:
    warn_once(task, f"could not {task} ({type(error).__name__}: {error}); the program goes on", error)


def guarded(task: str) -> Callable[[Callable[P, T]], Callable[P, T | None]]:
    """Make a function return None where it would raise. `task` completes "could not ..."."""

    def decorate(function: Callable[P, T]) -> Callable[P, T | None]:
        @functools.wraps(function)
        def attempt(*args: P.args, **kwargs: P.kwargs) -> T | None:
            try:
                return function(*args, **kwargs)
            except Exception as error:
                warn_of(task, error)
                return None

        return attempt

    return decorate


def forget_warnings() -> None:
    _warned.clear()


def show_debug_messages() -> None:
    log.setLevel(logging.DEBUG)
    if not log.hasHandlers():
        log.addHandler(logging.StreamHandler())
