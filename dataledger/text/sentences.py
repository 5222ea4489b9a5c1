"""Sentences, and the cuts that take repeated passages out of a text by whole sentences."""

import itertools
import re
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from dataledger.text.batch import Texts
from dataledger.text.kernel import Flags, Indexes
from dataledger.text.scripts import SENTENCE_ENDS, WORD
from dataledger.text.windows import covered
from dataledger.text.words import words

_ABBREVIATIONS = ("Mr", "Mrs", "Ms", "Dr", "St", "Prof", "vs", "e.g", "i.e", "cf", "Fig", "[A-Z]")
_END = re.compile(
    r"[.!?…]"
    + "".join(rf"(?<!\b{name}\.)" for name in _ABBREVIATIONS)
    + rf"""["'”’»)\]*_]*+\s++|[{SENTENCE_ENDS}](?: ?[{SENTENCE_ENDS}])*+["”’»」』）]*+\s*+"""
    + r"|፡፡\s*+|\n\s*+"
)
_WRAPPED_WIDTH = 50
_MOST_LOST_WORDS = 60
"""A sentence with more new words than this is no sentence, and is cut between words."""


class SpanCut(TypedDict):
    """Some characters of a text, and the document that has their words at an earlier place."""

    start: int
    end: int
    words: int
    kept: str


def _is_wrap(text: str, start: int, end: int) -> bool:
    """Whether a line break lies within a sentence, as in text that is wrapped to a width."""
    before, after = text[max(start - 2, 0) : start].rstrip("\r")[-1:], text[end : end + 1]
    if text.count("\n", start, end) > 1 or not (before.isalnum() or before in ",;"):
        return False
    is_full = start - text.rfind("\n", 0, start) > _WRAPPED_WIDTH
    return after.islower() or (is_full and after.isalpha() and (before.islower() or before == ","))


def sentences(text: str) -> list[str]:
    """The text in pieces, each with the space that follows it. A line by itself is one."""
    ends = (
        m.end() for m in _END.finditer(text) if m[0][0] != "\n" or not _is_wrap(text, *m.span())
    )
    return [text[a:b] for a, b in itertools.pairwise([0, *ends, len(text)]) if a < b]


def _shares(pieces: list[str], repeated: Flags) -> tuple[Indexes, Indexes]:
    """Where each piece's words start, and how many of them are repeated."""
    offsets = np.minimum(words(Texts.of(pieces)).offsets, len(repeated))
    return offsets, np.diff(np.append(0, np.cumsum(repeated))[offsets])


def _doomed(text: str, repeated: Flags, window: int) -> tuple[list[str], Indexes, Flags]:
    """The text's pieces, where their words start, and which go.

    A sentence goes if half of it, or half a window, is repeated. So no repeated window is left.
    """
    pieces = sentences(text)
    offsets, held = _shares(pieces, repeated)
    new = np.diff(offsets) - held
    unending = (held > 0) & ((new > _MOST_LOST_WORDS) | (not _END.search(text + " ")))
    if unending.any():
        split = (WORD.findall(p) if fine else [p] for p, fine in zip(pieces, unending, strict=True))
        pieces = list(itertools.chain.from_iterable(split))
        offsets, held = _shares(pieces, repeated)
    sizes = np.diff(offsets)
    goes = (held > 0) & (2 * held >= np.minimum(sizes, window))
    worded = np.flatnonzero(sizes)
    after = worded.searchsorted(
        np.arange(len(pieces))
    )  # A piece with no word goes between two that do.
    around = np.concatenate([[True], goes[worded], [True]])
    return pieces, offsets, np.where(sizes > 0, goes, around[after] & around[after + 1])


def _spaced(text: str, start: int, end: int) -> tuple[int, int]:
    """Of the spaces on both sides of a cut, the one with more line breaks stays."""
    before, inner = len(text[:start].rstrip()), start + len(text[start:end].rstrip())
    if end == len(text):
        return before, end
    is_stronger = text.count("\n", inner, end) > text.count("\n", before, start)
    return (before, inner) if start and is_stronger else (start, end)


def span_cuts(text: str, starts: Indexes, keepers: list[str], window: int) -> list[SpanCut]:
    """`starts` are the repeated windows' first words, sorted, and `keepers` their documents."""
    repeated = np.zeros(len(words(Texts.of([text])).hashes), bool)
    for first, end in covered(starts, window).tolist():
        repeated[first:end] = True
    pieces, offsets, goes = _doomed(text, repeated, window)
    places = list(itertools.accumulate(map(len, pieces), initial=0))
    middles = (offsets[:-1] + offsets[1:] - window) // 2
    later = np.minimum(starts.searchsorted(middles), len(starts) - 1)
    nearest = later - ((later > 0) & (middles - starts[later - 1] < starts[later] - middles))
    cuts: list[SpanCut] = []
    for piece in np.flatnonzero(goes).tolist():
        size, keeper = int(offsets[piece + 1] - offsets[piece]), keepers[nearest[piece]]
        if cuts and cuts[-1]["end"] == places[piece] and (cuts[-1]["kept"] == keeper or not size):
            cuts[-1]["end"] = places[piece + 1]
            cuts[-1]["words"] += size
        else:
            cuts.append(
                SpanCut(start=places[piece], end=places[piece + 1], words=size, kept=keeper)
            )
    first = 0
    for last, cut in enumerate(cuts):
        if last + 1 == len(cuts) or cuts[last + 1]["start"] > cut["end"]:
            cuts[first]["start"], cut["end"] = _spaced(text, cuts[first]["start"], cut["end"])
            first = last + 1
    return cuts


def without_spans(text: str, cuts: Sequence[SpanCut]) -> str:
    edges = [0, *(edge for cut in cuts for edge in (cut["start"], cut["end"])), len(text)]
    return "".join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
