"""Standalone scripts that replay one launch.

`orchestrator.reproduce` writes one to disk from a trace; `standalone_script` returns one as text.
"""

from tritonparse.reproducer.blobs import blobs_within
from tritonparse.reproducer.script import standalone_script
from tritonparse.reproducer.types import MissingSourceError, ReproducerError, Script

__all__ = ["MissingSourceError", "ReproducerError", "Script", "blobs_within", "standalone_script"]
