"""not-pipelined: with num_stages=1, each trip waits for its own loads before it multiplies."""

import torch
import triton
import triton.language as tl
from timing import compare


@triton.jit
def matmul(a_ptr, b_ptr, c_ptr, n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    columns = tl.program_id(1) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, n, BK):
        k = start + tl.arange(0, BK)
        a = tl.load(a_ptr + rows[:, None] * n + k[None, :])
        b = tl.load(b_ptr + k[:, None] * n + columns[None, :])
        total = tl.dot(a, b, total)
    tl.store(c_ptr + rows[:, None] * n + columns[None, :], total)


N = 4096
a, b, c = (torch.randn(N, N, device="cuda", dtype=torch.float16) for _ in range(3))


def launch(stages):
    matmul[(N // 128, N // 128)](a, b, c, N, BM=128, BN=128, BK=64, num_warps=8, num_stages=stages)
    return c


def fault():
    return launch(stages=1)


def fix():
    return launch(stages=3)


if __name__ == "__main__":
    compare(fault, fix)
