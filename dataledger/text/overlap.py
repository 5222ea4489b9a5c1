"""Find the fields of an Index within documents, whole or in part."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger.model.constants import SHINGLE_WORDS
from dataledger.text import vectors
from dataledger.text.kernel import Flags, Hashes, Indexes, kernel
from dataledger.text.words import Runs

LEAKED_COVERAGE, PARTIAL_COVERAGE = 0.8, 0.5
LEAST_MATCHED_WORDS = 8
LEAST_WORDS, LEAST_BYTES = 4, 40
"""With both of these, a field under LEAST_MATCHED_WORDS is still looked for whole."""
_AHEAD = 256
"""So many keys are made, and their cells of a sieve fetched, before the first is tested."""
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
    needed: Indexes
    """By field: the matched words that make it partial, or 0 if it can only be found whole."""
    short: Flags
    """By field: it matches only a document that it equals."""
    keys: Hashes
    fields: Indexes
    anchors: Indexes
    """By posting: the place from which to test for the whole field, or -1."""
    telling: Flags
    """By posting: whether a text would not have its key by chance. A partial find needs one."""
    bounds: Indexes
    places: Indexes
    """Posting p's key starts at each of `places[bounds[p]:bounds[p + 1]]`."""
    directory: Indexes
    """The postings whose keys have the leading bits b start at `directory[b]`."""
    sieve: Hashes
    narrow_sieve: Hashes
    """Bloom filters of all the keys, and of those of LEAST_WORDS words."""


@kernel
def _keys_at(words: Hashes, places: Indexes, widths: Indexes, out: Hashes) -> None:
    for index in range(len(places)):
        key = np.uint64(0)
        for word in words[places[index] : places[index] + widths[index]]:
            key = (key + word) * _ODD
        out[index] = key


def keys_at(words: Hashes, places: Indexes, widths: Indexes) -> Hashes:
    """The key of the `widths[i]` words from each `places[i]`."""
    _keys_at(words, places, widths, out := np.empty(len(places), np.uint64))
    return out


@kernel
def _mark(key: np.uint64, size: int) -> tuple[np.uint64, np.uint64]:
    """A key's cell in a Bloom filter, and its two bits there."""
    one, six = np.uint64(1), np.uint64(63)
    bits = one << (key >> np.uint64(58)) | one << (key >> np.uint64(52) & six)
    return key >> np.uint64(20) & np.uint64(size - 1), bits


@kernel
def fill_sieve(keys: Hashes, sieve: Hashes) -> None:
    """`len(sieve)` must be a power of two."""
    for key in keys:
        cell, bits = _mark(key, len(sieve))
        sieve[cell] |= bits


@kernel
def _sift_runs(text: Hashes, width: int, sieve: Hashes, places: Indexes, keys: Hashes) -> int:
    """List the keys of each `width` words that a sieve may hold. An empty sieve holds none.

    A key rolls on by losing its first word and gaining one.
    """
    if len(text) < width or not len(sieve):
        return 0
    key, weight, found = np.uint64(0), _ODD, np.uint64(0)
    for word in text[: width - 1]:
        key, weight = (key + word) * _ODD, weight * _ODD
    lasts = text[width - 1 :]
    for first in range(0, len(lasts), _AHEAD):
        some = range(np.uint64(first), np.uint64(min(first + _AHEAD, len(lasts))))
        for at in some:
            keys[at] = key = (key + lasts[at]) * _ODD
            vectors.prefetch(sieve, _mark(key, len(sieve))[0])
            key -= text[at] * weight
        for at in some:
            cell, bits = _mark(keys[at], len(sieve))
            places[found], keys[found] = at, keys[at]
            found += np.uint64(sieve[cell] & bits == bits)
    return np.int64(found).item()


@kernel
def _sift(text: Hashes, wide: Hashes, narrow: Hashes, places: Indexes, keys: Hashes) -> int:
    """List the keys in a text that the sieves may hold, and that of a short text as a whole."""
    found = _sift_runs(text, SHINGLE_WORDS, wide, places, keys)
    found += _sift_runs(text, LEAST_WORDS, narrow, places[found:], keys[found:])
    if 0 < len(text) < LEAST_MATCHED_WORDS:
        whole = np.uint64(0)
        for word in text:
            whole = (whole + word) * _ODD
        places[found], keys[found], found = 0, whole, found + 1
    return found


@kernel
def _sift_all(
    words: Hashes,
    starts: Indexes,
    wide: Hashes,
    narrow: Hashes,
    places: Indexes,
    keys: Hashes,
    ends: Indexes,
) -> None:
    """Sift each text, and note where its keys end. Places count words over all texts."""
    for text in range(len(starts) - 1):
        first, own = ends[text], words[starts[text] : starts[text + 1]]
        ends[text + 1] = first + _sift(own, wide, narrow, places[first:], keys[first:])
        for each in range(first, ends[text + 1]):
            places[each] += starts[text]


def sifted(texts: Runs, wide: Hashes, narrow: Hashes) -> tuple[Runs, Indexes]:
    """The keys of each text that the sieves may hold, and the word at which each starts."""
    room = 2 * len(texts.hashes) + len(texts) + 2
    places, keys = np.empty(room, np.int64), np.empty(room, np.uint64)
    ends = np.zeros_like(texts.offsets)
    _sift_all(texts.hashes, texts.offsets, wide, narrow, places, keys, ends)
    return Runs(keys[: ends[-1]], ends), places[: ends[-1]]


class _Room(NamedTuple):
    """Arrays to work in: three for a text's sifted keys, one by field and one by posting."""

    places: Indexes
    keys: Hashes
    ranges: Indexes
    reach: Indexes
    seen: Flags


def _room_for(index: Index, texts: Runs) -> _Room:
    most = 2 * texts.lengths.max(initial=0) + 2
    return _Room(
        places=np.empty(most, np.int64),
        keys=np.empty(most, np.uint64),
        ranges=np.empty((most, 2), np.int64),
        reach=np.zeros(len(index.needed), np.int64),
        seen=np.zeros(len(index.keys), bool),
    )


@kernel
def _collect(words: Hashes, starts: Indexes, index: Index, room: _Room, hits: Indexes) -> int:
    """Fill `hits` with rows of text, posting and place; return how many, or -1 if it is too small.

    `reach[f]` bounds the words of field f that a text covers; hits that cannot suffice are dropped.
    """
    places, keys, ranges, reach, seen = room
    known, directory, fields, bounds = index.keys, index.directory, index.fields, index.bounds
    needed, kept = index.needed, 0
    shift = np.uint64(64) - vectors.lowest_bit(np.uint64(len(directory) - 1))
    for text in range(len(starts) - 1):
        own, first, found = words[starts[text] : starts[text + 1]], kept, kept
        sifted = _sift(own, index.sieve, index.narrow_sieve, places, keys)
        for each in range(sifted):  # A loop of its own, again so that its cache misses overlap.
            leading = np.int64(keys[each] >> shift)
            ranges[each, 0], ranges[each, 1] = directory[leading], directory[leading + 1]
        for each in range(sifted):
            low, high = ranges[each, 0], ranges[each, 1]
            for _ in range(3):
                low += (low < high) & (known[min(low, len(known) - 1)] < keys[each])
            ranges[each, 0] = low
        for each in range(sifted):
            for posting in range(ranges[each, 0], ranges[each, 1]):
                if known[posting] > keys[each]:
                    break
                if known[posting] == keys[each]:
                    if found == len(hits):
                        return -1
                    hits[found, 1], hits[found, 2], found = posting, places[each], found + 1
        for hit in range(first, found):
            posting = hits[hit, 1]
            hits[hit, 0] = field = fields[posting]
            if not seen[posting]:
                seen[posting] = True
                reach[field] += SHINGLE_WORDS * (bounds[posting + 1] - bounds[posting])
        for hit in range(first, found):
            seen[hits[hit, 1]] = False
            if reach[hits[hit, 0]] >= needed[hits[hit, 0]]:
                hits[kept, 1], hits[kept, 2], kept = hits[hit, 1], hits[hit, 2], kept + 1
        for hit in range(first, found):
            reach[hits[hit, 0]], hits[hit, 0] = 0, text
    return kept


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
def _best_window(
    index: Index, postings: Indexes, places: Indexes, room: NDArray[np.int32]
) -> tuple[int, int, int]:
    """The most countable words that hits within twice the field's length cover, and their span.

    `cover[w]` is the number of shingles over the field's word w that the window holds.
    """
    field = index.fields[postings[0]]
    start, size = index.starts[field], index.starts[field + 1] - index.starts[field]
    cover, held = room[0], room[1]
    cover[:size], held[:size] = 0, 0
    bounds, firsts, counts = index.bounds, index.places, index.counts
    covered, best, tail, head = 0, (0, 0, 0), 0, 0
    while head < len(postings):
        leaving = places[head] + SHINGLE_WORDS - places[tail] > 2 * size
        posting, change = (postings[tail], -1) if leaving else (postings[head], 1)
        slot = firsts[bounds[posting]] - start
        held[slot] += change
        if held[slot] == int(not leaving):  # The shingle's first came in, or its last went out.
            for each in range(bounds[posting], bounds[posting + 1]):
                for word in range(firsts[each], firsts[each] + SHINGLE_WORDS):
                    cover[word - start] += change
                    if counts[word] and cover[word - start] == int(not leaving):
                        covered += change
        if not leaving and covered > best[0]:
            best = (covered, places[tail], places[head] + SHINGLE_WORDS)
        tail, head = tail + leaving, head + (not leaving)
    return best


@kernel
def _any_tells(index: Index, postings: Indexes) -> bool:
    tells = False
    for posting in postings:
        tells |= index.telling[posting]
    return tells


@kernel
def _put(row: Indexes, values: tuple[int, ...]) -> None:
    for column, value in enumerate(values):
        row[column] = value


@kernel
def _score(
    hits: Indexes,
    index: Index,
    words: Hashes,
    starts: Indexes,
    groups: Indexes,
    room: NDArray[np.int32],
    out: Indexes,
) -> None:
    """Score each group of hits (text, posting, place in the text), all of one text and field."""
    for row in range(len(groups)):
        some = slice(groups[row, 0], groups[row, 1])
        text, postings, places = hits[groups[row, 0], 0], hits[some, 1], hits[some, 2]
        field = index.fields[postings[0]]
        size = index.starts[field + 1] - index.starts[field]
        at = _whole(index, words[starts[text] : starts[text + 1]], postings, places)
        if at >= 0:
            _put(out[row], (text, field, size, size, at, at + size))
        elif index.needed[field] and _any_tells(index, postings):
            matched, first, last = _best_window(index, postings, places, room)
            if matched >= index.needed[field]:
                _put(out[row], (text, field, matched, index.countable[field], first, last))


def overlaps(index: Index, texts: Runs) -> Indexes:
    """A row for each text and field that it holds at least partly.

    A row is: text, field, matched words, words that count, and the span of words in the text.
    """
    hits = np.empty((1 << 18, 3), np.int64)
    given = (texts.hashes, texts.offsets, index)
    while (found := _collect(*given, _room_for(index, texts), hits)) < 0:
        hits = np.empty((4 * len(hits), 3), np.int64)
    pairs = hits[:found, 0] * len(index.countable) + index.fields[hits[:found, 1]]
    order = np.lexsort((hits[:found, 2], pairs))
    firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    groups = np.column_stack([firsts, np.append(firsts, found)[1:]])
    out = np.zeros((len(groups), 6), np.int64)
    room = np.empty((2, np.diff(index.starts).max(initial=0)), np.int32)
    _score(hits[order], index, texts.hashes, texts.offsets, groups, room, out)
    return out[out[:, 2] > 0]
