"""A front page over a folder of reports."""

from tritonparse.report.history.page import write_history

__all__ = ["write_history"]
