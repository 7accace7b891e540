import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tritonparse.capture.offline import binaries, parse_target
from tritonparse.errors import TritonParseError

HABITS = Path(__file__).parent / "programs" / "cuda_habits.py"


@pytest.mark.triton
@pytest.mark.parametrize("target", ["cuda:90", "hip:gfx942"])
def test_a_program_written_for_a_gpu_runs_unchanged(target, tmp_path):
    environment = {**os.environ, "TRITON_CACHE_DIR": str(tmp_path)}
    ran = subprocess.run([sys.executable, HABITS, target], env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    results = json.loads(ran.stdout)
    assert len(results) == 13
    failures = [result for result in results.values() if result != "works"]
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize(
    ("text", "target", "capability"),
    [
        ("cuda:90", "cuda:90", (9, 0)),
        ("sm_100", "cuda:100", (10, 0)),
        ("cuda:sm80", "cuda:80", (8, 0)),
        ("gfx90a", "hip:gfx90a", (9, 0)),
        ("hip:gfx1100", "hip:gfx1100", (11, 0)),
    ],
)
def test_targets(text, target, capability):
    assert (parse_target(text).target, parse_target(text).capability) == (target, capability)


@pytest.mark.parametrize("text", ["", "cuda", "cuda:91", "hip:90", "cuda:gfx942"])
def test_an_unknown_target_lists_the_known(text):
    with pytest.raises(TritonParseError, match=r"choose from .*cuda:90.*hip:gfx942"):
        parse_target(text)


def test_figures_in_an_amd_note():
    note = b"\xab.vgpr_count\xcd\x01\x02\xbb.private_segment_fixed_size\x10"
    assert binaries.hsaco_usage(note) == (258, 16)
    assert binaries.hsaco_usage(b"no note") == (None, None)
