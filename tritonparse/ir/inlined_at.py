"""The callers of a PTX `.loc` that has `inlined_at`, as from Triton 3.8.

Such a directive names one caller, and that caller's own callers are on an earlier directive for the same
place. LLVM writes each of those once only. So when code goes back and forth between two calls of one helper,
as in an unrolled loop, the PTX does not say which call it is in, and that has to be inferred.
"""

from collections.abc import Mapping
from functools import cached_property
from itertools import groupby, pairwise

from tritonparse.ir.chains import called_from, frame
from tritonparse.ir.listing import Listing, Location, Position

# For one place. Past this the oldest is forgotten, which keeps the time linear.
_MAX_CHAINS = 64


class InlinedCalls:
    """Follows the directives of one listing in order."""

    def __init__(self, earlier: Mapping[str, Listing]) -> None:
        self._llir_locations = earlier["llir"].locations if "llir" in earlier else []
        self._chains: dict[Position, list[Location]] = {}  # by their innermost frame
        self._last_used: dict[Location, int] = {}  # for each chain, and each tail of one
        self._clock = 0
        self._previous: Location | None = None

    def note(self, location: Location | None) -> None:
        if not location:
            return
        self._previous = location
        self._clock += 1
        for start in range(len(location)):
            self._last_used[location[start:]] = self._clock
        chains = self._chains.setdefault(location[0], [])
        if location not in chains:
            chains.append(location)
            del chains[:-_MAX_CHAINS]

    def chain(self, position: Position, inlined_at: Position, after_directive: bool) -> Location | None:
        """Of several, the one that follows the previous location in the LLIR, or else the latest call's."""
        here = frame(*position)
        callers = self._chains.get(inlined_at)
        if not callers or len(callers) == 1:
            return called_from(here, callers[0] if callers else frame(*inlined_at))
        if after_directive and self._previous in callers:  # it was written just now, for this directive
            return called_from(here, self._previous)
        following = [chain for chain in callers if (self._previous, called_from(here, chain)) in self._steps]
        return called_from(here, max(following or callers, key=self._recency))

    def _recency(self, chain: Location) -> list[int]:
        return [self._last_used[chain[start:]] for start in reversed(range(len(chain)))]

    @cached_property
    def _steps(self) -> set[tuple[Location, Location]]:
        return set(pairwise(location for location, _ in groupby(filter(None, self._llir_locations))))
