"""serialized-mma: with this tile and two stages, Triton 3.6 waits for every matrix instruction on Hopper."""

import torch
import triton
import triton.language as tl
from timing import compare


@triton.jit
def matmul(a_ptr, b_ptr, c_ptr, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        a = tl.load(a_ptr + m[:, None] * K + (start + k)[None, :])
        b = tl.load(b_ptr + (start + k)[:, None] * N + n[None, :])
        total = tl.dot(a, b, total)
    tl.store(c_ptr + m[:, None] * N + n[None, :], total)


SIZE = 4096
a, b = torch.randn(2, SIZE, SIZE, device="cuda", dtype=torch.float16)
c = torch.empty_like(a)


def fault():
    matmul[SIZE // 64, SIZE // 64](a, b, c, SIZE, SIZE, BM=64, BN=64, BK=32, num_stages=2)
    return c


def fix():
    matmul[SIZE // 64, SIZE // 64](a, b, c, SIZE, SIZE, BM=64, BN=64, BK=64, num_stages=2)
    return c


if __name__ == "__main__":
    compare(fault, fix)
