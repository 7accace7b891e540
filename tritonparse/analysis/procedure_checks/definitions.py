"""Procedures as a file defines them."""

import json
import os
import re
from typing import Literal

import msgspec

from tritonparse.analysis.procedure_checks.matching import find_pattern_error
from tritonparse.errors import TritonParseError

_LARGEST_FILE = 1 << 20


class Attribute(msgspec.Struct, frozen=True, omit_defaults=True):
    """A figure to show with a procedure, and how to get it from the TTGIR."""

    key: str
    label: str | None = None
    type: str | None = None  # "number" makes it an integer
    group: str | None = None
    source: Literal["module_attrs", "ir_content", "computed", None] = None
    extract_rule: Literal["regex", "count", "dot_shape", None] = None
    extract_pattern: str | None = None
    extract_group: int | None = None
    extract_field: Literal["tile_m", "tile_n", "tile_k", "input_dtype", "output_dtype", None] = None
    compute_rule: Literal["tile_size_bits", "pp_clusters", None] = None
    compute_from: tuple[str, ...] = ()

    @property
    def group_number(self) -> int:
        return 1 if self.extract_group is None else self.extract_group


class Procedure(msgspec.Struct, frozen=True):
    name: str
    pattern_checks: str
    heading: str = ""
    description: str = ""
    message: str = ""  # shown when it is detected
    attributes: tuple[Attribute, ...] = msgspec.field(default=(), name="display_attributes")

    @property
    def checks(self) -> tuple[str, ...]:
        """The lines that go to FileCheck. Any other is a comment."""
        lines = map(str.strip, self.pattern_checks.split("\n"))
        return tuple(line for line in lines if line.startswith("CHECK"))


class _File(msgspec.Struct):
    procedures: tuple[Procedure, ...]


def load_procedures(path: str | os.PathLike[str]) -> tuple[Procedure, ...]:
    """Read and test a file of procedure checks. Any fault in it raises TritonParseError."""
    try:
        procedures = msgspec.convert(_read_json(path), _File).procedures
    except msgspec.ValidationError as error:
        raise TritonParseError(f"{path}: not a file of procedure checks: {error}") from None
    names = set()
    for procedure in procedures:
        if fault := "its name is used twice" if procedure.name in names else _find_fault(procedure):
            raise TritonParseError(f"{path}, procedure {procedure.name!r}: {fault}")
        names.add(procedure.name)
    return procedures


def _read_json(path: str | os.PathLike[str]) -> object:
    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_FILE + 1)
        if len(data) > _LARGEST_FILE:
            raise TritonParseError(f"{path}: over 1 MiB, the limit for a file of procedure checks")
        # Through UTF-8 and back, so that half a surrogate pair is refused here and not when it is printed.
        return json.loads(json.dumps(json.loads(data), ensure_ascii=False).encode())
    except OSError as error:
        raise TritonParseError(f"{path}: cannot read the procedure checks: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise TritonParseError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise TritonParseError(f"{path}: not valid JSON") from None


def _find_fault(procedure: Procedure) -> str | None:
    if not procedure.checks:
        return "no line of pattern_checks starts with CHECK"
    for attribute in procedure.attributes:
        if fault := _find_attribute_fault(attribute):
            return f"attribute {attribute.key!r} {fault}"
    return find_pattern_error(procedure.checks)


def _find_attribute_fault(attribute: Attribute) -> str | None:
    if attribute.extract_rule == "dot_shape" and not attribute.extract_field:
        return "needs an extract_field"
    if attribute.extract_rule in ("regex", "count") and not attribute.extract_pattern:
        return "needs an extract_pattern"
    if attribute.extract_rule == "regex":
        try:
            groups = re.compile(attribute.extract_pattern or "").groups
        except (re.error, OverflowError, RecursionError) as error:
            return f"has a bad regular expression: {error}"
        if not 0 <= attribute.group_number <= groups:
            return f"asks for group {attribute.group_number}, which its extract_pattern lacks"
    return None
