"""JSON that is not a record a line: arrays, indented records, or an object around a list.

The standard decoder reads each value, since streaming parsers refuse the NaN that Python writes.
"""

import json
import re
from collections.abc import Iterator
from typing import TextIO

from dataledger.errors import InputError
from dataledger.model.values import Json
from dataledger.readers.source import (
    MAX_NESTING,
    MAX_RECORD_BYTES,
    TOO_LARGE,
    Fault,
    Options,
    Record,
    Source,
    has_bad_bytes,
)

DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[ \t\r\n]*")
CHUNK = 1 << 20
_NESTS = frozenset([dict, list])
_WRAPPERS = ("data", "rows", "records", "items", "documents", "examples", "instances", "runs")
_TOO_DEEP = f"the JSON is nested past the limit of {MAX_NESTING} levels"


def _too_deep(record: Record) -> bool:
    level: list[Json] = [record]
    for _ in range(MAX_NESTING):
        inner = (each.values() if type(each) is dict else each for each in level)
        if not (level := [v for values in inner for v in values if type(v) in (dict, list)]):
            return False
    return True


def as_record(value: Json, size: int) -> Record | str:
    """The record that a JSON value is, or why it is none. A bare string is a text."""
    if type(value) is dict:
        is_flat = size <= 2 * MAX_NESTING or _NESTS.isdisjoint(map(type, value.values()))
        return value if is_flat or not _too_deep(value) else _TOO_DEEP
    if type(value) is str:
        return {"text": value}
    return f"a record must be a JSON object, not {'an array' if type(value) is list else 'a value'}"


def malformed(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        return f"it is not valid JSON ({cause} at column {error.colno})"
    return _TOO_DEEP if isinstance(error, RecursionError) else "a number has too many digits"


class _Values:
    """Reads JSON values one at a time from a stream that may not fit in memory."""

    def __init__(self, stream: TextIO, options: Options) -> None:
        self._stream, self._options = stream, options
        self._text, self._at, self._lines = "", 0, 0

    def _more(self) -> bool:
        if len(self._text) - self._at > MAX_RECORD_BYTES:
            raise InputError(f"{self.place()}: {TOO_LARGE}")
        if piece := self._stream.read(max(CHUNK, len(self._text) - self._at)):
            self._lines += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + piece, 0
        return bool(piece)

    def place(self, at: int | None = None) -> str:
        return f"line {self._lines + self._text.count(chr(10), 0, at or self._at) + 1}"

    def peek(self) -> str:
        """The next character that is not space; empty at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def accept(self, char: str) -> bool:
        found = self.peek() == char
        self._at += found
        return found

    def value(self) -> tuple[Json, int]:
        """The next value, or a Fault if it has bad bytes, and its size."""
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
                if end < len(self._text) or not self._more():
                    break
            except (ValueError, RecursionError) as error:
                at = getattr(error, "pos", self._at)
                cut = at > len(self._text) - 16 or "Unterminated" in str(error)
                if not (cut and self._more()):
                    bad = has_bad_bytes(self._text[at : at + 2])
                    cause = self._options.undecodable if bad else malformed(error)
                    raise InputError(f"{self.place(at)}: {cause}") from None
        if has_bad_bytes(self._text[self._at : end]):
            value = Fault(f"{self.place()}: {self._options.undecodable}")
        size, self._at = end - self._at, end
        return value, size

    def items(self) -> Iterator[tuple[Json, int]]:
        """Each top-level value, or each item of one that is an array or only wraps one."""
        while self.peek():
            if not self.accept("["):
                value, size = self.value()
                inner = _wrapped(value)
                yield from ((item, size // len(inner)) for item in inner)
                continue
            while not self.accept("]"):
                yield self.value()
                if not self.accept(",") and self.peek() != "]":
                    cause = "a , or ] is missing" if self.peek() else "the array is cut short"
                    raise InputError(f"{self.place()}: it is not valid JSON ({cause})")


def _wrapped(value: Json) -> list[Json]:
    if type(value) is dict and "text" not in value:
        for key in _WRAPPERS:
            if type(inner := value.get(key)) is list and inner and type(inner[0]) is dict:
                return inner
    return [value]


def whole_values(source: Source, options: Options) -> Iterator[tuple[Record | Fault, int]]:
    with source.text(options) as stream:
        values = _Values(stream, options)
        for value, size in values.items():
            found = value if isinstance(value, Fault) else as_record(value, size)
            yield Fault(f"{values.place()}: {found}") if isinstance(found, str) else found, size
