"""Count the tokens of a byte-level BPE with GPT-2's pre-tokenizer, without making their ids.

A text is cut where the pre-tokenizer cuts it, and also between any two bytes that no merge joins.
The pieces are then short and repeat often, so a cache answers nearly all of them.
"""

import threading
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.model.values import JsonObject
from dataledger.text.batch import Texts
from dataledger.text.categories import WHITE_SPACE, categories
from dataledger.text.kernel import Bytes, Codes, Hashes, Indexes, kernel, lean_kernel

UNSURE = -1
"""In place of a count: the text is left to the tokenizers library."""

_OTHER, _LETTER, _NUMBER, _SPACE, _UNASSIGNED = range(5)
_CACHED_BYTES, _MOST_PIECE_BYTES = 14, 1024
_CACHE_BITS, _WAYS, _PADDING = 20, 4, 16
_LOOKUPS = 256
"""So many pieces are looked up together, which lets their cache misses overlap."""
_ID_BITS = 21
_NO_MERGE = (1 << _ID_BITS) - 1
_ODD = np.uint64(0x9E3779B97F4A7C15)
_ONES, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_ONE, _EIGHT = np.uint64(1), np.uint64(8)


class _Tables(NamedTuple):
    classes: Bytes
    """By code point."""
    apart: Bytes
    byte_ranks: Codes
    """By two bytes: whether no merge joins them, and the rank of the merge of just those."""
    byte_ids: Codes
    merges: Hashes
    """Open-addressed. An entry has two ids and the rank of their merge, in _ID_BITS each."""
    merged_ids: Codes
    """By rank."""
    known: Hashes
    """The cache. A row has a piece's bytes, and in its last two its length and its tokens."""


@cache
def _classes() -> Bytes:
    """The library may know a later Unicode than Python, so an unassigned point has no class."""
    major = categories().astype("S1")
    tests = [major == b"L", major == b"N", categories() == b"Cn"]
    classes = np.select(tests, [_LETTER, _NUMBER, _UNASSIGNED], _OTHER).astype(np.uint8)
    classes[WHITE_SPACE] = _SPACE
    return classes


@lean_kernel
def _classify(text: Bytes, eights: Hashes, classes: Bytes, kinds: Bytes) -> int:
    """Give each byte its character's class. Counts the spaces beyond ASCII; -1 if one has none."""
    for at in range(len(text)):
        byte = text[at]
        letter = np.uint8(np.uint8(byte | 32) - 97) < 26
        space = (np.uint8(byte - 9) < 5) | (byte == 32)
        kinds[at] = letter * _LETTER + (np.uint8(byte - 48) < 10) * _NUMBER + space * _SPACE
    place, size, spaces = np.uint64(0), np.uint64(len(text)), 0
    while place < size:
        high = eights[place] & _HIGH_BITS
        if not high:
            place += _EIGHT
            continue
        place += (((high - _ONE) & ~high) >> np.uint64(7) & _ONES) * _ONES >> np.uint64(56)
        while place < size and text[place] >= 0x80:
            lead, second = np.uint64(text[place]), np.uint64(text[place + _ONE] & 0x3F)
            point, length = (lead & np.uint64(0x1F)) << np.uint64(6) | second, np.uint64(2)
            if lead >= 0xE0:
                point = point << np.uint64(6) | np.uint64(text[place + length] & 0x3F)
                length += _ONE
            if lead >= 0xF0:
                point = point << np.uint64(6) | np.uint64(text[place + length] & 0x3F)
                point, length = point & np.uint64(0x1FFFFF), length + _ONE
            kind = classes[point] if point < len(classes) else _UNASSIGNED
            if kind == _UNASSIGNED:
                return -1
            kinds[place] = kinds[place + _ONE] = kind
            kinds[place + length - np.uint64(2)] = kinds[place + length - _ONE] = kind
            place, spaces = place + length, spaces + int(kind == _SPACE)
    return spaces


@lean_kernel
def _contraction(text: Bytes, at: int) -> int:
    """The letters of the 's, 't, 'm, 'd, 're, 've or 'll whose apostrophe is `at`; else 0."""
    first = np.int64(text[at + 1]) if at + 1 < len(text) else 0
    second = np.int64(text[at + 2]) if at + 2 < len(text) else 0
    if first == 115 or first == 116 or first == 109 or first == 100:
        return 1
    if (second == 101 and (first == 114 or first == 118)) or (first == 108 and second == 108):
        return 2
    return 0


@lean_kernel
def _pre_tokenize(text: Bytes, eights: Hashes, kinds: Bytes, spaces: int, begins: Bytes) -> None:
    """Mark the first byte of each match of GPT-2's pattern.

    A match begins where the class changes, unless a space leads it; and the last character of a
    run of white space parts from the others when something follows it.
    """
    size = len(text)
    kinds[size], begins[0] = _SPACE, 1
    for before in range(size - 1):
        own = kinds[before + 1]
        changes = (own != kinds[before]) & (text[before] != 32)
        parts = (own == _SPACE) & (kinds[before + 2] != _SPACE) & (text[before + 1] < 0x80)
        begins[before + 1] = changes | parts
    for first in range(0, size, 8):
        unlike = eights[np.uint64(first)] ^ _ONES * np.uint64(39)
        if (unlike - _ONES) & ~unlike & _HIGH_BITS:  # One of these bytes is an apostrophe.
            for at in range(first, min(first + 8, size)):
                letters = _contraction(text, at) if (text[at] == 39) & (begins[at] > 0) else 0
                if letters > 0:
                    begins[at + 1], begins[at + 1 + letters] = 0, 1
    for at in range(size if spaces else 0):
        if (text[at] >= 0xC2) & (kinds[at] == _SPACE):
            begins[at] |= kinds[at + 2 + (text[at] >= 0xE0)] != _SPACE


@lean_kernel
def _slot(merges: Hashes, left: np.uint32, right: np.uint32) -> np.uint64:
    """Where the table has a pair of ids, or else a free entry."""
    pair, mask = (
        np.uint64(left) << np.uint64(_ID_BITS) | np.uint64(right),
        np.uint64(len(merges) - 1),
    )
    slot = (pair * _ODD) >> np.uint64(36) & mask
    while (merges[slot] >> np.uint64(_ID_BITS) != pair) & (merges[slot] < _HIGH_BITS):
        slot = (slot + _ONE) & mask
    return slot


@lean_kernel
def _index(pairs: Codes, merges: Hashes) -> None:
    for rank in range(len(pairs)):
        left, right = pairs[rank, 0], pairs[rank, 1]
        pair = np.int64(left) << _ID_BITS | np.int64(right)
        merges[_slot(merges, left, right)] = pair << _ID_BITS | rank


@lean_kernel
def _merged(
    eights: Hashes, start: np.uint64, length: np.uint64, tables: _Tables, ids: Codes, ranks: Codes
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
        if not entry or (known[other, 0] == low and entry & _MASKS[7] == high):
            return other, np.int64(entry >> np.uint64(56)).item()
    return row, 0


@lean_kernel
def _tokens(
    eights: Hashes, edges: Codes, tables: _Tables, keys: Hashes, ids: Codes, ranks: Codes
) -> int:
    """Of the pieces between some edges. One byte is one token."""
    known, longer, missed, total = tables.known, np.uint64(0), np.uint64(0), 0
    for piece in range(len(edges) - 1):
        keys[3, longer] = piece
        longer += np.uint64(edges[piece + 1] - edges[piece] > 1)
    for each in range(longer):
        start = np.uint64(edges[keys[3, each]])
        size = min(np.uint64(edges[keys[3, each] + _ONE]) - start, np.uint64(_CACHED_BYTES + 1))
        first = min(size, _EIGHT)
        low = eights[start] & _MASKS[first]
        high = (eights[start + first] & _MASKS[size - first] & _MASKS[6]) | size << np.uint64(48)
        keys[0, each], keys[1, each] = low, high
        keys[2, each] = ((low ^ high * _ODD) * _ODD) >> np.uint64(64 - _CACHE_BITS)
    for each in range(longer):
        low, high = known[keys[2, each], 0], known[keys[2, each], 1]
        is_known = (low == keys[0, each]) & (high & _MASKS[7] == keys[1, each])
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
            tokens = _merged(eights, start, size, tables, ids, ranks)
            if size <= _CACHED_BYTES:
                known[row, 0] = keys[0, each]
                known[row, 1] = keys[1, each] | np.uint64(tokens) << np.uint64(56)
        total += tokens
    return total + len(edges) - 1 - np.int64(longer).item()


@lean_kernel
def _edges(eights: Hashes, size: int, begins: Bytes, apart: Bytes, edges: Codes) -> int:
    """Where each piece starts, and where the last ends. Returns the number of pieces."""
    edges[0], pieces = 0, _ONE
    for before in range(size - 1):
        edges[pieces] = before + 1
        pieces += np.uint64(begins[before + 1] | apart[eights[before] & np.uint64(0xFFFF)])
    edges[pieces] = size
    return np.int64(pieces).item() if size else 0


@kernel
def _count(data: Bytes, eights: Hashes, starts: Indexes, tables: _Tables, out: Indexes) -> None:
    """`eights[i]` is the eight bytes from `data[i]`."""
    room = np.max(starts[1:] - starts[:-1]) + 2
    kinds, begins = np.empty(room, np.uint8), np.empty(room, np.uint8)
    edges, keys = np.empty(room, np.uint32), np.empty((5, _LOOKUPS + 1), np.uint64)
    ids, ranks = np.empty(_MOST_PIECE_BYTES, np.uint32), np.empty(_MOST_PIECE_BYTES, np.uint32)
    for index in range(len(out)):
        text, wide = data[starts[index] : starts[index + 1]], eights[starts[index] :]
        spaces = _classify(text, wide, tables.classes, kinds)
        if spaces < 0:
            out[index] = UNSURE
            continue
        _pre_tokenize(text, wide, kinds, spaces, begins)
        pieces = _edges(wide, len(text), begins, tables.apart, edges)
        for first in range(0, pieces, _LOOKUPS):
            some = edges[first : min(first + _LOOKUPS, pieces) + 1]
            tokens = _tokens(wide, some, tables, keys, ids, ranks)
            if tokens == UNSURE:
                out[index] = UNSURE
                break
            out[index] += tokens


def byte_symbols() -> list[str]:
    """How a vocabulary spells each byte: as itself if it is visible, else as a letter from Ā on."""
    visible = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = iter(range(256, 512))
    return [chr(byte if byte in visible else next(spare)) for byte in range(256)]


def _is_like_gpt2(settings: JsonObject) -> bool:
    model, cutter = settings["model"], settings.get("pre_tokenizer") or {}
    extras = ("continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")
    return (
        model.get("type", "BPE") == "BPE"
        and "merges" in model
        and not any(map(model.get, extras))
        and not settings.get("normalizer")
        and cutter.get("type") == "ByteLevel"
        and cutter.get("use_regex", True)
        and not cutter.get("add_prefix_space", True)
        and all(token["special"] for token in settings.get("added_tokens") or ())
        and all(symbol in model["vocab"] for symbol in byte_symbols())
    )


def _places(values: pa.Array, among: pa.Array) -> Indexes:
    """Raises ValueError if one is missing."""
    return np.asarray(pc.index_in(values, among).to_numpy(zero_copy_only=True), np.int64)


class BytePairCounter:
    """One tokenizer's merges, and its cache."""

    def __init__(self, model: JsonObject) -> None:
        vocabulary, symbols = model["vocab"], pa.array(byte_symbols())
        pairs = pa.array(model["merges"]) if model["merges"] else pa.array([], pa.string())
        pairs = pc.split_pattern(pairs, " ") if pa.types.is_string(pairs.type) else pairs
        left, right = pc.list_element(pairs, 0), pc.list_element(pairs, 1)
        tokens, numbers = pa.array(list(vocabulary)), np.array(list(vocabulary.values()), np.uint32)
        if max(len(pairs), numbers.max()) >= _NO_MERGE:
            raise ValueError("it has too many tokens")
        rules = (left, right, pc.binary_join_element_wise(left, right, ""))
        ids = np.column_stack([numbers[_places(each, tokens)] for each in rules])
        merges = np.full(1 << (4 * len(pairs)).bit_length(), np.iinfo(np.uint64).max, np.uint64)
        _index(ids, merges)
        last, first = pc.utf8_slice_codeunits(left, -1), pc.utf8_slice_codeunits(right, 0, 1)
        junctions = _places(last, symbols) | _places(first, symbols) << 8
        apart, byte_ranks = np.ones(1 << 16, np.uint8), np.full(1 << 16, _NO_MERGE, np.uint32)
        apart[junctions] = 0
        byte_ids = numbers[_places(symbols, tokens)]
        of_bytes = np.flatnonzero(np.isin(ids[:, :2], byte_ids).all(axis=1))
        byte_ranks[junctions[of_bytes]] = of_bytes
        known = np.zeros((1 << _CACHE_BITS, 2), np.uint64)
        self._tables = _Tables(
            _classes(), apart, byte_ranks, byte_ids, merges, ids[:, 2].copy(), known
        )
        self._lock = threading.Lock()

    @classmethod
    def of(cls, file: str) -> "BytePairCounter | None":
        """None if the tokenizer.json is of another kind, or is not sound."""
        try:
            settings = msgspec.json.decode(file)
            return cls(settings["model"]) if _is_like_gpt2(settings) else None
        except (
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            OverflowError,
            pa.ArrowException,
        ):
            return None

    def count(self, texts: Texts) -> Indexes:
        out = np.zeros(len(texts), np.int64)
        if len(texts):
            data = np.concatenate([texts.data[: texts.offsets[-1]], np.zeros(_PADDING, np.uint8)])
            eights: Hashes = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
            with self._lock:
                _count(data, eights, texts.offsets, self._tables, out)
        return out
