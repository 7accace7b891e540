"""A process for trials: `python -m tritonparse.tune.worker DESCRIPTOR MODE TARGET`.

It calls the functions of `compiling` or `running` that it is sent the names of. In the mode "compile" it
has a stand-in GPU, in "interpret" one that computes on the CPU, and in "gpu" the real one. It answers with
the result or a `TrialError`, and with whether it has to be replaced.
"""

import importlib
import sys
from multiprocessing.connection import Connection

from tritonparse import words
from tritonparse.capture import offline
from tritonparse.capture.failures import list_causes
from tritonparse.tune.requests import OutOfSharedMemory, TrialError

_MESSAGE_LENGTH = 200


def _as_trial_error(error: BaseException) -> TrialError:
    """The innermost cause. The first line of a compiler's error would only be a position in the source."""
    if isinstance(error, TrialError):
        return error
    error = list_causes(error)[-1]
    if getattr(error, "name", None) == "shared memory":  # Triton's `OutOfResources`
        needed, limit = (words.size(getattr(error, name)) for name in ("required", "limit"))
        return OutOfSharedMemory(f"it needs {needed} of shared memory, and the limit is {limit}")
    lines = str(getattr(error, "error_message", None) or error).strip().splitlines()
    lines = [line.partition(":")[2].strip() for line in lines if line.startswith("ptxas fatal")] or lines
    text = ": ".join([type(error).__name__, *lines[:1]]).rstrip(".")
    return TrialError(words.shorten(text, _MESSAGE_LENGTH))


def _has_faulted() -> bool:
    """After a fault, a GPU refuses all further work of the process."""
    try:
        sys.modules["torch"].cuda.synchronize()
    except RuntimeError:
        return True
    return False


def main(descriptor: str, mode: str, target: str) -> None:
    if mode != "gpu":
        offline.activate(target, interpret=mode == "interpret")
    for library in ("torch", "triton"):  # now, so that it is not taken for the time of a trial
        importlib.import_module(library)
    functions = importlib.import_module(f"tritonparse.tune.{'compiling' if mode == 'compile' else 'running'}")
    connection = Connection(int(descriptor))
    connection.send(None)
    while True:
        name, arguments = connection.recv()
        try:
            connection.send((getattr(functions, name)(*arguments), False))
        except Exception as error:
            connection.send((_as_trial_error(error), _has_faulted()))


if __name__ == "__main__":
    main(*sys.argv[1:])
