"""All that is known once every kernel's pages are written."""

from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from tritonparse.report.attention import Concern
from tritonparse.report.comparison.review import Review
from tritonparse.report.entries import KernelEntry
from tritonparse.report.overview import Overview
from tritonparse.report.site import Site


@dataclass(frozen=True)
class Whole:
    site: Site
    kernels: list[KernelEntry]
    overview: Overview
    concerns: list[Concern]
    warnings: list[str]
    notes: Markup | None
    review: Review
    facts: dict[str, Any]  # the contents of report.json
