"""The counter of a byte-level BPE, from a tokenizer.json or from tiktoken's ranks."""

import itertools
import threading
import unicodedata
from collections import Counter
from collections.abc import Mapping
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.model.values import JsonObject
from dataledger.storage.kept_arrays import Arrays
from dataledger.text.batch import Texts
from dataledger.text.counters import UNSURE, merges, patterns, pieces, splitting
from dataledger.text.counters.patterns import Pattern
from dataledger.text.counters.settings import Unsupported, parts_of
from dataledger.text.kernel import Indexes
from dataledger.text.vectors import BLOCK

_MOST_ADDED = 256
_CONTROLS, _IN_NO_KNOWN_CHARACTER = {*range(9), *range(14, 32)}, {0xC0, 0xC1, *range(0xF1, 256)}
_nfc = partial(unicodedata.normalize, "NFC")
_is_nfc = partial(unicodedata.is_normalized, "NFC")


class _Cutting(msgspec.Struct, frozen=True):
    """What is done to a text before the merges."""

    pattern: Pattern
    added: list[str] = []
    is_nfc: bool = False
    lacking: bytes = b""
    """The control characters that the vocabulary has no token for."""
    adds_before_nfc: bool = False
    """Its added tokens are looked for in the text as it was given."""

    def stored(self) -> Arrays:
        return {"cutting": np.frombuffer(msgspec.json.encode(self), np.uint8)}


class BytePairCounter:
    """One tokenizer's merges, and its cache. It is made of what `of_json` or `of_ranks` returns."""

    def __init__(self, arrays: Arrays) -> None:
        cutting = msgspec.json.decode(arrays["cutting"].tobytes(), type=_Cutting)
        self._rules = splitting.rules_of(cutting.pattern, [each.encode() for each in cutting.added])
        self._cutting = cutting
        self._tables = merges.Tables(*(arrays[name] for name in merges.Tables._fields))
        self._known, self._lock = pieces.empty_cache(), threading.Lock()

    def _as_given(self, texts: Texts) -> tuple[Indexes, Indexes]:
        """Each text's count with no normalizer, and the kinds of characters that it has."""
        starts = texts.offsets
        marks, met = np.empty(starts[-1] + BLOCK, np.uint8), np.empty(len(texts), np.int64)
        kinds = np.empty(np.diff(starts).max() + BLOCK, np.uint8)
        splitting.split(texts.data, starts, self._rules, kinds, marks, met)
        marks[starts[-1] :] = splitting.BEGINS
        with self._lock:
            counts = pieces.count(texts, marks, self._tables, self._known)
        counts[met & splitting.UNKNOWN > 0] = UNSURE
        if lacking := self._cutting.lacking:
            for row in np.flatnonzero(met & splitting.CONTROL).tolist():
                if any(map(texts[row].__contains__, lacking)):
                    counts[row] = UNSURE
        return counts, met

    def count(self, texts: Texts) -> Indexes:
        counts, met = self._as_given(texts)
        may_change = (met & splitting.MAY_COMPOSE > 0) & (counts != UNSURE) & self._cutting.is_nfc
        for row in np.flatnonzero(may_change).tolist():
            if not _is_nfc(text := texts[row].decode()):
                counts[row] = self._in_nfc(text)
        return counts

    def _in_nfc(self, text: str) -> int:
        """The count of a text that NFC changes, or UNSURE if the library may change it otherwise.

        The library may know an earlier Unicode than Python. They agree on the characters of 3.2,
        and on the words that NFC leaves as they are.
        """
        if self._cutting.adds_before_nfc:
            return UNSURE
        changed = " ".join(itertools.filterfalse(_is_nfc, text.split(" ")))
        before, after = Counter(changed), Counter(_nfc(changed))
        involved = {*(before - after), *(after - before), *filter(unicodedata.combining, before)}
        if "Cn" in map(unicodedata.ucd_3_2_0.category, involved):
            return UNSURE
        counts, _ = self._as_given(Texts.of([_nfc(text)]))
        return int(counts[0])


def byte_symbols() -> list[str]:
    """How a vocabulary spells each byte: as itself if it is visible, else as a letter from Ā on."""
    visible = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = iter(range(256, 512))
    return [chr(byte if byte in visible else next(spare)) for byte in range(256)]


def _pattern(settings: JsonObject) -> Pattern:
    *before, last = parts_of(settings, "pre_tokenizer") or [{}]
    if last.get("type") != "ByteLevel" or last.get("add_prefix_space", True):
        raise Unsupported
    match before, last.get("use_regex", True):
        case [], True:
            return Pattern()
        case [{"type": "Digits", "individual_digits": True}], True:
            return patterns.LONE_DIGITS
        case [{"type": "Split", "pattern": {"Regex": spelling}} as split], False:
            keeps_matches = (split["behavior"], split["invert"]) in (
                ("Isolated", False),
                ("Removed", True),
            )
            if keeps_matches and spelling in patterns.IN_JSON:
                return patterns.BY_SPELLING[spelling]
    raise Unsupported


def _may_overlap(first: str, second: str) -> bool:
    ends = (first[start:] for start in range(len(first)))
    return second in first or any(map(second.startswith, ends))


def _added(settings: JsonObject) -> list[str]:
    """The added tokens that a text can hold. A special one is text, but hides those it overlaps."""
    every = settings.get("added_tokens") or []
    plain = [token for token in every if not token["special"]]
    if (
        len(plain) > _MOST_ADDED
        or len({token["normalized"] for token in plain}) > 1
        or any(token[flag] for token in plain for flag in ("single_word", "lstrip", "rstrip"))
        or any(len(token["content"]) < 2 or not token["content"].isascii() for token in plain)
    ):
        raise Unsupported
    contents = [token["content"] for token in plain]
    specials = [token["content"] for token in every if token["special"]]
    if any(_may_overlap(special, content) for special in specials for content in contents):
        raise Unsupported
    return contents


def of_json(settings: JsonObject) -> Arrays:
    """Raises Unsupported for a tokenizer.json of another kind."""
    model, normalizers = settings["model"], parts_of(settings, "normalizer")
    if (
        "merges" not in model
        or model.get("continuing_subword_prefix")
        or model.get("end_of_word_suffix")
        or normalizers not in ([], [{"type": "NFC"}])
    ):
        raise Unsupported
    symbols = byte_symbols()
    lacking = {byte for byte, symbol in enumerate(symbols) if symbol not in model["vocab"]}
    if not lacking <= _CONTROLS | _IN_NO_KNOWN_CHARACTER:
        raise Unsupported
    cutting = _Cutting(
        _pattern(settings),
        _added(settings),
        is_nfc=bool(normalizers),
        lacking=bytes(sorted(lacking & _CONTROLS)),
        adds_before_nfc=not all(
            token["special"] or token["normalized"] for token in settings.get("added_tokens") or ()
        ),
    )
    known, byte_of = set(symbols), {ord(symbol): byte for byte, symbol in enumerate(symbols)}
    spelled = [token for token in model["vocab"] if token and known.issuperset(token)]
    pairs = pa.array(model["merges"]) if model["merges"] else pa.array([], pa.string())
    pairs = pc.split_pattern(pairs, " ") if pa.types.is_string(pairs.type) else pairs
    left, right, among = pc.list_element(pairs, 0), pc.list_element(pairs, 1), pa.array(spelled)
    joined = pc.binary_join_element_wise(left, right, "")
    places = [pc.index_in(each, among) for each in (left, right, joined)]
    if any(each.null_count for each in places):
        raise Unsupported
    rules = np.column_stack([each.to_numpy() for each in places]).astype(np.uint32)
    tokens = Texts.of_bytes([token.translate(byte_of).encode("latin1") for token in spelled])
    ranks, whole_matches = np.arange(len(rules), dtype=np.uint32), bool(model.get("ignore_merges"))
    return {**merges.tables_of(tokens, rules, ranks, whole_matches), **cutting.stored()}


def of_ranks(ranks: Mapping[bytes, int], spelling: str) -> Arrays:
    tokens = Texts.of_bytes(sorted(ranks, key=ranks.__getitem__))
    rules = merges.every_split(tokens)
    tables = merges.tables_of(tokens, rules, rules[:, 2], whole_matches=True)
    return {**tables, **_Cutting(patterns.BY_SPELLING[spelling]).stored()}
