"""The lines of launches. Most launches repeat an earlier one, so a line that recurs is kept, packed."""

from collections.abc import Sequence
from typing import Any

from tritonparse.capture.arguments import labelled
from tritonparse.capture.compression import Format, Line
from tritonparse.capture.encoding import members, remember

Place = tuple[Any, ...]  # the function's handle, the stream, then the grid
# All that a line is made from: its variant's opening, its place, its marks, its stack, then each argument.
Launch = tuple[Any, ...]


class LaunchLines:
    def __init__(self, packing: Format) -> None:
        self.recurring: dict[Launch, Line] = {}
        self._packing = packing
        self._places: dict[Place, bytes] = {}
        # A line is kept from its second launch, so that one-offs do not crowd out the rest.
        self._seen: dict[int, None] = {}

    def make(
        self, launch: Launch, labels: Sequence[bytes], arguments: Sequence[bytes], quickly: bool
    ) -> Line:
        """`arguments` has one for each label, also where the launcher is not passed them all.

        `quickly` leaves them uncompressed, if this launch has not been seen before.
        """
        opening, place, marks, stack = launch[:4]
        where = self._places.get(place) or self._encode_place(place)
        call = b"".join((where, marks, b',"extracted_args":{', labelled(labels, arguments), b"}"))
        if is_new := (digest := hash(launch)) not in self._seen:
            remember(self._seen, digest, None)
            if quickly:
                return self._packing.pack_quickly((opening, stack), call)
        line = self._packing.pack((opening, stack, call))
        if not is_new and place in self._places:
            remember(self.recurring, launch, line)
        return line

    def _encode_place(self, place: Place) -> bytes:
        function, stream, *grid = place
        text = members({"function": function, "stream": stream, "grid": [int(size) for size in grid]})
        # A size may be a tensor, which can change and must not be kept alive.
        return remember(self._places, place, text) if all(type(size) is int for size in grid) else text
