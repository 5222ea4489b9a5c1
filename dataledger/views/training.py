"""What the report says of the runs and their fit."""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from dataledger.errors import LedgerError, UsageError
from dataledger.forecast.fitted_runs import LOSS, with_metric
from dataledger.forecast.own_laws import Affinity, affinity, data_warning, own_fits, own_laws
from dataledger.model.manifest import Ref
from dataledger.model.rows import RecordedPrediction
from dataledger.model.run import RunCheck, RunDetails
from dataledger.model.run_row import ScoredRun
from dataledger.model.scaling import Fit, Law
from dataledger.query import Session
from dataledger.runs.details import check, details, loss_basis
from dataledger.runs.pinning import evaluated_by_texts
from dataledger.scaling.forms import FORMS
from dataledger.store.root import Store
from dataledger.views import curves
from dataledger.views.plotting import Chart

_MOST_CURVES = 9


class DrawnRun(ScoredRun):
    fitted: bool
    """Whether the fit rests on it."""


@dataclass(frozen=True)
class Training:
    """`points` are the finished runs whose losses are on one scale; `others` counts the rest."""

    points: list[DrawnRun]
    others: int
    timed_others: int
    """Of the others, those that have their wall-clock time."""
    curves: list[tuple[RunDetails, RunCheck, Chart]]
    recorded: list[RecordedPrediction]
    fit: Fit | None
    law: Law | None
    ablations: list[Fit]
    doubt: str | None

    @property
    def basis(self) -> list[DrawnRun]:
        """The points that the fit rests on; with no fit, all of them."""
        return [point for point in self.points if point["fitted"] or not self.fit]

    @property
    def foretold(self) -> list[DrawnRun]:
        """The points outside the fit whose loss it predicted on record."""
        named = {row["run"] for row in self.recorded if self.law and row["law"] == self.law.name}
        return [point for point in self.points if point["run"] in named and not point["fitted"]]


def _chosen_fit(store: Store, name: str | None, revision: str | None) -> Fit | None:
    """The fit that is named; else, of those nearest to the dataset, the newest with most runs."""
    fits, laws = {name: event.fit for name, event in own_fits(store).items()}, own_laws(store)
    if name and name not in fits:
        raise UsageError(f"There is no fit {name!r}. The fits are: {', '.join(fits) or 'none'}.")
    if name:
        arms = fits[name].comparisons
        return fits.get(f"{name}/{arms[0].baseline}") if arms else fits[name]

    def rank(fit: Fit) -> tuple[bool, Affinity, int]:
        is_of_losses = bool(FORMS[fit.form].loss) and not fit.accuracy
        return is_of_losses, affinity(store, laws[fit.name], revision), len(fit.runs)

    apt = [fit for fit in fits.values() if not fit.comparisons and rank(fit)[1] != Affinity.OTHER]
    return max(reversed(apt), key=rank, default=None)


def _comparable(runs: list[ScoredRun], fitted: set[str]) -> list[DrawnRun]:
    """The runs on the fit's scale, or with no fit on the commonest one."""
    groups = defaultdict(list)
    for run in runs:
        sized = run["status"] == "finished" and run["params"] and run["processed_tokens"]
        if sized and 0 < (run[LOSS] or 0) < math.inf:
            point: DrawnRun = {**run, "fitted": run["run"] in fitted}
            groups[tuple(loss_basis(run).values())].append(point)
    pooled = [run for group in groups.values() if any(r["fitted"] for r in group) for run in group]
    return pooled or max(groups.values(), key=len, default=[])


def _small_chart(sql: Session, run: RunDetails, number: int) -> Chart:
    found = curves.chart(sql, [run], curves.View(stretches=200), f"run-{number}")
    found.title, found.height = run.run["run"], 220
    return found


def training(
    store: Store,
    sql: Session,
    fit_name: str | None,
    data: Ref | None,
    most_curves: int = _MOST_CURVES,
) -> Training:
    """`data` is the dataset that the user asked about, if any."""
    fit = _chosen_fit(store, fit_name, data.revision if data else None)
    every = evaluated_by_texts(store, sql.runs("FROM internal.law_runs ORDER BY run"))
    usual = "val_loss" if any(run["val_loss"] for run in every) else "train_loss"
    runs = with_metric(sql, every, usual)
    if fit and fit.loss_metric != "val_loss":
        with suppress(LedgerError):  # The runs that had the fit's metric may all be archived.
            runs = with_metric(sql, every, fit.loss_metric)
    points = _comparable(runs, set(fit.runs if fit else ()))
    drawn = sql.ask("report.curves", most=most_curves) if most_curves else []
    shown = [details(sql, row["run"], with_curves=False) for row in drawn]
    charted = [(run, check(sql, run), _small_chart(sql, run, n)) for n, run in enumerate(shown)]
    recorded = sql.typed(RecordedPrediction, "report.recorded") if most_curves else []
    timed = sum(bool(run["seconds"]) for run in runs) - sum(bool(p["seconds"]) for p in points)
    law = own_laws(store)[fit.name] if fit else None
    ablations = [event.fit for event in own_fits(store).values() if event.fit.comparisons]
    doubt = data_warning(store, law, data) if law else None
    return Training(
        points, len(runs) - len(points), timed, charted, recorded, fit, law, ablations, doubt
    )
