"""A link checker: every link and anchor resolves, and none leaves the folder."""

import os
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class _Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.links, self.ids, self.repeated = set(), set(), set()
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        for name, value in attributes:
            if name in ("href", "src", "action", "data", "srcset", "poster"):
                self.links.add(value or "")
            elif name == "id":
                (self.repeated if value in self.ids else self.ids).add(value)


def broken_links(folder):
    folder = Path(folder).resolve()
    pages = {path: _Page(path) for path in folder.rglob("*.html")}
    assert pages, f"no pages in {folder}"
    problems = []
    for path, page in pages.items():
        name = path.relative_to(folder)
        problems += [f"{name}: the id {repeated} is used twice" for repeated in page.repeated]
        for link in page.links:
            parts = urlsplit(link)
            target = Path(os.path.normpath(path.parent / unquote(parts.path))) if parts.path else path
            if parts.scheme or parts.netloc or link.startswith("/") or not target.is_relative_to(folder):
                problems.append(f"{name}: {link} leaves the folder")
            elif target not in pages and not target.is_file():
                problems.append(f"{name}: {link} is missing")
            elif parts.fragment and (target not in pages or unquote(parts.fragment) not in pages[target].ids):
                problems.append(f"{name}: {link} has no anchor")
    return sorted(problems)
