"""Running the original and a trial on the launch's real inputs, and timing them in turn. Runs in a worker."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
import triton

from tritonparse.capture.inputs import tensors_by_position
from tritonparse.capture.offline.interpreter import Kernel
from tritonparse.capture.tensors import memory_of
from tritonparse.tune.compiling import import_trial
from tritonparse.tune.requests import Comparison, Original, Times, TrialError
from tritonparse.tune.results import compare

_NOT_WRITTEN = 0xFF  # in every byte; as a float it is a NaN
_TIMING_SECONDS = 0.1
_FEWEST_ROUNDS, _MOST_ROUNDS = 7, 50
# The time of atomics on a small tensor depends on its physical address, which another process cannot have.
# On an H200, one kernel took from 259 to 428 µs.
_MOST_BYTES_CONTENDED = 1 << 20
_MOST_ADDRESSES, _SECONDS_FOR_ADDRESSES = 16, 1
_MOST_FLUSHES = 8  # before one launch
_COPIES = 5  # of a launch's tensors, at most, while its trials run
_SUMS = ("tt.reduce", "tt.scan", "tt.dot", "tt.atomic_rmw fadd", "tt.descriptor_reduce", "ttng.")


class _Case(NamedTuple):
    inputs: dict[str, torch.Tensor]  # the memory of each tensor before the launch
    results: dict[str, torch.Tensor]  # the tensors that the original writes, after it


class _Launch:
    """The original, with its tensors. Every trial runs on these same tensors."""

    def __init__(self, original: Original) -> None:
        self._module = import_trial(original.module)
        self._grid, self._arguments = self._module.prepare()
        self._flushes = 1
        self._has_sums = any(op in original.ttir for op in _SUMS)
        values = list(self._arguments.values())
        roles = Kernel(original.ttir or None, original.signature).roles(values)
        if roles.stores_anywhere:
            raise TrialError("it writes through addresses that it loads, so its results cannot be compared")
        self._tensors = {position: t for position, t in tensors_by_position(values) if t.numel()}
        self._written = {name: tensor for name, tensor in roles.stored.items() if tensor.numel()}
        for position, tensor in self._tensors.items():
            memory_of(tensor).copy_(torch.load(original.inputs / position, mmap=True, weights_only=True))
        # An output may hold the right results already, and a trial that leaves a part out would then pass.
        for tensor in self._written.values():
            if not any(_overlap(tensor, other) for other in roles.loaded.values()):
                memory_of(tensor).fill_(_NOT_WRITTEN)
        self._cases = [self._record_case()]
        self._updated = [
            position
            for position, tensor in self._tensors.items()
            if any(_overlap(tensor, t) for t in self._written.values())
            and any(_overlap(tensor, t) for t in roles.loaded.values())
        ]
        self._contended = [
            tensor
            for tensor in map(self._tensors.__getitem__, self._updated)
            if "tt.atomic" in original.ttir and memory_of(tensor).numel() <= _MOST_BYTES_CONTENDED
            if sum(_overlap(tensor, other) for other in self._tensors.values()) == 1
        ]
        self._restore(self._cases[0])
        if self._vary_constant_inputs(list(roles.loaded.values()), list(roles.steering.values())):
            self._cases.append(self._record_case())
        if not any(map(self._changes_something, self._cases)):
            raise TrialError("its launch changes no tensor when replayed, so there are no results to compare")
        if not self.compare(self.run, changes_precision=False).same:
            raise TrialError("its results differ from run to run, so they cannot be compared")

    def run(self) -> None:
        self._module.launch(self._grid, self._arguments)

    def launcher_of(self, path: Path) -> Callable[[], None]:
        module = import_trial(path)
        grid, own = module.prepare()
        arguments = self._arguments | {name: value for name, value in own.items() if type(value) is int}
        return lambda: module.launch(grid, arguments)

    def _record_case(self) -> _Case:
        inputs = {position: memory_of(tensor).clone() for position, tensor in self._tensors.items()}
        self.run()
        return _Case(inputs, {name: tensor.clone() for name, tensor in self._written.items()})

    def _restore(self, case: _Case, only: list[str] | None = None) -> None:
        for position in case.inputs if only is None else only:
            memory_of(self._tensors[position]).copy_(case.inputs[position])

    def _changes_something(self, case: _Case) -> bool:
        self._restore(case)
        pairs = ((case.results[name], tensor) for name, tensor in self._written.items())
        return not all(compare(*pair, may_round_differently=False).same for pair in pairs)

    def _vary_constant_inputs(self, loaded: list[torch.Tensor], steering: list[torch.Tensor]) -> bool:
        """On zeros or ones, a wrong kernel may well give the right results."""
        varied = False
        for tensor in loaded:
            if tensor.dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
                continue
            is_constant = tensor.numel() > 1 and bool(tensor.min() == tensor.max())
            if is_constant and not any(_overlap(tensor, other) for other in steering):
                memory_of(tensor).view(tensor.dtype).uniform_(0.5, 1.5)
                varied = True
        return varied

    def compare(self, run: Callable[[], None], changes_precision: bool) -> Comparison:
        tolerance = 0.0
        for case in self._cases:
            self._restore(case)
            run()
            for name, tensor in self._written.items():
                match = compare(
                    case.results[name], tensor, may_round_differently=self._has_sums or changes_precision
                )
                if not match.same:
                    return Comparison(False, match.tolerance, name)
                tolerance = max(tolerance, match.tolerance)
        return Comparison(True, tolerance)

    def time(self, trial: Callable[[], None]) -> list[Times]:
        """Once for each address at which the targets of its atomics are tried, or else once."""
        self._restore(self._cases[0])
        first = self._time_in_turn(trial, 2)
        pair = max(first.before[-1] + first.after[-1], 1e-9)
        addresses = min(int(_SECONDS_FOR_ADDRESSES / (_FEWEST_ROUNDS * pair)), _MOST_ADDRESSES)
        if self._contended and addresses > 1:
            return [self._time_in_turn(trial, _FEWEST_ROUNDS) for _ in _move(self._contended, addresses)]
        return [
            self._time_in_turn(trial, min(max(int(_TIMING_SECONDS / pair), _FEWEST_ROUNDS), _MOST_ROUNDS))
        ]

    def _time_in_turn(self, trial: Callable[[], None], rounds: int) -> Times:
        """Nothing waits for the GPU in between. Python launches the kernel while the cache is flushed."""
        driver = triton.runtime.driver.active
        cache = driver.get_empty_cache_for_benchmark()

        def queue(launch: Callable[[], None]) -> tuple[Any, Any]:
            start, end = (driver.get_device_interface().Event(enable_timing=True) for _ in range(2))
            self._restore(self._cases[0], self._updated)
            for _ in range(self._flushes):
                driver.clear_cache(cache)
            start.record()
            launch()
            end.record()
            # If the GPU is at the start already, it may have waited for Python, and that would be timed too.
            if start.query() and self._flushes < _MOST_FLUSHES:
                self._flushes *= 2
                return queue(launch)
            return start, end

        events: tuple[list[Any], list[Any]] = [], []
        for number in range(rounds):
            for side in (0, 1) if number % 2 else (1, 0):
                events[side].append(queue((self.run, trial)[side]))
        torch.cuda.synchronize()
        return Times(*([start.elapsed_time(end) / 1000 for start, end in side] for side in events))


def _move(tensors: list[torch.Tensor], count: int) -> Iterator[None]:
    """Gives the tensors other memory so many times, and then their own again. Their values stay behind."""
    homes = [tensor.detach() for tensor in tensors]
    # Each step is an odd number of 4 KiB pages, so the addresses differ in their alignment too.
    steps = [(memory_of(tensor).numel() // 4096 + 2 | 1) * 4096 for tensor in tensors]
    pools = [home.new_empty(count * step, dtype=torch.uint8) for home, step in zip(homes, steps, strict=True)]
    try:
        for number in range(count):
            for tensor, home, step, pool in zip(tensors, homes, steps, pools, strict=True):
                offset = (number * step + home.data_ptr() % 256) // home.element_size()
                tensor.set_(pool.untyped_storage(), offset, home.shape, home.stride())
            yield
    finally:
        for tensor, home in zip(tensors, homes, strict=True):
            tensor.set_(home)


def _overlap(one: torch.Tensor, other: torch.Tensor) -> bool:
    (a, b), (c, d) = ((t.data_ptr(), t.data_ptr() + memory_of(t).numel()) for t in (one, other))
    return bool(a < d and c < b)


_launches: dict[Path, _Launch] = {}  # by the original's module


def _launch_of(original: Original) -> _Launch:
    if original.module not in _launches:
        if torch.cuda.mem_get_info()[0] < _COPIES * sum(
            file.stat().st_size for file in original.inputs.iterdir()
        ):
            _launches.clear()
            torch.cuda.empty_cache()
        torch.manual_seed(0)
        _launches[original.module] = _Launch(original)
    return _launches[original.module]


def load(original: Original) -> None:
    _launch_of(original)


def unload(original: Original) -> None:
    _launches.pop(original.module, None)


def compare_trial(original: Original, trial: Path, changes_precision: bool) -> Comparison:
    launch = _launch_of(original)
    return launch.compare(launch.launcher_of(trial), changes_precision)


def time_trial(original: Original, trial: Path) -> list[Times]:
    launch = _launch_of(original)
    return launch.time(launch.launcher_of(trial))
