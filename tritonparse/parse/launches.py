"""Launch events as a parsed file has them."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator

from msgspec.json import encode

from tritonparse.parse.fields import Fields, canonical, read_event, to_line
from tritonparse.parse.ledger import Entry

_ADDED_KEYS = ("launch_group_hash", "occurrence_id", "autotune_launch_type")
_UNGROUPED_KEYS = ("pid", "timestamp", "function")


def read_launches(entries: Iterable[Entry]) -> Iterator[tuple[Entry, Fields]]:
    """Each launch as the tracer wrote it."""
    for path, group in itertools.groupby(entries, lambda entry: entry.place.file.path):
        with path.open("rb", buffering=0) as file:
            for entry in group:
                file.seek(entry.place.offset)
                launch = read_event(file.read(entry.place.length))
                for key in _ADDED_KEYS:
                    launch.pop(key, None)
                yield entry, launch


def group_hash(launch: Fields) -> str:
    """Equal for launches that differ only in time and process."""
    members = (
        b"%s:%s" % (encode(key), canonical(bytes(launch[key])))
        for key in sorted(launch)
        if key not in _UNGROUPED_KEYS
    )
    return hashlib.sha256(b"{%s}" % b",".join(members)).hexdigest()[:16]


def launch_line(entry: Entry, launch: Fields, group: str) -> bytes:
    added = zip(_ADDED_KEYS, (group, entry.occurrence_id, entry.launch_type), strict=True)
    return to_line(launch | {key: value for key, value in added if value is not None})
