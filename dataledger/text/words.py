"""Words and shingles as 64-bit hashes.

After NFKC and case folding, a word is a run of letters, marks and digits; each character of a
script without spaces is a word by itself.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import unicodedata2

from dataledger.model.constants import SHINGLE_WORDS
from dataledger.text import characters, vectors
from dataledger.text.batch import Texts
from dataledger.text.characters import ALONE, ALWAYS, AS_LETTER, AS_MARK, EXPANDS, JOINS, LETTER, ORDER, TAKES_SHIFT, VALUE_SHIFT, Table
from dataledger.text.kernel import Bytes, Codes, Flags, Hashes, Indexes, lean_kernel
from dataledger.text.vectors import BELOW, BLOCK

_START = np.uint64(0x243F6A8885A308D3)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_FINAL = np.uint64(0xD6E8FEB86659FD93)
_ONE, _SIX = np.uint64(1), np.uint64(6)
_AT_ONCE, _LANES = 32, 4
_PLACES = np.arange(_AT_ONCE, dtype=np.uint32)
_STRETCH = 2048
"""So many characters are folded, and then hashed while they are in the nearest cache."""
_MOST_FOLDED = 3 * 18
"""A character folds to at most 18, and each of those may stand between two breaks."""
_MOST_WORDS_A_BYTE = 2  # One three-byte squared katakana word folds to six characters.
_MUST_NORMALISE = -1


@dataclass(frozen=True)
class Runs:
    """A run of hashes for each text: text i has `hashes[offsets[i]:offsets[i + 1]]`."""

    hashes: Hashes
    offsets: Indexes

    @property
    def lengths(self) -> Indexes:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Hashes:
        return self.hashes[self.offsets[index] : self.offsets[index + 1]]


class _Room(NamedTuple):
    """Arrays to work in. Unless they are empty, the last two have the bytes behind `folded`."""

    folded: Codes
    states: Hashes
    starts: Codes
    ends: Codes


@lean_kernel
def _absorb(state: np.uint64, value: np.uint64) -> np.uint64:
    return vectors.rotated((state ^ value) * _ODD, 29)


@lean_kernel
def _decoded(text: Bytes, at: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The code point that starts at a place, and the place after it."""
    point = lead = np.uint64(text[at])
    at += _ONE
    if lead >= 0x80:
        point, at = (lead & np.uint64(0x1F)) << _SIX | np.uint64(text[at] & 0x3F), at + _ONE
        if lead >= 0xE0:
            point, at = point << _SIX | np.uint64(text[at] & 0x3F), at + _ONE
        if lead >= 0xF0:
            point, at = (point & np.uint64(0x7FFF)) << _SIX | np.uint64(text[at] & 0x3F), at + _ONE
    return point, at


@lean_kernel
def _joins(text: Bytes, start: np.uint64, point: np.uint64, table: Table) -> bool:
    """Whether NFKC may change the character at `start` together with the one before it."""
    before = start - np.uint64(start > 0)
    while text[before] & 0xC0 == 0x80:
        before -= _ONE
    own, last = np.int64(table.bonds[point]), np.int64(table.bonds[_decoded(text, before)[0]])
    composes = own & last >> TAKES_SHIFT & (AS_LETTER | AS_MARK | ALWAYS)
    return bool(composes or 0 < own & ORDER < last & ORDER)


@lean_kernel
def _fold_ascii(text: Bytes, at: np.uint64, room: _Room, size: np.uint64) -> np.uint64:
    """Fold some bytes at once, and return how many of them come before one that is not ASCII."""
    block = vectors.load(text, at, _AT_ONCE)
    small = block | 32
    is_letter, is_digit = small - 97 < 26, block - 48 < 10
    kept = small & ~(vectors.converted(is_letter | is_digit, np.uint8) - 1)
    vectors.store(room.folded, size, vectors.converted(kept, np.uint32))
    if len(room.starts):
        places = vectors.load(_PLACES, 0, _AT_ONCE) + np.int64(at).item()
        vectors.store(room.starts, size, places)
        vectors.store(room.ends, size, places + 1)
    plain = vectors.lowest_bit(vectors.bits(block >= 0x80) | _ONE << np.uint64(_AT_ONCE))
    return min(plain, np.uint64(len(text)) - at)


@lean_kernel
def _fold(text: Bytes, start: int, table: Table, normal: bool, room: _Room) -> tuple[int, int]:
    """Fill `room.folded` with the characters from `start`, and 0 for each break between words.

    Returns the place that was reached and the number written. The place is _MUST_NORMALISE if
    NFKC would join characters, in a text that is not known to be `normal`.
    """
    entries, expansions, folded = table.entries, table.expansions, room.folded
    at, size, most = np.uint64(start), np.uint64(0), np.uint64(len(folded) - _MOST_FOLDED - BLOCK)
    tracks = len(room.starts) > 0
    while at < np.uint64(len(text)) and size < most:
        if text[at] < 0x80:
            plain = _fold_ascii(text, at, room, size)
            while plain == _AT_ONCE and size + plain < most:  # So no load waits for the last.
                at, size = at + np.uint64(_AT_ONCE), size + np.uint64(_AT_ONCE)
                plain = _fold_ascii(text, at, room, size)
            at, size = at + plain, size + plain
            continue
        first, before = at, size
        point, at = _decoded(text, first)
        entry = np.int64(entries[point])
        if entry & (LETTER | ALONE | EXPANDS | JOINS) == LETTER and not tracks:
            folded[size], size = entry >> VALUE_SHIFT, size + _ONE
            continue
        if entry & JOINS and not normal and _joins(text, first, point, table):
            return _MUST_NORMALISE, 0
        expands, expansion = entry & EXPANDS, entry >> VALUE_SHIFT
        for step in range(np.int64(expansions[expansion]) if expands else 1):
            entry = np.int64(expansions[expansion + 1 + step]) if expands else entry
            alone = np.uint64(entry & ALONE > 0)
            folded[size] = folded[size + alone + alone] = 0
            folded[size + alone] = entry >> VALUE_SHIFT if entry & (LETTER | ALONE) else 0
            size += _ONE + alone + alone
        for each in range(before, size if tracks else before):
            room.starts[each], room.ends[each] = first, at
    return np.int64(at).item(), np.int64(size).item()


@lean_kernel
def _step(folded: Codes, states: Hashes, at: np.uint64, state: np.uint64) -> np.uint64:
    states[at], value = state, np.uint64(folded[at])
    return vectors.chosen(value != 0, _absorb(state, value), _START)


@lean_kernel
def _hash(folded: Codes, size: int, state: np.uint64, states: Hashes) -> None:
    """Set `states[i]` to the hash of the word so far, before `folded[i]`, for i up to `size`.

    Each hash waits for the last, so four lanes go at once. All but the first begin as if at a
    break, and are then corrected up to the first break that they have.
    """
    length = np.uint64(size // _LANES + 1)
    second = third = fourth = _START
    for at in range(length):
        place = np.uint64(at)
        state = _step(folded, states, place, state)
        second = _step(folded, states, place + length, second)
        third = _step(folded, states, place + np.uint64(2) * length, third)
        fourth = _step(folded, states, place + np.uint64(3) * length, fourth)
    for lane in range(1, _LANES):
        place = np.uint64(lane) * length - _ONE
        state = states[place]
        while place < np.uint64(size) and folded[place]:
            state, place = _absorb(state, np.uint64(folded[place])), place + _ONE
            states[place] = state


@lean_kernel
def _split(text: Bytes, table: Table, normal: bool, room: _Room, out: Hashes) -> int:
    """Write the hash of each word to `out`, and return how many there are, or _MUST_NORMALISE."""
    folded, states = room.folded, room.states
    at, found, state, inside = 0, np.uint64(0), _START, np.uint64(0)
    while at < len(text):
        at, size = _fold(text, at, table, normal, room)
        if at == _MUST_NORMALISE:
            return _MUST_NORMALISE
        _hash(folded, size, state, states)
        for first in range(0, size, BLOCK):
            letters = vectors.bits(vectors.load(folded, first, BLOCK) != 0)
            ends = (letters << _ONE | inside) & ~letters & BELOW[min(size - first, BLOCK)]
            while ends:
                out[found] = states[np.uint64(first) + vectors.lowest_bit(ends)]
                ends, found = ends & ends - _ONE, found + _ONE
            inside = letters >> np.uint64(BLOCK - 1)
        state, inside = states[size], np.uint64(folded[size - 1] > 0)
    out[found] = state
    return np.int64(found + inside).item()


@lean_kernel
def _split_from(
    data: Bytes, starts: Indexes, first: int, table: Table, room: _Room, out: Hashes, ends: Indexes
) -> int:
    """Split texts from `first` on; stop at, and return, one that needs normalising or more room."""
    for index in range(first, len(starts) - 1):
        text = data[starts[index] : starts[index + 1]]
        if len(out) - ends[index] <= _MOST_WORDS_A_BYTE * len(text):
            return index
        found = _split(text, table, False, room, out[ends[index] :])
        if found == _MUST_NORMALISE:
            return index
        ends[index + 1] = ends[index] + found
    return len(starts) - 1


@lean_kernel
def _place_words(
    data: Bytes, starts: Indexes, table: Table, room: _Room, spans: Indexes, firsts: Indexes
) -> None:
    """Write the range of each word's bytes in its text, and each text's first word."""
    begun = ended = 0
    for index in range(len(starts) - 1):
        text, at, inside = data[starts[index] : starts[index + 1]], 0, np.uint64(0)
        while at < len(text):
            at, size = _fold(text, at, table, True, room)
            ended -= int(np.int64(inside & np.uint64(room.folded[0] > 0)))  # That word goes on.
            room.folded[size] = 0
            for first in range(0, size, BLOCK):
                letters = vectors.bits(vectors.load(room.folded, first, BLOCK) != 0)
                following = vectors.bits(vectors.load(room.folded, first + 1, BLOCK) != 0)
                letters &= BELOW[min(size - first, BLOCK)]
                heads, tails = letters & ~(letters << _ONE | inside), letters & ~following
                while heads:
                    spans[begun, 0] = room.starts[np.uint64(first) + vectors.lowest_bit(heads)]
                    heads, begun = heads & heads - _ONE, begun + 1
                while tails:
                    spans[ended, 1] = room.ends[np.uint64(first) + vectors.lowest_bit(tails)]
                    tails, ended = tails & tails - _ONE, ended + 1
                inside = letters >> np.uint64(min(size - first, BLOCK) - 1)
        firsts[index + 1] = begun


@lean_kernel
def _joining_lines(text: Bytes, table: Table, every: bool, bounds: Indexes) -> int:
    """Write where each run of lines that NFKC may join starts and ends; return how many bounds.

    With `every`, those are all the lines that have a JOINS character.
    """
    found, line, end = 0, 0, 0
    for first in range(0, len(text), BLOCK):
        leads = vectors.bits(vectors.load(text, first, BLOCK) >= 0xC0)
        while leads:
            at, leads = np.uint64(first) + vectors.lowest_bit(leads), leads & leads - _ONE
            point = _decoded(text, at)[0]
            if np.int64(at) < end or not table.entries[point] & JOINS:
                continue
            if every or _joins(text, at, point, table):
                line = end = np.int64(at).item()
                while line and text[line - 1] != 10:
                    line -= 1
                while end < len(text) and text[end] != 10:
                    end += 1
                if not found or bounds[found - 1] + 2 < line:
                    bounds[found], found = line, found + 2
                bounds[found - 1] = end
    return found


@lean_kernel
def _with_joining(data: Bytes, starts: Indexes, table: Table, room: Indexes, out: Flags) -> None:
    for index in range(len(out)):
        out[index] = _joining_lines(data[starts[index] : starts[index + 1]], table, True, room) > 0


def _room(tracks: bool) -> _Room:
    starts, ends = np.empty((2, _STRETCH * tracks), np.uint32)
    return _Room(np.empty(_STRETCH, np.uint32), np.empty(_STRETCH, np.uint64), starts, ends)


def _normalised(text: bytes, every: bool) -> Bytes:
    """The text with NFKC applied to those lines that the character table cannot fold alone."""
    bounds = np.empty(len(text) + 2, np.int64)
    found = _joining_lines(np.frombuffer(text, np.uint8), characters.load(), every, bounds)
    edges = [0, *bounds[:found].tolist(), len(text)]
    pieces = [text[start:end] for start, end in itertools.pairwise(edges)]
    pieces[1::2] = [unicodedata2.normalize("NFKC", each.decode()).encode() for each in pieces[1::2]]
    return np.frombuffer(b"".join(pieces), np.uint8)


def words(texts: Texts) -> Runs:
    """The words of each text."""
    table, room = characters.load(), _room(tracks=False)
    sizes = np.diff(texts.offsets)
    out = np.empty(sizes.sum() // 3 + _MOST_WORDS_A_BYTE * sizes.max(initial=0) + 1, np.uint64)
    ends = np.zeros(len(texts) + 1, np.int64)
    at = -1
    while True:
        at = _split_from(texts.data, texts.offsets, at + 1, table, room, out, ends)
        if at == len(texts):
            return Runs(out[: ends[-1]], ends)
        text = _normalised(texts[at], every=False)
        if len(out) - ends[at] <= _MOST_WORDS_A_BYTE * len(text):
            out = np.resize(out, 2 * len(out) + _MOST_WORDS_A_BYTE * len(text))
        found = _split(text, table, True, room, out[ends[at] :])
        ends[at + 1] = ends[at] + found


class Placed(NamedTuple):
    """Texts, in NFKC on the lines that have combining characters, and where their words stand.

    Text i has the rows of `spans` from `firsts[i]`. A row is the range of a word's bytes there.
    """

    texts: Texts
    spans: Indexes
    firsts: Indexes


def placed_words(texts: Texts) -> Placed:
    table, starts = characters.load(), texts.offsets
    joining = np.zeros(len(texts), bool)
    _with_joining(texts.data, starts, table, np.empty(np.diff(starts).max(initial=0) + 2, np.int64), joining)
    if rows := np.flatnonzero(joining).tolist():
        texts = texts.replaced({row: _normalised(texts[row], every=True).data for row in rows})
    most = _MOST_WORDS_A_BYTE * (texts.offsets[-1] - texts.offsets[0]) + 1
    spans, firsts = np.empty((most, 2), np.int64), np.zeros(len(texts) + 1, np.int64)
    _place_words(texts.data, texts.offsets, table, _room(tracks=True), spans, firsts)
    return Placed(texts, spans[: firsts[-1]], firsts)


def word_spans(text: bytes) -> tuple[bytes, Indexes]:
    """As `placed_words`, of one text."""
    placed = placed_words(Texts.of_bytes([text]))
    return placed.texts[0], placed.spans


@lean_kernel
def _finish(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(32))) * _FINAL
    return state ^ (state >> np.uint64(32))


@lean_kernel
def _shingle(hashes: Hashes, starts: Indexes, out: Hashes, ends: Indexes) -> None:
    """Hash each window of five words; a text with fewer, but some, is one window.

    `three` is the state after the last three words. Carrying those along keeps the loop scalar,
    which on Intel cores is twice as fast as their vector multiply.
    """
    for index in range(len(starts) - 1):
        text, found = hashes[starts[index] : starts[index + 1]], np.uint64(ends[index])
        one = two = three = four = _START
        for at, word in enumerate(text):
            out[found] = _finish(_absorb(four, word))
            four, three = _absorb(three, word), _absorb(two, word)
            two, one = _absorb(one, word), _absorb(_START, word)
            found += np.uint64(at + 1 >= min(SHINGLE_WORDS, len(text)))
        ends[index + 1] = found


def shingles(found: Runs) -> Runs:
    """The shingles of each text in order, repeats included; shingle i starts at word i."""
    out, ends = np.empty(len(found.hashes), np.uint64), np.zeros(len(found) + 1, np.int64)
    _shingle(found.hashes, found.offsets, out, ends)
    return Runs(out[: ends[-1]], ends)
