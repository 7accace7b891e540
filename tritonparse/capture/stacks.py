"""The caller's stack as encoded JSON, at a cost that does not grow with its depth.

A function's callers stand still for as long as it runs. So each frame is marked with the path that led to it,
and the next walk ends at the first mark. To hold on to the frames instead would keep their tensors alive.
"""

import inspect
import linecache
import os
import sys
from types import FrameType
from typing import Any

from tritonparse.capture.encoding import encode, remember

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Path:
    """A call, and through `caller` all that led to it."""

    __slots__ = ("caller", "code", "frame_text", "keeps_callers", "latest_callee", "offset", "stack_text")

    def __init__(self, caller: "_Path | None" = None, frame: FrameType | None = None) -> None:
        self.caller = caller
        self.code = frame and frame.f_code  # alive, so that its id stays its own
        self.offset = frame and frame.f_lasti
        self.latest_callee: _Path | None = None  # most calls repeat the last, which spares a look-up
        self.frame_text = _encode_frame(frame) if frame else b""
        self.keeps_callers = frame is not None and not frame.f_code.co_flags & _RESUMABLE
        self.stack_text = b""

    def __call__(self, *event: object) -> None:
        """A mark sits in `f_trace`, a frame's only free slot. As a trace function it does nothing."""

    def encode(self) -> bytes:
        texts = []
        path: _Path | None = self
        while path is not None:
            texts.append(path.frame_text)
            path = path.caller
        self.stack_text = b',"stack":[%b]' % b",".join(filter(None, reversed(texts)))
        return self.stack_text


_ROOT = _Path()
_paths: dict[tuple[_Path, int, int], _Path] = {}  # by caller, id of the code (it hashes slowly) and offset


def current_stack(skip: int = 1) -> bytes:
    """The `stack` member of an event. Our frames are always left out; skipping them only saves time."""
    frame: Any = sys._getframe(skip)
    unmarked = [frame]
    while type(path := frame.f_trace) is not _Path:
        if (frame := frame.f_back) is None:
            path = _ROOT
            break
        unmarked.append(frame)
    for frame in reversed(unmarked):
        caller, path = path, path.latest_callee
        if path is None or path.offset != frame.f_lasti or path.code is not frame.f_code:
            key = (caller, id(frame.f_code), frame.f_lasti)
            path = caller.latest_callee = _paths.get(key) or remember(_paths, key, _Path(caller, frame))
        if path.keeps_callers and frame.f_trace is None:  # a debugger's function stays where it is
            frame.f_trace = caller
    return path.stack_text or path.encode()


def _encode_frame(frame: FrameType) -> bytes:
    code, line = frame.f_code, frame.f_lineno or 0
    if code.co_filename.startswith(_OUR_FOLDER):
        return b""
    text = linecache.getline(code.co_filename, line, frame.f_globals).strip()
    return encode({"line": line, "name": code.co_name, "filename": code.co_filename, "loc": text})
