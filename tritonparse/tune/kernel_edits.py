"""The small edits to a kernel's source that findings propose."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tritonparse.reproducer.definition import RecordedDefinition, parse
from tritonparse.summary.findings import Finding, Proposal
from tritonparse.summary.kernels import Function
from tritonparse.tune.source_text import Replacement, add_keywords


class KernelEdit(NamedTuple):
    label: str
    changes_precision: bool
    replacements: tuple[tuple[int, Replacement], ...]  # each with its function's index in the definition


def place_of(definition: RecordedDefinition, index: int, functions: Sequence[Function]) -> Function | None:
    """Where a function of the definition stands in the user's files."""
    recorded = definition.functions[index]
    namesakes = [each for each in functions if each.name == recorded.name]
    return next((each for each in namesakes if each.path == recorded.file or index == 0), None)


def make_edit(
    definition: RecordedDefinition, functions: Sequence[Function], finding: Finding, proposal: Proposal
) -> KernelEdit | None:
    """None if the finding's lines hold nothing that this edit applies to."""
    found: list[tuple[int, Replacement]] = []
    for index, function in enumerate(definition.functions):
        place = place_of(definition, index, functions)
        if place is None or place.path != finding.file:
            continue
        lines = {line - place.line + 1 for line in (finding.line, *finding.other_lines) if line}
        nodes = [
            node
            for node in ast.walk(parse(function.source))
            if isinstance(node, ast.expr) and any(node.lineno <= n <= (node.end_lineno or 0) for n in lines)
        ]
        match proposal.edit:
            case "fp32":
                edits, label = (
                    _to_fp32(nodes, proposal.argument),
                    f"{proposal.argument or 'float64'} as float32",
                )
            case "tf32x3":
                edits, label = _to_tf32x3(function.source, nodes), 'input_precision="tf32x3"'
            case _:
                edits, label = _relax(function.source, nodes), 'sem="relaxed"'
        found += [(index, each) for each in edits]
    return KernelEdit(label, proposal.edit != "relaxed atomics", tuple(found)) if found else None


def _relax(source: str, nodes: list[ast.expr]) -> Iterator[Replacement]:
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(_, name), [*arguments], keywords) if name.startswith("atomic_"):
                given = [*arguments[3:4], *(each.value for each in keywords if each.arg == "sem")]
                if not given:
                    yield add_keywords(source, node, ['sem="relaxed"'])
                elif isinstance(given[0], ast.Constant) and given[0].value in (None, "acq_rel"):
                    yield Replacement.of(given[0], '"relaxed"')


def _to_tf32x3(source: str, nodes: list[ast.expr]) -> Iterator[Replacement]:
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(_, "dot"), [*arguments], keywords):
                given = [each for each in keywords if each.arg in ("input_precision", "allow_tf32")]
                if arguments[3:]:
                    yield Replacement.of(arguments[3], '"tf32x3"')
                elif given:
                    yield Replacement.of(given[0], 'input_precision="tf32x3"')
                else:
                    yield add_keywords(source, node, ['input_precision="tf32x3"'])


def _to_fp32(nodes: list[ast.expr], tensor: str | None) -> Iterator[Replacement]:
    loads: list[tuple[ast.Call, ast.expr]] = []
    for node in nodes:
        match node:
            case ast.Attribute(language, "float64"):
                yield Replacement.of(node, f"{ast.unparse(language)}.float32")
            case ast.Call(ast.Attribute(language, "load"), [_, *_]):
                loads.append((node, language))
    named = [
        (load, language)
        for load, language in loads
        if any(isinstance(part, ast.Name) and part.id == tensor for part in ast.walk(load.args[0]))
    ]
    # If the pointer was computed earlier, the finding's line tells which load it is.
    for load, language in (named or (loads if len(loads) == 1 else [])) if tensor else ():
        yield Replacement.after(load, f".to({ast.unparse(language)}.float32)")
