"""Find the fields of an Index within documents, whole or in part."""

from typing import NamedTuple

import numpy as np

from dataledger.recipe import SHINGLE_WORDS
from dataledger.text.batch import offsets_of
from dataledger.text.kernel import Flags, Hashes, Indexes, kernel
from dataledger.text.words import Runs

LEAKED_COVERAGE, PARTIAL_COVERAGE = 0.8, 0.5
LEAST_MATCHED_WORDS = 8
LEAST_WORDS, LEAST_BYTES = 4, 40
"""With both of these, a field under LEAST_MATCHED_WORDS is still looked for whole."""
_ODD = np.uint64(0xA0761D6478BD642F)


class Index(NamedTuple):
    """The fields of some evaluation sets. Places count words over all fields.

    A posting is one key of one field. Postings are sorted by key.
    """

    words: Hashes
    starts: Indexes
    """Field f has `words[starts[f]:starts[f + 1]]`."""
    counts: Flags
    """By place: whether the word counts towards coverage."""
    countable: Indexes
    short: Flags
    """By field: it matches only a document that it equals."""
    keys: Hashes
    fields: Indexes
    anchors: Indexes
    """By posting: the place from which to test for the whole field, or -1."""
    bounds: Indexes
    places: Indexes
    """Posting p's key starts at each of `places[bounds[p]:bounds[p + 1]]`."""
    sieve: Hashes


@kernel
def _key(words: Hashes, at: int, width: int) -> np.uint64:
    state = np.uint64(width)
    for step in range(width):
        state = (state + words[np.uint64(at + step)]) * _ODD
    return state


@kernel
def keys_at(words: Hashes, places: Indexes, widths: Indexes) -> Hashes:
    """The key of the `widths[i]` words from each `places[i]`."""
    out = np.empty(len(places), np.uint64)
    for index in range(len(places)):
        out[index] = _key(words, places[index], widths[index])
    return out


@kernel
def _mark(key: np.uint64, size: int) -> tuple[np.uint64, np.uint64]:
    """A key's cell in a Bloom filter, and its two bits there."""
    one, six = np.uint64(1), np.uint64(63)
    bits = one << (key >> np.uint64(58)) | one << (key >> np.uint64(52) & six)
    return key >> np.uint64(20) & np.uint64(size - 1), bits


@kernel
def fill_sieve(sieve: Hashes, keys: Hashes) -> None:
    """`len(sieve)` must be a power of two."""
    for key in keys:
        cell, bits = _mark(key, len(sieve))
        sieve[cell] |= bits


@kernel
def _sift(words: Hashes, sieve: Hashes, places: Indexes, widths: Indexes) -> int:
    """List each run of LEAST_WORDS or SHINGLE_WORDS words that the sieve may hold; none is lost."""
    found = 0
    for at in range(len(words) - LEAST_WORDS + 1):
        cell, bits = _mark(_key(words, at, LEAST_WORDS), len(sieve))
        if sieve[cell] & bits == bits:
            places[found], widths[found], found = at, LEAST_WORDS, found + 1
        if at + SHINGLE_WORDS <= len(words):
            cell, bits = _mark(_key(words, at, SHINGLE_WORDS), len(sieve))
            if sieve[cell] & bits == bits:
                places[found], widths[found], found = at, SHINGLE_WORDS, found + 1
    return found


@kernel
def _whole(index: Index, text: Hashes, postings: Indexes, places: Indexes) -> int:
    """Where the text holds the postings' field word for word, or -1."""
    field = index.fields[postings[0]]
    wanted = index.words[index.starts[field] : index.starts[field + 1]]
    if index.short[field] and len(wanted) != len(text):
        return -1
    for hit in range(len(postings)):
        at = places[hit] - (index.anchors[postings[hit]] - index.starts[field])
        if index.anchors[postings[hit]] >= 0 and 0 <= at <= len(text) - len(wanted):
            same = 0
            while same < len(wanted) and text[at + same] == wanted[same]:
                same += 1
            if same == len(wanted):
                return int(at)
    return -1


@kernel
def _best_window(index: Index, postings: Indexes, places: Indexes) -> tuple[int, int, int]:
    """The most countable words that hits within twice the field's length cover, and their span.

    `cover[w]` is the number of shingles over the field's word w that the window holds.
    """
    field = index.fields[postings[0]]
    start, size = index.starts[field], index.starts[field + 1] - index.starts[field]
    cover, held = np.zeros(size, np.int32), np.zeros(size, np.int32)
    covered, best, tail, head = 0, (0, 0, 0), 0, 0
    while head < len(postings):
        leaving = places[head] + SHINGLE_WORDS - places[tail] > 2 * size
        posting, change = (postings[tail], -1) if leaving else (postings[head], 1)
        slot = index.places[index.bounds[posting]] - start
        held[slot] += change
        if held[slot] == int(not leaving):  # The shingle's first came in, or its last went out.
            for first in index.places[index.bounds[posting] : index.bounds[posting + 1]]:
                for word in range(first, first + SHINGLE_WORDS):
                    cover[word - start] += change
                    if index.counts[word] and cover[word - start] == int(not leaving):
                        covered += change
        if not leaving and covered > best[0]:
            best = (covered, places[tail], places[head] + SHINGLE_WORDS)
        tail, head = tail + leaving, head + (not leaving)
    return best


@kernel
def _score(
    index: Index, words: Hashes, starts: Indexes, hits: Indexes, groups: Indexes, out: Indexes
) -> None:
    """Score each group of hits (text, posting, place in the text), all of one text and field."""
    for row in range(len(groups)):
        some = slice(groups[row, 0], groups[row, 1])
        text, postings, places = hits[0, groups[row, 0]], hits[1, some], hits[2, some]
        field = index.fields[postings[0]]
        size = index.starts[field + 1] - index.starts[field]
        at = _whole(index, words[starts[text] : starts[text + 1]], postings, places)
        if at >= 0:
            out[row] = (text, field, size, size, at, at + size)
        elif index.countable[field] >= LEAST_MATCHED_WORDS:
            matched, first, last = _best_window(index, postings, places)
            if matched >= max(LEAST_MATCHED_WORDS, PARTIAL_COVERAGE * index.countable[field]):
                out[row] = (text, field, matched, index.countable[field], first, last)


def _hits(index: Index, texts: Runs) -> Indexes:
    """Rows of texts, postings and places, for every key of the index that a text holds."""
    room = 2 * len(texts.hashes)
    places, widths = np.empty(room, np.int64), np.empty(room, np.int64)
    found = _sift(texts.hashes, index.sieve, places, widths)
    brief = np.flatnonzero((texts.lengths > 0) & (texts.lengths < LEAST_MATCHED_WORDS))
    places = np.concatenate([places[:found], texts.offsets[brief]])
    widths = np.concatenate([widths[:found], texts.lengths[brief]])
    owners = texts.offsets.searchsorted(places, "right") - 1
    keys = keys_at(texts.hashes, places, widths)
    order = np.argsort(keys)  # Sorted keys search the postings with few cache misses.
    order = order[(places + widths <= texts.offsets[owners + 1])[order]]
    low, high = (index.keys.searchsorted(keys[order], side) for side in ("left", "right"))
    each = np.repeat(order, high - low)
    postings = np.arange(len(each)) + np.repeat(low - offsets_of(high - low)[:-1], high - low)
    return np.array([owners[each], postings, places[each] - texts.offsets[owners[each]]])


def overlaps(index: Index, texts: Runs) -> Indexes:
    """A row for each text and field that it holds at least partly.

    A row is: text, field, matched words, words that count, and the span of words in the text.
    """
    hits = _hits(index, texts)
    pairs = hits[0] * len(index.countable) + index.fields[hits[1]]
    order = np.lexsort((hits[2], pairs))
    hits, pairs = np.ascontiguousarray(hits[:, order]), pairs[order]
    firsts = np.flatnonzero(np.diff(pairs, prepend=-1))
    sizes = np.diff(firsts, append=len(pairs))
    reach = offsets_of(SHINGLE_WORDS * (index.bounds[hits[1] + 1] - index.bounds[hits[1]]))
    needed = PARTIAL_COVERAGE * index.countable[index.fields[hits[1, firsts]]]
    possible = reach[firsts + sizes] - reach[firsts] >= needed
    groups = np.column_stack([firsts[possible], (firsts + sizes)[possible]])
    out = np.zeros((len(groups), 6), np.int64)
    _score(index, texts.hashes, texts.offsets, hits, groups, out)
    return out[out[:, 2] > 0]
