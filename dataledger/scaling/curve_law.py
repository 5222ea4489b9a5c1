"""Forecast the rest of a loss curve from its start and its learning rates.

The loss is L0 + A·progress^-alpha - B·annealing, after Luo et al. 2025 (arXiv 2503.12811). The
start of a curve cannot tell B, so the fit is Bayesian. Finished runs then correct it by what the
same forecast would have missed of theirs. docs/forecasts.md says how the constants were chosen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dataledger.scaling.intervals import NORMAL, Band
from dataledger.scaling.schedules import Rates
from dataledger.scaling.solver import Array

LEAST_POINTS, MOST_PEERS = 3, 12
_BINS, _PEER_POINTS, _KNOTS = 12, 4, 1000
_RATE_POWER = 2 / 3
"""Progress, and the noise that a cooldown removes, grow with the learning rate to this power."""
_RELAXATION = 0.02
_EXPONENTS, _USUAL_EXPONENT, _EXPONENT_SPREAD = np.geomspace(0.1, 2, 41), 0.5, 0.17
_USUAL_GAIN = 0.056
"""The share of the loss that a full cooldown takes off, at the usual heat."""
_MOST_ADAM_RATE = 0.01
"""A higher rate is in another optimiser's units, and says nothing of the heat."""
_MISFIT = 0.001
_TREND_ERROR, _GAIN_ERROR, _UNTOLD_GAIN_ERROR = 0.003, 0.008, 0.012
_PRIOR_MISSES = 10
"""Those sizes count as so many misses, beside the peers' own, in the interval's width."""
_SHARED, _ALIKE = 0.5, 0.35
"""The shares of those errors' variance that all runs have in common, and that alike ones do."""


def heat_of(
    peak_rate: float | None, params: float | None, batch_tokens: float | None
) -> float | None:
    """How noisy training is, where 1 is usual. The noisier it is, the more a cooldown gains."""
    if not (peak_rate and params and batch_tokens) or peak_rate > _MOST_ADAM_RATE:
        return None
    return float(peak_rate / 7e-4 * (params / 1e8) ** (2 / 3) / (batch_tokens / 2.5e5))


@dataclass(frozen=True)
class Training:
    """A run's finite losses by step, and its rates up to its last planned step."""

    steps: Array
    losses: Array
    rates: Rates
    heat: float | None

    def until(self, share: float) -> "Training":
        seen = self.steps <= share * self.rates.last_step
        return replace(self, steps=self.steps[seen], losses=self.losses[seen])

    @property
    def share_done(self) -> float:
        return float(self.steps[-1] / self.rates.last_step)

    @property
    def can_be_fitted(self) -> bool:
        return bool((self.steps >= self.rates.warmup_steps).sum() >= LEAST_POINTS)


def _progress_and_annealing(rates: Rates, steps: Array) -> tuple[Array, Array]:
    """By each step: the summed rate, and the share of a full cooldown's gain that has come."""
    knots = np.union1d(np.linspace(0, rates.last_step, _KNOTS), [rates.warmup_steps, *steps])
    relative = rates.at(knots) / rates.peak
    paces = relative**_RATE_POWER
    sums = np.r_[0, (np.diff(knots) * (paces[1:] + paces[:-1]) / 2).cumsum()]
    progress = np.interp(steps, knots, sums)
    since_drop = (progress[:, None] - (sums[1:] + sums[:-1]) / 2).clip(0)
    speeds = _RELAXATION * np.maximum(relative[1:], 1e-3) ** -0.65
    drops = -np.diff(paces) * (knots[1:] > rates.warmup_steps)
    return progress, (1 - (1 + speeds * since_drop) ** -0.6) @ drops


class _Recent(NamedTuple):
    """The later half of a curve as a few medians. The noises are relative deviations."""

    steps: Array
    losses: Array
    point_noise: float
    median_noise: float


def _recent(run: Training) -> _Recent:
    first = max(run.steps[-1] / 2, run.rates.warmup_steps)
    late = slice(-max((run.steps >= first).sum(), LEAST_POINTS), None)
    steps, losses = run.steps[late], run.losses[late]
    jerks = np.abs(np.diff(np.log(losses), 3))
    noise = float(np.median(jerks)) / (0.6745 * 20**0.5) if len(jerks) > 4 else 0
    bins = np.array_split(np.arange(len(steps)), min(_BINS, len(steps)))
    return _Recent(
        steps=np.array([np.median(steps[rows]) for rows in bins]),
        losses=np.array([np.median(losses[rows]) for rows in bins]),
        point_noise=noise,
        median_noise=1.25 * noise / np.sqrt(len(steps) / len(bins)),
    )


def _expected_gain(heat: float | None) -> tuple[float, float]:
    """B as a share of the loss, and how far that is usually off."""
    if not heat:
        return _USUAL_GAIN, _UNTOLD_GAIN_ERROR
    return _USUAL_GAIN * float(np.clip(heat ** (1 / 6), 0.6, 1.5)), _GAIN_ERROR


class _Alone(NamedTuple):
    """A forecast from one curve, in logs. `covariance` is that of the fit and of the noise.

    `form_errors` has, for each step, what an error of the trend and of the gain would move.
    """

    losses: Array
    covariance: Array
    form_errors: Array


def _alone(run: Training, asked: Array) -> _Alone:
    """For each alpha the rest is linear, and has a closed form. The alphas are then averaged."""
    recent, (gain, gain_error) = _recent(run), _expected_gain(run.heat)
    now, level = len(recent.steps), recent.losses[-1]
    steps = np.r_[recent.steps, run.steps[-1], asked]
    progress, annealing = _progress_and_annealing(run.rates, steps)
    progress, annealing = progress / progress[now], annealing - annealing[now]
    terms = np.stack(np.broadcast_arrays(1.0, progress ** -_EXPONENTS[:, None] - 1, -annealing), -1)
    means, spreads = np.array([1, 0.1, gain]), np.array([1, 0.2, gain_error])
    noise = np.hypot(_MISFIT, recent.median_noise)
    design = terms[:, :now] * spreads / noise
    wanted = (recent.losses / level - terms[:, :now] @ means) / noise
    posterior = np.linalg.inv(design.mT @ design + np.eye(3))
    shifts = posterior @ design.mT @ wanted[..., None]
    costs = (wanted * (wanted - (design @ shifts)[..., 0])).sum(1) - np.linalg.slogdet(posterior)[1]
    costs += (np.log(_EXPONENTS / _USUAL_EXPONENT) / _EXPONENT_SPREAD) ** 2
    weights = np.exp((costs.min() - costs) / 2)
    weights /= weights.sum()

    ahead = terms[:, now + 1 :]
    curves = np.log((ahead @ means + (ahead * spreads @ shifts)[..., 0]).clip(0.05))
    middle = weights @ curves
    trend = (ahead * spreads)[..., :2]
    covariance = np.tensordot(weights, trend @ posterior[:, :2, :2] @ trend.mT, 1)
    covariance += (curves - middle).T * weights @ (curves - middle)
    covariance += np.eye(len(asked)) * np.hypot(recent.point_noise, _MISFIT) ** 2
    form_errors = np.c_[_TREND_ERROR * np.log(progress), gain_error * annealing][now + 1 :]
    return _Alone(np.log(level) + middle, covariance, form_errors)


def _traits(run: Training) -> Array:
    """Runs are alike in their length, their heat, and the share of the peak that they average."""
    rates = run.rates
    mean_rate = np.trapezoid(rates.values, rates.steps) / (rates.peak * rates.last_step)
    return np.array([np.log(rates.last_step), np.log(run.heat or 1), 3 * mean_rate])


def peers_of(run: Training, finished: Sequence[Training]) -> list[int]:
    """The places of the most alike finished runs that could have been forecast at this point."""
    usable = [
        place
        for place, peer in enumerate(finished)
        if (start := peer.until(run.share_done)).can_be_fitted
        and len(start.steps) < len(peer.steps)
    ]
    usable.sort(key=lambda place: float(np.linalg.norm(_traits(finished[place]) - _traits(run))))
    return usable[:MOST_PEERS]


def rest_of(run: Training, asked: Array, peers: Sequence[Training]) -> Band:
    """The losses at later steps. The peers' misses are observations of a Gaussian process."""
    forecasts, misses = [_alone(run, asked)], []
    for peer in peers:
        start = peer.until(run.share_done)
        later = np.linspace(len(peer.steps) - 1, len(start.steps), _PEER_POINTS)
        rows = np.unique(later.round().astype(int))
        forecasts.append(_alone(start, peer.steps[rows]))
        misses += list(np.log(peer.losses[rows]) - forecasts[-1].losses)

    owner = np.repeat(np.arange(len(forecasts)), [len(each.losses) for each in forecasts])
    traits = np.array([_traits(each) for each in (run, *peers)])[owner]
    likeness = _SHARED + _ALIKE * np.exp(-np.square(traits[:, None] - traits).sum(-1) / 2)
    likeness[owner[:, None] == owner] = 1
    form_errors = np.vstack([each.form_errors for each in forecasts])
    covariance = form_errors @ form_errors.T * likeness
    for number, forecast in enumerate(forecasts):
        covariance[np.ix_(owner == number, owner == number)] += forecast.covariance

    own, others, missed = owner == 0, owner > 0, np.array(misses)
    precision = np.linalg.inv(covariance[others][:, others])
    pull = covariance[own][:, others] @ precision
    middle = forecasts[0].losses + pull @ missed
    variance = covariance.diagonal()[own] - (pull * covariance[own][:, others]).sum(1)
    scatter = (_PRIOR_MISSES + missed @ precision @ missed) / (_PRIOR_MISSES + len(missed))
    half = NORMAL * np.sqrt(variance * scatter)
    return Band(np.exp(middle), np.exp(middle - half), np.exp(middle + half))
