"""The first pass: from what the user passed to a `Trace`."""

import atexit
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from tritonparse.errors import TraceError
from tritonparse.trace.files import Sources, TraceFile, find_files
from tritonparse.trace.grouping import group_into_kernels
from tritonparse.trace.merge import Merger
from tritonparse.trace.model import Kernel, Trace
from tritonparse.trace.scan import RANGE_BYTES, RangeSummary, scan_range, split_into_ranges
from tritonparse.trace.selection import (
    Patterns,
    Rank,
    attribute_ranks,
    read_rank,
    select_kernels,
    select_rank,
)
from tritonparse.words import count
from tritonparse.workers import Workers

_GAPS_NAMED = 20


def open_trace(
    sources: Sources,
    *,
    rank: Rank | None = None,
    kernel_allowlist: Patterns | None = None,
    workers: Workers | None = None,
    skip: Collection[Path] = (),
) -> Trace:
    """Read raw or parsed traces from files, folders and archives.

    `rank` is a number, or "none" for the files written without one; the default is all ranks.
    `kernel_allowlist` holds comma-separated shell patterns. Damage that can be skipped is listed in
    `Trace.warnings`; anything else raises `TraceError`. A search of a folder passes over the files in `skip`.
    """
    workers = workers or Workers(1)
    scratch = tempfile.TemporaryDirectory(prefix=".tritonparse-", dir=workers.shared_folder)
    atexit.register(scratch.cleanup)  # not when the trace is collected, since its variants may outlive it
    trace = Trace(_scratch=scratch)
    try:
        found = find_files(sources, Path(scratch.name), skip=skip)
        trace.warnings.extend(found.warnings)
        files = attribute_ranks(found.files)
        trace.files = select_rank(files, read_rank(rank))
        # A compile worker has no rank, and may hold the only record of what a rank launched.
        spare = [file for file, of in files.items() if of is None and file not in trace.files]
        kernels = _read_kernels(trace, spare, workers)
        trace.kernels = select_kernels(kernels, kernel_allowlist)
        trace.is_filtered = len(trace.kernels) < len(kernels)
        trace.warnings.extend(_describe_gaps(trace.kernels))
    except BaseException:
        trace.close()
        raise
    return trace


def _read_kernels(trace: Trace, spare: list[TraceFile], workers: Workers) -> list[Kernel]:
    merger = Merger(trace)
    for file, summary in _scan(trace.files, workers):
        merger.add(file, summary)
    if not merger.events:
        name = next(iter(trace.files)).name
        cause = trace.warnings[0].removesuffix("; skipped") if trace.warnings else f"{name}: it is empty"
        raise TraceError(f"no trace event found. {cause}")
    if any(variant.place is None for variant in merger.variants.values()):
        for file, summary in _scan(spare, workers):
            merger.borrow(file, summary)
    merger.finish()
    return group_into_kernels(list(merger.variants.values()), merger.unattributed, merger.first_seen)


def _scan(files: Iterable[TraceFile], workers: Workers) -> Iterator[tuple[TraceFile, RangeSummary]]:
    ranges = [part for file in files for part in split_into_ranges(file)]
    small = sum(part.end - part.start for part in ranges) < RANGE_BYTES
    summaries = map(scan_range, ranges) if small else workers.map(scan_range, ranges, "Reading")
    return zip((part.file for part in ranges), summaries, strict=True)


def _describe_gaps(kernels: list[Kernel]) -> list[str]:
    gaps = []
    for kernel in kernels:
        if (log := kernel.unattributed).shapes:
            gaps.append(
                f"{log.shapes[0].first}: {count(log.tally.total, 'launch', 'launches')} of {kernel.name} "
                "without a hash; counted, but the variant is not known"
            )
        gaps += [
            f"{variant.log.shapes[0].first}: {count(variant.log.tally.total, 'launch', 'launches')} of "
            f"{kernel.name} ({variant.hash[:8]}) without a compilation; counted, but there is no IR to show"
            for variant in kernel.variants
            if variant.place is None
        ]
    if len(gaps) > _GAPS_NAMED:
        gaps[_GAPS_NAMED:] = [f"{len(gaps) - _GAPS_NAMED} more kernels or variants were launched but lack IR"]
    return gaps
