"""A set's loss from a mixture's weights: L = E + (c0 + sum of c_i·w_i^gamma)^-alpha.

It is solved as L = level·(1 + scale·(z^-alpha - 1)/alpha), with z the sum, which is the same family
and stays well conditioned as alpha nears 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dataledger import lazy
from dataledger.model.scaling import MixtureLaw, SetLaw
from dataledger.scaling import intervals, solver
from dataledger.scaling.forms import repeated
from dataledger.scaling.laws import PUBLISHED
from dataledger.scaling.solver import Array

with lazy.imports():
    from scipy import optimize, stats

SPARE_RUNS = 5
"""A fit takes this many runs more than it has parts."""
HALF_LIFE = PUBLISHED["muennighoff"].constants["R_D"]
_FOLDS, _HUBER, _LEAST_NOISE = 16, 2.0, 1e-4
_USUAL, _SPREADS = np.log([0.15, 0.3, 0.6, 0.05]), np.array([1.5, 1, 0.5, 3])
"""Priors on the logs of scale, alpha, gamma and c0."""
_VALUE_SPREAD = 2.0
_PENALTY = solver.Penalty(
    lambda errors: _HUBER**2 * (np.hypot(1, errors / _HUBER) - 1),
    lambda errors: 1 / np.hypot(1, errors / _HUBER),
    least_gain=1e-3,
    most_steps=60,
)


def _relative_losses(constants: Array, weights: Array) -> Array:
    """By row of constants (scale, alpha, gamma, c0 and each c_i), and by row of weights."""
    scale, alpha, gamma, base = constants.T[:4, :, None]
    total = base + (weights ** gamma[..., None] @ constants[:, 4:, None])[..., 0]
    return np.asarray(1 + scale * np.expm1(-alpha * np.log(total)) / alpha)


def set_losses(law: SetLaw, weights: Array) -> Array:
    constants = np.array([[law.scale, law.alpha, law.gamma, law.base, *law.values]])
    return np.asarray(law.level * _relative_losses(constants, weights)[0])


def losses(law: MixtureLaw, weights: Array) -> Array:
    """The mean over its sets, for each row of weights."""
    return np.asarray(np.mean([set_losses(each, weights) for each in law.sets], 0))


def rank_correlation(predicted: Array, observed: Array) -> float:
    is_flat = not (np.ptp(predicted) and np.ptp(observed))
    return 0.0 if is_flat else float(stats.spearmanr(predicted, observed).statistic)


class _Validated(NamedTuple):
    """`held_out` has each run's loss as a fit without it predicts it."""

    law: SetLaw
    held_out: Array


def _fit_set(name: str, weights: Array, observed: Array) -> _Validated:
    runs, parts = weights.shape
    level = float(np.median(observed))
    usual = np.r_[_USUAL, np.full(parts, -0.4 * np.log(parts))]
    spreads = np.r_[_SPREADS, np.full(parts, _VALUE_SPREAD)]
    bounds = np.array([usual - 5 * spreads, usual + 5 * spreads])
    bounds[1, 2] = 0  # With gamma at most 1 the loss is convex, and has one best mixture.

    def errors(rows: Array) -> Array:
        return np.asarray(_relative_losses(np.exp(rows), weights) * level / observed - 1)

    def solved(starts: Array, noise: float, used: Array) -> Array:
        def residuals(rows: Array) -> Array:
            return np.hstack([errors(rows) / noise, (rows - usual) / spreads])

        counted = np.hstack([used, np.ones((len(used), len(usual)))])
        return solver.minimise(residuals, starts, counted, bounds, _PENALTY)[0]

    best, noise = usual[None], max(float(observed.std()) / level / 3, _LEAST_NOISE)
    for _ in range(3):
        best = solved(best, noise, np.ones((1, runs)))
        scatter = np.quantile(np.abs(errors(best)), 0.68) * np.sqrt(runs / max(runs - parts - 3, 2))
        noise = max(float(scatter), _LEAST_NOISE)
    fold = np.random.default_rng(0).permutation(runs) % _FOLDS
    used = 1.0 * (fold != np.unique(fold)[:, None])
    without = solved(best.repeat(len(used), 0), noise, used)
    held_out = (1 + errors(without)[fold, np.arange(runs)]) * observed
    scale, alpha, gamma, base, *values = np.exp(best[0]).tolist()
    law = SetLaw(
        name=name,
        level=level,
        scale=scale,
        alpha=alpha,
        gamma=gamma,
        base=base,
        values=values,
        rank_correlation=rank_correlation(held_out, observed),
        error=float(np.abs(held_out / observed - 1).mean()),
    )
    return _Validated(law, held_out)


def fit(parts: Sequence[str], weights: Array, observed: dict[str, Array]) -> MixtureLaw:
    """`observed` has the runs' losses on each set."""
    sets = [_fit_set(name, weights, own) for name, own in observed.items()]
    held_out, truth = np.mean([s.held_out for s in sets], 0), np.mean([*observed.values()], 0)
    return MixtureLaw(
        parts=list(parts),
        sets=[each.law for each in sets],
        rank_correlation=rank_correlation(held_out, truth),
        half_width=float(
            np.quantile(np.abs(held_out / truth - 1), intervals.LEVEL, method="higher")
        ),
        most_tried=weights.max(0).tolist(),
    )


def worth_of(weights: Array, tokens: float, unique_tokens: Array) -> Array:
    """Each weight, less what its part's repeats are not worth. An unknown D is infinite."""
    taken = np.maximum(weights * tokens, 1e-9)
    return np.asarray(repeated.worth(np.minimum(unique_tokens, taken), taken, HALF_LIFE) / tokens)


def best_weights(law: MixtureLaw, tokens: float, unique_tokens: Array) -> Array:
    def shares(logits: Array) -> Array:
        return np.asarray(np.exp(logits) / np.exp(logits).sum())

    def loss(logits: Array) -> float:
        return float(losses(law, worth_of(shares(logits), tokens, unique_tokens)[None])[0])

    start = np.zeros(len(law.parts))
    limits = [(-12, 12)] * len(start)
    tight = {"ftol": 1e-13, "gtol": 1e-9}
    return shares(optimize.minimize(loss, start, method="L-BFGS-B", bounds=limits, options=tight).x)


def rounded(weights: Array) -> Array:
    """To three digits, so that they still add up to 1."""
    whole = np.floor(weights * 1000)
    whole[np.argsort(whole - weights * 1000)[: round(1000 - whole.sum())]] += 1
    return np.asarray(whole / 1000)


def designed(count: int, most: Array) -> Array:
    """Rows of weights, from even to lopsided, none of which gives a part more than its `most`."""
    random, rows = np.random.default_rng(0), []
    for evenness in np.geomspace(0.4, 3, count):
        drawn = random.dirichlet(np.full(len(most), evenness)) + 1e-6
        factor = optimize.brentq(
            lambda k, own: np.minimum(k * own, most).sum() - 1, 0, 1e9, (drawn,)
        )
        rows.append(rounded(np.minimum(factor * drawn, most)))
    return np.array(rows)
