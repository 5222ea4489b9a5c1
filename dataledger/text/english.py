"""English words and punctuation marks as tokens, for the rules that were tuned on such tokens.

A run between spaces sheds its opening and closing marks, and parts at a dash, a slash or a comma
between letters. An abbreviation keeps its full stop, a URL stays whole, and "don't" is two tokens.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger.text.batch import Texts, offsets_of
from dataledger.text.categories import WHITE_SPACE, categories
from dataledger.text.kernel import Bytes, Codes, Flags, Hashes, Indexes, kernel
from dataledger.text.scripts import SENTENCE_ENDS, WORD_SEPARATORS
from dataledger.text.utf8 import decoded

_SPACE, _LETTER, _LOWER, _UPPER, _DIGIT, _OPENS, _CLOSES, _QUOTE = (1 << bit for bit in range(8))
_MARK, _DASH, _JOINT, _PICTURE, _STOP, _CURRENCY, _TERMINAL = (1 << bit for bit in range(8, 15))
_MARKS = "…,:;!?¿¡()[]{}<>_#*&，、；：～·،؛" + SENTENCE_ENDS
_QUOTES = "'\"”“`‘´’‚„»«「」『』（）〔〕【】《》〈〉"
_ABBREVIATIONS = (
    "Mr Mrs Ms Dr Prof St Jr Mt Rev Gen Gov Sen Rep Messrs Inc Ltd Co co Corp Bros vs e.g i.e E.g"
    " I.e a.m p.m Ph.D Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec Calif Mass Md Va Pa Mo"
    " Ill Miss Wash a b c d e f g h i j k l m n o p q r s t u v w x y z"
)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_DOT, _LONGEST_NGRAM, _MOST_SHED = ord("."), 10, 64


@cache
def _traits() -> Codes:
    names = categories()
    major, traits = names.astype("S1"), np.zeros(len(names), np.uint32)
    for chosen, trait in (
        (major == b"L", _LETTER),
        ((major == b"L") & (names != b"Lu"), _LOWER),
        (names == b"Lu", _UPPER),
        (names == b"So", _PICTURE | _OPENS | _CLOSES),
        (names == b"Sc", _CURRENCY | _OPENS),
        ((major == b"P") | (names == b"Cc"), _MARK),
        ([*WHITE_SPACE, *range(28, 32), *map(ord, WORD_SEPARATORS)], _SPACE),
    ):
        traits[chosen] |= trait
    for characters, trait in (
        ("0123456789", _DIGIT),
        (_MARKS + _QUOTES + "—–", _OPENS | _CLOSES),
        (_MARKS + _QUOTES + "%²-+", _STOP),
        (_QUOTES, _QUOTE),
        ("§%=+", _OPENS),
        ("+<=>^`|~$´", _MARK),
        ("-–—~", _DASH),
        (":<>=/", _JOINT),
        (".!?" + SENTENCE_ENDS, _TERMINAL),
    ):
        traits[list(map(ord, characters))] |= trait
    return traits


@kernel
def _decode(text: Bytes, traits: Codes, points: Codes, kinds: Codes) -> int:
    """Write the characters and their traits, with a space after the last. Returns how many."""
    at, size = np.uint64(0), 0
    while at < len(text):
        point, at = decoded(text, at)
        points[size], kinds[size] = point, traits[point] if point < len(traits) else 0
        size += 1
    points[size], kinds[size] = 32, _SPACE
    return size


@kernel
def _hash(points: Codes, start: int, end: int) -> np.uint64:
    state = np.uint64(0)
    for at in range(start, end):
        state = (state + np.uint64(points[at]) + np.uint64(1)) * _ODD
        state ^= state >> np.uint64(29)
    return state


@kernel
def _opening(points: Codes, kinds: Codes, start: int, end: int) -> int:
    """The length of the mark that the run begins with."""
    dots = 0
    while start + dots < end and points[start + dots] == _DOT:
        dots += 1
    if dots > 1:
        return dots
    is_sign = points[start] == 43 and kinds[start + 1] & _DIGIT > 0
    return int(kinds[start] & _OPENS > 0 and not is_sign)


@kernel
def _closing(points: Codes, kinds: Codes, start: int, end: int, abbreviations: Hashes) -> int:
    """The length of the mark, or of the 's, that the run ends with."""
    last, before = points[end - 1], kinds[end - 2] if end - start > 1 else np.uint32(0)
    if last == _DOT:
        dots = 1
        while end - dots > start and points[end - dots - 1] == _DOT:
            dots += 1
        if dots > 1:
            return dots
        if end - start < 8:
            word = _hash(points, start, end - 1)
            for abbreviation in abbreviations:
                if abbreviation == word:
                    return 0
        is_capitals = end - start > 2 and before & kinds[end - 3] & _UPPER > 0
        return int(before & (_LOWER | _DIGIT | _STOP) > 0 or is_capitals)
    if kinds[end - 1] & _CLOSES:
        return 1
    if before & _DIGIT and (last == 37 or last == 43 or kinds[end - 1] & _CURRENCY):
        return 1
    is_apostrophe = end - start > 1 and (points[end - 2] == 39 or points[end - 2] == 0x2019)
    return 2 if is_apostrophe and last | 32 == 115 else 0


@kernel
def _inner(points: Codes, kinds: Codes, at: int, end: int) -> int:
    """The length of the mark that parts a run at a place inside it."""
    point, before, after, size = points[at], kinds[at - 1], kinds[at + 1], 1
    while at + size < end and points[at + size] == point and size < 64:
        size += 1
    if point == _DOT and size > 1:
        return size
    if kinds[at] & _PICTURE or point == 0x2026 or (kinds[at] & _TERMINAL and point > 127):
        return 1
    if at + 1 == end:
        return 0
    is_operator = point == 43 or point == 45 or point == 42 or point == 94
    if is_operator and before & _DIGIT and (after & _DIGIT or points[at + 1] == 45):
        return 1
    if point == _DOT:
        return int(before & (_LOWER | _QUOTE) > 0 and after & (_UPPER | _QUOTE) > 0)
    if point == 44:
        return int(before & after & _LETTER > 0)
    if not before & (_LETTER | _DIGIT):
        return 0
    if kinds[at] & _DASH and size <= 3 and at + size < end and kinds[at + size] & _LETTER:
        return size
    return int(kinds[at] & _JOINT > 0 and after & _LETTER > 0)


@kernel
def _clitic(points: Codes, start: int, end: int) -> int:
    """The length of the n't, 'd, 'm, 'll, 're or 've that a short word ends with."""
    for size in (2, 3):
        if size < end - start < 10 and (points[end - size] == 39 or points[end - size] == 0x2019):
            last = points[end - 1]
            if size == 2 and last == 116 and points[end - 3] == 110 and end - start > 3:
                return 3
            ends_one = last == 100 or last == 109 if size == 2 else last == 108 or last == 101
            if ends_one and end - start - size <= 5:
                return size
    return 0


@kernel
def _is_address(points: Codes, kinds: Codes, start: int, end: int) -> bool:
    """Whether it has :// or begins like example.org/."""
    dot = -1
    for at in range(start + 1, end):
        if points[at] == 47:
            is_host = dot > 0 and at - dot > 2 and kinds[at - 1] & kinds[dot + 1] & _LOWER > 0
            return bool(is_host or (points[at - 1] == 58 and points[at + 1] == 47))
        dot = at if points[at] == _DOT else dot
    return False


@kernel
def _cut(
    points: Codes, kinds: Codes, start: int, end: int, abbreviations: Hashes, begins: Flags
) -> None:
    """Mark where the tokens of one run between spaces begin."""
    for _ in range(_MOST_SHED):
        opening = _opening(points, kinds, start, end)
        start += opening
        begins[start] = True
        closing = _closing(points, kinds, start, end, abbreviations) if start < end else 0
        end -= closing
        begins[end] = True
        if start >= end or opening + closing == 0:
            break
    clitic = _clitic(points, start, end)
    begins[end - clitic] = True
    at = end if _is_address(points, kinds, start, end) else start + 1
    while at < end:
        size = 0 if kinds[at] & (_LETTER | _DIGIT) else _inner(points, kinds, at, end)
        if size > 0:
            begins[at], begins[at + size] = True, True
        at += max(size, 1)


class _Characters(NamedTuple):
    """Room for a text's code points, their traits, and whether a token begins at each."""

    points: Codes
    kinds: Codes
    begins: Flags


@kernel
def _tokenize(
    data: Bytes,
    starts: Indexes,
    traits: Codes,
    abbreviations: Hashes,
    room: _Characters,
    hashes: Hashes,
    shapes: Codes,
    ends: Indexes,
) -> None:
    """A row of `shapes` has a token's length, the traits of any character, and those of all."""
    points, kinds, begins = room
    found = 0
    for index in range(len(starts) - 1):
        size = _decode(data[starts[index] : starts[index + 1]], traits, points, kinds)
        begins[: size + 1], start = False, 0
        while start < size:
            end, shared = start, np.uint32(_LETTER)
            while not kinds[end] & _SPACE:
                shared &= kinds[end]
                end += 1
            if not shared:
                _cut(points, kinds, start, end, abbreviations, begins)
            while start < end:
                stop, some, every = start + 1, kinds[start], kinds[start]
                while stop < end and not begins[stop]:
                    some, every, stop = some | kinds[stop], every & kinds[stop], stop + 1
                hashes[found] = _hash(points, start, stop)
                shapes[found, 0], shapes[found, 1], shapes[found, 2] = stop - start, some, every
                found, start = found + 1, stop
            start = end + 1
        ends[index + 1] = found


@dataclass(frozen=True)
class Tokens:
    """Text i has the tokens from `offsets[i]` to `offsets[i + 1]`."""

    hashes: Hashes
    shapes: Codes
    offsets: Indexes

    @property
    def counts(self) -> Indexes:
        return np.diff(self.offsets)

    @property
    def lengths(self) -> Codes:
        return self.shapes[:, 0]

    @property
    def has_letter(self) -> Flags:
        return np.asarray(self.shapes[:, 1] & _LETTER > 0)

    @property
    def is_word(self) -> Flags:
        """Whether it is more than punctuation."""
        return np.asarray(self.shapes[:, 2] & _MARK == 0)

    def sums(self, values: NDArray[np.generic]) -> Indexes:
        """A value of each token, summed by text."""
        return np.diff(np.concatenate([[0], np.cumsum(values, dtype=np.int64)])[self.offsets])


@kernel
def _hash_each(points: Codes, starts: Indexes, out: Hashes) -> None:
    for index in range(len(out)):
        out[index] = _hash(points, starts[index], starts[index + 1])


def _hashes_of(words: str) -> Hashes:
    listed = words.split()
    points = np.array(list(map(ord, "".join(listed))), np.uint32)
    out = np.empty(len(listed), np.uint64)
    _hash_each(points, offsets_of(list(map(len, listed))), out)
    return out


def tokens(texts: Texts) -> Tokens:
    room, ends = int(texts.offsets[-1] - texts.offsets[0]), np.zeros(len(texts) + 1, np.int64)
    hashes, shapes = np.empty(room, np.uint64), np.empty((room, 3), np.uint32)
    longest = np.diff(texts.offsets).max(initial=0)
    points, kinds = np.zeros((2, longest + 2), np.uint32)
    characters = _Characters(points, kinds, np.zeros(longest + 2, bool))
    abbreviations = _hashes_of(_ABBREVIATIONS)
    _tokenize(texts.data, texts.offsets, _traits(), abbreviations, characters, hashes, shapes, ends)
    return Tokens(hashes[: ends[-1]], shapes[: ends[-1]], ends)


def distinct_among(found: Tokens, words: str) -> Indexes:
    """How many of the words each text has, in that letter case."""
    places = (
        np.flatnonzero(found.hashes == word).searchsorted(found.offsets)
        for word in _hashes_of(words)
    )
    return np.asarray(sum(np.diff(each) > 0 for each in places))


def sentences(found: Tokens) -> Indexes:
    """A sentence begins with a text, and with the first word after a mark that ends one."""
    ends = np.cumsum((found.shapes[:, 2] & _TERMINAL > 0) & (found.lengths == 1))
    words = np.flatnonzero(found.is_word)
    owners = found.offsets.searchsorted(words, "right") - 1
    begins = (np.diff(ends[words]) > 0) & (np.diff(owners) == 0)
    return np.asarray(
        (found.counts > 0) + np.bincount(owners[1:][begins], minlength=len(found.counts))
    )


class _Ngrams(NamedTuple):
    """Room for a text's n-grams, and for an open-addressed table that counts them."""

    keys: Hashes
    places: Indexes
    slots: Indexes
    table: Hashes
    counts: NDArray[np.int32]


@kernel
def _ngrams(
    hashes: Hashes, lengths: Codes, starts: Indexes, room: _Ngrams, top: Indexes, repeated: Indexes
) -> None:
    """An n-gram can repeat only where the shorter one does, so each length has fewer places."""
    keys, places, slots, table, counts = room
    for index in range(len(starts) - 1):
        own, sizes = (
            hashes[starts[index] : starts[index + 1]],
            lengths[starts[index] : starts[index + 1]],
        )
        live = len(own)
        for at in range(live):
            keys[at], places[at] = own[at], at
        for n in range(2, _LONGEST_NGRAM + 1):
            live -= live > 0 and places[live - 1] + n > len(own)
            mask = 1
            while mask < 2 * live:
                mask = 2 * mask + 1
            counts[: mask + 1] = 0
            for at in range(live):
                key = (keys[at] ^ (keys[at] >> np.uint64(31))) * _ODD + own[places[at] + n - 1]
                slot = np.int64(key >> np.uint64(20)) & mask
                while counts[slot] and table[slot] != key:
                    slot = (slot + 1) & mask
                keys[at], slots[at], table[slot] = key, slot, key
                counts[slot] += 1
            kept, most, first, free = 0, int(len(own) >= n), 0, 0
            for at in range(live):
                count, place = abs(counts[slots[at]]), places[at]
                if count > most:
                    most, first = count, place
                if count > 1:
                    if place >= free and counts[slots[at]] < 0:
                        repeated[index, n] += sizes[place : place + n].sum()
                        free = place + n
                    elif place >= free:
                        counts[slots[at]] = -count
                    keys[kept], places[kept] = keys[at], place
                    kept += 1
            top[index, n], live = most * (sizes[first : first + n].sum() + n - 1), kept


def ngram_characters(found: Tokens) -> tuple[Indexes, Indexes]:
    """By text and n, up to 10: the characters of all places of the commonest n-gram, with its
    spaces; and those of the n-grams that were met before, none of them overlapping.
    """
    top, repeated = np.zeros((2, len(found.counts), _LONGEST_NGRAM + 1), np.int64)
    most = found.counts.max(initial=0) + 1
    places, slots = np.empty((2, most), np.int64)
    table, counts = np.empty(4 * most, np.uint64), np.empty(4 * most, np.int32)
    room = _Ngrams(np.empty(most, np.uint64), places, slots, table, counts)
    _ngrams(found.hashes, np.ascontiguousarray(found.lengths), found.offsets, room, top, repeated)
    return top, repeated
