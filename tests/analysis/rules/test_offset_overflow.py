import pytest

from tests.analysis import flow_kernels as kernels
from tests.analysis.compiling import BOTH_VENDORS, HOPPER, Tensor, findings, line_of
from tritonparse.analysis.finding import NotChecked

triton = pytest.importorskip("triton")
tl = triton.language
pytestmark = pytest.mark.triton

RULE = "offset-overflow"
ROWS_THAT_FIT = 2**31 // 1024


@triton.jit
def fill_rows(x, rows, width, WIDEN: tl.constexpr):
    row = tl.program_id(0)
    if WIDEN == "before":
        row = row.to(tl.int64)
    start = row * width
    if WIDEN == "after":
        start = start.to(tl.int64)
    tl.store(x + start + tl.arange(0, 1024), 0.0, mask=row < rows)


def check_rows(rows, target=HOPPER, widen="never", programs=None):
    arguments = {"x": Tensor(rows, 1024), "rows": rows, "width": 1024, "WIDEN": widen}
    return findings(RULE, kernels.compiled(fill_rows, target, grid=(programs or rows,), **arguments))


@pytest.mark.parametrize("target", BOTH_VENDORS)
@pytest.mark.parametrize("widen", ["never", "after"])
def test_a_product_in_32_bits(target, widen):
    (finding,) = check_rows(ROWS_THAT_FIT + 16, target, widen)
    assert (finding.severity, finding.line) == ("error", line_of(fill_rows, "row * width"))
    assert finding.other_lines == (line_of(fill_rows, "tl.store"),)
    assert f"into `x` from program {ROWS_THAT_FIT} on" in finding.message
    assert "`tl.program_id(0).to(tl.int64)` before multiplying" in finding.advice
    assert "`width` = 1,024" in finding.details


def test_a_product_in_64_bits_is_silent():
    assert check_rows(2 * ROWS_THAT_FIT, widen="before") == []


def test_eight_gibibytes_in_fewer_than_two_billion_elements_are_silent():
    assert check_rows(ROWS_THAT_FIT) == []


def test_programs_that_are_masked_off_are_silent():
    assert check_rows(ROWS_THAT_FIT, programs=2 * ROWS_THAT_FIT) == []


@triton.jit
def walk_down(x, rows, width, BY_POINTER: tl.constexpr):
    offsets = tl.arange(0, 128)
    pointers = x + offsets
    for _ in range(rows):
        tl.store(pointers if BY_POINTER else x + offsets, 0.0)
        pointers += width
        offsets += width


@pytest.mark.parametrize(("by_pointer", "count"), [(False, 1), (True, 0)])
def test_a_loop_may_advance_a_pointer_but_not_an_offset(by_pointer, count):
    arguments = {"x": Tensor(4096, 1 << 20), "rows": 4096, "width": 1 << 20, "BY_POINTER": by_pointer}
    found = findings(RULE, kernels.compiled(walk_down, grid=(1,), **arguments))
    assert len(found) == count
    assert all("from trip 2048 on" in each.message and "Advance the pointer" in each.advice for each in found)


@triton.jit
def look_alikes(x, lengths, width):
    program = tl.program_id(0)
    tl.store(x + (program * 1_000_003).to(tl.int64) % width, 0.0)
    if program < tl.load(lengths):
        tl.store(x + program * width, 1.0)


def test_a_hash_and_a_grid_sized_for_the_worst_case_are_silent():
    arguments = {"x": Tensor(1 << 24), "lengths": Tensor(1, dtype="i32"), "width": 1 << 16}
    assert findings(RULE, kernels.compiled(look_alikes, grid=(1 << 20,), **arguments)) == []


def test_without_a_launch():
    with pytest.raises(NotChecked, match="no launch"):
        findings(RULE, kernels.compile_strided_copy(grid=None))
