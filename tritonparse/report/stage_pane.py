"""One stage of IR as markup. A report holds millions of these lines, so they are not built in a template.

A line is `<p id=ptx-120 class=s7><a href=#ptx-120>120</a><a href=#L48>48</a>code`: its own link, the link
to its Python line, and the classes that it shares with its counterparts.
"""

import functools
import html
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import compress, repeat

from markupsafe import Markup

from tritonparse.ir import Counts, Listing, SourceMap, Stage, find_stage
from tritonparse.ir.listing import NOISE
from tritonparse.report.python_pane import LineLink
from tritonparse.report.urls import stage_key

# The browser lays out only the blocks in view. code.css assumes this many lines in each.
BLOCK_LINES = 200
# LLVM spells out a struct of 256 floats on every line that touches it.
LINE_LIMIT, LINE_HEAD, LINE_TAIL = 420, 240, 120
# In a stage with more characters than this, only opcodes and comments are worth their markup.
TYPE_COLOUR_LIMIT = 150_000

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
    counts: Counts,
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
    return StagePane(
        stage_key(stage), kind.title, counts, download, Markup(markup), shown, bool(listing.ptx_lines)
    )


def _rows(
    listing: Listing, stage: Stage, visible: list[bool], links: Mapping[int, LineLink], to_ptx: dict[int, str]
) -> list[str]:
    numbers = list(compress(range(1, len(visible) + 1), visible))
    opcodes = list(compress(listing.opcodes, visible))
    codes = _escape_and_colour(list(compress(listing.code, visible)), opcodes, stage)
    ties = list(map(links.get, map(id, compress(listing.locations, visible)), repeat(_UNLINKED)))
    if to_ptx:
        ties = [
            LineLink(tie.classes, tie.link + to_ptx.get(number, "<s></s>"))
            for number, tie in zip(numbers, ties, strict=True)
        ]
    key = stage_key(listing.stage)
    return [
        f"<p id={key}-{number}{classes}><a href=#{key}-{number}>{number}</a>{link}{code}"
        for number, (classes, link), code in zip(map(str, numbers), ties, codes, strict=False)
    ]


def _escape_and_colour(codes: list[str], opcodes: list[str | None], stage: Stage) -> list[str]:
    if max(map(len, codes), default=0) > LINE_LIMIT:
        codes = [_fold(code) if len(code) > LINE_LIMIT else code for code in codes]
    # One text is several times faster than line by line. The spaces go before a leading opcode.
    text = html.escape(" " + "\n ".join(codes).replace("\r", " "), quote=False)
    first = next((code for code, opcode in zip(codes, opcodes, strict=True) if opcode), "")
    if indent := len(first) - len(first.lstrip(" ")):
        text = text.replace("\n " + " " * indent, "\n ")
    if stage.types is not None and len(text) < TYPE_COLOUR_LIMIT:
        text = _colour_types(text, stage.types)
    marks = {opcode: _opcode_markup(opcode) for opcode in set(opcodes) if opcode}
    comment = html.escape(stage.comment or "\n", quote=False)
    return [
        code.replace(*marks[opcode], 1)[1:]
        if opcode
        else f"<em>{code[1:]}</em>"
        if code.lstrip().startswith(comment)
        else code[1:]
        for code, opcode in zip(text.split("\n"), opcodes, strict=False)
    ]


def _colour_types(text: str, types: re.Pattern[str]) -> str:
    if types.groups:
        return types.sub(r"<i>\g<0></i>", text)
    parts = _capturing(types).split(text)
    parts[1::2] = map("<i>{}</i>".format, parts[1::2])
    return "".join(parts)


def _fold(code: str) -> str:
    hidden = len(code) - LINE_HEAD - LINE_TAIL
    return f"{code[:LINE_HEAD]} ⋯ {hidden:,} more in the download ⋯ {code[-LINE_TAIL:]}"


@functools.cache
def _capturing(pattern: re.Pattern[str]) -> re.Pattern[str]:
    return re.compile(f"({pattern.pattern})", pattern.flags)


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
