"""uncoalesced-access: each program sums one column, so its lanes read elements a whole row apart."""

import torch
import triton
import triton.language as tl
from timing import compare


@triton.jit
def sum_column(x_ptr, out_ptr, height, width, ROWS: tl.constexpr):
    column = tl.program_id(0)
    total = tl.zeros((ROWS,), tl.float32)
    for start in range(0, height, ROWS):
        total += tl.load(x_ptr + (start + tl.arange(0, ROWS)) * width + column)
    tl.store(out_ptr + column, tl.sum(total))


@triton.jit
def sum_columns(x_ptr, out_ptr, height, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, height, ROWS):
        total += tl.load(x_ptr + (start + tl.arange(0, ROWS))[:, None] * width + columns[None, :])
    tl.store(out_ptr + columns, tl.sum(total, 0))


HEIGHT, WIDTH = 4096, 16384
x, out = torch.randn(HEIGHT, WIDTH, device="cuda"), torch.empty(WIDTH, device="cuda")


def fault():
    sum_column[(WIDTH,)](x, out, HEIGHT, WIDTH, ROWS=1024)
    return out


def fix():
    sum_columns[(WIDTH // 32,)](x, out, HEIGHT, WIDTH, ROWS=128, COLUMNS=32)
    return out


if __name__ == "__main__":
    compare(fault, fix)
