"""A report's files as they will be sent. Edits go to new files, as the staged ones may be hard links."""

import os
import tempfile
from pathlib import Path

from tritonparse.output import list_files

INDEX, STYLE, FACTS, SUMMARY = "index.html", "style.css", "report.json", "summary.md"


class Draft:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self.files = {name: folder / name for name in list_files(folder)}
        self._folder, self._scratch = folder, scratch

    def read(self, name: str) -> str:
        return self.files[name].read_bytes().decode()

    def write(self, name: str, text: str) -> None:
        # Not by `mkstemp`, whose files only their owner may read.
        self.files[name] = Path(tempfile.mkdtemp(dir=self._scratch), "text")
        self.files[name].write_bytes(text.encode())

    def replace_originals(self) -> None:
        for name in list_files(self._folder):
            if name in self.files:
                os.replace(self.files[name], self._folder / name)
            else:
                (self._folder / name).unlink()
