import random

import pytest

from tests.tune.launches import COPY, tensor, tunable
from tritonparse.tune.changes import Change

GROUPED_MATMUL = """
def tile_of(pid, rows, columns, GROUP):
    width = GROUP * columns
    first = pid // width * GROUP
    return first + pid % GROUP, pid % width // GROUP

def matmul(a, b, c, m, n, k, BM, BN, BK, GROUP):
    row, column = tile_of(tl.program_id(axis=0), tl.cdiv(m, BM), tl.cdiv(n, BN), GROUP)
    rows = row * BM + tl.arange(0, BM)
    columns = column * BN + tl.arange(0, BN)
    for step in range(0, tl.cdiv(k, BK)):
        inner = step * BK + tl.arange(0, BK)
        left = tl.load(a + rows[:, None] * k + inner)
        total = tl.dot(left, tl.load(b + inner[:, None] * n + columns), total)
    tl.store(c + rows[:, None] * n + columns, total)
"""
ATTENTION = """
def attend(q, keys, out, n, BM, BN, HEAD):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    start = tl.program_id(1) * n * HEAD
    for first in range(0, n, BN):
        block = tl.make_block_ptr(keys + start, (n, HEAD), (HEAD, 1), (first, 0), (BN, HEAD), (1, 0))
        queries = tl.load(q + rows[:, None] * HEAD + tl.arange(0, HEAD), mask=rows[:, None] < n)
        total = tl.dot(queries, tl.load(block))
"""


def grid_with(launch, **values):
    return launch.grid(Change(tuple(values.items())))


def names(launch):
    return [block.name for block in launch.blocks]


def test_a_block_size_implies_the_grid_that_covers_the_same_elements():
    generator = random.Random(23)
    for _ in range(50):
        n, old, new = (
            generator.randrange(1, 10**7),
            1 << generator.randrange(13),
            1 << generator.randrange(13),
        )
        launch = tunable(COPY, (-(-n // old),), n=n, BLOCK=old)
        assert grid_with(launch, BLOCK=new) == (-(-n // new),)


def test_two_block_sizes_share_an_axis_through_a_function_and_a_loop_leaves_the_grid_alone():
    launch = tunable(GROUPED_MATMUL, (8 * 5,), m=1000, n=300, k=512, BM=128, BN=64, BK=32, GROUP=8)
    assert names(launch) == ["BM", "BN", "BK"]
    assert grid_with(launch, BM=64, BN=128, BK=64) == (16 * 3,)
    assert [block.least for block in launch.blocks] == [16, 16, 16]


def test_a_head_dimension_is_a_size_of_the_problem():
    launch = tunable(ATTENTION, (16, 8), n=1024, BM=64, BN=64, HEAD=64)
    assert names(launch) == ["BM", "BN"]
    assert grid_with(launch, BM=128, BN=32) == (8, 8)


@pytest.mark.parametrize(
    ("index", "shape"),
    [
        ("tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)", (512, 128)),
        ("(tl.program_id(0) * n + tl.program_id(1)) * WIDTH + tl.arange(0, WIDTH)", (65536,)),
        ("tl.program_id(0) * n + tl.arange(0, WIDTH)", (65536,)),
    ],
)
def test_the_length_of_a_whole_row_is_no_block_size(index, shape):
    source = f"def rows(x, n, WIDTH):\n    tl.store(x + {index}, 0)"
    assert names(tunable(source, (512, 1), x=tensor(*shape), n=100, WIDTH=128)) == []


@pytest.mark.parametrize(("shape", "expected"), [((64, 4096), ["BLOCK"]), ((4096, 64), []), ((64, 1000), [])])
def test_a_block_may_be_as_long_as_an_outer_dimension_by_chance(shape, expected):
    source = "def fill(x, BLOCK):\n    tl.store(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 0)"
    assert names(tunable(source, (64,), x=tensor(*shape), BLOCK=64)) == expected


def test_blocks_without_a_mask_must_come_out_even():
    source = "def fill(x, BLOCK):\n    tl.store(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), 0)"
    launch = tunable(source, (6,), BLOCK=128)
    assert [grid_with(launch, BLOCK=size) for size in (64, 256, 512)] == [(12,), (3,), None]


def test_a_persistent_kernel_keeps_its_grid():
    source = """
    def fill(x, n, BLOCK):
        for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
            i = start + tl.arange(0, BLOCK)
            tl.store(x + i, 0, mask=i < n)
    """
    launch = tunable(source, (132,), n=1 << 20, BLOCK=128)
    assert (names(launch), grid_with(launch, BLOCK=1024)) == (["BLOCK"], (132,))


def test_no_step_goes_past_the_size_of_the_problem_or_the_most_warps():
    launch = tunable(COPY, (1,), n=1000, BLOCK=1024, num_warps=32)
    assert sorted(map(str, launch.neighbours(Change()))) == ["BLOCK=512", "num_warps=16"]
