import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tritonparse.bisect.errors import BisectError
from tritonparse.bisect.pairs import read_table

ROWS = [("aaaa1111", "bbbb1111"), ("aaaa2222", "bbbb2222")]


@given(
    separator=st.sampled_from([",", ";", "\t", ", "]),
    quote=st.sampled_from(["", '"']),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    title=st.sampled_from([None, "Paires testées", "sep=;", "Triton and LLVM pairs", "Bump of March, 2026"]),
    header=st.sampled_from([None, ("triton", "llvm"), ("Triton commit", "LLVM commit"), ("ours", "theirs")]),
    padding=st.integers(0, 2),
)
def test_every_way_to_save_it(tmp_path_factory, separator, quote, newline, encoding, title, header, padding):
    rows = [title and [title], ["# old_llvm=bbbb0000"], header, ROWS[0], [""], ROWS[1]]
    lines = [
        separator.join(f"{quote}{cell}{quote}" for cell in [*row, *[""] * padding]) for row in rows if row
    ]
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    path.write_bytes(newline.join(lines).encode(encoding))
    table = read_table(path)
    assert [row[:2] for row in table.rows] == ROWS and table.metadata == {"old_llvm": "bbbb0000"}


@given(st.binary() | st.text('ab12,;"#=\n\r\t E+.').map(str.encode))
def test_any_bytes_give_rows_or_a_message(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(content)
    with contextlib.suppress(BisectError):
        assert read_table(path).rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("triton,llvm\n", "has no rows"),
        ("aaaa,bbbb\ncccc\n", "line 2: expected a Triton commit and an LLVM hash, found 'cccc'"),
        ("aaaa,\ncccc,dddd\n", "line 1: expected"),
        ("aaaa,bbbb\ncccc,$(reboot)\n", "line 2: expected"),
        ("triton;llvm\naaaa;1,23457E+11\n", "line 2: a spreadsheet has turned a hash into a number"),
        pytest.param("aaaa,bbbb\n" * 200_000, "larger than 1 MiB", id="huge"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(BisectError, match=r"pairs\.csv.*" + message):
        read_table(tmp_path / "pairs.csv")
