"""Count a byte-level BPE's tokens in the matches of its pattern.

A match is also cut between any two bytes that no merge joins. The pieces are then short and repeat
often, so a cache answers nearly all of them.
"""

from typing import NamedTuple

import numpy as np

from dataledger.text import vectors
from dataledger.text.batch import Texts
from dataledger.text.counters import UNSURE
from dataledger.text.counters.bytewise import MASKS, ODD, OTHER_ODD, eight, hash_of
from dataledger.text.counters.merges import (
    MOST_PIECE_BYTES,
    Tables,
    is_unreached,
    merged,
    room_to_merge,
)
from dataledger.text.counters.splitting import BEGINS, WITHIN_ADDED
from dataledger.text.kernel import Bytes, Codes, Hashes, Indexes, kernel
from dataledger.text.vectors import BELOW, BLOCK

_CACHED_BYTES = 14
_CACHE_BITS, _WAYS = 20, 4
_LOOKUPS = 256
"""So many pieces are looked up together, which lets their cache misses overlap."""
_ONE, _EIGHT, _BLOCK = np.uint64(1), np.uint64(8), np.uint64(BLOCK)
_SIZE_SHIFT, _TOKENS_SHIFT, _MOST_CACHED_TOKENS = np.uint64(48), np.uint64(56), 255
_LONG, _HASHED = np.uint64(_CACHED_BYTES + 1), np.uint64(_CACHED_BYTES + 2)
"""In a key, in place of a size: the piece is too long to spell, and it is known by two hashes."""
_LOW_MASKS, _HIGH_MASKS = MASKS[np.arange(16).clip(0, 8)], MASKS[(np.arange(16) - 8).clip(0, 6)]
"""By a piece's size: its bytes among the first eight, and among the next six."""


def empty_cache() -> Hashes:
    """Rows of two numbers: a piece's bytes or their hashes, its size, and last its tokens."""
    return np.zeros(2 << _CACHE_BITS, np.uint64)


@kernel
def _neighbour(
    known: Hashes, row: np.uint64, low: np.uint64, high: np.uint64
) -> tuple[np.uint64, int]:
    """Among the rows in its cache line, a piece's and its tokens; else one to fill, and 0."""
    for way in range(_WAYS):
        other = row ^ np.uint64(way)
        entry = known[other + other + _ONE]
        if not entry or (known[other + other] == low and entry & MASKS[7] == high):
            return other, np.int64(entry >> _TOKENS_SHIFT).item()
    return row, 0


class _Room(NamedTuple):
    """Arrays to work in.

    `cuts` has a bit for each byte that begins a piece. `pieces` has, for each of those that are
    being looked up, the two halves of its key, its row in the cache and its start.
    """

    cuts: Hashes
    pieces: Hashes
    missed: Hashes
    ids: Codes
    ranks: Codes


@kernel
def _row(low: np.uint64, high: np.uint64) -> np.uint64:
    return (low * ODD + high * OTHER_ODD) >> np.uint64(64 - _CACHE_BITS)


@kernel
def _next_cut(cuts: Hashes, start: np.uint64) -> np.uint64:
    block = start // _BLOCK
    later = cuts[block] & ~BELOW[start % _BLOCK]
    while not later:
        block += _ONE
        later = cuts[block]
    return block * _BLOCK + vectors.lowest_bit(later)


@kernel
def _of_missed(
    text: Bytes, marks: Bytes, piece: np.uint64, tables: Tables, known: Hashes, room: _Room
) -> int:
    """The tokens of a piece that was not in its own row of the cache, which then has it."""
    first = np.uint64(4) * piece
    low, high = room.pieces[first], room.pieces[first + _ONE]
    start, size = room.pieces[first + np.uint64(3)], high >> _SIZE_SHIFT
    if size == _LONG:
        size = _next_cut(room.cuts, start + _ONE) - start
        if size > MOST_PIECE_BYTES:
            return UNSURE
        low = hash_of(text, start, size, ODD)
        high = hash_of(text, start, size, OTHER_ODD) >> np.uint64(16) | _HASHED << _SIZE_SHIFT
    row, tokens = _neighbour(known, _row(low, high), low, high)
    if tokens:
        return tokens
    tokens = merged(text, start, size, tables, room.ids, room.ranks)
    if tokens > 1 and is_unreached(text, start, size, tables):
        return 1 if marks[start] & marks[start + size] & BEGINS else tokens
    if tokens <= _MOST_CACHED_TOKENS:
        known[row + row], known[row + row + _ONE] = low, high | np.uint64(tokens) << _TOKENS_SHIFT
    return tokens


@kernel
def _look_up(
    text: Bytes, marks: Bytes, listed: np.uint64, tables: Tables, known: Hashes, room: _Room
) -> int:
    """The tokens of the listed pieces, or UNSURE."""
    pieces, missed, cached = room.pieces, np.uint64(0), np.uint64(0)
    for piece in range(listed):
        first = np.uint64(4) * np.uint64(piece)
        row = pieces[first + np.uint64(2)]
        entry = known[row + row + _ONE] ^ pieces[first + _ONE]
        differs = np.uint64((known[row + row] ^ pieces[first] | entry << _EIGHT) != 0)
        cached += entry >> _TOKENS_SHIFT & differs - _ONE
        room.missed[missed] = piece
        missed += differs
    total = np.int64(cached).item()
    for miss in range(missed):
        tokens = _of_missed(text, marks, room.missed[miss], tables, known, room)
        if tokens == UNSURE:
            return UNSURE
        total += tokens
    return total


@kernel
def _cut(text: Bytes, marks: Bytes, size: int, apart: Bytes, cuts: Hashes) -> int:
    """Set the bit of each piece's start, and of the text's end. Returns the bytes WITHIN_ADDED.

    Words of ASCII repeat often enough as they are, and are not cut further.
    """
    within_added = was_wide = np.uint64(0)
    for block in range(size // BLOCK + 1):
        first = block * BLOCK
        own, inside = vectors.load(marks, first, BLOCK), BELOW[min(size - first, BLOCK)]
        within_added += vectors.bit_count(vectors.bits(own == WITHIN_ADDED) & inside)
        bits = vectors.bits(own != 0) & inside | inside + _ONE
        wide = vectors.bits(vectors.load(text, first, BLOCK) >= 0x80)
        doubtful = (wide | wide << _ONE | was_wide) & inside & ~bits
        while doubtful:
            place = vectors.lowest_bit(doubtful)
            two = eight(text, np.uint64(first) + place - _ONE) & np.uint64(0xFFFF)
            bits, doubtful = bits | np.uint64(apart[two]) << place, doubtful & doubtful - _ONE
        cuts[block], cuts[block + 1], was_wide = bits, 0, wide >> np.uint64(BLOCK - 1)
    return np.int64(within_added).item()


@kernel
def _tokens(
    text: Bytes, marks: Bytes, size: int, tables: Tables, known: Hashes, room: _Room
) -> int:
    """Of a text that has been cut, or UNSURE. A piece of one byte is one token."""
    pieces, listed, total = room.pieces, np.uint64(0), 0
    for first in range(0, size, BLOCK):
        cuts, later = room.cuts[first // BLOCK], room.cuts[first // BLOCK + 1]
        starts = cuts & BELOW[min(size - first, BLOCK)]
        ends, later_ends = cuts >> _ONE | later << np.uint64(BLOCK - 1), later & ~_ONE
        total += np.int64(vectors.bit_count(starts & ends)).item()
        starts &= ~ends
        while starts:
            place = vectors.lowest_bit(starts)
            following = ends >> place | later_ends << np.uint64(BLOCK - 1) - place
            length = vectors.lowest_bit(following | _ONE << np.uint64(_CACHED_BYTES)) + _ONE
            start, free = np.uint64(first) + place, np.uint64(4) * listed
            low = eight(text, start) & _LOW_MASKS[length]
            high = eight(text, start + _EIGHT) & _HIGH_MASKS[length] | length << _SIZE_SHIFT
            row = _row(low, high)
            vectors.prefetch(known, row + row)
            pieces[free], pieces[free + _ONE] = low, high
            pieces[free + np.uint64(2)], pieces[free + np.uint64(3)] = row, start
            starts, listed = starts & starts - _ONE, listed + _ONE
        if listed >= _LOOKUPS or first + BLOCK >= size:
            tokens = _look_up(text, marks, listed, tables, known, room)
            if tokens == UNSURE:
                return UNSURE
            total, listed = total + tokens, np.uint64(0)
    return total


@kernel
def _count(
    data: Bytes,
    marks: Bytes,
    starts: Indexes,
    tables: Tables,
    known: Hashes,
    room: _Room,
    out: Indexes,
) -> None:
    """Each byte of an added token is a piece, and so all but its first are taken off again."""
    for index in range(len(out)):
        start, size = starts[index], starts[index + 1] - starts[index]
        own, text = marks[start:], data[start:]
        within_added = _cut(text, own, size, tables.apart, room.cuts)
        tokens = _tokens(text, own, size, tables, known, room)
        out[index] = UNSURE if tokens == UNSURE else tokens - within_added


def _room(longest: int) -> _Room:
    ids, ranks = room_to_merge()
    cuts, missed = np.empty(longest // BLOCK + 2, np.uint64), np.empty(_LOOKUPS + BLOCK, np.uint64)
    return _Room(cuts, np.empty(4 * len(missed), np.uint64), missed, ids, ranks)


def count(texts: Texts, marks: Bytes, tables: Tables, known: Hashes) -> Indexes:
    """The tokens of each text. `marks` are `splitting.split`'s, with one more at the end."""
    out, room = np.empty(len(texts), np.int64), _room(np.diff(texts.offsets).max())
    _count(texts.data, marks, texts.offsets, tables, known, room, out)
    return out
