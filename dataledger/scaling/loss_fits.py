"""Fits of a loss formula to runs: parametric, tied, kaplan and repeated, and the default."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataledger.scaling import forms, solver
from dataledger.scaling.forms import Constants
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

    def __getitem__(self, rows: Any) -> "Points":
        return Points(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class Model:
    """A formula with its free parameters. `constants` takes them as a sequence of columns."""

    form: str
    constants: Callable[[Any], Constants]
    starts: Array
    bounds: Array

    def residuals(self, points: Points) -> solver.Residuals:
        def of(rows: Array) -> Array:
            found = forms.LOSS[self.form](
                self.constants(rows.T[..., None]), points.params, points.tokens, points.unique
            )
            return np.asarray(np.log(points.loss / found))

        return of


def _grid(*axes: Any) -> Array:
    return np.array(list(itertools.product(*axes)), float)


def model_of(method: str, points: Points, base: Constants) -> Model:
    """Terms are sized at the runs' own centre, so that the same starts suit any scale."""
    n, t, loss = (math.exp(np.log(v).mean()) for v in (points.params, points.tokens, points.loss))

    def parametric(p: Any) -> Constants:
        e, a, b = loss * np.exp(p[:3])
        return {"E": e, "A": a * n ** p[3], "B": b * t ** p[-1], "alpha": p[3], "beta": p[-1]}

    def kaplan(p: Any) -> Constants:
        n_c, d_c = n * (loss * np.exp(p[0])) ** (1 / p[2]), t * (loss * np.exp(p[1])) ** (1 / p[3])
        return {"N_c": n_c, "D_c": d_c, "alpha_N": p[2], "alpha_D": p[3]}

    def repeated(p: Any) -> Constants:
        return {**base, "R_D": np.exp(p[0]), "R_N": np.exp(p[1])}

    if method == "repeated":
        return Model(
            method, repeated, np.log(_grid(*[(1, 5, 20, 100)] * 2)), np.log([[0.01] * 2, [1e4] * 2])
        )
    if method == "kaplan":
        starts = _grid(*[(-0.2, -0.02)] * 2, *[(0.06, 0.2)] * 2)
        return Model(method, kaplan, starts, np.array([[-5, -5, 0.01, 0.01], [1, 1, 2, 2]]))
    exponents = 1 if method == "tied" else 2
    starts = _grid((-1.5, -0.4), (-2.5, -1), (-2.5, -1), *[(0.15, 0.5)] * exponents)
    bounds = np.array([[-9] * 3 + [0.01] * exponents, [2] * 3 + [2] * exponents])
    return Model("parametric", parametric, starts, bounds)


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
            forms.LOSS[self.model.form](self.constants, points.params, points.tokens, points.unique)
        )


def solve(method: str, points: Points, base: Constants) -> Solved:
    """`auto` ties the exponents unless the runs clearly ask for two."""
    if method == "auto":
        tied, free = (solve(each, points, base) for each in ("tied", "parametric"))
        floor = len(points.loss) * 1e-14
        worsening = (tied.objective + floor) / (free.objective + floor)
        evidence = 2 * (len(points.loss) - 5) * math.log(worsening)
        return free if evidence > FREEING_EVIDENCE else tied
    model = model_of(method, points, base)
    residuals, weights = model.residuals(points), np.ones((len(model.starts), 1))
    rows, values = solver.minimise(residuals, model.starts, weights, model.bounds)
    minima = [solver.polished(residuals, rows[values.argmin()], model.bounds)]
    for row in np.argsort(values):
        if values[row] < 1.1 * values.min() and all(abs(rows[row] - m).max() > 0.5 for m in minima):
            minima.append(rows[row])
    return Solved(
        method, model, np.array(minima[:3]), float(solver.objective(residuals(minima[0][None]))[0])
    )


def resampled(solved: Solved, points: Points, draws: int, seed: int) -> dict[str, Array]:
    """The constants refitted on resamples of the runs, each from every one of the near minima."""
    count, tries = len(points.loss), len(solved.minima)
    weights = solver.bootstrap_weights(count, draws, seed)
    rows, values = solver.minimise(
        solved.model.residuals(points),
        np.repeat(solved.minima, draws, 0),
        np.tile(weights, (tries, 1)),
        solved.model.bounds,
    )
    best = rows.reshape(tries, draws, -1)[values.reshape(tries, draws).argmin(0), np.arange(draws)]
    return {name: np.broadcast_to(v, draws) for name, v in solved.model.constants(best.T).items()}
