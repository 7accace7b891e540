"""Two versions of a text, aligned line by line, and the words in which two lines differ."""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, zip_longest

from tritonparse.diff.alignment import Block, align, edits
from tritonparse.diff.noise import NO_NOISE, Noise, noise_of
from tritonparse.diff.wiring import split_rewired
from tritonparse.ir import Listing
from tritonparse.ir.listing import NOISE

Span = tuple[int, int]

# The most of their words in which two lines may differ and still be marked: with one opcode, and without.
_RELATED_SHARE, _UNRELATED_SHARE = 0.7, 0.3
# Words are aligned over this many characters. LLVM has lines of thousands, and pages show only a part.
_WORD_REACH = 2000


@dataclass(frozen=True)
class Side:
    """Parallel lists, with an entry for each line that is compared."""

    numbers: Sequence[int]  # in the untouched text, from 1
    texts: list[str]
    keys: list[str]  # the texts without their noise
    kinds: Sequence[object]  # of the lines in a change, those of one kind are set side by side


@dataclass(frozen=True)
class TextDiff:
    before: Side
    after: Side
    blocks: list[Block]
    noise: Noise

    @functools.cached_property
    def changes(self) -> list[Block]:
        return [block for block in self.blocks if not block.same]

    @property
    def removed(self) -> int:
        return sum(len(block.before) for block in self.changes)

    @property
    def added(self) -> int:
        return sum(len(block.after) for block in self.changes)

    def rows(self, block: Block) -> Iterator[tuple[int | None, int | None]]:
        """The lines of a block side by side, as indexes. None leaves that side blank."""
        a, b = block.before, block.after
        if block.same or not a or not b or len(a) == len(b) == 1:
            yield from zip_longest(a, b)
            return
        for part in align(self.before.kinds[a.start : a.stop], self.after.kinds[b.start : b.stop]):
            yield from zip_longest(
                a[part.before.start : part.before.stop], b[part.after.start : part.after.stop]
            )

    def changed_words(self, i: int, j: int) -> tuple[list[Span], list[Span]]:
        """Where two lines of a change differ. Nowhere, if they have too little in common for that to help."""
        before, after = self.before.texts[i], self.after.texts[j]
        if self.before.keys[i] == self.after.keys[j]:  # it uses other values, so only their names differ
            return _changed_words(before, after, NO_NOISE, 1)
        related = self.before.kinds[i] == self.after.kinds[j]
        return _changed_words(before, after, self.noise, _RELATED_SHARE if related else _UNRELATED_SHARE)


def diff_code(before: Listing, after: Listing, kernel_names: Collection[str] = ()) -> TextDiff:
    """Two versions of a stage, less value and register numbers, locations, labels and white space."""
    noise = noise_of(after.stage, kernel_names)
    a, b = _code_side(before, noise), _code_side(after, noise)
    blocks = align(a.keys, b.keys)
    # Assembly repeats itself so much that, once anything differs, like lines are often aligned by chance.
    if noise.values and a.texts != b.texts and (noise.is_mlir or a.keys == b.keys):
        blocks = split_rewired(blocks, a.texts, b.texts, noise.values, noise.is_mlir)
    return TextDiff(a, b, blocks, noise)


def diff_exactly(before: Listing, after: Listing) -> TextDiff:
    a, b = (Side(range(1, len(x.lines) + 1), x.lines, x.lines, x.opcodes) for x in (before, after))
    return TextDiff(a, b, align(a.keys, b.keys), NO_NOISE)


def diff_source(before: str, after: str, before_line: int = 1, after_line: int = 1) -> TextDiff:
    """Two versions of some Python, which start on these lines of their files."""
    a, b = _source_side(before, before_line), _source_side(after, after_line)
    return TextDiff(a, b, align(a.keys, b.keys), NO_NOISE)


def _code_side(listing: Listing, noise: Noise) -> Side:
    shown = list(map(NOISE.__ne__, listing.kinds))
    texts = list(compress(listing.code, shown))
    numbers = list(compress(range(1, len(shown) + 1), shown))
    return Side(numbers, texts, noise.erase(texts), list(compress(listing.opcodes, shown)))


def _source_side(text: str, first: int) -> Side:
    lines = [line.rstrip() for line in text.rstrip().split("\n")] if text else []
    return Side(
        range(first, first + len(lines)), lines, lines, [line.strip().partition(" ")[0] for line in lines]
    )


def _changed_words(before: str, after: str, noise: Noise, share: float) -> tuple[list[Span], list[Span]]:
    a, b = (
        [match for match in noise.words.finditer(line, 0, _WORD_REACH) if match[1]]
        for line in (before, after)
    )
    runs = edits([match[0] for match in a], [match[0] for match in b])
    if sum(i2 - i1 + j2 - j1 for kind, i1, i2, j1, j2 in runs if kind != "equal") > share * (len(a) + len(b)):
        return [], []
    return (
        [(a[i1].start(), a[i2 - 1].end()) for kind, i1, i2, _, _ in runs if kind == "delete"],
        [(b[j1].start(), b[j2 - 1].end()) for kind, _, _, j1, j2 in runs if kind == "insert"],
    )
