"""Hashes of windows of token ids. A sample keeps those below a bound, so content alone decides."""

import numpy as np
from numpy.typing import NDArray

from dataledger.text.kernel import Hashes, Indexes

WINDOW = 16
EVERYTHING = 2**64 - 1
"""The bound that keeps every window."""
_FIRST, _OFFSET = np.uint64(0x9E3779B97F4A7C15), np.uint64(0x243F6A8885A308D3)
_FACTORS = {
    1: np.uint64(0xD6E8FEB86659FD93),
    2: np.uint64(0xBF58476D1CE4E5BB),
    4: np.uint64(0x94D049BB133111EB),
    8: np.uint64(0xC2B2AE3D27D4EB53),
}


def window_hashes(ids: NDArray[np.integer]) -> Hashes:
    """The hash of the window that starts at each place. Each pass doubles the windows' length."""
    hashes = ids.astype(np.uint64)
    hashes *= _FIRST
    hashes += _OFFSET
    for length, factor in _FACTORS.items():
        longer = hashes[:-length] * factor
        longer += hashes[length:]
        hashes = longer
    return hashes


def distinct_count(hashes: Hashes) -> int:
    return int(np.count_nonzero(np.diff(np.sort(hashes)))) + (len(hashes) > 0)


def places_in(known: Hashes, hashes: Hashes) -> Indexes:
    """Each hash's place among the sorted `known` ones, or -1."""
    if not len(known):
        return np.full(len(hashes), -1)
    known, places = np.ascontiguousarray(known), np.empty(len(hashes), np.int64)
    order = hashes.argsort()  # A search in order stays within the processor's cache.
    places[order] = np.minimum(known.searchsorted(hashes[order]), len(known) - 1)
    return np.where(known[places] == hashes, places, -1)


class _Sieve:
    """Marks the slots of some hashes. A slot is so many `bits` of a hash, above the `shift`."""

    def __init__(self, hashes: Hashes, bits: int, shift: int) -> None:
        self._is_marked, self._shift = np.zeros(1 << bits, bool), np.uint64(shift)
        self._is_marked[self._slots(hashes)] = True

    def _slots(self, hashes: Hashes) -> Indexes:
        slots = hashes >> self._shift
        slots &= np.uint64(len(self._is_marked) - 1)
        return slots.view(np.int64)

    def passed(self, hashes: Hashes) -> Indexes:
        return np.flatnonzero(self._is_marked.take(self._slots(hashes)))


class WatchList:
    """Windows that are kept whatever the bound, since their split or their part is small.

    Most others lie above them all. Where they do not, a sieve that fits in the cache comes first.
    """

    def __init__(self, hashes: Hashes) -> None:
        self.hashes = np.sort(hashes)
        self._coarse, self._fine = _Sieve(hashes, 18, 4), _Sieve(hashes, 22, 22)

    def holds(self, hashes: Hashes) -> NDArray[np.bool_]:
        top, is_held = self.hashes[-1:].sum(), np.zeros(len(hashes), bool)
        is_low = top < EVERYTHING // 10
        suspects = np.flatnonzero(hashes <= top) if is_low else self._coarse.passed(hashes)
        suspects = suspects[self._fine.passed(hashes[suspects])]
        is_held[suspects] = places_in(self.hashes, hashes[suspects]) >= 0
        return is_held
