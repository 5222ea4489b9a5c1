"""What held-out documents share, and the verdicts that follow as some of them are removed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dataledger.model.constants import SHINGLE_WORDS
from dataledger.text.held_out.documents import HeldOut
from dataledger.text.kernel import Flags, Floats, Hashes, Indexes
from dataledger.text.overlap import LEAKED_COVERAGE, LEAST_MATCHED_WORDS, PARTIAL_COVERAGE
from dataledger.text.overlap_index import changes, sharing_limit
from dataledger.text.passages import LEAST_COUNTABLE, RUN_WORDS

LEAST_SHARERS = 3
"""No key that fewer documents share is ever boilerplate."""
_UBIQUITOUS = 0.25


class SharedKeys(NamedTuple):
    """The keys that LEAST_SHARERS documents of a split have, sorted, and how many have each."""

    keys: Hashes
    splits: Indexes
    sharers: Indexes

    def common(self, split_sizes: Indexes) -> Flags:
        """Whether an audit takes each for boilerplate, given how many documents each split has."""
        limits = np.array([sharing_limit(size) for size in split_sizes])
        return np.asarray(self.sharers >= limits[self.splits])

    def ubiquitous(self, split_sizes: Indexes) -> Flags:
        """Whether each is in so many documents that it is the corpus's own header or footer."""
        is_frequent = self.sharers >= _UBIQUITOUS * split_sizes[self.splits]
        return np.asarray(self.common(split_sizes) & is_frequent)


class Covered(NamedTuple):
    """The most countable words that one train document covers, by document and by piece."""

    documents: Indexes
    pieces: Indexes


class Uncounted(NamedTuple):
    """For each word in a shared shingle: if it is boilerplate of its document, and of its piece."""

    in_document: Flags
    in_piece: Flags


def _coverage(sizes: Indexes, owners: Indexes, then: Flags, now: Flags, best: Indexes) -> Floats:
    """A bound on each probe's coverage, or 0 if an audit cannot report it.

    The words of the `owners` were boilerplate `then`, during the pass, and may be `now`.
    """
    counted_then = sizes - np.bincount(owners, then, len(sizes))
    counted = sizes - np.bincount(owners, now, len(sizes))
    matched = np.minimum(best + np.bincount(owners, then & ~now, len(sizes)), counted)
    is_partial = matched >= np.maximum(PARTIAL_COVERAGE * counted, LEAST_MATCHED_WORDS)
    may_be_whole = (best >= counted_then) & (sizes > 0)
    return np.where(may_be_whole, 1, is_partial * matched / np.maximum(counted, 1))


@dataclass(frozen=True)
class Sharing:
    """Where some documents have SharedKeys. It is small, as few of their words lie in those."""

    sizes: Indexes
    piece_sizes: Indexes
    piece_owners: Indexes
    sharers: Indexes
    key_sharers: Indexes
    """A row of a shared key's number and a sharer, for each pair of them."""
    places: Indexes
    word_pieces: Indexes
    """The words that lie in some shared shingle, and their pieces."""
    shingle_keys: Indexes
    shingle_words: Indexes
    """By shared shingle: its key's number, and its first word's number among the `places`."""

    @classmethod
    def of(cls, held: HeldOut, shared: SharedKeys) -> "Sharing":
        entries, numbers = entries_among(held, shared)
        owners = held.owners[entries]
        is_pair = changes(numbers, owners) & (held.sharers[owners] == owners)
        firsts = held.places[entries][held.shingled[owners]]
        is_shared = np.zeros(held.starts[-1], bool)
        for step in range(SHINGLE_WORDS):
            is_shared[firsts + step] = True
        places = np.flatnonzero(is_shared)
        return cls(
            sizes=np.diff(held.starts),
            piece_sizes=np.diff(held.piece_starts),
            piece_owners=held.piece_owners,
            sharers=held.sharers,
            key_sharers=np.column_stack([numbers[is_pair], owners[is_pair]]),
            places=places,
            word_pieces=held.piece_starts.searchsorted(places, "right") - 1,
            shingle_keys=numbers[held.shingled[owners]],
            shingle_words=(np.cumsum(is_shared) - 1)[firsts],
        )

    def uncounted(self, common: Flags) -> Uncounted:
        firsts = self.shingle_words[common[self.shingle_keys]]
        within = firsts[self.word_pieces[firsts] == self.word_pieces[firsts + SHINGLE_WORDS - 1]]
        found = Uncounted(np.zeros(len(self.places), bool), np.zeros(len(self.places), bool))
        for step in range(SHINGLE_WORDS):
            found.in_document[firsts + step] = True
            found.in_piece[within + step] = True
        return found

    def keys_held(self, remaining: Flags) -> Indexes:
        """The number of each shared key, once for each remaining sharer of it."""
        is_left = np.bincount(self.sharers, remaining, len(remaining)) > 0
        return np.asarray(self.key_sharers[is_left[self.key_sharers[:, 1]], 0])

    def flagged(self, best: Covered, common_then: Flags, common_now: Flags) -> Flags:
        """The documents that an audit may call leaked or partial. The rules are `audit.leaks`'s."""
        then, now, owners = (
            self.uncounted(common_then),
            self.uncounted(common_now),
            self.piece_owners,
        )
        whole = _coverage(
            self.sizes, owners[self.word_pieces], then.in_document, now.in_document, best.documents
        )
        coverage = _coverage(
            self.piece_sizes, self.word_pieces, then.in_piece, now.in_piece, best.pieces
        )
        counted = self.piece_sizes - np.bincount(self.word_pieces, now.in_piece, len(owners))
        is_passage = (counted > 0) & (np.bincount(owners)[owners] > 1)
        owners, coverage, counted = owners[is_passage], coverage[is_passage], counted[is_passage]
        held = coverage * counted + 1e-9  # So that no rounding decides against an audit's.
        countable = np.bincount(owners, counted, len(whole)).clip(LEAST_COUNTABLE)
        found = (whole > 0) | (
            np.bincount(owners, held, len(whole)) >= PARTIAL_COVERAGE * countable
        )
        is_leaked = coverage >= LEAKED_COVERAGE
        runs = np.cumsum(changes(owners, is_leaked.astype(np.int64))) - 1
        found[owners[is_leaked & (np.bincount(runs, held)[runs] >= RUN_WORDS)]] = True
        return np.asarray(found)


def entries_among(held: HeldOut, shared: SharedKeys) -> tuple[Indexes, Indexes]:
    """The entries that have a shared key, and the number of each one's."""
    firsts, ends = held.keys.searchsorted(shared.keys), held.keys.searchsorted(shared.keys, "right")
    numbers = np.repeat(np.arange(len(firsts)), ends - firsts)
    return np.arange(len(numbers)) + (ends - np.cumsum(ends - firsts))[numbers], numbers
