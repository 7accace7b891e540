"""What changed between two variants: the settings that were changed, and what came of it."""

import re
from collections import Counter
from dataclasses import dataclass

from tritonparse.analysis.finding import SEVERITIES
from tritonparse.analysis.traits import Difference, compare
from tritonparse.diff.figures import FigureChange, compare_figures
from tritonparse.diff.pairing import Pair
from tritonparse.diff.snapshot import FindingSnapshot, Function, VariantSnapshot

_NUMBER = re.compile(r"\d[\d.,]*")
_ALWAYS_CHECKED = "compile-failed"


@dataclass(frozen=True)
class VariantChange:
    settings: list[Difference]
    source_changed: bool
    gained: list[FindingSnapshot]
    lost: list[FindingSnapshot]
    kept: list[FindingSnapshot]
    unknown: list[FindingSnapshot]  # found on one side; the other could not be checked for them
    figures: list[FigureChange]
    shapes_changed: bool

    @property
    def moved(self) -> list[FigureChange]:
        return [change for change in self.figures if change.moved]

    @property
    def causes(self) -> list[str]:
        settings = [f"{d.name} {d.before} → {d.after}" for d in self.settings]
        return settings + ["source changed"] * self.source_changed


def compare_variants(pair: Pair) -> VariantChange:
    before, after = pair.before.variant, pair.after.variant
    # A candidate's faults are its own, picked or not.
    old, new = (variant.findings or variant.details.dormant for variant in (before, after))
    gained, lost = _surplus(new, old), _surplus(old, new)
    unknown = [f for f in gained if not _checked(before, f)] + [f for f in lost if not _checked(after, f)]
    shapes = [{(s.arguments, s.grid) for s in v.details.shapes if s.arguments} for v in (before, after)]
    return VariantChange(
        settings=compare(before.traits, after.traits),
        source_changed=_source_changed(pair),
        gained=[finding for finding in gained if finding not in unknown],
        lost=[finding for finding in lost if finding not in unknown],
        kept=[finding for finding in new if finding not in gained],
        unknown=unknown,
        figures=compare_figures(before, after),
        shapes_changed=all(shapes) and shapes[0] != shapes[1],
    )


def is_news(pair: Pair, change: VariantChange) -> bool:
    """Whether there is anything to tell, the code aside."""
    if change.causes or pair.before.variant.discarded or pair.after.variant.discarded:
        return bool(change.causes)  # anything else about a candidate follows from the pick
    moved = any(not figure.is_noise for figure in change.moved)
    return moved or change.shapes_changed or bool(change.gained or change.lost)


def pair_functions(before: VariantSnapshot, after: VariantSnapshot) -> list[tuple[Function, Function]]:
    """The kernel, then the callees whose text both sides hold."""
    old, new = before.details.functions, after.details.functions
    if not old or not new:
        return []
    callees = {function.name: function for function in old[1:]}
    return [(old[0], new[0]), *((callees[f.name], f) for f in new[1:] if f.name in callees)]


def _source_changed(pair: Pair) -> bool:
    functions = pair_functions(pair.before.variant, pair.after.variant)
    callees_changed = any(old.text.rstrip() != new.text.rstrip() for old, new in functions[1:])
    return bool(functions) and (pair.before.digest != pair.after.digest or callees_changed)


def _checked(variant: VariantSnapshot, finding: FindingSnapshot) -> bool:
    if finding.rule == _ALWAYS_CHECKED:
        return True
    return variant.compiled and finding.rule not in variant.not_checked


def _surplus(these: tuple[FindingSnapshot, ...], those: tuple[FindingSnapshot, ...]) -> list[FindingSnapshot]:
    """The findings that `those` don't account for with one of the same rule that is at least as grave.

    Lines and figures move, so a finding is known by its rule, and among those of one rule by its words.
    """
    wordings = Counter(map(_wording, those))
    spare = sorted(those, key=_gravity, reverse=True)
    surplus = []
    for finding in sorted(these, key=lambda f: (_gravity(f), not wordings[_wording(f)])):
        match = next((f for f in spare if f.rule == finding.rule and _gravity(f) <= _gravity(finding)), None)
        if match is None:
            surplus.append(finding)
        else:
            spare.remove(match)
    return sorted(surplus, key=these.index)


def _gravity(finding: FindingSnapshot) -> int:
    return SEVERITIES.index(finding.severity)


def _wording(finding: FindingSnapshot) -> tuple[str, str]:
    return finding.rule, _NUMBER.sub("", finding.message)
