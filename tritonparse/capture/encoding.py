"""Python values as strict JSON, and the bounded memory of what has been encoded."""

import dataclasses
import functools
import json
import math
import time
from collections.abc import Mapping
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")

_MEMO_ENTRIES = 8192
_to_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def encode(value: object) -> bytes:
    return _to_json(plain(value)).encode()


def members(fields: Mapping[str, object]) -> bytes:
    """The fields without their braces, each after a comma: a piece to put into an open object."""
    return b"," + encode(fields)[1:-1] if fields else b""


@functools.lru_cache(1)
def line_ending(millisecond: int) -> bytes:
    """The time of an event, and its closing brace. Every ending has the same length."""
    return b'%b.%03dZ"}\n' % (_timestamp(millisecond // 1000), millisecond % 1000)


@functools.lru_cache(1)
def _timestamp(second: int) -> bytes:
    return time.strftime(',"timestamp":"%Y-%m-%dT%H:%M:%S', time.gmtime(second)).encode()


def plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(float(value))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if is_constexpr(value):
        return plain(value.value)
    if is_jit_function(value):
        return qualified_name(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "data_ptr"):  # to print a tensor would read the GPU's memory
        return f"<{type(value).__name__}>"
    return str(value)


def is_constexpr(value: object) -> bool:
    return type(value).__name__ == "constexpr" and hasattr(value, "value")


def is_jit_function(value: object) -> bool:
    return any(base.__name__ in ("JITFunction", "JITCallable") for base in type(value).__mro__)


def qualified_name(function: Any) -> str:
    return f"{function.__module__}:{getattr(function.fn, '__qualname__', function.__name__)}"


def remember(memo: dict[K, V], key: K, value: V) -> V:
    """Store `value`. A full memo starts afresh, which keeps memory flat whatever the program does."""
    if len(memo) >= _MEMO_ENTRIES:
        memo.clear()
    memo[key] = value
    return value
