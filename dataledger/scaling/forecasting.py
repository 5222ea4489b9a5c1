"""A fit of losses as a law to forecast by: its backtest by reach, and the run to add next."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dataledger.model.scaling import Law, NextRun, Reach
from dataledger.scaling import accounting, blending, intervals, planning
from dataledger.scaling.forms import FORMS, blend
from dataledger.scaling.forms.form import Constants
from dataledger.scaling.loss_fits import Points
from dataledger.scaling.solver import Array

REACHES = (3, 10, 30, 100)
TRIAL_DRAWS = 60
"""The resamples of a fit that is made only to be scored."""
_SIZE_FACTORS = (0.25, 0.5, 1, 2, 4)


def residuals_of(form: str, constants: Constants, points: Points) -> list[list[float]]:
    predicted = FORMS[form].losses(constants, points.params, points.tokens, points.unique)
    rows = np.c_[points.params, points.tokens, np.log(points.loss / predicted)]
    return list(rows.tolist())


def law_of(form: str, constants: Constants, samples: Constants, points: Points) -> Law:
    sizes = {"params": points.params, "tokens": points.tokens, "flops": points.flops}
    return Law(
        name="the fit",
        form=form,
        constants=dict(constants),
        source="",
        params_kind=None,
        ranges={name: [values.min(), values.max()] for name, values in sizes.items()},
        basis={},
        samples={name: draws.tolist() for name, draws in samples.items()},
        residuals=residuals_of(form, constants, points),
    )


def blended(
    points: Points, draws: int = TRIAL_DRAWS, seed: int = 0, of_all: Constants | None = None
) -> Law:
    """`of_all` is the fit of all the runs alike, which serves for the small ones."""
    constants, samples = blending.fit(points, draws, seed)
    if of_all:
        middle = float(np.sqrt(points.flops.min() * points.flops.max()))
        constants = {**of_all, **constants, blend.HANDOVER: middle}
    return law_of("blend", constants, samples, points)


def split(points: Points, reach: float) -> tuple[Points, Points]:
    """The runs with at most 1/reach of the most compute, and those with at least half of it."""
    most = points.flops.max()
    return points[points.flops <= most / reach], points[points.flops >= most / 2]


def scored(found: intervals.Band, observed: Array) -> tuple[float, float, float]:
    """The mean relative error, the share inside the interval, and its mean relative width."""
    return (
        float(np.abs(found.loss / observed - 1).mean()),
        float(((found.low <= observed) & (observed <= found.high)).mean()),
        float(((found.high - found.low) / observed).mean()),
    )


def by_reach(points: Points, fit: Callable[[Points], Law | None]) -> list[Reach]:
    """`fit` gives None for runs that are too few."""
    rows: list[Reach] = []
    for reach in REACHES:
        small, large = split(points, reach)
        if rows and rows[-1].fitted == len(small.loss):
            rows[-1] = replace(rows[-1], reach=reach)
        elif law := fit(small):
            found = intervals.band(law, large.params, large.tokens, large.unique)
            rows.append(Reach(reach, len(small.loss), len(large.loss), *scored(found, large.loss)))
    return rows


def next_run(points: Points, flops: float, seed: int) -> NextRun:
    """Each candidate is added at the loss that is forecast for it, and the blend is fitted again.

    They cost a tenth of `flops`, or as much as all the runs so far if that is less.
    """
    law = blended(points, seed=seed)
    goal = planning.choose(law, planning.Budget(flops))
    cost = min(flops / 10, float(points.flops.sum()))
    middle = planning.choose(law, planning.Budget(cost)).params

    def width(by: Law) -> float:
        found = intervals.band(by, goal.params, goal.tokens, goal.tokens)
        return scored(found, found.loss)[2]

    def width_with(params: float) -> float:
        tokens = cost / accounting.flops(params, 1)
        run = (params, tokens, tokens, blend.loss(law.constants, params, tokens, None))
        more = Points(*map(np.append, vars(points).values(), run))
        return width(blended(more, seed=seed))

    after, params = min((width_with(middle * factor), middle * factor) for factor in _SIZE_FACTORS)
    return NextRun(flops, params, cost / accounting.flops(params, 1), cost, width(law), after)
