"""The counter of a Unigram tokenizer.json, for text that its normalizer leaves as it is."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dataledger.model.values import JsonObject
from dataledger.storage.kept_arrays import Arrays
from dataledger.text.batch import Texts
from dataledger.text.categories import categories
from dataledger.text.counters import UNSURE
from dataledger.text.counters.bytewise import ODD
from dataledger.text.counters.settings import (
    Unsupported,
    changes_only_spaces,
    has_plain_added_tokens,
    parts_of,
)
from dataledger.text.kernel import Bytes, Floats, Hashes, Indexes, kernel
from dataledger.text.utf8 import decoded, width

_CHANGED, _KEPT, _BETWEEN_WORDS = range(3)
_MARK = np.frombuffer("▁".encode(), np.uint8)
_UNKNOWN_PENALTY = 10.0
_NODE_BITS = np.uint64(24)
_NODE = np.uint64((1 << 24) - 1)


Normalize = Callable[[Sequence[str]], list[str]]


class _Model(NamedTuple):
    kinds: Bytes
    """By code point."""
    edges: Hashes
    """A trie of the tokens, open-addressed. An entry has a node, a byte and the next node."""
    scores: Floats
    """By node: its token's log probability, or NaN. The root has that of an unknown character."""


@kernel
def _slot(edges: Hashes, node: np.uint64, byte: np.uint8) -> np.uint64:
    """Where the trie has an edge, or else a free entry."""
    key, mask = node << np.uint64(8) | np.uint64(byte), np.uint64(len(edges) - 1)
    slot = (key * ODD) >> np.uint64(36) & mask
    while edges[slot] and edges[slot] >> _NODE_BITS != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@kernel
def _grow(data: Bytes, starts: Indexes, edges: Hashes, nodes: Indexes) -> None:
    """Put each token in the trie, and note its node."""
    made = np.uint64(0)
    for token in range(len(nodes)):
        node = np.uint64(0)
        for byte in data[starts[token] : starts[token + 1]]:
            slot = _slot(edges, node, byte)
            if not edges[slot]:
                made += np.uint64(1)
                edges[slot] = (node << np.uint64(8) | np.uint64(byte)) << _NODE_BITS | made
            node = edges[slot] & _NODE
        nodes[token] = node


@kernel
def _likeliest(word: Bytes, model: _Model, best: Floats, tokens: Indexes) -> int:
    """The tokens of a word's likeliest cut, of which unknown characters in a row make one.

    By each place, `best` has the best score up to it, and `tokens` twice that cut's tokens, and
    one more if the last is unknown. Of cuts that score alike, the first that is found stands.
    """
    for at in range(len(word) + 1):
        best[at] = -np.inf
    start, best[0], tokens[0] = 0, 0.0, 0
    while start < len(word):
        node, following, is_known = np.uint64(0), start + width(word[start]), False
        for at in range(start, len(word)):
            node = model.edges[_slot(model.edges, node, word[at])] & _NODE
            if not node:
                break
            score = best[start] + model.scores[node]
            is_known |= at + 1 == following and not np.isnan(score)
            if score > best[at + 1]:
                best[at + 1], tokens[at + 1] = score, (tokens[start] | 1) + 1
        if not is_known and best[start] + model.scores[0] > best[following]:
            best[following] = best[start] + model.scores[0]
            tokens[following] = tokens[start] + (0 if tokens[start] & 1 else 3)
        start = following
    return int(tokens[len(word)] >> 1)


@kernel
def _count(
    data: Bytes,
    starts: Indexes,
    model: _Model,
    word: Bytes,
    best: Floats,
    tokens: Indexes,
    out: Indexes,
) -> None:
    """Count each text's tokens, reading every word after the mark of a space.

    `word`, `best` and `tokens` are arrays to work in, each longer than any text.
    """
    for at in range(len(_MARK)):
        word[at] = _MARK[at]
    for index in range(len(out)):
        at, end, size = starts[index], starts[index + 1], len(_MARK)
        while at < end:
            point, following = decoded(data, np.uint64(at))[0], at + width(data[at])
            kind = model.kinds[point] if point < len(model.kinds) else _CHANGED
            is_one_space = point == 32 and size > len(_MARK) and at + 1 < end
            if kind == _CHANGED and not is_one_space:
                out[index] = UNSURE
                break
            for inner in range(at, following if kind == _KEPT else at):
                word[size], size = data[inner], size + 1
            at = following
            if (kind != _KEPT or at == end) and size > len(_MARK):
                out[index] += _likeliest(word[:size], model, best, tokens)
                size = len(_MARK)


class UnigramCounter:
    """It is made of what `of_json` returns."""

    def __init__(self, arrays: Arrays) -> None:
        self._model = _Model(*(arrays[name] for name in _Model._fields))

    def count(self, texts: Texts) -> Indexes:
        out, room = np.zeros(len(texts), np.int64), np.diff(texts.offsets).max() + len(_MARK) + 1
        word, best, tokens = np.empty(room, np.uint8), np.empty(room), np.empty(room, np.int64)
        _count(texts.data, texts.offsets, self._model, word, best, tokens, out)
        return out


def _kinds(normalized: Normalize, splits_at_any_space: bool) -> Bytes:
    """Marks and Hangul's letters may join the character before them, and so count as changed."""
    is_visible = np.isin(categories().astype("S1"), [b"L", b"N", b"P", b"S"])
    is_visible[0x1100:0x1200] = is_visible[ord("▁")] = False
    kinds = np.zeros(len(is_visible), np.uint8)
    visible = list(map(chr, np.flatnonzero(is_visible).tolist()))
    pairs = zip(visible, normalized(visible), strict=True)
    kinds[[ord(before) for before, after in pairs if before == after]] = _KEPT
    for space in " \t\r\n" if splits_at_any_space else "":
        if normalized([f"0{space}0"])[0] in (f"0{space}0", "0 0"):
            kinds[ord(space)] = _BETWEEN_WORDS
    return kinds


def of_json(settings: JsonObject, normalized: Normalize) -> Arrays:
    """Raises Unsupported for a tokenizer.json of another kind."""
    model, normalizers = settings["model"], parts_of(settings, "normalizer")
    *before, last = parts_of(settings, "pre_tokenizer") or [{}]
    if (
        model.get("unk_id") is None
        or model.get("byte_fallback")
        or has_plain_added_tokens(settings)
        or before not in ([], [{"type": "WhitespaceSplit"}])
        or (last.get("type"), last.get("replacement")) != ("Metaspace", "▁")
        or last.get("prepend_scheme", "always") != "always"
        or not (last.get("add_prefix_space", True) and last.get("split", True))
        or not all(
            changes_only_spaces(each) or each["type"] in ("Precompiled", "NFC", "NFKC")
            for each in normalizers
        )
        or normalized(["0 0"]) != ["0 0"]
    ):
        raise Unsupported
    pieces, own_scores = zip(*model["vocab"], strict=True)
    tokens = Texts.of(pieces)
    edges = np.zeros(1 << len(tokens.data).bit_length() + 1, np.uint64)
    _grow(tokens.data, tokens.offsets, edges, nodes := np.empty(len(tokens), np.int64))
    scores = np.full(nodes.max() + 1, np.nan)
    scores[nodes] = own_scores
    scores[0] = min(own_scores) - _UNKNOWN_PENALTY
    kinds = _kinds(normalized, bool(before) and not any(map(changes_only_spaces, normalizers)))
    kinds[ord(pieces[model["unk_id"]][0])] = _CHANGED  # Spelled out, it joins unknown characters.
    return _Model(kinds, edges, scores)._asdict()
