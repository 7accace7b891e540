"""Building blocks that the compiler inlines into the kernels which call them."""

import triton
import triton.language as tl


@triton.jit
def silu(x):
    return x * tl.sigmoid(x)


@triton.jit
def swiglu(gate, up):
    return silu(gate.to(tl.float32)) * up


@triton.jit
def tile(pointer, rows, columns, row_stride):
    """The addresses of a block of a row-major matrix."""
    return pointer + rows[:, None] * row_stride + columns[None, :]
