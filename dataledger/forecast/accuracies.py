"""`fit --metric TASK_acc`: the runs' scores, and the curve from their loss to those."""

from collections import defaultdict
from statistics import fmean

import numpy as np

from dataledger.errors import LedgerError
from dataledger.forecast.fitted_runs import LOSS
from dataledger.model.rows import AccuracyRow
from dataledger.model.run_row import ScoredRun
from dataledger.model.scaling import AccuracyCurve
from dataledger.model.tasks import task_of
from dataledger.query import Session
from dataledger.scaling import accuracy_law
from dataledger.scaling.solver import Array

_MEAN = "mean_acc"
Scores = dict[str, dict[str, AccuracyRow]]
"""By the accuracy's name, and then by run."""


def is_accuracy(metric: str | None) -> bool:
    return bool(metric) and all(task_of(name.strip()) for name in str(metric).split(","))


def _asked(sql: Session, metric: str, runs: set[str]) -> Scores:
    """`mean_acc` is the mean of all `TASK_acc`, unless the runs have a score of that name."""
    every: Scores = defaultdict(dict)
    for score in sql.typed(AccuracyRow, "scaling.accuracies"):
        if score["run"] in runs:
            every[score["name"]][score["run"]] = score
    if metric == _MEAN and _MEAN not in every and every:
        return {name: own for name, own in every.items() if not name.endswith("acc_norm")}
    spellings = {f"{task_of(name)}_acc".lower(): name for name in reversed(every)}
    spellings |= {name.lower(): name for name in every}
    names = [name.strip() for name in metric.split(",")]
    if absent := [name for name in names if name.lower() not in spellings]:
        raise LedgerError(
            f"No chosen run has the accuracy {absent[0]!r} at its end. There are:"
            f" {', '.join(every) or 'none'}."
        )
    return {name: every[spellings[name.lower()]] for name in names}


def fit(
    sql: Session, rows: list[ScoredRun], metric: str, loss_metric: str, chance: float | None
) -> tuple[AccuracyCurve, dict[str, Array], list[str]]:
    """The curve, its draws, and any warnings. A mean of tasks is fitted as one task."""
    scores = _asked(sql, metric, {row["run"] for row in rows})
    scored = [row for row in rows if all(row["run"] in own for own in scores.values())]
    if len(scored) < accuracy_law.LEAST_RUNS:
        raise LedgerError(
            f"{len(scored)} runs with both a loss and {metric} are too few: it takes"
            f" {accuracy_law.LEAST_RUNS}."
        )
    used = [own[row["run"]] for own in scores.values() for row in scored]
    if not 0 <= (worst := max(used, key=lambda score: abs(score["value"] - 0.5)))["value"] <= 1:
        raise LedgerError(
            f"The {worst['name']} of {worst['run']!r} is {worst['value']:g}, which looks like a"
            " percentage. An accuracy is a share from 0 to 1."
        )
    losses = np.array([row[LOSS] for row in scored])
    accuracies = np.array([score["value"] for score in used]).reshape(len(scores), -1).mean(0)
    unknown = sorted({score["task"] for score in used if score["chance"] is None})
    if chance is None and not unknown:
        chance = fmean(score["chance"] or 0 for score in used)
    solved, warnings = accuracy_law.solve(losses, accuracies, chance), []
    if chance is None:
        chance = float(np.sort(accuracies)[:3].mean())
        warnings.append(
            f"The chance level of {', '.join(unknown[:5])} is not known, so that of the worst runs,"
            f" {chance:.1%}, stands for it. Give it with --chance."
        )
    lead, correlation = accuracy_law.lead_and_correlation(losses, accuracies, chance)
    curve = AccuracyCurve(
        tasks=list(scores),
        loss_metric=loss_metric,
        runs=len(scored),
        chance=chance,
        lead=lead,
        correlation=correlation,
        has_signal=lead >= accuracy_law.LEAST_LEAD
        and correlation >= accuracy_law.LEAST_CORRELATION,
        best_loss=float(losses.min()),
        noise=solved.noise,
        leaks=sorted({score["task"] for score in used if score["leakage"] == "leaked"}),
    )
    return curve, solved.draws, warnings
