"""The traces that this process is still writing. A reader in the same process must find them whole."""

import weakref
from typing import Protocol


class Flushable(Protocol):
    def flush(self) -> object: ...


being_written: "weakref.WeakSet[Flushable]" = weakref.WeakSet()


def flush_own_traces() -> None:
    for writer in list(being_written):
        writer.flush()
