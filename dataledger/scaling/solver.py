"""Minimise a robust loss on log values, for many starts or resamples at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dataledger import lazy

with lazy.imports():
    from scipy import optimize


Array = NDArray[np.float64]
Residuals = Callable[[Array], Array]
"""From rows of parameters to rows of residuals."""
DELTA = 1e-3
_NUDGE = 1e-6
_STRIDES = np.array([[1.0], [3.0]])


class Penalty(NamedTuple):
    """What a residual costs, and the cost's slope over the residual, by which steps reweight it.

    The rest says how closely a minimum is sought.
    """

    cost: Callable[[Array], Array]
    pull: Callable[[Array], Array]
    least_gain: float = 1e-7
    most_steps: int = 200


def _huber(residuals: Array) -> Array:
    size = np.abs(residuals)
    return np.where(size <= DELTA, size**2 / 2, DELTA * (size - DELTA / 2))


HUBER = Penalty(_huber, lambda residuals: DELTA / np.maximum(np.abs(residuals), DELTA))


def objective(residuals: Array, weights: Array | float = 1.0, penalty: Penalty = HUBER) -> Array:
    return np.asarray(np.fmin((weights * penalty.cost(residuals)).sum(-1), np.inf))


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def minimise(
    residuals: Residuals, starts: Array, weights: Array, bounds: Array, penalty: Penalty = HUBER
) -> tuple[Array, Array]:
    """Each row's best parameters and objective, by damped, reweighted Gauss-Newton steps.

    SciPy would solve the rows one at a time. A row ends once several steps in a row gain next to
    nothing, relative to its objective, which is tiny in absolute terms. Columns of `starts` beyond
    those of `bounds` reach `residuals` as they are.
    """
    best, size = starts.astype(float), bounds.shape[1]
    best[:, :size] = best[:, :size].clip(*bounds)
    nudges = _NUDGE * np.eye(size + 1, size, -1)
    damping, stalled = np.full(len(best), 1e-4), np.zeros(len(best), int)

    def around(rows: NDArray[np.intp], places: Array) -> tuple[Array, Array]:
        """The rows with each of some parameters in place of their own, and the residuals there."""
        tried = np.repeat(best[rows, None], places.shape[1], 1)
        tried[..., :size] = places
        return tried, residuals(tried.reshape(-1, best.shape[1])).reshape(*places.shape[:2], -1)

    with np.errstate(all="ignore"):
        value = objective(residuals(best), weights, penalty)
        for _ in range(penalty.most_steps):
            if not len(rows := np.flatnonzero(stalled < 5)):
                break
            here, before = best[rows, :size], value[rows]
            _, nudged = around(rows, here[:, None] + nudges)
            now = _finite(nudged[:, 0])
            jacobian = _finite((nudged[:, 1:] - now[:, None]) / _NUDGE).clip(-1e6, 1e6)
            weighted = jacobian * (weights[rows] * penalty.pull(now))[:, None]
            downhill = -(weighted @ now[..., None])[..., 0]
            free = ~(
                ((here <= bounds[0]) & (downhill < 0)) | ((here >= bounds[1]) & (downhill > 0))
            )
            curvature = weighted @ jacobian.mT * free[:, None] * free[..., None]
            ridge = damping[rows, None, None] * np.eye(size) * (curvature + 1e-6)
            step = np.linalg.solve(curvature + ridge, (downhill * free)[..., None]).mT
            tried, found = around(rows, (here[:, None] + _STRIDES * step).clip(*bounds))
            costs = objective(found, weights[rows, None], penalty)
            better = costs.min(1) < before
            best[rows[better]] = tried[better, costs.argmin(1)[better]]
            value[rows] = np.minimum(costs.min(1), before)
            damping[rows] = (damping[rows] * np.where(better, 0.2, 20)).clip(1e-11, 1e6)
            gained = value[rows] < before * (1 - penalty.least_gain)
            stalled[rows] = np.where(gained, 0, stalled[rows] + 1)
    return best, value


def polished(residuals: Residuals, start: Array, bounds: Array) -> Array:
    """One row taken the last of the way: reweighting closes in on a minimum only linearly."""
    tight = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-14)
    with np.errstate(all="ignore"):
        found = optimize.least_squares(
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
