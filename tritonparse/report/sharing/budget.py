"""Fitting a report into a size: weigh details in their order until enough would go, cut, and check."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tritonparse import assets, words
from tritonparse.errors import OutputError
from tritonparse.report.facts_file import to_json
from tritonparse.report.sharing.cuts import Cuts, find_listing
from tritonparse.report.sharing.details import Detail, list_details
from tritonparse.report.sharing.draft import FACTS, INDEX, STYLE, SUMMARY, Draft
from tritonparse.report.sharing.forms import Form
from tritonparse.report.templating import render

# The weight of a pane is close but not exact, and the notices add a little. This saves most second rounds.
_MARGIN_BYTES, _MARGIN_SHARE = 2000, 0.01


class Omission(NamedTuple):
    what: str
    left_out: int
    of: int

    def __str__(self) -> str:
        return f"{self.what} ({self.left_out:,} of {self.of:,})"


def fit(draft: Draft, form: Form, budget: int) -> list[Omission]:
    """Edits `draft` until it is at most `budget` bytes in `form`. Raises `OutputError` if it never is."""
    size = form.measure(draft)
    if size <= budget:
        return []
    front = {name: draft.read(name) for name in (INDEX, STYLE, FACTS, SUMMARY)}
    details = list_details(json.loads(front[FACTS]), draft.files)
    weights = _weigh(details, dict(draft.files), form)
    count, omissions = 0, []
    while size > budget:
        if count == len(details):
            raise OutputError(
                f"--max-size {budget:,} bytes is too little: with only the index and the kernels' pages, "
                f"the {form.noun} needs {math.ceil(size / 1000)}kB"
            )
        excess, start = size - budget * (1 - _MARGIN_SHARE) + _MARGIN_BYTES, count
        while excess > 0 and count < len(details):
            excess, count = excess - next(weights), count + 1
        omissions = _count(details[:count], details)
        _cut(draft, Cuts(details[start:count]))
        _write_front(draft, front, Cuts(details[:count]), omissions)
        size = form.measure(draft)
    return omissions


def _weigh(details: list[Detail], files: dict[str, Path], form: Form) -> Iterator[int]:
    """What each detail saves once those before it are gone."""
    saved: Counter[str] = Counter()
    for detail in details:
        panes = 0
        if detail.panes:
            page = files[detail.page].read_bytes().decode()
            panes = sum(form.weigh(page[find_listing(page, stage)].encode()) for stage in detail.panes)
            saved[detail.page] += panes
        yield panes + sum(max(form.weigh_file(files[name]) - saved[name], 0) for name in detail.files)


def _count(dropped: list[Detail], details: list[Detail]) -> list[Omission]:
    totals = Counter(detail.kind for detail in details)
    return [Omission(kind.value, n, totals[kind]) for kind, n in Counter(d.kind for d in dropped).items()]


def _cut(draft: Draft, cuts: Cuts) -> None:
    for name in cuts.files:
        del draft.files[name]
    for name in [name for name in draft.files if name.endswith(".html") and name != INDEX]:
        page = draft.read(name)
        if (edited := cuts.apply_to_page(name, page)) != page:
            draft.write(name, edited)


def _write_front(draft: Draft, front: dict[str, str], cuts: Cuts, omissions: list[Omission]) -> None:
    """From their first texts, so that a second round does not say it all twice."""
    index = cuts.apply_to_page(INDEX, front[INDEX])
    heading_end = index.index("</header>", index.index("<main"))
    notice = render("parts/left_out.html", omissions=omissions)
    draft.write(INDEX, index[:heading_end] + notice + index[heading_end:])
    draft.write(STYLE, front[STYLE] + (assets.STATIC / "left_out.css").read_text(encoding="utf-8"))
    facts = cuts.apply_to_facts(json.loads(front[FACTS]))
    draft.write(FACTS, to_json(facts | {"left_out": [omission._asdict() for omission in omissions]}))
    listed = words.series(map(str, omissions), len(omissions))
    draft.write(SUMMARY, f"{front[SUMMARY]}\nLeft out to keep the report small: {listed}.\n")
