"""Hooks into Triton and PyTorch. This runs inside the traced program, on the standard library alone."""
