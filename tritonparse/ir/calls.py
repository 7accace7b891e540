"""A function that was not inlined names no caller in its locations. Where it has one call site, add that."""

import re

from tritonparse.ir.chains import MAX_FRAMES, called_from
from tritonparse.ir.listing import Listing, Location
from tritonparse.ir.strings import STRING_BODY

_SYMBOL = re.compile(rf'@("{STRING_BODY}|[\w.$-]+)')
_CALLS = frozenset({"tt.call", "func.call", "call"})


def append_call_sites(listing: Listing, headers: list[int]) -> None:
    """`headers` holds the index of each function's first line, in order."""
    if len(headers) < 2:
        return
    ends = [*headers[1:], len(listing.lines)]
    bodies = {
        _symbol(listing.code[start]): range(start, end) for start, end in zip(headers, ends, strict=True)
    }
    sites = _call_sites(listing, bodies)
    shared = {location: location for location in listing.locations}
    for function, body in bodies.items():
        if callers := _callers(function, sites):
            for index in body:
                # A chain that was completed from an earlier stage has the call already.
                if (location := listing.locations[index]) and location[-1] != callers[-1]:
                    chain = called_from(location, callers)
                    listing.locations[index] = shared.setdefault(chain, chain)


def _symbol(code: str) -> str:
    match = _SYMBOL.search(code)
    return match[1] if match else ""


# For each function: who calls it, and from where.
_CallSites = dict[str, set[tuple[str, Location | None]]]


def _call_sites(listing: Listing, bodies: dict[str, range]) -> _CallSites:
    sites: _CallSites = {}
    for caller, body in bodies.items():
        for index in body:
            if listing.opcodes[index] in _CALLS and (callee := _symbol(listing.code[index])):
                sites.setdefault(callee, set()).add((caller, listing.locations[index]))
    return sites


def _callers(function: str, sites: _CallSites) -> Location | None:
    chain = None
    seen = {function}
    while len(sites.get(function, ())) == 1 and len(seen) < MAX_FRAMES:
        ((function, site),) = sites[function]
        if function in seen:
            break
        seen.add(function)
        chain = called_from(chain, site)
    return chain
