"""A stretch of a token file."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger.text.kernel import Indexes

Array = NDArray[np.integer]


class Piece(NamedTuple):
    """Some ids in a row, and the places among them at which a row or an index entry starts."""

    ids: Array
    row_starts: Indexes

    def cut(self, start: int, stop: int) -> "Piece":
        own = self.row_starts[(self.row_starts >= start) & (self.row_starts < stop)]
        return Piece(self.ids[start:stop], own - start)

    def separators_at(self, separators: Sequence[int]) -> Indexes:
        found = [np.flatnonzero(self.ids == separator) for separator in separators]
        return np.sort(np.concatenate([np.empty(0, np.int64), *found]))

    def boundaries(self, separators: Sequence[int]) -> Indexes:
        """Each place before which a document ends."""
        return np.union1d(self.separators_at(separators), self.row_starts)

    def documents(self, separators: Sequence[int]) -> list[Array]:
        """The runs of ids between boundaries, without the separators."""
        marks = self.separators_at(separators)
        edges = np.unique(np.concatenate([[0, len(self.ids)], marks, marks + 1, self.row_starts]))
        is_text = ~np.isin(edges[:-1], marks)
        starts, stops = edges[:-1][is_text].tolist(), edges[1:][is_text].tolist()
        return [self.ids[start:stop] for start, stop in zip(starts, stops, strict=True)]


def joined(pieces: Iterable[Piece]) -> Piece:
    ids: list[Array] = [np.empty(0, np.uint8)]
    starts, length = [np.empty(0, np.int64)], 0
    for piece in pieces:
        ids.append(piece.ids)
        starts.append(piece.row_starts + length)
        length += len(piece.ids)
    return Piece(np.concatenate(ids), np.concatenate(starts))
