"""One launch for each thing that a reproducer has to rebuild."""

import collections
import math

import shapes
import torch
import triton
import triton.language as tl
from shapes import bend as curve
from shapes import poke
from triton.tools.tensor_descriptor import TensorDescriptor

FACTOR = tl.constexpr(3.0)
SIZES = tl.constexpr((32, 64))
Pair = collections.namedtuple("Pair", ["pointer", "weight"])


@triton.jit
def bend(x):
    return x * FACTOR


@triton.jit
def strided(x, out, row, column, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i[:, None] * N + i[None, :], tl.load(x + i[:, None] * row + i[None, :] * column))


@triton.jit
def broadcast(x, out, step):
    tl.store(out + tl.arange(0, 32), tl.load(x + tl.arange(0, 32) * step))


@triton.jit
def misaligned(x, torch):
    tl.store(torch + tl.arange(0, 512), tl.load(x + tl.arange(0, 512)))


@triton.jit
def aliased(x, same, tail, bits, out):
    i = tl.arange(0, 32)
    tl.store(x + i, tl.load(x + i) + 1)
    tl.debug_barrier()
    tl.store(out + i, tl.load(same + i) + tl.load(tail + i) + (tl.load(bits + i) & 7))


@triton.jit
def gather(table, index, out):
    tl.store(out + tl.arange(0, 32), tl.load(table + tl.load(index + tl.arange(0, 32))))


@triton.jit
def constants(x, bias, TO: tl.constexpr, APPLY: tl.constexpr, MODE: tl.constexpr, SHAPE: tl.constexpr):
    i = tl.arange(0, SHAPE[0])
    if bias is None and MODE == 'it\'s "{{SYNC_CALL_PLACEHOLDER}}"':
        tl.store(x + i, APPLY(tl.load(x + i)).to(TO))


@triton.jit
def tuples(inputs, pair, steps):
    i = tl.arange(0, 32)
    total = tl.load(inputs[0] + i * steps[0]) + tl.load(inputs[1][0] + i * steps[1])
    tl.store(pair.pointer + i, total * pair.weight)


@triton.jit(do_not_specialize=["loose"])
def scalars(x, floor, huge, wide: tl.int64, loose, flag):
    i = tl.arange(0, 32)
    tl.store(x + i, tl.maximum(tl.load(x + i), floor) + huge % 7 + wide + loose + flag)


@triton.jit
def helpers(x):
    i = tl.arange(0, SIZES.value[0])
    tl.store(x + i, bend(curve(shapes.view(tl.load(x + i)))) * math.pi + shapes.FACTOR)


@triton.jit
def not_inlined(x):
    poke(x, 2.0)


@triton.jit
def narrow(fp8, flags, out):
    i = tl.arange(0, 32)
    tl.store(out + i, tl.where(tl.load(flags + i), tl.load(fp8 + i).to(tl.float32), 0.0))


@triton.jit
def described(x, out):
    tl.store(out + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :], x.load([16, 0]))


@triton.jit(repr=lambda _: "optioned")
def options(x, num_stages: tl.constexpr):
    value = tl.load(x + tl.arange(0, 256))
    tl.store(x + tl.arange(0, 256), value * value + num_stages)


@triton.autotune([triton.Config({"N": 64}, num_warps=1), triton.Config({"N": 32}, num_warps=2)], key=[])
@triton.heuristics({"EVEN": lambda arguments: arguments["N"] % 2 == 0})
@triton.jit
def tuned(x, out, N: tl.constexpr, EVEN: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.load(x + tl.arange(0, N)) + EVEN)


@triton.jit
def hinted(x, size, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), 1.0, mask=tl.arange(0, N) < size)


def closure(width):
    N = tl.constexpr(width)

    @triton.jit
    def nested(x):
        tl.store(x + tl.arange(0, N), -tl.load(x + tl.arange(0, N)))

    return nested


def random(*shape):
    return torch.randn(shape, device="cuda")


def main():
    torch.manual_seed(1)
    one = (1,)
    window = random(40, 80)[4:20, 8:56:3].t()
    strided[one](window, random(16, 16), *window.stride(), N=16)
    broadcast[one](random(1).expand(32), random(32), 0)
    misaligned[one](random(515)[3:], random(512))
    x = random(48)
    aliased[one](x, x, x[16:], x.view(torch.int32), random(32))
    gather[one](random(10), torch.randint(3, 10, (32,), device="cuda"), random(32))
    constants[one](random(32), None, tl.float16, curve, 'it\'s "{{SYNC_CALL_PLACEHOLDER}}"', (32, 2))
    tuples[one]((random(32), (random(64),)), Pair(random(32), 0.5), (1, 2))
    scalars[one](random(32), float("-inf"), 2**63 + 9, 5, 16, True)
    helpers[one](random(32))
    not_inlined[one](random(4))
    narrow[one](random(32).to(torch.float8_e5m2), random(32) > 0, random(32))
    described[one](TensorDescriptor.from_tensor(random(32, 32), [16, 16]), random(16, 16))
    options[one](random(256), num_stages=2, num_warps=2, enable_fp_fusion=False)
    tuned[one](random(64), random(64))
    closure(32)[one](random(32))
    # As Inductor does it: types and hints that the arguments would not have led to.
    source = triton.compiler.ASTSource(hinted, {"x": "*fp32", "size": "i64", "N": "constexpr"}, {"N": 512})
    triton.compile(source)[1, 1, 1](random(512), 496, 512)


if __name__ == "__main__":
    main()
