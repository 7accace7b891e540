"""Running the original TritonParse, which lives in an environment of its own."""

import os
import subprocess
import tempfile

import pytest


def original_python():
    """The Python that has the original, from TRITONPARSE_ORIGINAL. Without it tests skip, but not in CI."""
    python = os.environ.get("TRITONPARSE_ORIGINAL")
    if not python:
        reason = "set TRITONPARSE_ORIGINAL to the python of an environment with tritonparse==0.6.0"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return os.path.abspath(python)


def run_original(*cli_args, check=True):
    """Run its command line, away from our package. Paths must be absolute."""
    command = [original_python(), "-I", "-m", "tritonparse", *map(str, cli_args)]
    with tempfile.TemporaryDirectory() as elsewhere:
        result = subprocess.run(command, cwd=elsewhere, capture_output=True, text=True)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result
