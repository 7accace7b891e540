"""The recorded compilations of every Triton release, and small ways to make others."""

import functools
import gzip
import json
from pathlib import Path

from tritonparse.ir import LineKind, SourceMap
from tritonparse.trace.events import Compilation

FOLDER = Path(__file__).parent.parent / "fixtures" / "versions"
TRACES = sorted(path.name.removesuffix(".ndjson.gz") for path in FOLDER.glob("*.ndjson.gz"))
KERNELS = "/home/dev/project/kernels.py"
ACTIVATIONS = "/home/dev/project/activations.py"


@functools.cache
def stages_in(trace):
    """The text of each stage, by kernel."""
    with gzip.open(FOLDER / f"{trace}.ndjson.gz") as lines:
        payloads = [
            event["payload"] for event in map(json.loads, lines) if event["event_type"] == "compilation"
        ]
    return {p["metadata"]["name"]: Compilation(file_content=p["file_content"]).stages for p in payloads}


@functools.cache
def recorded(trace, kernel):
    return map_of(**stages_in(trace)[kernel])


def map_of(**stages):
    return SourceMap.of(Compilation(file_content={f"kernel.{name}": text for name, text in stages.items()}))


def places(location):
    return location and [position[:2] for position in location]


def found(listing, *texts):
    """The indexes of the instructions that contain any of the texts. There must be some."""
    lines = enumerate(zip(listing.kinds, listing.code, strict=True))
    indexes = [
        i for i, (kind, code) in lines if kind == LineKind.INSTRUCTION and any(t in code for t in texts)
    ]
    assert indexes, f"no {texts} in {listing.stage}"
    return indexes


def shown(listing):
    return [code for kind, code in zip(listing.kinds, listing.code, strict=True) if kind != LineKind.NOISE]
