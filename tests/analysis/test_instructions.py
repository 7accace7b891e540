"""The instruction mix, the accesses and the buffer operations of recorded kernels."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tritonparse.analysis.accesses import memory_accesses
from tritonparse.analysis.buffer_ops import buffer_ops
from tritonparse.analysis.instructions import instruction_mix, lowest_assembly
from tritonparse.analysis.subject import Subject
from tritonparse.ir.vendors import INSTRUCTION_SETS, InstructionClass
from tritonparse.trace import open_trace

VERSIONS = Path(__file__).parents[1] / "fixtures" / "versions"
SETS = {each.stage: each for each in INSTRUCTION_SETS}


def subjects(path):
    with open_trace(path) as trace:
        return {variant.name: Subject.of(variant) for variant in trace.variants}


@pytest.fixture(scope="module", params=sorted(VERSIONS.iterdir()), ids=lambda path: path.name)
def kernels(request):
    return subjects(request.param)


def test_every_instruction_has_a_class_and_only_the_product_is_on_the_tensor_cores(kernels):
    for name, subject in kernels.items():
        mix = instruction_mix(subject)
        classes = {entry.name: entry.count for entry in mix.classes}
        assert mix.stage in ("sass", "amdgcn")
        assert sum(classes.values()) == subject.source_map.counts(mix.stage).instructions
        assert "other" not in classes
        assert ("matrix" in classes) == (name == "tiled_matmul")


def test_the_products_loop_is_found(kernels):
    assembly = lowest_assembly(kernels["tiled_matmul"])
    assert any(assembly.loop_depths[i] for i in assembly.find(assembly.opcodes(InstructionClass.MATRIX)))
    assert not any(lowest_assembly(kernels["vector_add"]).loop_depths)


def test_accesses_move_the_whole_block_and_stand_on_their_lines(kernels):
    subject = kernels["vector_add"]
    threads = 4 * subject.variant.metadata["target"]["warp_size"]
    accesses = memory_accesses(subject)
    assert [access.direction for access in accesses] == ["load", "load", "store"]
    assert {access.width * access.count * threads for access in accesses} == {256 * 4}
    source = subject.variant.source
    for access in accesses:
        assert f"tl.{access.direction}" in source.code.split("\n")[access.source.line - source.start_line]
        assert subject.source_map.listings[access.stage].opcodes[access.lines[0] - 1] == access.opcode


def test_buffer_operations():
    new, old = (subjects(VERSIONS / f"triton-{v}-hip-gfx942.ndjson.gz") for v in ("3.9.0", "3.4.0"))
    found = buffer_ops(new["tiled_matmul"])
    assert (found.status, found.buffer, found.ttgir_ops["amdg.buffer_load"]) == ("all_buffer", 14, 6)
    assert buffer_ops(old["scale_each"]).status == "none"
    assert buffer_ops(subjects(VERSIONS / "triton-3.9.0-cuda-90.ndjson.gz")["vector_add"]) is None


@pytest.mark.parametrize(
    ("stage", "code", "transfer"),
    [
        ("ptx", "ld.global.L1::evict_last.L2::cache_hint.v4.b32 {%r1}, [%rd1];", ("load", 16, False)),
        ("ptx", "st.global.b8 [%rd1], %rs1;", ("store", 1, False)),
        ("ptx", "atom.global.gpu.relaxed.add.noftz.f16x2 %r1, [%rd1], %r2;", ("atomic", 4, False)),
        ("ptx", "cp.async.ca.shared.global [ %r1 + 0 ], [ %rd1 + 0 ], 0x8, %r2;", ("load", 8, True)),
        ("ptx", "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%rd1];", ("store", None, True)),
        ("ptx", "cp.async.bulk.tensor.2d.shared::cluster.global [%r1];", ("load", None, True)),
        ("sass", "LDGSTS.E.BYPASS.LTC128B.128 [R1], [R2]", ("load", 16, True)),
        ("sass", "LDG.E.LTC128B R1, [R2]", ("load", 4, False)),
        ("sass", "STG.E.U16 [R2], R1", ("store", 2, False)),
        ("amdgcn", "global_load_ushort v1, v[2:3], off", ("load", 2, False)),
        ("amdgcn", "buffer_load_dwordx4 v6, s[8:11], 0 offen lds", ("load", 16, True)),
        ("amdgcn", "global_store_b128 v0, v[1:4], s[0:1]", ("store", 16, False)),
        ("amdgcn", "global_atomic_pk_add_f16 v0, v1, s[0:1]", ("atomic", 4, False)),
        ("amdgcn", "buffer_store_dword v0, off, s[0:3], 0 ; 4-byte Folded Spill", None),
    ],
)
def test_widths(stage, code, transfer):
    assert SETS[stage].transfer(code.split()[0], code) == transfer


PIECES = [
    "ld",
    "cp.async",
    ".bulk",
    ".global",
    ".shared",
    ".v4",
    ".b32",
    "], ",
    "0x",
    "09",
    "LDG",
    "x2",
    "global_load_",
]


@given(
    st.sampled_from(INSTRUCTION_SETS), st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join)
)
def test_any_text_is_classified(instruction_set, text):
    assert instruction_set.classify(text) in InstructionClass
    transfer = instruction_set.transfer(text, text)
    assert transfer is None or transfer.direction in ("load", "store", "atomic")
