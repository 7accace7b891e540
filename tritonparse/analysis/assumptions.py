"""What a kernel takes for granted, and the recorded launches happened to satisfy. These are no findings.

Each statement is read off the accesses that are proved in bounds, and holds in every launch that is listed
in the trace. Inductor's kernels get none, since its guards compile a kernel again when they fail.
"""

import functools
import math
import re
from collections.abc import Collection, Iterator

from tritonparse.analysis.addressing.views import View
from tritonparse.analysis.bounds import never_ran, prove_accesses, why_nothing_is_checked
from tritonparse.analysis.context import VariantContext
from tritonparse.analysis.finding import NotChecked
from tritonparse.analysis.symbolic import (
    AXIS,
    ITERATION,
    LOOPS,
    PROGRAM,
    Extent,
    Site,
    Sum,
    Term,
    shapes_to_check,
    tensor_of,
    ttir,
    walk,
)
from tritonparse.trace.events import Argument
from tritonparse.words import series

_MOST_SITES = 64
_MOST_OF_A_KIND = 8
_NAMES_LISTED = 12
_INT32_MAX = 2**31 - 1
# A stride that is compiled in leaves no trace in the IR. A constant with such a name may be one.
_MAY_BE_A_STRIDE = re.compile(r"str|step|inc|ld|(^|_)s(?!ize|eq|cale)", re.IGNORECASE)


def assumptions(context: VariantContext) -> tuple[str, ...] | None:
    """None if the trace lacks the kernel's IR or its launches."""
    if never_ran(context) or why_nothing_is_checked(context.variant.log):
        return None
    try:
        if context.variant.is_inductor or not ttir(context).accesses:
            return ()
    except NotChecked:
        return None
    reader = _Reader(context)
    kinds = reader.sizes(), reader.strides(), reader.offsets()
    return tuple(text for kind in kinds for text in list(dict.fromkeys(kind))[:_MOST_OF_A_KIND])


class _Reader:
    """Finds assumptions in the largest launch, and keeps those that all launches meet."""

    def __init__(self, context: VariantContext) -> None:
        self._context = context
        self._kernel = kernel = ttir(context)
        shapes = [shape for shape in shapes_to_check(context.variant) if shape.arguments and shape.programs]
        self._launch = kernel.under(shapes[0] if shapes else None)
        self._launches = list(map(kernel.arguments_in, shapes))
        proof = prove_accesses(context)
        sites = [site for site in kernel.sites[:_MOST_SITES] if site.access not in proof.faults]
        self._sites = {site: extent for site in sites if (extent := self._launch.extent(site))}

    # Sizes

    def sizes(self) -> Iterator[str]:
        for site, extent in self._sites.items():
            if site.access.form == "descriptor" or self._kernel.emulates_descriptor(site.access):
                continue
            weights = self._launch.sums.of(site.address).weights
            for axis in filter(weights.__contains__, site.axes):
                bounds = [part for part in site.mask if axis in part.variables]
                block = axis.bounds[1] + 1
                if not bounds:
                    yield from self._whole_tiles(site, extent, weights, weights[axis], block)
                for bound in bounds:
                    yield from self._one_tile(bound, axis, block)

    def _whole_tiles(
        self, site: Site, extent: Extent, weights: dict[Term, int], stride: int, block: int
    ) -> Iterator[str]:
        """Tiles follow each other along an axis that has no mask, so the last must be whole."""
        tensor = extent.tensor
        dimensions = list(zip(tensor.shape or (), tensor.stride or (), strict=False))
        if (block, stride) in dimensions[1:] or site.access.tile.element_bytes != tensor.element_size:
            return  # a tile is a whole row, and what steps from tile to tile is the row
        for counter, weight in weights.items():
            if (
                weight != stride * block
                or counter.opaque
                or any(v.value[0] == AXIS for v in counter.variables)
            ):
                continue
            covered = (self._launch.ranges.of(counter)[1] + 1) * block
            if (size := self._size_parameter(counter, covered)) is not None:
                if all(self._integer(launch, size, 1) % block == 0 for launch in self._launches):
                    yield f"`{self._kernel.argument_name(size)}` is a multiple of {block:,}"
                continue
            shapes = [each.shape or () for each in self._tensors(site.base)]
            if (covered, stride) in dimensions and len(dimensions) > 1:
                at = dimensions.index((covered, stride))
                if all(len(shape) == len(dimensions) and shape[at] % block == 0 for shape in shapes):
                    yield f"`{extent.name}.shape[{at}]` is a multiple of {block:,}"
            elif stride == 1 and covered == extent.elements and not any(math.prod(s) % block for s in shapes):
                yield f"`{extent.name}.numel()` is a multiple of {block:,}"

    def _size_parameter(self, counter: Term, covered: int) -> int | None:
        """The argument that says how much the tiles must cover. That it equals the size is not enough."""
        arguments = self._launch.arguments
        equal = {
            index for index, each in arguments.items() if type(each.value) is int and each.value == covered
        }
        if counter.kind == "variable" and counter.value[0] == ITERATION:
            related = equal & counter.operands[0].arguments
        else:
            compared = (bound for site in self._sites for bound in site.mask if bound.kind == "lt")
            limits = (bound.operands[1] for bound in compared if counter in self._parts(bound.operands[0]))
            related = equal & frozenset().union(*(limit.arguments for limit in limits))
            program = self._kernel.program
            sizes = {index for index in equal if "stride" not in self._kernel.argument_name(index).lower()}
            # An argument that nothing uses is there to give a size, but which is clear only if no other fits.
            if not related and not any(program.users(program.arguments[index]) for index in sizes):
                related = sizes
        return related.pop() if len(related) == 1 else None

    def _one_tile(self, bound: Term, axis: Term, block: int) -> Iterator[str]:
        """`arange(0, BLOCK) < n`, with nothing that goes on to a second tile."""
        if bound.kind != "lt" or bound.operands[0] is not axis:
            return
        limit = bound.operands[1]
        while limit.kind == "wrap":
            limit = limit.operands[0]
        if limit.kind != "argument" or limit.value in self._loop_bounds:
            return
        if all(self._integer(launch, limit.value, block + 1) <= block for launch in self._launches):
            yield f"`{self._kernel.argument_name(limit.value)}` is at most {block:,}"

    # Strides

    def strides(self) -> Iterator[str]:
        by_tensor: dict[int | None, list[Site]] = {}
        for site in self._sites:
            if site.address.variables and site.access.form != "descriptor":
                by_tensor.setdefault(site.base, []).append(site)
        dense, dense_rows = [], []
        for base, sites in by_tensor.items():
            extent, tensors = self._sites[sites[0]], self._tensors(base)
            strides = set(extent.tensor.stride or ())
            if extent.elements <= 1 or self._kernel.emulates_descriptor(sites[0].access):
                continue
            given = strides & self._possible_strides(sites)
            if not given and all(view.is_contiguous for view in map(View.of, tensors) if view):
                dense.append(f"`{extent.name}`")
                continue
            steps_by_one = any(
                self._parts(site.address).get(axis) == 1 for site in sites for axis in site.axes
            )
            has_dense_rows = len(strides) > 1 and all((each.stride or ())[-1:] == (1,) for each in tensors)
            if steps_by_one and has_dense_rows and 1 not in given:
                dense_rows.append(f"`{extent.name}`")
        for names, text in ((dense, "contiguous"), (dense_rows, "contiguous in the last dimension")):
            if names:
                yield f"{series(names, _NAMES_LISTED)} {'is' if len(names) == 1 else 'are'} {text}"

    def _possible_strides(self, sites: list[Site]) -> set[int]:
        """The values of the parameters from which these addresses may take a stride."""
        found = set()
        for index in frozenset().union(*(site.address.arguments for site in sites)):
            if index not in self._sizes or "stride" in self._kernel.argument_name(index).lower():
                found.add(self._integer(self._launch.arguments, index, -1))
        for parameter in self._context.parameters:
            if parameter.constant and _MAY_BE_A_STRIDE.search(parameter.name):
                found.update(map(int, re.findall(r"(?<![\[\d.])\d{1,18}", parameter.constant)))
        return found

    # Offsets

    def offsets(self) -> Iterator[str]:
        by_limit: dict[str, dict[str, None]] = {}
        for site, extent in self._sites.items():
            for term in walk(site.address, into=lambda term: term.kind == "add"):
                is_int32 = term.kind == "wrap" and term.value.limits[1] == _INT32_MAX
                if is_int32 and (limit := self._limit_of_offset(site, extent, term.operands[0])):
                    by_limit.setdefault(limit, {})[f"`{extent.name}`"] = None
        for limit, names in by_limit.items():
            yield f"the 32-bit offsets into {series(names, _NAMES_LISTED)} overflow past {limit}"

    def _limit_of_offset(self, site: Site, extent: Extent, offset: Term) -> str | None:
        """Only for an offset that spans the tensor's outermost dimension, and so grows with it."""
        shape, strides = extent.tensor.shape, extent.tensor.stride
        if not shape or not strides or strides[0] < max(*strides, 1) or not offset.variables:
            return None
        if site.access.tile.element_bytes != extent.tensor.element_size:
            return None
        rows = [part for part, weight in self._parts(offset).items() if weight % strides[0] == 0]
        if any(part.opaque or any(v.value[0] != AXIS for v in part.variables) for part in rows) and shape[1:]:
            constant, weights = self._launch.sums.of(offset)
            rest = Sum(constant, {part: weight for part, weight in weights.items() if weight < strides[0]})
            within_a_row = self._launch.sums.where(site.conditions).range_of_sum(rest)[1]
            if 0 <= within_a_row < strides[0]:
                count = (_INT32_MAX - within_a_row) // strides[0] + 1
                return f"{count:,} rows of {strides[0]:,} elements"
        if offset.opaque or all(variable.value[0] != PROGRAM for variable in offset.variables):
            return None
        spans_it = self._launch.range_where(offset, site.conditions)[1] == extent.elements - 1
        return f"{_INT32_MAX + 1:,} elements" if spans_it else None

    # What all three share

    @functools.cached_property
    def _loop_bounds(self) -> frozenset[int]:
        counts = map(self._kernel.lowering.iteration_count, self._kernel.program.find(*LOOPS))
        return frozenset().union(*(count.arguments for count in counts))

    @functools.cached_property
    def _sizes(self) -> frozenset[int]:
        """The arguments that end a mask or a loop."""
        limits = (part.operands[1] for site in self._sites for part in site.conditions if part.kind == "lt")
        return self._loop_bounds.union(*(limit.arguments for limit in limits))

    def _parts(self, term: Term) -> dict[Term, int]:
        return self._launch.sums.of(term).weights

    def _tensors(self, base: int | None) -> list[Argument]:
        return [found for launch in self._launches if base in launch and (found := tensor_of(launch[base]))]

    @staticmethod
    def _integer(launch: dict[int, Argument], index: int, default: int) -> int:
        value = launch[index].value if index in launch else None
        return value if isinstance(value, int) else default


def is_implied(assumption: str, others: Collection[str]) -> bool:
    """A multiple of 256 is a multiple of 64 too."""

    def split(text: str) -> tuple[str, int]:
        size, found, divisor = text.partition(" is a multiple of ")
        return size, int(divisor.replace(",", "")) if found else 1

    size, divisor = split(assumption)
    return any(other == size and multiple % divisor == 0 for other, multiple in map(split, others))
