"""The filter of `--args-list`: `num_warps=4,x.shape[0]=32,x.dtype=torch.float32`."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tritonparse.errors import TraceError

_KEY = re.compile(r"[^\s.\[\]]+(?:\.[^\s.\[\]]+|\[-?\d{1,9}\])*")
_STEP = re.compile(r"\[(-?\d+)\]|([^.\[\]]+)")
_PLACES = ("compilation_metadata", "extracted_args", "extracted_inductor_args")  # where a key is sought
_WORDS = {"true": True, "false": False, "null": None}

MISSING: Any = object()


@dataclass(frozen=True)
class Condition:
    key: str
    wanted: str

    def find(self, launch: Mapping[str, Any]) -> Any:
        """The value under the key in a launch event, or MISSING."""
        steps = [name or int(index) for index, name in _STEP.findall(self.key)]
        for place in (*map(launch.get, _PLACES), {"grid": launch.get("grid")}):
            if (found := _follow(place, steps)) is not MISSING:
                return found.get("value", found.get("repr", found)) if isinstance(found, dict) else found
        return MISSING

    def accepts(self, found: Any) -> bool:
        if isinstance(found, str) and self.wanted in (found, found.removeprefix("torch.")):
            return True
        return found is not MISSING and bool(found == _read_value(self.wanted))


def read_filter(text: str) -> list[Condition]:
    conditions = []
    for part in filter(str.strip, _split(text)):
        key, _, wanted = (side.strip() for side in part.partition("="))
        if not wanted or not _KEY.fullmatch(key):
            raise TraceError(
                f"{part.strip()!r} is no filter; write key=value, as in num_warps=4,x.shape[0]=32"
            )
        conditions.append(Condition(key, wanted))
    return conditions


def _split(text: str) -> list[str]:
    """At the commas outside brackets."""
    parts, depth = [""], 0
    for letter in text:
        depth += (letter in "[(") - (letter in "])")
        if letter == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += letter
    return parts


def _follow(value: Any, steps: list[Any]) -> Any:
    for step in steps:
        if not isinstance(value, dict if isinstance(step, str) else list):
            return MISSING
        try:
            value = value[step]
        except LookupError:
            return MISSING
    return value


def _read_value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        value = ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return text
    return list(value) if isinstance(value, tuple) else value
