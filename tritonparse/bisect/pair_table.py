"""The CSV of Triton commits, each with the last LLVM commit that it builds with.

`compat-build` writes it, and `bisect --commits-csv` reads it.
"""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tritonparse.bisect import BisectError
from tritonparse.bisect.git import HASH, PIN_FILES, Repository, same_commit
from tritonparse.bisect.state import PIN_NAMES, Pin
from tritonparse.files import check_replaceable, read_text, replace_file

_MAX_BYTES = 1 << 20
_METADATA = re.compile(r"#\s*(\w+)\s*=\s*(.*)")
_QUOTED = re.compile(r'"[^"]*"')
_SPREADSHEET_NUMBER = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_COMMIT_WORDS = "commit|hash|sha|rev"
_SCHEMA = "1"
_KEYS = (
    "schema_version",
    "llvm_bump_commit",
    "old_llvm",
    "new_llvm",
    "final_bad_triton_commit",
    "final_bad_llvm",
)
_FIRST_LINE = re.compile(rb"\A# schema_version=")


class PairRow(NamedTuple):
    triton: str
    llvm: str  # a hash, perhaps a short one
    line: int  # from 1


@dataclass
class PairTable:
    rows: list[PairRow] = field(default_factory=list)  # oldest first
    metadata: dict[str, str] = field(default_factory=dict)  # from `# key=value` lines

    @property
    def pin(self) -> Pin | None:
        """The pin for which compat-build made the table. None for one that was written by hand."""
        if self.metadata.get("llvm_pin") == "amd":
            return "amd"
        return "core" if "llvm_bump_commit" in self.metadata else None


class _Columns(NamedTuple):
    triton: int
    llvm: int


def read_table(path: Path) -> PairTable:
    """Read a table, also as a spreadsheet saves it: with semicolons or tabs, and under a title.

    A header says which column is which. Without one, Triton's is the first and LLVM's the second.
    """
    table, columns = PairTable(), None
    for number, line in enumerate(read_text(path, "the commit table", _MAX_BYTES).splitlines(), 1):
        where = f"{path}, line {number}"
        cells = _split(line, where)
        if not any(cells):
            continue
        if not any(map(HASH.match, cells)) and (header := _read_header(cells, where)):
            columns = header
        elif cells[0].startswith("#"):
            if entry := _METADATA.match(cells[0]):
                table.metadata[entry[1]] = entry[2]
        else:
            triton, llvm = (cells[index] if index < len(cells) else "" for index in columns or (0, 1))
            if _SPREADSHEET_NUMBER.search(f"{triton},{llvm}"):
                raise BisectError(f"{where}: a spreadsheet has turned a hash into a number")
            if _is_pair(triton, llvm):
                table.rows.append(PairRow(triton, llvm.lower(), number))
            elif table.rows or columns or HASH.match(triton):  # any other line is a title
                raise BisectError(f"{where}: expected a Triton commit and an LLVM hash, found {line[:100]!r}")
    if not table.rows:
        raise BisectError(f"{path} has no rows of a Triton commit and an LLVM commit")
    return table


def _split(line: str, where: str) -> list[str]:
    unquoted = _QUOTED.sub("", line)
    separator = next((each for each in "\t;" if each in unquoted), ",")
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error as error:
        raise BisectError(f"{where}: {error}") from None
    return [cell.strip().strip("'") for cell in cells]


def _read_header(cells: list[str], where: str) -> _Columns | None:
    """The columns that this line names, or None if it is not a header."""
    names = [cell.lower() for cell in cells]
    triton, llvm = _columns_naming("triton", "llvm", names), _columns_naming("llvm", "triton", names)
    if triton and llvm:
        if names[0].startswith("# "):  # a comment, unless its cells are no more than names
            if not all(re.fullmatch(r"(# )?\w*", name) for name in names):
                return None
        elif len(triton) > 1 or len(llvm) > 1:
            raise BisectError(f"{where}: name one column triton_commit and one llvm_commit")
        return _Columns(triton[0], llvm[0])
    # In a header of two columns, one name settles both. "LLVM bump, March" is a title.
    if len(names) > 1 and names[1] and not any(names[2:]):
        for index, name in enumerate(names[:2]):
            if found := re.fullmatch(rf"(triton|llvm)([ _-]?({_COMMIT_WORDS})\w*)?", name):
                return _Columns(index, 1 - index) if found[1] == "triton" else _Columns(1 - index, index)
    return None


def _columns_naming(project: str, other: str, names: list[str]) -> list[int]:
    """Of `llvm_commit` and `llvm_date`, only the first. A name with both projects is that of the first."""
    found = [index for index, name in enumerate(names) if project in name.partition(other)[0]]
    return [index for index in found if re.search(_COMMIT_WORDS, names[index])] or found


def _is_pair(triton: str, llvm: str) -> bool:
    """Triton's commit may be a tag or a branch, but "March, 2026" is a title."""
    return bool(triton and HASH.match(llvm) and (HASH.match(triton) or len(llvm) >= 7))


def rows_between(rows: list[PairRow], good: str, bad: str) -> list[PairRow]:
    """From the first row with the good LLVM to the last with the bad, as far as those are listed."""
    start = next((index for index, row in enumerate(rows) if same_commit(row.llvm, good)), 0)
    end = max((index for index, row in enumerate(rows, 1) if same_commit(row.llvm, bad)), default=len(rows))
    return rows[start:end]


def check_destination(path: Path) -> None:
    check_replaceable(path, _FIRST_LINE, "pass another --output-csv")


def write_table(
    path: Path, bump: str, pin: Pin, old: str, new: str, pairs: Iterable[tuple[str, str]]
) -> None:
    metadata = dict(zip(_KEYS, (_SCHEMA, bump, old, new, bump, new), strict=True))
    if pin != "core":
        metadata["llvm_pin"] = pin
    lines = [f"# {key}={value}" for key, value in metadata.items()]
    lines += ["triton_commit,llvm_commit_last_compatible", *map(",".join, pairs), ""]
    check_destination(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, "\n".join(lines).encode())


def verify_table(path: Path, triton: Repository | None) -> PairTable:
    """Check a table's form, and with `triton` its commits and pins too. Nothing is built."""
    table = read_table(path)
    facts = table.metadata
    if missing := [key for key in _KEYS if not facts.get(key)]:
        raise BisectError(
            f"{path} lacks the `# key=value` lines for {', '.join(missing)}; "
            "only a table that compat-build wrote can be verified"
        )
    if facts["schema_version"] != _SCHEMA:
        raise BisectError(f"{path} has schema_version {facts['schema_version']!r}; only {_SCHEMA} is known")
    for key, other in (("final_bad_triton_commit", "llvm_bump_commit"), ("final_bad_llvm", "new_llvm")):
        if not same_commit(facts[key], facts[other]):
            raise BisectError(f"{path}: {key} differs from {other}")
    lines: dict[str, int] = {}
    for row in table.rows:
        where = f"{path}, line {row.line}"
        commit = triton.resolve(row.triton, where) if triton else row.triton
        if lines.setdefault(commit, row.line) != row.line:
            raise BisectError(f"{where}: the Triton commit of line {lines[commit]} is repeated")
    if triton is not None:
        bump = triton.resolve(facts["llvm_bump_commit"], f"{path}, llvm_bump_commit")
        _, old, new = read_bump(triton, bump, table.pin)
        for key, pinned in (("old_llvm", old), ("new_llvm", new)):
            if not same_commit(facts[key], pinned):
                raise BisectError(f"{path}: {key} is {facts[key]!r}, but the repository has {pinned}")
    return table


def read_bump(triton: Repository, bump: str, wanted: Pin | None) -> tuple[Pin, str, str]:
    """The pin that `bump` moves, with its old and new commit. The core pin comes first if both move."""
    for pin, (old, new) in triton.llvm_bumps(bump).items():
        if wanted in (None, pin):
            return pin, old, new
    if wanted:
        raise BisectError(f"{bump} does not move {PIN_NAMES[wanted]}")
    raise BisectError(f"{bump} is not an LLVM bump: it does not change the hash in {' or '.join(PIN_FILES)}")
