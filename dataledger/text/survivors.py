"""Who survives near deduplication: LSH proposes, and exact Jaccard similarity decides."""

from dataclasses import dataclass

import numpy as np

from dataledger.storage.paged import Paged
from dataledger.text.kernel import Codes, Flags, Floats, Hashes, Indexes, kernel
from dataledger.text.words import Runs

_ONE = np.uint64(1)
_SMALL_SET = 4096


@kernel
def _slot(table: Hashes, value: np.uint64) -> np.uint64:
    """Where an open-addressed table holds `value`, or the free slot (0) that it would take."""
    mask = np.uint64(len(table) - 1)
    slot = (value >> _ONE) & mask
    while table[slot] != value and table[slot] != 0:
        slot = (slot + _ONE) & mask
    return slot


@kernel
def _room(size: int) -> int:
    """A power of two with space to spare: probes for absent values must end early."""
    room = 16
    while room < size * (8 if size < _SMALL_SET else 2):
        room *= 2
    return room


def _space_for(sizes: Indexes) -> Hashes:
    """An array that is as long as the `_room` of any of these sizes."""
    return np.empty(max(4 * int(sizes.max(initial=0)), 8 * _SMALL_SET), np.uint64)


@kernel
def _distinct(hashes: Hashes, starts: Indexes, space: Hashes, out: Hashes, ends: Indexes) -> None:
    """Copy each run without its repeats. The low bit is set, so that 0 can mean a free slot."""
    found = 0
    for index in range(len(starts) - 1):
        table = space[: _room(starts[index + 1] - starts[index])]
        table[:] = 0
        for value in hashes[starts[index] : starts[index + 1]]:
            slot = _slot(table, value | _ONE)
            if table[slot] == 0:
                table[slot] = out[found] = value | _ONE
                found += 1
        ends[index + 1] = found


def shingle_sets(shingles: Runs) -> Runs:
    """Each text's distinct shingles, in the form that `survivors` compares."""
    out, ends = np.empty_like(shingles.hashes), np.zeros_like(shingles.offsets)
    _distinct(shingles.hashes, shingles.offsets, _space_for(shingles.lengths), out, ends)
    return Runs(out[: ends[-1]], ends)


@kernel
def _similarity(table: Hashes, size: int, other: Hashes, floor: float) -> float:
    """The Jaccard similarity of a table's `size` values and `other`, or 0 if under `floor`.

    It reads `other` from the end: pages that share a header differ there, and are told apart soon.
    """
    shared = len(other)
    needed = int(floor * (size + len(other)) / (1 + floor)) - 1
    if min(size, shared) < needed:
        return 0.0
    for at in range(len(other) - 1, -1, -1):
        shared -= int(table[_slot(table, other[at])] == 0)
        if shared < needed:
            return 0.0
    similarity = shared / (size + len(other) - shared)
    return similarity if similarity >= floor else 0.0


@kernel
def _sweep(
    hashes: Hashes,
    ranges: Indexes,
    buckets: Codes,
    pinned: Flags,
    threshold: float,
    cap: int,
    start: int,
    stop: int,
    space: Hashes,
    links: Codes,
    met: Codes,
    full: Flags,
    matches: Indexes,
    similarities: Floats,
) -> int:
    """In rank order, match each document to the most similar of the kept ones that it meets.

    It meets the last `cap` kept members of each of its buckets: those nearest to it in length.
    Only a kept document is ever a match, so similarity is never chained. `links` has each bucket's
    newest member and each member's one before; there and in `met`, documents count from 1.
    Returns the number of further buckets in which the cap hid a member.
    """
    bands, newest, before, filled_up = buckets.shape[1], links[0], links[1], 0
    for doc in range(start, stop):
        own = hashes[ranges[doc, 0] : ranges[doc, 1]]
        table, filled, matches[doc] = space[: _room(len(own))], False, -1
        for band in range(0 if pinned[doc] else bands):
            other, steps = np.int64(newest[buckets[doc, band], band]) - 1, 0
            while other >= 0 and steps < cap:
                if met[other] != doc + 1:
                    if not filled:
                        table[:], filled = 0, True
                        for value in own:
                            table[_slot(table, value)] = value
                    met[other], best = doc + 1, similarities[doc]
                    theirs = hashes[ranges[other, 0] : ranges[other, 1]]
                    found = _similarity(table, len(own), theirs, max(threshold, best))
                    if found > best or (found == best and other < matches[doc]):
                        matches[doc], similarities[doc] = other, found
                other, steps = np.int64(before[other, band]) - 1, steps + 1
            if other >= 0 and not full[buckets[doc, band], band]:
                full[buckets[doc, band], band] = True
                filled_up += 1
        for band in range(bands if matches[doc] < 0 else 0):
            before[doc, band] = newest[buckets[doc, band], band]
            newest[buckets[doc, band], band] = doc + 1
    return filled_up


@dataclass(frozen=True)
class Verdicts:
    """For each document, the kept one that it duplicates (-1 if it is kept), and how closely."""

    matches: Indexes
    similarities: Floats
    full_buckets: int


def _buckets(keys: Hashes, paged: Paged) -> Codes:
    """For each document and band, a number under the count of documents that stands for its key."""
    count, bands = keys.shape
    buckets, ordered = paged.zeros(keys.shape, np.uint32), paged.zeros(count, np.uint64)
    for band in range(bands):
        for rows in paged.slices(count):
            ordered[rows] = keys[rows, band]
        ordered.sort()
        for rows in paged.slices(count):
            buckets[rows, band] = ordered.searchsorted(keys[rows, band])
    return buckets


def survivors(
    hashes: Hashes,
    ranges: Indexes,
    keys: Hashes,
    pinned: Flags,
    threshold: float,
    cap: int,
    paged: Paged | None = None,
) -> Verdicts:
    """Decide on documents given in rank order; a pinned one is kept whatever it resembles.

    Document i has the shingle set `hashes[ranges[i, 0]:ranges[i, 1]]` and the band keys `keys[i]`.
    """
    paged, count = paged or Paged(), len(keys)
    given = (hashes, ranges, _buckets(keys, paged), pinned, threshold, cap)
    links, met = paged.zeros((2, *keys.shape), np.uint32), paged.zeros(count, np.uint32)
    full = paged.zeros(keys.shape, np.bool_)
    matches, similarities = paged.zeros(count, np.int64), paged.zeros(count, np.float64)
    state = (links, met, full, matches, similarities)
    full_buckets = 0
    for rows in paged.slices(count):
        space = _space_for(ranges[rows, 1] - ranges[rows, 0])
        full_buckets += _sweep(*given, rows.start, rows.stop, space, *state)
    return Verdicts(matches, similarities, full_buckets)


@kernel
def join(forest: Indexes, pairs: Indexes) -> None:
    """Union-find. `forest[i]` is 0 for a record in no pair, else 1 + a smaller or equal member."""
    for index in range(len(pairs)):
        a, b = _root(forest, pairs[index, 0]), _root(forest, pairs[index, 1])
        forest[a] = forest[b] = min(a, b) + 1


@kernel
def _root(forest: Indexes, member: int) -> int:
    while forest[member] != 0 and forest[member] != member + 1:
        forest[member] = forest[forest[member] - 1]
        member = forest[member] - 1
    return member


@kernel
def flatten(forest: Indexes) -> None:
    """Point every member straight at its root; parents come first, so one pass is enough."""
    for member in range(len(forest)):
        if forest[member]:
            forest[member] = forest[forest[member] - 1]
