"""What we need to know of an assembly language."""

import enum
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple


class InstructionClass(str, enum.Enum):
    MATRIX = "matrix"
    FLOAT = "floating point"
    SPECIAL = "special functions"
    INTEGER = "integer and logic"
    CONVERSION = "conversion"
    MOVE = "moves"
    GLOBAL = "global memory"
    SHARED = "shared memory"
    LOCAL = "local memory"
    TENSOR_MEMORY = "tensor memory"
    CONSTANT = "parameters and constants"
    SHUFFLE = "between lanes"
    WAIT = "barriers and waits"
    CONTROL = "control flow"
    OTHER = "other"


Direction = Literal["load", "store", "atomic"]


class Transfer(NamedTuple):
    """What one instruction does with global memory."""

    direction: Direction
    width: int | None  # bytes for each thread; None for a copy of a whole tile
    asynchronous: bool = False  # it goes to or from shared memory, past the registers


@dataclass(frozen=True, eq=False)
class InstructionSet:
    stage: str
    patterns: dict[InstructionClass, str]  # for the start of an opcode; the first that matches wins
    transfer: Callable[[str, str], Transfer | None]  # from the opcode and the whole instruction
    branch: re.Pattern[str]  # its group is the label
    exit: re.Pattern[str]  # a whole instruction that ends the kernel, under no condition
    loop_comment: str = ""  # what stands beside every label in a loop
    spill_comment: str | None = None  # marks a spill whose opcode is one for global memory

    @functools.cached_property
    def classify(self) -> Callable[[str], InstructionClass]:
        pattern = re.compile("|".join(f"(?P<{kind.name}>{text})" for kind, text in self.patterns.items()))

        @functools.lru_cache(maxsize=4096)
        def classify(opcode: str) -> InstructionClass:
            match = pattern.match(opcode[:200])
            return InstructionClass[match.lastgroup] if match and match.lastgroup else InstructionClass.OTHER

        return classify
