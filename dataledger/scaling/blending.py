"""Fit the default forecast. docs/scaling.md gives the reasons."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dataledger import lazy
from dataledger.scaling import solver
from dataledger.scaling.forms import blend
from dataledger.scaling.forms.form import Centre, Constants
from dataledger.scaling.loss_fits import Points, centre_of
from dataledger.scaling.solver import Array

with lazy.imports():
    from scipy import spatial


_FRONTIER_BAND = 0.02
"""A run this far above the frontier, in log loss, counts half."""
_HOPELESS = 0.1
"""From here its weight falls so fast that a diverged run does not even add to the misfit."""
_EXACT = 0.0025
"""A scatter below that of any published sweep."""
_DELTA = 0.01
_PENALTY = solver.Penalty(
    lambda residuals: _DELTA**2 * (np.hypot(1, residuals / _DELTA) - 1),
    lambda residuals: 1 / np.hypot(1, residuals / _DELTA),
    least_gain=1e-3,
    most_steps=60,
)
_FROM_NEARBY = _PENALTY._replace(most_steps=25)
"""For resamples, which start at the fit and only give a spread."""
_BOUNDS = np.array([(-9, 2), (-9, 2), (-9, 2), (0.01, 2), (0.01, 2), (-2.5, 1.5)]).T
"""The logs of E and of the two terms at the runs' centre, alpha, beta, and the log of k."""
_STARTS: dict[bool, list[tuple[float, ...]]] = {
    False: [(-1.5, -0.9, -0.9, 0.12, 0.12, 0), (-0.4, -1.8, -1.8, 0.35, 0.35, 0)],
    True: [(0, -0.05, -0.2, 0.08, 0.1, 0), (0, -0.2, -0.2, 0.2, 0.2, 0)],
}
"""By whether the member is floorless."""
_USUAL_EXPONENT = 0.27
_PRIOR_SCALE = 1e-3
"""Priors enter as residuals, made so small that the penalty is still quadratic."""
_OVERWHELMING = 5
"""A member that fits this many times worse than the best has half its share."""


@dataclass(frozen=True)
class Recipe:
    """Runs are weighted by compute to the `power`.

    Exponents that are a factor of e from the usual cost `prior` times a member's own misfit.
    """

    power: float = 1.0
    prior: float = 1.0


SHIPPED = Recipe()


class Blend(NamedTuple):
    constants: dict[str, float]
    samples: dict[str, Array]


def _constants(p: Array, centre: Centre) -> Constants:
    """From the columns of _BOUNDS and then the member's traits, so that all are solved at once."""
    tied, coupled, floorless = p[-3:] > 0
    e, a, b = centre.loss * np.exp(p[:3])
    alpha, beta = p[3], np.where(tied, p[3], p[4])
    return {
        "E": e * ~floorless,
        "A": a * centre.params**alpha,
        "B": b * centre.tokens**beta,
        "alpha": alpha,
        "beta": beta,
        "k": np.where(floorless, beta, np.exp(p[5] * coupled)),
    }


def _solved(
    points: Points, starts: Array, weights: Array, priors: Array, penalty: solver.Penalty
) -> tuple[Array, Array]:
    """`starts` and the results are by member and then by try, as `weights` may be.

    Three priors follow the runs' residuals: usual exponents, equal ones, and k = 1.
    """
    centre, shape = centre_of(points), starts.shape[:2]

    def residuals(rows: Array) -> Array:
        c = _constants(rows.T[..., None], centre)
        runs = np.log(points.loss / blend.member_loss(c, points.params, points.tokens))
        alpha, beta = (np.log(c[name] / _USUAL_EXPONENT) for name in ("alpha", "beta"))
        departures = ((alpha + beta) / 2, alpha - beta, np.log(c["k"]) / 4)
        return np.concatenate([runs, *(_PRIOR_SCALE * each for each in departures)], 1)

    every = np.empty((*shape, len(points.loss) + 3))
    every[..., :-3] = weights / weights.sum(-1, keepdims=True)
    every[..., -3:] = 2 * priors[:, None, None] / _PRIOR_SCALE**2
    found, costs = solver.minimise(
        residuals, np.vstack([*starts]), np.vstack([*every]), _BOUNDS, penalty
    )
    return found.reshape(starts.shape), costs.reshape(shape)


def _best(found: Array, costs: Array) -> Array:
    return np.take_along_axis(found, costs.argmin(1)[:, None, None], 1)


def above_frontier(points: Points) -> Array:
    """Each run's log loss above the lower convex hull of log loss by log compute."""
    compute, loss = np.log(points.params * points.tokens), np.log(points.loss)
    lid = [[compute.min() - 1, loss.max() + 1e3], [compute.max() + 1, loss.max() + 1e3]]
    corners = spatial.ConvexHull([*zip(compute, loss, strict=True), *lid]).vertices
    corners = corners[corners < len(loss)]
    corners = corners[np.argsort(compute[corners])]
    frontier = np.interp(compute, compute[corners], np.minimum.accumulate(loss[corners]))
    return np.asarray(loss - frontier)


def _run_weights(points: Points, starts: Array, recipe: Recipe) -> Array:
    """Favouring large runs guards against a wrong form, at a price in noise.

    So it fades out when one member fits small and large runs alike all but exactly.
    """
    above, power = above_frontier(points), recipe.power
    nearness = 1 / (1 + (above / _FRONTIER_BAND) ** 2 + (above / _HOPELESS) ** 6)
    count, free = nearness.sum() ** 2 / np.square(nearness).sum(), _BOUNDS.shape[1]
    if count > 2 * free:
        _, costs = _solved(points, starts, nearness, np.zeros(len(starts)), _PENALTY)
        power *= min(1, 2 * costs.min() * count / (count - free) / _EXACT**2)
    return np.asarray((points.flops / points.flops.max()) ** power * nearness)


def fit(points: Points, draws: int, seed: int, recipe: Recipe = SHIPPED) -> Blend:
    """Each member is fitted freely, to learn its misfit, and then with priors of that strength."""
    members = blend.MEMBERS.values()
    starts = np.array([[[*row, *m] for row in _STARTS[m.floorless]] for m in members])
    weights = _run_weights(points, starts, recipe)
    found, costs = _solved(points, starts, weights, np.zeros(len(members)), _PENALTY)
    misfits = costs.min(1) + 1e-14
    priors = recipe.prior * misfits * [not member.floorless for member in members]
    starts = np.hstack([_best(found, costs), starts])
    best = _best(*_solved(points, starts, weights, priors, _PENALTY))
    resamples = weights * solver.bootstrap_weights(len(weights), draws, seed)
    varied, _ = _solved(points, best.repeat(draws, 1), resamples, priors, _FROM_NEARBY)
    shares = 1 / (1 + (misfits / misfits.min() / _OVERWHELMING) ** 4)
    columns = {
        **_constants(np.hstack([best, varied]).T, centre_of(points)),
        "share": np.tile(shares / shares.sum(), (1 + draws, 1)),
    }
    named = {
        f"{member}_{name}": values[:, place]
        for place, member in enumerate(blend.MEMBERS)
        for name, values in columns.items()
    }
    return Blend(
        {name: float(values[0]) for name, values in named.items()},
        {name: values[1:] for name, values in named.items()},
    )
