"""What the report says of the runs and their fit."""

import math
from collections import defaultdict
from dataclasses import dataclass

from dataledger.errors import UsageError
from dataledger.forecast.fits import own_laws
from dataledger.model.events import FitEvent
from dataledger.model.run import RunCheck, RunDetails
from dataledger.model.scaling import Fit, Law
from dataledger.model.values import Row
from dataledger.query import Session
from dataledger.runs.checks import check
from dataledger.runs.details import details, loss_basis
from dataledger.runs.pinning import evaluated_by_texts
from dataledger.scaling.forms import FORMS
from dataledger.store.root import Store

_MOST_CURVES = 9


@dataclass(frozen=True)
class Training:
    """`points` are the finished runs whose `loss` is on one scale; `others` counts the rest."""

    points: list[Row]
    others: int
    curves: list[tuple[RunDetails, RunCheck]]
    recorded: list[Row]
    fit: Fit | None
    law: Law | None

    @property
    def basis(self) -> list[Row]:
        """The points that the fit rests on; with no fit, all of them."""
        return [point for point in self.points if point["fitted"] or not self.fit]

    @property
    def foretold(self) -> list[Row]:
        """The points outside the fit whose loss it predicted on record."""
        named = {row["run"] for row in self.recorded if self.law and row["law"] == self.law.name}
        return [point for point in self.points if point["run"] in named and not point["fitted"]]


def _chosen_fit(store: Store, name: str | None) -> Fit | None:
    """The fit that is named, else the newest of those that rest on the most runs."""
    fits = {event.name: event.fit for event in store.journal.events(FitEvent)}
    if name and name not in fits:
        raise UsageError(f"There is no fit {name!r}. The fits are: {', '.join(fits) or 'none'}.")
    if name:
        return fits[name]
    of_losses = [fit for fit in fits.values() if FORMS[fit.form].loss] or list(fits.values())
    return max(reversed(of_losses), key=lambda fit: len(fit.runs), default=None)


def _comparable(runs: list[Row], fitted: set[str]) -> list[Row]:
    """The runs on the fit's scale, or with no fit on the commonest one."""
    loss = "val_loss" if any(run["val_loss"] for run in runs) else "train_loss"
    groups = defaultdict(list)
    for run in runs:
        sized = run["status"] == "finished" and run["params"] and run["processed_tokens"]
        if sized and 0 < (run[loss] or 0) < math.inf:
            point = run | {"loss": run[loss], "fitted": run["run"] in fitted}
            groups[tuple(loss_basis(run).values())].append(point)
    pooled = [run for group in groups.values() if any(r["fitted"] for r in group) for run in group]
    return pooled or max(groups.values(), key=len, default=[])


def training(store: Store, sql: Session, fit_name: str | None) -> Training:
    runs, fit = (
        evaluated_by_texts(store, sql.rows("FROM runs ORDER BY run")),
        _chosen_fit(store, fit_name),
    )
    points = _comparable(runs, set(fit.runs if fit else ()))
    shown = [details(sql, row["run"]) for row in sql.ask("report.curves", most=_MOST_CURVES)]
    curves, recorded = [(run, check(run)) for run in shown], sql.ask("report.recorded")
    law = own_laws(store)[fit.name] if fit else None
    return Training(points, len(runs) - len(points), curves, recorded, fit, law)
