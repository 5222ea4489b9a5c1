"""Apply a byte-level BPE's merges to the matches of its pattern, and count what is left.

A match is also cut between any two bytes that no merge joins. The pieces are then short and repeat
often, so a cache answers nearly all of them.
"""

import itertools
from typing import NamedTuple

import numpy as np

from dataledger.storage import kept_arrays
from dataledger.text import vectors
from dataledger.text.batch import Texts
from dataledger.text.counters import UNSURE
from dataledger.text.counters.bytewise import MASKS, ODD, OTHER_ODD
from dataledger.text.counters.splitting import BEGINS, WITHIN_ADDED
from dataledger.text.kernel import Bytes, Codes, Hashes, Indexes, kernel, lean_kernel
from dataledger.text.vectors import BELOW, BLOCK

_CACHED_BYTES, _MOST_PIECE_BYTES = 14, 1024
_CACHE_BITS, _WAYS = 20, 4
_LOOKUPS = 256
"""So many pieces are looked up together, which lets their cache misses overlap."""
_ID_BITS = 21
_NO_MERGE = (1 << _ID_BITS) - 1
_FREE = np.uint64(1 << 63)
_ONE, _EIGHT, _BLOCK = np.uint64(1), np.uint64(8), np.uint64(BLOCK)
_SIZE_SHIFT, _TOKENS_SHIFT, _MOST_CACHED_TOKENS = np.uint64(48), np.uint64(56), 255
_LONG, _HASHED = np.uint64(_CACHED_BYTES + 1), np.uint64(_CACHED_BYTES + 2)
"""In a key, in place of a size: the piece is too long to spell, and it is known by two hashes."""
_LOW_MASKS, _HIGH_MASKS = MASKS[np.arange(16).clip(0, 8)], MASKS[(np.arange(16) - 8).clip(0, 6)]
"""By a piece's size: its bytes among the first eight, and among the next six."""


class Tables(NamedTuple):
    apart: Bytes
    byte_ranks: Codes
    """By two bytes: whether no merge joins them, and the rank of the merge of just those."""
    byte_ids: Codes
    merges: Hashes
    """Open-addressed. An entry has two ids and the rank of their merge, in _ID_BITS each."""
    merged_ids: Codes
    """By rank."""
    unreached: Hashes
    """Open-addressed: the tokens that no merge makes, but that a whole match may be, by hash."""


def empty_cache() -> Hashes:
    """Rows of two numbers, which have a piece's key: its bytes or their hashes, then its size. Last are its tokens."""
    return np.zeros(2 << _CACHE_BITS, np.uint64)


@lean_kernel
def _slot(merges: Hashes, left: np.uint32, right: np.uint32) -> np.uint64:
    """Where the table has a pair of ids, or else a free entry."""
    pair, mask = (
        np.uint64(left) << np.uint64(_ID_BITS) | np.uint64(right),
        np.uint64(len(merges) - 1),
    )
    slot = (pair * ODD) >> np.uint64(36) & mask
    while (merges[slot] >> np.uint64(_ID_BITS) != pair) & (merges[slot] < _FREE):
        slot = (slot + _ONE) & mask
    return slot


@lean_kernel
def _index(rules: Codes, merges: Hashes) -> None:
    for rule in range(len(rules)):
        left, right = rules[rule, 0], rules[rule, 1]
        pair = np.int64(left) << _ID_BITS | np.int64(right)
        merges[_slot(merges, left, right)] = pair << _ID_BITS | np.int64(rules[rule, 2])


@lean_kernel
def _hash(eights: Hashes, start: np.uint64, size: np.uint64, factor: np.uint64) -> np.uint64:
    """Of some bytes. It is never 0."""
    state, end = size * factor, start + size
    while start < end:
        state = (state ^ eights[start] & MASKS[min(end - start, _EIGHT)]) * factor
        state, start = (state ^ state >> np.uint64(32)) * factor, start + _EIGHT
    return state | _ONE


@lean_kernel
def _place(table: Hashes, key: np.uint64) -> np.uint64:
    """Where an open-addressed table has a hash, or else a free entry."""
    mask = np.uint64(len(table) - 1)
    place = key >> np.uint64(36) & mask
    while table[place] and table[place] != key:
        place = (place + _ONE) & mask
    return place


@lean_kernel
def _merged(
    eights: Hashes, start: np.uint64, length: np.uint64, tables: Tables, ids: Codes, ranks: Codes
) -> int:
    """The tokens left by merging the pair of lowest rank, leftmost first, until none is left."""
    size, merges, mask = length, tables.merges, np.uint64(_NO_MERGE)
    for at in range(size):
        two = eights[start + at] & np.uint64(0xFFFF)
        ids[at], ranks[at] = tables.byte_ids[two & np.uint64(0xFF)], tables.byte_ranks[two]
    while size > _ONE:
        least = mask << np.uint64(32)
        for at in range(size - _ONE):
            least = min(least, np.uint64(ranks[at]) << np.uint64(32) | at)
        best, rank = least & np.uint64(0xFFFF), least >> np.uint64(32)
        if rank == mask:
            break
        ids[best], size = tables.merged_ids[rank], size - _ONE
        for at in range(best + _ONE, size):
            ids[at], ranks[at] = ids[at + _ONE], ranks[at + _ONE]
        if best:
            ranks[best - _ONE] = merges[_slot(merges, ids[best - _ONE], ids[best])] & mask
        if best + _ONE < size:
            ranks[best] = merges[_slot(merges, ids[best], ids[best + _ONE])] & mask
    return np.int64(size).item()


@lean_kernel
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


@lean_kernel
def _row(low: np.uint64, high: np.uint64) -> np.uint64:
    return (low * ODD + high * OTHER_ODD) >> np.uint64(64 - _CACHE_BITS)


@lean_kernel
def _next_cut(cuts: Hashes, start: np.uint64) -> np.uint64:
    block = start // _BLOCK
    later = cuts[block] & ~BELOW[start % _BLOCK]
    while not later:
        block += _ONE
        later = cuts[block]
    return block * _BLOCK + vectors.lowest_bit(later)


@lean_kernel
def _of_missed(
    eights: Hashes, marks: Bytes, piece: np.uint64, tables: Tables, known: Hashes, room: _Room
) -> int:
    """The tokens of a piece that was not in its own row of the cache, which then has it."""
    first = np.uint64(4) * piece
    low, high = room.pieces[first], room.pieces[first + _ONE]
    start, size = room.pieces[first + np.uint64(3)], high >> _SIZE_SHIFT
    if size == _LONG:
        size = _next_cut(room.cuts, start + _ONE) - start
        if size > _MOST_PIECE_BYTES:
            return UNSURE
        low = _hash(eights, start, size, ODD)
        high = _hash(eights, start, size, OTHER_ODD) >> np.uint64(16) | _HASHED << _SIZE_SHIFT
    row, tokens = _neighbour(known, _row(low, high), low, high)
    if tokens:
        return tokens
    tokens, unreached = _merged(eights, start, size, tables, room.ids, room.ranks), tables.unreached
    if tokens > 1 and len(unreached) > 1:
        if unreached[_place(unreached, _hash(eights, start, size, ODD))]:
            return 1 if marks[start] & marks[start + size] & BEGINS else tokens
    if tokens <= _MOST_CACHED_TOKENS:
        known[row + row], known[row + row + _ONE] = low, high | np.uint64(tokens) << _TOKENS_SHIFT
    return tokens


@lean_kernel
def _look_up(
    eights: Hashes, marks: Bytes, listed: np.uint64, tables: Tables, known: Hashes, room: _Room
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
        tokens = _of_missed(eights, marks, room.missed[miss], tables, known, room)
        if tokens == UNSURE:
            return UNSURE
        total += tokens
    return total


@lean_kernel
def _cut(text: Bytes, eights: Hashes, marks: Bytes, size: int, apart: Bytes, cuts: Hashes) -> int:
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
            two = eights[np.uint64(first) + place - _ONE] & np.uint64(0xFFFF)
            bits, doubtful = bits | np.uint64(apart[two]) << place, doubtful & doubtful - _ONE
        cuts[block], cuts[block + 1], was_wide = bits, 0, wide >> np.uint64(BLOCK - 1)
    return np.int64(within_added).item()


@lean_kernel
def _tokens(
    eights: Hashes, marks: Bytes, size: int, tables: Tables, known: Hashes, room: _Room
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
            low = eights[start] & _LOW_MASKS[length]
            high = eights[start + _EIGHT] & _HIGH_MASKS[length] | length << _SIZE_SHIFT
            row = _row(low, high)
            vectors.prefetch(known, row + row)
            pieces[free], pieces[free + _ONE] = low, high
            pieces[free + np.uint64(2)], pieces[free + np.uint64(3)] = row, start
            starts, listed = starts & starts - _ONE, listed + _ONE
        if listed >= _LOOKUPS or first + BLOCK >= size:
            tokens = _look_up(eights, marks, listed, tables, known, room)
            if tokens == UNSURE:
                return UNSURE
            total, listed = total + tokens, np.uint64(0)
    return total


@lean_kernel
def _count(
    data: Bytes,
    eights: Hashes,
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
        own, wide = marks[start:], eights[start:]
        within_added = _cut(data[start:], wide, own, size, tables.apart, room.cuts)
        tokens = _tokens(wide, own, size, tables, known, room)
        out[index] = UNSURE if tokens == UNSURE else tokens - within_added


def _room(longest: int) -> _Room:
    ids, ranks = np.empty((2, _MOST_PIECE_BYTES), np.uint32)
    cuts, missed = np.empty(longest // BLOCK + 2, np.uint64), np.empty(_LOOKUPS + BLOCK, np.uint64)
    return _Room(cuts, np.empty(4 * len(missed), np.uint64), missed, ids, ranks)


def count(texts: Texts, eights: Hashes, marks: Bytes, tables: Tables, known: Hashes) -> Indexes:
    """The tokens of each text. `marks` are `splitting.split`'s, with one more at the end."""
    out, room = np.empty(len(texts), np.int64), _room(np.diff(texts.offsets).max())
    _count(texts.data, eights, marks, texts.offsets, tables, known, room, out)
    return out


@lean_kernel
def _unreached(starts: Indexes, eights: Hashes, tables: Tables, room: _Room, out: Hashes) -> None:
    """The hash of each token whose bytes do not merge into it, and 0 for the others."""
    for token in range(len(out)):
        start, size = np.uint64(starts[token]), np.uint64(starts[token + 1] - starts[token])
        if _merged(eights, start, size, tables, room.ids, room.ranks) > 1:
            out[token] = _hash(eights, start, size, ODD)


@lean_kernel
def _fill(keys: Hashes, table: Hashes) -> None:
    for key in keys:
        table[_place(table, key)] = key


@kernel
def _splits(starts: Indexes, eights: Hashes, table: Hashes, out: Codes) -> int:
    """List each way to cut a token into two tokens, as those two and itself; return how many."""
    found, owners = 0, np.zeros(len(table), np.uint32)
    for token in range(len(starts) - 1):
        key = _hash(eights, np.uint64(starts[token]), np.uint64(starts[token + 1] - starts[token]), ODD)
        owners[_place(table, key)] = token
        table[_place(table, key)] = key
    for token in range(len(starts) - 1):
        start, end = starts[token], starts[token + 1]
        for cut in range(start + 1, end):
            left = _place(table, _hash(eights, np.uint64(start), np.uint64(cut - start), ODD))
            right = _place(table, _hash(eights, np.uint64(cut), np.uint64(end - cut), ODD))
            if table[left] and table[right]:
                out[found, 0], out[found, 1], out[found, 2] = owners[left], owners[right], token
                found += 1
    return found


def every_split(tokens: Texts) -> Codes:
    """The merges of tiktoken, which joins any two tokens that make a third, by that one's rank."""
    out = np.empty((len(tokens.data), 3), np.uint32)
    table = np.zeros(1 << (2 * len(tokens)).bit_length(), np.uint64)
    return out[: _splits(tokens.offsets, tokens.eights(), table, out)]


def tables_of(tokens: Texts, rules: Codes, ranks: Codes, whole_matches: bool) -> kept_arrays.Arrays:
    """The fields of Tables. A rule is two places among the `tokens`, and that of their merge.

    With `whole_matches`, a match that is a token is not merged. Raises ValueError at a limit.
    """
    sizes, starts = np.diff(tokens.offsets), tokens.offsets[:-1]
    if max(len(tokens), len(rules)) >= _NO_MERGE or sizes.max() > _MOST_PIECE_BYTES:
        raise ValueError("it has too many tokens, or too long a one")
    merges = np.full(1 << (3 * len(rules)).bit_length(), np.iinfo(np.uint64).max, np.uint64)
    _index(np.column_stack([rules[:, :2], ranks]), merges)
    merged_ids = np.zeros(ranks.max(initial=0) + 1, np.uint32)
    merged_ids[ranks] = rules[:, 2]
    left, right, data = rules[:, 0], rules[:, 1], tokens.data.astype(np.int64)
    junctions = data[starts[left] + sizes[left] - 1] | data[starts[right]] << 8
    apart, byte_ranks = np.ones(1 << 16, np.uint8), np.full(1 << 16, _NO_MERGE, np.uint32)
    apart[junctions] = 0
    of_bytes = sizes[rules[:, 2]] == 2
    byte_ranks[junctions[of_bytes]] = ranks[of_bytes]
    byte_ids = np.zeros(256, np.uint32)
    byte_ids[data[starts[sizes == 1]]] = np.flatnonzero(sizes == 1)
    tables = Tables(apart, byte_ranks, byte_ids, merges, merged_ids, np.zeros(1, np.uint64))
    if whole_matches:
        _unreached(
            tokens.offsets,
            tokens.eights(),
            tables,
            _room(0),
            keys := np.zeros_like(sizes, np.uint64),
        )
        for token in map(tokens.__getitem__, np.flatnonzero(keys).tolist()):
            apart[[first | second << 8 for first, second in itertools.pairwise(token)]] = 0
        keys = keys[keys > 0]
        _fill(keys, unreached := np.zeros(1 << (8 * len(keys)).bit_length(), np.uint64))
        tables = tables._replace(unreached=unreached)
    return tables._asdict()
