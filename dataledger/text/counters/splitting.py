"""Cut texts where a byte-level BPE's pre-tokenizer cuts them: at added tokens, and by a pattern."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dataledger.storage import kept_arrays
from dataledger.text import vectors
from dataledger.text.batch import Texts
from dataledger.text.categories import POINTS, WHITE_SPACE, categories
from dataledger.text.counters.patterns import Pattern
from dataledger.text.kernel import Bytes, Indexes, kernel
from dataledger.text.utf8 import decoded, width
from dataledger.text.vectors import BLOCK

BEGINS, ADDED, WITHIN_ADDED = 1, 3, 2
"""The marks of a match's first byte, of an added token's, and of that token's others."""
_LETTER, _NUMBER, _SPACE, _LINE_END, _UPPER, _LOWER = 1, 2, 4, 8, 16, 32
_CLASS = _LETTER | _NUMBER | _SPACE
MAY_COMPOSE, UNKNOWN = 64, 128
"""NFC may change a text that has a character of the first kind. The library may know the second."""
CONTROL = 256
"""No character's kind, but what a text has met if it has a control character that is no space."""
_APOSTROPHE, _BLANK, _SLASH = b"' /"
_DOUBTFUL = 4
"""The mark, for a while, of a byte whose neighbours do not tell whether it begins a match."""
_ONE, _AT_ONCE = np.uint64(1), 32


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
    openings: Bytes
    """A row for each two bytes that some added token begins with."""


def rules_of(pattern: Pattern, added: Sequence[bytes]) -> Rules:
    """Each added token has two bytes or more."""
    tokens = Texts.of_bytes(sorted(added, key=len, reverse=True))
    openings = np.array(sorted({(token[0], token[1]) for token in added}), np.uint8).reshape(-1, 2)
    kinds = kept_arrays.kept(__name__, "", _kinds)["kinds"]
    return Rules(pattern, kinds, tokens.data, tokens.offsets, openings)


@kernel
def _classify(text: Bytes, known: Bytes, kinds: Bytes) -> int:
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
    met = CONTROL * int(controls)
    for first in range(0, len(text), BLOCK):
        leads = vectors.bits(vectors.load(text, first, BLOCK) >= 0xC0)
        while leads:
            place, leads = np.uint64(first) + vectors.lowest_bit(leads), leads & leads - _ONE
            point, end = decoded(text, place)
            kind = known[point] if point < np.uint64(len(known)) else np.uint8(UNKNOWN)
            kinds[place] = kinds[place + _ONE] = kind
            kinds[end - np.uint64(2)] = kinds[end - _ONE] = kind
            met |= int(kind)
    return met


@kernel
def _find(array: Bytes, value: int, start: int, end: int) -> int:
    """The first place from `start` that has a value, or else `end`."""
    for first in range(start, end, BLOCK):
        found = vectors.bits(vectors.load(array, first, BLOCK) == value)
        if found:
            return min(first + np.int64(vectors.lowest_bit(found)).item(), end)
    return end


@kernel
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


@kernel
def _like_gpt2(text: Bytes, kinds: Bytes, met: int, lone_digits: bool, begins: Bytes) -> None:
    """Mark the matches of GPT-2's pattern.

    A match begins where the class changes, unless a space leads it; and the last character of a
    run of white space parts from the others when something follows it.
    """
    size, alone = len(text), _NUMBER * int(lone_digits)
    ends = _SPACE | alone
    for at in range(1, size, _AT_ONCE):
        own, byte = _some(kinds, at), _some(text, at)
        changes = ((own ^ _some(kinds, at - 1)) & _CLASS != 0) & (_some(text, at - 1) != _BLANK)
        parts = (own & _SPACE != 0) & (_some(kinds, at + 1) & ends == 0) & (byte < 0x80)
        is_digit = (own & alone != 0) & (byte & 0xC0 != 0x80)
        vectors.store(begins, at, vectors.converted(changes | parts | is_digit, np.uint8))
    at = _find(text, _APOSTROPHE, 0, size)
    while at < size:
        letters = _contraction(text, at, 0) if begins[at] else 0
        if letters > 0:
            begins[at + 1], begins[at + 1 + letters] = 0, BEGINS
        at = _find(text, _APOSTROPHE, at + 1, size)
    for first in range(0, size if met & _SPACE else 0, _AT_ONCE):
        wide = vectors.bits((_some(text, first) >= 0xC0) & (_some(kinds, first) & _SPACE != 0))
        while wide:
            at, wide = first + np.int64(vectors.lowest_bit(wide)).item(), wide & wide - _ONE
            begins[at] |= kinds[at + width(text[at])] & ends == 0


@kernel
def _run_end(kinds: Bytes, at: int, flag: int) -> int:
    """Where the bytes with a flag end. The kind after the text is _SPACE alone."""
    while kinds[np.uint64(at)] & flag:
        at += 1
    return at


@kernel
def _cased_word_end(kinds: Bytes, start: int, is_led: bool) -> int:
    """Where o200k's word from `start` ends, or `start`. A mark that `is_led` by nothing is one."""
    capitals = _run_end(kinds, start, _UPPER)
    if kinds[capitals] & _LOWER:
        return _run_end(kinds, capitals, _LOWER)
    end = capitals
    while end > start and not kinds[end - 1] & _LOWER:
        end -= 1
    return end if end > start or (is_led and kinds[start - 1] & _LOWER) else capitals


@kernel
def _spaces_end(text: Bytes, kinds: Bytes, at: int, whole_end: bool) -> int:
    """White space ends with its last line end, or leaves its last character to what follows."""
    end, lines_end, last = at, at, at
    while end < len(text) and kinds[end] & _SPACE:
        last, end = end, end + width(text[end])
        lines_end = end if kinds[last] & _LINE_END else lines_end
    if lines_end > at and not (whole_end and end == len(text)):
        return lines_end
    return end if end == len(text) or last == at else last


@kernel
def _match_end(text: Bytes, kinds: Bytes, at: int, pattern: Pattern) -> int:
    """Where the match from `at` ends, in a pattern that `leads_words`."""
    kind, size = kinds[at], len(text)
    if kind & _NUMBER:
        for _ in range(pattern.digits):
            at += width(text[at]) if kinds[at] & _NUMBER else 0
        return at
    is_led = not kind & (_LETTER | _LINE_END)
    start = at + width(text[at]) * is_led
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


@kernel
def _some(array: Bytes, start: int) -> vectors.Vector:
    return vectors.load(array, start, _AT_ONCE)


@kernel
def _by_neighbours(text: Bytes, kinds: Bytes, pattern: Pattern, begins: Bytes) -> None:
    """Mark the matches of a pattern that `leads_words` as far as the nearest bytes tell them.

    A sign is a character of no _CLASS. A mark may be wrong only after one that is _DOUBTFUL.
    """
    cased = (_UPPER | _LOWER) * int(pattern.by_case)
    lone, grouped = _NUMBER * int(pattern.digits == 1), _NUMBER * int(pattern.digits > 1)
    before_slash = _LINE_END * int(pattern.by_case)
    for at in range(3, len(text), _AT_ONCE):
        byte, last_byte = _some(text, at), _some(text, at - 1)
        own, last, earlier = _some(kinds, at), _some(kinds, at - 1), _some(kinds, at - 2)
        is_letter, is_sign = own & _LETTER != 0, own & _CLASS == 0
        is_gap = own & (_SPACE | _LINE_END) == _SPACE
        is_capital = (own & cased == _UPPER) & (last & _LETTER != 0)
        after_sign, before_space = last & _CLASS == 0, _some(kinds, at + 1) & _SPACE != 0
        sign_is_taken = (earlier & _CLASS == 0) | (_some(text, at - 2) == _BLANK)
        sure = (
            is_letter & ((last & (_NUMBER | _LINE_END) != 0) | after_sign & sign_is_taken)
            | is_capital & (last & _UPPER == 0)
            | (own & (~last | lone) & _NUMBER != 0)
            | is_sign & ~after_sign & (last_byte != _BLANK)
            | is_gap & ~(before_space & (last & _SPACE != 0))
            | (own & _LINE_END != 0) & (last & (_LETTER | _NUMBER) != 0)
        )
        doubtful = (
            is_letter & after_sign & (last_byte >= 0x80)
            | is_capital & (last & cased == _UPPER | _LOWER)
            | (own & last & earlier & _some(kinds, at - 3) & grouped != 0)
            | is_sign & ((own & cased != 0) | (last & before_slash != 0) & (byte == _SLASH))
            | is_gap & ((byte >= 0x80) | (last & _LINE_END != 0) & before_space)
            | (byte == _APOSTROPHE)
        )
        is_first = byte & 0xC0 != 0x80
        marks = vectors.converted(sure & ~doubtful & is_first, np.uint8)
        marks |= vectors.converted(doubtful & is_first, np.uint8) * _DOUBTFUL
        vectors.store(begins, at, marks)


@kernel
def _like_llama(text: Bytes, kinds: Bytes, pattern: Pattern, begins: Bytes) -> None:
    """Mark the matches of a pattern that `leads_words`.

    From the match before each doubt they are found in turn, until one ends at a marked one.
    """
    size = len(text)
    _by_neighbours(text, kinds, pattern, begins)
    begins[1 : min(3, size)] = _DOUBTFUL
    at = _find(begins, _DOUBTFUL, 0, size)
    while at < size:
        while begins[np.uint64(at)] != BEGINS:
            at -= 1
        while True:
            end = _match_end(text, kinds, at, pattern)
            for inner in range(np.uint64(at + 1), np.uint64(end)):
                begins[inner] = 0
            at = end
            if at == size or begins[at] == BEGINS:
                break
            begins[at] = BEGINS
        at = _find(begins, _DOUBTFUL, at, size)


@kernel
def _next_added(text: Bytes, start: int, rules: Rules) -> tuple[int, int]:
    """Where the first added token from `start` begins and ends; the text's end if it has none."""
    added, starts, openings = rules.added, rules.starts, rules.openings
    for first in range(start, len(text) - 1 if len(added) else 0, BLOCK):
        own, following = vectors.load(text, first, BLOCK), vectors.load(text, first + 1, BLOCK)
        found = np.uint64(0)
        for row in range(len(openings)):
            found |= vectors.bits((own == openings[row, 0]) & (following == openings[row, 1]))
        while found:
            at, found = first + np.int64(vectors.lowest_bit(found)).item(), found & found - _ONE
            for token in range(len(starts) - 1):
                size, same = starts[token + 1] - starts[token], 0
                if at + size <= len(text) and text[at + size - 1] == added[starts[token + 1] - 1]:
                    while same < size and text[at + same] == added[starts[token] + same]:
                        same += 1
                    if same == size:
                        return at, at + size
    return len(text), len(text)


@kernel
def split(
    data: Bytes, starts: Indexes, rules: Rules, kinds: Bytes, begins: Bytes, met: Indexes
) -> None:
    """Mark each match in `begins`, and note the kinds that each text has `met`.

    `begins` is a BLOCK longer than the data, and `kinds` than any text.
    """
    for index in range(len(met)):
        text, at, marks = data[starts[index] : starts[index + 1]], 0, begins[starts[index] :]
        met[index] = seen = _classify(text, rules.kinds, kinds)
        while at < len(text):
            end, resumed = _next_added(text, at, rules)
            kinds[end], marks[end], marks[at] = _SPACE, 0, BEGINS
            if rules.pattern.leads_words:
                _like_llama(text[at:end], kinds[at:], rules.pattern, marks[at:])
            else:
                alone = rules.pattern.digits == 1
                _like_gpt2(text[at:end], kinds[at:], seen, alone, marks[at:])
            for inner in range(end, resumed):
                marks[inner] = ADDED if inner == end else WITHIN_ADDED
            at = resumed
