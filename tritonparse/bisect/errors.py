"""The failure that both searching commands report."""

from tritonparse.errors import TritonParseError


class BisectError(TritonParseError):
    """A search cannot start or go on."""
