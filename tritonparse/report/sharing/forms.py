"""The forms in which a report is sent: what each weighs, how it is written, and how we know it as ours."""

import base64
import re
import zipfile
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from markupsafe import Markup

from tritonparse.report.destination import MANIFEST, manifest_text
from tritonparse.report.sharing.draft import INDEX, STYLE, Draft
from tritonparse.report.templating import render
from tritonparse.workers import default_jobs

TOP_FOLDER = "tritonparse-report"

_ZIP_COMMENT = b"A report written by tritonparse. Extract it, then open index.html."
_ZIP_ENTRY_BYTES, _ZIP_END_BYTES, _ZIP64_END_BYTES = 76, 22, 76
_SINGLE_FILE_START = "<!DOCTYPE html>\n<!-- A whole report in one file, written by tritonparse. -->"
_STYLE_LINK = re.compile(r'<link rel="stylesheet"[^<>]*>')
_UNZIP_HINT = re.compile(r'<p class="unstyled">.*?</p>', re.DOTALL)
_RELATIVE_LINK = re.compile(r'(<a [^<>]*?href=")(?!#|[a-z]+:)')


class Form:
    """As it stands, the plain folder."""

    noun = "folder"

    def __init__(self) -> None:
        self._weights: dict[Path, int] = {}

    def weigh(self, data: bytes) -> int:
        """The bytes that `data` takes up in this form."""
        return len(data)

    def weigh_file(self, path: Path) -> int:
        if path not in self._weights:
            self._weights[path] = self.weigh(path.read_bytes())
        return self._weights[path]

    def measure(self, draft: Draft) -> int:
        """The exact size, without writing anything."""
        with ThreadPoolExecutor(default_jobs()) as threads:  # zlib lets go of the interpreter
            return sum(threads.map(self.weigh_file, draft.files.values())) + self._overhead(draft)

    def _overhead(self, draft: Draft) -> int:
        return sum(map(self.weigh, _bookkeeping(draft).values()))


class Package(Form):
    """A form that is one file."""

    def write(self, draft: Draft, path: Path) -> None:
        raise NotImplementedError

    def is_ours(self, path: Path) -> bool:
        raise NotImplementedError


class Zip(Package):
    noun = "zip"

    def weigh(self, data: bytes) -> int:
        deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
        return len(deflater.compress(data)) + len(deflater.flush())

    def _overhead(self, draft: Draft) -> int:
        names = [f"{TOP_FOLDER}/{name}" for name in (*draft.files, *_bookkeeping(draft))]
        end = _ZIP_END_BYTES + len(_ZIP_COMMENT) + (_ZIP64_END_BYTES if len(names) > 0xFFFF else 0)
        return super()._overhead(draft) + end + sum(_ZIP_ENTRY_BYTES + 2 * len(name) for name in names)

    def write(self, draft: Draft, path: Path) -> None:
        added = _bookkeeping(draft)
        with zipfile.ZipFile(path, "w") as archive:
            archive.comment = _ZIP_COMMENT
            for name in sorted([*draft.files, *added], key=lambda name: (name != INDEX, name)):
                entry = zipfile.ZipInfo(f"{TOP_FOLDER}/{name}")  # dated 1980, so the bytes never change
                entry.create_system, entry.external_attr = 3, 0o100644 << 16
                data = added[name] if name in added else draft.files[name].read_bytes()
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED)

    def is_ours(self, path: Path) -> bool:
        """Not once somebody has added a file to it."""
        try:
            with zipfile.ZipFile(path) as archive:
                listed = [*archive.read(f"{TOP_FOLDER}/{MANIFEST}").decode().splitlines(), MANIFEST]
                added = set(archive.namelist()) - {f"{TOP_FOLDER}/{name}" for name in listed}
                return archive.comment == _ZIP_COMMENT and not added
        except (KeyError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            return False


class SingleFile(Package):
    """The index as plain HTML, then every file compressed, then the script that shows them."""

    noun = "single file"

    def weigh(self, data: bytes) -> int:
        return len(_pack(data))

    def _overhead(self, draft: Draft) -> int:
        return len(b"".join(_shell(draft))) + sum(len(_element(name, b"")) for name in draft.files)

    def write(self, draft: Draft, path: Path) -> None:
        start, end = _shell(draft)
        with path.open("wb") as file:
            file.write(start)
            file.writelines(_elements(draft))
            file.write(end)

    def is_ours(self, path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(_SINGLE_FILE_START)) == _SINGLE_FILE_START.encode()


def _bookkeeping(draft: Draft) -> dict[str, bytes]:
    """What every report's folder gets last."""
    return {".nojekyll": b"", MANIFEST: manifest_text([".nojekyll", *draft.files]).encode()}


def _pack(data: bytes) -> bytes:
    return base64.b64encode(zlib.compress(data))


def _element(name: str, packed: bytes) -> bytes:
    return b'<script type="application/octet-stream" data-file="%s">%s</script>\n' % (name.encode(), packed)


def _elements(draft: Draft) -> Iterator[bytes]:
    return (_element(name, _pack(path.read_bytes())) for name, path in sorted(draft.files.items()))


def _shell(draft: Draft) -> tuple[bytes, bytes]:
    """What comes before the packed files, and what comes after."""
    head, notice, script = render("single_file.html", style=Markup(draft.read(STYLE))).split("<!-- next -->")
    page = _RELATIVE_LINK.sub(r"\1#/", draft.read(INDEX))
    page = _STYLE_LINK.sub(lambda _: head, _UNZIP_HINT.sub(lambda _: notice, page, 1), 1)
    start, body_end, end = page.replace("<!DOCTYPE html>", _SINGLE_FILE_START, 1).rpartition("</body>")
    return start.encode(), (script + body_end + end).encode()
