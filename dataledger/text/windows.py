"""Windows of consecutive words, and the few minimizers that stand for them.

A window's minimizer is the least hash of its runs of half as many words. Equal windows have equal
minimizers, so a window whose minimizer occurs once in a corpus is not repeated.
"""

import numpy as np

from dataledger.text.kernel import Hashes, Indexes, kernel
from dataledger.text.words import Runs

_BASE = np.uint64(0x9E3779B97F4A7C15)
_MIXER = np.uint64(0xD6E8FEB86659FD93)


@kernel
def _mixed(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> np.uint64(32))) * _MIXER
    return value ^ (value >> np.uint64(29))


@kernel
def _roll(words: Hashes, width: int, out: Hashes) -> None:
    """`out[i]` is the hash of `words[i : i + width]`, wherever those words stand."""
    state, leaving = np.uint64(0), np.uint64(1)
    for at in range(width - 1):
        state, leaving = state * _BASE + _mixed(words[at]), leaving * _BASE
    for first in range(len(words) - width + 1):
        state = state * _BASE + _mixed(words[first + width - 1])
        out[first] = _mixed(state)
        state -= leaving * _mixed(words[first])


@kernel
def _minimize(
    words: Hashes, starts: Indexes, window: int, grams: Hashes, keys: Hashes, runs: Indexes
) -> int:
    """List each stretch of windows whose least run stands at one place, the last of equal ones.

    A row of `runs` is the text, the first window and the number of windows.
    """
    width, found = (window + 1) // 2, 0
    reach = window - width
    for text in range(len(starts) - 1):
        own, least = words[starts[text] : starts[text + 1]], -1
        if len(own) < window:
            continue
        _roll(own, width, grams)
        for first in range(len(own) - window + 1):
            before = least
            if least < first:
                least = first
                for at in range(first + 1, first + reach):
                    least = at if grams[at] <= grams[least] else least
            least = first + reach if grams[first + reach] <= grams[least] else least
            if least != before:
                keys[found], runs[found, 0], runs[found, 1] = grams[least], text, first
                runs[found, 2], found = 0, found + 1
            runs[found - 1, 2] += 1
    return found


def minimizers(words: Runs, window: int) -> tuple[Hashes, Indexes]:
    """Each minimizer, and a row of its text, its first window and its number of windows."""
    keys, runs = np.empty_like(words.hashes), np.empty((len(words.hashes), 3), np.int64)
    grams = np.empty(words.lengths.max(initial=0), np.uint64)
    found = _minimize(words.hashes, words.offsets, window, grams, keys, runs)
    return keys[:found].copy(), runs[:found].copy()


@kernel
def _roll_runs(words: Hashes, firsts: Indexes, counts: Indexes, window: int, out: Hashes) -> None:
    at = 0
    for run in range(len(firsts)):
        _roll(words[firsts[run] : firsts[run] + counts[run] + window - 1], window, out[at:])
        at += counts[run]


def window_hashes(words: Hashes, firsts: Indexes, counts: Indexes, window: int) -> Hashes:
    """Those of the `counts[i]` windows from each word `firsts[i]`, end to end."""
    _roll_runs(words, firsts, counts, window, out := np.empty(counts.sum(), np.uint64))
    return out


@kernel
def _earliest(
    hashes: Hashes, order: Indexes, ranks: Hashes, firsts: Indexes, sizes: Indexes
) -> None:
    """Fill `firsts` and `sizes` for `earliest`, given the `order` that sorts the hashes."""
    start = 0
    while start < len(order):
        best, end = order[start], start + 1
        while end < len(order) and hashes[order[end]] == hashes[best]:
            column = 0
            while column < ranks.shape[1] - 1 and ranks[order[end], column] == ranks[best, column]:
                column += 1
            best = order[end] if ranks[order[end], column] < ranks[best, column] else best
            end += 1
        for at in range(start, end):
            firsts[order[at]], sizes[order[at]] = best, end - start
        start = end


def earliest(hashes: Hashes, ranks: Hashes) -> tuple[Indexes, Indexes]:
    """For each row, the one with its hash and the least row of `ranks`, and how many have it."""
    firsts, sizes = np.empty((2, len(hashes)), np.int64)
    _earliest(hashes, np.argsort(hashes), ranks, firsts, sizes)
    return firsts, sizes


def covered(starts: Indexes, window: int) -> Indexes:
    """Rows of the first word and the end of each passage that windows at sorted `starts` cover."""
    breaks = np.flatnonzero(np.diff(starts) > window)
    return np.column_stack(
        [starts[np.append(0, breaks + 1)], starts[np.append(breaks, -1)] + window]
    )
