"""What following a finding's advice could gain: the estimate as it is, against one with the cause removed."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from tritonparse.analysis.context import VariantContext
from tritonparse.analysis.cost.charges import CHIP_WIDE, Cause, Charge, Estimate, Remedy
from tritonparse.analysis.cost.launches import costliest_shape, estimate, measured_seconds, weighted_shapes
from tritonparse.analysis.finding import Finding
from tritonparse.analysis.launch_size import note_if_tiny
from tritonparse.summary.cost import Resource
from tritonparse.summary.findings import Gain

WORTH_A_WARNING = 0.1  # of the kernel's time
_WORTH_A_NOTE = 0.05
# In one launch. Less than these is lost in the noise of starting a kernel.
SECONDS_FOR_A_WARNING, _SECONDS_FOR_A_NOTE = 2e-6, 1e-6


def is_worth_a_warning(gain: Gain) -> bool:
    return gain.share >= WORTH_A_WARNING and gain.seconds_each >= SECONDS_FOR_A_WARNING


def gain_of(context: VariantContext, remedy: Callable[[Charge, Estimate], float]) -> Gain | None:
    """Over all the variant's launches. None if they cannot be estimated."""
    whole = saved = 0.0
    saved_each = {}
    for shape, launches in weighted_shapes(context).items():
        launch = estimate(context, shape)
        after = launch.seconds_with(remedy(charge, launch) for charge in launch.charges)
        # Of a measured time, the same share goes, as far as that lies above what the launch must take.
        seconds = measured_seconds(context, shape) or launch.seconds
        saved_each[shape] = max(seconds - max(seconds * after / launch.seconds, launch.ideal_seconds), 0)
        whole += seconds * launches
        saved += saved_each[shape] * launches
    if not (shape_judged := costliest_shape(context)) or not whole:
        return None
    return Gain(round(saved / whole, 3), round(saved_each[shape_judged], 9), round(saved, 9))


def weigh(
    context: VariantContext, finding: Finding, remedy: Remedy, *, always: bool = False
) -> list[Finding]:
    """The finding with its gain. It becomes a note if that is small, and is dropped if there is next to none.

    With `always` it is kept in any case, since larger inputs would change the verdict.
    """
    if (gain := gain_of(context, lambda charge, _: remedy(charge))) is None:
        return [note_if_tiny(context, finding)]
    if (gain.share < _WORTH_A_NOTE or gain.seconds_each < _SECONDS_FOR_A_NOTE) and not always:
        return []
    severity = finding.severity if is_worth_a_warning(gain) else "note"
    return [note_if_tiny(context, replace(finding, severity=severity, gain=gain))]


def with_gain(context: VariantContext, finding: Finding) -> Finding:
    """For a finding of one of the rules whose severity does not depend on the gain."""
    lines = {(finding.file, line) for line in (finding.line, *finding.other_lines)}
    if finding.rule == "small-grid":
        gain = gain_of(
            context, lambda charge, launch: 1 if charge.resource in CHIP_WIDE else launch.schedule.fill
        )
    elif change := _CHANGES.get(finding.rule):
        gain = gain_of(context, lambda charge, _: change.factor(charge, lines))
    else:
        return finding
    return replace(finding, gain=gain)


class _Change(NamedTuple):
    """What a rule's advice leaves of the charges of some causes."""

    remains: dict[Cause, float]
    only_its_lines: bool = False
    only_latency: bool = False

    def factor(self, charge: Charge, lines: set[tuple[str | None, int | None]]) -> float:
        if self.only_latency and charge.resource is not Resource.LATENCY:
            return 1
        if self.only_its_lines and not (charge.line and (charge.line.file, charge.line.line) in lines):
            return 1
        return self.remains.get(charge.cause, 1)


_WIDER_ACCESSES = {Cause.ACCESS_INSTRUCTIONS: 1 / 4, Cause.INTEGER: 1 / 4}
_CHANGES = {
    "register-spill": _Change({Cause.SPILL: 0}),
    "uncoalesced-access": _Change({Cause.UNUSED_BYTES: 0, **_WIDER_ACCESSES}, only_its_lines=True),
    "narrow-access": _Change({Cause.NARROW: 0, **_WIDER_ACCESSES}, only_its_lines=True),
    "layout-conversion": _Change({Cause.SHARED_MEMORY: 0}, only_its_lines=True),
    "no-tensor-cores": _Change({Cause.FLOAT: 1 / 4, Cause.SHARED_MEMORY: 1 / 4}),
    "not-pipelined": _Change({Cause.LOAD_WAIT: 0, Cause.DOT: 0}, only_latency=True),
    "serialized-mma": _Change({Cause.DOT: 0}, only_latency=True),
    "low-occupancy": _Change(dict.fromkeys(Cause, 1 / 2), only_latency=True),  # twice the warps
}
