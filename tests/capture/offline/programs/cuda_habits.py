"""What programs written for a GPU do. Prints, as JSON, which of it works without one."""

import contextlib
import io
import json
import os
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tritonparse.capture import offline

driver = offline.activate(sys.argv[1], interpret=True)

import torch  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402


@triton.jit
def total(x):
    return x.sum() + tl.max(x, 0)


@triton.jit
def accumulate(x_ptr, out_ptr, N: tl.constexpr):
    tl.store(out_ptr, tl.load(out_ptr) + total(tl.load(x_ptr + tl.arange(0, N))))


@triton.jit
def widen(x_ptr, out_ptr, flag):
    tl.store(out_ptr, tl.load(x_ptr).to(tl.float32) + flag)


@triton.jit
def assembly(x_ptr):
    x = tl.load(x_ptr + tl.arange(0, 32))
    tl.store(x_ptr + tl.arange(0, 32), tl.inline_asm_elementwise("", "=r,r", [x], tl.float32, True, 1))


@triton.jit
def product(x_ptr, N: tl.constexpr):
    at = x_ptr + tl.arange(0, 16)[:, None] * N + tl.arange(0, N)[None, :]
    sums = tl.dot(tl.load(at), tl.trans(tl.load(at + 16 * N)))
    tl.store(x_ptr + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :], sums)


def every_spelling_of_the_device():
    active = triton.runtime.driver.active.get_active_torch_device()
    for device in ("cuda", "cuda:0", 0, torch.device("cuda"), torch.device("cuda", 0), active):
        linear = torch.nn.Linear(2, 2).to(device)
        for x in (torch.ones(2, device=device), torch.ones(2).to(device), linear.weight):
            assert x.is_cuda and x.device == active and x.get_device() == 0
    assert torch.ones(2).to("cuda", torch.half).dtype == torch.half
    assert torch.nn.Linear(2, 2).cuda()(torch.ones(2).cuda()).is_cuda


def moving_copies():
    host = torch.zeros(4)
    moved = host.cuda()
    back = moved.cpu()
    moved += 1
    assert (host.sum(), moved.sum(), back.sum()) == (0, 4, 0)
    assert moved.cuda() is moved and (moved * 2).is_cuda
    assert not (host * 2).is_cuda and back.device.type == "cpu"


def default_device():
    with torch.device("cuda"):
        assert torch.ones(2).is_cuda
    with torch.device("meta"):
        assert torch.nn.Linear(2, 2).weight.is_meta
    torch.set_default_device("cuda")
    assert torch.ones(2).is_cuda
    torch.set_default_device(None)
    assert not torch.ones(2).is_cuda


def pinned_memory_and_generators():
    assert torch.empty(2, pin_memory=True).pin_memory().to("cuda", non_blocking=True).is_cuda
    draws = [torch.rand(2, device="cuda", generator=torch.Generator("cuda").manual_seed(1)) for _ in range(2)]
    assert torch.equal(*draws) and isinstance(torch.default_generator, torch.Generator)
    torch.cuda.manual_seed_all(0)


def the_cuda_module():
    assert torch.cuda.is_available() and torch.cuda.device_count() == 1
    assert torch.cuda.get_device_capability() == {"cuda:90": (9, 0), "hip:gfx942": (9, 4)}[sys.argv[1]]
    assert torch.cuda.get_device_properties(0).multi_processor_count > 0
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    with torch.cuda.device(0), torch.cuda.stream(torch.cuda.Stream()), torch.cuda.nvtx.range("step"):
        start.record()
        end.record(torch.cuda.current_stream())
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        torch.cuda.synchronize()
    graph.replay()
    assert start.elapsed_time(end) == triton.testing.do_bench(lambda: None) == 1.0


def other_threads():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: torch.ones(2, device="cuda").is_cuda).result()
    assert threading.active_count() == 1


def training():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * torch.full((1,), 2.0, device="cuda")

        @staticmethod
        def backward(ctx, gradient):
            assert gradient.is_cuda
            return gradient * torch.full((1,), 2.0, device=gradient.device)

    model = torch.nn.Linear(2, 2, device="cuda")
    with torch.autocast("cuda"):
        out = model(torch.ones(1, 2, device="cuda"))
    assert out.dtype == torch.float16
    Double.apply(out).sum().backward()
    assert model.bias.grad.tolist() == [2, 2]


def checkpoints():
    torch.save(torch.ones(2, device="cuda"), file := io.BytesIO())
    file.seek(0)
    assert torch.load(file, map_location="cuda").is_cuda


def interpreting_and_compiling_take_turns():
    out = torch.zeros(1, device="cuda")
    for size in (32, 64):
        compiled = accumulate[(1,)](torch.ones(size, device="cuda"), out, size)
        assert compiled.n_regs > 0 and compiled.n_spills == 0
        assert ("ptx" if sys.argv[1].startswith("cuda") else "amdgcn") in compiled.asm
    assert out.item() == 33 + 65


def what_the_interpreter_lacks_is_skipped_with_one_warning():
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        for _ in range(2):
            assembly[(1,)](torch.ones(32, device="cuda"))
    assert errors.getvalue().count("interpreter cannot run assembly") == 1


def bfloat16_comes_with_a_warning():
    x = torch.ones(32, device="cuda", dtype=torch.bfloat16)
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        widen[(1,)](x, out := torch.zeros(1, device="cuda"), True)
    assert out.item() == 2 and "bfloat16" in errors.getvalue()


def autotuning_has_no_side_effects():
    configs = [triton.Config({"N": 32}), triton.Config({"N": 64})]
    tuned = triton.autotune(configs, key=[], cache_results=True)(accumulate)
    tuned[(1,)](torch.ones(64, device="cuda"), out := torch.zeros(1, device="cuda"))
    assert out.item() == 33
    cache = Path(os.environ["TRITON_CACHE_DIR"])
    assert any(cache.glob("*/*.json")) and not any(cache.glob("*/*.autotune.json"))


def a_kernel_that_does_not_fit_is_refused():
    driver.chip = driver.chip._replace(max_shared_bytes=256)
    getattr(triton.compiler.compiler.max_shared_mem, "cache_clear", lambda: None)()
    try:
        product[(1,)](torch.ones(32, 64, device="cuda", dtype=torch.half), 64)
    except triton.OutOfResources as error:
        assert error.limit == 256
    else:
        raise AssertionError("it was loaded")


results = {}
for name, habit in list(globals().items()):
    if getattr(habit, "__module__", None) == "__main__" and type(habit).__name__ == "function":
        try:
            results[name] = habit() or "works"
        except Exception:
            results[name] = traceback.format_exc()
print(json.dumps(results))
