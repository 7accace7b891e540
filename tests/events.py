"""Small traces, made by hand or from the recorded fixtures."""

import gzip
import hashlib
import json
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
NVIDIA = FIXTURES / "versions" / "triton-3.6.0-cuda-90.ndjson.gz"

USER_FRAME = {"filename": "/project/train.py", "line": 7, "name": "step", "loc": "kernel[grid](x)"}
BENCH_FRAME = {"filename": "/env/site-packages/triton/runtime/autotuner.py", "line": 1, "name": "_bench"}


def recorded(path=NVIDIA):
    return [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def write_trace(path, events):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (event if isinstance(event, str) else json.dumps(event) for event in events)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def digest(label):
    return hashlib.sha256(str(label).encode()).hexdigest()


def compilation(label, name="scale", *, block=128, divisible=True, path="/project/kernels.py", **more):
    """A kernel `name(x_ptr, n, BLOCK: tl.constexpr)`. `more` goes into the metadata, or else the payload."""
    payload = {key: more.pop(key) for key in ("pt_info", "error", "python_source") if key in more}
    code = f"@triton.jit\ndef {name}(x_ptr, n, BLOCK: tl.constexpr):\n    tl.store(x_ptr, n)\n"
    ttir = (
        f"module {{\n  tt.func public @{name}(%x_ptr: !tt.ptr<{more.pop('dtype', 'f32')}>, %n: i32) {{\n"
        f'    tt.return loc(#loc)\n  }}\n}}\n#loc = loc("{path}":12:4)\n'
    )
    metadata = {
        "hash": digest(label),
        "name": name,
        "num_warps": 4,
        "target": {"backend": "cuda", "arch": 90, "warp_size": 32},
        "src_constants": {"(2,)": block},
        "src_attrs": {
            "(0,)": [["tt.divisibility", 16]],
            "(1,)": [["tt.divisibility", 16]] if divisible else [],
        },
        "times": {"ir_initialization": 100_000, "lowering_stages": [["ttir", 400_000]], "store_results": 0},
    }
    return {
        "event_type": "compilation",
        "stack": [USER_FRAME],
        "payload": {
            "metadata": metadata | more,
            "file_content": {f"{name}.ttir": ttir},
            "python_source": {"file_path": path, "start_line": 10, "code": code},
        }
        | payload,
    }


def launch(label, name="scale", *, n=1024, block=128, stack=(USER_FRAME,), address=4096, **more):
    tensor = {
        "type": "tensor",
        "shape": [n],
        "stride": [1],
        "dtype": "torch.float32",
        "data_ptr": hex(address),
    }
    return {
        "event_type": "launch",
        "name": name,
        "grid": [-(-n // block)],
        "compilation_metadata": {"hash": digest(label), "name": name},
        "extracted_args": {
            "x_ptr": tensor,
            "n": {"type": "int", "value": n},
            "BLOCK": {"type": "int", "value": block},
        },
        "stack": list(stack),
    } | more


def benchmark(label, name="scale", **more):
    return launch(label, name, stack=(USER_FRAME, BENCH_FRAME), **more)
