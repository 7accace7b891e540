"""narrow-access: 16 does not divide n, so the mask may change from any element to the next."""

import torch
import triton
import triton.language as tl
from timing import compare


@triton.jit
def add(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out_ptr + i, tl.load(x_ptr + i, mask=i < n) + tl.load(y_ptr + i, mask=i < n), mask=i < n)


@triton.jit
def add_full_blocks(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    start = tl.program_id(0) * BLOCK
    i = start + tl.arange(0, BLOCK)
    if start + BLOCK <= n:
        tl.store(out_ptr + i, tl.load(x_ptr + i) + tl.load(y_ptr + i))
    else:
        tl.store(out_ptr + i, tl.load(x_ptr + i, mask=i < n) + tl.load(y_ptr + i, mask=i < n), mask=i < n)


N = 100_000_003
x, y, out = (torch.randn(N, device="cuda", dtype=torch.float16) for _ in range(3))


def fault():
    add[(triton.cdiv(N, 1024),)](x, y, out, N, BLOCK=1024)
    return out


def fix():
    add_full_blocks[(triton.cdiv(N, 1024),)](x, y, out, N, BLOCK=1024)
    return out


if __name__ == "__main__":
    compare(fault, fix)
