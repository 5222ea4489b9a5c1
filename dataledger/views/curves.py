"""The chart of runs' metrics against steps, tokens, FLOPs or epochs."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dataledger.model.run import RunDetails
from dataledger.query import Session
from dataledger.scaling.accounting import Batches
from dataledger.store import sql_files
from dataledger.text.kernel import Floats, Indexes
from dataledger.views import words
from dataledger.views.plotting import COLOURS, GREY, Axis, Chart, Mark, Series, Stretches
from dataledger.views.thinning import thinned

AXES = {"steps": "steps", "tokens": "tokens", "flops": "FLOPs", "epochs": "epochs"}
LOSSES = ("train_loss", "val_loss")
_MOST_MARKS = 24
_SETTLING = 0.05
"""The share of a curve in which its first fall may lie above the chart."""


def curve(sql: Session, run: str, metric: str) -> tuple[Indexes, Floats]:
    """Its steps, in order, and their values."""
    query = sql_files.statements("viewer")["curve"]
    found = sql.db.execute(query, {"run": run, "name": metric}).fetchnumpy()
    steps, values = np.asarray(found["step"]), np.ma.filled(found["value"], np.nan)
    if (steps[1:] < steps[:-1]).any():
        order = steps.argsort(kind="stable")
        return steps[order], values[order]
    return steps, values


def _placing(run: RunDetails, across: str) -> Callable[[Floats], Floats] | None:
    """From steps to places on an axis; None if the run does not say enough."""
    row = run.run
    if across == "steps":
        return np.asarray
    factor = {
        "tokens": 1,
        "flops": 6 * (row["params"] or 0),
        "epochs": 1 / (row["unique_tokens"] or math.inf),
    }[across]
    if factor and row["batch_tokens"]:
        batches = Batches(row["batch_tokens"], run.curves.get("batch_tokens", {}))
        return lambda steps: np.interp(steps, *batches.corners(int(steps.max(initial=0)))) * factor
    if factor and row["processed_tokens"] and row["steps"]:
        a_step = row["processed_tokens"] / row["steps"] * factor
        return lambda steps: steps * a_step
    return None


@dataclass(frozen=True)
class View:
    """What to draw. `span` is the part of the axis `across` that the reader has zoomed to."""

    metrics: Sequence[str] = LOSSES
    across: str = "steps"
    span: tuple[float, float] | None = None
    stretches: int = 500


def _logged(sql: Session, run: RunDetails, metric: str, view: View) -> Series | None:
    steps, values = curve(sql, run.run["run"], metric)
    if not len(steps) or not (placed := _placing(run, view.across)):
        return None
    if view.span:
        first, end = placed(steps.astype(float)).searchsorted(view.span)
        within = slice(max(first - 1, 0), end + 1)
        steps, values = steps[within], values[within]
    few = thinned(steps, values, view.stretches)
    return Series(
        "line",
        run.run["run"],
        GREY,
        placed(few.steps),
        few.values,
        detail=words.run_fact(metric),
        steps=few.steps,
        stretches=Stretches(placed(few.mean_steps), few.means, few.points),
        not_finite=placed(few.not_finite),
    )


def _forecast(run: RunDetails, view: View, name: str, colour: str) -> Iterator[Series]:
    ahead = [point for point in run.forecast if point["metric"] in view.metrics]
    if ahead and (placed := _placing(run, view.across)):
        steps, loss, low, high = np.array(
            [(p["step"], p["loss"], p["low"], p["high"]) for p in ahead]
        ).T
        yield Series("band", name, colour, placed(steps), loss, low, high, True, detail="forecast")


def _epoch_ends(run: RunDetails, across: str, colour: str, most: int) -> list[Mark]:
    ends = [(e["epoch"], step) for e in run.epochs if e["complete"] and (step := e["last_step"])]
    if not ends or across == "epochs" or not (placed := _placing(run, across)):
        return []
    stride = -(-len(ends) // most)
    shown = ends[stride - 1 :: stride]
    places = placed(np.array([step for _, step in shown], float)).tolist()
    return [Mark(x, f"epoch {n}", colour) for x, (n, _) in zip(places, shown, strict=True)]


def _settled(series: Sequence[Series]) -> tuple[float, float] | None:
    """The span of the values but for the first steps' fall, which would flatten the rest."""
    shown = []
    for each in series:
        values = np.array(each.y)[np.isfinite(each.y)]
        early = int(_SETTLING * len(values))
        shown += [values[early:], values[1:][np.diff(values) > 0.1 * np.abs(values[:-1])]]
        shown += [np.array(end) for end in (each.low, each.high) if end is not None]
    every = np.concatenate([[], *shown])
    return (float(every.min()), float(every.max())) if len(every) else None


def chart(sql: Session, runs: Sequence[RunDetails], view: View, key: str = "curves") -> Chart:
    """One run has a colour for each metric. Several have one each, and dash a second metric."""
    series, marks, is_alone = [], [], len(runs) == 1
    for number, run in enumerate(runs):
        colour = COLOURS[number % len(COLOURS)]
        for place, metric in enumerate(view.metrics):
            if line := _logged(sql, run, metric, view):
                line.colour, line.is_dashed = colour, bool(place and not is_alone)
                if is_alone:
                    line.name, line.detail, line.colour = line.detail, "", COLOURS[place]
                series.append(line)
        if is_alone:
            series += _forecast(run, view, "forecast, with its 90% band", COLOURS[2])
        else:
            series += _forecast(run, view, run.run["run"], colour)
        most = max(_MOST_MARKS // len(runs), 1)
        marks += _epoch_ends(run, view.across, GREY if is_alone else colour, most)
    has_both = len({each.is_dashed for each in series if each.kind == "line"}) > 1
    captions = {
        "Train is solid, and validation dashed.": has_both,
        "A dotted line ends an epoch.": bool(marks),
        "A cross at the top is a value that was NaN or infinite.": any(
            len(each.not_finite) for each in series if each.not_finite is not None
        ),
    }
    metric = "loss" if tuple(view.metrics) == LOSSES else words.run_fact(view.metrics[0])
    return Chart(
        key,
        f"{metric[:1].upper()}{metric[1:]} by {AXES[view.across]}.",
        Axis(AXES[view.across], is_scientific=view.across == "flops"),
        Axis(words.visible(metric), span=None if view.span else _settled(series)),
        series,
        marks,
        " ".join(caption for caption, holds in captions.items() if holds),
    )
