"""Chrome traces as torch.profiler writes them, made to order."""

import json
from pathlib import Path

TIMED = Path(__file__).parents[1] / "fixtures" / "timed"
BASE_SECONDS = 1_767_225_600  # 2026-01-01T00:00:00Z


def ran(name, microseconds=1, grid=1, warps=4, shared=0):
    details = {"grid": [grid, 1, 1], "block": [32 * warps, 1, 1], "shared memory": shared}
    return {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "dur": microseconds, "args": details}


def chrome_events(work, pid=7, start=0, call="cuLaunchKernelEx"):
    """Each item of `work` is one call, a second after the last. A list is one replay of a graph."""
    events = []
    for at, item in enumerate(work, start):
        name, kernels = ("cudaGraphLaunch", item) if isinstance(item, list) else (call, [item])
        link = {"correlation": at + 1}
        events += [k | {"ts": at * 1e6 + 5 + n, "args": k["args"] | link} for n, k in enumerate(kernels)]
        events.append({"ph": "X", "cat": "cuda_runtime", "name": name, "pid": pid, "ts": at * 1e6, "dur": 2})
        events[-1]["args"] = link
    return events


def write_profile(path, events, base=BASE_SECONDS, **keys):
    path.write_text(
        json.dumps({**keys, "baseTimeNanoseconds": base * 10**9, "traceEvents": events}, indent=1)
    )
    return path
