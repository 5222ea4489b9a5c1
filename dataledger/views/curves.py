"""Runs' metrics against steps, tokens, FLOPs or epochs."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dataledger.model.run import RunDetails
from dataledger.scaling.accounting import Batches
from dataledger.text.kernel import Floats

AXES = {"steps": "steps", "tokens": "tokens", "flops": "FLOPs", "epochs": "epochs"}
_MOST_POINTS = 400


class Line(NamedTuple):
    run: str
    places: Floats
    values: Floats
    epoch_ends: list[float]
    forecast: Floats
    """Rows of a place, the loss that is on record for it, and the ends of its interval."""


def _placed(run: RunDetails, steps: Iterable[int], across: str) -> Floats | None:
    """None if the run does not say enough."""
    row = run.run
    if across == "steps":
        return np.fromiter(steps, float)
    if row["batch_tokens"]:
        batches = Batches(row["batch_tokens"], run.curves.get("batch_tokens", {}))
        tokens = np.fromiter(map(batches.tokens_after, steps), float)
    elif row["processed_tokens"] and row["steps"]:
        tokens = np.fromiter(steps, float) * row["processed_tokens"] / row["steps"]
    else:
        return None
    factor = {
        "tokens": 1,
        "flops": 6 * (row["params"] or 0),
        "epochs": 1 / (row["unique_tokens"] or math.inf),
    }[across]
    return tokens * factor if factor else None


def line_of(run: RunDetails, metric: str, across: str) -> Line | None:
    """A long curve is averaged in stretches."""
    finite = {
        step: value for step, value in run.curves.get(metric, {}).items() if math.isfinite(value)
    }
    if not finite or (places := _placed(run, finite, across)) is None:
        return None
    starts = np.unique(np.linspace(0, len(places), _MOST_POINTS, endpoint=False).astype(int))
    sizes = np.diff(starts, append=len(places))
    means = [
        np.add.reduceat(each, starts) / sizes
        for each in (places, np.fromiter(finite.values(), float))
    ]
    ends = _placed(
        run, (e["last_step"] for e in run.epochs if e["complete"] and e["last_step"]), across
    )
    ahead = [point for point in run.forecast if point["metric"] == metric]
    later = _placed(run, (point["step"] for point in ahead), across)
    band = np.array([(point["loss"], point["low"], point["high"]) for point in ahead]).reshape(
        -1, 3
    )
    return Line(
        run.run["run"],
        means[0],
        means[1],
        [] if ends is None else ends.tolist(),
        np.c_[later, band],
    )
