"""`tritonparse run` without `-o`. A recorded trace takes the place of the program."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.report.wrong_kernels import WRONG
from tritonparse.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    def trace_program(program, trace_dir, report, **_):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(WRONG, folder)
            report(Path(shutil.copytree(folder, trace_dir) if trace_dir else folder))
        return 0

    monkeypatch.setattr("tritonparse.capture.program.trace_program", trace_program)
    monkeypatch.chdir(tmp_path)
    for name in (".git", "temporary"):
        (tmp_path / name).mkdir()
    (tmp_path / "program.py").touch()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return lambda *options: CliRunner().invoke(main, ["run", *options, "program.py"], catch_exceptions=False)


def test_it_explains_gates_and_leaves_only_what_was_asked_for(run, tmp_path):
    result = run("--fail-on", "error", "--sarif", "findings.sarif")
    assert result.exit_code == 3 and result.stdout.startswith("program.py · sm_90")
    assert "TTIR line 20" in result.stdout and "The gate (--fail-on error) tripped" in result.stdout
    assert result.stdout.count("    Fix: ") >= 5 and result.stdout.count("reads table_ptr[-200]") == 1
    assert "Reproducer" not in result.stdout and "run again with -o DIR" in result.stdout
    assert len(json.loads((tmp_path / "findings.sarif").read_text())["runs"][0]["results"]) >= 5
    assert {path.name for path in tmp_path.rglob("*")} == {
        ".git",
        "temporary",
        "program.py",
        "findings.sarif",
    }


def test_a_package_and_a_kept_trace_need_no_folder(run, tmp_path):
    result = run("--zip", "report.zip", "--trace-dir", "kept")
    assert result.exit_code == 0 and "tritonparse explain kept " in result.stdout
    assert "Wrote report.zip" in result.stdout and not list((tmp_path / "temporary").iterdir())
    with zipfile.ZipFile(tmp_path / "report.zip") as archive:
        assert any(name.endswith("index.html") for name in archive.namelist())


def test_an_option_for_pages_is_refused_before_the_program_runs(run):
    result = run("--max-size", "1MB")
    assert (
        result.exit_code == 2 and "--max-size is for building a report, so it needs -o DIR" in result.output
    )


MOVED = """\
import torch, triton, triton.language as tl

@triton.jit
def fill(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 1.0)

fill[(1,)](torch.empty(100, device="cuda"), 128)
"""


@pytest.mark.slow
@pytest.mark.triton
def test_a_kernel_that_hits_the_cache_of_a_copy_is_blamed_in_its_own_file(tmp_path):
    def tritonparse(*arguments):
        variables = os.environ | {"TRITON_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-m", "tritonparse", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)

    for name in ("first.py", "second.py"):
        (tmp_path / name).write_text(MOVED)
        printed = tritonparse("run", "--target", "cuda:90", "-o", "report", name)
        assert f"error: {name}:5: fill" in printed
    assert "tt.store" in tritonparse("explain", "report", "--line", "second.py:5").partition("TTIR: ")[2]
