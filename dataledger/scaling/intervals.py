"""90% intervals: of a fit's constants, and of the loss of one real run."""

from typing import NamedTuple

import numpy as np

from dataledger.model.scaling import Law
from dataledger.scaling.forms import FORMS
from dataledger.scaling.forms.form import Numbers
from dataledger.scaling.solver import Array

LEVEL = 0.9
_ENDS = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
NORMAL = 1.645
FORM_ERROR = 0.0215
"""What the form's error adds to the half-width for each decade beyond the fitted runs."""
_LEAST_DECADES = 0.5
_CONSTANTS = 4


def interval(estimate: float, draws: Array) -> tuple[float, float]:
    """The middle LEVEL of the draws, widened if need be to hold the estimate."""
    low, high = np.nanquantile(draws, _ENDS)
    return float(min(low, estimate)), float(max(high, estimate))


class Band(NamedTuple):
    loss: Array
    low: Array
    high: Array


def decades_beyond(law: Law, params: Array, tokens: Array) -> Array:
    """The farthest that N, tokens or compute lies from the fitted range."""
    sizes = {"params": params, "tokens": tokens, "flops": 6 * params * tokens}
    ratios = [
        np.maximum(law.ranges[name][0] / size, size / law.ranges[name][1])
        for name, size in sizes.items()
    ]
    return np.asarray(np.log10(np.max(ratios, 0)).clip(0))


def run_noise(law: Law, params: Array, tokens: Array) -> Array:
    """The deviation from the law of the fitted runs most like each asked one.

    Likeness is in compute and in tokens a parameter. A quantile keeps a diverged run out of it.
    """
    n, t, residuals = np.array(sorted(law.residuals, key=lambda run: abs(run[2]))).T
    gaps = [
        (np.log10(np.clip(asked, seen.min(), seen.max()))[:, None] - np.log10(seen)) / decades
        for asked, seen, decades in ((params * tokens, n * t, 1), (tokens / params, t / n, 0.5))
    ]
    distance = np.square(gaps).sum(0)
    likeness = np.exp((distance.min(1, keepdims=True) - distance) / 2).cumsum(1)
    within = np.abs(residuals)[(likeness < 0.68 * likeness[:, -1:]).sum(1)]
    return np.asarray(within * np.sqrt(len(n) / max(len(n) - _CONSTANTS, 1)))


def band(
    law: Law, params: Numbers, tokens: Numbers, unique: Numbers, form_error: float = FORM_ERROR
) -> Band:
    """A fit's losses with their intervals. Those of one with `residuals` are of a real run."""
    params, tokens = np.broadcast_arrays(np.atleast_1d(params) * 1.0, np.atleast_1d(tokens) * 1.0)
    form = FORMS[law.form]
    loss = form.losses(law.constants, params, tokens, unique)
    if law.referee:
        judged = band(law.referee, params, tokens, unique, form_error)
        own = np.exp(NORMAL * run_noise(law.referee, params, tokens))
        return Band(loss, np.minimum(judged.low, loss / own), np.maximum(judged.high, loss * own))
    draws = {name: np.asarray(values)[:, None] for name, values in law.samples.items()}
    low, high = np.nanquantile(form.losses(draws, params, tokens, unique), _ENDS, axis=0)
    if not law.residuals:
        return Band(loss, np.minimum(low, loss), np.maximum(high, loss))
    parts = [
        np.log(high / low) / 2,
        NORMAL * run_noise(law, params, tokens),
        form_error * np.maximum(decades_beyond(law, params, tokens), _LEAST_DECADES),
    ]
    half = np.linalg.norm(parts, axis=0)
    return Band(loss, loss * np.exp(-half), loss * np.exp(half))
