"""One stage of IR as markup. A report holds millions of these lines, so they are not built in a template.

A line is `<p id=ptx-120 class=s7><a href=#ptx-120>120</a><a href=#L48>48</a>code`: its own link, the link
to its Python line, and the classes that it shares with its counterparts.
"""

import functools
import html
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import compress

from markupsafe import Markup

from tritonparse.ir import Counts, Listing, SourceMap, Stage, find_stage
from tritonparse.ir.listing import NOISE
from tritonparse.report.python_pane import LineLink
from tritonparse.report.urls import stage_key

# The browser lays out only the blocks in view. code.css assumes this many lines in each.
BLOCK_LINES = 200
# LLVM spells out a struct of 256 floats on every line that touches it.
LINE_LIMIT, LINE_HEAD, LINE_TAIL = 420, 240, 120

_UNLINKED = LineLink("", "<s></s>")


@dataclass
class StagePane:
    key: str
    title: str
    counts: Counts
    download: str
    html: Markup
    shown: bool
    has_ptx_links: bool


def build_stage_pane(
    source_map: SourceMap,
    stage: str,
    links: Mapping[int, LineLink],
    cited: Collection[int],
    download: str,
    shown: bool,
) -> StagePane:
    """`cited` lines are shown even if they are noise, because a finding points at them."""
    listing, kind = source_map.listings[stage], find_stage(stage)
    visible = list(map(NOISE.__ne__, listing.kinds))
    for number in cited:
        visible[number - 1] = True
    rows = _rows(listing, kind, visible, links, _ptx_links(source_map, listing))
    blocks = [rows[at : at + BLOCK_LINES] for at in range(0, len(rows), BLOCK_LINES)]
    markup = "".join(
        f"<div{' class=block' if len(block) == BLOCK_LINES else ''}>{''.join(block)}</div>\n"
        for block in blocks
    )
    counts = source_map.counts(stage)
    return StagePane(
        stage_key(stage), kind.title, counts, download, Markup(markup), shown, bool(listing.ptx_lines)
    )


def _rows(
    listing: Listing, stage: Stage, visible: list[bool], links: Mapping[int, LineLink], to_ptx: dict[int, str]
) -> list[str]:
    key, rows = stage_key(listing.stage), []
    comment = html.escape(stage.comment or "\n", quote=False)
    for number, code, opcode, location in zip(
        compress(range(1, len(visible) + 1), visible),
        _escape_and_colour(list(compress(listing.code, visible)), stage),
        compress(listing.opcodes, visible),
        map(id, compress(listing.locations, visible)),
        strict=False,
    ):
        if opcode:
            plain, marked = _opcode_markup(opcode)
            code = f" {code}".replace(plain, marked, 1)[1:]
        elif code.lstrip().startswith(comment):
            code = f"<em>{code}</em>"
        classes, link = links.get(location, _UNLINKED)
        if to_ptx:
            link += to_ptx.get(number, "<s></s>")
        rows.append(f"<p id={key}-{number}{classes}><a href=#{key}-{number}>{number}</a>{link}{code}")
    return rows


def _escape_and_colour(codes: list[str], stage: Stage) -> list[str]:
    """All lines in one go, which is several times faster than one by one."""
    if max(map(len, codes), default=0) > LINE_LIMIT:
        codes = [_fold(code) if len(code) > LINE_LIMIT else code for code in codes]
    text = html.escape("\n".join(codes).replace("\r", " "), quote=False)
    if stage.types is not None and not stage.types.groups:
        parts = _capturing(stage.types).split(text)
        parts[1::2] = map(_type_markup, parts[1::2])
        text = "".join(parts)
    elif stage.types is not None:
        text = stage.types.sub(r"<i>\g<0></i>", text)
    return text.split("\n")


def _fold(code: str) -> str:
    return f"{code[:LINE_HEAD]} ⋯ {len(code) - LINE_HEAD - LINE_TAIL:,} more in the download ⋯ {code[-LINE_TAIL:]}"


@functools.cache
def _capturing(pattern: re.Pattern[str]) -> re.Pattern[str]:
    return re.compile(f"({pattern.pattern})", pattern.flags)


@functools.lru_cache(maxsize=4096)
def _type_markup(name: str) -> str:
    return f"<i>{name}</i>"


@functools.lru_cache(maxsize=4096)
def _opcode_markup(opcode: str) -> tuple[str, str]:
    """With the space before it, which sets it apart from a result of the same name."""
    name = html.escape(opcode, quote=False)
    return f" {name}", f" <b>{name}</b>"


def _ptx_links(source_map: SourceMap, listing: Listing) -> dict[int, str]:
    kinds = source_map.listings["ptx"].kinds if "ptx" in source_map.listings else []
    return {
        number: f"<a href=#ptx-{target}>{target}</a>"
        for number, target in listing.ptx_lines.items()
        if 0 < target <= len(kinds) and kinds[target - 1] != NOISE
    }
