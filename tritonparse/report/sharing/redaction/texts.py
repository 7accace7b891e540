"""Redacting prose, Python and IR. No line is added or removed, and no identifier is changed."""

import functools
import re

from tritonparse.report.sharing.redaction.identities import Identities
from tritonparse.report.sharing.redaction.immediates import Immediates
from tritonparse.report.sharing.redaction.paths import Paths

# As PyTorch and NumPy print them. A text may have been cut before the closing bracket.
_PRINTED_TENSOR = re.compile(r"(?<![.\w])(\w*[Tt]ensor|array)\((?:[\[\d.-]|nan|inf|True|False)[^)]*\)?")
_PYTHON_PROSE = re.compile(
    r"""#[^\n]*|('''|\"\"\")(?:\\.|[^\\])*?(?:\1|\Z)|(['"])(?:\\.|(?!\2)[^\\\n])*\2?""", re.DOTALL
)
_IR_PROSE = re.compile(r'"[^"\n]*"|(?<![\w.-])[\w.-]+\.py\b')
_HEX_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
_OCTAL_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|\\)")
_HEX_FORM, _OCTAL_FORM = "\\{:02X}", "\\{:03o}"
_ASSEMBLY = ("ptx", "amdgcn", "sass")
_BYTE_LINES = re.compile(r"(?:^[ \t]*\.(?:b8|byte)[ \t]+\d[^\n]*\n)+", re.MULTILINE)
_BYTE = re.compile(r"(?://|;)[^\n]*|\b(\d+)\b")
_SPELLED = re.compile(rb"[\x20-\x7e\x80-\xff]{2,}")
# The file of a `device_assert` is a constant of the kernel.
_BYTE_ARRAY = re.compile(r"= \{[\d, ]+\}")
_LLVM_STRING = re.compile(r'c(?<=x i8\] c)"[^"\n]*"')


class Redactor:
    def __init__(self) -> None:
        self.identities = Identities()
        self.paths = Paths(self.identities)
        self._immediates = Immediates()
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
            pattern, base, form = _OCTAL_ESCAPE, 8, _OCTAL_FORM
        else:
            pattern, base, form = _HEX_ESCAPE, 16, _HEX_FORM
        unescape = functools.partial(_unescape, pattern, base)
        if stage == "llir":
            text = _LLVM_STRING.sub(lambda found: self._rewrite_constant(found[0]), text)
            text = self._immediates.blank_llir(text)
        elif stage == "amdgcn":
            text = self._immediates.blank_amdgcn(text)
        elif stage == "ptx":
            text = _BYTE_ARRAY.sub(lambda found: self._respell(found[0], b"\0"), text)
        text = self.paths.remove(text, unescape, str if stage == "sass" else functools.partial(_escape, form))
        if self.identities.find(text):
            text = _IR_PROSE.sub(lambda found: self.identities.remove(found[0]), text)
        if stage in _ASSEMBLY and (debug := text.find(".debug_")) >= 0:
            text = text[:debug] + _BYTE_LINES.sub(lambda found: self._respell(found[0], b"_"), text[debug:])
        return self._noting_names(text)

    def _without_places(self, text: str) -> str:
        return self.identities.remove(self.paths.remove(text))

    def _noting_names(self, code: str) -> str:
        if name := self.identities.find(code):
            self.in_code.add(name)
        return code

    def _respell(self, lines: str, padding: bytes) -> str:
        """Strings that are spelled byte by byte. Each keeps its length, as offsets point past it."""
        spelled = bytes(min(int(number[:4]), 255) for number in _BYTE.findall(lines) if number)
        redacted = _SPELLED.sub(lambda found: self._same_length(found[0], padding), spelled)
        if redacted == spelled:
            return lines
        numbers = iter(redacted)
        return _BYTE.sub(lambda found: str(next(numbers)) if found[1] else found[0], lines)

    def _rewrite_constant(self, constant: str) -> str:
        """Its type states its length."""
        spelled = _bytes_of(_HEX_ESCAPE, 16, constant[2:-1])
        redacted = _SPELLED.sub(lambda found: self._same_length(found[0], b"\0"), spelled)
        return constant if redacted == spelled else f'c"{_spell(_HEX_FORM, redacted)}"'

    def _same_length(self, spelled: bytes, padding: bytes) -> bytes:
        text = self.paths.replace(spelled.decode(errors="surrogateescape"))
        return text.encode(errors="surrogateescape").ljust(len(spelled), padding)[: len(spelled)]


def _unescape(pattern: re.Pattern[bytes], base: int, text: str) -> str:
    return _bytes_of(pattern, base, text).decode(errors="replace") if "\\" in text else text


def _escape(form: str, text: str) -> str:
    return _spell(form, text.encode(errors="replace"))


def _bytes_of(pattern: re.Pattern[bytes], base: int, text: str) -> bytes:
    return pattern.sub(
        lambda found: b"\\" if found[1] == b"\\" else bytes([int(found[1], base)]),
        text.encode(errors="replace"),
    )


def _spell(form: str, data: bytes) -> str:
    return "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else form.format(b) for b in data)
