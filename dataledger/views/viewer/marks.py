"""A text as pieces to mark. No page carries more than a stretch of a long one."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, NotRequired, TypedDict

from dataledger.inspection.differences import stretches
from dataledger.text.overlap_index import highlighted
from dataledger.text.words import word_spans

MOST_SHOWN = 30_000
_CONTEXT, _EXCERPT = 300, 240


class Piece(NamedTuple):
    """`mark` is a tag (del, ins or mark), or gap for what is left out. `link` finds its keeper."""

    text: str
    mark: str | None = None
    link: dict[str, object] | None = None


def _gap(characters: int) -> Piece:
    return Piece(f"{characters:,} characters", "gap")


def abridged(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Long unmarked pieces keep only their ends."""
    room, left_out = MOST_SHOWN, 0
    for piece in filter(lambda each: each.text, pieces):
        keep = _CONTEXT if not piece.mark else 5 * _CONTEXT
        if room <= 0:
            left_out += len(piece.text)
        elif len(piece.text) > 3 * keep:
            yield piece._replace(text=piece.text[:keep])
            yield _gap(len(piece.text) - 2 * keep)
            yield piece._replace(text=piece.text[-keep:])
        else:
            yield piece
        room -= min(len(piece.text), 3 * keep)
    if left_out:
        yield _gap(left_out)


def side_by_side(first: str, second: str) -> tuple[list[Piece], list[Piece]]:
    found = stretches(first, second)
    return (
        list(abridged(Piece(a, None if a == b else "del") for a, b in found)),
        list(abridged(Piece(b, None if a == b else "ins") for a, b in found)),
    )


class Cut(TypedDict):
    """As the `detail` of a removal lists it. Only a passage has `words`."""

    start: int
    end: int
    kept: str
    words: NotRequired[int]


def cuts_in_place(text: str, cuts: list[Cut]) -> list[Piece]:
    """A passage names the doc_id that keeps it, and a paragraph a source_id and a number."""
    pieces, at = [], 0
    for cut in sorted(cuts, key=lambda cut: cut["start"]):
        keeper = {"doc": cut["kept"]} if "words" in cut else {"id": cut["kept"].rpartition("#")[0]}
        link: dict[str, object] = {**keeper, "start": cut["start"], "end": cut["end"]}
        pieces += [
            Piece(text[at : cut["start"]]),
            Piece(text[cut["start"] : cut["end"]], "del", link),
        ]
        at = cut["end"]
    return list(abridged([*pieces, Piece(text[at:])]))


def excerpt(text: str, search: str) -> list[Piece]:
    """The start of a text, or what lies around its first match of a search, which is marked."""
    pattern = re.compile(f"({re.escape(search)})" if search else "(?!)", re.IGNORECASE)
    start = max(found.start() - _EXCERPT // 4, 0) if (found := pattern.search(text)) else 0
    end = start + _EXCERPT + len(search)
    pieces = pattern.split("…" * bool(start) + text[start:end] + "…" * (end < len(text)))
    return [Piece(piece, "mark" if place % 2 else None) for place, piece in enumerate(pieces)]


def around(text: str, passage: str, wording: str) -> tuple[int, list[Piece]]:
    """A stretch of a text around a passage, and where it starts. The `wording`'s words are marked.

    A passage may be in NFKC, and the text is then shown so. If the passage is not there word for
    word, the longest run of its words stands for it.
    """
    text = text if passage in text else word_spans(text.encode())[0].decode()
    if passage not in text:
        runs = [piece.text for piece in matching(text, passage) if piece.mark]
        if runs == [text] and len(text) > 2 * len(passage):
            return 0, [Piece(text[:MOST_SHOWN])]
        passage = wording = max(runs, key=len, default="")
    at = text.find(passage)
    start, end = max(at - _CONTEXT, 0), at + len(passage)
    marked = matching(passage[:MOST_SHOWN], wording) if passage else []
    return start, [Piece(text[start:at]), *marked, Piece(text[end : start + MOST_SHOWN])]


def matching(text: str, other: str) -> list[Piece]:
    """With the words marked that the other text has too."""
    return [
        Piece(piece, "mark" if matches else None) for piece, matches in highlighted(text, other)
    ]
