"""What tracing costs on a GPU, beside an untraced run and the original.

python benchmarks/tracer.py [--original PYTHON]

PYTHON has torch, Triton and TritonParse 0.6.0. Each case is a fresh process, and runs alone.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ADDED_MICROSECONDS = 25  # the target
STACK_DEPTH = 20
ROUNDS = 7


def measure(folder, compression, launches):
    """Runs in the child, with whichever tritonparse it imports."""
    import torch
    import triton
    import triton.language as tl

    if compression != "off":
        from tritonparse.structured_logging import init

        init(folder, enable_trace_launch=True, compression=compression)

    @triton.jit
    def add(x, y, out, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)

    def microseconds(call, depth=STACK_DEPTH):
        if depth:
            return microseconds(call, depth - 1)
        rounds = []
        for _ in range(ROUNDS):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(launches):
                call()
            torch.cuda.synchronize()
            rounds.append((time.perf_counter() - start) / launches * 1e6)
        return statistics.median(rounds)

    x, y, out = (torch.randn(1 << 20, device="cuda") for _ in range(3))
    figures = {"jit": microseconds(lambda: add[(4,)](x, y, out, 4096, BLOCK=1024))}
    figures["bytes"] = sum(file.stat().st_size for file in Path(folder).iterdir()) / (ROUNDS * launches)
    compiled = torch.compile(lambda a, b: a + b)
    small = x[:4096]
    figures["inductor"] = microseconds(lambda: compiled(small, small))
    tuned = triton.autotune([triton.Config({"BLOCK": block}) for block in (128, 1024)], key=["n"])(add)
    timings = []
    for n in range(len(x) - 48, len(x), 16):  # a new key each time
        tuned[lambda meta, n=n: (triton.cdiv(n, meta["BLOCK"]),)](x, y, out, n)
        timings.append([timing[0] * 1000 for timing in tuned.configs_timings.values()])
    figures["tuned"] = [statistics.median(column) for column in zip(*timings, strict=True)]
    print(json.dumps(figures))


def run_case(python, compression, launches=2000):
    with tempfile.TemporaryDirectory() as folder:
        command = [python, os.path.abspath(__file__), "--child", folder, compression, str(launches)]
        output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--original", default=os.environ.get("TRITONPARSE_ORIGINAL"), metavar="PYTHON")
    original = parser.parse_args().original
    cases = {"untraced": run_case(sys.executable, "off")}
    cases |= {"ours": run_case(sys.executable, "none"), "ours, gzip": run_case(sys.executable, "gzip")}
    if original:
        cases["original"] = run_case(original, "none", launches=300)
    base = cases["untraced"]
    print(f"{'':12}{'@triton.jit, µs':>20}{'torch.compile, µs':>20}{'bytes':>8}   autotuner's timings, µs")
    for name, case in cases.items():
        costs = [f"{case[route]:.1f} ({case[route] - base[route]:+.1f})" for route in ("jit", "inductor")]
        tuned = ", ".join(f"{timing:.2f}" for timing in case["tuned"])
        print(f"{name:12}{costs[0]:>20}{costs[1]:>20}{case['bytes']:8.0f}   {tuned}")
    added = cases["ours"]["jit"] - base["jit"]
    if original:
        print(f"the original adds {(cases['original']['jit'] - base['jit']) / added:.0f} times as much")
    return 0 if added <= ADDED_MICROSECONDS else f"more than {ADDED_MICROSECONDS} µs added per launch"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        measure(sys.argv[2], sys.argv[3], int(sys.argv[4]))
    else:
        sys.exit(main())
