"""The index that train is passed over: how much of each held-out document it covers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger.model.constants import SHINGLE_WORDS, SPAN_WINDOW
from dataledger.text import vectors
from dataledger.text.batch import offsets_of
from dataledger.text.held_out.boilerplate import Covered, SharedKeys, Sharing, entries_among
from dataledger.text.held_out.documents import HeldOut
from dataledger.text.kernel import Flags, Hashes, Indexes, kernel
from dataledger.text.overlap import LEAST_MATCHED_WORDS
from dataledger.text.overlap_index import changes, directory_of, stable_order
from dataledger.text.vectors import BELOW, BLOCK
from dataledger.text.windows import window_hashes
from dataledger.text.words import Runs

_ONE, _BLOCK = np.uint64(1), np.uint64(BLOCK)
_LEAST_RUN = SPAN_WINDOW - SHINGLE_WORDS + 1


class Postings(NamedTuple):
    """The entries that are not boilerplate, sorted by key."""

    keys: Hashes
    directory: Indexes
    spans: NDArray[np.int32]
    """A row of its first place, its words, and the length that a text must have to match, or 0."""
    in_document: Hashes
    in_piece: Hashes
    """A bit for each place: whether its word counts in its document, and in its piece."""
    pieces: NDArray[np.int32]
    """By place."""
    piece_starts: Indexes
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


def _all_but(left_out: Indexes, places: int) -> Hashes:
    """A bit for each of so many places, and a block more."""
    flags = np.ones((places // BLOCK + 2) * BLOCK, bool)
    flags[left_out] = False
    return np.packbits(flags, bitorder="little").view(np.uint64)


def postings_of(held: HeldOut, sharing: Sharing, shared: SharedKeys, common: Flags) -> Postings:
    entries, numbers = entries_among(held, shared)
    is_kept = np.ones(len(held.keys), bool)
    is_kept[entries[common[numbers] & held.shingled[held.owners[entries]]]] = False
    keys, owners = held.plain_keys[is_kept], held.owners[is_kept]
    widths = np.where(held.shingled, SHINGLE_WORDS, sharing.sizes)
    spans = np.empty((len(keys), 3), np.int32)
    spans[:, 0], spans[:, 1] = held.places[is_kept], widths[owners]
    spans[:, 2] = (sharing.sizes * held.short)[owners]
    uncounted, places = sharing.uncounted(common), len(held.words)
    return Postings(
        keys=keys,
        directory=directory_of(keys),
        spans=spans,
        in_document=_all_but(sharing.places[uncounted.in_document], places),
        in_piece=_all_but(sharing.places[uncounted.in_piece], places),
        pieces=np.repeat(np.arange(len(held.piece_owners), dtype=np.int32), sharing.piece_sizes),
        piece_starts=held.piece_starts,
        piece_owners=held.piece_owners,
    )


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


class _Tallies(NamedTuple):
    """`covered` has a bit for each place that the text at hand covers, in the `touched` blocks.

    A row of the others has the last text that covered a word, how many it did, and the most.
    """

    covered: Hashes
    touched: Hashes
    documents: Indexes
    pieces: Indexes


@kernel
def _find(keys: Hashes, postings: Postings, firsts: Indexes) -> None:
    """Come near each key's first posting, in loops of their own so that cache misses overlap."""
    known, directory = postings.keys, postings.directory
    shift = _BLOCK - vectors.lowest_bit(np.uint64(len(directory) - 1))
    for at in range(len(keys)):
        firsts[at] = directory[keys[at] >> shift]
        vectors.prefetch(known, firsts[at])
    for at in range(len(keys)):
        for _ in range(3):
            firsts[at] += known[min(firsts[at], len(known) - 1)] < keys[at]
        vectors.prefetch(postings.spans, 3 * firsts[at])


@kernel
def _mark(keys: Hashes, firsts: Indexes, length: int, postings: Postings, tallies: _Tallies) -> int:
    """Set the bits of the words that one text's keys cover. Returns how many blocks it touched."""
    known, spans, covered, touched = postings.keys, postings.spans, tallies.covered, np.uint64(0)
    for at in range(len(keys)):
        posting = np.uint64(firsts[at])
        while posting < np.uint64(len(known)) and known[posting] <= keys[at]:
            first, needed = np.uint64(spans[posting, 0]), spans[posting, 2]
            matches = (known[posting] == keys[at]) & ((needed == 0) | (needed == length))
            bits = BELOW[np.uint64(spans[posting, 1])] * np.uint64(matches)
            block, shift = first // _BLOCK, first % _BLOCK
            for own in (bits << shift, bits >> _ONE >> _BLOCK - _ONE - shift):
                tallies.touched[touched] = block
                touched += np.uint64((covered[block] == 0) & (own != 0))
                covered[block] |= own
                block += _ONE
            posting += _ONE
    return np.int64(touched).item()


@kernel
def _add(rows: Indexes, probe: int, text: int, bits: np.uint64) -> None:
    words = np.int64(vectors.bit_count(bits)) + rows[probe, 1] * int(rows[probe, 0] == text)
    rows[probe, 0], rows[probe, 1], rows[probe, 2] = text, words, max(words, rows[probe, 2])


@kernel
def _count(block: np.uint64, text: int, postings: Postings, tallies: _Tallies) -> None:
    """Add a block's covered words to their pieces and documents, and clear it."""
    bits, first, tallies.covered[block] = tallies.covered[block], block * _BLOCK, 0
    while bits:
        piece = np.int64(postings.pieces[first + vectors.lowest_bit(bits)]).item()
        own = bits & BELOW[min(np.uint64(postings.piece_starts[piece + 1]) - first, _BLOCK)]
        document = postings.piece_owners[piece]
        _add(tallies.documents, document, text, own & postings.in_document[block])
        _add(tallies.pieces, piece, text, own & postings.in_piece[block])
        bits &= ~own


@kernel
def _cover(
    keys: Hashes,
    starts: Indexes,
    lengths: Indexes,
    first_text: int,
    postings: Postings,
    firsts: Indexes,
    tallies: _Tallies,
) -> None:
    """Count the words that each text's keys cover."""
    for row in range(len(lengths)):
        own = keys[starts[row] : starts[row + 1]]
        _find(own, postings, firsts)
        for block in tallies.touched[: _mark(own, firsts, lengths[row], postings, tallies)]:
            _count(block, first_text + row, postings, tallies)


class Coverage:
    """Takes the keys of one train document after another, and keeps what the best of them cover."""

    def __init__(self, postings: Postings) -> None:
        self._postings, self._texts = postings, 1
        self._tallies = _Tallies(
            covered=np.zeros_like(postings.in_piece),
            touched=np.zeros_like(postings.in_piece),
            documents=np.zeros((postings.piece_owners[-1] + 1, 3), np.int64),
            pieces=np.zeros((len(postings.piece_owners), 3), np.int64),
        )

    def add(self, keys: Runs, lengths: Indexes) -> None:
        """`lengths` are as `matched_lengths` gives them."""
        if len(self._postings.keys):
            firsts, own = np.empty(len(keys.hashes), np.int64), self._postings
            _cover(keys.hashes, keys.offsets, lengths, self._texts, own, firsts, self._tallies)
        self._texts += len(keys)

    @property
    def best(self) -> Covered:
        return Covered(self._tallies.documents[:, 2].copy(), self._tallies.pieces[:, 2].copy())
