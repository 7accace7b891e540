"""File names: short, lower-case ASCII, safe on every system, and the same from build to build."""

import hashlib
import re
from collections.abc import Iterable

from tritonparse.trace.model import Kernel, Variant

_UNSAFE = re.compile(r"[^a-z0-9]+")
_HASH = re.compile(r"[0-9a-f]{8}")
_NAME_LENGTH = 32
# Any other stage is saved as .txt, lest a trace name a file type that a browser or mail filter acts on.
_KNOWN_STAGES = {"source", "ttir", "glir", "ttgir", "llir", "ptx", "sass", "amdgcn", "ttadapter", "bcmlir"}


def kernel_folder(kernel: Kernel) -> str:
    """The digest keeps apart names that differ only in case, in punctuation or far to the right."""
    words = _UNSAFE.sub("-", kernel.name.lower()).strip("-")[:_NAME_LENGTH].rstrip("-") or "kernel"
    identity = kernel.name if kernel.qualifier is None else f"{kernel.name}\n{kernel.short_qualifier}"
    return f"kernels/{words}-{_digest(identity)[:8]}"


def variant_stems(variants: Iterable[Variant]) -> dict[Variant, str]:
    """The first eight digits of each hash, unless they are taken or are no digits."""
    stems: dict[str, Variant] = {}
    for variant in variants:
        stem = variant.hash[:8]
        stems[stem if _HASH.fullmatch(stem) and stem not in stems else _digest(variant.hash)[:16]] = variant
    return {variant: stem for stem, variant in stems.items()}


def stage_key(stage: str) -> str:
    """A stage's name in anchors."""
    return stage if re.fullmatch(r"[a-z][a-z0-9]{0,15}", stage) else f"x{_digest(stage)[:6]}"


def stage_file(stem: str, stage: str) -> str:
    return f"{stem}.{stage}" if stage in _KNOWN_STAGES else f"{stem}-{stage_key(stage)}.txt"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
