"""What is noise in a line of each stage: numbers and names that move although the code does not."""

import functools
import re
from collections.abc import Collection
from dataclasses import dataclass

_SSA_NAME = r"%[\w$.#-]+"
_PTX_REGISTER = r"%(?:r[dsq]?|fd?|hh?|p)\d+"
# An assertion compiles in the path of its file.
_ASSERT_PATH = r"assertFile_\d+(?: = |\[).*"

_MLIR = rf"{_SSA_NAME}|\^bb\d+"
_NOISE = {
    "llir": rf'{_SSA_NAME}|%"[^"\n]*"|[#!]\d+|^[\w$.-]+:.*|{_ASSERT_PATH}|(?<=@assertFile_\d, i32 )\d+',
    "ptx": rf"{_PTX_REGISTER}|\$L__\w+|<\d+>| //.*|{_ASSERT_PATH}",
    "sass": r"^[0-9a-f]{4,} |\bU?[RPB]\d+(?:\.reuse)?|\.L_\w+|\bLBB\d+",
    "amdgcn": r"\b[vsa](?:\d+\b|\[\d+:\d+\])|\.L\w+| ;.*",
} | dict.fromkeys(("source", "ttir", "glir", "ttgir", "ttadapter", "bcmlir"), _MLIR)
_NOTHING = r"(?!)"


@dataclass(frozen=True)
class Noise:
    pattern: re.Pattern[str]
    words: re.Pattern[str]  # matches noise too; only its group is a word that counts
    values: re.Pattern[str] | None  # names that stand for one value each, unlike a machine's registers
    is_mlir: bool

    def erase(self, lines: list[str]) -> list[str]:
        """The lines without their noise and spaces. One pass over them all is several times faster."""
        return self.pattern.sub("", "\n".join(lines)).replace(" ", "").split("\n") if lines else []


def noise_of(stage: str, kernel_names: Collection[str] = ()) -> Noise:
    """If the kernel has several `kernel_names`, they are noise too."""
    return _noise(stage, tuple(sorted(set(kernel_names))) if len(set(kernel_names)) > 1 else ())


@functools.lru_cache(maxsize=64)
def _noise(stage: str, names: tuple[str, ...]) -> Noise:
    pattern = _NOISE.get(stage, _NOTHING)
    is_mlir = pattern == _MLIR
    values = _PTX_REGISTER if stage == "ptx" else _SSA_NAME if is_mlir or stage == "llir" else None
    for name in filter(str.isidentifier, names):
        pattern += rf"|(?<![\w.]){name}(?![\w.])|\b{name}(?=_param_)"
    return Noise(
        re.compile(pattern, re.MULTILINE),
        re.compile(rf"{pattern}|(\w+|[^\w\s])"),
        re.compile(values) if values else None,
        is_mlir,
    )


NO_NOISE = noise_of("")
