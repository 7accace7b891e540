"""Running a reproducer under a time limit."""

import re
import signal
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tritonparse.limited import run_limited

_LINES_SHOWN = 30
_NO_GPU = re.compile(r"0 active drivers|no NVIDIA driver|No (?:CUDA|HIP) GPUs|not compiled with CUDA")


@dataclass(frozen=True)
class Outcome:
    script: Path
    status: int | None  # None: stopped at the time limit. Below zero: ended by that signal
    output: str
    seconds: float

    @property
    def passed(self) -> bool:
        return self.status == 0

    @property
    def verdict(self) -> str:
        """Completes "The script ..."."""
        if self.status is None:
            return f"was stopped at the time limit, after {self.seconds:.0f} s"
        if self.status < 0:
            return f"was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        if self.status and _NO_GPU.search(self.output):
            return f"failed with status {self.status}: it found no GPU"
        return f"failed with status {self.status}" if self.status else f"passed in {self.seconds:.1f} s"

    def describe(self, subject: str) -> list[str]:
        """The end of its output, then the verdict."""
        lines = self.output.expandtabs().splitlines()
        cut = [f"({len(lines) - _LINES_SHOWN} lines before these)"] * (len(lines) > _LINES_SHOWN)
        return [*(f"  {line[:500]}" for line in cut + lines[-_LINES_SHOWN:]), f"{subject} {self.verdict}."]


def execute(script: Path, seconds: float, environment: Mapping[str, str] | None = None) -> Outcome:
    """With this Python. At the limit the script is killed, with every process that it started."""
    ended = run_limited([sys.executable, "-u", str(script)], seconds, env=environment)
    output = "\n".join(filter(None, [ended.stdout.rstrip(), ended.stderr.rstrip()]))
    return Outcome(script, ended.status, output, ended.seconds)
