"""The caller's stack as encoded JSON. A stack seen before costs only the walk."""

import linecache
import os
import sys
from types import CodeType, FrameType

from tritonparse.capture.encoding import encode, remember

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Stacks:
    def __init__(self) -> None:
        # Keys hold the ids of code objects, which hash slowly. Values keep those objects, and so ids, alive.
        self._stacks: dict[tuple[int, ...], tuple[bytes, list[CodeType]]] = {}
        self._frames: dict[tuple[int, int], tuple[bytes, CodeType]] = {}

    def current(self, skip: int = 1) -> bytes:
        """The `stack` member of an event. Our frames are always left out; skipping them only saves time."""
        places: list[int] = []
        innermost = sys._getframe(skip)
        frame: FrameType | None = innermost
        while frame is not None:
            places.append(id(frame.f_code))
            places.append(frame.f_lasti)
            frame = frame.f_back
        key = tuple(places)
        return (self._stacks.get(key) or remember(self._stacks, key, self._encode(innermost)))[0]

    def _encode(self, frame: FrameType | None) -> tuple[bytes, list[CodeType]]:
        frames = []
        while frame is not None:
            key = (id(frame.f_code), frame.f_lasti)
            frames.append(self._frames.get(key) or remember(self._frames, key, _encode_frame(frame)))
            frame = frame.f_back
        listed = b",".join(text for text, _ in reversed(frames) if text)
        return b',"stack":[%b]' % listed, [code for _, code in frames]


def _encode_frame(frame: FrameType) -> tuple[bytes, CodeType]:
    code, line = frame.f_code, frame.f_lineno or 0
    if code.co_filename.startswith(_OUR_FOLDER):
        return b"", code
    text = linecache.getline(code.co_filename, line, frame.f_globals).strip()
    return encode({"line": line, "name": code.co_name, "filename": code.co_filename, "loc": text}), code
