"""What an exception tells of a compilation that failed."""

import traceback
from typing import Any

from tritonparse.capture.compiled import Compiled
from tritonparse.capture.encoding import without_credentials
from tritonparse.capture.guard import guarded
from tritonparse.capture.mlir_errors import Diagnostic, StageCall, diagnose
from tritonparse.capture.sources import function_excerpt, is_library_file

_LONGEST_MESSAGE = 20_000
_LONGEST_LINE = 200
_MLIR_STAGES = ("source", "ttir", "glir", "ttgir")


def failed_compilation(error: BaseException) -> Compiled | None:
    """How far Triton's `compile` had got. None if the error came from elsewhere, or from the options."""
    state = _compile_locals(error)
    if "metadata" not in state:
        return None
    metadata = {"name": state["src"].name} | state["metadata"]
    return Compiled.from_source(state["src"], metadata, state["metadata_group"])


def describe_failure(
    error: BaseException, compiled: Compiled, invalid_mlir: str | None = None
) -> dict[str, Any]:
    """The `error` of a `compilation_failed` event. `invalid_mlir` is a module that the verifier refused."""
    last_stage = next((stage for stage in reversed(compiled.file_names) if stage != "json"), None)
    messages = _messages(error)
    file, line = _front_end_location(error, compiled)
    if type(error) is RuntimeError and (diagnostic := _mlir_error(error, compiled, last_stage, invalid_mlir)):
        messages.append(diagnostic.message)
        own_lines = [location for location in diagnostic.locations if not is_library_file(location[0])]
        file, line = next(iter(own_lines or diagnostic.locations[-1:]), (None, None))
    return {
        "type": type(error).__name__,
        "message": _join(messages),
        "stage": last_stage,
        "file": file,
        "line": line,
    }


def summarize_error(error: BaseException) -> str:
    """For a candidate of an autotuner."""
    return f"{type(error).__name__}: {_join(_messages(error))}"


def _compile_locals(error: BaseException) -> dict[str, Any]:
    """The variables of Triton's `compile`, from its frame in the traceback."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("triton.compiler.compiler", "compile"):
            return dict(frame.f_locals)
    return {}


@guarded("recover MLIR's message about a failed compilation")
def _mlir_error(
    error: BaseException, compiled: Compiled, last_stage: str | None, invalid_mlir: str | None
) -> Diagnostic | None:
    state = _compile_locals(error)
    if "target" not in state:
        return None
    if last_stage is None:
        return diagnose(invalid_mlir, state["target"], None) if invalid_mlir else None
    if last_stage not in _MLIR_STAGES or "ext" not in state or (text := compiled.read(last_stage)) is None:
        return None
    stage = StageCall(state["ext"], state["options"], state["src"].language, state["metadata"])
    return diagnose(text.decode(), state["target"], stage)


def list_causes(error: BaseException) -> list[BaseException]:
    """The error, and then what each was raised from."""
    chain = [error]
    while (cause := chain[-1].__cause__) is not None and cause not in chain:
        chain.append(cause)
    return chain


def _messages(error: BaseException) -> list[str]:
    """An error within a helper is raised again at each call, and only the innermost says what is wrong."""
    messages = [str(cause).strip() or type(cause).__name__ for cause in list_causes(error)]
    if len(messages) > 1 and messages[-2].endswith(messages[-1]):  # the front end quotes what it caught
        messages.pop()
    return messages


def _join(messages: list[str]) -> str:
    return without_credentials("\n\ncaused by: ".join(messages))[:_LONGEST_MESSAGE]


def _front_end_location(error: BaseException, compiled: Compiled) -> tuple[str | None, int | None]:
    """The front end counts lines from the kernel's `def`."""
    line = getattr(getattr(error, "node", None), "lineno", None)
    if line is None or compiled.function is None or getattr(error, "src", None) != compiled.function.src:
        return None, None
    kernel = function_excerpt(compiled.function, compiled.file_path)
    decorator_lines = len(kernel.code.splitlines()) - len(compiled.function.src.splitlines())
    return kernel.file_path, kernel.start_line + decorator_lines + line - 1


def first_line(error: BaseException) -> str:
    """The error's class, and the start of its message."""
    try:
        message = without_credentials(str(error)).strip().partition("\n")[0]
    except Exception:  # the program's own `__str__`
        message = ""
    if len(message) > _LONGEST_LINE:  # whole words only, so that a credential stays recognisable
        message = f"{message[:_LONGEST_LINE].rpartition(' ')[0]} …".lstrip()
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
