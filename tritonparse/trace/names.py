"""What a trace file's name says about the process that wrote it."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

TRACE_PREFIX = "dedicated_log_triton_trace_"

_ENDINGS = re.compile(r"(?:\.(?:bin|ndjson|jsonl?|txt|log|clp|gz|gzip|zstd?|xz|bz2)){1,4}$", re.IGNORECASE)
_COPY_MARK = re.compile(r"(?: ?\(\d+\)| - Copy| copy(?: \d+)?)$")  # as browsers and file managers add
# The user's name comes first and may hold underscores, so the fields are read from the right.
_FIELDS = re.compile(
    r"(?:_rank_(?P<rank>\d{1,9}|none))?(?:_pid_(?P<pid>\d{1,18}))?(?:_host_(?P<host>[A-Za-z0-9-]*))?_?$"
)
_RANK_FOLDER = re.compile(r"rank_(\d{1,9})")
_GRAPH_FILE = re.compile(r"f(\d+|None)_fc(\d+|None)_a(\d+|None)_cai(\d+|-)")


@dataclass(frozen=True)
class FileName:
    stem: str  # without endings, and without the `_mapped` of a parsed file
    rank: int | None = None
    pid: int | None = None
    host: str | None = None
    parsed: bool = False  # named as `parse` names its output


def split_name(name: str) -> FileName:
    """Read a relative path with forward slashes. Without a rank in the name, a `rank_N` folder gives it."""
    path = PurePosixPath(name)
    stem = _COPY_MARK.sub("", _ENDINGS.sub("", path.name[-255:]))
    parsed = stem.endswith("_mapped") or _GRAPH_FILE.fullmatch(stem) is not None
    stem = stem.removesuffix("_mapped")
    fields = _FIELDS.search(stem)
    assert fields is not None  # every part of the pattern is optional
    rank = fields["rank"]
    if rank is None or parsed:
        folder = _RANK_FOLDER.fullmatch(path.parent.name)
        rank = folder[1] if folder else rank
    return FileName(
        stem=stem,
        rank=None if rank in (None, "none") else int(rank),
        pid=int(fields["pid"]) if fields["pid"] else None,
        host=fields["host"] or None,
        parsed=parsed,
    )
