"""Computing a launch with Triton's interpreter, in a process that also compiles.

The interpreter expects to own the process: it overwrites `triton.language` and leaves it so.
"""

import contextlib
import functools
import inspect
import sys
import threading
import types
from collections.abc import Iterator, Sequence
from typing import Any

_lock = threading.RLock()


def run(src: Any, grid: tuple[int, int, int], arguments: Sequence[Any]) -> None:
    """Run the kernel that `src` was compiled from. `arguments` follow its parameters, constexprs included."""
    if not hasattr(src, "fn") or getattr(src.fn, "is_gluon", lambda: False)():
        raise NotImplementedError("it is not written in Triton's Python language")
    torch = sys.modules.get("torch")
    plain_torch = torch._C.DisableTorchFunction() if torch else contextlib.nullcontext()
    with _lock, _interpreted_language(), plain_torch:
        by_name = dict(zip(src.fn.arg_names, arguments, strict=True))
        by_name |= {
            name: _flag(by_name[name]) for name, kind in src.signature.items() if kind in ("i1", "u1")
        }
        _interpreted(src.fn.fn).run(grid=grid, warmup=False, **by_name)


def _flag(value: object) -> Any:
    """Left to convert a bool itself, the interpreter of Triton 3.6 fails."""
    import numpy
    import triton.language as tl
    from triton.runtime.interpreter import TensorHandle

    return tl.tensor(TensorHandle(numpy.array([value], dtype=bool), tl.int1), tl.int1)


@functools.cache
def _interpreted(function: types.FunctionType) -> Any:
    from triton.runtime.interpreter import InterpretedFunction

    # It compiles the source anew, which loses the closure, and adds its own names to the globals.
    scope = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    copy.__annotations__, copy.__kwdefaults__ = function.__annotations__, function.__kwdefaults__
    return InterpretedFunction(copy)


@contextlib.contextmanager
def _interpreted_language() -> Iterator[None]:
    import triton.language as tl
    from triton.runtime.jit import JITFunction

    owners = [tl, tl.core, tl.math, tl.tensor, tl.dtype, tl.core.tensor_descriptor_base, JITFunction]
    saved = [(owner, dict(vars(owner))) for owner in owners]
    # Helpers, such as `tl.sum` and its method form `x.sum()`, were decorated for the compiler.
    JITFunction.__call__ = lambda self, *args, **kwargs: _interpreted(self.fn)(*args, **kwargs)
    JITFunction.__get__ = lambda self, obj, _=None: self if obj is None else functools.partial(self, obj)
    try:
        yield
    finally:
        for owner, before in saved:
            _restore(owner, before)


def _restore(owner: Any, before: dict[str, Any]) -> None:
    for name, value in list(vars(owner).items()):
        if name not in before:
            delattr(owner, name)
        elif value is not before[name]:
            setattr(owner, name, before[name])
