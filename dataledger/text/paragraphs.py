"""Paragraphs: the pieces between empty lines or, in a text with no empty line, its lines."""

import re
from collections.abc import Iterable
from typing import TypedDict

LEAST_WORDS = 8
"""A shorter paragraph, such as a heading, is never cut."""
_EMPTY_LINE = re.compile(r"\n[ \t\r]*\n")
_SPACE = re.compile(r"\s*")


class Cut(TypedDict):
    """Some characters of a text, and the kept paragraph that they repeat."""

    start: int
    end: int
    kept: str
    similarity: float


def spans(text: str) -> list[tuple[int, int]]:
    """Each paragraph's start and end, without the space around it."""
    found, at = [], 0
    for piece in _EMPTY_LINE.split(text) if _EMPTY_LINE.search(text.strip()) else text.split("\n"):
        if bare := piece.strip():
            start = text.index(bare, at)
            found.append((start, at := start + len(bare)))
    return found


def without(text: str, cuts: Iterable[Cut]) -> str:
    """The text less some spans, given in order, and the space that follows each."""
    pieces, at = [], 0
    for cut in cuts:
        pieces.append(text[at : cut["start"]])
        space = _SPACE.match(text, cut["end"])
        at = space.end() if space else cut["end"]
    return "".join(pieces) + text[at:] if at < len(text) else "".join(pieces).rstrip()
