"""Trace Triton kernels and turn the trace into a static HTML report."""

__version__ = "1.0.0"
