"""Fits of a loss formula to runs: parametric, tied, kaplan and repeated."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dataledger.scaling import solver
from dataledger.scaling.forms.form import Centre, Constants, Form, Method
from dataledger.scaling.laws import LOSS_METHODS
from dataledger.scaling.solver import Array

FREEING_EVIDENCE = 10.0
"""The likelihood-ratio statistic from which `auto` lets the exponents differ. It is well above the
textbook 3.84 because the residuals of real sweeps are far from independent."""


@dataclass(frozen=True)
class Points:
    """One value a run."""

    params: Array
    tokens: Array
    unique: Array
    loss: Array

    @property
    def flops(self) -> Array:
        return 6 * self.params * self.tokens

    def __getitem__(self, rows: NDArray[np.generic]) -> "Points":
        return Points(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class Model:
    """A form with its free parameters, set up for some runs."""

    form: Form
    method: Method
    centre: Centre
    base: Constants

    @property
    def bounds(self) -> Array:
        return np.array(self.method.bounds, float).T

    def constants(self, parameters: Array) -> Constants:
        """`parameters` is a sequence of columns. Any past the free ones are the base's own."""
        free = len(self.method.bounds)
        base = {**self.base, **dict(zip(self.base, parameters[free:], strict=False))}
        return self.method.constants(parameters[:free], self.centre, base)

    def residuals(self, points: Points) -> solver.Residuals:
        def of(rows: Array) -> Array:
            constants = self.constants(rows.T[..., None])
            found = self.form.losses(constants, points.params, points.tokens, points.unique)
            return np.asarray(np.log(points.loss / found))

        return of


def centre_of(points: Points) -> Centre:
    return Centre(
        *(math.exp(np.log(v).mean()) for v in (points.params, points.tokens, points.loss))
    )


@dataclass(frozen=True)
class Solved:
    """`minima` are the distinct local minima that came near the best, best first."""

    method: str
    model: Model
    minima: Array
    objective: float

    @property
    def constants(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.model.constants(self.minima[0]).items()}

    def loss(self, points: Points) -> Array:
        return np.asarray(
            self.model.form.losses(self.constants, points.params, points.tokens, points.unique)
        )


def solve(method: str, points: Points, base: Constants) -> Solved:
    """`auto` ties the exponents unless the runs clearly ask for two."""
    if method == "auto":
        tied, free = (solve(each, points, base) for each in ("tied", "parametric"))
        floor = len(points.loss) * 1e-14
        worsening = (tied.objective + floor) / (free.objective + floor)
        evidence = 2 * (len(points.loss) - 5) * math.log(worsening)
        return free if evidence > FREEING_EVIDENCE else tied
    model = Model(*LOSS_METHODS[method], centre_of(points), base)
    starts = np.array(model.method.grid)
    residuals, weights = model.residuals(points), np.ones((len(starts), 1))
    rows, values = solver.minimise(residuals, starts, weights, model.bounds)
    minima = [solver.polished(residuals, rows[values.argmin()], model.bounds)]
    for row in np.argsort(values):
        if values[row] < 1.1 * values.min() and all(abs(rows[row] - m).max() > 0.5 for m in minima):
            minima.append(rows[row])
    return Solved(
        method, model, np.array(minima[:3]), float(solver.objective(residuals(minima[0][None]))[0])
    )


def resampled(
    solved: Solved, points: Points, draws: int, seed: int, base_draws: Constants | None = None
) -> dict[str, Array]:
    """The constants refitted on resamples of the runs, each from every one of the near minima.

    Each resample rests on one of the `base_draws`, if the base law has any.
    """
    starts = np.repeat(solved.minima, draws, 0)
    if base_draws:
        bases = [np.resize(base_draws.get(k, v), draws) for k, v in solved.model.base.items()]
        starts = np.c_[starts, np.tile(np.column_stack(bases), (len(solved.minima), 1))]
    count, tries = len(points.loss), len(solved.minima)
    weights = solver.bootstrap_weights(count, draws, seed)
    rows, values = solver.minimise(
        solved.model.residuals(points),
        starts,
        np.tile(weights, (tries, 1)),
        solved.model.bounds,
    )
    best = rows.reshape(tries, draws, -1)[values.reshape(tries, draws).argmin(0), np.arange(draws)]
    return {name: np.broadcast_to(v, draws) for name, v in solved.model.constants(best.T).items()}
