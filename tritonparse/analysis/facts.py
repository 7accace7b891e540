"""Everything that the analyses say of one variant, gathered so that none of them can fail a build."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from tritonparse.analysis.finding import Finding
from tritonparse.analysis.resources import ResourceUsage, resource_usage
from tritonparse.analysis.rules import check_variant
from tritonparse.analysis.subject import Subject

T = TypeVar("T")


@dataclass(frozen=True)
class AnalysisOptions:
    assemble: bool = False


@dataclass
class VariantFacts:
    resources: ResourceUsage = field(default_factory=ResourceUsage)
    findings: list[Finding] = field(default_factory=list)
    not_checked: dict[str, str] = field(default_factory=dict)  # rule to reason
    failures: list[str] = field(default_factory=list)


def gather_facts(subject: Subject, options: AnalysisOptions) -> VariantFacts:
    verdict = check_variant(subject)

    def attempt(what: str, compute: Callable[[Subject], T], otherwise: T) -> T:
        try:
            return compute(subject)
        except Exception as error:
            verdict.failures.append(f"the analysis of {what} failed ({type(error).__name__}: {error})")
            return otherwise

    return VariantFacts(
        resources=attempt("resources", resource_usage, ResourceUsage()),
        findings=verdict.findings,
        not_checked=verdict.not_checked,
        failures=verdict.failures,
    )
