"""Count each word once, for a tokenizer whose tokens never reach from one word into the next.

A text is cut before each space that follows a letter, a digit or a sign. Every piece but the first
is counted after a word of its own, as it stands in the text.
"""

import re
import threading
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.model.values import JsonObject
from dataledger.text.batch import Texts
from dataledger.text.categories import categories
from dataledger.text.counters.bytewise import ODD, OTHER_ODD, hash_of
from dataledger.text.counters.settings import changes_only_spaces, has_plain_added_tokens, parts_of
from dataledger.text.kernel import Bytes, Flags, Hashes, Indexes, kernel
from dataledger.text.utf8 import point_before

_CACHE_BITS, _COUNT_BITS = 21, np.uint64(16)
_MOST_CACHED_BYTES = 1024
_ANY_WORD = "a"
_BY_CHARACTER = ("Precompiled", "NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents")
_AT_SPACES = ("Whitespace", "WhitespaceSplit", "BertPreTokenizer")
_JOINS_WORDS = re.compile("[^ ▁][ ▁]")


def joins_no_words(pieces: Iterable[str]) -> bool:
    """Whether no token of a SentencePiece vocabulary has a space after something else."""
    return not any(map(_JOINS_WORDS.search, pieces))


def suits(settings: JsonObject) -> bool:
    """Whether a tokenizer.json's count of a text is the sum of those of its words."""
    model, cutters = settings["model"], parts_of(settings, "pre_tokenizer")
    if has_plain_added_tokens(settings) or not all(
        changes_only_spaces(each) or each["type"] in (*_BY_CHARACTER, "BertNormalizer")
        for each in parts_of(settings, "normalizer")
    ):
        return False
    if not all(each["type"] in (*_AT_SPACES, "Metaspace") for each in cutters):
        return False
    if any(each["type"] in _AT_SPACES or each.get("split", True) for each in cutters):
        return True
    is_plain = not (model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"))
    is_merged = "merges" in model and not model.get("ignore_merges")
    return is_merged and is_plain and "▁" in model["vocab"] and joins_no_words(model["vocab"])


@kernel
def _ends_a_word(data: Bytes, end: int, may_end: Flags) -> bool:
    point = point_before(data, np.uint64(end))
    return bool(point < len(may_end) and may_end[point])


@kernel
def _cut(data: Bytes, starts: Indexes, may_end: Flags, edges: Indexes, firsts: Indexes) -> None:
    """List where each piece starts, and where the last ends, and each text's first piece."""
    found = 0
    for index in range(len(starts) - 1):
        firsts[index], edges[found] = found, starts[index]
        found += 1
        spaces = found
        for at in range(starts[index] + 1, starts[index + 1]):
            edges[np.uint64(spaces)] = at
            spaces += int(data[np.uint64(at)] == 32)
        for space in range(found, spaces):
            edges[found] = edges[space]
            found += int(_ends_a_word(data, edges[space], may_end))
    firsts[-1], edges[found] = found, starts[-1]


@kernel
def _hash(data: Bytes, edges: Indexes, keys: Hashes) -> None:
    """Two hashes of each piece. The second leaves room for a count."""
    for piece in range(len(keys)):
        start, size = np.uint64(edges[piece]), np.uint64(edges[piece + 1] - edges[piece])
        keys[piece, 0] = hash_of(data, start, size, ODD)
        keys[piece, 1] = hash_of(data, start, size, OTHER_ODD) >> _COUNT_BITS << _COUNT_BITS


@kernel
def _look_up(keys: Hashes, known: Hashes, counts: Indexes) -> None:
    """Set each piece's count, or -1. A row of `known` is two hashes, the second with the count."""
    for piece in range(len(keys)):
        row = keys[piece, 0] >> np.uint64(64 - _CACHE_BITS)
        count = known[row, 1] ^ keys[piece, 1]
        is_known = (known[row, 0] == keys[piece, 0]) & (count >> _COUNT_BITS == 0)
        counts[piece] = np.int64(count) if is_known else -1


class WordCache:
    """Stands before a slower way to `count`."""

    def __init__(self, count: Callable[[Texts], Indexes]) -> None:
        self._count, self._lock = count, threading.Lock()
        self._known = np.zeros((1 << _CACHE_BITS, 2), np.uint64)
        self._may_end = np.isin(categories().astype("S1"), [b"L", b"N", b"P"])
        self._may_end[33:127] = True
        [self._of_any_word] = count(Texts.of([_ANY_WORD]))

    def _of_new(self, pieces: Texts, rows: Indexes, keys: Hashes) -> Indexes:
        """The counts of pieces that the cache lacks. It then has them."""
        _, distinct, twins = np.unique(keys[:, 0], return_index=True, return_inverse=True)
        new = pieces.to_arrow().take(rows[distinct])
        led = pc.binary_join_element_wise(pa.scalar(_ANY_WORD), new, "")
        counts: Indexes = self._count(Texts.of_arrow(led)) - self._of_any_word
        is_short = pc.binary_length(new).to_numpy() <= _MOST_CACHED_BYTES
        entries = keys[distinct[is_short]]
        entries[:, 1] |= counts[is_short].astype(np.uint64)
        self._known[entries[:, 0] >> np.uint64(64 - _CACHE_BITS)] = entries
        return counts[twins]

    def count(self, texts: Texts) -> Indexes:
        starts = texts.offsets
        edges = np.empty(starts[-1] - starts[0] + len(starts) + 1, np.int64)
        _cut(texts.data, starts, self._may_end, edges, firsts := np.empty_like(starts))
        pieces, firsts = Texts(texts.data, edges[: firsts[-1] + 1]), firsts[:-1]
        keys, counts = np.empty((len(pieces), 2), np.uint64), np.empty(len(pieces), np.int64)
        _hash(texts.data, pieces.offsets, keys)
        with self._lock:
            _look_up(keys, self._known, counts)
            counts[firsts] = self._count(pieces.take(firsts))
            if len(new := np.flatnonzero(counts < 0)):
                counts[new] = self._of_new(pieces, new, keys[new])
        return np.add.reduceat(counts, firsts)
