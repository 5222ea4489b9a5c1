"""A fit with all that qualifies it: intervals, a backtest, outliers, and what it cannot tell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataledger import quantities
from dataledger.errors import LedgerError
from dataledger.model.scaling import Law, Reach, Residual
from dataledger.scaling import forecasting, loss_fits, optimum_fits, solver
from dataledger.scaling.forms import FORMS
from dataledger.scaling.forms.form import Constants
from dataledger.scaling.intervals import interval
from dataledger.scaling.laws import LOSS_METHODS
from dataledger.scaling.loss_fits import Points
from dataledger.scaling.optimum_fits import Curve
from dataledger.scaling.solver import Array

_FREE = {"auto": 4} | {name: len(method.bounds) for name, (_, method) in LOSS_METHODS.items()}
_HELD_OUT, _NO_FLOOR = 0.1, 0.001
_OUTLIER_SIGMAS, _OUTLIER_LEAST = 5, 0.02
_TOO_GOOD = 0.1
"""An outlier this far below the law is a slip, which must not be taken for the frontier."""
_WIDEST = {
    "alpha": 3,
    "beta": 3,
    "alpha_N": 3,
    "alpha_D": 3,
    "a": 2,
    "R_D": 10,
    "R_N": 10,
    "B_crit": 10,
}
"""A constant is not identified if its interval's ends differ by more than this factor."""


@dataclass(frozen=True)
class Resampling:
    """`base_draws` are those of the fit that this one is built on."""

    draws: int
    seed: int
    base_draws: Constants | None = None


@dataclass
class Fitted:
    """`backtest` has a row for each held-out point: predicted, observed and relative error.

    `blend` is the default fit's forecast, and `blended` the runs that it rests on.
    """

    method: str
    form: str
    constants: dict[str, float]
    samples: dict[str, Array]
    objective: float | None = None
    scatter: float | None = None
    backtest: list[Residual] = field(default_factory=list)
    outliers: list[Residual] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    optima: list[list[float]] = field(default_factory=list)
    reaches: list[Reach] = field(default_factory=list)
    blend: Law | None = None
    blended: Points | None = None
    referee: Law | None = None
    residuals: list[list[float]] = field(default_factory=list)
    accuracy_draws: dict[str, Array] = field(default_factory=dict)

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return {name: interval(self.constants[name], draws) for name, draws in self.samples.items()}

    def unidentified(self) -> list[str]:
        """Why these runs cannot identify the constants; empty if they can."""
        wide = [
            f"{name} could be anything from {low:.3g} to {high:.3g}"
            for name, (low, high) in self.intervals.items()
            if name in _WIDEST and high > _WIDEST[name] * low
        ]
        return self.doubts + wide


def _compared(label: str, predicted: float, observed: float) -> Residual:
    error = float(predicted / observed - 1)
    return Residual(run=label, predicted=float(predicted), observed=float(observed), error=error)


def lacking(method: str, points: Points) -> str | None:
    if len(points.loss) <= _FREE[method]:
        return f"it takes more than {_FREE[method]} runs, and there are {len(points.loss)}"
    if method == "repeated":
        return None if (points.tokens > 1.05 * points.unique).any() else "no run repeats its data"
    for what, values in (("model sizes", points.params), ("token counts", points.tokens)):
        if len(np.unique(np.log(values).round(2))) < 2:
            return f"the runs must differ in their {what}"
    return None


def design_doubts(method: str, points: Points) -> list[str]:
    if method == "repeated":
        return []
    sizes, tokens = np.log(points.params), np.log(points.tokens)
    doubts = [
        f"there are only two {what}"
        for what, v in (("model sizes", sizes), ("token counts", tokens))
        if len(np.unique(v.round(2))) < 3
    ]
    if abs(np.corrcoef(sizes, tokens)[0, 1]) > 0.995:
        doubts.append(
            "tokens grow in step with N, so their effects cannot be told apart; vary the tokens a"
            " parameter"
        )
    return doubts


def trial(method: str, points: Points, base: Constants, seed: int) -> Law | None:
    """A quick fit of some of the runs, to be scored on the others."""
    if lacking(method, points):
        return None
    if method == "auto":
        return forecasting.blended(points, seed=seed)
    solved = loss_fits.solve(method, points, base)
    samples = loss_fits.resampled(solved, points, forecasting.TRIAL_DRAWS, seed)
    law = forecasting.law_of(solved.model.form.name, solved.constants, samples, points)
    referee = None if method == "repeated" else forecasting.blended(points, seed=seed)
    return msgspec.structs.replace(law, referee=referee)


def fit_constants(method: str, points: Points, base: Constants, resampling: Resampling) -> Fitted:
    """`auto` takes its intervals from the fit with two exponents even when it ties them.

    That they are equal is a bet, and the intervals must cover losing it.
    """
    if cause := lacking(method, points):
        raise LedgerError(f"These runs cannot identify the constants: {cause}.")
    solved = varied = loss_fits.solve(method, points, base)
    if method == "auto" and not lacking("parametric", points):
        varied = loss_fits.solve("parametric", points, base)
    samples = loss_fits.resampled(
        varied, points, resampling.draws, resampling.seed, resampling.base_draws
    )
    errors = np.abs(np.log(solved.loss(points) / points.loss))
    scatter = 1.4826 * float(np.median(np.sort(errors)[_FREE[solved.method] :]))
    fitted = Fitted(
        solved.method, solved.model.form.name, solved.constants, samples, solved.objective, scatter
    )
    fitted.doubts = design_doubts(method, points)
    floor = solved.constants.get("E", np.inf) / points.loss.min()
    if method != "repeated" and floor < _NO_FLOOR:
        fitted.doubts.append("the loss shows no sign of levelling off, so E is unknown")
    return fitted


def fit_loss(
    method: str, names: Sequence[str], points: Points, base: Constants, resampling: Resampling
) -> Fitted:
    fitted = fit_constants(method, points, base, resampling)
    sizes = (points.params, points.tokens, points.unique)
    predicted = FORMS[fitted.form].losses(fitted.constants, *sizes)
    errors = np.log(predicted / points.loss)
    far = np.abs(errors) > max(_OUTLIER_SIGMAS * (fitted.scatter or 0), _OUTLIER_LEAST)
    fitted.outliers = [
        _compared(names[row], predicted[row], points.loss[row])
        for row in np.argsort(-np.abs(errors))
        if far[row]
    ]
    sound = ~(far & (errors > _TOO_GOOD) & (method == "auto"))
    if method == "auto":
        fitted.blended = points[sound]
        fitted.blend = forecasting.blended(
            fitted.blended, resampling.draws, resampling.seed, fitted.constants
        )
    elif method != "repeated":
        fitted.referee = forecasting.blended(
            points[~(far & (errors > _TOO_GOOD))], seed=resampling.seed
        )
    fitted.residuals = forecasting.residuals_of(fitted.form, fitted.constants, points)
    add_backtests(
        fitted, names, points, sound, partial(trial, method, base=base, seed=resampling.seed)
    )
    return fitted


def add_backtests(
    fitted: Fitted,
    names: Sequence[str],
    points: Points,
    sound: NDArray[np.bool_],
    fit: Callable[[Points], Law | None],
) -> None:
    """That by size holds out the largest, a tenth of the runs or more, and fits the sound rest."""
    fitted.reaches = forecasting.by_reach(points[sound], fit)
    large = points.params >= 0.99 * np.quantile(points.params, 1 - _HELD_OUT, method="higher")
    if smaller := fit(points[sound & ~large]):
        guessed = FORMS[smaller.form].losses(
            smaller.constants, points.params, points.tokens, points.unique
        )
        fitted.backtest = [
            _compared(names[r], guessed[r], points.loss[r]) for r in np.flatnonzero(large).tolist()
        ]


def _fit_allocation(
    method: str,
    optima: Array,
    redraw: Callable[[np.random.Generator], Array],
    resampling: Resampling,
) -> Fitted:
    """The backtest predicts the best N at the top fifth of the budgets from the others."""
    if not (constants := optimum_fits.power_law(optima)):
        needs = {
            "isoflop": "two budgets, each with runs both larger and smaller than its best",
            "envelope": "loss curves of models that are each the best at some budget",
        }
        raise LedgerError(
            f"These runs cannot identify the constants: {method} takes {needs[method]}."
        )
    random = np.random.default_rng(resampling.seed)
    draws = [
        law for _ in range(resampling.draws) if (law := optimum_fits.power_law(redraw(random)))
    ]
    samples = {name: np.array([law[name] for law in draws or [constants]]) for name in constants}
    fitted = Fitted(
        method,
        "allocation",
        constants,
        samples,
        optima=np.exp(optima[:: 1 + len(optima) // 50]).tolist(),
    )
    if (sizes := len(np.unique(optima[:, 1]))) < 4:
        fitted.doubts.append(f"only {sizes} best sizes were found, too few for an honest interval")
    cut = len(optima) - max(1, len(optima) // 5)
    if smaller := optimum_fits.power_law(optima[:cut]):
        for budget, best in np.exp(optima[cut :: 1 + (len(optima) - cut) // 5]):
            fitted.backtest.append(
                _compared(
                    f"best N at {quantities.flops(budget)} FLOPs",
                    smaller["k"] * budget ** smaller["a"],
                    best,
                )
            )
    return fitted


def fit_isoflop(points: Points, resampling: Resampling) -> Fitted:
    optima = optimum_fits.valleys(points)
    return _fit_allocation(
        "isoflop", optima, lambda random: random.choice(optima, len(optima)), resampling
    )


def fit_envelope(curves: Sequence[Curve], resampling: Resampling) -> Fitted:
    def redraw(random: np.random.Generator) -> Array:
        return optimum_fits.envelope(
            [curves[i] for i in np.unique(random.integers(len(curves), size=len(curves)))]
        )

    return _fit_allocation("envelope", optimum_fits.envelope(curves), redraw, resampling)


def fit_batch(names: Sequence[str], curves: Sequence[Curve], resampling: Resampling) -> Fitted:
    """The backtest predicts the steps of the largest batch from the others."""
    batches = np.array([curve.size for curve in curves])
    if len(set(batches)) < 3:
        raise LedgerError(
            "These runs cannot identify the constants: a sweep takes three batch sizes."
        )
    loss, steps = optimum_fits.steps_to_one_loss(curves)
    large = batches == batches.max()
    weights = solver.bootstrap_weights(len(curves), resampling.draws, resampling.seed)
    found = optimum_fits.critical_batch(
        batches, steps, np.vstack([np.ones(len(curves)), ~large, weights])
    )
    constants = {name: float(values[0]) for name, values in found.items()}
    fitted = Fitted(
        "batch", "batch", constants | {"loss": loss}, {k: v[2:] for k, v in found.items()}
    )
    guessed = found["S_min"][1] * (1 + found["B_crit"][1] / batches)
    fitted.backtest = [
        _compared(names[row], guessed[row], steps[row]) for row in np.flatnonzero(large).tolist()
    ]
    if not batches.min() <= constants["B_crit"] <= batches.max():
        fitted.doubts.append("B_crit lies outside the batch sizes that were tried")
    return fitted
