"""Minimise a summed Huber loss on log values, for many starts or resamples at once."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Residuals = Callable[[Array], Array]
"""From rows of parameters to rows of residuals."""
DELTA = 1e-3
_NUDGE = 1e-6
_STRIDES = (1.0, 3.0)
_MOST_STEPS = 200


def objective(residuals: Array, weights: Array | float = 1.0) -> Array:
    size = np.abs(residuals)
    each = np.where(size <= DELTA, size**2 / 2, DELTA * (size - DELTA / 2))
    return np.asarray(np.nan_to_num((weights * each).sum(-1), nan=np.inf))


def minimise(
    residuals: Residuals, starts: Array, weights: Array, bounds: Array
) -> tuple[Array, Array]:
    """Each row's best parameters and objective, by damped, reweighted Gauss-Newton steps.

    SciPy would solve the rows one at a time. A row ends once several steps in a
    row gain next to nothing, relative to its objective, which is tiny in absolute terms.
    """
    best, size = np.clip(starts, *bounds), starts.shape[1]
    damping, stalled = np.full(len(best), 1e-4), np.zeros(len(best), int)
    with np.errstate(all="ignore"):
        value = objective(residuals(best), weights)
        for _ in range(_MOST_STEPS):
            if not len(rows := np.flatnonzero(stalled < 5)):
                break
            here, before = best[rows], value[rows]
            now = np.nan_to_num(residuals(here))
            slopes = [(residuals(here + _NUDGE * unit) - now) / _NUDGE for unit in np.eye(size)]
            jacobian = np.clip(np.nan_to_num(np.stack(slopes, 1)), -1e6, 1e6)
            weighted = jacobian * (weights[rows] * DELTA / np.maximum(np.abs(now), DELTA))[:, None]
            downhill = -(weighted @ now[..., None])[..., 0]
            free = ~(
                ((here <= bounds[0]) & (downhill < 0)) | ((here >= bounds[1]) & (downhill > 0))
            )
            curvature = weighted @ jacobian.mT * free[:, None] * free[..., None]
            ridge = damping[rows, None, None] * np.eye(size) * (curvature + 1e-6)
            step = np.linalg.solve(curvature + ridge, (downhill * free)[..., None])[..., 0]
            for stride in _STRIDES:
                trial = np.clip(here + stride * step, *bounds)
                found = objective(residuals(trial), weights[rows])
                better = found < value[rows]
                best[rows[better]], value[rows[better]] = trial[better], found[better]
            damping[rows] = np.clip(
                damping[rows] * np.where(value[rows] < before, 0.2, 20), 1e-11, 1e6
            )
            stalled[rows] = np.where(value[rows] < before * (1 - 1e-7), 0, stalled[rows] + 1)
    return best, value


def polished(residuals: Residuals, start: Array, bounds: Array) -> Array:
    """One row taken the last of the way: reweighting closes in on a minimum only linearly."""
    from scipy.optimize import least_squares

    tight = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-14)
    with np.errstate(all="ignore"):
        found = least_squares(
            lambda row: residuals(row[None])[0],
            start,
            "3-point",
            tuple(bounds),
            loss="huber",
            f_scale=DELTA,
            max_nfev=200,
            **tight,
        )
    rows = np.array([start, found.x])
    return np.asarray(rows[objective(residuals(rows)).argmin()])


def bootstrap_weights(count: int, draws: int, seed: int) -> Array:
    """The Bayesian bootstrap: it weights every run, so no draw of a small study is degenerate."""
    return np.random.default_rng(seed).dirichlet(np.ones(count), draws) * count
