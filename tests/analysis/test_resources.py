import copy
from pathlib import Path

import pytest

from tests.analysis.compiling import AMPERE, BLACKWELL, HOPPER, MI300, Tensor, compile_subject
from tests.analysis.machine_kernels import product, row_sum, sine
from tritonparse.analysis import assemble
from tritonparse.analysis.resources import resource_usage
from tritonparse.analysis.subject import Subject
from tritonparse.errors import TritonParseError
from tritonparse.trace.events import Resources

pytestmark = pytest.mark.triton


def again(subject, assemble=False, **changes):
    variant = copy.copy(subject.variant)
    vars(variant).update(changes)
    return Subject.of(variant, assemble=assemble)


def test_ptx_alone_leaves_registers_and_spills_unknown():
    usage = resource_usage(product(HOPPER, 64, 64, 32, sass=False))
    assert (usage.registers, usage.spill_bytes, usage.local_bytes) == (None, None, None)
    assert usage.shared_bytes > 0


@pytest.mark.parametrize("target", [AMPERE, HOPPER, BLACKWELL])
def test_what_the_sass_shows_agrees_with_ptxas(target):
    subject = row_sum(target, 32768, num_warps=4)
    seen, told = resource_usage(subject), resource_usage(again(subject, assemble=True))
    assert (seen.registers_estimated, told.registers_estimated) == (True, False)
    assert told.registers - 4 <= seen.registers <= told.registers
    assert told.spill_store_bytes > 0
    assert seen.spill_bytes == seen.local_bytes == pytest.approx(told.spill_bytes, rel=0.5)
    assert "ptxas 1" in told.origins["registers"]


def test_assembling_adds_sass_that_is_linked_to_the_source():
    subject = again(row_sum(HOPPER, 1024, sass=False), assemble=True)
    assert resource_usage(subject).spill_bytes == 0
    counts = subject.source_map.counts("sass")
    assert counts.mapped > 0.9 * counts.instructions
    assert "LDG" in subject.compilation.stages["sass"]


def test_amdgcn_states_its_figures():
    subject = product(MI300, 64, 64, 32)
    usage = resource_usage(subject)
    assert f"; TotalNumVgprs: {usage.registers}\n" in subject.compilation.stages["amdgcn"]
    assert (usage.registers_estimated, usage.spill_bytes) == (False, 0)


def test_the_tracers_record_comes_first():
    recorded = Resources(registers=77, local_bytes=48, spill_store_bytes=64, spill_load_bytes=64)
    usage = resource_usage(again(row_sum(HOPPER, 1024), resources=recorded))
    assert (usage.registers, usage.registers_estimated, usage.spill_bytes) == (77, False, 48)


@pytest.mark.parametrize(("frame", "spill"), [(32, 0), (128, 100)])
def test_an_array_in_the_ptx_is_not_counted_as_a_spill(frame, spill):
    subject = again(row_sum(HOPPER, 1024, sass=False), resources=Resources(registers=32, local_bytes=frame))
    subject.compilation.file_content["normalize.ptx"] += "\t.local .align 4 .b8 \t__local_depot0[28];\n"
    usage = resource_usage(subject)
    assert (usage.local_bytes, usage.spill_bytes) == (frame, spill)


def test_sin_has_no_spill_by_either_witness():
    subject = compile_subject(sine, HOPPER, x=Tensor(1 << 20), BLOCK=1024)
    assert resource_usage(subject).spill_bytes == resource_usage(again(subject, True)).spill_bytes == 0


def test_ptx_that_is_refused_gives_a_warning_and_no_figure():
    subject = again(row_sum(HOPPER, 1024, sass=False), assemble=True)
    subject.compilation.file_content["normalize.ptx"] += "nonsense"
    assert resource_usage(subject).registers is None
    (warning,) = subject.source_map.warnings
    assert warning.startswith("ptx: could not be assembled (ptxas kernel.ptx, line ")


def test_a_ptxas_that_hangs_is_stopped(tmp_path, monkeypatch):
    subject = again(row_sum(HOPPER, 1024, sass=False), assemble=True)
    slow = tmp_path / "ptxas"
    slow.write_text("#!/bin/sh\nexec sleep 60\n")
    slow.chmod(0o755)
    monkeypatch.setenv("TRITON_PTXAS_PATH", str(slow))
    monkeypatch.setattr(assemble, "TIME_LIMIT", 0.1)
    assert resource_usage(subject).registers is None
    assert "took more than" in subject.source_map.warnings[0]


def test_a_trace_cannot_make_ptxas_write_a_file(tmp_path):
    subject = row_sum(HOPPER, 1024, sass=False)
    options = {"ptx_options": f"-O1 --output-file={tmp_path}/x --options-file {tmp_path}/y --maxrregcount 64"}
    assert assemble._options(options) == ["-lineinfo", "-v", "-O1", "--maxrregcount=64"]
    assert resource_usage(again(subject, True, metadata=subject.variant.metadata | options)).registers
    assert list(tmp_path.iterdir()) == []


def test_ptxas_is_required_with_a_cure(tmp_path, monkeypatch):
    assemble.require_ptxas()
    monkeypatch.setattr(assemble, "triton_folder", lambda: None)
    for variable in ("PATH", "CUDA_HOME", "CUDA_PATH", "TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH"):
        monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(TritonParseError, match="TRITON_PTXAS_PATH"):
        assemble.require_ptxas()
    Path(tmp_path, "bin").mkdir()
    Path(tmp_path, "bin", "ptxas").touch(0o755)
    assert assemble.find_cuda_tools("ptxas") == [str(tmp_path / "bin" / "ptxas")]
