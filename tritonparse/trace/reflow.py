"""Turning a JSON array of events, or pretty-printed events, into one event a line."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator

from tritonparse.trace import limits
from tritonparse.trace.streams import DamageError

_FIRST_JSON = re.compile(
    rb"^[ \t]{0,99}(?:(?P<spread>\[\s{0,99}[\[{]|\{[ \t]{0,99}\n)|\{[ \t]{0,99}\")", re.M
)
_BETWEEN_EVENTS = re.compile(r"[\s,\[\]]*")
_EVENT_START = re.compile(r'\{\s{0,99}"event_type"|(?<=\n)\{|(?<=\n  )\{')
_LONGEST_TOKEN = 32  # an error this near the end of what has been read may vanish with the next chunk


def is_spread(head: bytes) -> bool:
    """Whether the first JSON in a file is something other than an object on a line of its own."""
    found = _FIRST_JSON.search(head)
    return found is not None and found["spread"] is not None


def one_event_a_line(chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """Each event goes to the line on which it began, so that messages point into the user's file."""
    text = _Text(chunks)
    written = 1
    while text.skip_punctuation(name):
        line = text.line
        event = text.take_value(f"{name}, line {line}")
        yield b"\n" * (line - written) + event.replace("\n", "").encode(errors="surrogateescape")
        written = max(line, written) + 1
        if not text.is_spent:
            yield b"\n"
    if text.damage:
        raise text.damage


class _Text:
    """A window on the text that grows until it holds a whole value."""

    def __init__(self, chunks: Iterable[bytes]):
        self._chunks = codecs.iterdecode(chunks, "utf-8", "surrogateescape")
        self._text = ""
        self._position = 0
        self._ended = False
        self._decoder = json.JSONDecoder(strict=False, parse_int=len, parse_float=len)  # values are not kept
        self.line = 1
        self.damage: DamageError | None = None

    @property
    def is_spent(self) -> bool:
        return self._ended and self._position == len(self._text)

    def skip_punctuation(self, name: str) -> bool:
        """Go to the start of the next value. False if there is none."""
        depth = 0
        while True:
            between = _BETWEEN_EVENTS.match(self._text, self._position)
            assert between is not None
            line = self.line
            skipped = self._take(between.end())
            depth += skipped.count("[")
            if depth > limits.JSON_DEPTH:
                raise limits.nested_too_deeply(f"{name}, line {line}")
            if self._position < len(self._text) or not self._read_more():
                return not self.is_spent

    def take_value(self, where: str) -> str:
        """The next value, or, if it is damaged, all up to the next event."""
        while True:
            end = self._value_end(where)
            if end is not None:
                return self._take(end)
            if len(self._text) - self._position > limits.LINE_BYTES:
                raise limits.line_too_long(where)
            self._read_more()

    def _value_end(self, where: str) -> int | None:
        text, start = self._text, self._position
        if text[start] == "{":
            try:
                return self._decoder.raw_decode(text, start)[1]
            except RecursionError:
                raise limits.nested_too_deeply(where) from None
            except json.JSONDecodeError as error:
                unfinished = error.msg.startswith("Unterminated") or len(text) - error.pos < _LONGEST_TOKEN
                if unfinished and not self._ended:
                    return None
        following = _EVENT_START.search(text, start + 1)
        return following.start() if following else len(text) if self._ended else None

    def _take(self, end: int) -> str:
        taken = self._text[self._position : end]
        self._position = end
        self.line += taken.count("\n")
        return taken

    def _read_more(self) -> bool:
        """At least doubles the window, so that a long value is not decoded too many times."""
        parts = [self._text[self._position :]]
        wanted = min(len(parts[0]), limits.LINE_BYTES - len(parts[0]))
        while not self._ended and (wanted >= 0 or len(parts) == 1):
            try:
                parts.append(next(self._chunks))
                wanted -= len(parts[-1])
            except StopIteration:
                self._ended = True
            except DamageError as error:
                self._ended, self.damage = True, error
        self._text, self._position = "".join(parts), 0
        return len(parts) > 1
