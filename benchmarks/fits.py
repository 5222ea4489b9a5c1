"""Fits: speed beside the paper's grid, how each method extrapolates, and interval coverage."""

import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import arguments, dataledger, finish, target
from scipy.optimize import minimize
from scipy.special import huber

from dataledger import Ledger
from dataledger.scaling import fitting, forms, loss_fits
from dataledger.scaling.loss_fits import Points

METHODS = ("auto", "tied", "parametric", "kaplan")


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
    return truth, Points(
        n, n * ratio, n * ratio, forms.parametric(truth, n, n * ratio, 0) * scatter
    )


def extrapolation(ledger):
    """Fit the runs under a quarter of the largest N, and predict the rest."""
    groups = {
        "chinchilla_epoch": ["(config->>'besiroglu_outlier') = '0'"],
        "gadre_overtraining": [],
    }
    for row in ledger.sql("SELECT DISTINCT config->>'corpus' c FROM runs WHERE c NOTNULL"):
        groups["gadre_overtraining"].append(f"(config->>'corpus') = '{row['c']}'")
    tables = {name: [points(ledger, where) for where in some] for name, some in groups.items()}
    tables["datablations, one epoch"] = [points(ledger, "epochs <= 1.01")]
    tables["isoflop_porian, tuned"] = [
        points(ledger, "(config->>'experiment') LIKE 'rw-tuned%val'")
    ]
    for name, beta in (("simulated, equal exponents", 0.34), ("simulated, beta 0.2", 0.2)):
        tables[name] = [simulated(8, 5, 0.003, beta, seed)[1] for seed in range(10)]
    print(f"| mean error | {' | '.join(METHODS)} |\n" + "|---" * 5 + "|")
    for name, studies in tables.items():
        errors = {method: [] for method in METHODS}
        for runs, method in itertools.product(studies, METHODS):
            large = runs.params > runs.params.max() / (14 if "gadre" in name else 4)
            guessed = loss_fits.solve(method, runs[~large], {}).loss(runs[large])
            errors[method] += list(abs(guessed / runs[large].loss - 1))
        print(f"| {name} | {' | '.join(f'{np.mean(e):.2%}' for e in errors.values())} |")


def coverage(design):
    held = []
    for seed in range(100):
        truth, runs = simulated(*design, seed)
        fit = fitting.fit_loss(
            "auto", [""] * len(runs.loss), runs, {}, fitting.Resampling(200, seed)
        )
        far = (forms.parametric(c, 1e10, 2e11, 0) for c in (truth, fit.constants, fit.samples))
        pairs = [(truth[k], fit.intervals[k]) for k in truth] + [
            (next(far), fitting.interval(*far))
        ]
        held.append([low <= value <= high for value, (low, high) in pairs])
    return np.mean(held, 0)


def main():
    data = arguments(__doc__).data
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
        extrapolation(ledger)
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
