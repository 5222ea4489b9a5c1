"""A task's accuracy from the loss: a sigmoid that rises from about chance to a ceiling.

Small runs show only the foot of it, so the fit averages over a grid by likelihood. Its draws are
named as in `_NAMES`. docs/forecasts.md says how the constants were chosen.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dataledger import lazy
from dataledger.model.scaling import AccuracyCurve
from dataledger.scaling.intervals import NORMAL, Band
from dataledger.scaling.solver import Array

with lazy.imports():
    from scipy import stats

LEAST_RUNS = 5
LEAST_LEAD, LEAST_CORRELATION = 0.05, 0.7
"""There is signal if the best three runs so far exceed chance, and accuracy so follows the loss."""
_NAMES = ("accuracy_floor", "accuracy_reach", "accuracy_slope", "accuracy_middle")
_GRID = (np.linspace(0.3, 1, 12), np.geomspace(1, 40, 24), np.linspace(-0.8, 0.6, 141))
_USUAL_SLOPE, _SLOPE_SPREAD, _FLOOR_SPREAD, _UNKNOWN_FLOOR_SPREAD = 5.0, 0.7, 0.04, 0.2
_NEARNESS = 6.7
"""A run counts by its loss over the best one, to minus this power."""
_LEAST_NOISE, _DRAWS = 0.004, 400
_FORM_ERROR = 0.15
"""The deviation that the form adds, as a share of the gain beyond the best fitted run."""


class Solved(NamedTuple):
    draws: dict[str, Array]
    noise: float


def lead_and_correlation(losses: Array, accuracies: Array, chance: float) -> tuple[float, float]:
    lead = float(np.sort(accuracies)[-3:].mean() - chance)
    is_flat = not (np.ptp(accuracies) and np.ptp(losses))
    return lead, 0.0 if is_flat else -float(stats.spearmanr(losses, accuracies).statistic)


def _rise(reach: Array, slope: Array, middle: Array, relative_loss: Array) -> Array:
    """The share of the way from the floor to 1."""
    return np.asarray(reach / (1 + np.exp((slope * (relative_loss - 1 - middle)).clip(max=50))))


def solve(losses: Array, accuracies: Array, chance: float | None) -> Solved:
    """The floor is linear in the rest, so each point of the grid takes its best one."""
    relative = losses / losses.min()
    weights = relative**-_NEARNESS
    runs = weights.sum() ** 2 / np.square(weights).sum()
    weights /= weights.sum()
    reach, slope, middle = (each.reshape(-1, 1) for each in np.meshgrid(*_GRID))
    rise = _rise(reach, slope, middle, relative)
    expected = accuracies.min() if chance is None else chance
    spread = _UNKNOWN_FLOOR_SPREAD if chance is None else _FLOOR_SPREAD

    def misfits(floor: Array | float) -> Array:
        return np.asarray(np.square(floor * (1 - rise) + rise - accuracies) @ weights)

    noise = np.sqrt(misfits(expected).min() * runs / max(runs - 2, 1) + _LEAST_NOISE**2)
    precision = runs / noise**2
    floor = (((1 - rise) * (accuracies - rise)) @ weights * precision + expected / spread**2) / (
        np.square(1 - rise) @ weights * precision + 1 / spread**2
    )
    costs = misfits(floor[:, None]) * precision + ((floor - expected) / spread) ** 2
    costs += (np.log(slope[:, 0] / _USUAL_SLOPE) / _SLOPE_SPREAD) ** 2
    mass = np.exp((costs.min() - costs) / 2).cumsum()
    drawn = np.searchsorted(mass, (np.arange(_DRAWS) + 0.5) / _DRAWS * mass[-1])
    columns = (floor, reach[:, 0], slope[:, 0], middle[:, 0])
    return Solved({n: own[drawn] for n, own in zip(_NAMES, columns, strict=True)}, float(noise))


def accuracy_at(
    curve: AccuracyCurve, draws: Mapping[str, Sequence[float]], losses: Band
) -> tuple[float, float, float]:
    """The accuracy of one real run, and its interval, from its loss with that one's interval."""
    floor, *shape = (np.array(draws[name])[:, None] for name in _NAMES)
    relative = np.r_[np.hstack(losses) / curve.best_loss, 1]
    rise = _rise(shape[0], shape[1], shape[2], relative)
    drawn = floor * (1 - rise) + rise
    middle, highest, lowest, best_fitted = drawn.mean(0)
    deviations = [drawn[:, 0].std(), curve.noise, _FORM_ERROR * max(middle - best_fitted, 0)]
    half = np.hypot(NORMAL * np.linalg.norm(deviations), (highest - lowest) / 2)
    accuracy, low, high = np.clip([middle, middle - half, middle + half], 0, 1).tolist()
    return accuracy, low, high
