"""`tritonparse run` puts this folder on PYTHONPATH, so every Python that the program starts comes here first.

That may be another Python than ours, old or without tritonparse. It must run as it would have.
"""

import importlib.machinery
import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _execute(spec: "importlib.machinery.ModuleSpec | None") -> None:
    if spec is not None and spec.loader is not None:
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _start_tracing() -> None:
    # By its path: the folder above the package may be a site-packages that this Python must not see.
    above = os.path.dirname(os.path.dirname(os.path.dirname(_HERE)))
    _execute(importlib.machinery.PathFinder.find_spec("tritonparse", [above]))
    importlib.import_module("tritonparse.capture.program_start").start()


if "TRITONPARSE_RUN" in os.environ and sys.version_info >= (3, 10):
    try:
        _start_tracing()
    except Exception as error:
        sys.stderr.write("tritonparse: this process is not traced: " + repr(error) + "\n")

# The sitecustomize that this one hides.
_elsewhere = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(_HERE)]
_execute(importlib.machinery.PathFinder.find_spec("sitecustomize", _elsewhere))
