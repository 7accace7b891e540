"""no-tensor-cores: NVIDIA's tensor cores cannot multiply fp32 exactly."""

import torch
import triton
import triton.language as tl
from timing import compare


@triton.jit
def matmul(
    a_ptr, b_ptr, c_ptr, size, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr
):
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    n = tl.program_id(1) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, size, BK):
        a = tl.load(a_ptr + m[:, None] * size + (start + k)[None, :])
        b = tl.load(b_ptr + (start + k)[:, None] * size + n[None, :])
        total = tl.dot(a, b, total, input_precision=PRECISION)
    tl.store(c_ptr + m[:, None] * size + n[None, :], total)


SIZE = 4096
a, b = torch.randn(2, SIZE, SIZE, device="cuda")
c = torch.empty_like(a)


def fault():
    matmul[SIZE // 64, SIZE // 64](a, b, c, SIZE, BM=64, BN=64, BK=32, PRECISION="ieee")
    return c


def fix():
    matmul[SIZE // 64, SIZE // 64](a, b, c, SIZE, BM=64, BN=64, BK=32, PRECISION="tf32")
    return c


if __name__ == "__main__":
    compare(fault, fix)
