"""low-occupancy: eight warps hold a whole row in their registers, so few warps fit on an SM."""

import torch
import triton
import triton.language as tl
from timing import compare


@triton.jit
def softmax(x_ptr, out_ptr, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x_ptr + at).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(out_ptr + at, weights / tl.sum(weights))


ROWS, WIDTH = 4096, 32768
x = torch.randn(ROWS, WIDTH, device="cuda", dtype=torch.float16)
out = torch.empty_like(x)


def fault():
    softmax[(ROWS,)](x, out, WIDTH, num_warps=8)
    return out


def fix():
    softmax[(ROWS,)](x, out, WIDTH, num_warps=32)
    return out


if __name__ == "__main__":
    compare(fault, fix)
