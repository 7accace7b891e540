"""The traced program's own files, where they are still on this machine. They are read, never run."""

import tokenize
from pathlib import Path, PurePosixPath

from tritonparse.reproducer.ingestion.ndjson import is_nested
from tritonparse.reproducer.literals import is_identifier
from tritonparse.reproducer.types import Origin, Recording
from tritonparse.trace.events import SourceText

_MAX_BYTES = 2_000_000


class ProgramFiles:
    def __init__(self, recording: Recording, source_repo_dir: str | None) -> None:
        """`source_repo_dir` is a checkout of the program in another place than the traced one."""
        self._recording = recording
        self._source = recording.compilation.python_source or SourceText()
        self._repository = source_repo_dir
        self.kernel_file = self._locate(self._source.file_path)
        text = _read(self.kernel_file) or ""
        # A trace may name any path. Only a file that holds the traced kernel counts as the program's.
        code = _squeezed(self._source.code)
        self.unchanged = "def " in code and code in _squeezed(text)
        self._text = text

    def read(self, recorded_path: str) -> str | None:
        return _read(self._locate(recorded_path)) if self.unchanged else None

    def obstacle(self) -> str | None:
        """Why no script could ever import the kernel."""
        source, kernel = self._source, self._kernel_record()
        if self._recording.is_inductor:
            return "Inductor generated it"
        if is_nested(source) or "." in str(kernel.get("qualname", "")):
            return "it is defined inside a function or class"
        if not source.file_path.endswith(".py") or not is_identifier(PurePosixPath(source.file_path).stem):
            return "its file is not a module"
        if self._is_unguarded_script():
            return "importing its file would run the program"
        return None

    def doubt(self) -> str | None:
        """Why importing the kernel would fail on this machine, or give another one."""
        if self.kernel_file is None:
            return "its file is not on this machine"
        return None if self.unchanged else "its file has changed since it was traced"

    def origin(self) -> Origin:
        path = self.kernel_file or Path(self._source.file_path)
        parts = [*path.parent.parts, *([] if path.stem == "__init__" else [path.stem])]
        recorded = str(self._kernel_record().get("module", "")).split(".")
        length = len(recorded) if parts[-len(recorded) :] == recorded else 1
        while length < len(parts) - 1 and Path(*parts[:-length], "__init__.py").is_file():
            length += 1
        return Origin(str(Path(*parts[:-length])), ".".join(parts[-length:]))

    def _kernel_record(self) -> dict[str, object]:
        match self._recording.compilation.definition:
            case {"functions": [dict() as kernel, *_]}:
                return kernel
        return {}

    def _is_unguarded_script(self) -> bool:
        frames = self._recording.launch.stack
        at_top = any(f.filename == self._source.file_path and f.name == "<module>" for f in frames)
        return at_top and self.unchanged and "__name__" not in self._text

    def _locate(self, recorded_path: str) -> Path | None:
        parts = PurePosixPath(recorded_path).parts
        if not recorded_path.endswith(".py") or "\0" in recorded_path:
            return None
        moved = [Path(self._repository, *parts[i:]) for i in range(1, len(parts))] if self._repository else []
        try:
            return next((path.absolute() for path in [*moved, Path(recorded_path)] if path.is_file()), None)
        except OSError:  # such as a name that is too long
            return None


def _read(path: Path | None) -> str | None:
    try:
        if path is None or path.stat().st_size > _MAX_BYTES:
            return None
        with tokenize.open(path) as file:
            return file.read()
    except (OSError, SyntaxError, UnicodeError):
        return None


def _squeezed(code: str) -> str:
    return " ".join(code.split())
