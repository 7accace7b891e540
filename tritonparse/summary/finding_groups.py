"""The findings of a run as every output lists them, grouped and ranked, and what was not checked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from tritonparse.summary.findings import CORRECTNESS_RULES, VALUE_RULES, Finding, Gain, Unchecked
from tritonparse.summary.kernels import KernelSummary, VariantSummary

# A note that could gain this share of the time, and this many seconds in each launch, is not minor.
_NOTABLE_SHARE, _NOTABLE_SECONDS = 0.1, 5e-6


@dataclass
class FindingGroup:
    """The variants of one kernel that have the same findings on the same lines, the main one first."""

    kernel: KernelSummary
    variants: list[VariantSummary]
    findings: list[Finding]  # those of the main variant

    @property
    def variant(self) -> VariantSummary:
        return self.variants[0]

    @property
    def is_wrong(self) -> bool:
        """Whether it is about a kernel that gives a wrong result, or none."""
        first = self.findings[0]
        return first.severity == "error" or (first.is_problem and first.is_about_correctness)

    def gain(self, finding: Finding) -> Gain | None:
        """That of one of its `findings`, with the seconds of all its variants."""
        alike = (
            (f.gain.seconds for f in variant.findings if f.gain and _cause(f) == _cause(finding))
            for variant in self.variants[1:]
        )
        others = sum(max(seconds, default=0) for seconds in alike)
        return finding.gain and replace(finding.gain, seconds=finding.gain.seconds + others)

    @property
    def seconds_to_gain(self) -> float:
        """The largest gain among its most serious findings. Gains overlap, so they are not added up."""
        gains = (self.gain(f) for f in self.findings if f.severity == self.findings[0].severity)
        return max((gain.seconds for gain in gains if gain), default=0)

    @property
    def sort_key(self) -> tuple[float, ...]:
        """By severity; then by the time to gain; where that is unknown, by measured time and judged cost."""
        severity, is_about_speed, _, cost = self.findings[0].sort_key
        seconds = sum(variant.gpu_seconds or 0 for variant in self.variants)
        return severity, is_about_speed, -self.seconds_to_gain, -seconds, cost, -self.variant.launches


class UncheckedParts(NamedTuple):
    """All on which one rule gave up for one reason."""

    rule: str
    reason: str
    total: int
    kernels: list[tuple[KernelSummary, VariantSummary]]  # each with the first such variant


def group_findings(kernels: Iterable[KernelSummary]) -> list[FindingGroup]:
    """The most urgent group comes first. What is wrong and what is slow never share a group."""
    groups: dict[object, FindingGroup] = {}
    for kernel in kernels:
        for finding, variant, others in kernel.counted_findings:
            if finding.is_about_correctness:
                alike = kernel.page, variant.hash, frozenset(other.hash for other in others)
                groups.setdefault(alike, FindingGroup(kernel, [variant, *others], [])).findings.append(
                    finding
                )
        for variant in sorted(kernel.variants, key=lambda variant: -variant.launches):
            if slow := [finding for finding in variant.findings if not finding.is_about_correctness]:
                is_tried = any(finding.tried for finding in slow)  # which holds for this variant alone
                key = kernel.page, frozenset(map(_cause, slow)), is_tried and variant.hash
                groups.setdefault(key, FindingGroup(kernel, [], slow)).variants.append(variant)
    for group in groups.values():
        group.findings.sort(key=lambda finding: finding.sort_key)
    return sorted(groups.values(), key=lambda group: group.sort_key)


def _cause(finding: Finding) -> object:
    return finding.rule, finding.severity, finding.line


def launched_variants(variants: Iterable[VariantSummary]) -> list[VariantSummary]:
    """Those that the program launched, the one that took the most time first."""
    return sorted(
        (v for v in variants if v.launches or v.replayed_launches),
        key=lambda v: (-(v.gpu_seconds or 0), -(v.estimated_seconds or 0) * v.launches, -v.launches),
    )


def is_worth_a_look(finding: Finding) -> bool:
    """Advice that is hard to follow, as in generated code, is only a note even if it could gain much."""
    gain = finding.gain
    return finding.is_problem or (
        gain is not None and gain.share >= _NOTABLE_SHARE and gain.seconds_each >= _NOTABLE_SECONDS
    )


def split_minor(groups: Sequence[FindingGroup]) -> tuple[list[FindingGroup], list[FindingGroup]]:
    """Those that are worth a look, the most time to gain first, and the minor ones."""
    major = [group for group in groups if any(map(is_worth_a_look, group.findings))]
    minor = [group for group in groups if not any(map(is_worth_a_look, group.findings))]
    return sorted(major, key=lambda group: -group.seconds_to_gain), minor


def rank_findings(kernels: Iterable[KernelSummary]) -> list[tuple[FindingGroup, Finding]]:
    """One list, for plain text. Where no gain decides, the findings of a group stay together."""

    def key(item: tuple[FindingGroup, Finding]) -> tuple[object, ...]:
        gain = item[0].gain(item[1])
        return *item[1].sort_key[:2], -gain.seconds if gain else 0

    return sorted(((group, each) for group in group_findings(kernels) for each in group.findings), key=key)


def fold_groups(groups: Sequence[FindingGroup], limit: int) -> tuple[list[FindingGroup], list[FindingGroup]]:
    """Those shown and those folded away. Past the first `limit`, the first case of each rule is shown too."""
    shown: list[FindingGroup] = []
    folded: list[FindingGroup] = []
    seen: set[str] = set()
    for group in groups:
        rules = {finding.rule for finding in group.findings}
        (shown if len(shown) < limit or not rules <= seen else folded).append(group)
        seen |= rules
    return shown, folded


def list_unchecked(kernels: Iterable[KernelSummary]) -> dict[str, dict[str, int]]:
    """For each reason, the rules that it kept from running, and on how many variants where they count."""
    unchecked: dict[str, dict[str, int]] = {}
    for variant in (variant for kernel in kernels for variant in kernel.variants):
        for rule, reason in variant.not_checked.items():
            counts = not variant.discarded or (rule in CORRECTNESS_RULES and variant.may_have_run)
            if counts and rule not in VALUE_RULES:
                rules = unchecked.setdefault(reason, {})
                rules[rule] = rules.get(rule, 0) + 1
    return unchecked


def list_not_run(kernels: Iterable[KernelSummary]) -> dict[str, str]:
    """The rules that need `--check` and lacked it on a variant in use, each with the commonest reason."""
    reasons: dict[str, Counter[str]] = {}
    for variant in (variant for kernel in kernels for variant in kernel.used_variants):
        for rule in sorted(VALUE_RULES & variant.not_checked.keys()) if variant.may_have_run else ():
            reasons.setdefault(rule, Counter())[variant.not_checked[rule]] += 1
    rules = sorted(reasons, key=lambda rule: rule not in CORRECTNESS_RULES)
    return {rule: reasons[rule].most_common(1)[0][0] for rule in rules}


def list_unchecked_parts(kernels: Iterable[KernelSummary]) -> list[UncheckedParts]:
    """By rule, and then the most first."""
    totals: Counter[tuple[str, str]] = Counter()
    owners: dict[tuple[str, str], dict[str | None, tuple[KernelSummary, VariantSummary]]] = {}
    for kernel in kernels:
        for variant in sorted(kernel.variants, key=lambda variant: variant.discarded):
            for part in (*variant.unchecked, *_accesses_of_idle_candidate(variant)):
                totals[part.rule, part.reason] += part.count
                owners.setdefault((part.rule, part.reason), {}).setdefault(kernel.page, (kernel, variant))
    parts = (UncheckedParts(*key, total, list(owners[key].values())) for key, total in totals.items())
    return sorted(parts, key=lambda each: (each.rule != "out-of-bounds", each.rule, -each.total))


def _accesses_of_idle_candidate(variant: VariantSummary) -> list[Unchecked]:
    """They are among the total's "not checked", although no rule is missed on a candidate that never ran."""
    reason = variant.not_checked.get("out-of-bounds")
    if reason and variant.accesses and variant.discarded and not variant.may_have_run:
        return [Unchecked("out-of-bounds", reason, count=variant.accesses.not_checked)]
    return []


def count_undecided_problems(kernels: Iterable[KernelSummary]) -> int:
    """The candidates that a GPU might pick and whose warnings stay in the tuning table."""
    return sum(
        variant.undecided and any(finding.is_problem for finding in variant.for_comparison.candidate_findings)
        for kernel in kernels
        for variant in kernel.variants
    )
