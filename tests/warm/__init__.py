"""Running a program in a fork of a Python that has already imported PyTorch, which takes seconds.

The program gets a process of its own, but finds those modules imported, under the variables that the tests
began with. A test of what is imported when, or of how a process starts, needs a fresh Python instead.
So does one that needs a GPU: a fork cannot use it once an import has, so it is hidden.
"""

import atexit
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_SERVER = Path(__file__).with_name("server.py")
NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
_FIRST_VARIABLES = os.environ | NO_GPU


class WarmPython:
    """Starts when first used."""

    def __init__(self, *modules, python=sys.executable, flags=()):
        self._command = [python, *flags, _SERVER, *modules]
        self._server = None

    def run(self, *arguments, cwd=".", **variables):
        """As `python ARGUMENTS` would: a script, or -m and a module. `variables` add to the present ones."""
        with tempfile.TemporaryDirectory() as folder:
            outputs = [Path(folder, name) for name in ("stdout", "stderr")]
            job = {"arguments": arguments, "cwd": os.path.abspath(cwd), "outputs": outputs}
            status = self._ask(job | {"variables": os.environ | NO_GPU | variables})
            return subprocess.CompletedProcess(arguments, status, *map(Path.read_text, outputs))

    def _ask(self, job):
        if self._server is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._server = subprocess.Popen(self._command, env=_FIRST_VARIABLES, cwd="/", text=True, **pipes)
            atexit.register(self._server.communicate)
        print(json.dumps(job, default=str), file=self._server.stdin, flush=True)
        answer = self._server.stdout.readline()
        assert answer, f"{self._command} has ended"
        return int(answer)


with_torch = WarmPython("torch", "triton")
