"""Redacting prose, Python and IR. No line is added or removed, and no identifier is changed."""

import functools
import re

from tritonparse.report.sharing.redaction.identities import Identities
from tritonparse.report.sharing.redaction.paths import Paths

# As PyTorch and NumPy print them. A text may have been cut before the closing bracket.
_PRINTED_TENSOR = re.compile(r"(?<![.\w])(\w*[Tt]ensor|array)\((?:[\[\d.-]|nan|inf|True|False)[^)]*\)?")
_PYTHON_PROSE = re.compile(
    r"""#[^\n]*|('''|\"\"\")(?:\\.|[^\\])*?(?:\1|\Z)|(['"])(?:\\.|(?!\2)[^\\\n])*\2?""", re.DOTALL
)
_IR_PROSE = re.compile(r'"[^"\n]*"|(?<![\w.-])[\w.-]+\.py\b')
_HEX_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
_OCTAL_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|\\)")
_ASSEMBLY = ("ptx", "amdgcn", "sass")
_BYTE_LINES = re.compile(r"(?:^[ \t]*\.(?:b8|byte)[ \t]+\d[^\n]*\n)+", re.MULTILINE)
_BYTE = re.compile(r"(?://|;)[^\n]*|\b(\d+)\b")
_SPELLED = re.compile(rb"[\x20-\x7e\x80-\xff]{2,}(?=\0)")


class Redactor:
    def __init__(self) -> None:
        self.identities = Identities()
        self.paths = Paths(self.identities)
        self.in_code: set[str] = set()  # names that had to stay, as they are part of an identifier

    def prose(self, text: str) -> str:
        return self._without_places(_PRINTED_TENSOR.sub(r"\1(…)", text))

    def python(self, code: str) -> str:
        """Only strings and comments can change."""
        return self._noting_names(_PYTHON_PROSE.sub(lambda found: self._without_places(found[0]), code))

    def identifier(self, text: str) -> str:
        return self._noting_names(self.paths.remove(text))

    def stage(self, stage: str, text: str) -> str:
        if stage in _ASSEMBLY:
            pattern, base, form = _OCTAL_ESCAPE, 8, "\\{:03o}"
        else:
            pattern, base, form = _HEX_ESCAPE, 16, "\\{:02X}"
        unescape = functools.partial(_unescape, pattern, base)
        text = self.paths.remove(text, unescape, str if stage == "sass" else functools.partial(_escape, form))
        if self.identities.find(text):
            text = _IR_PROSE.sub(lambda found: self.identities.remove(found[0]), text)
        if stage in _ASSEMBLY and (debug := text.find(".debug_")) >= 0:
            text = text[:debug] + _BYTE_LINES.sub(lambda found: self._respell(found[0]), text[debug:])
        return self._noting_names(text)

    def _without_places(self, text: str) -> str:
        return self.identities.remove(self.paths.remove(text))

    def _noting_names(self, code: str) -> str:
        if name := self.identities.find(code):
            self.in_code.add(name)
        return code

    def _respell(self, lines: str) -> str:
        """Debug sections spell strings byte by byte. Each keeps its length, as offsets point past it."""
        spelled = bytes(min(int(number[:4]), 255) for number in _BYTE.findall(lines) if number)
        redacted = _SPELLED.sub(lambda found: self._same_length(found[0]), spelled)
        if redacted == spelled:
            return lines
        numbers = iter(redacted)
        return _BYTE.sub(lambda found: str(next(numbers)) if found[1] else found[0], lines)

    def _same_length(self, spelled: bytes) -> bytes:
        text = self.paths.replace(spelled.decode(errors="surrogateescape"))
        return text.encode(errors="surrogateescape").ljust(len(spelled), b"_")[: len(spelled)]


def _unescape(pattern: re.Pattern[bytes], base: int, text: str) -> str:
    if "\\" not in text:
        return text
    plain = pattern.sub(
        lambda found: b"\\" if found[1] == b"\\" else bytes([int(found[1], base)]),
        text.encode(errors="replace"),
    )
    return plain.decode(errors="replace")


def _escape(form: str, text: str) -> str:
    plain = text.encode(errors="replace")
    return "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else form.format(byte) for byte in plain
    )
