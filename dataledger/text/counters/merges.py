"""A byte-level BPE's merges: their tables, and how many tokens they leave of some bytes."""

import itertools
from typing import NamedTuple

import numpy as np

from dataledger.storage import kept_arrays
from dataledger.text import vectors
from dataledger.text.batch import Texts
from dataledger.text.counters.bytewise import ODD, eight, hash_of
from dataledger.text.kernel import Bytes, Codes, Hashes, Indexes, kernel

MOST_PIECE_BYTES = 1024
_AT_ONCE = 8
"""After a merge, the tokens behind it move up so many at a time."""
_ID_BITS = 21
_NO_MERGE = (1 << _ID_BITS) - 1
_FREE = np.uint64(1 << 63)
_ONE = np.uint64(1)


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


@kernel
def _pair(left: np.uint32, right: np.uint32) -> np.uint64:
    return np.uint64(left) << np.uint64(_ID_BITS) | np.uint64(right)


@kernel
def _first_slot(merges: Hashes, pair: np.uint64) -> np.uint64:
    return (pair * ODD) >> np.uint64(36) & np.uint64(len(merges) - 1)


@kernel
def _slot(merges: Hashes, pair: np.uint64) -> np.uint64:
    """Where the table has a pair of ids, or else a free entry."""
    slot = _first_slot(merges, pair)
    while (merges[slot] >> np.uint64(_ID_BITS) != pair) & (merges[slot] < _FREE):
        slot = (slot + _ONE) & np.uint64(len(merges) - 1)
    return slot


@kernel
def _index(rules: Codes, merges: Hashes) -> None:
    for rule in range(len(rules)):
        pair = _pair(rules[rule, 0], rules[rule, 1])
        merges[_slot(merges, pair)] = pair << np.uint64(_ID_BITS) | np.uint64(rules[rule, 2])


@kernel
def _place(table: Hashes, key: np.uint64) -> np.uint64:
    """Where an open-addressed table has a hash, or else a free entry."""
    mask = np.uint64(len(table) - 1)
    place = key >> np.uint64(36) & mask
    while table[place] and table[place] != key:
        place = (place + _ONE) & mask
    return place


@kernel
def merged(
    data: Bytes, start: np.uint64, length: np.uint64, tables: Tables, ids: Codes, ranks: Codes
) -> int:
    """The tokens left by merging the pair of lowest rank, leftmost first, until none is left."""
    size, merges, mask = length, tables.merges, np.uint64(_NO_MERGE)
    for at in range(size):
        two = eight(data, start + at) & np.uint64(0xFFFF)
        ids[at], ranks[at] = tables.byte_ids[two & np.uint64(0xFF)], tables.byte_ranks[two]
    while size > _ONE:
        least = mask << np.uint64(32)
        for at in range(size - _ONE):
            least = min(least, np.uint64(ranks[at]) << np.uint64(32) | at)
        best, rank = least & np.uint64(0xFFFF), least >> np.uint64(32)
        if rank == mask:
            break
        made, size = tables.merged_ids[rank], size - _ONE
        before = _pair(ids[max(best, _ONE) - _ONE], made)
        after = _pair(made, ids[best + _ONE + _ONE])
        vectors.prefetch(merges, _first_slot(merges, before))
        vectors.prefetch(merges, _first_slot(merges, after))
        ids[best] = made
        for at in range(best + _ONE, size, np.uint64(_AT_ONCE)):
            vectors.store(ids, at, vectors.load_inside(ids, np.uint64(at) + _ONE, _AT_ONCE))
            vectors.store(ranks, at, vectors.load_inside(ranks, np.uint64(at) + _ONE, _AT_ONCE))
        if best:
            ranks[best - _ONE] = merges[_slot(merges, before)] & mask
        if best + _ONE < size:
            ranks[best] = merges[_slot(merges, after)] & mask
    return np.int64(size).item()


def room_to_merge() -> Codes:
    """The `ids` and the `ranks` that `merged` works in, long enough for any piece."""
    return np.zeros((2, MOST_PIECE_BYTES + _AT_ONCE), np.uint32)


@kernel
def is_unreached(data: Bytes, start: np.uint64, size: np.uint64, tables: Tables) -> bool:
    """Whether some bytes are a token that no merge makes."""
    table = tables.unreached
    return len(table) > 1 and bool(table[_place(table, hash_of(data, start, size, ODD))])


@kernel
def _unreached(starts: Indexes, data: Bytes, tables: Tables, room: Codes, out: Hashes) -> None:
    """The hash of each token whose bytes do not merge into it, and 0 for the others."""
    for token in range(len(out)):
        start, size = np.uint64(starts[token]), np.uint64(starts[token + 1] - starts[token])
        if merged(data, start, size, tables, room[0], room[1]) > 1:
            out[token] = hash_of(data, start, size, ODD)


@kernel
def _fill(keys: Hashes, table: Hashes) -> None:
    for key in keys:
        table[_place(table, key)] = key


@kernel
def _splits(starts: Indexes, data: Bytes, table: Hashes, owners: Codes, out: Codes) -> int:
    """List each way to cut a token into two tokens, as those two and itself; return how many."""
    found = 0
    for token in range(len(starts) - 1):
        key = hash_of(
            data, np.uint64(starts[token]), np.uint64(starts[token + 1] - starts[token]), ODD
        )
        owners[_place(table, key)] = token
        table[_place(table, key)] = key
    for token in range(len(starts) - 1):
        start, end = starts[token], starts[token + 1]
        for cut in range(start + 1, end):
            left = _place(table, hash_of(data, np.uint64(start), np.uint64(cut - start), ODD))
            right = _place(table, hash_of(data, np.uint64(cut), np.uint64(end - cut), ODD))
            if table[left] and table[right]:
                out[found, 0], out[found, 1], out[found, 2] = owners[left], owners[right], token
                found += 1
    return found


def every_split(tokens: Texts) -> Codes:
    """The merges of tiktoken, which joins any two tokens that make a third, by that one's rank."""
    out = np.empty((len(tokens.data), 3), np.uint32)
    table = np.zeros(1 << (2 * len(tokens)).bit_length(), np.uint64)
    owners = np.zeros(len(table), np.uint32)
    return out[: _splits(tokens.offsets, tokens.data, table, owners, out)]


def tables_of(tokens: Texts, rules: Codes, ranks: Codes, whole_matches: bool) -> kept_arrays.Arrays:
    """The fields of Tables. A rule is two places among the `tokens`, and that of their merge.

    With `whole_matches`, a match that is a token is not merged. Raises ValueError at a limit.
    """
    sizes, starts = np.diff(tokens.offsets), tokens.offsets[:-1]
    if max(len(tokens), len(rules)) >= _NO_MERGE or sizes.max() > MOST_PIECE_BYTES:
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
        keys, room = np.zeros_like(sizes, np.uint64), room_to_merge()
        _unreached(tokens.offsets, tokens.data, tables, room, keys)
        for token in map(tokens.__getitem__, np.flatnonzero(keys).tolist()):
            apart[[first | second << 8 for first, second in itertools.pairwise(token)]] = 0
        keys = keys[keys > 0]
        _fill(keys, unreached := np.zeros(1 << (8 * len(keys)).bit_length(), np.uint64))
        tables = tables._replace(unreached=unreached)
    return tables._asdict()
