"""`predict --run`: the rest of a run's curve, helped by the ledger's finished runs."""

import math
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from dataledger.errors import InputError, LedgerError, option
from dataledger.model.constants import USEFUL_EPOCHS
from dataledger.model.run import Curves
from dataledger.model.run_row import RunRow
from dataledger.model.scaling import CurvePoint, Prediction
from dataledger.query import Session
from dataledger.readers import in_memory
from dataledger.runs.details import decoded, details
from dataledger.runs.importers.log_file import LogFile
from dataledger.runs.metric_names import canonical
from dataledger.scaling import accounting, curve_law
from dataledger.scaling.curve_law import Training
from dataledger.scaling.progress import Progress
from dataledger.scaling.schedules import Named
from dataledger.settings.recipe import Recipe
from dataledger.settings.scaling import PredictSettings

_CANDIDATES, _PEER_POINTS, _FORECAST_POINTS, _EARLY = 48, 400, 100, 0.1


def _rates_in(path: Path, label: str) -> dict[int, float]:
    table = LogFile(path, Recipe.encoding, {}).table
    column = next((name for name in table.columns if canonical(name) == "lr"), None)
    if "step" not in table.roles or not column:
        raise InputError(
            f"{label}: a schedule has the columns step and learning_rate, and this has:"
            f" {', '.join(table.columns) or 'none'}."
        )
    rates = table.points(table.lines, column) or {}
    if not any(rates.values()) or not all(0 <= rate < math.inf for rate in rates.values()):
        raise InputError(f"{label}: its learning rates must be numbers from 0 up, and not all 0.")
    return rates


def _schedule(given: object) -> Named | dict[int, float] | None:
    """A name, a table's file, or a table in memory."""
    if given is None:
        return None
    with ExitStack() as copies:
        [source, *_] = in_memory.paths_and_tables(given, copies) or [""]
        if not isinstance(source, str):
            return _rates_in(Path(str(source.copy)), "The schedule")
    path = Path(source).expanduser()
    return _rates_in(path, source) if path.is_file() else Named.parse(source)


def _metric(name: str, curves: Curves, given: str | None) -> str:
    """By default the validation loss, if enough of it is logged."""
    usual = ("val_loss", "train_loss")
    enough = [each for each in usual if len(curves.get(each, ())) > curve_law.LEAST_POINTS]
    metric = given or next(iter([*enough, *(each for each in usual if each in curves)]), "val_loss")
    if metric not in curves:
        raise LedgerError(
            f"{name!r} has too few points to forecast from: it has logged no {metric}."
            + (f" Choose with {option('--metric')} among: {', '.join(curves)}." if curves else "")
        )
    return metric


def _finished(sql: Session, run: RunRow, metric: str, last_step: int) -> dict[str, Training]:
    rows = sql.typed(
        RunRow,
        "scaling.peers",
        run=run["run"],
        metric=metric,
        eval_set=run["eval_sha256"] or run["eval_set"],
        steps=last_step,
        params=run["params"],
        most=_CANDIDATES,
    )
    curves: defaultdict[str, Curves] = defaultdict(dict)
    names = [row["run"] for row in rows]
    for own in sql.ask("scaling.thinned_curves", runs=names, metric=metric, most=_PEER_POINTS):
        curves[own["run"]][own["name"]] = dict(zip(own["steps"], own["values"], strict=True))
    whole = {
        row["run"]: Progress(row, row["config"], curves[row["run"]], metric).finished()
        for row in map(decoded, rows)
    }
    return {name: training for name, training in whole.items() if training}


def _doubts(run: RunRow, training: Training, tokens: float | None) -> list[str]:
    doubts = []
    if training.share_done < _EARLY:
        doubts.append(
            f"It has done only {training.share_done:.0%} of its steps, so expect a larger error."
        )
    if tokens and tokens > USEFUL_EPOCHS * (run["unique_tokens"] or math.inf):
        doubts.append(
            f"It will pass {USEFUL_EPOCHS} epochs, and the forecast takes all tokens as new."
        )
    if run["parent_run"]:
        doubts.append(
            "It goes on from another run, and the method was tried on runs from scratch only."
        )
    return doubts


def predict(sql: Session, settings: PredictSettings) -> Prediction:
    name = str(settings.run)
    record = details(sql, name)
    run, metric = record.run, _metric(name, record.curves, settings.metric)
    progress = Progress(run, run["config"], record.curves, metric)
    progress.refuse_if_not_finite()
    rates, schedule, warnings = progress.scheduled(_schedule(settings.schedule), settings.steps)
    training = progress.training(rates)
    finished = _finished(sql, run, metric, rates.last_step)
    peers = [list(finished)[place] for place in curve_law.peers_of(training, [*finished.values()])]
    steps = np.unique(np.linspace(progress.now + 1, rates.last_step, _FORECAST_POINTS).round())
    band = curve_law.rest_of(training, steps, [finished[peer] for peer in peers])
    curve = [
        CurvePoint(step=int(step), loss=loss, low=low, high=high)
        for step, loss, low, high in np.c_[steps, *band].tolist()
    ]
    so_far = run["processed_tokens"]
    tokens = so_far * rates.last_step / run["steps"] if so_far and run["steps"] else None
    flops = accounting.flops(run["params"], tokens) if run["params"] and tokens else None
    return Prediction(
        law=f"curve@{progress.now}",
        source=f"its {metric} up to step {progress.now:,}, and {len(peers)} finished runs",
        params_kind=run["params_kind"],
        loss=curve[-1]["loss"],
        loss_low=curve[-1]["low"],
        loss_high=curve[-1]["high"],
        params=run["params"],
        tokens=tokens,
        flops=flops,
        run=name,
        metric=metric,
        schedule=schedule,
        curve=curve,
        peers=peers,
        warnings=warnings + _doubts(run, training, tokens),
    )
