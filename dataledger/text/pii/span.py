"""A match, and the words before one that say what it is."""

import re
from typing import NamedTuple


class Span(NamedTuple):
    """Start and end are in bytes. One that `may_be_code` is also a valid expression."""

    start: int
    end: int
    kind: str
    may_be_code: bool = False


class Cue:
    """Words that say what a value is, with at most `gap` bytes, and no digit, before the value."""

    _REACH = 40

    def __init__(self, words: str, gap: int) -> None:
        self._gap = gap
        pattern = rb"(?:%b)(?![a-z])\D{0,%d}\Z" % (words.encode(), gap)
        self._pattern = re.compile(pattern)

    def precedes(self, text: bytes, at: int) -> bool:
        before, start = text[max(0, at - self._gap - self._REACH) : at].lower(), 0
        while found := self._pattern.search(before, start):
            if not before[found.start() - 1 : found.start()].isalpha():
                return True
            start = found.start() + 1
        return False


def line_before(text: bytes, at: int, reach: int = 80) -> bytes:
    """The end of what stands before a place on its line."""
    return text[max(0, at - reach) : at].rpartition(b"\n")[2]
