"""The CSV of Triton commits, each with the last LLVM commit that it builds with."""

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tritonparse.bisect.errors import BisectError
from tritonparse.bisect.git import HASH, same_commit

_MOST_BYTES = 1 << 20
_SEPARATORS = re.compile(r"[,;\t]")
_METADATA = re.compile(r"#\s*(\w+)\s*=\s*(.*)")
_SPREADSHEET_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)


class Row(NamedTuple):
    triton: str
    llvm: str  # a hash, perhaps a short one
    line: int  # from 1


@dataclass
class Table:
    rows: list[Row] = field(default_factory=list)  # oldest first
    metadata: dict[str, str] = field(default_factory=dict)  # from `# key=value` lines


def read_table(path: Path) -> Table:
    """Also as a spreadsheet saves it: in UTF-16, with semicolons or tabs, under a title."""
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise BisectError(f"{path} is larger than 1 MiB, which no list of commit pairs is")
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    lines = content.decode("utf-16" if is_wide else "utf-8-sig", "replace").splitlines()
    # Names of commits hold neither separators nor quotes, so this needs no dialect.
    records = [[cell.strip(" \"'") for cell in _SEPARATORS.split(line)] + [""] for line in lines]
    header = next((n for n, cells in enumerate(records, 1) if _is_header(cells)), 0)
    table = Table()
    for number, (line, cells) in enumerate(zip(lines, records, strict=True), 1):
        if cells[0].startswith("#"):
            if entry := _METADATA.match(cells[0]):
                table.metadata[entry[1]] = entry[2]
        elif not any(cells) or _is_header(cells):
            continue
        elif _SPREADSHEET_NUMBER.search(line):
            raise BisectError(f"{path}, line {number}: a spreadsheet has turned a hash into a number")
        elif _is_row(cells):
            table.rows.append(Row(cells[0], cells[1].lower(), number))
        elif table.rows or (header and number > header) or HASH.match(cells[0]):
            raise BisectError(
                f"{path}, line {number}: expected a Triton commit and an LLVM hash, found {line[:100]!r}"
            )
    if not table.rows:
        raise BisectError(f"{path} has no rows of a Triton commit and an LLVM commit")
    return table


def rows_between(rows: list[Row], good: str, bad: str) -> list[Row]:
    """From the first row with the good LLVM to the last with the bad, as far as those are listed."""
    start = next((index for index, row in enumerate(rows) if same_commit(row.llvm, good)), 0)
    end = max((index for index, row in enumerate(rows, 1) if same_commit(row.llvm, bad)), default=len(rows))
    return rows[start:end]


def _is_row(cells: list[str]) -> bool:
    """Triton's commit may be a tag or a branch, but "March, 2026" is a title."""
    return bool(cells[0] and HASH.match(cells[1]) and (HASH.match(cells[0]) or len(cells[1]) >= 7))


def _is_header(cells: list[str]) -> bool:
    return cells[0].lower().startswith("triton") and cells[1].lower().startswith("llvm")
