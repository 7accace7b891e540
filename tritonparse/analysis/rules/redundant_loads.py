"""A program loads the same elements several times: within one tile, or in several passes."""

import math
from collections.abc import Iterator

from tritonparse.analysis.blame import blame, name_line
from tritonparse.analysis.chips import is_for_another_vendor
from tritonparse.analysis.context import VariantContext
from tritonparse.analysis.cost import Cause, Charge, Traffic, costliest_shape, estimate, traffic_of, weigh
from tritonparse.analysis.finding import MOST_EVIDENCE, Evidence, Finding
from tritonparse.analysis.symbolic import ttir
from tritonparse.words import count, figure, series, size

RULE = "redundant-loads"

_FEWEST_COPIES = 3.5
_MOST_ELEMENTS_HELD = 32_768  # as fp32, half of a processor's registers
_ELEMENTS_PER_THREAD = 32
_LOADING = (Cause.ACCESS_INSTRUCTIONS, Cause.INTEGER, Cause.SHARED_MEMORY)


def check(context: VariantContext) -> Iterator[Finding]:
    if is_for_another_vendor(context.variant):
        return
    loads = [access for access in ttir(context).accesses if access.kind == "load"]
    if not any(load.tile.shape for load in loads):
        return
    traffic = [each for each in traffic_of(context, costliest_shape(context)) if each.access.kind == "load"]
    if repeated := [each for each in traffic if _copies(each) >= _FEWEST_COPIES]:
        yield from _weigh_copies(
            context, sorted(repeated, key=lambda each: -each.elements * each.access.tile.element_bytes)
        )
    passes: dict[Traffic, list[Traffic]] = {}
    for each in traffic:
        if each.earlier_pass and each.access.tile.shape and each is each.its_pass[0]:
            passes.setdefault(each.earlier_pass, [each.earlier_pass]).append(each)
    if passes:
        yield from _weigh_passes(
            context, sorted(passes.values(), key=lambda same: -sum(map(_elements, same)))
        )


def _copies(each: Traffic) -> float:
    """An axis on which the address does not depend at all is not counted: the compiler sees through that."""
    return 1 if each.access.is_gather() else each.access.tile.element_bytes / each.spread.distinct


def _name(context: VariantContext, each: Traffic) -> str:
    return f"`{name}`" if (name := ttir(context).tensor_name(each.access)) else "memory"


def _weigh_copies(context: VariantContext, repeated: list[Traffic]) -> list[Finding]:
    copies = {each.line: _copies(each) for each in repeated}
    first = repeated[0]
    others = {_name(context, each): round(_copies(each)) for each in repeated}
    times = figure(others.pop(_name(context, first)))
    more = series([f"of {name} {number:,} times" for name, number in others.items()], limit=2)
    finding = Finding(
        RULE,
        "note" if context.variant.is_inductor else "warning",
        f"loads each element of {_name(context, first)} {times} times in one "
        f"tile{f', and each {more}' if more else ''}",
        "Load a tile that holds each element once, and spread it in registers: give it an axis of length 1, "
        "let that broadcast, and reshape.",
        **blame(context, [each.access.op.location for each in repeated]),
        details="The copies come from a cache, but each takes an address, an instruction and a register.",
        evidence=tuple(
            Evidence(
                ttir(context).program.stage,
                each.access.op.line,
                f"{each.access.tile.elements:,} addresses, "
                f"{round(each.access.tile.elements / _copies(each)):,} of them distinct",
            )
            for each in repeated[:MOST_EVIDENCE]
        ),
    )

    def remedy(charge: Charge) -> float:
        return 1 / copies.get(charge.line, 1) if charge.cause in _LOADING else 1

    return weigh(context, finding, remedy)


def _weigh_passes(context: VariantContext, groups: list[list[Traffic]]) -> list[Finding]:
    """A row that registers cannot hold needs two passes: one to reduce it, and one to use the result."""
    programs = estimate(context, costliest_shape(context)).schedule.programs
    rows = _rows_in_turn(context, groups[0])
    elements = round(_elements(groups[0][0]) / programs / rows)
    held = sum(_elements(same[0]) for same in groups) / programs / rows
    fits = held <= _MOST_ELEMENTS_HELD
    same = groups[0]
    needless = [each for group in groups for each in (group[1:] if fits else group[1:-1])]
    if not needless or same[1] not in needless:
        return []
    if context.variant.is_inductor:
        advice = "Inductor holds only short rows in registers, and reads longer ones again."
    elif fits:
        block = 1 << (elements - 1).bit_length()
        warps = min(max(block // _ELEMENTS_PER_THREAD // 32, 4), 32)
        advice = f"Load them once, as one block of {block:,} with `num_warps={warps}`, and drop the loops."
    else:
        advice = (
            "There are too many to hold in registers, but one pass can compute all the reductions: keep a "
            "running maximum and rescale the sum, as online softmax does, or sum the values and their "
            "squares together."
        )
    again = sum(load.dram_bytes for each in same[1:] for load in each.its_pass)
    source = f"an estimated {size(again)} come from DRAM again" if again else "a cache serves the later ones"
    finding = Finding(
        RULE,
        "note" if context.variant.is_inductor else "warning",
        f"reads the same {count(elements, 'element')} of {_name(context, same[0])} in {len(same)} passes",
        advice,
        **blame(context, [each.access.op.location for each in (*same[1:], same[0])]),
        details=f"The first pass is on {name_line(same[0].access.op.location) or 'an earlier line'}, and "
        f"{source}.",
        evidence=tuple(
            Evidence(ttir(context).program.stage, each.access.op.line, f"pass {number}")
            for number, each in enumerate(same[:MOST_EVIDENCE], 1)
        ),
    )
    lines = {each.line for each in needless}

    def remedy(charge: Charge) -> float:
        is_load = charge.cause in (Cause.REREAD, Cause.LOAD_WAIT, Cause.ACCESS_INSTRUCTIONS)
        return not (is_load and charge.line in lines)

    return weigh(context, finding, remedy)


def _elements(first: Traffic) -> float:
    """Of the whole pass that starts with this load."""
    return sum(each.elements for each in first.its_pass)


def _rows_in_turn(context: VariantContext, passes: list[Traffic]) -> float:
    """How often a program starts the passes anew, in the loops around all of them."""
    kernel = ttir(context)
    launch = kernel.under(costliest_shape(context))
    around = set.intersection(*(set(kernel.scope(each.access.op).loops) for each in passes))
    return math.prod(max(found.mean, 1) for found in filter(None, map(launch.iterations, around)))
