"""Runs the two halves of an example, and says how long each takes and how far their results differ."""

import sys
from pathlib import Path

import torch
import triton.testing


def compare(fault, fix):
    """Each launches its kernel and returns the result."""
    before, after = (run().to(torch.float32, copy=True) for run in (fault, fix))
    difference = ((before - after).abs().max() / before.abs().max()).item()
    slow, fast = (triton.testing.do_bench(run, rep=200, return_mode="median") for run in (fault, fix))
    print(
        f"{Path(sys.argv[0]).stem} on {torch.cuda.get_device_name()}: {slow * 1000:.0f} µs with the fault, "
        f"{fast * 1000:.0f} µs with the fix ({slow / fast:.2f}×); results differ by {difference:.1e}"
    )
