"""The rules. Each is a module named after it, with `check(context) -> Iterable[Finding | Unchecked]`.

The first line of a rule's docstring describes it in SARIF.
"""

import importlib
from dataclasses import dataclass, field
from types import ModuleType

from tritonparse.analysis.context import VariantContext, fact
from tritonparse.analysis.cost import with_gain
from tritonparse.analysis.finding import Finding, NotChecked, Unchecked

VARIANT_RULES: list[str] = [
    # These judge the code that the chip is given.
    "compile-failed",
    "register-spill",
    "serialized-mma",
    "low-occupancy",
    "no-tensor-cores",
    "narrow-access",
    # These judge what the kernel does.
    "launch-failed",
    "nan-origin",
    "offset-overflow",
    "out-of-bounds",
    "padding-leak",
    "autotune-side-effect",
    "ignored-strides",
    "write-race",
    "unwritten-output",
    "uncoalesced-access",
    "not-pipelined",
    "small-grid",
    "layout-conversion",
    # These follow from the cost model.
    "tiny-programs",
    "slow-atomics",
    "double-precision",
    "redundant-loads",
    "instruction-bound",
    "far-from-peak",
    # This follows from the trials of `run --tune`.
    "faster-config",
]
# These compare the variants of a kernel, before any IR is read.
KERNEL_RULES: list[str] = ["recompilation"]
# These judge the calls of libraries, once for the whole run.
RUN_RULES: list[str] = ["unaligned-matmul"]

RULE_CRASHED = "the rule failed on this IR"


@dataclass
class RuleResults:
    findings: list[Finding] = field(default_factory=list)  # the most serious first
    not_checked: dict[str, str] = field(default_factory=dict)  # the reason for each rule
    unchecked: list[Unchecked] = field(default_factory=list)  # parts on which a rule gave up
    failures: list[str] = field(default_factory=list)


def all_rules() -> list[str]:
    return sorted([*VARIANT_RULES, *KERNEL_RULES, *RUN_RULES])


def rule_module(rule: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{rule.replace('-', '_')}")


def run_rule(context: VariantContext, rule: str) -> list[Finding | Unchecked]:
    """What a rule yields, with the gain of each finding. It runs once, though another rule may ask too."""
    known = _yielded(context)
    if rule not in known:
        yielded = rule_module(rule).check(context)
        known[rule] = [with_gain(context, each) if isinstance(each, Finding) else each for each in yielded]
    return known[rule]


@fact
def _yielded(context: VariantContext) -> dict[str, list[Finding | Unchecked]]:
    return {}


def check_variant(context: VariantContext) -> RuleResults:
    results = RuleResults()
    for rule in VARIANT_RULES:
        try:
            yielded = run_rule(context, rule)
            results.findings += [each for each in yielded if isinstance(each, Finding)]
            results.unchecked += [each for each in yielded if isinstance(each, Unchecked)]
        except NotChecked as reason:
            # If compiling stopped early, no other trace and no flag would bring what the rule lacks.
            stopped_early = context.variant.error and not {"ptx", "amdgcn"} & set(context.variant.stages)
            results.not_checked[rule] = "it did not compile" if stopped_early else str(reason)
        except Exception as error:  # strange IR must not cost the reader the whole report
            results.not_checked[rule] = RULE_CRASHED
            results.failures.append(f"the rule {rule} failed ({type(error).__name__}: {error})")
    results.findings.sort(key=lambda finding: finding.sort_key)
    return results
