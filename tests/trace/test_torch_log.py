import gzip
import json

import pytest

from tests.trace.packing import DATA, NAME, write, zipped
from tritonparse.errors import TraceError
from tritonparse.trace import open_trace
from tritonparse.trace.events import CompileId, Frame, InductorGraph, KernelOrigin
from tritonparse.trace.torch_log import find_torch_logs, read_torch_logs

LOG_NAME = "dedicated_log_torch_trace_rank_0_abc.log"
GRAPH = """\
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[4]"):
        # File: /p/model.py:12 in forward, code: return x.relu()
        relu: "f32[4]" = torch.ops.aten.relu.default(x)"""
CODE = """\
# AOT ID: ['0_backward']

# kernel path: /cache/ab/cab.py
# Topologically Sorted Source Nodes: [y], Original ATen: [aten.relu]
# Graph fragment:
#   %relu : Tensor "f32[4]"[num_users=1] = call_function[target=torch.ops.aten.relu.default](args = (%x,))
triton_poi_fused_relu_0 = async_compile.triton('triton_poi_fused_relu_0', '''"""


def record(kind, payload, frame=3, compile_id=1):
    head = {kind: {}} if kind == "inductor_output_code" else {"artifact": {"name": kind}}
    head |= {"frame_id": frame, "frame_compile_id": compile_id, "attempt": 0, "has_payload": "00"}
    lines = [f"V1225 04:44:20.886000 707 torch/_inductor/graph.py:2575] {json.dumps(head)}"]
    return "\n\t".join(lines + payload.split("\n")).encode() + b"\n"


LOG = b"".join(
    [
        record("recompile_reasons", "3/0: size mismatch at index 1"),
        record("inductor_post_grad_graph", GRAPH),
        record("fx_graph_runnable", CODE.replace("cab.py", "other.py")),
        record("inductor_output_code", CODE),
        record("recompile_reasons", '[\n"3/0: a",\n"3/1: b"\n]', compile_id=2),
    ]
)
ORIGIN = KernelOrigin(
    name="triton_poi_fused_relu_0",
    path="/cache/ab/cab.py",
    aten_ops=("aten.relu",),
    source_nodes=("y",),
    model_lines=(Frame(filename="/p/model.py", line=12, name="forward", loc="return x.relu()"),),
)


@pytest.mark.parametrize("content", [LOG, LOG.replace(b"\n", b"\r\n"), gzip.compress(LOG)], ids=len)
def test_a_log_gives_graphs_and_reasons_once_for_all_ranks(content, tmp_path):
    log = read_torch_logs(write(tmp_path, {"rank0": content, "rank1": content}).iterdir())
    second, third = (CompileId(frame_id=3, frame_compile_id=number) for number in (1, 2))
    assert log.graphs == [InductorGraph(pt_info=second, direction="backward", kernels=(ORIGIN,))]
    assert log.recompilations == {second: ["3/0: size mismatch at index 1"], third: ["3/0: a", "3/1: b"]}
    assert log.warnings == []


def test_a_cut_record_is_named(tmp_path):
    log = read_torch_logs(
        [write(tmp_path, {LOG_NAME: LOG + record("inductor_output_code", "")[:95]}) / LOG_NAME]
    )
    line = LOG.count(b"\n") + 1
    assert (len(log.graphs), log.warnings) == (1, [f"{LOG_NAME}, line {line}: cut short; skipped"])


@pytest.mark.parametrize("where", ["logs", "logs/torch-trace"])
def test_logs_are_found_beside_a_trace_also_in_an_archive(where, tmp_path):
    files = {f"logs/{NAME}": DATA, f"{where}/{LOG_NAME}": LOG}
    write(tmp_path, files | {"logs.zip": zipped(files)})
    for source in ("logs", "logs.zip"):
        with open_trace(tmp_path / source) as trace:
            assert [path.read_bytes() for path in find_torch_logs(trace.files)] == [LOG]


def test_a_folder_that_was_named_must_hold_a_log(tmp_path):
    with pytest.raises(TraceError, match="holds no dedicated_log_torch_trace"):
        find_torch_logs([], tmp_path)
