"""The index that train is passed over: how much of each held-out document it covers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger.model.constants import SHINGLE_WORDS, SPAN_WINDOW
from dataledger.text.batch import offsets_of
from dataledger.text.held_out.boilerplate import Covered, SharedKeys, Sharing, entries_among
from dataledger.text.held_out.documents import HeldOut
from dataledger.text.kernel import Flags, Hashes, Indexes, kernel
from dataledger.text.overlap import LEAST_MATCHED_WORDS
from dataledger.text.overlap_index import changes, directory_of, stable_order
from dataledger.text.windows import window_hashes
from dataledger.text.words import Runs

_IN_DOCUMENT, _IN_PIECE, _FLAG_BITS = 1, 2, 2
_LEAST_RUN = SPAN_WINDOW - SHINGLE_WORDS + 1


class Postings(NamedTuple):
    """The entries that are not boilerplate, sorted by key."""

    keys: Hashes
    directory: Indexes
    spans: NDArray[np.int32]
    """A row of its first place, its words, and the length that a text must have to match, or 0."""
    words: NDArray[np.int32]
    """By place: the word's piece, above two bits for whether it counts there and in all."""
    piece_owners: Indexes


class Windows(NamedTuple):
    """The hash of each window of SPAN_WINDOW words, sorted, and the document that has it."""

    hashes: Hashes
    owners: NDArray[np.int32]

    def holders(self, found: Hashes) -> Indexes:
        """The documents that have any of the sorted hashes."""
        found = found[changes(found.view(np.int64))]
        firsts, ends = self.hashes.searchsorted(found), self.hashes.searchsorted(found, "right")
        sizes = ends - firsts
        places = np.arange(sizes.sum()) + np.repeat(ends - np.cumsum(sizes), sizes)
        return np.unique(self.owners[places]).astype(np.int64)


def postings_of(held: HeldOut, sharing: Sharing, shared: SharedKeys, common: Flags) -> Postings:
    entries, numbers = entries_among(held, shared)
    is_kept = np.ones(len(held.keys), bool)
    is_kept[entries[common[numbers] & held.shingled[held.owners[entries]]]] = False
    keys, owners = held.plain_keys[is_kept], held.owners[is_kept]
    widths = np.where(held.shingled, SHINGLE_WORDS, sharing.sizes)
    spans = np.empty((len(keys), 3), np.int32)
    spans[:, 0], spans[:, 1] = held.places[is_kept], widths[owners]
    spans[:, 2] = (sharing.sizes * held.short)[owners]
    pieces = np.arange(len(held.piece_owners), dtype=np.int32) << _FLAG_BITS
    words = np.repeat(pieces | _IN_DOCUMENT | _IN_PIECE, sharing.piece_sizes)
    uncounted = sharing.uncounted(common)
    words[sharing.places[uncounted.in_document]] &= ~_IN_DOCUMENT
    words[sharing.places[uncounted.in_piece]] &= ~_IN_PIECE
    return Postings(keys, directory_of(keys), spans, words, held.piece_owners)


def windows_of(held: HeldOut, sharing: Sharing, ubiquitous: Flags) -> Windows:
    """All but the windows that are mostly the corpus's own header or footer."""
    long = np.flatnonzero(sharing.sizes >= SPAN_WINDOW)
    counts = sharing.sizes[long] - SPAN_WINDOW + 1
    hashes = window_hashes(held.words, held.starts[long], counts, SPAN_WINDOW)
    owners = np.repeat(long.astype(np.int32), counts)
    if len(stock := sharing.places[sharing.uncounted(ubiquitous).in_document]):
        firsts = np.arange(len(owners)) + np.repeat(
            held.starts[long] - offsets_of(counts)[:-1], counts
        )
        stock_words = stock.searchsorted(firsts + SPAN_WINDOW) - stock.searchsorted(firsts)
        hashes, owners = hashes[is_kept := 2 * stock_words < SPAN_WINDOW], owners[is_kept]
    order = stable_order(hashes)
    return Windows(hashes[order], owners[order])


def suspect_windows(texts: Runs, places: Indexes) -> Hashes:
    """The windows of some texts in which a sifted key starts at every place that one can."""
    marks = np.zeros(len(texts.hashes) + 2, np.int8)
    marks[places + 1] = 1
    firsts, ends = np.flatnonzero(marks[1:] != marks[:-1]).reshape(-1, 2).T
    ends = np.minimum(ends, len(texts.hashes) - SHINGLE_WORDS + 1)
    is_long = ends - firsts >= _LEAST_RUN
    counts = (ends - firsts)[is_long] - _LEAST_RUN + 1
    return window_hashes(texts.hashes, firsts[is_long], counts, SPAN_WINDOW)


def matched_lengths(texts: Runs) -> Indexes:
    """Each text's length, where that is short enough to decide whether it matches; else 0."""
    return np.where(texts.lengths < LEAST_MATCHED_WORDS, texts.lengths, 0)


@kernel
def _count(tallies: Indexes, probe: int, text: int) -> None:
    """A row of `tallies` has the last text that covered a word, how many it did, and the most."""
    tallies[probe, 1] = tallies[probe, 1] + 1 if tallies[probe, 0] == text else 1
    tallies[probe, 0], tallies[probe, 2] = text, max(tallies[probe, 1], tallies[probe, 2])


@kernel
def _cover(
    keys: Hashes,
    postings: Postings,
    starts: Indexes,
    lengths: Indexes,
    first_text: int,
    covered_by: NDArray[np.int32],
    documents: Indexes,
    pieces: Indexes,
) -> None:
    """Count the words that each text's keys cover. `covered_by` has each word's last text."""
    known, directory, spans, words = (
        postings.keys,
        postings.directory,
        postings.spans,
        postings.words,
    )
    shift = np.uint64(64 - round(np.log2(len(directory) - 1)))
    firsts = np.empty(len(keys), np.int64)
    for at in range(len(keys)):  # Loops of their own, so that their cache misses overlap.
        firsts[at] = directory[np.int64(keys[at] >> shift)]
    for at in range(len(keys)):
        for _ in range(3):
            firsts[at] += known[min(firsts[at], len(known) - 1)] < keys[at]
    for row in range(len(lengths)):
        text = first_text + row
        for at in range(starts[row], starts[row + 1]):
            for posting in range(firsts[at], len(known)):
                if known[posting] > keys[at]:
                    break
                if known[posting] < keys[at] or spans[posting, 2] not in (0, lengths[row]):
                    continue
                first, width = np.int64(spans[posting, 0]), spans[posting, 1]
                for place in range(first, first + width):
                    if covered_by[place] != text:
                        covered_by[place], piece = text, words[place] >> _FLAG_BITS
                        if words[place] & _IN_DOCUMENT:
                            _count(documents, postings.piece_owners[piece], text)
                        if words[place] & _IN_PIECE:
                            _count(pieces, piece, text)


class Coverage:
    """Takes the keys of one train document after another, and keeps what the best of them cover."""

    def __init__(self, postings: Postings) -> None:
        self._postings, self._texts = postings, 1
        self._covered_by = np.zeros(len(postings.words), np.int32)
        self._documents = np.zeros((postings.piece_owners[-1] + 1, 3), np.int64)
        self._pieces = np.zeros((len(postings.piece_owners), 3), np.int64)

    def add(self, keys: Runs, lengths: Indexes) -> None:
        """`lengths` are as `matched_lengths` gives them."""
        tallies = self._covered_by, self._documents, self._pieces
        _cover(keys.hashes, self._postings, keys.offsets, lengths, self._texts, *tallies)
        self._texts += len(keys)

    @property
    def best(self) -> Covered:
        return Covered(self._documents[:, 2].copy(), self._pieces[:, 2].copy())
