"""The Python text behind a kernel: its own function, and every other that its IR points into."""

import ast
import functools
import inspect
import linecache
import os
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from types import CodeType, ModuleType
from typing import Any

from tritonparse.capture.encoding import is_constexpr, is_jit_function
from tritonparse.capture.settings import Settings
from tritonparse.trace.escapes import unescape

_LOCATION = re.compile(r'"([^"\n]+)":(\d+):\d+')
_DEFINITION = re.compile(r"^([ \t]*)def\s+\w+\s*\(", re.MULTILINE)
_LIBRARY_FILE = re.compile(r".*/(triton|torch)/(.+\.py)")


@dataclass(frozen=True)
class Excerpt:
    file_path: str
    start_line: int
    end_line: int
    code: str
    patched: bool = False  # the program changed this text before compiling it, so the file holds another
    path_in_ir: str | None = None  # if cached IR was compiled from a copy elsewhere

    def fields(self) -> dict[str, object]:
        """As the trace has it."""
        return {name: value for name, value in vars(self).items() if value is not False and value is not None}

    def covers(self, line: int) -> bool:
        return self.start_line <= line <= self.end_line


def function_excerpt(function: Any, file_path: str | None = None) -> Excerpt:
    """A JIT function as it is compiled, with its decorators.

    One from Inductor's workers has lost its file: pass that.
    """
    path = function.fn.__code__.co_filename if function.fn is not None else file_path or ""
    lines, start = getattr(function, "raw_src", None), function.starting_line_number
    if lines is None:  # Triton 3.4 keeps no copy
        lines = inspect.getblock(linecache.getlines(path)[start - 1 :])
    written = "".join(lines)
    definition = _DEFINITION.search(written)
    decorators, indent = (written[: definition.start()], definition[1]) if definition else ("", "")
    patched = not textwrap.dedent(written).endswith(function.src) or definition is None
    code = decorators + textwrap.indent(function.src, indent) if patched else written
    return Excerpt(path, start, start + len(code.splitlines()) - 1, code, patched)


def python_source(kernel: Excerpt, settings: Settings) -> dict[str, object]:
    lines = linecache.getlines(kernel.file_path) if settings.full_source else []
    text = "".join(lines)
    if not text or len(text.encode()) > settings.max_source_bytes or kernel.code not in text:
        return kernel.fields()
    whole = Excerpt(kernel.file_path, 1, len(lines), text)
    return whole.fields() | {"function_start_line": kernel.start_line, "function_end_line": kernel.end_line}


def other_sources(kernel: Excerpt, roots: Iterable[Any], mlir: Iterable[str]) -> list[Excerpt]:
    """The functions other than `kernel` that `mlir` points into, and `kernel` too if it has moved.

    `roots` are the live kernel and its constants. What is reached from them is the text that was compiled;
    a file may have changed since, and cached IR may name a copy that was compiled somewhere else.
    """
    escaped = {place for text in mlir for place in _LOCATION.findall(text)}
    places = sorted((os.fsdecode(unescape(path, is_assembly=False)), int(line)) for path, line in escaped)
    paths = {path for path, _ in places}
    live = [kernel, *map(function_excerpt, _reachable(roots))]
    moved = [excerpt for excerpt in live if excerpt.file_path not in paths]
    found = [kernel]
    for path, line in places:
        if line and not _covering(found, path, line):
            excerpt = _covering(live, path, line) or _in_library(path, line)
            excerpt = excerpt or _in_moved_copy(moved, path, line) or function_around(path, line)
            if excerpt:
                has_moved = excerpt.file_path not in ("", path)
                found.append(
                    replace(excerpt, path_in_ir=path) if has_moved else replace(excerpt, file_path=path)
                )
    return found[1:]


def is_library_file(path: str) -> bool:
    return _LIBRARY_FILE.fullmatch(path) is not None


def _covering(excerpts: list[Excerpt], path: str, line: int) -> Excerpt | None:
    """`path` is as the IR names it."""
    return next((e for e in excerpts if (e.path_in_ir or e.file_path) == path and e.covers(line)), None)


def _in_moved_copy(moved: list[Excerpt], path: str, line: int) -> Excerpt | None:
    """Triton's cache key holds a function's text and first line, so a copy differs only in its path."""
    fitting = [excerpt for excerpt in moved if excerpt.covers(line)]
    namesakes = [e for e in fitting if os.path.basename(e.file_path) == os.path.basename(path)]
    renamed = [e for e in fitting if not is_library_file(e.file_path)]
    if namesakes:
        return namesakes[0]
    return renamed[0] if len({excerpt.file_path for excerpt in renamed}) == 1 else None


def _in_library(path: str, line: int) -> Excerpt | None:
    """A file of Triton or PyTorch, read from our own installation whichever one the IR names."""
    match = _LIBRARY_FILE.fullmatch(path)
    package = getattr(sys.modules.get(match[1]), "__file__", None) if match else None
    return (
        function_around(os.path.join(os.path.dirname(package), match[2]), line) if match and package else None
    )


def function_around(path: str, line: int) -> Excerpt | None:
    """The innermost function of a file that holds this line."""
    text = "".join(linecache.getlines(path)) if path.endswith(".py") else ""
    around = [(start, end) for start, end in _function_spans(text) if start <= line <= end]
    if not around:
        return None
    start, end = max(around)
    return Excerpt(path, start, end, "".join(linecache.getlines(path)[start - 1 : end]))


@functools.lru_cache(32)
def _function_spans(text: str) -> list[tuple[int, int]]:
    try:
        functions = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
    except SyntaxError:
        return []
    return [((f.decorator_list[0] if f.decorator_list else f).lineno, f.end_lineno or 0) for f in functions]


def _reachable(roots: Iterable[Any]) -> list[Any]:
    """The JIT functions among `roots`, and those that they name, at any depth."""
    found: dict[int, Any] = {}
    waiting = list(roots)
    while waiting:
        value = waiting.pop()
        if is_constexpr(value):
            waiting.append(value.value)
        elif isinstance(value, tuple | list):
            waiting += value
        elif is_jit_function(value) and value.fn is not None and id(value) not in found:
            found[id(value)] = value
            waiting += _values_named_by(value.fn)
    return list(found.values())


def _values_named_by(function: Any) -> Iterator[Any]:
    names = _names(function.__code__)
    waiting = [function.__globals__[name] for name in names if name in function.__globals__]
    waiting += inspect.getclosurevars(function).nonlocals.values()
    opened = set()
    while waiting:
        value = waiting.pop()
        if not isinstance(value, ModuleType | type):
            yield value
        elif id(value) not in opened:
            opened.add(id(value))
            waiting += [vars(value)[name] for name in names if name in vars(value)]


def _names(code: CodeType) -> list[str]:
    inner = [name for const in code.co_consts if isinstance(const, CodeType) for name in _names(const)]
    return [*code.co_names, *inner]
