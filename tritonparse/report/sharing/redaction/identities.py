"""The names of users and hosts: learning them, and taking them out of text."""

import contextlib
import getpass
import mmap
import re
import socket
from pathlib import Path

from tritonparse.trace.names import TRACE_PREFIX

# These identify nobody, and code and prose are full of them. They go only from paths and `user@host`.
_COMMON = frozenset(
    """add admin amd and app aten block build code constexpr container core cpu cuda data debug default dev
    docker dot env exp float for gluon gpu grid guest hip home host int jit kernel kernels language lib load
    local localhost log main mask master max min model node none nvidia opt packages public python pytorch
    rank rocm root run runner runtime server shared site src store sum tensor test the tmp torch trace train
    triton ubuntu unknown user usr var work worker workspace""".split()  # noqa: SIM905
)
_SHORTEST = 3
_NAME = rb"([^/\\\s\"':;,()<>\[\]]{1,64}(?:\\u[0-9a-f]{4}[\w.-]{0,64}){0,32})"
_BEFORE_NAMES = (b"/home/", b"/Users/", rb"\\Users\\\\", b"/torchinductor_", b"/pytest-of-")
_IN_PATHS = [re.compile(start + _NAME) for start in _BEFORE_NAMES]
_TRACE_NAME = re.compile(
    rf"(?<={TRACE_PREFIX})([^/\s]+?)(?=_rank_|_pid_|_host_|_?_mapped|_?\.(?:bin|ndjson|clp))"
)
# A small number is what the redacted copy of a trace has for its host.
_HOST_FIELD = re.compile(r"(?<=_host_)(?!\d{1,4}[_.])[A-Za-z0-9-]+(?=[_.])")
_DOMAIN = r"(?:\.[\w-]+)"


class Identities:
    def __init__(self) -> None:
        self._stand_ins: dict[str, str] = {}  # by the name in lower case
        self._telling: re.Pattern[str] | None = None
        self._logins: re.Pattern[str] | None = None
        with contextlib.suppress(OSError, KeyError, ImportError):
            self.add(socket.gethostname().partition(".")[0], "host")
            self.add(getpass.getuser(), "user")

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._stand_ins

    def add(self, name: str, stand_in: str) -> None:
        if not name or name in self:
            return
        self._stand_ins[name.lower()] = stand_in
        names = sorted(self._stand_ins, key=len, reverse=True)
        every = "|".join(map(re.escape, names))
        self._logins = re.compile(rf"(?<![\w.-])(?:{every})@[\w-]+{_DOMAIN}*", re.IGNORECASE)
        if telling := [re.escape(name) for name in names if _is_telling(name)]:
            pattern = rf"(?<![a-z0-9])({'|'.join(telling)})(?![a-z])(?:{_DOMAIN}{{2,}}(?<!\.py)\b)?"
            self._telling = re.compile(pattern, re.IGNORECASE)

    def learn_from_name(self, text: str) -> None:
        """From the names of trace files and profiles, also where a message quotes them."""
        for pattern, stand_in in ((_TRACE_NAME, "user"), (_HOST_FIELD, "host")):
            for name in pattern.findall(text):
                self.add(name, stand_in)

    def learn_from_text(self, text: bytes | mmap.mmap) -> None:
        for pattern in _IN_PATHS:
            for name in sorted({found[1] for found in pattern.finditer(text)}):
                spelled = re.sub(r"\\u(\w{4})", lambda u: chr(int(u[1], 16)), name.decode(errors="replace"))
                self.add(spelled.rstrip("."), "user")

    def learn_from_file(self, path: Path) -> None:
        if path.stat().st_size:
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
                self.learn_from_text(text)

    def find(self, text: str) -> str | None:
        """The first name in `text` that could identify somebody."""
        lower = text.lower()
        if not self._telling or not any(name in lower for name in self._stand_ins if _is_telling(name)):
            return None  # many times faster than the pattern
        found = self._telling.search(text)
        return found[1] if found else None

    def remove(self, text: str) -> str:
        if TRACE_PREFIX in text or "_host_" in text:
            text = _HOST_FIELD.sub("host", _TRACE_NAME.sub("user", text))
        if self._logins and "@" in text:
            text = self._logins.sub("user@host", text)
        if self._telling:
            text = self._telling.sub(lambda found: self._stand_ins.get(found[1].lower(), "user"), text)
        return text


def _is_telling(name: str) -> bool:
    return len(name) >= _SHORTEST and name not in _COMMON and not name.isdigit()
