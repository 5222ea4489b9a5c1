"""Apply a byte-level BPE's merges to the matches of its pattern, and count what is left.

A match is also cut between any two bytes that no merge joins. The pieces are then short and repeat
often, so a cache answers nearly all of them.
"""

import itertools
from typing import NamedTuple

import numpy as np

from dataledger.storage import kept_arrays
from dataledger.text.batch import Texts
from dataledger.text.counters import UNSURE
from dataledger.text.counters.bytewise import MASKS, ODD
from dataledger.text.counters.splitting import BEGINS
from dataledger.text.kernel import Bytes, Codes, Hashes, Indexes, kernel, lean_kernel

_CACHED_BYTES, _MOST_PIECE_BYTES = 14, 1024
_CACHE_BITS, _WAYS = 20, 4
_LOOKUPS = 256
"""So many pieces are looked up together, which lets their cache misses overlap."""
_ID_BITS = 21
_NO_MERGE = (1 << _ID_BITS) - 1
_FREE = np.uint64(1 << 63)
_LOW_BITS, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_GATHER = np.uint64(0x0102040810204080)
"""A factor that brings the low bits of eight bytes together in the last."""
_SET_BITS = np.array(
    [
        [*sorted(range(8), key=lambda place: not byte >> place & 1), byte.bit_count()]
        for byte in range(256)
    ],
    np.uint32,
)
"""By byte: the places of its set bits first, and last their number."""
_ONE, _EIGHT = np.uint64(1), np.uint64(8)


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
    """A row has a piece's bytes, and in its last two its length and its tokens."""
    return np.zeros((1 << _CACHE_BITS, 2), np.uint64)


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
def _hash(eights: Hashes, start: np.uint64, size: np.uint64) -> np.uint64:
    """Of some bytes. It is never 0."""
    state, end = size * ODD, start + size
    while start < end:
        state = (state ^ eights[start] & MASKS[min(end - start, _EIGHT)]) * ODD
        state, start = (state ^ state >> np.uint64(32)) * ODD, start + _EIGHT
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
        entry = known[other, 1]
        if not entry or (known[other, 0] == low and entry & MASKS[7] == high):
            return other, np.int64(entry >> np.uint64(56)).item()
    return row, 0


class _Room(NamedTuple):
    """Arrays to work in."""

    edges: Codes
    keys: Hashes
    ids: Codes
    ranks: Codes


@lean_kernel
def _tokens(
    eights: Hashes, marks: Hashes, edges: Codes, tables: Tables, known: Hashes, room: _Room
) -> int:
    """Of the pieces between some edges. One byte is one token."""
    keys, longer, missed, total = room.keys, np.uint64(0), np.uint64(0), 0
    for piece in range(len(edges) - 1):
        keys[3, longer] = piece
        longer += np.uint64(np.int64(edges[piece + 1]) - edges[piece] > 1)
    for each in range(longer):
        start = np.uint64(edges[keys[3, each]])
        size = min(np.uint64(edges[keys[3, each] + _ONE]) - start, np.uint64(_CACHED_BYTES + 1))
        first = min(size, _EIGHT)
        low = eights[start] & MASKS[first]
        high = (eights[start + first] & MASKS[size - first] & MASKS[6]) | size << np.uint64(48)
        keys[0, each], keys[1, each] = low, high
        keys[2, each] = ((low ^ high * ODD) * ODD) >> np.uint64(64 - _CACHE_BITS)
    for each in range(longer):
        low, high = known[keys[2, each], 0], known[keys[2, each], 1]
        is_known = (low == keys[0, each]) & (high & MASKS[7] == keys[1, each])
        total += int(np.int64(high >> np.uint64(56)) * is_known)
        keys[4, missed] = each
        missed += np.uint64(not is_known)
    for miss in range(missed):
        each = keys[4, miss]
        start, row = np.uint64(edges[keys[3, each]]), keys[2, each]
        size = np.uint64(edges[keys[3, each] + _ONE]) - start
        if size > _MOST_PIECE_BYTES:
            return UNSURE
        row, tokens = _neighbour(known, row, keys[0, each], keys[1, each])
        if not tokens:
            tokens, unreached = _merged(eights, start, size, tables, room.ids, room.ranks), False
            if tokens > 1 and len(tables.unreached) > 1:
                key = _hash(eights, start, size)
                unreached = tables.unreached[_place(tables.unreached, key)] > 0
            if unreached and marks[start] & marks[start + size] & np.uint64(BEGINS):
                tokens = 1
            if size <= _CACHED_BYTES and not unreached:
                known[row, 0] = keys[0, each]
                known[row, 1] = keys[1, each] | np.uint64(tokens) << np.uint64(56)
        total += tokens
    return total + len(edges) - 1 - np.int64(longer).item()


@lean_kernel
def _edges(eights: Hashes, marks: Hashes, size: int, apart: Bytes, edges: Codes) -> tuple[int, int]:
    """List where each piece starts, and where the last ends, eight bytes at a time.

    Returns the number of pieces, and of the bytes WITHIN_ADDED. Words of ASCII repeat often enough
    as they are, and are not cut further.
    """
    pieces, within_added = np.uint64(0), np.uint64(0)
    for first in range(0, size, 8):
        at = np.uint64(first)
        own = marks[at] & MASKS[min(size - first, 8)]
        within_added += (own >> _ONE & ~own & _LOW_BITS) * _LOW_BITS >> np.uint64(56)
        bits = ((own | own >> _ONE) & _LOW_BITS) * _GATHER >> np.uint64(56)
        if eights[at] & _HIGH_BITS and 0 < first <= size - 8:
            for step in range(8):
                two = eights[at + np.uint64(step) - _ONE] & np.uint64(0xFFFF)
                bits |= np.uint64(apart[two]) << np.uint64(step)
        for step in range(8):
            edges[pieces + np.uint64(step)] = np.uint32(first + np.int64(_SET_BITS[bits, step]))
        pieces += np.uint64(_SET_BITS[bits, 8])
    edges[pieces] = size
    return int(np.int64(pieces)), int(np.int64(within_added))


@lean_kernel
def _count(
    marks: Hashes,
    eights: Hashes,
    starts: Indexes,
    tables: Tables,
    known: Hashes,
    room: _Room,
    out: Indexes,
) -> None:
    """Each byte of an added token is a piece, and so all but its first are taken off again."""
    for index in range(len(out)):
        own, wide = marks[starts[index] :], eights[starts[index] :]
        size = starts[index + 1] - starts[index]
        pieces, within_added = _edges(wide, own, size, tables.apart, room.edges)
        total = -within_added
        for first in range(0, pieces, _LOOKUPS):
            some = room.edges[first : min(first + _LOOKUPS, pieces) + 1]
            tokens = _tokens(wide, own, some, tables, known, room)
            if tokens == UNSURE:
                total = UNSURE
                break
            total += tokens
        out[index] = total


def _room(longest: int) -> _Room:
    ids, ranks = np.empty((2, _MOST_PIECE_BYTES), np.uint32)
    keys = np.empty((5, _LOOKUPS + 1), np.uint64)
    return _Room(np.empty(longest + 9, np.uint32), keys, ids, ranks)


def count(marks: Hashes, eights: Hashes, starts: Indexes, tables: Tables, known: Hashes) -> Indexes:
    """The tokens of each text. `marks` are `splitting.split`'s by eights, with one at the end."""
    out = np.empty(len(starts) - 1, np.int64)
    _count(marks, eights, starts, tables, known, _room(np.diff(starts).max()), out)
    return out


@lean_kernel
def _unreached(starts: Indexes, eights: Hashes, tables: Tables, room: _Room, out: Hashes) -> None:
    """The hash of each token whose bytes do not merge into it, and 0 for the others."""
    for token in range(len(out)):
        start, size = np.uint64(starts[token]), np.uint64(starts[token + 1] - starts[token])
        if _merged(eights, start, size, tables, room.ids, room.ranks) > 1:
            out[token] = _hash(eights, start, size)


@lean_kernel
def _fill(keys: Hashes, table: Hashes) -> None:
    for key in keys:
        table[_place(table, key)] = key


@kernel
def _splits(starts: Indexes, eights: Hashes, table: Hashes, out: Codes) -> int:
    """List each way to cut a token into two tokens, as those two and itself; return how many."""
    found, owners = 0, np.zeros(len(table), np.uint32)
    for token in range(len(starts) - 1):
        key = _hash(eights, np.uint64(starts[token]), np.uint64(starts[token + 1] - starts[token]))
        owners[_place(table, key)] = token
        table[_place(table, key)] = key
    for token in range(len(starts) - 1):
        start, end = starts[token], starts[token + 1]
        for cut in range(start + 1, end):
            left = _place(table, _hash(eights, np.uint64(start), np.uint64(cut - start)))
            right = _place(table, _hash(eights, np.uint64(cut), np.uint64(end - cut)))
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
