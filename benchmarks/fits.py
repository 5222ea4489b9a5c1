"""Fits: speed beside the paper's grid, forecasts of published sweeps, and interval coverage."""

import itertools
import re
import tempfile
import time
from pathlib import Path

import numpy as np
import sweeps
from harness import arguments, dataledger, finish, target
from scipy.optimize import minimize
from scipy.special import huber

from dataledger import Ledger
from dataledger.scaling import blending, fitting, forecasting, intervals
from dataledger.scaling.forms import additive
from dataledger.scaling.loss_fits import Points

RECIPES = [blending.Recipe(power, prior) for power in (0.5, 1) for prior in (0, 0.5, 1, 2)]
FORM_ERRORS = np.arange(0.01, 0.04, 0.0025)
TARGETS = {10: (0.015, 0.85, 0.06), 30: (0.025, 0.8, 0.09)}


def points(ledger, where):
    rows = ledger.sql(f"SELECT params, processed_tokens t, t, val_loss FROM runs WHERE {where}")
    return Points(*np.array([list(row.values()) for row in rows], float).T)


def papers_grid(runs):
    """L-BFGS from 4,500 starts, here with an exact gradient."""
    n, d, loss = np.log([runs.params, runs.tokens, runs.loss])

    def objective(p):
        terms = np.exp(np.clip([p[0] - p[3] * n, p[1] - p[4] * d, p[2] + 0 * n], -300, 300))
        residual = np.log(terms.sum(0)) - loss
        pull = terms / terms.sum(0) * np.clip(residual, -1e-3, 1e-3)
        return huber(1e-3, residual).sum(), [*pull.sum(1), -pull[0] @ n, -pull[1] @ d]

    scales, halves = range(0, 30, 5), np.arange(0, 2.5, 0.5)
    starts = itertools.product(scales, scales, halves - 1, halves, halves)
    return min(minimize(objective, start, jac=True, method="L-BFGS-B").fun for start in starts)


def simulated(sizes, horizons, noise, beta, seed):
    n, ratio = map(
        np.ravel, np.meshgrid(np.geomspace(2e7, 1e9, sizes), np.geomspace(5, 160, horizons))
    )
    truth = {"E": 1.7, "A": 400, "B": 410 * 1e9 ** (beta - 0.28), "alpha": 0.34, "beta": beta}
    scatter = np.exp(np.random.default_rng(seed).normal(0, noise, len(n)))
    return truth, Points(n, n * ratio, n * ratio, additive.loss(truth, n, n * ratio, 0) * scatter)


def forecast(small, large, recipe=blending.SHIPPED, form_errors=(intervals.FORM_ERROR,)):
    """Error, coverage and width, for each size of the form's error."""
    law = forecasting.law_of("blend", *blending.fit(small, 200, 0, recipe), small)
    bands = (intervals.band(law, large.params, large.tokens, 0, each) for each in form_errors)
    return [forecasting.scored(band, large.loss) for band in bands]


def shown(scores):
    return "{:.2%}, {:.0%}, {:.1%}".format(*scores)


def protocol(data):
    """Each sweep is scored by the settings that did best on the other papers' sweeps.

    Those are the recipe with the least error, and the least error of form that holds 90% at both
    reaches. The shipped settings, which were chosen on all the sweeps, are shown beside them.
    """
    runs = sweeps.scored(data)
    papers = np.array([re.split("[ -]", name)[0] for name in runs])
    splits = [[forecasting.split(each, reach) for reach in TARGETS] for each in runs.values()]
    scores = np.array(  # By sweep, recipe, reach and error of form.
        [[[forecast(*s, r, FORM_ERRORS) for s in own] for r in RECIPES] for own in splits]
    )
    shipped = np.array([[forecast(*split)[0] for split in own] for own in splits])
    unseen = []
    print(
        "| sweep | chosen without it | 10x | 30x | shipped, 10x | shipped, 30x |\n"
        + "|---" * 6
        + "|"
    )
    for place, name in enumerate(runs):
        others = scores[papers != papers[place]].mean(0)
        recipe = others[:, :, 0, 0].mean(1).argmin()
        holds = others[recipe, :, :, 1].min(0) >= 0.9
        size = holds.argmax() if holds.any() else -1
        unseen.append(scores[place, recipe, :, size])
        cells = " | ".join(map(shown, [*unseen[-1], *shipped[place]]))
        print(f"| {name} | {RECIPES[recipe]}, {FORM_ERRORS[size]:.2%} | {cells} |")
    print(f"| mean | | {' | '.join(map(shown, [*np.mean(unseen, 0), *shipped.mean(0)]))} |")
    for (reach, goal), found in zip(TARGETS.items(), np.mean(unseen, 0), strict=True):
        target(f"error at {reach}x", found[0], most=goal[0])
        target(f"coverage at {reach}x", found[1], least=goal[1])
        target(f"width at {reach}x", found[2], most=goal[2])


def fixed_forms(data):
    for method, reach in itertools.product(("parametric", "tied", "kaplan"), TARGETS):
        scores = []
        for small, large in (
            forecasting.split(runs, reach) for runs in sweeps.scored(data).values()
        ):
            band = intervals.band(
                fitting.trial(method, small, {}, 0), large.params, large.tokens, large.unique
            )
            scores.append(forecasting.scored(band, large.loss))
        print(f"{method} at {reach}x: {shown(np.mean(scores, 0))}")
        target("  coverage", np.mean(scores, 0)[1], least=0.85)


def hard_cases(data):
    large = [
        forecast(r[r.params < 5e8], r[r.params >= 5e8])[0] for r in sweeps.gadre(data).values()
    ]
    target("error on Gadre's nine large runs", np.mean(large, 0)[0], most=0.015)
    target("of them inside the interval", round(9 * np.mean(large, 0)[1]), least=8)
    error, inside, _ = forecast(*sweeps.study())[0]
    target("error on the study's held-out run", error, most=0.03)
    target("it is inside the interval", inside, least=1)
    errors = []
    for beta, seed in itertools.product((0.2, 0.28, 0.5), range(5)):
        truth, runs = simulated(6, 5, 0.001, beta, seed)
        n, d = np.array([2.2e10]), np.array([4.4e11])
        errors.append(forecast(runs, Points(n, d, d, additive.loss(truth, n, d, d)))[0][0])
    target("worst error on 15 simulated laws, at 22 times the N", max(errors), most=0.01)


def coverage(design):
    held = []
    for seed in range(100):
        truth, runs = simulated(*design, seed)
        fit = fitting.fit_constants("auto", runs, {}, fitting.Resampling(200, seed))
        far = (additive.loss(c, 1e10, 2e11, 0) for c in (truth, fit.constants, fit.samples))
        pairs = [(truth[k], fit.intervals[k]) for k in truth] + [
            (next(far), intervals.interval(*far))
        ]
        held.append([low <= value <= high for value, (low, high) in pairs])
    return np.mean(held, 0)


def main():
    data = arguments(__doc__).data
    protocol(data)
    fixed_forms(data)
    hard_cases(data)
    with tempfile.TemporaryDirectory() as folder:
        ledger = Ledger(Path(folder) / "ledger")
        ledger.import_runs(sorted((data / "runs").glob("*.csv")))
        where = "(config->>'besiroglu_outlier') = '0'"
        ours = dataledger(
            ledger.path, "fit", "--name=mine", "--method=parametric", "--where", where
        )
        start = time.perf_counter()
        best = papers_grid(points(ledger, where))
        grid = time.perf_counter() - start
        print(
            f"fit: {ours.seconds:.1f} s, objective {ours.result['objective']:.7f}; grid: {grid:.1f}"
            f" s, {best:.7f}"
        )
        target("a fit with 400 bootstraps over the grid", ours.seconds / grid, most=1)
    for design in (
        (4, 3, 0.005, 0.28),
        (6, 5, 0.01, 0.28),
        (6, 5, 0.003, 0.34),
        (8, 8, 0.01, 0.37),
    ):
        held = coverage(design)
        print(f"sizes, horizons, noise, beta = {design}: E, A, B, alpha, beta, loss held {held}")
        target("coverage", held.mean(), least=0.85, most=0.97)
    finish()


if __name__ == "__main__":
    main()
