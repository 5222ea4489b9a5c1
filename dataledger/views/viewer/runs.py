"""The pages of runs, fits and comparisons."""

from flask import Blueprint, request

from dataledger.errors import LedgerError, UsageError
from dataledger.forecast.own_laws import own_fits
from dataledger.model.run import LIVE
from dataledger.runs.details import check, compare, details
from dataledger.store import sql_files
from dataledger.views.curves import AXES, line_of
from dataledger.views.training import training
from dataledger.views.viewer.context import PAGE_ROWS, asked, offset, page, sql, store

pages = Blueprint("runs", __name__)
COLUMNS = {
    "run": "run",
    "status": "status",
    "dataset": "dataset",
    "params": "N",
    "processed_tokens": "tokens",
    "unique_tokens": "D",
    "epochs": "epochs",
    "flops": "FLOPs",
    "val_loss": "validation loss",
}
_MOST_COMPARED = 10


@pages.get("/runs")
def listed() -> str:
    key, is_falling = asked("sort") if asked("sort") in COLUMNS else "run", asked("order") == "down"
    query = sql_files.statements("viewer")["runs"].format(
        order=f"{key} {'DESC' if is_falling else 'ASC'}"
    )
    values = {"search": asked("q"), "most": PAGE_ROWS + 1, "offset": offset()}
    rows = sql().rows(query, values) if store().exists else []
    return page("runs", "Runs", rows=rows, columns=COLUMNS, key=key, is_falling=is_falling)


@pages.get("/runs/curves")
def curves() -> str:
    names = list(dict.fromkeys(request.args.getlist("run")))
    if not 1 <= len(names) <= _MOST_COMPARED:
        raise UsageError(f"Choose from 1 to {_MOST_COMPARED} runs.")
    found = [details(sql(), name) for name in names]
    metrics = sorted(
        {name for run in found for name in run.curves},
        key=lambda n: (n != "val_loss", n != "train_loss", n),
    )
    metric = asked("metric") or next(iter(metrics), "")
    across = asked("x") if asked("x") in AXES else "steps"
    lines = {name: line_of(run, metric, across) for name, run in zip(names, found, strict=True)}
    return page(
        "curves",
        ", ".join(names),
        runs=found,
        metrics=metrics,
        metric=metric,
        axes=AXES,
        across=across,
        lines=[line for line in lines.values() if line],
        undrawn=[name for name, line in lines.items() if not line],
        is_live=any(run.run["status"] == LIVE for run in found),
        comparison=compare(store(), found) if names[1:] else None,
        checked=None if names[1:] else check(sql(), found[0]),
    )


@pages.get("/fits")
def fits() -> str:
    return page("fits", "Fits", fits=[event.fit for event in reversed(own_fits(store()).values())])


@pages.get("/fits/one")
def fit() -> str:
    if not (event := own_fits(store()).get(asked("name"))):
        raise LedgerError(f"There is no fit {asked('name')!r}.")
    study = training(store(), sql(), event.name, None, most_curves=0)
    return page("fit", event.name, study=study, ablation=event.fit)
