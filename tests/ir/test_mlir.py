import pytest

from tests.ir.recorded import map_of, places, shown
from tritonparse.ir import LineKind
from tritonparse.ir.chains import MAX_FRAMES

ALIASES = """
#loc = loc("k.py":1:0)
#loc1 = loc("k.py":10:4)
#loc2 = loc("h.py":20:8)
#loc3 = loc(unknown)
#loc4 = loc("x"(#loc2))
#loc5 = loc(callsite(#loc4 at #loc1))
#loc6 = loc(#loc7)
#loc7 = loc(callsite(#loc6 at #loc1))
"""
K, H = ("k.py", 10, 4), ("h.py", 20, 8)


def op_at(location, aliases=ALIASES):
    return map_of(ttir=f"%0 = arith.addi %a, %b : i32 loc({location}){aliases}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#loc", (("k.py", 1, 0),)),
        ("#loc4", (H,)),
        ("#loc5", (H, K)),
        ('"a"("b"(callsite("c"(#loc2) at callsite(#loc2 at "k.py":10:4))))', (H, H, K)),
        ("callsite(#loc5 at #loc5)", (H, K, H, K)),
        ("callsite(#loc3 at #loc1)", (K,)),
        ("callsite(#loc2 at unknown)", (H,)),
        ('callsite("h.py":0:0 at #loc1)', (K,)),
        ("fused[unknown, #loc5, #loc1]", (H, K)),
        ('fused<#di<name = "a>]", type = () -> ()>>[#loc1]', (K,)),
        ("callsite(fused[#loc2, #loc] at #loc1)", (H, K)),
        ('"k.py":10:4 to :9', (K,)),
        ('"k.py":10:4 to 11:2', (K,)),
        (r'"/caf\C3\A9 (1)/\22 loc(\\.py":3:1', (('/café (1)/" loc(\\.py', 3, 1),)),
        ("unknown", None),
        ('"name"', None),
        ('"k.py":0:0', None),
        ("fused[]", None),
    ],
)
def test_location_forms(text, expected):
    source_map = op_at(text)
    assert source_map.location("ttir", 1) == expected
    assert source_map.warnings == []
    assert shown(source_map.listings["ttir"]) == ["%0 = arith.addi %a, %b : i32"]


@pytest.mark.parametrize(
    "text",
    [
        "#loc99",
        "#loc6",
        "callsite(#loc1)",
        "fused[#loc1",
        '"k.py":x',
        "",
        '"a"(' * 5000 + "#loc" + ")" * 5000,
    ],
    ids=lambda text: text[:20],
)
def test_a_malformed_location_is_reported(text):
    source_map = op_at(text)
    assert source_map.counts("ttir") == (1, 0)
    assert source_map.warnings == ["ttir, line 1: unreadable location; left unlinked"]


def test_a_long_chain_of_aliases_that_doubles_keeps_its_ends():
    aliases = "".join(f"#a{i + 1} = loc(callsite(#a{i} at #a{i}))\n" for i in range(2000))
    location = op_at("#a2000", f"{ALIASES}#a0 = loc(#loc5)\n{aliases}").location("ttir", 1)
    assert (len(location), location[0], location[-1]) == (MAX_FRAMES, H, K)


def test_ops_with_regions_count_once_and_have_their_location_throughout():
    listing = map_of(
        ttgir="""%0:2 = scf.if %c -> (i32, i32) {
  %r = "tt.reduce"(%x) ({
  ^bb0(%a: f32 loc(#loc), %b: f32 loc("b"(#loc))):
    tt.reduce.return %a : f32 loc("k.py":3:0)
  }) : (tensor<8xf32>) -> f32 loc("k.py":2:0)
} else {
  ttg.warp_specialize(%x)
  default {
    ttg.warp_yield loc("k.py":5:0)
  }
  partition0(%a: i32 loc(#loc)) num_warps(4) {
    tt.print " loc(#loc) {" loc("k.py":6:0)
  } : (i32) -> () loc("k.py":4:0)
} loc("k.py":1:0)"""
    ).listings["ttgir"]
    lines = [location and location[0].line for location in listing.locations]
    assert lines == [1, 2, None, 3, 2, 1, 4, 4, 5, 4, 4, 6, 4, 1]
    opcodes = ["scf.if", "tt.reduce", "tt.reduce.return", "ttg.warp_specialize", "ttg.warp_yield", "tt.print"]
    assert list(filter(None, listing.opcodes)) == opcodes
    assert listing.kinds.count(LineKind.INSTRUCTION) == len(opcodes)
    assert listing.code[2] == "  ^bb0(%a: f32, %b: f32):"
    assert listing.code[11] == '    tt.print " loc(#loc) {"'


def function(name, *body):
    return f"tt.func @{name}() {{\n" + "".join(f'{op} loc("k.py":{line}:0)\n' for op, line in body) + "}\n"


def test_call_sites_are_added_only_where_there_is_one():
    text = (
        function("leaf", ("tt.store", 1))
        + function("once", ("tt.call @leaf()", 2))
        + function("twice", ("tt.load", 3))
        + function("itself", ("tt.call @itself()", 4))
        + function("kernel", ("tt.call @once()", 5), ("tt.call @twice()", 6), ("tt.call @twice()", 7))
    )
    source_map = map_of(source=text)
    chains = [[line for _, line in places(source_map.location("source", number))] for number in (2, 5, 8, 11)]
    assert chains == [[1, 2, 5], [2, 5], [3], [4]]
