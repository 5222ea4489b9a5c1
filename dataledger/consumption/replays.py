"""Whether a run came back to its data before it had read it through.

The sightings are cut into stretches in which hardly a window repeats. In a sound run each is a
whole pass. Windows that are lost at the ends of rows make no repeat, so they make no false cut.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from dataledger.consumption.attempts import Trained
from dataledger.consumption.estimates import Read, Sightings
from dataledger.text.kernel import Indexes

LEAST_SIGHTINGS = 50
_LEAST_REPEATS, _MOST_STRETCHES = 5, 64
_AT_FIRST, _LATER = 0.001, 0.05
"""The share of repeats that ends a stretch. Between passes a sampler may repeat a few rows."""
_WHOLE = 0.85


class Replay(NamedTuple):
    """It began at `time`. `is_between_ranks` if no rank came back to what it had read itself."""

    time: int
    is_between_ranks: bool
    follows_resume: bool


class _Stretch(NamedTuple):
    """Places among the sightings. Its repeats begin at `onset`."""

    start: int
    onset: int
    end: int


def _previous(*keys: Indexes) -> Indexes:
    """For each sighting, the place of the last one that has the same keys, or -1."""
    order, previous = np.lexsort(keys), np.full(len(keys[0]), -1)
    is_same = np.logical_and.reduce([key[order][1:] == key[order][:-1] for key in keys])
    previous[order[1:][is_same]] = order[:-1][is_same]
    return previous


def _stretches(seen: Sightings, previous: Indexes, share: float) -> Iterator[_Stretch]:
    """Those that a repeat ends, each with all of its last batch. Merged sightings have no order."""
    known = np.append(seen.hits["count"] > 1, True).argmax()
    start = 0
    while start < known:
        repeats = start + np.flatnonzero(previous[start:known] >= start)
        counts = np.arange(1, len(repeats) + 1)
        enough = np.flatnonzero(counts >= np.maximum(share * (repeats - start), _LEAST_REPEATS))
        if not len(enough):
            return
        end = int(seen.times.searchsorted(seen.times[repeats[enough[0]]], "right"))
        # A few stray repeats may come long before those that end the stretch.
        onset = repeats[np.argmax((repeats - 20 * counts)[: enough[0] + 1])]
        yield _Stretch(start, int(onset if start else repeats[0]), end)
        start = end


def _is_between_ranks(trained: Trained, seen: Sightings, start: int, a_pass: float) -> bool:
    within = seen.only(np.arange(start, min(start + int(a_pass), len(seen.times))))
    hashes = within.hits["hash"].view(np.int64)
    earlier = _previous(hashes)
    is_across_resume = (earlier >= 0) & (within.attempts[earlier] != within.attempts)
    own = ((_previous(hashes, within.streams) >= 0) | is_across_resume).sum()
    ranks = max(len(each.streams) for each in trained.attempts)
    return bool(ranks > 1 and own < 0.2 * (earlier >= 0).sum() / ranks)


def _resume_before(
    trained: Trained, seen: Sightings, stretch: _Stretch, a_pass: float
) -> int | None:
    """The time of a resume that the repeats follow closely.

    A later stretch starts a little into its pass, so the first repeats of that pass do not show.
    """
    lag = 2 * _LATER * a_pass if stretch.start else 0
    earliest = seen.times[max(stretch.onset - int(lag) - 4 * _LEAST_REPEATS, stretch.start)]
    resumes = trained.starts[1:-1]
    close = resumes[(resumes >= earliest) & (resumes <= seen.times[stretch.onset])]
    return int(close[-1]) if len(close) else None


def replay_of(trained: Trained, read: Read, readable: float) -> Replay | None:
    """The first stretch that is too short for a pass. `readable` is the part's D."""
    seen = read.sightings
    a_token = seen.hits["count"].sum() / read.tokens
    previous = _previous(seen.hits["hash"].view(np.int64))
    stretches = list(islice(_stretches(seen, previous, _LATER), _MOST_STRETCHES))
    a_pass = read.unique_tokens * a_token
    slack = 2 * len(seen.times) / trained.starts[-1] + 3 * np.sqrt(a_pass)
    for stretch in (*islice(_stretches(seen, previous, _AT_FIRST), 1), *stretches):
        length = (stretch.end - stretch.start if stretch.start else stretch.onset) + slack
        if length < _WHOLE * max(a_pass, readable * a_token):
            resume = _resume_before(trained, seen, stretch, a_pass)
            reach = max(a_pass, stretch.end - stretch.start)
            is_between_ranks = _is_between_ranks(trained, seen, stretch.start, reach)
            return Replay(resume or int(seen.times[stretch.onset]), is_between_ranks, bool(resume))
    return None
