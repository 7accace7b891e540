"""The ping-pong schedules of Triton's AMD back end, in which warps take turns at the matrix cores.

The patterns follow its BlockPingpong pass. They leave out what was renamed between releases: the dialect
of `cond_barrier`, the kind of barrier between clusters, and whether a load is a buffer load.
"""

from tritonparse.analysis.procedure_checks.definitions import Attribute, Procedure

_GLOBAL_LOAD = r"CHECK: {{tt\.load|buffer_load}}"
_RAISE, _LOWER = "CHECK: rocdl.s.setprio 1", "CHECK: rocdl.s.setprio 0"
_NO_OTHER_DOT = "CHECK-NOT: tt.dot"
_DOT_CLUSTER = [_RAISE, "CHECK: tt.dot", _NO_OTHER_DOT, _LOWER, _NO_OTHER_DOT]


def _count(key: str, label: str, text: str) -> Attribute:
    return Attribute(key, label, "number", "counters", "ir_content", "count", text)


_ATTRIBUTES = (
    Attribute("num_warps", "Warps", "number", "parameters", "module_attrs", "regex", r'num-warps" = (\d+)'),
    Attribute(
        "num_pp_clusters",
        "Clusters",
        "number",
        "parameters",
        "computed",
        compute_rule="pp_clusters",
        compute_from=("num_warps", "cond_barrier_count", "dot_count"),
    ),
    _count("cond_barrier_count", "Conditional barriers", ".cond_barrier"),
    _count("setprio_count", "Changes of priority", "rocdl.s.setprio"),
    _count("dot_count", "Dots", "tt.dot"),
    Attribute("tile_m", "Tile M", "number", "tile_info", "ir_content", "dot_shape", extract_field="tile_m"),
    Attribute("tile_n", "Tile N", "number", "tile_info", "ir_content", "dot_shape", extract_field="tile_n"),
    Attribute("tile_k", "Tile K", "number", "tile_info", "ir_content", "dot_shape", extract_field="tile_k"),
    Attribute(
        "tile_size_bits",
        "M × N × K in bits",
        "number",
        "tile_info",
        "computed",
        compute_rule="tile_size_bits",
        compute_from=("tile_m", "tile_n", "tile_k", "input_dtype"),
    ),
)

_ONE_CLUSTER = Procedure(
    "BlockPingpong_Small",
    "\n".join(
        [
            "CHECK-NOT: cond_barrier",
            *("CHECK: scf.for", "CHECK: ttg.local_load", _RAISE, _GLOBAL_LOAD),
            *("CHECK: ttg.local_load", _LOWER, _GLOBAL_LOAD),
            *(_RAISE, "CHECK: tt.dot", _LOWER),
            "CHECK-NOT: cond_barrier",
        ]
    ),
    heading="Ping-pong, one cluster",
    message="Warps of different blocks take turns on a SIMD: one loads while the other runs its dot at high "
    "priority. Triton does this for 4 warps and small tiles.",
    attributes=tuple(each for each in _ATTRIBUTES if each.key != "cond_barrier_count"),
)


def _in_clusters(name: str, clusters: int, word: str, tiles: str) -> Procedure:
    checks = ["CHECK: cond_barrier", "CHECK: scf.for", *_DOT_CLUSTER * clusters, "CHECK: cond_barrier"]
    return Procedure(
        name,
        "\n".join(checks),
        heading=f"Ping-pong, {word} clusters",
        message=f"The dot is cut in {word} along K, and half of the block's warps run one step behind the "
        f"others: one half loads while the other multiplies. Triton does so for 8 warps and {tiles}.",
        attributes=_ATTRIBUTES,
    )


BUILTIN_PROCEDURES = (
    _ONE_CLUSTER,
    _in_clusters("BlockPingpong_Medium", 2, "two", "medium tiles"),
    _in_clusters("BlockPingpong_Large", 4, "four", "large tiles"),
)
