"""The pages of runs: their table, their curves and facts, and the documents of a step."""

from collections.abc import Sequence

import numpy as np
from flask import Blueprint, Response, request, url_for

from dataledger.errors import LedgerError, UsageError, with_flags
from dataledger.model.run import LIVE, RunDetails
from dataledger.runs import step_documents
from dataledger.runs.details import check, compare, details
from dataledger.views import curves, words
from dataledger.views.plotting import COLOURS, Chart
from dataledger.views.records import statement
from dataledger.views.viewer.context import (
    PAGE_ROWS,
    asked,
    asked_number,
    asked_whole,
    offset,
    page,
    sql,
    store,
)

pages = Blueprint("runs", __name__)
COLUMNS = {
    "run": "run",
    "status": "status",
    "dataset": "dataset",
    "params": "parameters",
    "processed_tokens": "processed tokens",
    "unique_tokens": "unique tokens",
    "epochs": "epochs",
    "flops": "FLOPs",
    "val_loss": "validation loss",
}
_BOTH_LOSSES = "train and validation loss"


def _ticked() -> list[str]:
    return list(dict.fromkeys(request.args.getlist("run")))


@pages.get("/runs")
def listed() -> str:
    """`sort` is a column, after a minus sign for the greatest first."""
    key, is_falling = asked("sort").removeprefix("-"), asked("sort").startswith("-")
    key = key if key in COLUMNS else "run"
    query = (
        f"SELECT {', '.join(COLUMNS)}, count(*) OVER () AS total FROM ({statement('runs')})"
        f" ORDER BY {key} {'DESC' if is_falling else 'ASC'} NULLS LAST, run"
        " LIMIT $most OFFSET $offset"
    )
    values = {"search": asked("q"), "revision": asked("revision"), "offset": offset()}
    rows = sql().rows(query, values | {"most": PAGE_ROWS}) if store().exists else []
    sorting = {"columns": COLUMNS, "key": key, "is_falling": is_falling}
    return page("runs", "Runs", rows=rows, ticked=_ticked(), **sorting)


def _chosen() -> list[RunDetails]:
    if not 1 <= len(names := _ticked()) <= len(COLOURS):
        raise UsageError(f"Tick from 1 to {len(COLOURS)} runs.")
    return [details(sql(), name, with_curves=False) for name in names]


def _chart(runs: Sequence[RunDetails], metric: str, span: tuple[float, float] | None) -> Chart:
    across = asked("x") if asked("x") in curves.AXES else "steps"
    view = curves.View(curves.LOSSES if metric == _BOTH_LOSSES else (metric,), across, span)
    chart = curves.chart(sql(), runs, view)
    chart.source = url_for(".zoomed", run=_ticked(), metric=metric, x=across)
    traceable = [run.run["run"] for run in runs if run.run["export"]]
    for series in (each for each in chart.series if each.steps is not None):
        if (name := series.name if runs[1:] else runs[0].run["run"]) in traceable:
            series.link = url_for(".step", run=name) + "&step="
    return chart


@pages.get("/runs/zoomed")
def zoomed() -> Response:
    ends = [asked_number(name, name) or 0 for name in ("from", "to")]
    chart = _chart(_chosen(), asked("metric"), (min(ends), max(ends)))
    return Response(chart.json(), mimetype="application/json")


def _largest_rise(run: RunDetails) -> int | None:
    """The step at which its train loss rose most."""
    steps, losses = curves.curve(sql(), run.run["run"], "train_loss")
    with np.errstate(invalid="ignore"):
        rises = np.nan_to_num(np.diff(losses))
    return int(steps[rises.argmax() + 1]) if rises.max(initial=0) > 0 else None


@pages.get("/runs/curves")
def curves_of() -> str:
    runs, names = _chosen(), _ticked()
    logged = sorted(row["name"] for row in sql().ask("viewer.metric_names", runs=names))
    metrics = [_BOTH_LOSSES] * bool(set(curves.LOSSES).intersection(logged)) + logged
    metric = asked("metric") or next(iter(metrics), _BOTH_LOSSES)
    chart, [first, *others] = _chart(runs, metric, None), runs
    drawn = {series.name for series in chart.series}
    return page(
        "curves",
        f"{len(names)} runs" if others else names[0],
        runs=runs,
        metrics={name: words.run_fact(name) for name in (*metrics, metric)},
        metric=metric,
        axes=curves.AXES,
        chart=chart,
        undrawn=[name for name in names if (name not in drawn if others else not drawn)],
        is_live=any(run.run["status"] in (LIVE, "planned") for run in runs),
        comparison=compare(store(), runs) if others else None,
        checked=None if others else check(sql(), first),
        rise=_largest_rise(first) if first.run["export"] and not others else None,
    )


@pages.get("/runs/step")
def step() -> str:
    run, number = details(sql(), asked("run"), with_curves=False), asked_whole("step")
    rows, failure = [], None
    try:
        if not number:
            raise UsageError("Give a step, from 1 on.")
        rows = step_documents.batch(store(), sql(), run, number, in_order=bool(asked("in_order")))
    except LedgerError as error:
        failure = with_flags(error.message)
    exports = sql().rows("SELECT revision FROM exports WHERE export_id = ?", [run.run["export"]])
    return page(
        "step",
        f"Step {number or ''} of {run.run['run']}",
        run=run.run,
        number=number,
        rows=rows,
        failure=failure,
        revision=exports[0]["revision"] if exports else None,
    )
