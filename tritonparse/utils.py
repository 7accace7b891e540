"""The older home of `unified_parse`."""

from tritonparse.parse.utils import unified_parse

__all__ = ["unified_parse"]
