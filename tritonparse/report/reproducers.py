"""The scripts that a variant's page offers, one for each of its main launch shapes."""

import html
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from tritonparse.errors import TritonParseError
from tritonparse.report.highlight import highlight_python
from tritonparse.reproducer import MissingSourceError, Script, blobs_within, standalone_script
from tritonparse.reproducer.script import failing_script
from tritonparse.trace.events import Compilation, SourceText
from tritonparse.trace.launches import LaunchShape
from tritonparse.trace.model import Variant

SHAPES_OFFERED = 3
# A script that is longer holds data, or a whole IR, and is only for download.
_VIEW_LIMIT = 40_000


@dataclass
class Reproducer:
    file: str
    shape: LaunchShape | None  # None: it only compiles a variant that failed
    script: Script
    html: Markup | None
    missing: str | None  # why it compiles the recorded TTIR instead of the source


@dataclass
class Offer:
    reproducers: list[Reproducer] = field(default_factory=list)
    refusal: str | None = None
    more_shapes: int = 0
    quoted_name: str = ""


def offer_reproducers(
    variant: Variant, compilation: Compilation, stem: str, callees: Sequence[SourceText], blob_budget: int
) -> Offer:
    """`blob_budget` bytes of recorded tensors go into the script of the main shape."""
    real = variant.log.real_shapes
    shapes: list[LaunchShape | None] = [*(real[:SHAPES_OFFERED] or variant.log.shapes[:1])]
    shapes = shapes or ([None] if variant.error else [])
    offer = Offer(more_shapes=max(len(real) - SHAPES_OFFERED, 0), quoted_name=shlex.quote(variant.name))
    if not shapes:
        offer.refusal = "the trace holds no launch of this variant to replay."
    for shape in shapes:
        try:
            budget = 0 if offer.reproducers else blob_budget
            script, missing = _write_script(variant, compilation, shape, callees, budget)
        except TritonParseError as error:
            offer.refusal = _reason(error)
        except Exception as error:  # a strange trace must not cost the reader the page
            offer.refusal = f"writing it failed ({type(error).__name__}: {error})."
        else:
            file = f"repro-{stem}-{len(offer.reproducers) + 1}.py"
            offer.reproducers.append(Reproducer(file, shape, script, _view(variant, script), missing))
    return offer


def _write_script(
    variant: Variant,
    compilation: Compilation,
    shape: LaunchShape | None,
    callees: Sequence[SourceText],
    budget: int,
) -> tuple[Script, str | None]:
    if shape is None:
        return failing_script(compilation, variant.environment), None
    launch = shape.load()
    blobs = blobs_within(launch, [(shape.first_real or shape.first).file.folder], budget) if budget else None

    def write(from_ttir: bool) -> Script:
        environment = variant.environment
        return standalone_script(
            compilation, launch, environment, others=callees, blobs=blobs, from_ttir=from_ttir
        )

    try:
        return write(from_ttir=False), None
    except MissingSourceError as missing:
        return write(from_ttir=True), _reason(missing)


def _reason(error: TritonParseError) -> str:
    """Without the words for a terminal: the page names the kernel, and takes no flags."""
    return re.sub(r"^no reproducer for \S+: |\. --kernel-import .*", "", str(error)).removesuffix(".") + "."


def _view(variant: Variant, script: Script) -> Markup | None:
    if len(script.text) > _VIEW_LIMIT:
        return None
    # Colouring takes longer than writing, and Inductor's kernels come by the hundred.
    if variant.is_inductor:
        return Markup(html.escape(script.text, quote=False))
    return Markup("\n".join(highlight_python(script.text)))
