"""The readers against binaries that the installed Triton builds: their DWARF is an independent witness."""

import codecs
import importlib.util
import io
import subprocess
import sys
from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pytest
from elftools.elf.elffile import ELFFile

from tritonparse.ir import LineKind, SourceMap
from tritonparse.trace.events import Compilation

pytestmark = pytest.mark.triton

# Three files of one name, in a folder that every stage has to escape.
FOLDER = "caf\u00e9 dir"
IMPORTS = "import triton\nimport triton.language as tl\n"
INNER = """
@triton.jit
def squash(x):
    return 1.0 / (1.0 + tl.exp2(x))
"""
OUTER = """from ir_inner import squash

@triton.jit
def gate(x):
    return squash(x) * x
"""
KERNEL = """from ir_outer import gate

@triton.jit(noinline=True)
def apart(out, value):
    tl.store(out, tl.sqrt(value))

@triton.jit
def kernel(data, out, count):
    index = tl.arange(0, 256)
    a = tl.load(data + index, mask=index < count)
    b = tl.load(data + 256 + index)
    for _ in tl.static_range(3):
        a = gate(b + a)
        b = gate(a)
    total = tl.sum(a * b, axis=0)
    while total > count:
        total = total * 0.5
    if count > 3:
        tl.device_print("total", total)
    apart(out, total)
"""


def line_of(text):
    return 1 + next(index for index, line in enumerate((IMPORTS + KERNEL).split("\n")) if text in line)


class Compiled(NamedTuple):
    source_map: SourceMap
    assembly: str  # the stage that is the binary's text
    binary: bytes


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ir") / FOLDER


@pytest.fixture(scope="module")
def kernel(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(folder.parent / "cache"))
        for name, text in [("ir_inner", INNER), ("ir_outer", OUTER), ("ir_kernel", KERNEL)]:
            path = folder / name / "code.py"
            path.parent.mkdir(parents=True)
            path.write_text(IMPORTS + text)
            spec = importlib.util.spec_from_file_location(name, path)
            module = importlib.util.module_from_spec(spec)
            patch.setitem(sys.modules, name, module)
            spec.loader.exec_module(module)
        yield module.kernel


def compile_stages(kernel, *target):
    import triton
    from triton.backends.compiler import GPUTarget

    source = triton.compiler.ASTSource(kernel, {"data": "*fp32", "out": "*fp32", "count": "i32"})
    return dict(triton.compile(source, target=GPUTarget(*target)).asm)


def source_map_of(stages):
    texts = {f"kernel.{name}": text for name, text in stages.items() if isinstance(text, str)}
    return SourceMap.of(Compilation(file_content=texts))


@pytest.fixture(scope="module")
def nvidia(kernel, folder):
    import triton

    stages = compile_stages(kernel, "cuda", 90, 32)
    (cubin := folder.parent / "kernel.cubin").write_bytes(stages["cubin"])
    command = [triton.knobs.nvidia.nvdisasm.path, "-c", "-g", "-gp", cubin]
    stages["sass"] = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    return Compiled(source_map_of(stages), "sass", stages["cubin"])


@pytest.fixture(scope="module")
def amd(kernel):
    import triton

    if triton.__version__.startswith("3.4."):
        pytest.skip("Triton 3.4 ships no linker for AMD")
    stages = compile_stages(kernel, "hip", "gfx942", 64)
    return Compiled(source_map_of(stages), "amdgcn", stages["hsaco"])


@pytest.fixture(params=["nvidia", "amd"])
def compiled(request):
    return request.getfixturevalue(request.param)


class Row(NamedTuple):
    address: int
    file: str
    line: int
    column: int


def dwarf_of(binary):
    return ELFFile(io.BytesIO(binary)).get_dwarf_info(relocate_dwarf_sections=False)


def path_in(program, number):
    entry = program["file_entry"][number - 1]
    path = program["include_directory"][entry.dir_index - 1] + b"/" + entry.name
    return codecs.escape_decode(path)[0].decode()  # ptxas leaves the escapes of PTX in


def line_table(binary):
    # A cubin has a line table but no unit that points to it.
    dwarf, offset, rows = dwarf_of(binary), 0, []
    while offset < dwarf.debug_line_sec.size:
        program = dwarf._parse_line_program_at_offset(offset, dwarf.structs)
        offset = program.program_end_offset
        states = [entry.state for entry in program.get_entries() if entry.state]
        rows += [
            Row(state.address, path_in(program, state.file), state.line, state.column)
            for state in states
            if not state.end_sequence
        ]
    return rows


def instructions(compiled, stage):
    listing = compiled.source_map.listings[stage]
    return [index for index, kind in enumerate(listing.kinds) if kind == LineKind.INSTRUCTION]


def chains(compiled, stage):
    locations = compiled.source_map.listings[stage].locations
    return [locations[index] for index in instructions(compiled, stage) if locations[index]]


def test_each_sass_instruction_has_the_line_of_its_address(nvidia):
    sass, ptx = (nvidia.source_map.listings[stage] for stage in ("sass", "ptx"))
    rows = line_table(nvidia.binary)
    compared = 0
    for index in instructions(nvidia, "sass"):
        address = int(sass.code[index].split()[0], 16)
        nearest = max(row.address for row in rows if row.address <= address)
        expected = [(row.file, row.line) for row in rows if row.address == nearest][-1]
        if not follows_false_line(ptx, sass.ptx_lines[index + 1]):
            assert sass.locations[index][0][:2] == expected, sass.code[index]
            compared += 1
    assert compared > 0.9 * len(instructions(nvidia, "sass")) > 100


def follows_false_line(ptx, number):
    """Whether the `.loc` in force is one of those inside inline assembly, which ptxas believes."""
    before = ptx.code[:number][::-1]
    before = before[next((i for i, code in enumerate(before) if code.startswith(".loc ")), 0) :]
    return next((code for code in before if code.endswith("inline asm")), "") == "// begin inline asm"


def test_amdgcn_locations_come_in_the_order_of_the_line_table(amd):
    expected = [row[1:] for row in line_table(amd.binary) if row.line]
    found = [chain[0] for chain in chains(amd, "amdgcn")]
    callers = {position for chain in chains(amd, "amdgcn") for position in chain[1:]}
    # A row of line 0 inside a call is given to the caller; a row with no instruction after it is not seen.
    expected, found = (
        [at for at, _ in groupby(p for p in places if p not in callers)] for places in (expected, found)
    )
    assert len(found) > 30
    assert [at[:2] for at in found] == [at[:2] for at in expected]


def test_amdgcn_callers_are_the_inlined_calls_of_the_debug_info(amd):
    dwarf = dwarf_of(amd.binary)
    expected = {
        (
            path_in(dwarf.line_program_for_CU(unit), entry.attributes["DW_AT_call_file"].value),
            entry.attributes["DW_AT_call_line"].value,
        )
        for unit in dwarf.iter_CUs()
        for entry in unit.iter_DIEs()
        if entry.tag == "DW_TAG_inlined_subroutine"
    }
    not_inlined = (amd.source_map.kernel_file, line_of("apart(out, total)"))
    found = {position[:2] for chain in chains(amd, "amdgcn") for position in chain[1:]}
    assert found == expected | {not_inlined}


def test_llir_has_every_line_of_the_table(compiled):
    listing = compiled.source_map.listings["llir"]
    in_llir = {position[:2] for chain in listing.locations if chain for position in chain}
    in_table = {(row.file, row.line) for row in line_table(compiled.binary) if row.line}
    assert len(in_table) > 10
    # From 3.8, the second line of the assembly for this load is put on the next Python line.
    assert in_table - in_llir <= {(compiled.source_map.kernel_file, line_of("b = tl.load") + 1)}


def test_every_chain_ends_in_the_kernel(compiled, folder):
    assert compiled.source_map.warnings == []
    for stage in compiled.source_map.listings.keys() - {"source"}:
        for chain in chains(compiled, stage):
            assert chain[-1].file == str(folder / "ir_kernel" / "code.py"), stage
            assert chain[-1].line >= line_of("def kernel"), stage


def test_files_of_one_name_are_told_apart(compiled, folder):
    expected = [str(folder / name / "code.py") for name in ("ir_inner", "ir_outer", "ir_kernel")]
    for stage in compiled.source_map.listings.keys() - {"source"}:
        inner = [chain for chain in chains(compiled, stage) if Path(chain[0].file).parent.name == "ir_inner"]
        assert inner, stage
        assert all([position.file for position in chain] == expected for chain in inner), stage


def test_alternating_calls_of_one_helper_each_keep_their_code(compiled):
    for stage, opcode in [("ptx", "ex2"), ("sass", "MUFU.EX2"), ("amdgcn", "v_exp_f32")]:
        if listing := compiled.source_map.listings.get(stage):
            found = [i for i in instructions(compiled, stage) if listing.opcodes[i].startswith(opcode)]
            each = 3 * (1 if stage == "amdgcn" else 2)  # trips, times the elements of a thread
            lines = Counter(listing.locations[index][-1].line for index in found)
            assert lines == {line_of("a = gate"): each, line_of("b = gate"): each}, stage


def test_the_ir_before_inlining_leads_to_single_call_sites(nvidia):
    assert nvidia.source_map.lines_for(line_of("tl.sum"), "source")
    listing = nvidia.source_map.listings["source"]
    reduce = listing.locations[listing.opcodes.index("tt.reduce")]
    assert (Path(reduce[0].file).name, reduce[-1].line) == ("standard.py", line_of("tl.sum"))
