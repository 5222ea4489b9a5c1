"""Whether a run is still on course for what was predicted of it."""

from collections.abc import Iterator

import numpy as np

from dataledger.errors import LedgerError
from dataledger.findings.checked import Checked, Unknown
from dataledger.model.events import PredictionEvent
from dataledger.model.run import Finding
from dataledger.scaling import curve_law
from dataledger.scaling.progress import Progress

_MARGIN = 1.5
"""A run must leave a 90% interval that is widened so many times, which one in a hundred does."""
_LAST_POINTS = 3
_ADVICE = (
    "Look at its data, its learning rate and its gradient norm since then, or forecast it anew."
)


def _off_its_band(run: Checked, forecast: PredictionEvent) -> Iterator[Finding]:
    columns = [(p["step"], p["loss"], p["high"] - p["low"]) for p in forecast.curve]
    steps, losses, widths = np.array(columns).T
    curve = run.curve(str(forecast.metric), 1)
    if not (since := [step for step in curve if steps[0] <= step <= steps[-1]][-_LAST_POINTS:]):
        raise Unknown(f"values of {forecast.metric} after its forecast")
    gaps = [curve[step] for step in since] - np.interp(since, steps, losses)
    if abs(np.median(gaps / np.interp(since, steps, widths / 2))) > _MARGIN:
        expected = np.interp(since[-1], steps, losses)
        half = np.interp(since[-1], steps, widths / 2)
        yield Finding(
            "left_prediction",
            f"At step {since[-1]:,} its {forecast.metric} is {curve[since[-1]]:.4g}, where"
            f" {forecast.law} predicted {expected - half:.4g} to {expected + half:.4g}.",
            _ADVICE,
        )


def _off_its_end(run: Checked, prediction: PredictionEvent) -> Iterator[Finding]:
    """A law predicts only the end, so the run's own curve must say where it is heading."""
    run.curve("val_loss", curve_law.LEAST_POINTS)
    progress = Progress(run.run, run.config, run.curves, "val_loss")
    try:
        rates = progress.scheduled(None, None).rates
        heading = curve_law.rest_of(progress.training(rates), rates.steps[-1:], [])
    except LedgerError:
        raise Unknown("a curve that can be forecast, with its schedule and planned steps") from None
    low, high = prediction.loss_low or 0, prediction.loss_high or 0
    if heading.low[0] > high or heading.high[0] < low:
        yield Finding(
            "left_prediction",
            f"It is heading for a loss of {heading.low[0]:.4g} to {heading.high[0]:.4g}, where"
            f" {prediction.law} predicted {low:.4g} to {high:.4g}.",
            "Compare its settings with those of the fitted runs, with `run compare`.",
        )


def left_prediction(run: Checked) -> Iterator[Finding]:
    """The newest forecast of its curve counts; with none, each law's prediction of its end."""
    if of_curve := [each for each in run.predictions if each.curve]:
        yield from _off_its_band(run, of_curve[-1])
    elif run.run["status"] != "finished":
        for prediction in run.predictions:
            if prediction.loss_low and prediction.metric in (None, "val_loss"):
                yield from _off_its_end(run, prediction)
