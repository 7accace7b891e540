"""What report.json holds so that the report can be a later one's baseline."""

from typing import Any

import msgspec

from tritonparse.diff.describing import complete_variant, list_picks, outline_variant
from tritonparse.diff.snapshot import Snapshot
from tritonparse.report.entries import KernelEntry, VariantEntry


def describe_picks(kernel: KernelEntry) -> Any:
    return _plain(list_picks(kernel.study))


def describe_details(kernel: KernelEntry, entry: VariantEntry) -> Any:
    outline, result = outline_variant(kernel.study, entry.variant, entry.time), entry.result
    findings = [linked.finding for linked in result.findings]
    return _plain(complete_variant(outline, result.functions, result.facts, findings).details)


def read_snapshot(facts: dict[str, Any]) -> Snapshot:
    """The new report is compared in the very form in which an earlier one is read."""
    return msgspec.convert(facts, Snapshot)


def _plain(value: object) -> Any:
    """With lists for tuples, as it will be once read back."""
    return msgspec.json.decode(msgspec.json.encode(value))
