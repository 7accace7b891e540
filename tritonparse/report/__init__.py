"""The static HTML report."""

from tritonparse.report.build import Report, build_report
from tritonparse.report.destination import check_destination

__all__ = ["Report", "build_report", "check_destination"]
