"""On AMD, a `device_assert` builds its message, path included, from numbers within instructions.

LLIR stores it eight bytes at a time. AMDGCN moves the halves of those words, in any order. Both are blanked;
TTIR still shows the message.
"""

import re

_FIRST_WORD = f"store i64 {int.from_bytes(b'device a', 'little')},"
_STORED = re.compile(r"(?<=store i64 )-?\d{7,19}(?=,)")
_LITERAL = re.compile(r"\b0x[0-9a-f]{5,16}\b")
_TEXT = re.compile(rb"[\n\x20-\xf4]{3,8}\0*")


class Immediates:
    """Give it a variant's LLIR before its AMDGCN."""

    def __init__(self) -> None:
        self._blanks: dict[str, str] = {}

    def blank_llir(self, text: str) -> str:
        self._blanks.clear()
        return _STORED.sub(self._blank_word, text) if _FIRST_WORD in text else text

    def blank_amdgcn(self, text: str) -> str:
        return (
            _LITERAL.sub(lambda found: self._blanks.get(found[0], found[0]), text) if self._blanks else text
        )

    def _blank_word(self, found: re.Match[str]) -> str:
        word = (int(found[0]) % 2**64).to_bytes(8, "little")
        if not _TEXT.fullmatch(word):
            return found[0]
        blank = re.sub(rb"[^\0]", b"_", word)
        for part in (slice(0, 8), slice(0, 4), slice(4, 8)):
            self._blanks[hex(int.from_bytes(word[part], "little"))] = hex(
                int.from_bytes(blank[part], "little")
            )
        return str(int.from_bytes(blank, "little"))
