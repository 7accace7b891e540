"""Measures the constants of the cost model on this GPU.

python benchmarks/calibrate.py

Each kernel here stresses one resource. The figures are in seconds and bytes. The model, in
`tritonparse/hardware/rates.py`, has them in cycles, and as shares of the data sheet's peaks.
"""

import sys

import torch
import triton
import triton.language as tl
from triton.testing import do_bench, do_bench_cudagraph

if sys.argv[1:] or not torch.cuda.is_available():
    sys.exit(f"{__doc__}\nIt needs a GPU, and takes no arguments.")

DEVICE = torch.cuda.get_device_properties(0)
SMS = DEVICE.multi_processor_count


def seconds(launch):
    """With a flushed cache."""
    return do_bench(launch, warmup=5, rep=25, return_mode="median") / 1e3


def warm_seconds(launch):
    """Back to back in a CUDA graph, so that the cache stays warm and the host plays no part."""
    return do_bench_cudagraph(launch, rep=5, return_mode="median") / 1e3


def per_iteration(launch, timer=warm_seconds, few=64, many=320):
    """The difference of two loop lengths, in which the cost of the launch cancels."""
    return (timer(lambda: launch(many)) - timer(lambda: launch(few))) / (many - few)


@triton.jit
def copy(x, y, stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i * stride))


@triton.jit
def touch(x):
    tl.store(x, 1.0, mask=tl.program_id(0) == 0)


@triton.jit
def sweep(x, y, count, spacing, wrap, BLOCK: tl.constexpr, CACHE: tl.constexpr):
    total = tl.zeros((BLOCK,), tl.float32)
    for i in range(count):
        start = tl.multiple_of((tl.program_id(0) * spacing + i) % wrap * BLOCK, BLOCK)
        total += tl.load(x + start + tl.arange(0, BLOCK), cache_modifier=CACHE)
    tl.store(y + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), total)


@triton.jit
def chase(x, y, count, spacing, BLOCK: tl.constexpr):
    """Each load waits for the one before: the memory holds zeros, which the compiler does not know."""
    at = tl.program_id(0) * spacing * BLOCK + tl.arange(0, BLOCK)
    for _ in range(count):
        at += tl.load(x + at, cache_modifier=".cg") + BLOCK
    tl.store(y + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), at)


@triton.jit
def reduce_repeatedly(x, count, BLOCK: tl.constexpr):
    x += tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x)
    for _ in range(count):
        values -= tl.sum(values)
    tl.store(x, values)


@triton.jit
def compute(x, count, BLOCK: tl.constexpr, SPECIAL: tl.constexpr):
    x += tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x)
    for _ in range(count):
        for _ in tl.static_range(16):
            values = tl.rsqrt(values) if SPECIAL else values * values + 0.25
    tl.store(x, values)


@triton.jit
def add_atomically(x, count, rows, stride: tl.constexpr, BLOCK: tl.constexpr, SEM: tl.constexpr):
    for i in range(count):
        row = (tl.program_id(0) * 7 + i) % rows
        tl.atomic_add(x + row * BLOCK * max(stride, 1) + tl.arange(0, BLOCK) * stride, 1, sem=SEM)


@triton.jit
def add_to_scalar(x, count):
    for _ in range(count):
        tl.atomic_add(x, 1, sem="relaxed")


@triton.jit
def count_values(indexes, x, BLOCK: tl.constexpr):
    tl.atomic_add(x + tl.load(indexes + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)), 1, sem="relaxed")


@triton.jit
def multiply(a, b, c, n, BM: tl.constexpr, BN: tl.constexpr):
    rows, columns = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, n, 64):
        k = start + tl.arange(0, 64)
        left, right = (
            tl.load(a + rows[:, None] * n + k[None, :]),
            tl.load(b + k[:, None] * n + columns[None, :]),
        )
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * n + columns[None, :], total)


def zeros(count, dtype=torch.float32):
    return torch.zeros(count, dtype=dtype, device="cuda")


def memory():
    n = 1 << 27
    x, y, indexes = zeros(n), zeros(n), zeros(n, torch.int32)
    yield "DRAM, bytes a second", 8 * n / seconds(lambda: copy[(n // 1024,)](x, y, 1, 1024))
    for stride in (8, 16, 32):
        count = n // 32
        taken = seconds(lambda s=stride, count=count: copy[(count // 1024,)](x, y, s, 1024))
        yield f"DRAM, seconds for an element every {4 * stride} bytes", taken / count
    tiles, programs = 2048, 8 * SMS  # 8 MiB
    taken = per_iteration(lambda count: sweep[(programs,)](x, y, count, 37, tiles, 1024, ".cg"))
    yield "L2, bytes a second for each SM", programs * 4096 / taken / SMS
    taken = per_iteration(lambda count: sweep[(programs,)](x, y, count, 0, 8, 1024, ""))
    yield "L1, bytes a second for each SM", programs * 4096 / taken / SMS
    for blocks in (1, 4, 16):

        def launch(count, blocks=blocks):
            chase[(blocks * SMS,)](indexes, y, count, 320, 128)

        yield f"DRAM latency with {4 * blocks} warps on each SM, seconds", per_iteration(launch, seconds)
    yield "L2 latency, seconds", per_iteration(lambda n: chase[(SMS,)](indexes, y, n, 0, 128))


def starts():
    x, programs = zeros(1), 1 << 18
    yield "a launch of one program, seconds", warm_seconds(lambda: touch[(1,)](x))
    for warps in (1, 4, 8, 16, 32):
        taken = seconds(lambda warps=warps: touch[(programs,)](x, num_warps=warps))
        yield f"programs of {warps} warps started in a second on each SM", programs / taken / SMS


def arithmetic():
    programs = 16 * SMS
    for name, dtype, special in (
        ("fp32", torch.float32, False),
        ("fp64", torch.float64, False),
        ("special function", torch.float32, True),
    ):
        x = zeros(programs * 1024, dtype)
        taken = per_iteration(lambda count, x=x, s=special: compute[(programs,)](x, count, 1024, s))
        yield f"{name} results a second for each SM", programs * 1024 * 16 / taken / SMS
    x = zeros(programs * 1024)
    for warps in (1, 4, 16):
        taken = per_iteration(lambda n, w=warps: reduce_repeatedly[(1,)](x, n, 32 * w, num_warps=w))
        yield f"a reduction over {warps} warps, seconds", taken
    taken = per_iteration(lambda n: reduce_repeatedly[(programs,)](x, n, 128))
    yield "a reduction over 4 warps in each of 16 programs on an SM, seconds", taken
    n = 8192
    a, b, c = (torch.randn(n, n, device="cuda", dtype=torch.float16) for _ in range(3))
    taken = seconds(lambda: multiply[n // 128, n // 256](a, b, c, n, 128, 256, num_warps=8))
    yield "fp16 FLOP a second", 2 * n**3 / taken


def atomics():
    programs = 16 * SMS
    for dtype in (torch.float32, torch.int32):
        x = zeros(1 << 23, dtype)
        for rows, stride, block in (
            (4096, 1, 128),
            (4096, 1, 512),
            (4096, 8, 128),
            (32, 1, 512),
            (8, 1, 512),
            (1, 1, 512),
            (1, 1, 128),
            (1, 0, 128),
        ):
            for sem in ("relaxed", "acq_rel"):

                def launch(count, x=x, sizes=(rows, stride, block), sem=sem):
                    add_atomically[(programs,)](x, count, *sizes, sem)

                name = f"{sem} {dtype} adds to {rows} rows of {block} with stride {stride}"
                yield f"{name}, seconds for a row", per_iteration(launch, seconds, 4, 20) / programs
        yield (
            f"{dtype} adds to one scalar, seconds each",
            per_iteration(lambda n, x=x: add_to_scalar[(programs,)](x, n), seconds, 4, 68) / programs,
        )
        for bins in (16, 256, 4096, 1 << 20):
            indexes = torch.randint(bins, (1 << 22,), device="cuda", dtype=torch.int32)
            taken = seconds(lambda x=x, i=indexes: count_values[(4096,)](i, x, 1024))
            yield f"{dtype} adds to {bins} random bins, seconds each", taken / len(indexes)
    x = zeros(1 << 23)
    for sem in ("acq_rel", "acquire", "release", "relaxed"):
        taken = per_iteration(lambda n, sem=sem: add_atomically[(SMS,)](x, n, 4096, 1, 128, sem))
        yield f"{sem} atomic with 4 warps on each SM, seconds", taken


def main():
    print(f"{DEVICE.name}, {SMS} SMs, {DEVICE.L2_cache_size >> 20} MiB of L2, Triton {triton.__version__}")
    for group in (memory, starts, arithmetic, atomics):
        for name, value in group():
            print(f"{value:10.3g}  {name}", flush=True)


if __name__ == "__main__":
    main()
