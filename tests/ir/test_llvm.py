import pytest

from tests.ir.recorded import map_of, shown

METADATA = r"""
!1 = !DIFile(filename: "k, line: 9.py", directory: "/caf\C3\A9")
!2 = distinct !DISubprogram(name: "k", scope: !1, file: !1, line: 5, scopeLine: 6)
!3 = !DIFile(filename: "/lib/h.py", directory: "/elsewhere")
!4 = distinct !DILexicalBlockFile(scope: !2, file: !3, discriminator: 0)
!10 = !DILocation(line: 10, column: 4, scope: !2)
!11 = distinct !DILocation(line: 20, scope: !4, inlinedAt: !10)
!12 = !DILocation(line: 0, scope: !4, inlinedAt: !10)
!13 = !DILocation(line: 0, scope: !2)
!20 = !DILocation(line: 1, scope: !2, inlinedAt: !20)
!21 = !DILocation(line: 1, scope: !21)
!22 = !DILocation(line: x, scope: !2)
"""
K, H = ("/café/k, line: 9.py", 10, 4), ("/lib/h.py", 20, 0)


@pytest.mark.parametrize(
    ("suffix", "expected"),
    [(", !dbg !10", (K,)), (", !dbg !11", (H, K)), (", !dbg !12", (K,)), (", !dbg !13", None), ("", None)],
)
def test_locations(suffix, expected):
    source_map = map_of(llir=f"  %1 = tail call float @f(){suffix}\n" * 2 + METADATA)
    listing = source_map.listings["llir"]
    assert listing.locations[:2] == [expected] * 2
    assert listing.opcodes[:2] == ["call"] * 2
    assert shown(listing) == ["%1 = tail call float @f()"] * 2
    assert source_map.warnings == []


@pytest.mark.parametrize("node", ["!20", "!21", "!22", "!99"])
def test_malformed_locations_get_one_warning(node):
    source_map = map_of(llir="  ret void\n" + f"  ret void, !dbg {node}\n" * 3 + METADATA)
    assert source_map.counts("llir") == (4, 0)
    assert source_map.warnings == ["llir, line 2: unreadable location (and on 2 more); left unlinked"]


def test_a_switch_is_one_instruction_and_other_attachments_stay():
    source_map = map_of(
        llir="""define void @k() !dbg !2 {
  switch i32 %0, label %1 [
    i32 0, label %2
  ], !dbg !11
1:                  ; preds = %0
    #dbg_value(i32 %0, !5, !DIExpression(), !10)
  br label %1, !dbg !10, !llvm.loop !30
}"""
        + METADATA
    )
    listing = source_map.listings["llir"]
    assert source_map.counts("llir") == (2, 2)
    assert listing.locations[1:7] == [(H, K)] * 3 + [None, None, (K,)]
    assert shown(listing) == [
        "define void @k() {",
        "switch i32 %0, label %1 [",
        "i32 0, label %2",
        "]",
        "1: ; preds = %0",
        "br label %1, !llvm.loop !30",
        "}",
    ]
