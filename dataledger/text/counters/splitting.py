"""Cut texts where a byte-level BPE's pre-tokenizer cuts them: at added tokens, and by a pattern."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dataledger.storage import kept_arrays
from dataledger.text.batch import Texts
from dataledger.text.categories import POINTS, WHITE_SPACE, categories
from dataledger.text.counters.patterns import Pattern
from dataledger.text.kernel import Bytes, Flags, Hashes, Indexes, lean_kernel

BEGINS, ADDED, WITHIN_ADDED = 1, 3, 2
"""The marks of a match's first byte, of an added token's, and of that token's others."""
_LETTER, _NUMBER, _SPACE, _LINE_END, _UPPER, _LOWER = 1, 2, 4, 8, 16, 32
_CLASS = _LETTER | _NUMBER | _SPACE
MAY_COMPOSE, UNKNOWN = 64, 128
"""NFC may change a text that has a character of the first kind. The library may know the second."""
CONTROL = 256
"""No character's kind, but what a text has met if it has a control character that is no space."""
_APOSTROPHE, _BLANK, _SLASH = b"' /"
_ONES, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_ONE, _EIGHT = np.uint64(1), np.uint64(8)


def _kinds() -> kept_arrays.Arrays:
    """The library may know a later Unicode than Python, so an unassigned point is UNKNOWN."""
    both, major = categories(), categories().astype("S1")
    has_no_case = np.isin(both, [b"Lm", b"Lo"]) | (major == b"M")
    changes = [not unicodedata.is_normalized("NFC", chr(point)) for point in range(POINTS)]
    kinds = (
        (major == b"L") * _LETTER
        | (major == b"N") * _NUMBER
        | (has_no_case | np.isin(both, [b"Lu", b"Lt"])) * _UPPER
        | (has_no_case | (both == b"Ll")) * _LOWER
        | ((major == b"M") | changes) * MAY_COMPOSE
        | (both == b"Cn") * UNKNOWN
    ).astype(np.uint8)
    kinds[WHITE_SPACE] |= _SPACE
    kinds[0x1100:0x1200] |= MAY_COMPOSE  # The letters that Hangul's syllables are made of.
    return {"kinds": kinds}


class Rules(NamedTuple):
    """`added` has the added tokens end to end, the longest first, each from one of `starts`."""

    pattern: Pattern
    kinds: Bytes
    added: Bytes
    starts: Indexes
    may_begin_added: Flags
    """By two bytes."""


def rules_of(pattern: Pattern, added: Sequence[bytes]) -> Rules:
    """Each added token has two bytes or more."""
    tokens = Texts.of_bytes(sorted(added, key=len, reverse=True))
    may_begin = np.zeros(1 << 16, np.bool_)
    may_begin[[token[0] | token[1] << 8 for token in added]] = True
    kinds = kept_arrays.kept(__name__, "", _kinds)["kinds"]
    return Rules(pattern, kinds, tokens.data, tokens.offsets, may_begin)


@lean_kernel
def _classify(text: Bytes, eights: Hashes, known: Bytes, kinds: Bytes) -> int:
    """Give each byte its character's kind. Returns those of all that are not ASCII, together."""
    controls = np.uint8(0)
    for at in range(len(text)):
        byte = text[at]
        is_space = np.uint8(byte - 9) < 5
        kind = np.uint8(_LETTER | _UPPER) if np.uint8(byte - 65) < 26 else np.uint8(0)
        kind = np.uint8(_LETTER | _LOWER) if np.uint8(byte - 97) < 26 else kind
        kind = np.uint8(_NUMBER) if np.uint8(byte - 48) < 10 else kind
        kind = np.uint8(_SPACE) if is_space | (byte == _BLANK) else kind
        kinds[at] = np.uint8(_SPACE | _LINE_END) if (byte == 10) | (byte == 13) else kind
        controls = max(controls, np.uint8((byte < _BLANK) & ~is_space))
    place, size, met = np.uint64(0), np.uint64(len(text)), CONTROL * int(controls)
    while place < size:
        high = eights[place] & _HIGH_BITS
        if not high:
            place += _EIGHT
            continue
        place += _bytes_before(high)
        while place < size and text[place] >= 0x80:
            lead, second = np.uint64(text[place]), np.uint64(text[place + _ONE] & 0x3F)
            point, length = (lead & np.uint64(0x1F)) << np.uint64(6) | second, np.uint64(2)
            if lead >= 0xE0:
                point = point << np.uint64(6) | np.uint64(text[place + length] & 0x3F)
                length += _ONE
            if lead >= 0xF0:
                point = point << np.uint64(6) | np.uint64(text[place + length] & 0x3F)
                point, length = point & np.uint64(0x1FFFFF), length + _ONE
            kind = known[point] if point < len(known) else np.uint8(UNKNOWN)
            kinds[place] = kinds[place + _ONE] = kind
            kinds[place + length - np.uint64(2)] = kinds[place + length - _ONE] = kind
            place, met = place + length, met | int(kind)
    return met


@lean_kernel
def _bytes_before(high_bits: np.uint64) -> np.uint64:
    """How many of eight bytes come before the first that has its high bit set."""
    return (((high_bits - _ONE) & ~high_bits) >> np.uint64(7) & _ONES) * _ONES >> np.uint64(56)


@lean_kernel
def _contraction(text: Bytes, at: int, case_bit: int) -> int:
    """The bytes after the apostrophe at `at`, if they are s, t, m, d, re, ve or ll; else 0."""
    first = np.int64(text[at + 1]) | case_bit if at + 1 < len(text) else 0
    second = np.int64(text[at + 2]) | case_bit if at + 2 < len(text) else 0
    if first == 115 or first == 116 or first == 109 or first == 100:
        return 1
    if case_bit and at + 2 < len(text) and text[at + 1] == 0xC5 and text[at + 2] == 0xBF:
        return 2  # A long s is an s in another case.
    if (second == 101 and (first == 114 or first == 118)) or (first == 108 and second == 108):
        return 2
    return 0


@lean_kernel
def _like_gpt2(
    text: Bytes, eights: Hashes, kinds: Bytes, met: int, lone_digits: bool, begins: Bytes
) -> None:
    """Mark the matches of GPT-2's pattern.

    A match begins where the class changes, unless a space leads it; and the last character of a
    run of white space parts from the others when something follows it.
    """
    size, alone = len(text), np.uint8(_NUMBER * lone_digits)
    ends = np.uint8(_SPACE | alone)
    for before in range(size - 1):
        own = kinds[before + 1]
        changes = ((own ^ kinds[before]) & _CLASS > 0) & (text[before] != _BLANK)
        parts = (own & _SPACE > 0) & (kinds[before + 2] & ends == 0) & (text[before + 1] < 0x80)
        is_digit = (own & alone > 0) & (text[before + 1] & 0xC0 != 0x80)
        begins[before + 1] = changes | parts | is_digit
    for first in range(0, size, 8):
        unlike = eights[np.uint64(first)] ^ _ONES * np.uint64(_APOSTROPHE)
        if (unlike - _ONES) & ~unlike & _HIGH_BITS:  # One of these bytes is an apostrophe.
            for at in range(first, min(first + 8, size)):
                if (text[at] == _APOSTROPHE) & (begins[at] > 0):
                    letters = _contraction(text, at, 0)
                    if letters > 0:
                        begins[at + 1], begins[at + 1 + letters] = 0, BEGINS
    for at in range(size - 1 if met & _SPACE else 0):
        second, third = kinds[at + 2], kinds[at + 3]
        following = third if text[at] >= 0xE0 else second
        begins[at] |= (text[at] >= 0xC2) & (kinds[at] & _SPACE > 0) & (following & ends == 0)


@lean_kernel
def _width(lead: np.uint8) -> int:
    return 1 + int(lead >= 0xC0) + int(lead >= 0xE0) + int(lead >= 0xF0)


@lean_kernel
def _run_end(kinds: Bytes, at: int, flag: int) -> int:
    """Where the bytes with a flag end. The kind after the text is _SPACE alone."""
    while kinds[np.uint64(at)] & flag:
        at += 1
    return at


@lean_kernel
def _cased_word_end(kinds: Bytes, start: int, is_led: bool) -> int:
    """Where o200k's word from `start` ends, or `start`. A mark that `is_led` by nothing is one."""
    capitals = _run_end(kinds, start, _UPPER)
    if kinds[capitals] & _LOWER:
        return _run_end(kinds, capitals, _LOWER)
    end = capitals
    while end > start and not kinds[end - 1] & _LOWER:
        end -= 1
    return end if end > start or (is_led and kinds[start - 1] & _LOWER) else capitals


@lean_kernel
def _spaces_end(text: Bytes, kinds: Bytes, at: int, whole_end: bool) -> int:
    """White space ends with its last line end, or leaves its last character to what follows."""
    end, lines_end, last = at, at, at
    while end < len(text) and kinds[end] & _SPACE:
        last, end = end, end + _width(text[end])
        lines_end = end if kinds[last] & _LINE_END else lines_end
    if lines_end > at and not (whole_end and end == len(text)):
        return lines_end
    return end if end == len(text) or last == at else last


@lean_kernel
def _match_end(text: Bytes, kinds: Bytes, at: int, pattern: Pattern) -> int:
    """Where the match from `at` ends, in a pattern that `leads_words`."""
    kind, size = kinds[at], len(text)
    if kind & _NUMBER:
        for _ in range(pattern.digits):
            at += _width(text[at]) if kinds[at] & _NUMBER else 0
        return at
    is_led = not kind & (_LETTER | _LINE_END)
    start = at + _width(text[at]) * is_led
    if pattern.by_case:
        end = _cased_word_end(kinds, start, is_led)
        if end > start or kind & _LOWER:
            letters = _contraction(text, end, 32) if end < size and text[end] == _APOSTROPHE else 0
            return end + letters + (letters > 0)
    elif text[at] == _APOSTROPHE and _contraction(text, at, 32):
        return at + 1 + _contraction(text, at, 32)
    elif kinds[start] & _LETTER:
        return _run_end(kinds, start, _LETTER)
    end = at + int(text[at] == _BLANK)
    if kinds[end] & _CLASS:
        return _spaces_end(text, kinds, at, pattern.whole_end)
    while not kinds[end] & _CLASS:
        end += 1
    while kinds[end] & _LINE_END or (pattern.by_case and end < size and text[end] == _SLASH):
        end += 1
    return end


@lean_kernel
def _like_llama(text: Bytes, kinds: Bytes, pattern: Pattern, begins: Bytes) -> None:
    """Mark the matches of a pattern that `leads_words`.

    A space between two small letters begins a match, and no other begins before the word's end.
    So all those are marked at once, and only what lies between them is matched in turn.
    """
    size = len(text)
    for before in range(size - 1):
        is_between = (kinds[before] == _LETTER | _LOWER) & (kinds[before + 2] == _LETTER | _LOWER)
        begins[before + 1] = is_between & (text[before + 1] == _BLANK)
    at = 0
    while at < size:
        begins[at] = BEGINS
        if kinds[at + int(text[at] == _BLANK)] == _LETTER | _LOWER:
            end = at + 1
            while (kinds[np.uint64(end)] == _LETTER | _LOWER) | (begins[np.uint64(end)] > 0):
                end += 1
            at = end - 1
            while not begins[at]:
                at -= 1
        at = _match_end(text, kinds, at, pattern)


@lean_kernel
def _next_added(text: Bytes, eights: Hashes, start: int, rules: Rules) -> tuple[int, int]:
    """Where the first added token from `start` begins and ends; the text's end if it has none."""
    added, starts = rules.added, rules.starts
    for at in range(start, len(text) - 1 if len(added) else 0):
        if rules.may_begin_added[eights[np.uint64(at)] & np.uint64(0xFFFF)]:
            for token in range(len(starts) - 1):
                size, same = starts[token + 1] - starts[token], 0
                if at + size <= len(text) and text[at + size - 1] == added[starts[token + 1] - 1]:
                    while same < size and text[at + same] == added[starts[token] + same]:
                        same += 1
                    if same == size:
                        return at, at + size
    return len(text), len(text)


@lean_kernel
def split(
    data: Bytes,
    eights: Hashes,
    starts: Indexes,
    rules: Rules,
    kinds: Bytes,
    begins: Bytes,
    met: Indexes,
) -> None:
    """Mark each match in `begins`, and note the kinds that each text has `met`.

    `eights[i]` is the eight bytes from `data[i]`. `begins` is longer than the data, and `kinds`
    than any text.
    """
    for index in range(len(met)):
        text, wide = data[starts[index] : starts[index + 1]], eights[starts[index] :]
        at, marks = 0, begins[starts[index] :]
        met[index] = seen = _classify(text, wide, rules.kinds, kinds)
        while at < len(text):
            end, resumed = _next_added(text, wide, at, rules)
            kinds[end], marks[end], marks[at] = _SPACE, 0, BEGINS
            if rules.pattern.leads_words:
                _like_llama(text[at:end], kinds[at:], rules.pattern, marks[at:])
            else:
                alone = rules.pattern.digits == 1
                _like_gpt2(text[at:end], wide[at:], kinds[at:], seen, alone, marks[at:])
            for inner in range(end, resumed):
                marks[inner] = ADDED if inner == end else WITHIN_ADDED
            at = resumed
