"""Trace Triton kernels and turn the trace into a static HTML report.

PYTEST_DONT_REWRITE, or pytest warns whenever this package was imported before its plugin.
"""

__version__ = "2.0.0.dev0"
