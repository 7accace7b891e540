"""`run --tune` measured a faster config, which no other finding's advice leads to."""

from collections.abc import Iterator

from tritonparse.analysis.blame import blame
from tritonparse.analysis.context import VariantContext
from tritonparse.analysis.finding import Finding, NotChecked
from tritonparse.words import percent

RULE = "faster-config"


def check(context: VariantContext) -> Iterator[Finding]:
    """It yields a note. `analysis/trials.py` weighs it by its measured gain, as it does any finding."""
    variant, record = context.variant, context.variant.trials
    if variant.is_inductor or not variant.launches:
        return
    if record is None or (variant.environment and variant.environment.target):
        raise NotChecked("only `run --tune` on a GPU times other configs")
    if (best := record.best_trial) is None:
        if record.stopped:
            raise NotChecked(record.stopped)
    elif all(record.trials.index(best) not in each.trials for each in record.findings):
        yield Finding(
            RULE,
            "note",
            f"takes {percent(best.share_gained or 0)} less time with another config",
            "Time it on your other shapes too, or let `triton.autotune` choose between the two.",
            **blame(context),
            tried=(best,),
        )
