"""Words and shingles as 64-bit hashes.

After NFKC and case folding, a word is a run of letters, marks and digits; each character of a
script without spaces is a word by itself.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dataledger.model.constants import SHINGLE_WORDS
from dataledger.text import characters, vectors
from dataledger.text.batch import Texts
from dataledger.text.characters import Table
from dataledger.text.folding import (
    MUST_NORMALISE,
    Room,
    fold,
    normalised,
    room_for,
    with_marks_normalised,
)
from dataledger.text.kernel import Bytes, Codes, Hashes, Indexes, lean_kernel
from dataledger.text.vectors import BELOW, BLOCK

_START = np.uint64(0x243F6A8885A308D3)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_FINAL = np.uint64(0xD6E8FEB86659FD93)
_ONE, _LANES = np.uint64(1), 4
_MOST_WORDS_A_BYTE = 2  # One three-byte squared katakana word folds to six characters.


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
def _absorb(state: np.uint64, value: np.uint64) -> np.uint64:
    return vectors.rotated((state ^ value) * _ODD, 29)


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
def _split(text: Bytes, table: Table, normal: bool, room: Room, out: Hashes) -> int:
    """Write the hash of each word to `out`, and return how many there are, or MUST_NORMALISE."""
    folded, states = room.folded, room.states
    at, found, state, inside = 0, np.uint64(0), _START, np.uint64(0)
    while at < len(text):
        at, size = fold(text, at, table, normal, room)
        if at == MUST_NORMALISE:
            return MUST_NORMALISE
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
    data: Bytes, starts: Indexes, first: int, table: Table, room: Room, out: Hashes, ends: Indexes
) -> int:
    """Split texts from `first` on; stop at, and return, one that needs normalising or more room."""
    for index in range(first, len(starts) - 1):
        text = data[starts[index] : starts[index + 1]]
        if len(out) - ends[index] <= _MOST_WORDS_A_BYTE * len(text):
            return index
        found = _split(text, table, False, room, out[ends[index] :])
        if found == MUST_NORMALISE:
            return index
        ends[index + 1] = ends[index] + found
    return len(starts) - 1


@lean_kernel
def _place_words(data: Bytes, starts: Indexes, table: Table, room: Room, spans: Indexes) -> None:
    """Write the range of each word's bytes in its text, whose marks are already normalised."""
    begun = ended = 0
    for index in range(len(starts) - 1):
        text, at, inside = data[starts[index] : starts[index + 1]], 0, np.uint64(0)
        while at < len(text):
            at, size = fold(text, at, table, True, room)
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


def words(texts: Texts) -> Runs:
    """The words of each text."""
    table, room = characters.load(), room_for(tracks=False)
    sizes = np.diff(texts.offsets)
    out = np.empty(sizes.sum() // 3 + _MOST_WORDS_A_BYTE * sizes.max(initial=0) + 1, np.uint64)
    ends = np.zeros(len(texts) + 1, np.int64)
    at = -1
    while True:
        at = _split_from(texts.data, texts.offsets, at + 1, table, room, out, ends)
        if at == len(texts):
            return Runs(out[: ends[-1]], ends)
        text = np.frombuffer(normalised(texts[at], every=False), np.uint8)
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
    table, texts = characters.load(), with_marks_normalised(texts)
    firsts = words(texts).offsets
    spans = np.empty((firsts[-1], 2), np.int64)
    _place_words(texts.data, texts.offsets, table, room_for(tracks=True), spans)
    return Placed(texts, spans, firsts)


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
