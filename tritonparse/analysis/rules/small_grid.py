"""A launch has fewer programs than the chip has processors, and each of them has a long way to go."""

from collections.abc import Iterator

from tritonparse.analysis.blame import blame
from tritonparse.analysis.chips import Chip, chip
from tritonparse.analysis.finding import Evidence, Finding, NotChecked
from tritonparse.analysis.program import Flow, Op, Trips, ttir
from tritonparse.analysis.roofline import estimate_work
from tritonparse.analysis.subject import Subject
from tritonparse.trace.launches import LaunchShape
from tritonparse.words import by, size

RULE = "small-grid"

# The share of processors that get a program. Larger tiles are more efficient, so half of them may be best.
_WORTH_A_NOTE, _WORTH_A_WARNING = 2 / 3, 1 / 6
_FEWEST_TRIPS = 8
# Below these bytes for each program, it is done in about the time that a second launch would take.
_LITTLE_WORK = 128 * 1024
_LITTLE_WORK_FOR_A_SCALAR = 4 * 1024 * 1024
_SHAPES_TRIED = 16


def check(subject: Subject) -> Iterator[Finding]:
    flow, log, found = ttir(subject), subject.variant.log, chip(subject)
    if not flow.program.find("scf.for", "scf.while"):
        return
    if not any(shape.grid for shape in log.shapes):
        raise NotChecked("the trace has no launch with its grid")
    if found is None or not found.sm_count:
        raise NotChecked("the number of processors on this GPU is not known")
    limit = _WORTH_A_NOTE * found.sm_count / _blocks_for_each_program(subject)
    small = [shape for shape in log.real_shapes if shape.programs and shape.programs <= limit]
    # A few small launches among many large ones take little of the time.
    is_usual = 4 * sum(shape.tally.launches for shape in small) >= log.tally.launches
    findings = (_finding(subject, found, shape, is_usual) for shape in small[:_SHAPES_TRIED])
    yield from sorted(filter(None, findings), key=lambda finding: -finding.cost)[:1]


def _blocks_for_each_program(subject: Subject) -> int:
    blocks = subject.variant.metadata.get("num_ctas")
    return blocks if isinstance(blocks, int) and blocks > 0 else 1


def _finding(subject: Subject, found: Chip, shape: LaunchShape, is_usual: bool) -> Finding | None:
    flow, programs, processors = ttir(subject), shape.programs or 1, found.sm_count or 1
    load = (estimate_work(subject, shape).bytes_requested or 0) // programs
    gives_a_scalar = programs == 1 and all(a.tile.elements == 1 for a in flow.accesses if a.kind != "load")
    if load < (_LITTLE_WORK_FOR_A_SCALAR if gives_a_scalar else _LITTLE_WORK):
        return None
    if (longest := _longest_loop(flow, shape)) is None:
        return None
    loop, trips = longest
    busy = programs * _blocks_for_each_program(subject)
    is_grave = is_usual and busy <= _WORTH_A_WARNING * processors
    units = f"{found.vendor.processor}s"
    assumption = f" {found.assumption}" if found.sm_count_assumed and found.assumption else ""
    return Finding(
        RULE,
        "warning" if is_grave else "note",
        f"launches {programs} program{'s' * (programs > 1)} for {processors} {units}, "
        f"so {processors - busy} stay idle",
        _advice(subject, loop, processors // busy),
        **blame(subject, [loop.location]),
        details=f"With the grid {by(shape.grid or ())}, each program runs a loop of "
        f"{trips} trips and asks for {size(load)}. Other streams may fill the idle {units}.{assumption}",
        evidence=(Evidence(flow.program.stage, loop.line, f"{trips} trips in each program"),),
        cost=min(processors / busy, 16) ** 0.5,
    )


def _longest_loop(flow: Flow, shape: LaunchShape) -> tuple[Op, Trips] | None:
    run = flow.under(shape)
    passes = {}
    for access in flow.accesses:
        if (loop := access.op.loop) and loop not in passes and (count := run.count(access.op)):
            passes[loop] = count.total / (shape.programs or 1)
    if max(passes.values(), default=0) < _FEWEST_TRIPS:
        return None
    loop = max(passes, key=passes.__getitem__)
    return (loop, trips) if (trips := run.trips(loop)) else None


def _advice(subject: Subject, loop: Op, room: int) -> str:
    times = f"{max(1 << (room.bit_length() - 1), 2)} times as many programs"
    if dots := [dot for dot in ttir(subject).dots if loop.contains(dot.op)]:
        tile = by(dots[-1].result.shape)
        return f"Use tiles smaller than {tile}, or split the loop between programs (split-K), for {times}."
    if subject.variant.is_inductor:
        return (
            'Inductor did not split this reduction. Try `mode="max-autotune"`, for smaller blocks, '
            "or reduce in two steps in the model."
        )
    return f"Use smaller blocks, or split the loop and combine the partial results, for {times}."
