"""What the GPU did, from the Chrome traces that `torch.profiler` writes."""

import bisect
import math
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tritonparse.errors import TraceError
from tritonparse.trace import archives, limits, plain, sniff
from tritonparse.trace.chrome import ChromeEvent, ChromeReader
from tritonparse.trace.decode import read_grid
from tritonparse.trace.files import Sources, list_sources
from tritonparse.trace.model import Trace
from tritonparse.trace.names import printable
from tritonparse.trace.profile_names import split_profile_name
from tritonparse.trace.streams import Stream, decompress, find_codec

# Categories, in lower case. Before PyTorch 2.0 they were "Kernel", "Memcpy", "Memset" and "Runtime".
_COPIES = frozenset({"gpu_memcpy", "gpu_memset", "memcpy", "memset"})
_CALLS = frozenset({"cuda_runtime", "cuda_driver", "hip_runtime", "runtime"})
_TUNING_SPAN = re.compile(r"benchmark_gpu|benchmark_all_configs|coordinate_descent_tuning")
_AMD_ENDING = re.compile(r"(?: \[clone \.kd\]|\.kd)$")
_JSON_NAME = re.compile(r"\.json(?:\.(?:gz|zst|xz|bz2))?$", re.IGNORECASE)
_RANK = re.compile(r'"distributedInfo"\s*:\s*\{[^{}]*?"rank"\s*:\s*(\d{1,9})')
_BASE_TIME = re.compile(r'"baseTimeNanoseconds"\s*:\s*(\d{1,20})')


class Work(NamedTuple):
    """All that a profile tells of a kernel or a copy, besides its time."""

    name: str
    grid: tuple[int, ...] | None = None
    threads: int | None = None  # in a block
    shared_bytes: int | None = None
    is_copy: bool = False


class Execution(NamedTuple):
    work: Work
    seconds: float
    replay: int | None = None  # the same for all that one replay of a graph ran
    issued: float | None = None  # seconds since 1970
    in_tuning: bool = False  # issued while Inductor was timing something


@dataclass
class Recording:
    """One file: what one process had the GPU do for a while, in the order in which it asked."""

    name: str
    executions: list[Execution] = field(repr=False)
    rank: int | None = None
    pid: int | None = None
    host: str | None = None


@dataclass
class Profile:
    recordings: list[Recording] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class NoProfileError(TraceError):
    """A file is no profile, or has nothing of a GPU."""

    def __init__(self, message: str, is_damaged: bool = False) -> None:
        super().__init__(message)
        self.is_damaged = is_damaged


def find_profiles(trace: Trace) -> list[Path]:
    """The files that `run --time` left beside the trace, for the processes that the trace holds."""
    found = []
    for folder in dict.fromkeys(file.folder for file in trace.files):
        processes = {(file.pid, file.host) for file in trace.files if file.folder == folder}
        for path in _list(folder):
            process = split_profile_name(path.name)
            if process and (process in processes or any(pid is None for pid, _ in processes)):
                found.append(path)
    return found


def read_profile(sources: Sources) -> Profile:
    """Read profiles, plain or compressed, and folders of them. Bad input raises `TraceError`."""
    profile = Profile()
    for source in list_sources(sources):
        paths = [path for path in _list(source) if _JSON_NAME.search(path.name)]
        if not paths and source.is_dir():
            raise NoProfileError(f"{printable(str(source))}: holds no profile (*.json or *.json.gz)")
        refusals = []
        for path in paths or [source]:
            try:
                profile.recordings.append(_read_file(path, profile.warnings))
            except NoProfileError as refusal:  # a folder may hold other JSON too
                refusals.append(refusal)
        if len(refusals) == max(len(paths), 1):
            raise refusals[0]
        profile.warnings += [f"{refusal}; skipped" for refusal in refusals if refusal.is_damaged]
    if not profile.recordings:
        raise NoProfileError("no profile was given")
    # A file may come twice, or beside its compressed copy.
    firsts = {(r.pid, r.rank, r.executions[0], len(r.executions)): r for r in profile.recordings}
    profile.recordings = list(firsts.values())
    return profile


def _list(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.is_file())
    except OSError:
        return []


def _read_file(path: Path, warnings: list[str]) -> Recording:
    name = printable(path.name)
    gathered = _Gathered()
    try:
        with path.open("rb") as file:
            content = plain.as_utf8(_unpacked(archives.chunks_of(file), name))
            head = content.peek(sniff.HEAD_BYTES)
            reader = ChromeReader(content)
            for event in reader:
                if event.ph == "X":  # something that took time
                    gathered.add(event)
    except OSError as error:
        raise TraceError(f"{printable(str(path))}: {str(error.strerror).lower()}") from error
    if not reader.is_trace or not gathered.works:
        damaged = bool(content.damage or reader.damaged_lines) or (reader.is_trace and not reader.is_whole)
        raise NoProfileError(f"{name}: {_why_useless(reader, head, content)}", damaged)
    if lines := reader.damaged_lines:
        more = f", and {len(lines) - 1} more" if len(lines) > 1 else ""
        warnings.append(f"{name}, line {lines[0]}: a damaged event{more}; skipped")
    if not reader.is_whole:
        warnings.append(f"{name}: the profile is cut short; read up to there")
    base, rank = _BASE_TIME.search(reader.surroundings), _RANK.search(reader.surroundings)
    pid, host = split_profile_name(path.name) or (gathered.pid, None)
    executions = gathered.in_order(int(base[1]) / 1e9 if base else 0.0)
    return Recording(name, executions, int(rank[1]) if rank else None, pid, host)


def _unpacked(chunks: Iterable[bytes], name: str) -> Stream:
    budget = limits.Budget()

    def counted() -> Iterator[bytes]:
        for chunk in chunks:
            budget.read += len(chunk)
            yield chunk

    content = Stream(counted())
    codec = find_codec(content.peek(sniff.HEAD_BYTES))
    return Stream(_joined(decompress(content, codec, budget, name))) if codec else content


def _joined(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Decompression gives small pieces, and events are decoded fastest many at a time."""
    stream = Stream(chunks)
    while chunk := stream.read(limits.MIB):
        yield chunk


def _why_useless(reader: ChromeReader, head: bytes, content: Stream) -> str:
    if reader.is_trace and reader.is_whole:
        return "the profile holds no GPU work; record it with ProfilerActivity.CUDA, on AMD too"
    if reader.is_trace:
        return "the profile is cut short before its first GPU kernel"
    if reader.damaged_lines:
        return f"damaged from line {reader.damaged_lines[0]} on"
    if content.damage:
        return f"cannot be read: {content.damage}"
    if archives.is_tar(head) or archives.is_zip(head):
        return "is an archive; unpack it, and name the profile or its folder"
    what = "a Triton trace" if sniff.shows_events(head) else sniff.describe_other(head)
    return f"is {what or 'no profile'}; a profile is what export_chrome_trace() of torch.profiler writes"


class _Gathered:
    """Keeps what is needed of the events. Those of the CPU, which are most, leave nothing."""

    def __init__(self) -> None:
        self.pid: int | None = None
        self.works: list[Work] = []
        self._starts, self._durations = array("d"), array("d")
        self._correlations: list[int | None] = []
        self._described: dict[object, Work] = {}
        self._issued: dict[int | None, float] = {}
        self._launched: dict[int | None, Work] = {}  # AMD gives the grid with the call
        self._replays: set[int | None] = set()
        self._tuning: list[tuple[float, float]] = []

    def add(self, event: ChromeEvent) -> None:
        if not (0 <= event.dur < math.inf and math.isfinite(event.ts)):
            return
        category, correlation = event.cat.lower(), event.args.correlation
        if category == "kernel" or category in _COPIES:
            self.works.append(self._work(event, category in _COPIES))
            self._starts.append(event.ts)
            self._durations.append(event.dur)
            self._correlations.append(correlation)
            if event.args.graph:
                self._replays.add(correlation)
        elif category in _CALLS and correlation is not None:
            self._add_call(event, correlation)
        elif category == "user_annotation" and _TUNING_SPAN.search(event.name):
            self._tuning.append((event.ts, event.ts + event.dur))

    def in_order(self, base_seconds: float) -> list[Execution]:
        """By the order of the calls, since kernels on different streams overtake each other."""
        edges = _edges(self._tuning)
        calls = zip(self._correlations, self._starts, self._durations, self.works, strict=True)
        executions = []
        for correlation, _, duration, work in sorted(calls, key=lambda call: (call[0] or 0, call[1])):
            if work.shared_bytes is None and (call := self._launched.get(correlation)):
                work = call._replace(name=work.name, is_copy=work.is_copy)
                work = self._described.setdefault(work, work)
            issued = self._issued.get(correlation)
            executions.append(
                Execution(
                    work,
                    duration / 1e6,
                    correlation if correlation in self._replays else None,
                    None if issued is None else base_seconds + issued / 1e6,
                    issued is not None and bisect.bisect(edges, issued) % 2 == 1,
                )
            )
        return executions

    def _add_call(self, event: ChromeEvent, correlation: int) -> None:
        if type(event.pid) is int:
            self.pid = event.pid
        if "Launch" in event.name or "Mem" in event.name:
            self._issued[correlation] = event.ts
        if "GraphLaunch" in event.name:
            self._replays.add(correlation)
        elif event.args.grid:
            self._launched[correlation] = self._work(event, False)

    def _work(self, event: ChromeEvent, is_copy: bool) -> Work:
        details = event.args
        key = event.name, is_copy, repr((details.grid, details.block, details.shared))
        if key not in self._described:
            grid, block = _sizes(details.grid), _sizes(details.block)
            threads = math.prod(block) if block else None
            shared = details.shared if block and type(details.shared) is int else None
            self._described[key] = Work(_AMD_ENDING.sub("", event.name), grid, threads, shared, is_copy)
        return self._described[key]


def _sizes(value: object) -> tuple[int, ...] | None:
    """A profiler that does not know them writes zeros."""
    sizes = read_grid(value)
    return sizes if sizes and len(sizes) == 3 and min(sizes) > 0 else None


def _edges(spans: list[tuple[float, float]]) -> list[float]:
    """Start, end, start, end… of the union of `spans`."""
    edges: list[float] = []
    for start, end in sorted(spans):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], end)
        else:
            edges += start, end
    return edges
