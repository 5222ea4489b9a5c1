"""A curve of any length as a few points that keep each of its spikes and show each of its gaps."""

from typing import NamedTuple

import numpy as np

from dataledger.text.kernel import Floats, Indexes

_GAP = 10
"""Steps this many times farther apart than those on either side have a gap between them."""


class Thinned(NamedTuple):
    """`values` is NaN where the line breaks. The last three are by stretch of the raw curve."""

    steps: Floats
    values: Floats
    not_finite: Floats
    mean_steps: Floats
    means: Floats
    points: Indexes


def _first_of_each(places: Indexes, width: int) -> Indexes:
    return places[np.diff(places // width, prepend=-1) > 0]


def _before_gaps(steps: Indexes) -> Indexes:
    apart = np.diff(steps)
    inner = np.flatnonzero(apart[1:-1] > _GAP * apart.min(initial=1 << 40)) + 1
    return np.asarray(inner[apart[inner] > _GAP * np.maximum(apart[inner - 1], apart[inner + 1])])


def thinned(steps: Indexes, values: Floats, stretches: int) -> Thinned:
    """Of each of so many stretches: its least and its greatest value, and its first break.

    There is a step or more, and they are in order.
    """
    width = -(-len(steps) // stretches)
    starts, is_finite = np.arange(0, len(steps), width), np.isfinite(values)
    broken = _first_of_each(np.flatnonzero(~is_finite), width)
    gaps = _first_of_each(_before_gaps(steps), width)
    padded = np.empty(len(starts) * width)
    chosen = [np.array([0, len(steps) - 1]), broken, gaps, gaps + 1]
    for worst, best_of in ((np.inf, np.argmin), (-np.inf, np.argmax)):
        padded[: len(values)], padded[len(values) :] = values, worst
        padded[: len(values)][~is_finite] = worst
        chosen.append(starts + best_of(padded.reshape(-1, width), axis=1))
    kept = np.unique(np.concatenate(chosen))
    breaks = kept.searchsorted(gaps) + 1
    points = np.add.reduceat(is_finite, starts, dtype=np.int64)
    sums = np.add.reduceat(np.where(is_finite, values, 0), starts)
    return Thinned(
        steps=np.insert(steps[kept].astype(float), breaks, steps[gaps]),
        values=np.insert(np.where(is_finite[kept], values[kept], np.nan), breaks, np.nan),
        not_finite=steps[broken].astype(float),
        mean_steps=steps[np.minimum(starts + width // 2, len(steps) - 1)].astype(float),
        means=np.where(points > 0, sums / np.maximum(points, 1), np.nan),
        points=points,
    )
