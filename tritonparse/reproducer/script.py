"""A reproducer as one string: pure, and quick enough to write one for every variant of a report."""

from collections.abc import Mapping, Sequence

from tritonparse.reproducer.parts import Parts, build_parts
from tritonparse.reproducer.placeholder_replacer import texts_for
from tritonparse.reproducer.templates import compile_only_template, fill, load_template
from tritonparse.reproducer.types import Choices, Recording, Script
from tritonparse.trace.events import Compilation, Environment, Launch, SourceText


def standalone_script(
    compilation: Compilation,
    launch: Launch,
    environment: Environment | None = None,
    *,
    others: Sequence[SourceText] = (),
    blobs: Mapping[str, bytes] | None = None,
    from_ttir: bool = False,
) -> Script:
    """A single file that replays `launch`, and needs only Triton and PyTorch. It opens no path in the trace.

    `others` are the sources of the trace's other kernels: in a trace of TritonParse 0.6, they are the only
    place where a callee can be found. `blobs` come from `blobs_within`.

    Raises `ReproducerError`, saying what is missing, if no working script can be written. If that is a
    `MissingSourceError`, `from_ttir=True` may still work: the script then compiles the recorded TTIR.
    """
    parts = build_parts(
        Recording(compilation, launch, environment, others), Choices(from_ttir, blobs=blobs or {})
    )
    return _fill(load_template("example"), parts)


def failing_script(compilation: Compilation, environment: Environment | None = None) -> Script:
    """A single file that compiles and loads a variant as its program did, when that failed. No launch."""
    recording = Recording(compilation, Launch(grid=(1,)), environment)
    return _fill(compile_only_template(), build_parts(recording, Choices(compile_only=True)))


def _fill(text: str, parts: Parts) -> Script:
    for placeholder, code in texts_for(parts, text).items():
        text = fill(text, placeholder, code)
    return Script(text, parts.exact, parts.invented)
