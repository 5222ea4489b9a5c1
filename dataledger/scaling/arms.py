"""Fit the arms of an ablation together, and find the compute that each saves.

Each arm has its own E, A and B in Chinchilla's form, and all share the exponents. Arms are compared
at their best ratios of tokens to parameters, within the ratios that the runs tried.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dataledger.errors import LedgerError
from dataledger.scaling import solver
from dataledger.scaling.forms import additive, repeated
from dataledger.scaling.forms.form import Centre, Constants
from dataledger.scaling.laws import PUBLISHED
from dataledger.scaling.loss_fits import Points, centre_of
from dataledger.scaling.solver import Array

MOST_MULTIPLIER = 1000
_REPEATS = PUBLISHED["muennighoff"].constants
_USUAL_TERMS, _USUAL_EXPONENT = np.array([-0.7, -1.4, -1.4]), 0.3
_TERM_SPREAD, _EXPONENT_SPREAD, _UNTYING_SPREAD, _ARM_SPREAD = 1.5, 0.7, 0.3, 0.5
"""Of weak priors, in logs. They settle what a small design cannot, and each draw moves them."""
_FIRST_NOISE, _LEAST_NOISE, _HUBER = 0.01, 1e-5, 2.0
_DEPENDENCE = 1.15
"""Runs' errors are not independent, so the noise is taken to be this many times what is seen."""
_PENALTY = solver.Penalty(
    lambda errors: _HUBER**2 * (np.hypot(1, errors / _HUBER) - 1),
    lambda errors: 1 / np.hypot(1, errors / _HUBER),
    least_gain=1e-3,
    most_steps=60,
)
_FROM_NEARBY = _PENALTY._replace(least_gain=1e-2, most_steps=15)
_RATIOS, _BUDGETS = 48, 140


@dataclass(frozen=True)
class JointFit:
    """Each constant of each of the `arms` has the estimate first, and then the draws.

    Arm 0 is the baseline. `ratios` and `flops` are the least and the most that the runs tried,
    the latter in every arm.
    """

    arms: list[dict[str, Array]]
    scatter: float
    ratios: tuple[float, float]
    flops: tuple[float, float]

    def _frontier(self, arm: int, flops: Array) -> Array:
        """The least loss by draw and budget."""
        c = {name: values[:, None] for name, values in self.arms[arm].items()}
        alpha, beta = c["alpha"], c["beta"]
        best = (alpha * c["A"] / (beta * c["B"]) * (flops / 6) ** beta) ** (1 / (alpha + beta))
        params = best.clip(*(np.sqrt(flops / 6 / ratio) for ratio in reversed(self.ratios)))
        return np.asarray(additive.loss(c, params, flops / 6 / params, None))

    def multipliers(self, arm: int, flops: float) -> Array:
        """The baseline's compute over the arm's at equal loss; their geometric mean is `flops`."""
        reach = math.log(MOST_MULTIPLIER)
        low, high = (np.full((len(self.arms[0]["E"]), 1), end) for end in (-reach, reach))
        for _ in range(26):
            half = (low + high) / 4
            ahead = self._frontier(arm, flops / np.exp(half)) < self._frontier(
                0, flops * np.exp(half)
            )
            low, high = np.where(ahead, 2 * half, low), np.where(ahead, high, 2 * half)
        return np.asarray(np.exp((low + high)[:, 0] / 2))

    def _limited(self, flops: Array, unique: float, worth: Array) -> tuple[Array, Array]:
        """By draw and budget, the least loss on `unique` tokens of some `worth`, and its epochs."""
        c = _REPEATS | {name: values[:, None, None] for name, values in self.arms[0].items()}
        ratios = np.geomspace(self.ratios[0], 30 * self.ratios[1], _RATIOS)
        tokens, worth = np.sqrt(flops[:, None] / 6 * ratios), worth[:, None, None]
        losses = repeated.loss(c, tokens / ratios, tokens * worth, unique * worth)
        return losses.min(2), tokens[np.arange(len(flops)), losses.argmin(2)] / unique

    def crossings(
        self, multipliers: Array, unique: float, baseline: float
    ) -> tuple[Array, float, float]:
        """By draw, the budget where the lead changes sides, or infinity; and both epochs there.

        An arm's token counts as `multipliers` of the baseline's, and repeats are worth less as
        Muennighoff et al. found.
        """
        flops = 6 * min(unique, baseline) ** 2 / self.ratios[1] * np.geomspace(0.01, 1e8, _BUDGETS)
        own, epochs = self._limited(flops, unique, multipliers)
        other, other_epochs = self._limited(flops, baseline, np.ones_like(multipliers))
        turned = (own < other) != (multipliers > 1)[:, None]
        turned = np.logical_and.accumulate(turned[:, ::-1], 1)[:, ::-1]
        first = turned.argmax(1)
        found = np.where(turned[:, -1], flops[first], np.inf)
        return found, float(epochs[0, first[0]]), float(other_epochs[0, first[0]])


def _constants(p: Array, arm: NDArray[np.int64] | int, centre: Centre) -> Constants:
    """`p` has by row the logs of the exponents, and then of each arm's terms at the centre."""
    alpha, beta = np.exp(p[:, :1]), np.exp(p[:, 1:2])
    e, a, b = (centre.loss * np.exp(p[:, 2 + term + 3 * np.atleast_1d(arm)]) for term in range(3))
    return {
        "E": e,
        "A": a * centre.params**alpha,
        "B": b * centre.tokens**beta,
        "alpha": alpha,
        "beta": beta,
    }


def _priors(p: Array) -> Array:
    terms = p[:, 2:].reshape(len(p), -1, 3)
    mean = terms.mean(1, keepdims=True)
    return np.hstack(
        [
            (p[:, :2].mean(1, keepdims=True) - math.log(_USUAL_EXPONENT)) / _EXPONENT_SPREAD,
            (p[:, :1] - p[:, 1:2]) / _UNTYING_SPREAD,
            (mean[:, 0] - _USUAL_TERMS) / _TERM_SPREAD,
            (terms - mean).reshape(len(p), -1) / _ARM_SPREAD,
        ]
    )


def _freedom(residuals: Callable[[Array], Array], best: Array, runs: int) -> float:
    """The runs, less the parameters that they and not the priors decide."""
    nudged = residuals(best + 1e-6 * np.eye(len(best) + 1, len(best), -1))
    basis, _ = np.linalg.qr((nudged[1:] - nudged[0]).T)
    return float(runs - np.square(basis[:runs]).sum())


def fit_arms(points: Points, arms: NDArray[np.int64], draws: int, seed: int) -> JointFit:
    """Each draw fits losses that are simulated from the estimate, with noise as Student's t."""
    count, runs, centre = int(arms.max()) + 1, len(arms), centre_of(points)
    size, random = 2 + 3 * count, np.random.default_rng(seed)
    tokens = repeated.worth(
        np.minimum(points.unique, points.tokens), points.tokens, _REPEATS["R_D"]
    )
    bounds = np.array([*[(math.log(0.02), math.log(2))] * 2, *[(-9, 2)] * (3 * count)]).T

    def log_losses(p: Array) -> Array:
        return np.asarray(
            np.log(additive.loss(_constants(p, arms, centre), points.params, tokens, None))
        )

    def residuals(p: Array, noise: float) -> Array:
        return np.hstack([(log_losses(p) - np.log(points.loss)) / noise, _priors(p)])

    def solved(
        starts: Array, noise: float, shifts: Array, penalty: solver.Penalty
    ) -> tuple[Array, Array]:
        """Row i minimises its residuals less `shifts[i]`."""
        found, costs = solver.minimise(
            lambda rows: residuals(rows[:, :size], noise) - shifts[rows[:, size].astype(int)],
            np.c_[starts, np.arange(len(starts))],
            np.ones((len(starts), 1)),
            bounds,
            penalty,
        )
        return found[:, :size], costs

    starts = np.array(
        [
            [*np.log([power] * 2), *terms * count]
            for power, terms in ((0.15, [-1.5, -0.9, -0.9]), (0.35, [-0.4, -1.8, -1.8]))
        ]
    )
    noise, freedom = _FIRST_NOISE, 0.0
    for _ in range(3):
        found, costs = solved(starts, noise, np.zeros((len(starts), 1)), _PENALTY)
        starts = found[[costs.argmin()]]
        freedom = _freedom(partial(residuals, noise=noise), starts[0], runs)
        if freedom < 2:
            raise LedgerError(f"{runs} runs are too few to tell {count} arms from noise. Add some.")
        errors = np.abs(log_losses(starts)[0] - np.log(points.loss))
        errors = errors.clip(0, 5 * np.quantile(errors, 0.75))
        noise = max(math.sqrt(np.square(errors).sum() / freedom), _LEAST_NOISE)
    seen = residuals(starts, noise)
    shifts = random.normal(size=(draws, seen.shape[1]))
    shifts[:, :runs] *= _DEPENDENCE * np.sqrt(freedom / random.chisquare(freedom, (draws, 1)))
    varied, _ = solved(starts.repeat(draws, 0), noise, seen + shifts, _FROM_NEARBY)
    every = np.vstack([starts, varied])
    ratios = points.tokens / points.params
    return JointFit(
        [{k: v[:, 0] for k, v in _constants(every, arm, centre).items()} for arm in range(count)],
        noise,
        (ratios.min(), ratios.max()),
        (
            max(points.flops[arms == arm].min() for arm in range(count)),
            min(points.flops[arms == arm].max() for arm in range(count)),
        ),
    )
