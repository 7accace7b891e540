"""Script templates, their placeholders, and the helper functions that scripts share."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

from tritonparse.assets import TEMPLATES
from tritonparse.reproducer.literals import indented
from tritonparse.reproducer.types import ReproducerError

BUILT_IN = ("example", "tritonbench")
_FOLDER = TEMPLATES / "reproducers"


class Helper(NamedTuple):
    imports: tuple[str, ...]
    code: str


def compile_only_template() -> str:
    return _built_in("compile_only")


def load_template(template: str) -> str:
    """A built-in template by name, or the user's own by path."""
    if template in BUILT_IN:
        return _built_in(template)
    if not (Path(template).is_file() or "/" in template or template.endswith(".py")):
        raise ReproducerError(
            f"there is no template {template!r}; choose {', '.join(BUILT_IN)} or a file's path"
        )
    try:
        return Path(template).read_text(encoding="utf-8")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise ReproducerError(f"cannot read the template {template}: {cause}") from None


def fill(code: str, placeholder: str, text: str) -> str:
    """Put `text` in the placeholder's stead. One that has a line to itself gives `text` its indentation."""
    pieces = code.split(placeholder)
    filled = pieces[0]
    for piece in pieces[1:]:
        start = filled.rfind("\n") + 1
        indent = filled[start:]
        if indent.strip():
            filled += text + piece
        else:
            filled = filled[:start] + (indented(text, indent) + piece if text else piece.removeprefix("\n"))
    return filled


@functools.cache
def helpers() -> dict[str, Helper]:
    parts = re.split(r"^## (.*)\n", _built_in("helpers"), flags=re.MULTILINE)[1:]
    heads = (head.split("; ") for head in parts[::2])
    return {
        head[0]: Helper(tuple(head[1:]), code.strip()) for head, code in zip(heads, parts[1::2], strict=True)
    }


@functools.cache
def _built_in(name: str) -> str:
    return (_FOLDER / f"{name}.py.in").read_text(encoding="utf-8")
