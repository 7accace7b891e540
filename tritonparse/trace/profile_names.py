"""The names of the profiles that `run --time` leaves beside a trace."""

import re

_NAME = re.compile(r"gpu_profile_pid_(\d{1,18})_host_([A-Za-z0-9-]*)_part_\d+\.pt\.trace\.json(?:\.gz)?")


def profile_name(pid: int, host: str, part: int) -> str:
    host = re.sub(r"[^A-Za-z0-9-]", "-", host.partition(".")[0])
    return f"gpu_profile_pid_{pid}_host_{host}_part_{part:04}.pt.trace.json.gz"


def split_profile_name(name: str) -> tuple[int, str | None] | None:
    """The process and the host, as in the name of their trace. None for any other file."""
    found = _NAME.fullmatch(name)
    return (int(found[1]), found[2] or None) if found else None
