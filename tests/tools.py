"""Tools from outside Python, which .ci/run installs. A test that lacks its tool is skipped, except in CI."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXTRA = ROOT / ".venv-extra"


def missing(name):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is missing; .ci/run installs it")


def program(name):
    return shutil.which(name, path=EXTRA / name / "bin") or shutil.which(name) or missing(name)


def axe_source():
    path = EXTRA / "axe/node_modules/axe-core/axe.min.js"
    return path.read_text(encoding="utf-8") if path.is_file() else missing("axe-core")
