"""Fold text as words are compared: by NFKC and case, with all that is no letter as a break.

A table folds each character alone. Only lines in which characters may join go to the library.
"""

import itertools
from typing import NamedTuple

import numpy as np
import unicodedata2

from dataledger.text import characters, vectors
from dataledger.text.batch import Texts
from dataledger.text.characters import (
    ALONE,
    ALWAYS,
    AS_LETTER,
    AS_MARK,
    EXPANDS,
    JOINS,
    LETTER,
    ORDER,
    TAKES_SHIFT,
    VALUE_SHIFT,
    Table,
)
from dataledger.text.kernel import Bytes, Codes, Hashes, Indexes, kernel
from dataledger.text.utf8 import decoded, point_before
from dataledger.text.vectors import BLOCK

_ONE, _AT_ONCE = np.uint64(1), 32
_PLACES = np.arange(_AT_ONCE, dtype=np.uint32)
STRETCH = 2048
"""So many characters are folded, and then hashed while they are in the nearest cache."""
_MOST_FOLDED = 3 * 18
"""A character folds to at most 18, and each of those may stand between two breaks."""


class Room(NamedTuple):
    """Arrays to work in.

    Where places are tracked, `folded[i]` came from the bytes `starts[i]` to `ends[i]`. Otherwise
    those two are empty.
    """

    folded: Codes
    states: Hashes
    starts: Codes
    ends: Codes


@kernel
def _joins(text: Bytes, start: np.uint64, point: np.uint64, table: Table) -> bool:
    """Whether NFKC may change the character at `start` together with the one before it."""
    before = point_before(text, start) if start else np.uint64(0)
    own, last = np.int64(table.bonds[point]), np.int64(table.bonds[before])
    composes = own & last >> TAKES_SHIFT & (AS_LETTER | AS_MARK | ALWAYS)
    return bool(composes or 0 < own & ORDER < last & ORDER)


@kernel
def _fold_ascii(text: Bytes, at: np.uint64, room: Room, size: np.uint64) -> np.uint64:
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


@kernel
def fold(text: Bytes, start: int, table: Table, room: Room) -> tuple[int, int]:
    """Fill `room.folded` with the characters from `start`, and 0 for each break between words.

    The text must be `normalised`. Returns the place that was reached and the number written.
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
        point, at = decoded(text, first)
        entry = np.int64(entries[point])
        if entry & (LETTER | ALONE | EXPANDS) == LETTER and not tracks:
            folded[size], size = entry >> VALUE_SHIFT, size + _ONE
            continue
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


@kernel
def _may_begin_joining(text: Bytes, first: int) -> np.uint64:
    """A bit for each byte of a block that could be the first of a JOINS character.

    The first bytes of Latin, of common Cyrillic, of Han and of most Hangul never are.
    """
    lead = vectors.load(text, first, BLOCK)
    is_cyrillic, is_han, is_hangul = lead - 0xD0 < 2, lead - 0xE4 < 6, lead - 0xEB < 3
    return vectors.bits((lead >= 0xCC) & ~(is_cyrillic | is_han | is_hangul))


@kernel
def _joining_lines(text: Bytes, table: Table, every: bool, bounds: Codes) -> int:
    """Write where each run of lines that NFKC may join starts and ends; return how many bounds.

    With `every`, those are all the lines that have a JOINS character.
    """
    found, line, end = 0, 0, 0
    for first in range(0, len(text), BLOCK):
        leads = _may_begin_joining(text, first)
        while leads:
            at, leads = np.uint64(first) + vectors.lowest_bit(leads), leads & leads - _ONE
            point = decoded(text, at)[0]
            if np.int64(at) < end or not table.entries[point] & JOINS:
                continue
            if every or _joins(text, at, point, table):
                line = end = np.int64(at).item()
                while line and text[line - 1] != 10:
                    line -= 1
                while end < len(text) and text[end] != 10:
                    end += 1
                if not found or np.int64(bounds[found - 1]) + 2 < line:
                    bounds[found], found = line, found + 2
                bounds[found - 1] = end
    return found


@kernel
def _all_joining_lines(
    data: Bytes, starts: Indexes, table: Table, every: bool, bounds: Codes, ends: Indexes
) -> None:
    """The bounds of text i are those from `ends[i]` to `ends[i + 1]`."""
    for index in range(len(starts) - 1):
        text, first = data[starts[index] : starts[index + 1]], ends[index]
        ends[index + 1] = first + _joining_lines(text, table, every, bounds[first:])


def room_for(tracks: bool) -> Room:
    starts, ends = np.empty((2, STRETCH * tracks), np.uint32)
    return Room(np.empty(STRETCH, np.uint32), np.empty(STRETCH, np.uint64), starts, ends)


def _with_nfkc(text: bytes, bounds: list[int]) -> bytes:
    pieces = [text[start:end] for start, end in itertools.pairwise([0, *bounds, len(text)])]
    pieces[1::2] = [unicodedata2.normalize("NFKC", each.decode()).encode() for each in pieces[1::2]]
    return b"".join(pieces)


def normalised(texts: Texts, every: bool) -> dict[int, bytes]:
    """By row, each text that has lines which the table cannot fold alone, with NFKC on those.

    With `every`, it is applied to all the lines that have a JOINS character.
    """
    bounds = np.empty(texts.offsets[-1] - texts.offsets[0], np.uint32)
    ends = np.zeros_like(texts.offsets)
    _all_joining_lines(texts.data, texts.offsets, characters.load(), every, bounds, ends)
    return {
        row: _with_nfkc(texts[row], bounds[ends[row] : ends[row + 1]].tolist())
        for row in np.flatnonzero(np.diff(ends)).tolist()
    }
