"""The cost model: how long a launch needs each resource of the chip, from its IR and arguments alone.

    launch = estimate(context, costliest_shape(context))  # raises NotChecked if the trace lacks something
    launch.seconds, launch.limit                          # 0.00032, Resource.PROGRAM_STARTS
    weigh(context, finding, lambda charge: 0 if charge.cause is Cause.SPILL else 1)  # with its gain

docs/speed.md describes the model, and says how far it is from measured times.
"""

from tritonparse.analysis.cost.charges import Cause, Charge, Estimate
from tritonparse.analysis.cost.control_flow import instruction_groups
from tritonparse.analysis.cost.gains import is_worth_a_warning, weigh, with_gain
from tritonparse.analysis.cost.launches import costliest_shape, estimate, measured_seconds, traffic_of
from tritonparse.analysis.cost.traffic import Traffic
from tritonparse.analysis.cost.waits import REDUCTIONS, ordering

__all__ = [
    "REDUCTIONS",
    "Cause",
    "Charge",
    "Estimate",
    "Traffic",
    "costliest_shape",
    "estimate",
    "instruction_groups",
    "is_worth_a_warning",
    "measured_seconds",
    "ordering",
    "traffic_of",
    "weigh",
    "with_gain",
]
