"""A byte-level BPE's merges: their tables, and how many tokens they leave of some bytes."""

import itertools
from typing import NamedTuple

import numpy as np

from dataledger.storage import kept_arrays
from dataledger.text.batch import Texts
from dataledger.text.counters.bytewise import MASKS, ODD
from dataledger.text.kernel import Bytes, Codes, Hashes, Indexes, kernel, lean_kernel

MOST_PIECE_BYTES = 1024
_ID_BITS = 21
_NO_MERGE = (1 << _ID_BITS) - 1
_FREE = np.uint64(1 << 63)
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
def hash_of(eights: Hashes, start: np.uint64, size: np.uint64, factor: np.uint64) -> np.uint64:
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
def merged(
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
def is_unreached(eights: Hashes, start: np.uint64, size: np.uint64, tables: Tables) -> bool:
    """Whether some bytes are a token that no merge makes."""
    table = tables.unreached
    return len(table) > 1 and bool(table[_place(table, hash_of(eights, start, size, ODD))])


@lean_kernel
def _unreached(starts: Indexes, eights: Hashes, tables: Tables, room: Codes, out: Hashes) -> None:
    """The hash of each token whose bytes do not merge into it, and 0 for the others."""
    for token in range(len(out)):
        start, size = np.uint64(starts[token]), np.uint64(starts[token + 1] - starts[token])
        if merged(eights, start, size, tables, room[0], room[1]) > 1:
            out[token] = hash_of(eights, start, size, ODD)


@lean_kernel
def _fill(keys: Hashes, table: Hashes) -> None:
    for key in keys:
        table[_place(table, key)] = key


@kernel
def _splits(starts: Indexes, eights: Hashes, table: Hashes, out: Codes) -> int:
    """List each way to cut a token into two tokens, as those two and itself; return how many."""
    found, owners = 0, np.zeros(len(table), np.uint32)
    for token in range(len(starts) - 1):
        key = hash_of(
            eights, np.uint64(starts[token]), np.uint64(starts[token + 1] - starts[token]), ODD
        )
        owners[_place(table, key)] = token
        table[_place(table, key)] = key
    for token in range(len(starts) - 1):
        start, end = starts[token], starts[token + 1]
        for cut in range(start + 1, end):
            left = _place(table, hash_of(eights, np.uint64(start), np.uint64(cut - start), ODD))
            right = _place(table, hash_of(eights, np.uint64(cut), np.uint64(end - cut), ODD))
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
        keys, room = np.zeros_like(sizes, np.uint64), np.empty((2, MOST_PIECE_BYTES), np.uint32)
        _unreached(tokens.offsets, tokens.eights(), tables, room, keys)
        for token in map(tokens.__getitem__, np.flatnonzero(keys).tolist()):
            apart[[first | second << 8 for first, second in itertools.pairwise(token)]] = 0
        keys = keys[keys > 0]
        _fill(keys, unreached := np.zeros(1 << (8 * len(keys)).bit_length(), np.uint64))
        tables = tables._replace(unreached=unreached)
    return tables._asdict()
