"""Hashes of windows of token ids. A sample keeps those below a bound, so content alone decides."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger.text.kernel import Codes, Flags, Hashes, Indexes

WINDOW = 16
EVERYTHING = 2**64 - 1
"""The bound that keeps every window."""
_SIEVE_SLOTS = 1 << 20
_FIRST = np.uint32(0x9E3779B1)
_FACTORS = {1: 0x85EBCA77, 2: 0xC2B2AE3D, 4: 0x27D4EB2F, 8: 0x165667B1}
_OFFSETS, _HALF = np.arange(WINDOW)[:, None], np.uint64(32)
_WEIGHTS = np.cumprod(np.full(WINDOW, 0xD6E8FEB86659FD93, np.uint64))


def _leading_halves(ids: NDArray[np.integer], room: Codes | None) -> Codes:
    """The first 32 bits of each window's hash. Each pass doubles the windows' length."""
    hashes, spare = np.empty((2, len(ids)), np.uint32) if room is None else room[:, : len(ids)]
    np.multiply(ids, _FIRST, hashes, dtype=np.uint32, casting="unsafe")
    for length, factor in _FACTORS.items():
        longer = np.multiply(hashes[:-length], factor, spare[: max(len(hashes) - length, 0)])
        longer += hashes[length:]
        hashes, spare = longer, hashes
    return np.asarray(hashes)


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


class WatchList:
    """Windows that are kept whatever the bound, since their split or their part is small."""

    def __init__(self, hashes: Hashes) -> None:
        self.hashes = np.sort(hashes)
        leading = (self.hashes >> _HALF).astype(np.uint32)
        self.top = int(leading.max(initial=0))
        self._sieve = np.zeros(_SIEVE_SLOTS, bool)
        self._sieve[leading % _SIEVE_SLOTS] = True

    def may_hold(self, leading: Codes) -> Flags:
        return self._sieve.take(leading & (_SIEVE_SLOTS - 1))

    def holds(self, hashes: Hashes) -> Flags:
        return places_in(self.hashes, hashes) >= 0


class Chosen(NamedTuple):
    """Where some windows start, their hashes, and their ids: a column for each."""

    places: Indexes
    hashes: Hashes
    is_listed: Flags
    ids: NDArray[np.integer]


def chosen(
    ids: NDArray[np.integer],
    bound: int = EVERYTHING,
    watched: WatchList | None = None,
    room: Codes | None = None,
) -> Chosen:
    """The windows that lie below the bound or are watched. `room` has two rows to work in.

    Half a hash, which the processor makes several at once, rules out nearly all the others.
    """
    leading, top = _leading_halves(ids, room), bound >> 32
    places = np.flatnonzero(leading <= max(top, watched.top if watched else 0))
    if watched:
        low = leading[places]
        places = places[(low <= top) | watched.may_hold(low)]
    own = ids.take(places + _OFFSETS)
    hashes: Hashes = leading[places].astype(np.uint64) << _HALF
    hashes |= _WEIGHTS @ own.astype(np.uint64) >> _HALF
    is_listed = watched.holds(hashes) if watched else np.zeros(len(hashes), bool)
    is_kept = (hashes < np.uint64(bound)) | is_listed
    return Chosen(places[is_kept], hashes[is_kept], is_listed[is_kept], own.compress(is_kept, 1))
