"""A recorded launch, the changes that can be made to it, and the reproducer for each."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from tritonparse.reproducer.definition import RecordedValue, parameters, read_definition
from tritonparse.reproducer.script import trial_module
from tritonparse.reproducer.specialization import Specialization, backend_of, launch_options
from tritonparse.reproducer.types import LaunchToReplay, MissingSourceError
from tritonparse.summary.findings import Finding, Proposal
from tritonparse.summary.kernels import Function
from tritonparse.tune.block_sizes import BlockSize, find_block_sizes, grid_for
from tritonparse.tune.kernel_edits import KernelEdit, make_edit
from tritonparse.tune.source_text import replaced

_MOST_WARPS = {"cuda": 32, "hip": 16}
_MOST_STAGES = 6
_LONGEST_GRID = (2**31 - 1, 65535, 65535)


@dataclass(frozen=True)
class Change:
    """All that differs from the recorded launch."""

    settings: tuple[tuple[str, int], ...] = ()  # block sizes, and then options such as `num_warps`
    edits: tuple[KernelEdit, ...] = ()

    def __str__(self) -> str:
        return ", ".join(
            [*(f"{name}={value}" for name, value in self.settings), *(e.label for e in self.edits)]
        )

    @property
    def size(self) -> int:
        return len(self.settings) + len(self.edits)

    @property
    def changes_precision(self) -> bool:
        return any(edit.changes_precision for edit in self.edits)


class TunableLaunch:
    """`functions` say where the kernel's source stands. Raises `ReproducerError` if it cannot be replayed."""

    def __init__(self, recording: LaunchToReplay, functions: tuple[Function, ...]) -> None:
        compilation, launch = recording.compilation, recording.launch
        if compilation.definition is None:
            raise MissingSourceError("the trace lacks its definition")
        self.recording, self.functions = recording, functions
        self.definition = read_definition(compilation.definition)
        self.parameters = parameters(self.definition.kernel)
        self.specialization = Specialization.of(compilation)
        # Gluon spells out its layouts, which hold for one tile and one number of warps.
        self._has_settings = self.definition.kernel.kind != "gluon"
        self.blocks = [
            block
            for block in (find_block_sizes(self.definition, launch) if self._has_settings else ())
            if (self.parameters.index(block.name),) in self.specialization.constants
        ]
        options = {name: v for name, v in launch_options(compilation).items() if type(v) is int}
        self._recorded = {block.name: block.value for block in self.blocks} | options
        self._most_warps = _MOST_WARPS.get(backend_of(compilation.metadata), 0)
        ttir = compilation.stages.get("ttir", "")
        self._has_stages = "num_stages" in self.parameters or ("scf.for" in ttir and "tt.dot" in ttir)
        self.original_module = self.module_for(Change())

    def values(self, change: Change) -> dict[str, int]:
        return self._recorded | dict(change.settings)

    def grid(self, change: Change) -> tuple[int, ...] | None:
        return grid_for(self.recording.launch.grid or (), self.blocks, dict(change.settings))

    def follow(self, change: Change, finding: Finding, proposal: Proposal) -> Change | None:
        """`change` with the proposal on top. None if that cannot be done, or adds nothing."""
        if proposal.edit:
            edit = make_edit(self.definition, self.functions, finding, proposal)
            if edit is None or edit in change.edits:
                return None
            return Change(change.settings, tuple(sorted([*change.edits, edit])))
        blocks = self._scale(self.values(change), proposal)
        return None if blocks is None else self._with(change, blocks | proposal.options)

    def _scale(self, values: Mapping[str, int], proposal: Proposal) -> dict[str, int] | None:
        """Doubles the shortest side of the tile, or halves the longest, until it has grown as proposed."""
        if proposal.block_factor == 1:
            return {}
        fitting = {
            "grid": [b for b in self.blocks if b.in_grid],
            "loop": [b for b in self.blocks if b.in_loop],
        }
        blocks = fitting.get(proposal.block_of or "", self.blocks)
        sizes = {block.name: values[block.name] for block in blocks}
        grows = proposal.block_factor > 1
        for _ in range(abs(round(math.log2(proposal.block_factor)))):
            if grows and (names := [b.name for b in blocks if sizes[b.name] < b.most]):
                sizes[min(reversed(names), key=sizes.__getitem__)] *= 2
            elif not grows and (names := [b.name for b in blocks if sizes[b.name] > b.least]):
                sizes[max(names, key=sizes.__getitem__)] //= 2
        return None if sizes.items() <= values.items() else sizes

    def neighbours(self, change: Change) -> Iterator[Change]:
        """The changes that are one step away, the likeliest to help first."""
        values = self.values(change)
        warps, stages = values.get("num_warps", 0), values.get("num_stages", 0)
        steps = [{block.name: 2 * values[block.name]} for block in self.blocks]
        steps += [{"num_warps": 2 * warps}, {"num_warps": warps // 2}]
        steps += [{block.name: values[block.name] // 2} for block in self.blocks]
        steps += [{block.name: 4 * values[block.name], "num_warps": 2 * warps} for block in self.blocks]
        if self._has_stages:
            steps += [{"num_stages": stages + 1}, {"num_stages": stages - 1}]
        steps += [{name: self._recorded.get(name, 0)} for name, _ in change.settings]  # is each one needed?
        return filter(None, (self._with(change, step) for step in steps))

    def distant(self, change: Change) -> Iterator[Change]:
        """The changes in which settings move together, since a step in one alone may lose what both gain."""
        values = self.values(change)
        warps, stages = values.get("num_warps", 1), values.get("num_stages", 0)
        steps: list[dict[str, int]] = []
        for other in (1 << n for n in range(self._most_warps.bit_length())):
            for factor in (other / warps, 2 * other / warps):  # as many elements per thread, and twice that
                steps.append((self._scale(values, Proposal(factor)) or {}) | {"num_warps": other})
        for one, another in itertools.permutations([block.name for block in self.blocks], 2):
            steps.append({one: 2 * values[one], another: values[another] // 2})
        for name in (block.name for block in self.blocks if block.in_loop and self._has_stages):
            steps.append({name: 2 * values[name], "num_stages": stages - 1})
            steps.append({name: values[name] // 2, "num_stages": stages + 1})
        return filter(None, (self._with(change, step) for step in steps))

    def agrees(self, change: Change, advised: Change) -> bool:
        """Whether it makes the advised edit, or moves one of the advised settings the same way."""
        values, recorded = self.values(change), defaultdict(int, self._recorded)
        return any(edit in change.edits for edit in advised.edits) or any(
            (value - recorded[name]) * (values.get(name, 0) - recorded[name]) > 0
            for name, value in advised.settings
        )

    def has_tiles_as_large(self, change: Change, other: Change) -> bool:
        """With at least as many stages. Then it needs at least as much shared memory."""
        values, others = self.values(change), self.values(other)
        names = ["num_stages", *(block.name for block in self.blocks)]
        is_alike = change.edits == other.edits and values.get("num_warps", 0) >= others.get("num_warps", 0)
        return is_alike and all(values.get(name, 0) >= others.get(name, 0) for name in names)

    def _with(self, change: Change, step: Mapping[str, int]) -> Change | None:
        values = self.values(change) | dict(step)
        settings = tuple((name, v) for name, v in values.items() if v != self._recorded.get(name, 0))
        found = Change(settings, change.edits)
        if found == change or not self._has_settings or not all(self._allows(*each) for each in settings):
            return None
        grid = self.grid(found)
        return found if grid and all(map(int.__le__, grid, _LONGEST_GRID)) else None

    def _allows(self, name: str, value: int) -> bool:
        if block := self.block_named(name):
            return block.least <= value <= block.most
        most = {"num_warps": self._most_warps, "num_stages": _MOST_STAGES}.get(name)
        return most is None or 1 <= value <= most

    def block_named(self, name: str) -> BlockSize | None:
        return next((block for block in self.blocks if block.name == name), None)

    def sources(self, change: Change) -> dict[int, str]:
        """The new source of each function that is edited, by its index in the definition."""
        every = [each for edit in change.edits for each in edit.replacements]
        return {
            index: replaced(self.definition.functions[index].source, (r for at, r in every if at == index))
            for index in sorted({index for index, _ in every})
        }

    def module_for(self, change: Change) -> str:
        """The reproducer of the launch as it would have been recorded with the change."""
        compilation, launch = self.recording.compilation, self.recording.launch
        constants = {name: value for name, value in change.settings if name in self.parameters}
        sources = self.sources(change)
        definition = replace(
            self.definition,
            functions=[
                replace(function, source=sources.get(index, function.source))
                for index, function in enumerate(self.definition.functions)
            ],
            constants=self.definition.constants
            | {n: RecordedValue("literal", v) for n, v in constants.items()},
        )
        arguments = {name: replace(launch.arguments[name], value=value) for name, value in constants.items()}
        changed = LaunchToReplay(
            replace(compilation, definition=msgspec.to_builtins(definition)),
            replace(launch, grid=self.grid(change), arguments=launch.arguments | arguments),
            self.recording.environment,
        )
        return trial_module(changed, {n: v for n, v in change.settings if not self.block_named(n)})
