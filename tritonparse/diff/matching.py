"""Which kernel of one run is which of another, although hashes, paths, lines and numbers all move.

Variants are paired first, among all kernels whose names have one stem: Inductor may give one kernel two
numbers, or two kernels one. Kernels then follow their variants.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from tritonparse.diff.pairing import Member, Pair, body_similarity, pair_variants
from tritonparse.diff.snapshot import KernelSnapshot, Snapshot

# How alike two sources must be for a new name to count as a renaming. Small kernels all look much the same.
_RENAMED = 0.85
# Past this many pairs of a lost and a new name, only equal sources are looked for.
_RENAMING_LIMIT = 10_000


@dataclass(eq=False)
class KernelMatch:
    """A kernel of the new run, and what it was."""

    kernel: KernelSnapshot
    pairs: list[Pair] = field(default_factory=list)
    gained: list[Member] = field(default_factory=list)  # variants without a counterpart
    lost: list[Member] = field(default_factory=list)
    formerly: list[KernelSnapshot] = field(default_factory=list)  # empty for a kernel that was added

    @property
    def renamed_from(self) -> str | None:
        return next((old.name for old in self.formerly if old.stem != self.kernel.stem), None)


@dataclass
class Matching:
    kernels: list[KernelMatch]  # in the order of the new run
    removed: list[KernelSnapshot]

    @property
    def added(self) -> list[KernelMatch]:
        return [match for match in self.kernels if not match.formerly]

    @property
    def pairs(self) -> list[Pair]:
        return [pair for match in self.kernels for pair in match.pairs]


def match_runs(before: Snapshot, after: Snapshot) -> Matching:
    old, new = _families(before), _families(after)
    pairs = [pair for stem in new if stem in old for pair in pair_variants(old[stem], new[stem])]
    pairs += _pair_renamed(
        [members for stem, members in old.items() if members and stem not in new],
        [members for stem, members in new.items() if members and stem not in old],
    )
    by_member = {pair.after: pair for pair in pairs}
    # Snapshots are equal by value, and two kernels may be, so these go by identity.
    matches = {id(kernel): KernelMatch(kernel) for kernel in after.kernels}
    heirs: dict[int, Counter[KernelMatch]] = {}
    for member in (member for members in new.values() for member in members):
        match = matches[id(member.kernel)]
        if pair := by_member.get(member):
            match.pairs.append(pair)
            heirs.setdefault(id(pair.before.kernel), Counter())[match] += 1
        else:
            match.gained.append(member)
    _match_by_name(before, list(matches.values()), heirs)
    for kernel in before.kernels:
        for match in heirs.get(id(kernel), ()):
            match.formerly.append(kernel)
    paired = {pair.before for pair in pairs}
    for member in (member for members in old.values() for member in members):
        if member not in paired and id(member.kernel) in heirs:
            heirs[id(member.kernel)].most_common(1)[0][0].lost.append(member)
    return Matching(list(matches.values()), [kernel for kernel in before.kernels if id(kernel) not in heirs])


def _families(run: Snapshot) -> dict[str, list[Member]]:
    families: dict[str, list[Member]] = {}
    for kernel in run.kernels:
        families.setdefault(kernel.stem, []).extend(Member(kernel, variant) for variant in kernel.variants)
    return families


def _match_by_name(
    before: Snapshot, matches: list[KernelMatch], heirs: dict[int, Counter[KernelMatch]]
) -> None:
    """Of a kernel without variants, the trace holds only the name."""
    free: dict[str, list[KernelMatch]] = {}
    for match in matches:
        if not match.pairs:
            free.setdefault(match.kernel.stem, []).append(match)
    for kernel in before.kernels:
        options = [m for m in free.get(kernel.stem, []) if not (kernel.variants and m.kernel.variants)]
        if options and id(kernel) not in heirs:
            match = min(options, key=lambda match: match.kernel.name != kernel.name)
            free[kernel.stem].remove(match)
            heirs[id(kernel)] = Counter([match])


def _pair_renamed(lost: list[list[Member]], new: list[list[Member]]) -> Iterator[Pair]:
    if len(lost) * len(new) <= _RENAMING_LIMIT:
        options = [(_alike(a[0], b[0]), i, j) for i, a in enumerate(lost) for j, b in enumerate(new)]
    else:
        places = {members[0].variant.body: i for i, members in enumerate(lost) if members[0].variant.body}
        options = [(1.0, places[body], j) for j, b in enumerate(new) if (body := b[0].variant.body) in places]
    taken: set[Member] = set()
    for likeness, i, j in sorted(options, key=lambda option: -option[0]):
        if likeness >= _RENAMED and taken.isdisjoint(firsts := {lost[i][0], new[j][0]}):
            taken |= firsts
            doubt = f"the names differ, and the sources are {likeness:.0%} alike" if likeness < 1 else None
            for pair in pair_variants(lost[i], new[j]):
                yield Pair(pair.before, pair.after, "fuzzy_name" if doubt else "source", doubt or pair.doubt)


def _alike(a: Member, b: Member) -> float:
    first, second = a.variant, b.variant
    comparable = first.body and second.body and first.details.generated == second.details.generated
    return body_similarity(first.body, second.body) if comparable else 0.0
