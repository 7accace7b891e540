"""PTX, AMDGCN and SASS, in the cases that the recordings lack."""

import pytest

from tests.ir.recorded import found, map_of, places, shown

FILES = '\n\t.file\t1 "/a/k.py"\n\t.file\t2 "/b/h.py"\n'
K, H = "/a/k.py", "/b/h.py"


def chains(listing):
    return [places(at) for at, opcode in zip(listing.locations, listing.opcodes, strict=True) if opcode]


def ttgir_with(*locations):
    return "".join(f"tt.op loc({location})\n" for location in locations)


@pytest.mark.parametrize(
    ("directives", "expected"),
    [
        ([".loc 2 8 3 // h.py:8:3 @[ h.py:13 @[ k.py:52:17 ] ]"], [(H, 8), (H, 13), (K, 52)]),
        ([".loc 2 0 3 // h.py:0:3 @[ k.py:52:17 ]"], [(K, 52)]),
        ([".loc 1 7 1", ".loc 1 0 0 // :0:0"], None),
        ([".loc 1 52 9", ".loc 2 0 0, function_name $L__info_string0, inlined_at 1 52 9"], [(K, 52)]),
        ([".loc 2 8 3, function_name $L__info_string0+4, inlined_at 1 52 9"], [(H, 8), (K, 52)]),
    ],
)
def test_ptx_directives(directives, expected):
    source_map = map_of(ptx="\n".join([*directives, "\tret;"]) + FILES)
    assert chains(source_map.listings["ptx"]) == [expected]
    assert source_map.warnings == []


@pytest.mark.parametrize("directive", [".loc 3 1 1", ".loc one 1 1", ".loc 1 " + "9" * 5000], ids=range(3))
def test_a_malformed_directive_ends_the_previous_one(directive):
    source_map = map_of(ptx=f".loc 1 5 1\n{directive}\nret;{FILES}")
    assert source_map.counts("ptx") == (1, 0)
    assert source_map.warnings == ["ptx, line 2: unreadable location; left unlinked"]


def test_a_base_name_that_two_files_have_is_not_guessed():
    ptx = f'.loc 2 8 3 // h.py:8:3 @[ k.py:52:17 ]\nret;{FILES}.file 3 "/c/k.py"'
    assert chains(map_of(ptx=ptx).listings["ptx"]) == [[(H, 8), ("k.py", 52)]]
    ttgir = ttgir_with(f'callsite("{H}":8:3 at "/c/k.py":52:17)')
    assert chains(map_of(ttgir=ttgir, ptx=ptx).listings["ptx"]) == [[(H, 8), ("/c/k.py", 52)]]


def test_ptx_statements():
    source_map = map_of(
        ptx="""\t.loc\t1 5 1
\tcall.uni
\tvprintf,
\t(
\tparam0
\t);
\t// begin inline asm
\t{ .reg .pred p; setp.eq.b32 p, %r1, 0; }
waitLoop:
\t@!complete bra.uni waitLoop;
\tfence.proxy.async.shared::cta;
\t// end inline asm
}
.func helper()
{
\tret;
}"""
        + FILES
    )
    listing = source_map.listings["ptx"]
    opcodes = ["call.uni", "setp.eq.b32", "bra.uni", "fence.proxy.async.shared::cta", "ret"]
    assert list(filter(None, listing.opcodes)) == opcodes
    assert chains(listing) == [[(K, 5)]] * 4 + [None]


def test_amdgcn_paths_and_sections():
    listing = map_of(
        amdgcn=r"""	.file	1 "/caf\303\251" "k.py" md5 0x12
	.loc	1 5 1 prologue_end ; k.py:5:1
	s_endpgm
	.amdgpu_metadata
amdhsa.kernels:
  - kind by_value
	.end_amdgpu_metadata"""
    ).listings["amdgcn"]
    assert chains(listing) == [[("/café/k.py", 5)]]
    assert shown(listing) == ["s_endpgm"]


def sass_with(*lines):
    return "\n".join(
        f'\t//## File ".nv_debug_ptx_txt", line {line}'
        if isinstance(line, int)
        else line
        if line.startswith(("//", "."))
        else f"        /*0010*/     {line} ;"
        for line in lines
    )


def test_sass_callers_are_recovered_only_as_far_as_they_are_certain():
    ttgir = ttgir_with(
        f'callsite("{H}":1:1 at "{K}":10:1)',
        f'callsite("{H}":2:1 at "{K}":10:1)',
        f'callsite("{H}":2:1 at "{K}":11:1)',
        f'callsite("{H}":3:1 at callsite("{H}":7:1 at "{K}":12:1))',
        f'callsite("{H}":3:1 at callsite("{H}":8:1 at "{K}":12:1))',
    )
    sass = sass_with(*(part for line in (1, 2, 3) for part in (f'//## File "{H}", line {line}', "FADD R0")))
    expected = [[(H, 1), (K, 10)], [(H, 2)], [(H, 3), (K, 12)]]
    assert chains(map_of(ttgir=ttgir, sass=sass).listings["sass"]) == expected


def test_sass_falls_back_on_its_own_markers():
    inlined = f'//## File "{H}", line 8 inlined at "{K}", line 52'
    sass = sass_with(
        inlined, f'//## File "{K}", line 52', 900, "FADD R0", f'//## File "{K}", line 53', "EXIT"
    )
    assert chains(map_of(ptx="ret;", sass=sass).listings["sass"]) == [[(H, 8), (K, 52)], [(K, 53)]]


def test_padding_is_no_instruction_but_other_nops_and_branches_are():
    sass = sass_with("NOP", ".L_x_0:", "@P0 BRA `(.L_x_0)", "EXIT", ".L_x_1:", "BRA `(.L_x_1)", "NOP", "NOP")
    source_map = map_of(sass=sass)
    assert source_map.counts("sass").instructions == 3
    assert shown(source_map.listings["sass"]) == [
        "0010 NOP",
        ".L_x_0:",
        "0010 @P0 BRA `(.L_x_0)",
        "0010 EXIT",
    ]


def test_tritons_own_sass_has_instructions_but_no_lines():
    source_map = map_of(sass="Function:k\n--:-:-:-:2\tMOV R1, c[0x0][0x28];\n01:-:0:Y:5\t@P0 EXIT;\n")
    assert source_map.listings["sass"].opcodes == [None, "MOV", "EXIT", None]
    assert (source_map.counts("sass"), source_map.warnings) == ((2, 0), [])


@pytest.mark.parametrize(
    ("dot_lines", "count", "expected"),
    [((5, 6), 2, [5, 6]), ((5, 5), 4, [5] * 4), ((5, 6), 4, [9] * 4)],
    ids=["paired", "one-location", "uncertain"],
)
def test_hoppers_matrix_instructions_go_to_their_wgmma(dot_lines, count, expected):
    dots = "".join(f".loc 1 {line} 1\nwgmma.mma_async.sync.aligned.m64n8k16.f32 a;\n" for line in dot_lines)
    sass = sass_with(2, "IADD R0", *["HGMMA.64x8x16.F32 R24"] * count)
    listing = map_of(ptx=f".loc 1 9 1\nadd.s32 a;\n{dots}{FILES}", sass=sass).listings["sass"]
    assert [listing.locations[index][0].line for index in found(listing, "HGMMA")] == expected
