"""How the report's time and memory grow with compilations, launches and ranks.

python benchmarks/scaling.py CORPUS

The traces are made from training-long. Every added compilation has a hash and a name of its own, and every
launch a shape of its own, so nothing folds away. Exits with 1 if a target is missed.
"""

import argparse
import hashlib
import json
import sys
import tempfile
from pathlib import Path

from corpus import find_trace, trace_file
from distributed import LocalCluster
from measure import measure

FACTOR = 10
TARGET_TIME, TARGET_MEMORY = 12, 2
RANKS = 64
RANK_LAUNCHES = 1000


def renamed(line, variant, copy):
    """The event as that of another kernel. The IR keeps its size."""
    other = hashlib.sha256(f"{variant['hash']}{copy}".encode()).hexdigest()
    name = f'"name":"{variant["name"]}'
    return line.replace(variant["hash"].encode(), other.encode()).replace(
        name.encode(), f"{name}_{copy}".encode()
    )


def more_compilations(compilations, launches, copies):
    """Each with one launch."""
    first = {json.loads(line)["compilation_metadata"]["hash"]: line for line in reversed(launches)}
    for copy in range(copies):
        for line in compilations:
            variant = json.loads(line)["payload"]["metadata"]
            yield renamed(line, variant, copy)
            if variant["hash"] in first:
                yield renamed(first[variant["hash"]], variant, copy)


def more_launches(compilations, launches, copies):
    yield from compilations
    for copy in range(copies):
        for index, line in enumerate(launches):
            size = copy * len(launches) + index + 1
            yield line.replace(b'"shape":[', b'"shape":[%d,' % size, 1).replace(
                b'"stride":[', b'"stride":[0,', 1
            )


def write(path, lines):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.writelines(lines)
    return path


def report(trace, *options):
    with tempfile.TemporaryDirectory() as out:
        return measure([sys.executable, "-m", "tritonparse", "report", trace, "-o", Path(out, "r"), *options])


def grow(label, generate, compilations, launches, scratch):
    small, large = (
        report(write(scratch / "trace.ndjson", generate(compilations, launches, copies)))
        for copies in (1, FACTOR)
    )
    time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
    print(f"{FACTOR} times the {label}: {time:.1f} times the time, {memory:.2f} times the memory")
    print(f"  from {small} to {large}", flush=True)
    return time <= TARGET_TIME and memory <= TARGET_MEMORY


def many_ranks(compilations, launches, scratch):
    lines, folder = [*compilations, *launches[-RANK_LAUNCHES:]], scratch / "ranks"
    files = [
        write(folder / f"dedicated_log_triton_trace_dev_rank_{rank}_pid_{rank}_host_vm_.ndjson", lines)
        for rank in range(RANKS)
    ]
    print(f"1 rank, {files[0].stat().st_size / 1e6:.0f} MB: {report(files[0])}")
    print(f"{RANKS} ranks: {report(folder)}", flush=True)
    with LocalCluster(threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        client = report(folder, "--scheduler", cluster.scheduler_address)
    print(f"{RANKS} ranks on a local Dask cluster; of CPU and memory, the client alone: {client}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", metavar="CORPUS", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        lines = (
            trace_file(find_trace(parser.parse_args().corpus, "training-long", scratch))
            .open("rb")
            .readlines()
        )
        launches = [line for line in lines if line.startswith(b'{"event_type":"launch"')]
        compilations = [line for line in lines if line.startswith(b'{"event_type":"compilation"')]
        met = [
            grow("compilations", more_compilations, compilations, launches, scratch),
            grow("launches", more_launches, compilations, launches, scratch),
        ]
        many_ranks(compilations, launches, scratch)
    if not all(met):
        sys.exit(f"missed: the targets are {TARGET_TIME} times the time and {TARGET_MEMORY} times the memory")


if __name__ == "__main__":
    main()
