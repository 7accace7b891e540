"""offset-overflow: past 2³¹ elements, `program_id * width` wraps around in 32 bits.

The wrapped offset points 2³² elements before the right one. The rows here are the last part of a larger
tensor, so that it reads other data instead of ending in an illegal memory access. It needs 4.3 GB.
"""

import torch
import triton
import triton.language as tl
from timing import compare


@triton.jit
def sum_rows(x_ptr, out_ptr, width, WIDE: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    if WIDE:
        row = row.to(tl.int64)
    values = tl.load(x_ptr + row * width + tl.arange(0, BLOCK))
    tl.store(out_ptr + row, tl.sum(values.to(tl.int32)))


WIDTH = 8192
ROWS = 2**31 // WIDTH + 1024
x = torch.zeros(2**31 + ROWS * WIDTH, device="cuda", dtype=torch.int8)[2**31 :].view(ROWS, WIDTH).fill_(1)
out = torch.empty(ROWS, device="cuda", dtype=torch.int32)


def fault():
    sum_rows[(ROWS,)](x, out, WIDTH, WIDE=False, BLOCK=WIDTH)
    return out


def fix():
    sum_rows[(ROWS,)](x, out, WIDTH, WIDE=True, BLOCK=WIDTH)
    return out


if __name__ == "__main__":
    compare(fault, fix)
