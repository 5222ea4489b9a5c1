"""A text as pieces to mark. No page carries more than a stretch of a long one."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dataledger.inspection.differences import stretches
from dataledger.model.values import Row
from dataledger.text.overlap_index import highlighted

MOST_SHOWN = 30_000
_CONTEXT = 600


class Piece(NamedTuple):
    """`mark` is a tag: del, ins or mark; or gap, for what is left out. `link` is a doc_id."""

    text: str
    mark: str | None = None
    link: str | None = None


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


def cuts_in_place(text: str, cuts: list[Row]) -> list[Piece]:
    pieces, at = [], 0
    for cut in sorted(cuts, key=lambda cut: cut["start"]):
        keeper = cut["kept"] if "words" in cut else None
        pieces += [
            Piece(text[at : cut["start"]]),
            Piece(text[cut["start"] : cut["end"]], "del", keeper),
        ]
        at = cut["end"]
    return list(abridged([*pieces, Piece(text[at:])]))


def matching(text: str, other: str) -> list[Piece]:
    """With the words marked that the other text has too."""
    return [
        Piece(piece, "mark" if matches else None) for piece, matches in highlighted(text, other)
    ]
