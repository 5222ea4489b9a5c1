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
from dataledger.text.folding import STRETCH, Room, fold, normalised, room_for
from dataledger.text.kernel import Bytes, Codes, Hashes, Indexes, kernel
from dataledger.text.vectors import BELOW, BLOCK

_START = np.uint64(0x243F6A8885A308D3)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_FINAL = np.uint64(0xD6E8FEB86659FD93)
_ONE, _LANES = np.uint64(1), 6
_FULL_LANE = (STRETCH - BLOCK) // _LANES + 1
"""The lanes of a whole stretch have this length. With a constant they take fewer registers."""
_USUAL_WORDS = 14
"""So many words are copied from every block, which spares a branch that is hard to predict."""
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


@kernel
def _absorb(state: np.uint64, value: np.uint64) -> np.uint64:
    return vectors.rotated((state ^ value) * _ODD, 29)


@kernel
def _step(folded: Codes, states: Hashes, at: np.uint64, state: np.uint64) -> np.uint64:
    states[at], value = state, np.uint64(folded[at])
    return vectors.chosen(value != 0, _absorb(state, value), _START)


@kernel
def _hash(folded: Codes, size: int, length: np.uint64, state: np.uint64, states: Hashes) -> None:
    """Set `states[i]` to the hash of the word so far, before `folded[i]`, for i up to `size`.

    Each hash waits for the last, so six lanes of some `length` go at once. All but the first begin
    as if at a break, and are then corrected up to the first break that they have.
    """
    second = third = fourth = fifth = sixth = _START
    for at in range(length):
        place = np.uint64(at)
        state = _step(folded, states, place, state)
        second = _step(folded, states, place + length, second)
        third = _step(folded, states, place + np.uint64(2) * length, third)
        fourth = _step(folded, states, place + np.uint64(3) * length, fourth)
        fifth = _step(folded, states, place + np.uint64(4) * length, fifth)
        sixth = _step(folded, states, place + np.uint64(5) * length, sixth)
    for lane in range(1, _LANES):
        place = np.uint64(lane) * length - _ONE
        state = states[place]
        while place < np.uint64(size) and folded[place]:
            state, place = _absorb(state, np.uint64(folded[place])), place + _ONE
            states[place] = state


@kernel
def _take(states: Hashes, ends: np.uint64, out: Hashes) -> None:
    """Copy the state at each bit of `ends` to `out`, and overwrite at least _USUAL_WORDS there."""
    for word in range(_USUAL_WORDS):
        out[word], ends = states[vectors.lowest_bit(ends)], ends & ends - _ONE
    word = _USUAL_WORDS
    while ends:
        out[word], ends, word = states[vectors.lowest_bit(ends)], ends & ends - _ONE, word + 1


@kernel
def _split(text: Bytes, table: Table, room: Room, out: Hashes) -> int:
    """Write the hash of each word to `out`, and return how many there are."""
    folded, states = room.folded, room.states
    at, found, state, inside = 0, np.uint64(0), _START, np.uint64(0)
    while at < len(text):
        at, size = fold(text, at, table, room)
        if size > STRETCH - 2 * BLOCK:
            _hash(folded, size, np.uint64(_FULL_LANE), state, states)
        else:
            _hash(folded, size, np.uint64(size // _LANES + 1), state, states)
        for first in range(0, size, BLOCK):
            letters = vectors.bits(vectors.load(folded, first, BLOCK) != 0)
            ends = (letters << _ONE | inside) & ~letters & BELOW[min(size - first, BLOCK)]
            _take(states[first:], ends, out[found:])
            found += vectors.bit_count(ends)
            inside = letters >> np.uint64(BLOCK - 1)
        state, inside = states[size], np.uint64(folded[size - 1] > 0)
    out[found] = state
    return np.int64(found + inside).item()


@kernel
def _split_all(
    data: Bytes,
    starts: Indexes,
    normal: Bytes,
    normal_starts: Indexes,
    table: Table,
    room: Room,
    out: Hashes,
    ends: Indexes,
) -> int:
    """Write each text's words and where they end. Returns how many, or -1 if `out` is too small.

    A text is read from `normal` if its row there is not empty.
    """
    for index in range(len(starts) - 1):
        text = normal[normal_starts[index] : normal_starts[index + 1]]
        if not len(text):
            text = data[starts[index] : starts[index + 1]]
        if len(out) - ends[index] < _MOST_WORDS_A_BYTE * len(text) + _USUAL_WORDS:
            return -1
        ends[index + 1] = ends[index] + _split(text, table, room, out[ends[index] :])
    return int(ends[-1])


@kernel
def _place_words(data: Bytes, starts: Indexes, table: Table, room: Room, spans: Indexes) -> None:
    """Write the range of each word's bytes in its text, whose marks are already normalised."""
    begun = ended = 0
    for index in range(len(starts) - 1):
        text, at, inside = data[starts[index] : starts[index + 1]], 0, np.uint64(0)
        while at < len(text):
            at, size = fold(text, at, table, room)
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
    blanks = Texts(texts.data[:0], np.zeros_like(texts.offsets))
    normal = blanks.replaced(normalised(texts, every=False))  # The other texts are not copied.
    sizes = np.diff(texts.offsets)
    given = (texts.data, texts.offsets, normal.data, normal.offsets, characters.load())
    spare = _MOST_WORDS_A_BYTE * sizes.max(initial=0) + _USUAL_WORDS
    out, ends = np.empty(sizes.sum() // 3 + spare, np.uint64), np.zeros_like(texts.offsets)
    while (found := _split_all(*given, room_for(tracks=False), out, ends)) < 0:
        out = np.empty(2 * len(out), np.uint64)
    return Runs(out[:found], ends)


class Placed(NamedTuple):
    """Texts, in NFKC on the lines that have combining characters, and where their words stand.

    Text i has the rows of `spans` from `firsts[i]`. A row is the range of a word's bytes there.
    """

    texts: Texts
    spans: Indexes
    firsts: Indexes


def placed_words(texts: Texts) -> Placed:
    table, texts = characters.load(), texts.replaced(normalised(texts, every=True))
    firsts = words(texts).offsets
    spans = np.empty((firsts[-1], 2), np.int64)
    _place_words(texts.data, texts.offsets, table, room_for(tracks=True), spans)
    return Placed(texts, spans, firsts)


def word_spans(text: bytes) -> tuple[bytes, Indexes]:
    """As `placed_words`, of one text."""
    placed = placed_words(Texts.of_bytes([text]))
    return placed.texts[0], placed.spans


@kernel
def _finish(state: np.uint64) -> np.uint64:
    state = (state ^ (state >> np.uint64(32))) * _FINAL
    return state ^ (state >> np.uint64(32))


@kernel
def shingle(text: Hashes, out: Hashes) -> int:
    """Hash each window of five words, and return how many. A text with fewer is one window.

    `three` is the state after the last three words. Carrying those along keeps the loop scalar,
    which on Intel cores is twice as fast as their vector multiply.
    """
    one = two = three = four = _START
    for word in text[: SHINGLE_WORDS - 1]:
        four, three = _absorb(three, word), _absorb(two, word)
        two, one = _absorb(one, word), _absorb(_START, word)
    if 0 < len(text) < SHINGLE_WORDS:
        out[0] = _finish((one, two, three, four)[len(text) - 1])
        return 1
    lasts = text[SHINGLE_WORDS - 1 :]
    for at in range(np.uint64(len(lasts))):
        word = lasts[at]
        out[at] = _finish(_absorb(four, word))
        four, three = _absorb(three, word), _absorb(two, word)
        two, one = _absorb(one, word), _absorb(_START, word)
    return len(lasts)


@kernel
def _shingles(hashes: Hashes, starts: Indexes, out: Hashes, ends: Indexes) -> None:
    for index in range(len(starts) - 1):
        text = hashes[starts[index] : starts[index + 1]]
        ends[index + 1] = ends[index] + shingle(text, out[ends[index] :])


def shingles(found: Runs) -> Runs:
    """The shingles of each text in order, repeats included; shingle i starts at word i."""
    out, ends = np.empty(len(found.hashes), np.uint64), np.zeros(len(found) + 1, np.int64)
    _shingles(found.hashes, found.offsets, out, ends)
    return Runs(out[: ends[-1]], ends)
