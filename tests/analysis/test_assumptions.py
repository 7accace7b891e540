import pytest

from tests.analysis.compiling import Tensor, compile_context, context_in, trace_events, write_trace
from tritonparse.analysis.assumptions import assumptions, is_implied

triton = pytest.importorskip("triton")
tl = triton.language
pytestmark = pytest.mark.triton


def assumed(kernel, **arguments):
    return assumptions(compile_context(kernel, only_ttir=True, **arguments))


@triton.jit
def flat(x, n, MASKED: tl.constexpr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(x + i, 0.0, mask=i < n if MASKED else None)


def test_tiles_without_a_mask():
    assert assumed(flat, grid=(4,), x=Tensor(4096), n=4096, MASKED=False) == (
        "`n` is a multiple of 1,024",
        "`x` is contiguous",
        "the 32-bit offsets into `x` overflow past 2,147,483,648 elements",
    )


@pytest.mark.parametrize("programs", [1, 4])
def test_a_mask_allows_any_size(programs):
    found = assumed(flat, grid=(programs,), x=Tensor(programs * 1024), n=programs * 1024, MASKED=True)
    assert not [text for text in found if "`n`" in text]


def test_what_one_launch_breaks_is_not_listed(tmp_path):
    compilation, launch = trace_events(flat, grid=(4,), only_ttir=True, x=Tensor(4096), n=4096, MASKED=False)
    other = {"x": Tensor(64, 64, stride=(1, 64)).recorded(), "n": {"type": "int", "value": 4000}}
    write_trace(
        tmp_path, [compilation, launch, launch | {"extracted_args": launch["extracted_args"] | other}]
    )
    assert [text for text in assumptions(context_in(tmp_path)) if "overflow" not in text] == []


@triton.jit
def rows(x, width, row_stride, column_stride, WIDE: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, 4096)
    start = (row.to(tl.int64) if WIDE else row) * row_stride
    tl.store(x + start + columns * (1 if column_stride is None else column_stride), 0.0, mask=columns < width)


def test_a_row_in_one_tile():
    arguments = {"grid": (8,), "x": Tensor(8, 4096), "width": 4096, "row_stride": 4096}
    assert assumed(rows, **arguments, column_stride=None, WIDE=False) == (
        "`width` is at most 4,096",
        "`x` is contiguous in the last dimension",
        "the 32-bit offsets into `x` overflow past 524,288 rows of 4,096 elements",
    )
    assert assumed(rows, **arguments, column_stride=1, WIDE=True) == ("`width` is at most 4,096",)


@triton.jit
def columns_in_a_loop(x, width):
    for start in range(0, width, 32):
        tl.store(x + tl.program_id(0).to(tl.int64) * width + start + tl.arange(0, 32), 0.0)


def test_a_loop_over_whole_tiles():
    found = assumed(columns_in_a_loop, grid=(3,), x=Tensor(3, 96), width=96)
    assert found == ("`width` is a multiple of 32", "`x` is contiguous")


def test_a_faulty_access_has_met_no_assumption():
    assert assumed(columns_in_a_loop, grid=(3,), x=Tensor(3, 90), width=90) == ()


def test_without_a_launch_nothing_is_known():
    assert assumed(columns_in_a_loop, grid=None, x=Tensor(3, 96), width=96) is None


@triton.jit
def tiles_of_a_matrix(x, M, N):
    rows, columns = tl.program_id(0) * 16 + tl.arange(0, 16), tl.program_id(1) * 32 + tl.arange(0, 32)
    tl.store(x + rows[:, None] * N + columns[None, :], 0.0)


@pytest.mark.parametrize(("rows", "name"), [(64, "x.shape[0]"), (48, "M")])
def test_an_argument_is_not_named_for_another_of_the_same_value(rows, name):
    found = assumed(tiles_of_a_matrix, grid=(rows // 16, 2), x=Tensor(rows, 64), M=rows, N=64)
    assert [text for text in found if "multiple" in text] == [
        f"`{name}` is a multiple of 16",
        "`x.shape[1]` is a multiple of 32",
    ]


@pytest.mark.parametrize(
    ("assumption", "expected"),
    [
        ("`n` is a multiple of 64", True),
        ("`n` is a multiple of 2,048", False),
        ("`m` is a multiple of 64", False),
        ("`x` is contiguous", True),
        ("`y` is contiguous", False),
    ],
)
def test_what_other_assumptions_imply(assumption, expected):
    assert is_implied(assumption, ["`n` is a multiple of 1,024", "`x` is contiguous"]) == expected
