"""The `ContextBundle` that every placeholder handler is given."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tritonparse.reproducer.specialization import backend_of, launch_options
from tritonparse.reproducer.types import Recording, ReproducerError
from tritonparse.trace.decode import read_compilation, read_launch
from tritonparse.trace.events import SourceText


@dataclass
class KernelInfo:
    file_path: str
    function_name: str
    source_code: str
    call_stack: list[dict[str, Any]]
    is_nested: bool  # defined inside a function or class, so that it can't be imported


@dataclass
class ContextBundle:
    kernel_info: KernelInfo
    compile: dict[str, Any]
    launch: dict[str, Any]
    args: dict[str, Any]
    tensor_args: dict[str, Any]
    raw_launch_event: dict[str, Any]
    raw_comp_event: dict[str, Any]
    source_repo_dir: str | None
    recording: Recording


def build_context_bundle(events: Sequence[Mapping[str, Any]], line_index: int) -> ContextBundle:
    """The bundle for the launch at `line_index` among decoded events."""
    if not 0 <= line_index < len(events) or events[line_index].get("event_type") != "launch":
        raise ReproducerError(f"event {line_index} is not a launch")
    launch = read_launch(json.dumps(events[line_index]).encode())
    key, wanted = ("hash", launch.hash) if launch.hash else ("name", launch.name)
    for event in (event for event in events if event.get("event_type") == "compilation"):
        compilation = read_compilation(json.dumps(event).encode())
        if compilation.metadata.get(key) == wanted:
            return bundle_of(Recording(compilation, launch), dict(events[line_index]), dict(event))
    raise ReproducerError(f"no compilation among the events belongs to the launch at {line_index}")


def bundle_of(
    recording: Recording,
    launch_event: dict[str, Any],
    compilation_event: dict[str, Any],
    source_repo_dir: str | None = None,
) -> ContextBundle:
    metadata = recording.compilation.metadata
    source = recording.compilation.python_source or SourceText()
    described = launch_event.get("extracted_args")
    args = {k: v for k, v in described.items() if isinstance(v, dict)} if isinstance(described, dict) else {}
    tensors = {name: argument for name, argument in args.items() if argument.get("type") == "tensor"}
    scalars = {name: args[name].get("value", args[name].get("repr")) for name in args if name not in tensors}
    facts = ("num_ctas", "maxnreg", "arch", "triton_version", "hash", "global_scratch_size")
    return ContextBundle(
        kernel_info=KernelInfo(
            file_path=source.file_path,
            function_name=str(metadata.get("name") or recording.launch.name),
            source_code=source.code,
            call_stack=compilation_event.get("stack") or [],
            is_nested=is_nested(source),
        ),
        compile={
            **{key: metadata.get(key) for key in facts},
            **launch_options(recording.compilation),
            "backend": backend_of(metadata),
        },
        launch={"grid": launch_event.get("grid"), "kwargs": scalars},
        args=args,
        tensor_args=tensors,
        raw_launch_event=launch_event,
        raw_comp_event=compilation_event,
        source_repo_dir=source_repo_dir,
        recording=recording,
    )


def is_nested(source: SourceText) -> bool:
    first = (source.function_start_line or source.start_line) - source.start_line
    return any(line[:1].isspace() for line in source.code.splitlines()[first : first + 1])
