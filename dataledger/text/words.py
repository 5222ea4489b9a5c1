"""Words and shingles as 64-bit hashes.

After NFKC and case folding, a word is a run of letters, marks and digits; each character of a
script without spaces is a word by itself.
"""

import itertools
from dataclasses import dataclass

import numpy as np
import unicodedata2

from dataledger.model.constants import SHINGLE_WORDS
from dataledger.text import characters
from dataledger.text.batch import Texts
from dataledger.text.characters import ALONE, EXPANDS, JOINS, LETTER, VALUE_SHIFT
from dataledger.text.kernel import Bytes, Codes, Hashes, Indexes, lean_kernel

_START = np.uint64(0x243F6A8885A308D3)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_FINAL = np.uint64(0xD6E8FEB86659FD93)
_ONE, _SIX = np.uint64(1), np.uint64(6)
_BLOCK, _LONGEST_STRETCH = np.uint64(32), np.uint64(4096)
_MOST_WORDS_A_BYTE = 2  # One three-byte squared katakana word folds to six characters.
_NO_SPANS = np.empty((0, 2), np.int64)
_ASCII = np.array(
    [
        (1, ord(char.lower()), _ODD, 0) if char.isalnum() else (0, 0, 0, _START)
        for char in map(chr, range(128))
    ],
    np.uint64,
)
"""By byte: a letter is absorbed, and the factor of any other wipes the state for a restart."""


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


@lean_kernel
def _turned(product: np.uint64) -> np.uint64:
    return (product << np.uint64(29)) | (product >> np.uint64(35))


@lean_kernel
def _absorb(state: np.uint64, value: np.uint64) -> np.uint64:
    return _turned((state ^ value) * _ODD)


@lean_kernel
def _step(
    byte: np.uint8, out: Hashes, found: np.uint64, state: np.uint64, inside: np.uint64
) -> tuple[np.uint64, np.uint64, np.uint64]:
    """Read an ASCII byte. `out[found]` always holds the word being read, so there is no branch."""
    letter, value, factor, restart = _ASCII[byte]
    out[found] = state
    return found + (inside & ~letter), _turned((state ^ value) * factor) | restart, letter


@lean_kernel
def _lane_length(text: Bytes, start: np.uint64) -> np.uint64:
    """A length n such that 2n bytes from `start` are ASCII, and the first n end no word short."""
    end = start
    while end + _BLOCK <= min(np.uint64(len(text)), start + _LONGEST_STRETCH):
        bits = np.uint8(0)
        for at in range(_BLOCK):
            bits |= text[end + at]
        if bits & 0x80:
            break
        end += _BLOCK
    length = (end - start) >> _ONE
    while length and _ASCII[text[start + length - _ONE], 0]:
        length -= _ONE
    return length


@lean_kernel
def _split(
    text: Bytes, entries: Codes, expansions: Codes, out: Hashes, spans: Indexes, normal: bool
) -> int:
    """Write the hash of each word to `out`, and its bytes' range to `spans` if that has rows.

    Returns the number of words, or -1 on meeting a JOINS character in text not known to be in
    NFKC. Each byte's hash waits for the last, so ASCII is read in two lanes at once.
    """
    size, at, found = np.uint64(len(text)), np.uint64(0), np.uint64(0)
    state, inside, tracks = _START, np.uint64(0), len(spans) > 0
    while at < size:
        while at < size and text[at] < 0x80 and not tracks:
            stop = min(size, at + _BLOCK)
            while at < stop and text[at] < 0x80:
                found, state, inside = _step(text[at], out, found, state, inside)
                at += _ONE
            if at < stop:
                break
            length = _lane_length(text, at)
            first = found + length + _ONE
            last, later_state, later_inside = first, _START, np.uint64(0)
            for place in range(at, at + length):
                found, state, inside = _step(text[place], out, found, state, inside)
                last, later_state, later_inside = _step(
                    text[place + length], out, last, later_state, later_inside
                )
            if length:
                for word in range(first, last):
                    out[found], found = out[word], found + _ONE
                state, inside, at = later_state, later_inside, at + length + length
        if at == size:
            break
        point, start = np.uint64(text[at]), at
        at += _ONE
        if point >= 0x80:
            lead = point
            point, at = (lead & np.uint64(0x1F)) << _SIX | np.uint64(text[at] & 0x3F), at + _ONE
            if lead >= 0xE0:
                point, at = point << _SIX | np.uint64(text[at] & 0x3F), at + _ONE
            if lead >= 0xF0:
                point = (point & np.uint64(0x7FFF)) << _SIX | np.uint64(text[at] & 0x3F)
                at += _ONE
        entry = np.uint64(entries[point])
        if entry & np.uint64(LETTER | ALONE | EXPANDS | JOINS) == LETTER and not tracks:
            state, inside = _absorb(state, entry >> np.uint64(VALUE_SHIFT)), _ONE
            continue
        if entry & np.uint64(JOINS) and not normal:
            return -1
        expands = entry & np.uint64(EXPANDS)
        expansion = np.int64(entry >> np.uint64(VALUE_SHIFT))
        for step in range(np.int64(expansions[expansion]) if expands else 1):
            if expands:
                entry = np.uint64(expansions[expansion + 1 + step])
            if inside and not entry & np.uint64(LETTER):
                out[found] = state
                found, state, inside = found + _ONE, _START, np.uint64(0)
            if entry & np.uint64(LETTER | ALONE):
                if tracks:
                    spans[found, 0] = spans[found, 0] if inside else np.int64(start)
                    spans[found, 1] = at
                state, inside = _absorb(state, entry >> np.uint64(VALUE_SHIFT)), _ONE
            if entry & np.uint64(ALONE):
                out[found] = state
                found, state, inside = found + _ONE, _START, np.uint64(0)
    out[found] = state
    return np.int64(found + inside).item()


@lean_kernel
def _split_from(
    data: Bytes,
    starts: Indexes,
    first: int,
    entries: Codes,
    expansions: Codes,
    out: Hashes,
    ends: Indexes,
    spans: Indexes,
    normal: bool,
) -> int:
    """Split texts from `first` on; stop at, and return, one that needs normalising or more room."""
    for index in range(first, len(starts) - 1):
        text = data[starts[index] : starts[index + 1]]
        if len(out) - ends[index] <= _MOST_WORDS_A_BYTE * len(text):
            return index
        found = _split(text, entries, expansions, out[ends[index] :], spans, normal)
        if found < 0:
            return index
        ends[index + 1] = ends[index] + found
    return len(starts) - 1


@lean_kernel
def _joining_lines(text: Bytes, entries: Codes, bounds: Indexes) -> int:
    """Write where each run of lines with a JOINS character starts and ends; return how many."""
    found, line, at = 0, 0, 0
    while at < len(text):
        point = np.int64(text[at])
        at += 1
        if point == 10:
            line = at
        elif point >= 0xC0:
            more = 1 + int(point >= 0xE0) + int(point >= 0xF0)
            point &= 0x3F >> more
            for _ in range(more):
                point = point << 6 | text[at] & 0x3F
                at += 1
            if entries[point] & JOINS:
                while at < len(text) and text[at] != 10:
                    at += 1
                if not found or bounds[found - 1] + 2 < line:
                    bounds[found], found = line, found + 2
                bounds[found - 1] = at
    return found


def _normalised(text: bytes) -> Bytes:
    """The text with NFKC applied to those lines that the character table cannot fold alone."""
    bounds = np.empty(len(text) + 2, np.int64)
    found = _joining_lines(np.frombuffer(text, np.uint8), characters.load()[0], bounds)
    edges = [0, *bounds[:found].tolist(), len(text)]
    pieces = [text[start:end] for start, end in itertools.pairwise(edges)]
    pieces[1::2] = [unicodedata2.normalize("NFKC", each.decode()).encode() for each in pieces[1::2]]
    return np.frombuffer(b"".join(pieces), np.uint8)


def words(texts: Texts) -> Runs:
    """The words of each text."""
    table = characters.load()
    sizes = np.diff(texts.offsets)
    out = np.empty(sizes.sum() // 3 + _MOST_WORDS_A_BYTE * sizes.max(initial=0) + 1, np.uint64)
    ends = np.zeros(len(texts) + 1, np.int64)
    at = -1
    while True:
        at = _split_from(texts.data, texts.offsets, at + 1, *table, out, ends, _NO_SPANS, False)
        if at == len(texts):
            return Runs(out[: ends[-1]], ends)
        text = _normalised(texts[at])
        if len(out) - ends[at] <= _MOST_WORDS_A_BYTE * len(text):
            out = np.resize(out, 2 * len(out) + _MOST_WORDS_A_BYTE * len(text))
        found = _split(text, *table, out[ends[at] :], _NO_SPANS, True)
        ends[at + 1] = ends[at] + found


def word_spans(text: bytes) -> tuple[bytes, Indexes]:
    """The text, in NFKC only where it has combining characters, and each word's bytes within it."""
    room = _MOST_WORDS_A_BYTE * len(text) + 1
    out, spans = np.empty(room, np.uint64), np.empty((room, 2), np.int64)
    found = _split(np.frombuffer(text, np.uint8), *characters.load(), out, spans, False)
    if found < 0:
        normal = _normalised(text)
        text, found = normal.tobytes(), _split(normal, *characters.load(), out, spans, True)
    return text, spans[:found]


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
