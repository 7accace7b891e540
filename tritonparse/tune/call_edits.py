"""How the user makes a change: as a diff of the kernel and its call, or as a `triton.Config`."""

import ast
import itertools
import tokenize
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tritonparse import words
from tritonparse.trace.events import Frame
from tritonparse.trace.frames import base_name, is_machinery
from tritonparse.trace.model import Variant
from tritonparse.trace.trials import SourceEdit
from tritonparse.tune.block_sizes import BlockSize
from tritonparse.tune.changes import Change, TunableLaunch
from tritonparse.tune.kernel_edits import place_of
from tritonparse.tune.source_text import Replacement, add_keywords, changed_lines, replaced

_CONFIG_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")


class Instructions(NamedTuple):
    """These fields of a `Trial`."""

    edits: tuple[SourceEdit, ...]
    config: str | None = None
    call: str | None = None


class _NotRewritten(Exception):
    """The call is not written in a way that shows what to change."""


def instructions_for(tunable: TunableLaunch, variant: Variant, change: Change) -> Instructions:
    edits: list[SourceEdit] = []
    for index, source in tunable.sources(change).items():
        if place := place_of(tunable.definition, index, tunable.functions):
            edits += changed_lines(place.path, place.line, tunable.definition.functions[index].source, source)
    if not change.settings:
        return Instructions(tuple(edits))
    if config := _config(tunable, variant, change):
        return Instructions(tuple(edits), config=config)
    try:
        return Instructions((*edits, *_rewrite_call(tunable, change)))
    except (_NotRewritten, OSError, SyntaxError, ValueError):
        call, grid = f"`{Change(change.settings)}`", tunable.grid(change)
        if grid and grid != tunable.recording.launch.grid:
            call += f", on a grid of {words.by(grid)}"
        if _is_wrapped(tunable.recording.launch.stack):
            call += ", changing its `triton.Config` or heuristics where those set a value"
        return Instructions(tuple(edits), call=call)


def _config(tunable: TunableLaunch, variant: Variant, change: Change) -> str | None:
    """None unless an autotuner picked the variant, and its configs set every block size that changes."""
    picks = (each for tuning in variant.tuning for each in tuning.candidates if each.hash == variant.hash)
    if (pick := next(picks, None)) is None:
        return None
    if any(tunable.block_named(name) and name not in pick.config for name, _ in change.settings):
        return None
    values = {name: value for name, value in pick.config.items() if value is not None} | dict(change.settings)
    options = [f"{name}={values.pop(name)}" for name in _CONFIG_OPTIONS if name in values]
    if pick.pre_hook:  # without it the kernel may be wrong, as when the hook zeroes an output
        options.append("pre_hook=<the same as the best config's>")
    constants = ", ".join(f'"{name}": {value!r}' for name, value in values.items())
    return f"triton.Config({', '.join([f'{{{constants}}}', *(o for o in options if o != 'num_ctas=1')])})"


def _is_wrapped(stack: Sequence[Frame]) -> bool:
    """By an autotuner or heuristics, which pass their own values beside those of the call."""
    inner = itertools.takewhile(lambda frame: is_machinery(frame.filename), reversed(stack))
    return any(base_name(frame.filename) == "autotuner.py" for frame in inner)


def _rewrite_call(tunable: TunableLaunch, change: Change) -> Iterator[SourceEdit]:
    stack = tunable.recording.launch.stack
    frame = next((each for each in reversed(stack) if not is_machinery(each.filename)), None)
    if frame is None or _is_wrapped(stack):
        raise _NotRewritten
    with tokenize.open(frame.filename) as file:
        source = file.read()
    tree = ast.parse(source)
    call, grid = _find_call(tree, source, frame, tunable.definition.kernel.name)
    positional = list(itertools.takewhile(lambda each: not isinstance(each, ast.Starred), call.args))
    given = dict(zip(tunable.parameters, positional, strict=False))
    given |= {each.arg or "": each.value for each in call.keywords}
    values = dict(change.settings)
    for name in values.keys() - given.keys():
        if "" in given or (name in tunable.parameters and positional != call.args):
            raise _NotRewritten  # it may be among what the call unpacks
    replacements = [
        Replacement.of(given[name], str(value)) for name, value in values.items() if name in given
    ]
    if added := [f"{name}={value}" for name, value in values.items() if name not in given]:
        replacements.append(add_keywords(source, call, added))
    moved = [block for block in tunable.blocks if block.axis is not None and block.name in values]
    if moved and (text := _rewrite_grid(_definition_of(grid, tree), moved, values, given)):
        replacements.append(Replacement.of(grid, text))
    return changed_lines(frame.filename, 1, source, replaced(source, replacements))


def _find_call(tree: ast.Module, source: str, frame: Frame, kernel: str) -> tuple[ast.Call, ast.expr]:
    """The call `kernel[grid](...)` on the frame's line, and its grid."""
    if frame.loc.strip() not in "".join(source.split("\n")[frame.line - 1 : frame.line]):
        raise _NotRewritten  # the file has been edited since
    calls = [
        (node, node.func)
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript)
        if node.lineno <= frame.line <= (node.end_lineno or 0)
    ]
    named = [each for each in calls if ast.unparse(each[1].value).rpartition(".")[2] == kernel]
    if len(named) != 1:
        raise _NotRewritten
    return named[0][0], named[0][1].slice


def _definition_of(grid: ast.expr, tree: ast.Module) -> ast.AST:
    """For a name, what the innermost function around it, or else the module, assigns to it just once."""
    if not isinstance(grid, ast.Name):
        return grid
    functions = (n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and grid in ast.walk(n))
    scope = max(functions, key=lambda function: function.lineno, default=tree)
    nodes = [node for node in ast.walk(scope) if getattr(node, "lineno", 0) <= grid.lineno]
    found: list[ast.AST] = [n for n in nodes if isinstance(n, ast.FunctionDef) and n.name == grid.id]
    for node in nodes:
        if isinstance(node, ast.Assign) and [ast.unparse(target) for target in node.targets] == [grid.id]:
            found.append(node.value)
    if len(found) != 1:
        raise _NotRewritten
    # The rewritten grid goes into the call, where its names must still mean the same.
    used = {node.id for node in ast.walk(found[0]) if isinstance(node, ast.Name)}
    later = (n for n in nodes if isinstance(n, ast.Name) and n.lineno > getattr(found[0], "lineno", 0))
    if isinstance(found[0], ast.Tuple) and any(isinstance(n.ctx, ast.Store) and n.id in used for n in later):
        raise _NotRewritten
    return found[0]


def _rewrite_grid(
    grid: ast.AST, moved: list[BlockSize], values: Mapping[str, int], given: Mapping[str, ast.expr]
) -> str | None:
    """None if the grid is a function that follows the block sizes by itself."""
    if isinstance(grid, ast.Lambda | ast.FunctionDef):
        keys = {node.value for node in ast.walk(grid) if isinstance(node, ast.Constant)}
        if all(block.name in keys for block in moved):
            return None
    if not isinstance(grid, ast.Tuple | ast.List):
        raise _NotRewritten
    text = ast.unparse(grid)
    axes = getattr(ast.parse(text, mode="eval").body, "elts", [])
    replacements: list[Replacement] = []
    for block in moved:
        if block.axis is None or block.axis >= len(axes):
            raise _NotRewritten
        old = {str(block.value), *([ast.unparse(given[block.name])] if block.name in given else [])}
        found = [each for each in _divisions(axes[block.axis], block, values[block.name]) if each[0] in old]
        if len(found) != 1 or any(found[0][1].start == other.start for other in replacements):
            raise _NotRewritten
        replacements.append(found[0][1])
    return replaced(text, replacements)


def _divisions(axis: ast.expr, block: BlockSize, value: int) -> Iterator[tuple[str, Replacement]]:
    """The text of each divisor in a grid's axis, and how to divide by `value` there."""
    for node in ast.walk(axis):
        match node:
            case ast.Call(ast.Attribute(_, "cdiv") | ast.Name("cdiv"), [_, divisor]):
                yield ast.unparse(divisor), Replacement.of(divisor, str(value))
            case ast.BinOp(
                ast.Name() | ast.Constant() | ast.Call() | ast.Subscript(), ast.FloorDiv(), divisor
            ):
                if not block.covers or block.covers % value == 0:
                    yield ast.unparse(divisor), Replacement.of(divisor, str(value))
