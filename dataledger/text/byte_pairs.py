"""Count the tokens of a byte-level BPE with GPT-2's pre-tokenizer, without making their ids.

A text is cut where the pre-tokenizer cuts it, and also between any two bytes that no merge joins.
The pieces are then short and repeat often, so a cache answers nearly all of them.
"""

import threading
from functools import cache

import msgspec
import numpy as np

from dataledger.model.values import JsonObject
from dataledger.text.batch import Texts
from dataledger.text.categories import WHITE_SPACE, categories
from dataledger.text.kernel import Bytes, Hashes, Indexes, kernel

UNSURE = -1
"""In place of a count: the text is left to the tokenizers library."""

_OTHER, _LETTER, _NUMBER, _SPACE, _UNASSIGNED = range(5)
_CACHED_BYTES, _MOST_PIECE_BYTES = 14, 1024
_CACHE_BITS, _PADDING = 18, 16
_NO_MERGE = 1 << 62
_ODD = np.uint64(0x9E3779B97F4A7C15)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


@cache
def _classes() -> Bytes:
    """The library may know a later Unicode than Python, so an unassigned point has no class."""
    major = categories().astype("S1")
    tests = [major == b"L", major == b"N", categories() == b"Cn"]
    classes = np.select(tests, [_LETTER, _NUMBER, _UNASSIGNED], _OTHER).astype(np.uint8)
    classes[WHITE_SPACE] = _SPACE
    return classes


@kernel
def _classify(text: Bytes, classes: Bytes, kinds: Bytes) -> bool:
    """Give each byte its character's class. False if one has none."""
    at, size = np.uint64(0), np.uint64(len(text))
    while at < size:
        point = np.uint64(text[at])
        if point < 0x80:
            kinds[at] = classes[point]
            at += np.uint64(1)
            continue
        length = np.uint64(2 + (point >= 0xE0) + (point >= 0xF0))
        point &= np.uint64(0x7F) >> length
        for step in range(at + np.uint64(1), at + length):
            point = (point << np.uint64(6)) | np.uint64(text[step] & 0x3F)
        if point >= len(classes) or classes[point] == _UNASSIGNED:
            return False
        for step in range(at, at + length):
            kinds[step] = classes[point]
        at += length
    return True


@kernel
def _contraction(text: Bytes, at: int) -> int:
    """The letters of the 's, 't, 'm, 'd, 're, 've or 'll whose apostrophe is `at`; else 0."""
    first = np.int64(text[at + 1]) if at + 1 < len(text) else 0
    second = np.int64(text[at + 2]) if at + 2 < len(text) else 0
    if first == 115 or first == 116 or first == 109 or first == 100:
        return 1
    if (second == 101 and (first == 114 or first == 118)) or (first == 108 and second == 108):
        return 2
    return 0


@kernel
def _pre_tokenize(text: Bytes, kinds: Bytes, begins: Bytes) -> None:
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
    for at in range(size):
        if text[at] == 39 and begins[at]:
            letters = _contraction(text, at)
            if letters > 0:
                begins[at + 1], begins[at + 1 + letters] = 0, 1
        elif (text[at] >= 0xC2) & (kinds[at] == _SPACE):
            begins[at] |= kinds[at + 2 + (text[at] >= 0xE0)] != _SPACE


@kernel
def _slot(merges: Indexes, pair: int) -> int:
    """Where an open-addressed table has a pair of ids, or else a free row."""
    slot = np.int64((np.uint64(pair) * _ODD) >> np.uint64(36)) & (len(merges) - 1)
    while merges[slot, 0] != pair and merges[slot, 0] >= 0:
        slot = (slot + 1) & (len(merges) - 1)
    return int(slot)


@kernel
def _index(rules: Indexes, merges: Indexes) -> None:
    """A row has the pair, and then its rank above the id that it merges to."""
    for rank in range(len(rules)):
        pair = rules[rank, 0] << 32 | rules[rank, 1]
        slot = _slot(merges, pair)
        merges[slot, 0], merges[slot, 1] = pair, rank << 32 | rules[rank, 2]


@kernel
def _merged(piece: Bytes, byte_ids: Indexes, merges: Indexes, ids: Indexes, ranks: Indexes) -> int:
    """The tokens left by merging the pair of lowest rank, leftmost first, until none is left."""
    size = len(piece)
    for at in range(size):
        ids[at] = byte_ids[piece[at]]
    for at in range(size - 1):
        ranks[at] = merges[_slot(merges, ids[at] << 32 | ids[at + 1]), 1]
    while size > 1:
        best = 0
        for at in range(size - 1):
            best = at if ranks[at] < ranks[best] else best
        if ranks[best] == _NO_MERGE:
            break
        ids[best], size = ranks[best] & 0xFFFFFFFF, size - 1
        for at in range(best + 1, size):
            ids[at], ranks[at] = ids[at + 1], ranks[at + 1]
        for at in range(max(best - 1, 0), min(best + 1, size - 1)):
            ranks[at] = merges[_slot(merges, ids[at] << 32 | ids[at + 1]), 1]
    return size


@kernel
def _count(
    data: Bytes,
    eights: Hashes,
    starts: Indexes,
    classes: Bytes,
    apart: Bytes,
    byte_ids: Indexes,
    merges: Indexes,
    known: Hashes,
    out: Indexes,
) -> None:
    """`eights[i]` is the eight bytes from `data[i]`.

    A row of `known` has a piece's bytes, and in its last two its length and its tokens.
    """
    room = np.max(starts[1:] - starts[:-1]) + 2
    kinds, begins = np.empty(room, np.uint8), np.empty(room, np.uint8)
    ends = np.empty(room, np.uint32)
    ids, ranks = np.empty(_MOST_PIECE_BYTES, np.int64), np.empty(_MOST_PIECE_BYTES, np.int64)
    for index in range(len(out)):
        text, wide = data[starts[index] : starts[index + 1]], eights[starts[index] :]
        if not _classify(text, classes, kinds):
            out[index] = UNSURE
            continue
        _pre_tokenize(text, kinds, begins)
        pieces = np.uint64(0)
        for before in range(len(text) - 1):
            ends[pieces] = before + 1
            pieces += np.uint64(begins[before + 1] | apart[wide[before] & np.uint64(0xFFFF)])
        ends[pieces] = len(text)
        start, total = np.uint64(0), 0
        for end in ends[: np.int64(pieces) + (len(text) > 0)]:
            size = np.uint64(end) - start
            if size <= _CACHED_BYTES:
                first = min(size, np.uint64(8))
                low = wide[start] & _MASKS[first]
                high = (wide[start + first] & _MASKS[size - first]) | size << np.uint64(48)
                row = ((low ^ high * _ODD) * _ODD) >> np.uint64(64 - _CACHE_BITS)
                if known[row, 0] != low or known[row, 1] & _MASKS[7] != high:
                    tokens = _merged(text[start:end], byte_ids, merges, ids, ranks)
                    known[row, 0], known[row, 1] = low, high | np.uint64(tokens) << np.uint64(56)
                total += int(np.int64(known[row, 1] >> np.uint64(56)))
            elif size <= _MOST_PIECE_BYTES:
                total += _merged(text[start:end], byte_ids, merges, ids, ranks)
            else:
                total = UNSURE
                break
            start = np.uint64(end)
        out[index] = total


def _byte_symbols() -> list[str]:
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
        and all(symbol in model["vocab"] for symbol in _byte_symbols())
    )


class BytePairCounter:
    """One tokenizer's merges, and its cache."""

    def __init__(self, model: JsonObject) -> None:
        vocabulary, symbols = model["vocab"], _byte_symbols()
        pairs = [each.split(" ") if isinstance(each, str) else each for each in model["merges"]]
        rules = [(vocabulary[a], vocabulary[b], vocabulary[a + b]) for a, b in pairs]
        self._byte_ids = np.array([vocabulary[symbol] for symbol in symbols], np.int64)
        self._merges = np.tile([-1, _NO_MERGE], (1 << (2 * len(rules)).bit_length(), 1))
        _index(np.array(rules, np.int64).reshape(-1, 3), self._merges)
        byte_of = {symbol: byte for byte, symbol in enumerate(symbols)}
        self._apart = np.ones(1 << 16, np.uint8)
        self._apart[[byte_of[a[-1]] | byte_of[b[0]] << 8 for a, b in pairs]] = 0
        self._lock = threading.Lock()
        self._known = np.zeros((1 << _CACHE_BITS, 2), np.uint64)

    @classmethod
    def of(cls, file: str) -> "BytePairCounter | None":
        """None if the tokenizer.json is of another kind, or is not sound."""
        try:
            settings = msgspec.json.decode(file)
            return cls(settings["model"]) if _is_like_gpt2(settings) else None
        except (ValueError, LookupError, TypeError, AttributeError):
            return None

    def count(self, texts: Texts) -> Indexes:
        out = np.zeros(len(texts), np.int64)
        if len(texts):
            data = np.concatenate([texts.data[: texts.offsets[-1]], np.zeros(_PADDING, np.uint8)])
            eights: Hashes = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
            tables = (_classes(), self._apart, self._byte_ids, self._merges, self._known)
            with self._lock:
                _count(data, eights, texts.offsets, *tables, out)
        return out
