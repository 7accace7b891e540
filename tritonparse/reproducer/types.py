"""What goes into a reproducer, and what comes out."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from tritonparse.errors import TraceError
from tritonparse.trace.events import Compilation, Environment, Launch, SourceText


class KernelImportMode(str, enum.Enum):
    """Where a script gets its kernel from."""

    DEFAULT = "default"  # imports it from the program's file
    COPY = "copy"  # holds its source, with all that it calls
    OVERRIDE_TTIR = "override-ttir"  # compiles the recorded TTIR


class ReproducerError(TraceError):
    """No working script can be written. The text says what is missing."""


class MissingSourceError(ReproducerError):
    """The trace lacks Python code that the kernel needs. Its TTIR would do instead."""


@dataclass(frozen=True)
class Recording:
    """One launch, with all that the trace knows about it."""

    compilation: Compilation
    launch: Launch
    environment: Environment | None = None
    others: Sequence[SourceText] = ()  # the sources of other kernels, which this one may call


@dataclass(frozen=True)
class Script:
    text: str
    exact: tuple[str, ...]  # what is as recorded, in words
    invented: tuple[str, ...]  # what is made up, in words; empty if every tensor has its blob
