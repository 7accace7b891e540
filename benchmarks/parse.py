"""The speed and memory of `parse`, beside the original in the same run.

python benchmarks/parse.py CORPUS [PYTHON] [--trace NAME]

CORPUS holds the trace's folder, or its NAME.tar.xz. PYTHON has TritonParse 0.6.0, which needs minutes and
6 GB for the default trace. Exits with 1 if a target is missed.
"""

import argparse
import gzip
import os
import re
import sys
import tarfile
import tempfile
from pathlib import Path

from measure import measure

TARGET_TRACE = "training-long"
TARGET_SPEEDUP = 8
TARGET_MEGABYTES = 500

# Its command line imports PyTorch, which has nothing to do with parsing.
ORIGINAL = "import sys; from tritonparse.parse.utils import unified_parse; unified_parse(*sys.argv[1:])"


def find_trace(corpus, name, scratch):
    if (corpus / name).is_dir():
        return corpus / name
    with tarfile.open(corpus / f"{name}.tar.xz") as archive:
        archive.extractall(scratch, filter="data")
    return scratch / name


def count_full_maps(folder):
    """How many variants have links between stages, and how many there are."""
    full = variants = 0
    for path in folder.rglob("*.ndjson.gz"):
        with gzip.open(path) as lines:
            for line in lines:
                if (start := line.find(b'"source_mappings":')) >= 0:
                    variants += 1
                    full += re.compile(rb'_lines":\[\d').search(line, start) is not None
    return full, variants


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", metavar="CORPUS", type=Path)
    parser.add_argument("original", metavar="PYTHON", nargs="?", type=os.path.abspath)
    parser.add_argument("--trace", metavar="NAME", default=TARGET_TRACE)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        trace = find_trace(args.corpus.resolve(), args.trace, scratch)
        ours = measure([sys.executable, "-m", "tritonparse", "parse", trace, "-o", scratch / "ours"])
        full, variants = count_full_maps(scratch / "ours")
        print(f"{args.trace}, on {os.cpu_count()} cores")
        print(f"ours:     {ours}; {full} of {variants} variants keep their full maps", flush=True)
        missed = ours.megabytes >= TARGET_MEGABYTES
        if args.original:
            theirs = measure([args.original, "-I", "-c", ORIGINAL, trace, scratch / "original"])
            speedup = theirs.seconds / ours.seconds
            print(f"original: {theirs}")
            print(f"{speedup:.1f} times as fast, in {ours.megabytes / theirs.megabytes:.1%} of the memory")
            missed = missed or speedup < TARGET_SPEEDUP
    if missed and args.trace == TARGET_TRACE:
        sys.exit(f"missed: the targets are {TARGET_SPEEDUP} times as fast, in under {TARGET_MEGABYTES} MB")


if __name__ == "__main__":
    main()
