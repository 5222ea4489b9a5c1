"""Fit the default forecast. docs/scaling.md gives the reasons."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dataledger.scaling import solver
from dataledger.scaling.forms import blend
from dataledger.scaling.forms.form import Centre, Constants
from dataledger.scaling.loss_fits import Points, centre_of
from dataledger.scaling.solver import Array

_FRONTIER_BAND = 0.02
"""A run this far above the frontier, in log loss, counts half."""
_DELTA = 0.01
_PENALTY = solver.Penalty(
    lambda residuals: _DELTA**2 * (np.hypot(1, residuals / _DELTA) - 1),
    lambda residuals: 1 / np.hypot(1, residuals / _DELTA),
    least_gain=1e-3,
    most_steps=60,
)
_FROM_NEARBY = _PENALTY._replace(most_steps=25)
"""For resamples, which start at the fit and only give a spread."""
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


@dataclass(frozen=True)
class _Member:
    """Its parameters are the logs of E, A and B at the centre, its exponents, and the log of k."""

    name: str
    centre: Centre

    @property
    def exponents(self) -> int:
        return 1 if self.name.startswith("tied") else 2

    @property
    def coupled(self) -> bool:
        return self.name.endswith("coupled")

    @property
    def starts(self) -> Array:
        if self.name == "floorless":
            return np.array([[0, -0.05, -0.2, 0.08, 0.1], [0, -0.2, -0.2, 0.2, 0.2]])
        return np.array(
            [
                [floor, term, term, *[exponent] * self.exponents, *[0] * self.coupled]
                for floor, term, exponent in ((-1.5, -0.9, 0.12), (-0.4, -1.8, 0.35))
            ]
        )

    @property
    def bounds(self) -> Array:
        ends = [(-9, 2)] * 3 + [(0.01, 2)] * self.exponents + [(-2.5, 1.5)] * self.coupled
        return np.array(ends, float).T

    def constants(self, p: Array) -> Constants:
        e, a, b = self.centre.loss * np.exp(p[:3])
        alpha, beta = p[3], p[2 + self.exponents]
        k = np.exp(p[-1]) if self.coupled else np.ones_like(e)
        if self.name == "floorless":
            e, k = np.zeros_like(e), beta
        a, b = a * self.centre.params**alpha, b * self.centre.tokens**beta
        return {"E": e, "A": a, "B": b, "alpha": alpha, "beta": beta, "k": k}

    def residuals(self, points: Points) -> solver.Residuals:
        """Those of the runs, then of three priors: usual exponents, equal ones, and k = 1."""

        def of(rows: Array) -> Array:
            c = self.constants(rows.T[..., None])
            runs = np.log(points.loss / blend.member_loss(c, points.params, points.tokens))
            alpha, beta = (np.log(c[name] / _USUAL_EXPONENT) for name in ("alpha", "beta"))
            priors = np.hstack([(alpha + beta) / 2, alpha - beta, np.log(c["k"]) / 4])
            return np.hstack([runs, _PRIOR_SCALE * priors])

        return of

    def solved(
        self,
        points: Points,
        starts: Array,
        weights: Array,
        prior: float,
        penalty: solver.Penalty = _PENALTY,
    ) -> tuple[Array, Array]:
        held = 0 if self.name == "floorless" else 2 * prior / _PRIOR_SCALE**2
        weights = np.broadcast_to(weights, (len(starts), len(points.loss)))
        weights = weights / weights.sum(1, keepdims=True)
        weights = np.hstack([weights, np.full((len(starts), 3), held)])
        return solver.minimise(self.residuals(points), starts, weights, self.bounds, penalty)


def above_frontier(points: Points) -> Array:
    """Each run's log loss above the lower convex hull of log loss by log compute."""
    from scipy.spatial import ConvexHull

    compute, loss = np.log(points.params * points.tokens), np.log(points.loss)
    lid = [[compute.min() - 1, loss.max() + 1e3], [compute.max() + 1, loss.max() + 1e3]]
    corners = ConvexHull([*zip(compute, loss, strict=True), *lid]).vertices
    corners = corners[corners < len(loss)]
    corners = corners[np.argsort(compute[corners])]
    frontier = np.interp(compute, compute[corners], np.minimum.accumulate(loss[corners]))
    return np.asarray(loss - frontier)


def run_weights(points: Points, recipe: Recipe) -> Array:
    compute = points.params * points.tokens
    nearness = 1 / (1 + (above_frontier(points) / _FRONTIER_BAND) ** 2)
    return np.asarray((compute / compute.max()) ** recipe.power * nearness)


def fit(points: Points, draws: int, seed: int, recipe: Recipe = SHIPPED) -> Blend:
    """Each member is fitted freely, to learn its misfit, and then with priors of that strength."""
    weights, centre = run_weights(points, recipe), centre_of(points)
    resamples = weights * solver.bootstrap_weights(len(weights), draws, seed)
    rows, misfits = {}, np.empty(len(blend.MEMBERS))
    for place, name in enumerate(blend.MEMBERS):
        member = _Member(name, centre)
        found, costs = member.solved(points, member.starts, weights, 0)
        misfits[place] = costs.min() + 1e-14
        prior = recipe.prior * misfits[place]
        starts = np.vstack([found[costs.argmin()], member.starts])
        found, costs = member.solved(points, starts, weights, prior)
        best = found[costs.argmin()]
        varied, _ = member.solved(points, np.tile(best, (draws, 1)), resamples, prior, _FROM_NEARBY)
        for key, values in member.constants(np.vstack([best, varied]).T).items():
            rows[f"{name}_{key}"] = values
    shares = 1 / (1 + (misfits / misfits.min() / _OVERWHELMING) ** 4)
    for name, share in zip(blend.MEMBERS, shares / shares.sum(), strict=True):
        rows[f"{name}_share"] = np.full(1 + draws, share)
    return Blend(
        {key: float(values[0]) for key, values in rows.items()},
        {key: values[1:] for key, values in rows.items()},
    )
