"""Helpers whose names collide with those in kinds.py, and with a script's own."""

import triton
import triton.language as tl

FACTOR = tl.constexpr(0.25)


@triton.jit
def view(x):
    return x * FACTOR


@triton.jit
def bend(x):
    return view(x) + 1  # not the `bend` of kinds.py


@triton.jit(noinline=True)
def poke(pointer, value):
    tl.store(pointer, value)
