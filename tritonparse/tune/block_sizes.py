"""Which constexprs of a kernel are block sizes, and which grid another block size implies.

The compiler folds a constexpr's name away, so this reads the Python source. It only chooses what to try:
the rules and the comparison of results judge each trial.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tritonparse.reproducer.definition import RecordedDefinition, RecordedFunction, parameters, parse
from tritonparse.trace.events import Launch

_LOOPS = ("range", "static_range")
_LARGEST = 1 << 15
_SMALLEST_FOR_A_DOT = 16
_MOST_CALLS = 2000  # that are followed into other functions, in all


@dataclass(frozen=True)
class BlockSize:
    """A constexpr by which the grid or a loop steps."""

    name: str
    value: int
    least: int
    most: int
    in_loop: bool
    in_grid: bool  # it multiplies a program id
    axis: int | None = None  # of the grid, if that has to change with it
    covers: int | None = None  # the size that the programs along that axis share out, where it is known


def grid_for(
    grid: Sequence[int], blocks: Sequence[BlockSize], values: Mapping[str, int]
) -> tuple[int, ...] | None:
    """The grid for other block sizes. None if the programs would not come out even."""
    sizes = list(grid)
    for block in blocks:
        value = values.get(block.name, block.value)
        if block.axis is None or value == block.value:
            continue
        before, after = value, block.value
        if block.covers:
            before, after = _cdiv(block.covers, block.value), _cdiv(block.covers, value)
        sizes[block.axis], rest = divmod(sizes[block.axis] * after, before)
        if rest:
            return None
    return tuple(sizes)


def find_block_sizes(definition: RecordedDefinition, launch: Launch) -> list[BlockSize]:
    if any(argument.block_shape is not None for argument in launch.arguments.values()):
        return []  # the program's tensor descriptors would have to change too
    numbers = {name: each.value for name, each in launch.arguments.items() if type(each.value) is int}
    uses, grid = _Uses(definition), launch.grid or ()
    shapes = [each.shape for each in launch.arguments.values() if each.shape and len(each.shape) > 1]
    blocks: list[BlockSize] = []
    for name, value in numbers.items():
        in_loop, in_grid = name in uses.loop_steps, name in uses.grid_steps
        if name not in uses.tile_lengths - uses.problem_sizes or value < 1 or value & (value - 1):
            continue
        sizes = [numbers[size] for size in sorted(uses.divides[name]) if numbers.get(size, 0) > 0]
        taken = [block.axis for block in blocks]
        axes = sorted(
            (a for a in uses.grid_steps.get(name, ()) if a < len(grid)), key=lambda a: (taken.count(a), a)
        )
        is_dimension = name in uses.row_steps or _is_dimension(value, [grid[axis] for axis in axes], shapes)
        if not (in_loop or (in_grid and (sizes or not is_dimension))):
            continue
        fits = [(axis, size) for axis in axes for size in sizes if grid[axis] % _cdiv(size, value) == 0]
        exact = [(axis, size) for axis, size in fits if grid[axis] == _cdiv(size, value)]
        axis, covers = next(iter(exact or fits), (None, None))
        if not exact and (in_loop or uses.is_persistent):
            axis = covers = None
        elif axis is None and axes:
            axis = axes[0]
        most = min(1 << (max(sizes) - 1).bit_length(), _LARGEST) if sizes else _LARGEST
        least = _SMALLEST_FOR_A_DOT if uses.has_dot else 1
        blocks.append(
            BlockSize(name, value, min(least, value), max(most, value), in_loop, in_grid, axis, covers)
        )
    return blocks


def _is_dimension(value: int, programs: Sequence[int], shapes: Sequence[Sequence[int]]) -> bool:
    """An outer dimension may have a block's length by chance, if the programs' blocks make up another."""
    lengths = {length for shape in shapes for length in shape}
    tiles_another = any(count > 1 and count * value in lengths for count in programs)
    return any(shape[-1] == value for shape in shapes) or (value in lengths and not tiles_another)


def _cdiv(size: int, block: int) -> int:
    return -(-size // block)


class _Source(NamedTuple):
    """A parameter, the indexes of a tile of that length, a number of blocks of it, or a program id."""

    kind: Literal["parameter", "tile", "blocks", "program"]
    name: str = ""  # of the parameter; for a program id, its axis


Sources = frozenset[_Source]
Scope = dict[str, Sources]


def _names(sources: Sources, kind: str) -> set[str]:
    return {source.name for source in sources if source.kind == kind}


def _parameter(sources: Sources) -> str | None:
    """The parameter, if the value follows from just one and from nothing else."""
    return next(iter(_names(sources, "parameter")), None) if len(sources) == 1 else None


def _called(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


class _Uses:
    """How a kernel and the functions that it calls use the kernel's parameters."""

    def __init__(self, definition: RecordedDefinition) -> None:
        self.tile_lengths: set[str] = set()
        self.loop_steps: set[str] = set()
        self.grid_steps: dict[str, set[int]] = {}  # with the axes whose program ids they multiply
        # These multiply a sum of program ids and sizes, as the length of a row does.
        self.row_steps: set[str] = set()
        self.problem_sizes: set[str] = set()  # they are strides, or they bound a mask or a loop
        self.divides: dict[str, set[str]] = defaultdict(set)  # the parameters that each cuts into blocks
        self.has_dot = self.is_persistent = False
        self._functions, self._calls = definition.functions, 0
        self._callers: list[RecordedFunction] = []
        scope = {name: frozenset({_Source("parameter", name)}) for name in parameters(definition.kernel)}
        self._follow(definition.kernel, scope)

    def _follow(self, function: RecordedFunction, scope: Scope) -> Sources:
        """Returns what the function's result is computed from."""
        self._callers.append(function)
        self._statements(ast.iter_child_nodes(parse(function.source).body[0]), scope, in_loop=False)
        self._callers.pop()
        return scope.get("return", frozenset())

    def _statements(self, nodes: Iterable[ast.AST], scope: Scope, in_loop: bool) -> None:
        for node in nodes:
            match node:
                case ast.Assign(targets, value):
                    for target in targets:
                        self._assign(target, value, scope)
                case ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, value, scope)
                case ast.AugAssign(ast.Name(name) as target, op, value):
                    if in_loop and isinstance(op, ast.Add) and (step := _parameter(self._of(value, scope))):
                        self.loop_steps.add(step)
                    scope[name] = self._of(ast.BinOp(target, op, value), scope)
                case ast.Return(ast.expr() as value):
                    scope["return"] = scope.get("return", frozenset()) | self._of(value, scope)
                case ast.For(ast.Name(name), ast.Call() as bounds, body) if _called(bounds) in _LOOPS:
                    self._loop([self._of(each, scope) for each in bounds.args])
                    scope[name] = frozenset()  # a persistent kernel's tile follows from no program id
                    self._statements(body, scope, in_loop=True)
                case ast.stmt():
                    is_loop = isinstance(node, ast.For | ast.While)
                    self._statements(ast.iter_child_nodes(node), scope, in_loop or is_loop)
                case ast.expr():
                    self._of(node, scope)

    def _assign(self, target: ast.expr, value: ast.expr, scope: Scope) -> None:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts, strict=False):
                self._assign(*pair, scope)
            return
        sources = self._of(value, scope)
        scope.update((node.id, sources) for node in ast.walk(target) if isinstance(node, ast.Name))

    def _loop(self, bounds: list[Sources]) -> None:
        end, step = bounds[min(len(bounds), 2) - 1], bounds[2] if len(bounds) > 2 else frozenset()
        steps = _names(step, "parameter")
        self.loop_steps |= steps | _names(end, "blocks")
        if size := _parameter(end):
            self.problem_sizes.add(size)
            for name in steps:
                self.divides[name].add(size)

    def _of(self, node: ast.AST, scope: Scope) -> Sources:
        match node:
            case ast.Name(name):
                return scope.get(name, frozenset())
            case ast.Call():
                return self._call(node, scope)
            case ast.BinOp(left, ast.Mult(), right):
                return self._product(self._of(left, scope), self._of(right, scope))
            case ast.BinOp(left, ast.FloorDiv(), right):
                return self._quotient(self._of(left, scope), self._of(right, scope))
            case ast.Compare(left, _, [right]) | ast.BinOp(left, ast.Mod(), right):
                sides = self._of(left, scope), self._of(right, scope)
                self._bound(*sides)
                self._bound(*reversed(sides))
                return sides[0] | sides[1]
        return frozenset().union(*(self._of(child, scope) for child in ast.iter_child_nodes(node)))

    def _product(self, left: Sources, right: Sources) -> Sources:
        for factor, other in ((left, right), (right, left)):
            if (name := _parameter(factor)) is None:
                continue
            if _names(other, "tile"):
                self.problem_sizes.add(name)
            elif axes := _names(other, "program"):
                self.grid_steps.setdefault(name, set()).update(map(int, axes))
                if _names(other, "parameter") - {name}:
                    self.row_steps.add(name)
        return left | right

    def _quotient(self, dividend: Sources, divisor: Sources) -> Sources:
        if (name := _parameter(divisor)) is None or _names(dividend, "tile"):
            return dividend | divisor
        self.divides[name] |= _names(dividend, "parameter") - {name}
        return dividend | {_Source("blocks", name)}

    def _bound(self, index: Sources, limit: Sources) -> None:
        if (size := _parameter(limit)) and (lengths := _names(index, "tile")):
            self.problem_sizes.add(size)
            for name in lengths:
                self.divides[name].add(size)

    def _call(self, call: ast.Call, scope: Scope) -> Sources:
        given = [self._of(each, scope) for each in call.args]
        named = {each.arg: self._of(each.value, scope) for each in call.keywords if each.arg}
        name, every = _called(call), frozenset().union(*given, *named.values())
        if callee := self._callee(call):
            self._calls += 1
            return self._follow(callee, dict(zip(parameters(callee), given, strict=False)) | named)
        if name == "program_id":
            axis = next(iter([*call.args, *(each.value for each in call.keywords)]), None)
            number = axis.value if isinstance(axis, ast.Constant) and axis.value in (0, 1, 2) else 0
            return frozenset({_Source("program", str(number))})
        if name == "arange":
            self.tile_lengths |= _names(every, "parameter")
            return frozenset(_Source("tile", length) for length in _names(every, "parameter") or {""})
        if name == "cdiv" and len(given) == 2:
            return self._quotient(*given)
        if name in ("make_block_ptr", "make_tensor_descriptor"):
            self._block_pointer(call, scope)
        self.has_dot |= name.startswith("dot")
        self.is_persistent |= name == "num_programs"
        return frozenset() if name == "load" else every | self._of(call.func, scope)

    def _callee(self, call: ast.Call) -> RecordedFunction | None:
        value = self._callers[-1].names.get(getattr(call.func, "id", ""))
        if value is None or value.kind != "function" or self._calls >= _MOST_CALLS:
            return None
        callee = self._functions[value.index]
        return callee if callee.kind == "jit" and callee not in self._callers else None

    def _block_pointer(self, call: ast.Call, scope: Scope) -> None:
        order = [
            "base",
            "shape",
            "strides",
            *["offsets"] * (_called(call) == "make_block_ptr"),
            "block_shape",
        ]
        parts = dict(zip(order, call.args, strict=False)) | {
            each.arg or "": each.value for each in call.keywords
        }
        shape, block = (getattr(parts.get(name), "elts", ()) for name in ("shape", "block_shape"))
        for size, length in zip(shape, block, strict=False):
            if name := _parameter(self._of(length, scope)):
                self.tile_lengths.add(name)
                self._bound(frozenset({_Source("tile", name)}), self._of(size, scope))
