"""Held-out documents as shingles, passages and windows, before their boilerplate is known."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dataledger.text import overlap_index, passages
from dataledger.text.batch import Texts
from dataledger.text.kernel import Flags, Hashes, Indexes
from dataledger.text.overlap import keys_at
from dataledger.text.overlap_index import changes
from dataledger.text.words import Runs, words


@dataclass(frozen=True)
class HeldOut:
    """Places count words over all the documents. An entry is as in `overlap_index.Entries`."""

    words: Hashes
    starts: Indexes
    """Document d has the places from `starts[d]` to `starts[d + 1]`."""
    splits: Indexes
    short: Flags
    shingled: Flags
    sharers: Indexes
    """By document: the first one of its split that is the same throughout. Those count as one."""
    piece_starts: Indexes
    piece_owners: Indexes
    """A piece is a passage, or the whole of a document that has none."""
    keys: Hashes
    """By entry, sorted. Its split's number is added to a key: boilerplate is a split's own."""
    places: NDArray[np.int32]
    owners: NDArray[np.int32]

    @property
    def plain_keys(self) -> Hashes:
        """The entries' keys as a train document has them."""
        return self.keys - self.splits[self.owners].astype(np.uint64)

    def sharings(self) -> tuple[Hashes, Indexes, Indexes]:
        """Each distinct key, its split, and how many of the documents share it."""
        is_first = changes(self.keys.view(np.int64))
        counts = changes(self.keys.view(np.int64), self.owners)
        counts &= self.sharers[self.owners] == self.owners
        totals = np.bincount(np.cumsum(is_first) - 1, counts).astype(np.int64)
        return self.keys[is_first], self.splits[self.owners[is_first]], totals


def text_keys(found: Runs) -> Hashes:
    """A key of each text's words."""
    return keys_at(found.hashes, found.offsets[:-1], found.lengths)


def piece_cuts(texts: Texts, found: Runs) -> list[list[int]]:
    """For each text, the word with which each of its pieces begins."""
    long = np.flatnonzero(found.lengths > passages.LONG_WORDS)
    cut, cuts = passages.passages(texts.take(long)), [[0] for _ in range(len(texts))]
    for row, first in zip(long[cut.owners].tolist(), cut.first_words.tolist(), strict=True):
        cuts[row] += [first] if first else []
    return cuts


def held_out(texts: Texts, splits: Indexes, pieces: list[list[int]]) -> HeldOut:
    """`pieces` are the texts' `piece_cuts`."""
    found = words(texts)
    starts, short = found.offsets, overlap_index.is_brief(texts, found)
    cuts = list(map(tuple, pieces))
    alike = zip(splits.tolist(), short.tolist(), text_keys(found).tolist(), cuts, strict=True)
    firsts: dict[object, int] = {}
    sharers = [firsts.setdefault(each, row) for row, each in enumerate(alike)]
    piece_owners = np.repeat(np.arange(len(found)), list(map(len, cuts)))
    entries = overlap_index.entries_of(found, short)
    keys = entries.keys + splits[entries.fields].astype(np.uint64)
    order = overlap_index.stable_order(keys)
    return HeldOut(
        words=found.hashes,
        starts=starts,
        splits=splits,
        short=short,
        shingled=entries.shingled,
        sharers=np.array(sharers),
        piece_starts=np.append(np.concatenate(cuts) + starts[piece_owners], starts[-1]),
        piece_owners=piece_owners,
        keys=keys[order],
        places=entries.places.astype(np.int32)[order],
        owners=entries.fields.astype(np.int32)[order],
    )
