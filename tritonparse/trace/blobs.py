"""Where a trace keeps its saved tensors."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

BLOB_HASH = re.compile(r"[0-9a-f]{128}")


def find_blob(digest: str, folders: Iterable[Path]) -> Path | None:
    """Look under `saved_tensors` in each of `folders`. Only a file that is named by its hash will do."""
    if not BLOB_HASH.fullmatch(digest):
        return None
    names = [f"saved_tensors/{digest[:2]}/{digest}{ending}" for ending in (".bin", ".bin.gz")]
    return next((path for folder in folders for name in names if os.path.isfile(path := folder / name)), None)
