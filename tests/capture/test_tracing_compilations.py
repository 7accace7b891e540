import gzip
import importlib.util
import inspect
import json
import linecache
import re
import shutil

import msgspec
import pytest

from tests.capture import kernels
from tests.capture.kernels import fresh, launch_copy, tl, torch, triton
from tests.original import run_original
from tritonparse.capture.hooks import LibraryHooks, Purpose
from tritonparse.capture.tracer import running_tracers
from tritonparse.ir import SourceMap
from tritonparse.structured_logging import clear_logging_config
from tritonparse.trace import open_trace
from tritonparse.trace.events import Compilation

gluon = pytest.importorskip("triton.experimental.gluon")
gl = pytest.importorskip("triton.experimental.gluon.language")

pytestmark = pytest.mark.triton


def stages(payload):
    return [name.rpartition(".")[2] for name in payload["file_content"]]


def test_a_compilation_holds_its_stages_source_and_signature(trace, monkeypatch):
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    recording = trace(enable_trace_launch=False)
    kernel = launch_copy(fresh(kernels.copy))
    assert [event["event_type"] for event in recording.events()] == [
        "environment",
        "compilation",
        "resources",
    ]
    (payload,) = recording.payloads()
    assert stages(payload) == ["ttir", "ttgir", "llir", "ptx", "json"]
    assert payload["file_content"]["copy.ptx"] == kernel.asm["ptx"]
    lines, start = inspect.getsourcelines(kernels.copy.fn)
    assert payload["python_source"] == {
        "file_path": kernels.__file__,
        "start_line": start,
        "end_line": start + 3,
        "code": "".join(lines),
    }
    assert payload["signature"] == {"x": "*fp32", "out": "*fp32", "n": "i32", "BLOCK": "constexpr"}
    assert payload["definition"]["constants"] == {"BLOCK": {"kind": "literal", "value": 32}}
    metadata = payload["metadata"]
    assert (metadata["hash"], metadata["cache_hit"], metadata["src_constants"]) == (
        kernel.hash,
        False,
        {"(3,)": 32},
    )
    assert metadata["src_attrs"]["(0,)"] == [["tt.divisibility", 16]]
    assert [stage for stage, _ in metadata["times"]["lowering_stages"]][-1] == "cubin"


def test_a_hit_in_the_disk_cache_is_recorded(trace):
    launch_copy(fresh(kernels.copy))
    recording = trace()
    launch_copy(fresh(kernels.copy))
    assert [payload["metadata"]["cache_hit"] for payload in recording.payloads()] == [True]


def test_a_kernel_compiled_before_init_is_recovered_though_its_cache_is_gone(trace, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    kernel = launch_copy(function := fresh(kernels.copy))
    shutil.rmtree(tmp_path / "cache")
    recording = trace()
    launch_copy(function)
    assert recording.payloads()[0]["file_content"]["copy.ttgir"] == kernel.asm["ttgir"]
    assert recording.events("resources")[0]["registers"] == kernel.n_regs


def test_generated_code_is_the_same_as_without_tracing(trace, monkeypatch):
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    plain = launch_copy(fresh(kernels.copy))
    trace()
    traced = launch_copy(fresh(kernels.copy))
    assert (traced.hash, traced.asm["ptx"]) == (plain.hash, plain.asm["ptx"])


def test_helpers_and_library_functions_cover_every_line_in_the_ir(trace):
    recording = trace()
    kernels.apply[(1,)]((torch.zeros(32), 2), torch.zeros(32), 1.5, None, kernels.centre, tl.float32)
    (payload,) = recording.payloads()
    sources = [payload["python_source"], *payload["sources"]]
    for path, line in re.findall(r'"([^"]+\.py)":(\d+)', payload["file_content"]["apply.ttir"]):
        assert any(s["file_path"] == path and s["start_line"] <= int(line) <= s["end_line"] for s in sources)
    assert inspect.getsource(kernels.centre.fn) in [source["code"] for source in payload["sources"]]
    library = [source["code"] for source in payload["sources"] if source["file_path"].endswith("standard.py")]
    assert any("def sum(" in code for code in library) and not any("def sort(" in code for code in library)


PROGRAM = """\
import triton
import triton.language as tl

@triton.jit
def double(x):
    return x * 2.5

@triton.jit
def moved(x):
    tl.store(x, double(tl.load(x)))
"""


def load(path):
    path.parent.mkdir()
    path.write_text(PROGRAM)
    spec = importlib.util.spec_from_file_location("program", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_cached_ir_from_a_copy_elsewhere_leads_to_the_file_that_ran(trace, tmp_path):
    first, second = tmp_path / "première" / "old.py", tmp_path / "second" / "new.py"
    load(first).moved[(1,)](torch.zeros(1))
    first.write_text("def something_else():\n" + "    pass\n" * 20)
    recording = trace()
    load(second).moved[(1,)](torch.zeros(1))
    (payload,) = recording.payloads()
    assert payload["python_source"]["file_path"] == str(second)
    assert [(s["path_in_ir"], s["start_line"], s["code"].splitlines()[1]) for s in payload["sources"]] == [
        (str(first), 4, "def double(x):"),
        (str(first), 8, "def moved(x):"),
    ]
    source_map = SourceMap.of(msgspec.convert(payload, Compilation))
    locations = {at for listing in source_map.listings.values() for at in listing.locations if at}
    assert {position.file for location in locations for position in location} == {str(second)}


def test_full_source_falls_back_to_the_function_past_the_limit(trace, monkeypatch):
    whole = trace("whole", enable_full_python_source=True)
    launch_copy()
    source = whole.payloads()[0]["python_source"]
    assert (source["start_line"], source["code"]) == (1, inspect.getsource(kernels))
    assert source["function_start_line"] == inspect.getsourcelines(kernels.copy.fn)[1]
    monkeypatch.setenv("TRITON_MAX_SOURCE_SIZE", "100")
    limited = trace("limited", enable_full_python_source=True)
    launch_copy()
    assert limited.payloads()[0]["python_source"]["code"] == inspect.getsource(kernels.copy.fn)


def test_sass_points_to_python_and_to_ptx(trace):
    recording = trace(enable_sass_dump=True)
    launch_copy()
    sass = recording.payloads()[0]["file_content"]["copy.sass"]
    assert "STG" in sass and 'kernels.py", line' in sass and ".nv_debug_ptx_txt" in sass


def test_the_allowlist_leaves_out_every_event_of_other_kernels(trace, monkeypatch):
    monkeypatch.setenv("TRITONPARSE_KERNEL_ALLOWLIST", "matmul*, c?py")
    recording = trace()
    kernels.checked[(1,)](torch.zeros(32), 32)
    with pytest.raises(triton.CompilationError):
        kernels.checked[(1,)](torch.zeros(128), 128)
    launch_copy()
    assert [e["event_type"] for e in recording.events()] == [
        "environment",
        "compilation",
        "resources",
        "launch",
    ]


def test_spills_are_told_from_other_local_memory(trace):
    recording = trace()
    kernels.sine[(1,)](torch.zeros(128, dtype=torch.float64))
    x = torch.zeros(64, 64, dtype=torch.float16)
    kernels.square[(1,)](x, torch.zeros(64, 64), 64, num_warps=1, maxnreg=64)
    launch_copy()
    sine, square, copy = recording.events("resources")
    assert sine["local_bytes"] > 0 and sine["spill_store_bytes"] == 0
    assert square["registers"] == 64 and square["spill_store_bytes"] > 0 and square["spill_load_bytes"] > 0
    assert (copy["local_bytes"], copy["spill_store_bytes"]) == (0, 0)


def test_a_variant_that_is_never_loaded_gets_its_registers_at_the_end(trace):
    recording = trace()
    kernel = fresh(kernels.copy).warmup(torch.float32, torch.float32, 32, BLOCK=32, grid=(1,))
    clear_logging_config()
    (resources,) = recording.events("resources")
    assert resources["hash"] == kernel.hash and resources["registers"] > 0
    assert recording.launches() == []


def test_an_ir_file_is_traced_without_python_source(trace, tmp_path):
    (tmp_path / "copy.ttgir").write_text(launch_copy().asm["ttgir"])
    recording = trace()
    triton.compile(str(tmp_path / "copy.ttgir"))[(1, 1, 1)](torch.zeros(32), torch.zeros(32), 32)
    assert "python_source" not in recording.payloads()[0] and "ptx" in stages(recording.payloads()[0])
    assert recording.launches()[0]["extracted_args"]["2"] == {"type": "int", "value": 32}


def test_a_front_end_error_is_recorded_once_with_its_line_and_still_raised(trace):
    recording = trace()
    for _ in range(2):
        with pytest.raises(triton.CompilationError, match="too wide"):
            kernels.checked[(1,)](torch.zeros(128), 128, num_warps=2)
    (payload,) = recording.payloads("compilation_failed")
    error, metadata = payload["error"], payload["metadata"]
    assert (error["type"], error["stage"], error["file"]) == (
        "CompileTimeAssertionFailure",
        None,
        kernels.__file__,
    )
    assert "static_assert" in inspect.getsource(kernels).splitlines()[error["line"] - 1]
    assert (metadata["name"], metadata["num_warps"], len(metadata["hash"])) == ("checked", 2, 64)
    assert payload["file_content"] == {} and "def checked" in payload["python_source"]["code"]


def test_an_assembler_error_keeps_the_finished_stages(trace):
    recording = trace()
    with pytest.raises(triton.runtime.errors.PTXASError):
        kernels.checked[(1,)](torch.zeros(32), 32, ptx_options="--no-such-option")
    (payload,) = recording.payloads("compilation_failed")
    assert stages(payload) == ["ttir", "ttgir", "llir", "ptx"]
    assert payload["error"]["stage"] == "ptx" and "no-such-option" in payload["error"]["message"]


def test_a_variant_too_big_to_load_fails_under_its_own_hash_with_no_launch(trace, monkeypatch):
    monkeypatch.setattr(triton.compiler.compiler, "max_shared_mem", lambda device: 16)
    recording, x = trace(), torch.zeros(32, 32, dtype=torch.float16)
    for _ in range(2):
        with pytest.raises(triton.OutOfResources):
            kernels.square[(1,)](x, torch.zeros(32, 32), 32)
    (failed,) = recording.payloads("compilation_failed")
    assert failed["error"]["type"] == "OutOfResources" and "shared memory" in failed["error"]["message"]
    assert {failed["metadata"]["hash"]} == recording.hashes_with_ir()
    assert recording.events("resources")[0]["registers"] > 0 and recording.launches() == []


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_the_original_parses_our_trace(trace, tmp_path, compression):
    recording = trace(compression=compression, enable_sass_dump=True)
    launch_copy()
    configs = [triton.Config({"BLOCK": block}) for block in (32, 128)]
    triton.autotune(configs, key=[])(kernels.checked)[(1,)](torch.zeros(128))
    kernels.apply[(1,)]((torch.zeros(32), 2), torch.zeros(32), float("inf"), None, kernels.centre, tl.float32)
    clear_logging_config()
    run_original("parse", recording.folder, "--out", tmp_path / "parsed")
    (parsed,) = (tmp_path / "parsed").glob("*.gz")
    events = [json.loads(line) for line in gzip.decompress(parsed.read_bytes()).splitlines()]
    totals = {
        event["name"]: event["total_launches"] for event in events if event["event_type"] == "launch_diff"
    }
    assert totals == {"copy": 1, "checked": 2, "apply": 1}  # it passes over the count of a timing
    maps = events[0]["payload"]["source_mappings"]
    assert maps["python"] and maps["ptx"] and maps["sass"]


@gluon.jit
def offsets():
    return gl.arange(0, 32)


@gluon.jit
def has_no_layout(x):
    gl.store(x + offsets(), 1.0)


def fail_to_compile(trace, capfd, kernel):
    """The recorded error, and the text of the line that it names."""
    recording = trace()
    with pytest.raises(RuntimeError):
        kernel[(1,)](torch.zeros(32))
    (payload,) = recording.payloads("compilation_failed")
    error = payload["error"]
    cause = error["message"].rpartition("caused by: ")[2]
    assert capfd.readouterr().err.count(f"error: {cause}") == 1  # the program's own output is as it was
    return cause, linecache.getline(error["file"], error["line"]).strip()


def test_the_message_of_the_verifier_is_recorded_at_its_line(trace, capfd):
    cause, line = fail_to_compile(trace, capfd, kernels.adds_the_wrong_type)
    assert cause.startswith("'arith.addf' op") and line == "twice = add_as_floats(tl.program_id(0))"


@pytest.mark.skipif(not hasattr(gl, "AutoLayout"), reason="Gluon infers layouts from Triton 3.5")
def test_the_message_of_a_pass_is_recorded_at_its_line_in_a_helper(trace, capfd):
    cause, line = fail_to_compile(trace, capfd, has_no_layout)
    assert "infer" in cause and line == "return gl.arange(0, 32)"


def test_a_patched_source_is_recorded_as_it_was_compiled(trace):
    kernel = fresh(kernels.sine)
    kernel._unsafe_update_src(
        kernel.src.replace("    tl.store", "    x += 1\n    tl.store").replace("sin(", "exp(")
    )
    recording = trace(enable_full_python_source=True)
    kernel[(1,)](torch.zeros(129))
    launch_copy()
    patched, plain = recording.payloads()
    source = patched["python_source"]
    assert source["patched"] and "patched" not in plain["python_source"]
    store = source["start_line"] + source["code"].splitlines().index(
        "    tl.store(x + i, tl.exp(tl.load(x + i)))"
    )
    assert store == source["end_line"] and f'kernels.py":{store}:' in patched["file_content"]["sine.ttir"]


@pytest.mark.parametrize(
    ("owner", "name", "status", "subject"),
    [
        (triton.compiler.CompiledKernel, "launch_metadata", "incomplete", "launches"),
        (type(triton.knobs.compilation), "listener", "incomplete", "compilations"),
        (triton.runtime.Autotuner, "_bench", "finished", "the autotuner's candidates"),
    ],
)
def test_a_hook_that_triton_lacks_is_reported(
    trace, monkeypatch, take_warnings, owner, name, status, subject
):
    with monkeypatch.context() as patch:
        patch.delattr(owner, name)
        patch.delitem(vars(triton.knobs.compilation), name, raising=False)
        recording = trace()
    launch_copy(fresh(kernels.copy))
    clear_logging_config()
    (warning,) = take_warnings()
    with open_trace(recording.folder) as read:
        assert read.outcome.status == status and len(read.variants) == 1
        assert read.warnings[0].startswith(f"{subject} are not recorded, because Triton")
        assert name in warning and read.warnings[0] in warning


@pytest.mark.parametrize(("version", "status"), [("9.0.0", "incomplete"), ("2.12.0", "finished")])
def test_a_module_that_only_a_newer_pytorch_lacks_is_reported(
    trace, monkeypatch, take_warnings, version, status
):
    recording = trace()
    (tracer,) = running_tracers()
    monkeypatch.setattr(torch, "__version__", version)
    purpose = Purpose("replays", is_essential=True, since=(2, 13))
    LibraryHooks(tracer.recorder.writer).hook("torch.cuda.renamed", "Graph.replay", print, purpose)
    launch_copy()
    clear_logging_config()
    with open_trace(recording.folder) as read:
        assert read.outcome.status == status and len(take_warnings()) == len(read.warnings)
        assert read.outcome.reason in (
            None,
            "replays are not recorded, because PyTorch 9.0.0 has no torch.cuda.renamed",
        )


def test_a_launch_that_could_not_be_recorded_makes_the_trace_incomplete(trace, take_warnings):
    class Grid(tuple):
        def __iter__(self):
            raise OSError("no sizes")

    recording, x = trace(), torch.zeros(32)
    kernels.copy[Grid((1,))](x, x, 32, BLOCK=32)
    clear_logging_config()
    with open_trace(recording.folder) as read:
        assert read.outcome.reason == "the tracer could not record a launch (OSError: no sizes)"
    assert len(take_warnings()) == 1
