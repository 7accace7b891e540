"""Taking files and panes out of finished pages, together with every link that led to them."""

import json
import posixpath
import re
from collections.abc import Iterable
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from tritonparse.report.sharing.details import Detail

_WHY = "Left out to keep the report small"
_LISTING_START = re.compile(r'<div class="listing ir"[^<>]*>')
_DOWNLOAD = re.compile(r'<a class="download" href="([^"]*)"[^<>]*>[^<>]*</a>')
_QUOTED_LINK = re.compile(r'(<a(?: [^<>]*?)?) href="([^"]*)"')
_SEARCH_INDEX = re.compile(r'(<script type="application/json" id="search-index">)([^<]*)')


def find_listing(page: str, stage: str) -> slice:
    """Where the lines of a stage lie in a variant's page."""
    pane = re.search(f'<section class="pane [^<>]*data-stage="{stage}"', page)
    listing = pane and _LISTING_START.search(page, pane.end())
    if not listing:
        return slice(0, 0)
    return slice(listing.end(), page.rindex("</div>", 0, page.index("</section>", listing.end())))


class Cuts:
    def __init__(self, details: Iterable[Detail]) -> None:
        self.files: set[str] = set()
        self._panes: dict[str, set[str]] = {}
        for detail in details:
            self.files.update(detail.files)
            self._panes.setdefault(detail.page, set()).update(detail.panes)

    def apply_to_page(self, name: str, page: str) -> str:
        for stage in self._panes.get(name, ()):
            if (lines := find_listing(page, stage)).stop:
                page = f'{page[: lines.start]}<p class="empty">{_WHY}.</p>{page[lines.stop :]}'
            page = re.sub(rf" href=#{stage}-\d+(?=[ >])(?=[^<>]*>)", "", page)
        page = _DOWNLOAD.sub(lambda link: "" if self._is_gone(name, link[1]) else link[0], page)
        page = _QUOTED_LINK.sub(
            lambda link: (
                f'{link[1]} data-left-out title="{_WHY}"' if self._is_gone(name, link[2]) else link[0]
            ),
            page,
        )
        return _SEARCH_INDEX.sub(lambda found: found[1] + self._apply_to_search(found[2]), page)

    def apply_to_facts(self, value: Any) -> Any:
        """The path of a file that is gone becomes null, or leaves its list."""
        if isinstance(value, dict):
            return {key: self.apply_to_facts(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.apply_to_facts(item) for item in value if not self._names_a_cut(item)]
        return None if self._names_a_cut(value) else value

    def _names_a_cut(self, value: object) -> bool:
        return isinstance(value, str) and value.partition("#")[0] in self.files

    def _is_gone(self, page: str, link: str) -> bool:
        path, _, anchor = link.partition("#")
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page), path)) if path else page
        stage, _, line = anchor.rpartition("-")
        return target in self.files or (line.isdigit() and stage in self._panes.get(target, ()))

    def _apply_to_search(self, text: str) -> str:
        index = json.loads(text)

        def remains(page: int, anchor: str) -> bool:
            return not self._is_gone("", f"{index['pages'][page][0]}#{anchor}")

        opcodes = [(name, [at for at in places if remains(*at)]) for name, places in index["opcodes"]]
        index["opcodes"] = [(name, places) for name, places in opcodes if places]
        index["lines"] = [line for line in index["lines"] if remains(*line[-2:])]
        return str(htmlsafe_json_dumps(index, separators=(",", ":")))
