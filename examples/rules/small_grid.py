"""small-grid: a 512×512 result in 128×128 tiles is 16 programs, each with all of a long K."""

import torch
import triton
import triton.language as tl
from timing import compare


@triton.jit
def matmul(a_ptr, b_ptr, parts_ptr, n, depth, TILE: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    part = tl.program_id(2)
    total = tl.zeros((TILE, TILE), tl.float32)
    for step in range(part, depth // BK, tl.num_programs(2)):
        k = step * BK + tl.arange(0, BK)
        a = tl.load(a_ptr + rows[:, None] * depth + k[None, :])
        b = tl.load(b_ptr + k[:, None] * n + columns[None, :])
        total = tl.dot(a, b, total)
    tl.store(parts_ptr + (part * n + rows[:, None]) * n + columns[None, :], total)


N, DEPTH = 512, 32768
a = torch.randn(N, DEPTH, device="cuda", dtype=torch.float16)
b = torch.randn(DEPTH, N, device="cuda", dtype=torch.float16)


def launch(splits):
    parts = torch.empty(splits, N, N, device="cuda")
    matmul[(N // 128, N // 128, splits)](a, b, parts, N, DEPTH, TILE=128, BK=64, num_warps=8, num_stages=3)
    return parts


def fault():
    return launch(splits=1)[0]


def fix():
    return launch(splits=8).sum(0)


if __name__ == "__main__":
    compare(fault, fix)
