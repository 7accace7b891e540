"""The mappings that matter, on the recordings of every Triton release and target."""

import re

import pytest

from tests.ir.recorded import ACTIVATIONS, KERNELS, TRACES, found, map_of, places, recorded, shown, stages_in
from tritonparse.ir import LineKind

LINES = {
    "vector_add": range(9, 15),
    "row_softmax": range(18, 26),
    "tiled_matmul": range(29, 45),
    "apply_swish": range(48, 54),
    "scale_each": range(63, 67),
}
GLOBAL_LOADS = ("tt.load", "buffer_load", "buffer.load", "ld.global", "LDG", "global_load", "= load ")
EXPONENTIALS = ("math.exp", "ex2", "exp2", "EX2", "v_exp_f32")
DOTS = ("tt.dot ", "group_dot ", "tc_gen5_mma", "mma_async", "mma.sync", "tcgen05.mma", "mfma.f32", "v_mfma")
SASS_DOTS = ("HGMMA", "HMMA")

every_trace = pytest.mark.parametrize("trace", TRACES)
nvidia_traces = pytest.mark.parametrize("trace", [trace for trace in TRACES if "cuda" in trace])


def all_listings(trace):
    return [(kernel, listing) for kernel in LINES for listing in recorded(trace, kernel).listings.values()]


def test_all_releases_are_there():
    assert {trace.split("-")[1][:3] for trace in TRACES} == {"3.4", "3.5", "3.6", "3.7", "3.8", "3.9"}


@every_trace
def test_stages_come_in_order_without_warnings(trace):
    for kernel in LINES:
        source_map = recorded(trace, kernel)
        last = ["ptx", "sass"] if "cuda" in trace else ["amdgcn"]
        assert list(source_map.listings) == ["ttir", "ttgir", "llir", *last]
        assert source_map.warnings == []


@every_trace
def test_every_chain_ends_in_its_kernel(trace):
    for kernel, listing in all_listings(trace):
        for kind, location in zip(listing.kinds, listing.locations, strict=True):
            if kind == LineKind.INSTRUCTION and location:
                assert location[-1].file == KERNELS and location[-1].line in LINES[kernel]
                assert all(position.file.startswith("/") for position in location)


@every_trace
def test_an_instruction_is_unlinked_only_where_the_compiler_gave_no_line(trace):
    for _, listing in all_listings(trace):
        text, directive = "\n".join(listing.lines), None
        for line, kind, location in zip(listing.lines, listing.kinds, listing.locations, strict=True):
            directive = line if line.startswith("\t.loc") else directive
            if kind != LineKind.INSTRUCTION or location:
                continue
            if listing.stage == "llir":
                node = re.search(r"!dbg (!\d+)", line)
                assert not node or re.search(rf"\n{node[1]} = !DILocation\(line: 0, scope: !\d+\)", text), (
                    line
                )
            elif listing.stage in ("ttir", "ttgir"):
                assert f"\n{line.rpartition(' loc(')[2][:-1]} = loc(unknown)" in text, line
            else:
                assert directive.split()[2] == "0" and "@[" not in directive, line


@every_trace
def test_loads_lead_to_their_lines(trace):
    for listing in recorded(trace, "vector_add").listings.values():
        assert {listing.locations[index][0].line for index in found(listing, *GLOBAL_LOADS)} == {12, 13}


@every_trace
def test_a_helper_two_calls_deep_has_its_whole_chain(trace):
    for listing in recorded(trace, "apply_swish").listings.values():
        for index in found(listing, *EXPONENTIALS):
            assert places(listing.locations[index]) == [(ACTIVATIONS, 8), (ACTIVATIONS, 13), (KERNELS, 52)]


@every_trace
def test_reductions_lead_to_the_users_calls(trace):
    for listing in recorded(trace, "row_softmax").listings.values():
        inlined = [chain for chain in listing.locations if chain and chain[0].file.endswith("/standard.py")]
        assert {chain[-1].line for chain in inlined} == {23, 24}


@every_trace
def test_the_dot_leads_to_its_line(trace):
    for stage, listing in recorded(trace, "tiled_matmul").listings.items():
        for index in found(listing, *(SASS_DOTS if stage == "sass" else DOTS)):
            assert places(listing.locations[index]) == [(KERNELS, 40)]


@every_trace
def test_a_loop_has_its_location_on_its_first_line(trace):
    listing = recorded(trace, "tiled_matmul").listings["ttir"]
    (index,) = found(listing, "scf.for")
    assert places(listing.locations[index]) == [(KERNELS, 37)]


@every_trace
def test_a_noinline_callee_leads_to_its_call(trace):
    for listing in recorded(trace, "scale_each").listings.values():
        for index in found(listing, "store", "st.global", "STG"):
            assert places(listing.locations[index]) == [(KERNELS, 59), (KERNELS, 66)]


@nvidia_traces
def test_the_lines_of_inline_assembly_stay_on_the_line_that_asked_for_it(trace):
    for listing in recorded(trace, "scale_each").listings.values():
        assert {listing.locations[index][0].line for index in found(listing, *GLOBAL_LOADS)} == {65}


@nvidia_traces
def test_sass_leads_to_the_ptx_instruction_that_it_came_from(trace):
    listings = recorded(trace, "vector_add").listings
    for sass, ptx in [("LDG", "ld.global"), ("STG", "st.global"), ("FADD", "add.f32")]:
        for index in found(listings["sass"], sass):
            assert listings["ptx"].opcodes[listings["sass"].ptx_lines[index + 1] - 1].startswith(ptx)


@nvidia_traces
def test_sass_without_ptx_markers_gets_its_callers_from_the_other_stages(trace):
    stages = stages_in(trace)["apply_swish"]
    sass = "\n".join(line for line in stages["sass"].split("\n") if "nv_debug_ptx_txt" not in line)
    listing = map_of(**{**stages, "sass": sass}).listings["sass"]
    (index,) = found(listing, "EX2")
    assert places(listing.locations[index]) == [(ACTIVATIONS, 8), (ACTIVATIONS, 13), (KERNELS, 52)]
    assert listing.ptx_lines == {}


@every_trace
def test_what_is_shown_is_clean(trace):
    for _, listing in all_listings(trace):
        for code in shown(listing):
            assert code.strip() and not re.search(r"\t| loc\(|!dbg|^\.loc |^\.file|\.debug_|DW_|//##", code)
        for kind, code, opcode in zip(listing.kinds, listing.code, listing.opcodes, strict=True):
            assert opcode in code if kind == LineKind.INSTRUCTION else opcode is None


@every_trace
def test_what_an_author_reads_is_shown(trace):
    expected = {
        "ttir": ["  tt.func public @tiled_matmul(", "      scf.yield"],
        "ttgir": ["#blocked = ", "#mma = " if "cuda-100" not in trace else "#tmem"],
        "llir": ["define "],
        "ptx": [".visible .entry", ".reg .b32", "$L__BB0_"],
        "sass": ["Function:", ".L_x_", "0000 "],
        "amdgcn": ["tiled_matmul:", ".LBB0_", "; Occupancy:", ".vgpr_spill_count:"],
    }
    for stage, listing in recorded(trace, "tiled_matmul").listings.items():
        for start in expected[stage]:
            assert any(code.startswith(start) for code in shown(listing)), start


@every_trace
def test_equal_locations_are_one_object(trace):
    for _, listing in all_listings(trace):
        assert len(set(map(id, listing.locations))) == len(set(listing.locations))
