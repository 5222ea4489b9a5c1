"""The charts of fits, plans and scores."""

import numpy as np

from dataledger import quantities
from dataledger.forecast.fitted_runs import points_of
from dataledger.model.constants import USEFUL_EPOCHS
from dataledger.model.scaling import ArmComparison, MixtureLaw, Plan, Residual
from dataledger.model.values import value_in
from dataledger.quantities import short
from dataledger.scaling import mixture_law, optimum_fits
from dataledger.scaling.forms import FORMS
from dataledger.scaling.intervals import band
from dataledger.scaling.laws import PUBLISHED
from dataledger.scaling.loss_fits import Points
from dataledger.text.kernel import Floats
from dataledger.views.plotting import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    ORANGE,
    PALE,
    Axis,
    Chart,
    Mark,
    Series,
    shade,
)
from dataledger.views.training import DrawnRun, Training
from dataledger.views.words import visible

_MOST_LINES, _ROW_HEIGHT = 6, 28


def _runs(rows: list[DrawnRun], x: str, shaded_by: Floats) -> list[Series]:
    """A point for each run, in a series for each shade."""
    colours = np.array([shade(each, shaded_by.min(), shaded_by.max()) for each in shaded_by])
    series = []
    for colour in dict.fromkeys(colours.tolist()):
        own = [rows[at] for at in np.flatnonzero(colours == colour)]
        notes = [f"{row['run']}: {short(row['params'] or 0)} parameters" for row in own]
        places, losses = [value_in(row, x) for row in own], points_of(own).loss
        series.append(Series("points", "", colour, places, losses, notes=notes))
    return series


def fit(study: Training) -> Chart:
    assert study.law
    seen, foretold = points_of(study.basis), study.foretold
    later = points_of(foretold)
    sizes = np.unique([*seen.params, *later.params])
    reach = [*seen.tokens, *later.tokens]
    tokens, series = np.geomspace(min(reach) / 1.3, max(reach) * 1.5, 40), []
    for size in sizes[np.unique(np.linspace(0, len(sizes) - 1, _MOST_LINES).round().astype(int))]:
        colour = shade(size, seen.params.min(), seen.params.max())
        name = f"{short(size)} parameters"
        series.append(Series("band", name, colour, tokens, *band(study.law, size, tokens, tokens)))
    least = min(np.nanmin(each.y) for each in series)
    series += _runs(study.basis, "processed_tokens", seen.params)
    if foretold:
        names = [row["run"] for row in foretold]
        held_out = Series("points", "held out", ORANGE, later.tokens, later.loss, notes=names)
        held_out.marker = "star"
        series.append(held_out)
    span = float(min(least, seen.loss.min())), float(seen.loss.max() + 0.2 * np.ptp(seen.loss))
    return Chart(
        "law",
        "The law, with its 90% interval.",
        Axis("tokens processed", is_log=True),
        Axis("loss", span=span),
        series,
        caption="A point is a run.",
    )


def backtest(rows: list[Residual]) -> Chart:
    observed, predicted = np.array([[row["observed"], row["predicted"]] for row in rows]).T
    ends = [float(each(np.r_[observed, predicted])) for each in (np.min, np.max)]
    names = [row["run"] for row in rows]
    return Chart(
        "backtest",
        "Backtest.",
        Axis("observed loss"),
        Axis("predicted loss"),
        [
            Series("line", "no error", GREY, ends, ends, is_dashed=True),
            Series("points", "a run", BLUE, observed, predicted, notes=names),
        ],
        caption="The largest runs, as a fit without them predicts them.",
    )


def profiles(study: Training) -> list[Points]:
    """The runs of each budget that was tried at three sizes or more."""
    seen = points_of(study.basis)
    groups = [seen[rows] for rows in optimum_fits.budgets(seen)] if len(seen.loss) else []
    return [group for group in groups if len(np.unique(group.params)) > 2]


def isoflop(study: Training) -> Chart:
    seen, caption = points_of(study.basis), "A point is a run."
    compute = seen.flops
    series = _runs(study.basis, "params", compute)

    def add(budget: float, sizes: Floats, losses: Floats, is_best: bool = False) -> None:
        name, colour = (
            f"{quantities.flops(budget)} FLOPs",
            shade(budget, compute.min(), compute.max()),
        )
        series.append(
            Series(
                "points" if is_best else "line",
                name,
                colour,
                sizes,
                losses,
                marker="inverted_triangle",
            )
        )

    if study.law and FORMS[study.law.form].loss:
        caption += " The lines are the law's, and a triangle marks the best size."
        sizes = np.geomspace(seen.params.min() / 1.5, seen.params.max() * 1.5, 60)
        for budget in np.geomspace(compute.min(), compute.max(), _MOST_LINES):
            tokens = budget / 6 / sizes
            loss = FORMS[study.law.form].losses(study.law.constants, sizes, tokens, tokens)
            add(budget, sizes, loss)
            if 0 < (best := loss.argmin()) < len(sizes) - 1:
                add(budget, sizes[[best]], loss[[best]], is_best=True)
    else:
        tried = profiles(study)
        for group in tried[:: 1 + len(tried) // 12]:
            order = group.params.argsort()
            add(group.flops[0], group.params[order], group.loss[order])
    y = Axis("loss", span=(float(seen.loss.min()), float(seen.loss.max())))
    x = Axis("parameters", is_log=True)
    return Chart("isoflop", "IsoFLOP profiles.", x, y, series, caption=caption)


def frontier(points: list[DrawnRun], cost: str, title: str) -> Chart:
    ordered = sorted(points, key=lambda point: value_in(point, cost))
    costs = np.array([value_in(point, cost) for point in ordered], np.float64)
    losses = points_of(ordered).loss
    repeats = np.array([(point["epochs"] or 0) > USEFUL_EPOCHS for point in ordered])
    names = np.array([point["run"] for point in ordered], object)
    series = [Series("stairs", "best so far", GREEN, costs, np.minimum.accumulate(losses))]
    kinds = ("a run", BLUE, ~repeats), (f"past {USEFUL_EPOCHS} epochs", ORANGE, repeats)
    for name, colour, own in kinds:
        if own.any():
            notes = names[own].tolist()
            series.append(Series("points", name, colour, costs[own], losses[own], notes=notes))
    x = Axis(title, is_log=True, is_scientific=cost == "flops")
    return Chart(cost, f"Loss by {title}.", x, Axis("loss"), series)


def _rows(key: str, title: str, x: Axis, names: list[str], series: list[Series]) -> Chart:
    """A row for each name, from the top down."""
    y = Axis("", labels=list(map(visible, names)))
    return Chart(key, title, x, y, series, height=70 + _ROW_HEIGHT * len(names))


def _ranged(row: int, name: str, colour: str, *values: float) -> Series:
    middle, low, high = ([value] for value in values)
    return Series("ranges", "", colour, middle, [row], low, high, notes=[name])


def laws(plan: Plan, size: str, title: str) -> Chart:
    series = []
    for row, choice in enumerate(plan.laws):
        best, colour = getattr(choice, size), GREY if choice.law in PUBLISHED else BLUE
        series.append(
            _ranged(row, choice.law, colour, best, *choice.intervals.get(size, (best, best)))
        )
    names, x = [choice.law for choice in plan.laws], Axis(title, is_log=True)
    chart = _rows(size, f"Each law's choice of {title}.", x, names, series)
    if size == "tokens" and plan.dataset:
        chart.marks = [Mark(plan.dataset.unique_tokens, "one epoch", ORANGE)]
    return chart


def multipliers(arms: list[ArmComparison], key: str) -> Chart:
    colours = {"better": GREEN, "worse": ORANGE, "undecided": GREY}
    series = [
        _ranged(row, a.arm, colours[a.verdict], a.multiplier, a.multiplier_low, a.multiplier_high)
        for row, a in enumerate(arms)
    ]
    title = f"The compute that {arms[0].baseline} needs to match each arm."
    chart = _rows(key, title, Axis("compute multiplier"), [arm.arm for arm in arms], series)
    chart.marks, chart.caption = [Mark(1, "no difference")], "A bar is a 90% interval."
    return chart


def mixture(law: MixtureLaw) -> Chart:
    count, series = len(law.parts), []
    for number, (part, most) in enumerate(zip(law.parts, law.most_tried, strict=True)):
        shares = np.linspace(0, most, 30)
        weights = np.outer(1 - shares, np.full(count, 1 / max(count - 1, 1)))
        weights[:, number] = shares
        colour = COLOURS[number % len(COLOURS)]
        series.append(Series("line", part, colour, 100 * shares, mixture_law.losses(law, weights)))
    return Chart(
        "mixture",
        "The predicted loss by each part's share.",
        Axis("its share of the tokens, in %"),
        Axis("mean loss"),
        series,
        caption="The other parts share the rest evenly. A line ends at the most that was tried.",
    )


def histogram(
    edges: Floats, tokens: Floats, threshold: float, keeps_high: bool, name: str
) -> Chart:
    middles = (edges[:-1] + edges[1:]) / 2
    is_kept = middles >= threshold if keeps_high else middles <= threshold
    series = [
        Series("columns", label, colour, middles[own], tokens[own], edges[:-1][own], edges[1:][own])
        for label, colour, own in (("kept", BLUE, is_kept), ("left out", PALE, ~is_kept))
    ]
    marks = [Mark(threshold, "threshold", ORANGE)]
    return Chart(
        "score", "Train tokens by score.", Axis(visible(name)), Axis("tokens"), series, marks
    )
