"""The report's charts."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from dataledger import quantities
from dataledger.forecast.fitted_runs import points_of
from dataledger.model.constants import USEFUL_EPOCHS
from dataledger.model.run import RunDetails
from dataledger.model.scaling import ArmComparison, Plan, Residual
from dataledger.model.values import JsonObject, Row
from dataledger.quantities import short
from dataledger.scaling import optimum_fits
from dataledger.scaling.forms import FORMS
from dataledger.scaling.intervals import band
from dataledger.scaling.laws import PUBLISHED
from dataledger.scaling.loss_fits import Points
from dataledger.text.kernel import Floats
from dataledger.views.curves import Line
from dataledger.views.drawing import BLUE, GREEN, GREY, ORANGE, PALE, chart, label, scale
from dataledger.views.training import Training

_MOST_BARS, _MOST_POINTS, _MOST_MARKS, _MOST_LINES = 8, 300, 12, 6
_SHADES = colormaps["viridis"]


def _bars(
    axes: Axes, names: list[str], tokens: list[int], colours: list[str], rows: int = 0
) -> None:
    bars = axes.barh(range(len(names)), tokens, color=colours, tick_label=names)
    axes.bar_label(bars, list(map(short, tokens)), padding=3)
    axes.set(ylim=(max(rows, len(names)) - 0.4, -0.6), xlim=(0, 1.2 * max(*tokens, 1)), xticks=[])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


@chart(5, 2.5)
def funnel(axes: Axes, stages: list[Row]) -> None:
    """Tokens at each stage"""
    known = [stage for stage in stages if stage["tokens"] is not None]
    colours = [BLUE if stage["stage"] == "train" else PALE for stage in known]
    _bars(axes, [label(s["stage"]) for s in known], [s["tokens"] for s in known], colours)


@chart(5, 2.3)
def composition(axes: Axes, slices: list[Row]) -> None:
    """Tokens by slice"""
    shown, rest = slices[:_MOST_BARS], slices[_MOST_BARS:]
    if rest:
        shown.append({"value": f"{len(rest):,} more", "tokens": sum(s["tokens"] for s in rest)})
    colours = [BLUE if each["value"] and "documents" in each else GREY for each in shown]
    names = [label(each["value"]) for each in shown]
    _bars(axes, names, [each["tokens"] for each in shown], colours, _MOST_BARS + 1)


@chart(3.4, 2.3)
def curve(axes: Axes, run: RunDetails) -> None:
    """Loss by step, with a mark where each epoch ends"""
    settled = []
    for name, colour, width in (("train_loss", BLUE, 0.8), ("val_loss", ORANGE, 1.8)):
        points = np.array([*run.curves.get(name, {}).items()], float).reshape(-1, 2)
        points = points[np.isfinite(points[:, 1])]
        pieces = np.array_split(points, min(len(points), _MOST_POINTS) or 1)
        if len(points):
            steps, losses = np.array([piece.mean(0) for piece in pieces]).T
            axes.plot(steps, losses, color=colour, lw=width, label=name.removesuffix("_loss"))
            settled += list(losses[len(losses) // 12 :])
    ends = [(e["epoch"], step) for e in run.epochs if e["complete"] and (step := e["last_step"])]
    stride = 1 + len(ends) // _MOST_MARKS
    for epoch, step in ends[stride - 1 :: stride]:
        axes.axvline(step, color=GREY, lw=0.6, ls=":")
        place: JsonObject = {
            "transform": axes.get_xaxis_transform(),
            "ha": "center",
            "va": "bottom",
        }
        axes.text(step, 1, str(epoch), color=GREY, size=7, **place)
    if settled:  # The first steps would flatten the rest.
        margin = 0.1 * np.ptp(settled) or 0.1
        axes.set_ylim(min(settled) - margin, max(settled) + margin)
        axes.legend()
    scale(axes.xaxis, "step")
    axes.xaxis.grid(False)


@chart(5, 3.5)
def fit(axes: Axes, study: Training) -> None:
    """The fitted law with its interval, over the runs, for several model sizes"""
    assert study.law
    seen, foretold = points_of(study.basis, "loss"), study.foretold
    sizes = np.unique([*seen.params, *(row["params"] for row in foretold)])
    norm = LogNorm(sizes[0], sizes[-1] * 1.5)
    reach = [*seen.tokens, *(row["processed_tokens"] for row in foretold)]
    tokens = np.geomspace(min(reach) / 1.3, max(reach) * 1.5, 60)
    for size in sizes[np.unique(np.linspace(0, len(sizes) - 1, _MOST_LINES).round().astype(int))]:
        (loss, low, high), colour = band(study.law, size, tokens, tokens), _SHADES(norm(size))
        axes.plot(tokens, loss, color=colour, lw=1.2, label=f"N = {short(size)}")
        axes.fill_between(tokens, low, high, color=colour, alpha=0.15, lw=0)
    axes.scatter(seen.tokens, seen.loss, 14, color=_SHADES(norm(seen.params)), zorder=3)
    if foretold:
        later = points_of(foretold, "loss")
        axes.scatter(later.tokens, later.loss, 110, ORANGE, marker="*", zorder=4, label="held out")
    axes.set_ylim(top=min(axes.get_ylim()[1], seen.loss.max() + 0.3 * np.ptp(seen.loss)))
    scale(axes.xaxis, "tokens processed", log=True)
    scale(axes.yaxis, "loss")
    axes.legend()


@chart(5, 3.5)
def backtest(axes: Axes, rows: list[Residual]) -> None:
    """Predicted against observed, for the largest runs when the law is fitted without them"""
    observed, predicted = np.array([[row["observed"], row["predicted"]] for row in rows]).T
    axes.axline((observed[0], observed[0]), slope=1, color=GREY, lw=0.8, label="no error")
    axes.scatter(observed, predicted, 22, BLUE, zorder=3, label="predicted from the smaller")
    scale(axes.xaxis, "observed")
    scale(axes.yaxis, "predicted")
    axes.legend()


def profiles(study: Training) -> list[Points]:
    """The runs of each budget that was tried at three sizes or more."""
    seen = points_of(study.basis, "loss")
    groups = [seen[rows] for rows in optimum_fits.budgets(seen)] if len(seen.loss) else []
    return [group for group in groups if len(np.unique(group.params)) > 2]


@chart(5, 3.5)
def isoflop(axes: Axes, study: Training) -> None:
    """Loss by model size at fixed budgets of compute"""
    seen = points_of(study.basis, "loss")
    compute = seen.flops
    norm, tried = LogNorm(compute.min(), compute.max() * 1.5), profiles(study)
    axes.scatter(seen.params, seen.loss, 14, color=_SHADES(norm(compute)), zorder=3)
    if study.law and FORMS[study.law.form].loss:
        sizes = np.geomspace(seen.params.min() / 1.5, seen.params.max() * 1.5, 80)
        for budget in np.geomspace(compute.min(), compute.max(), _MOST_LINES):
            tokens, colour = budget / 6 / sizes, _SHADES(norm(budget))
            loss = FORMS[study.law.form].losses(study.law.constants, sizes, tokens, tokens)
            axes.plot(sizes, loss, color=colour, lw=1.2, label=f"{quantities.flops(budget)} FLOPs")
            if 0 < (best := loss.argmin()) < len(sizes) - 1:
                axes.plot(sizes[best], loss[best], "v", color=colour, ms=5)
        margin = 0.15 * np.ptp(seen.loss)
        axes.set_ylim(seen.loss.min() - margin, seen.loss.max() + margin)
    else:
        for group in tried[:: 1 + len(tried) // 12]:
            order, budget = group.params.argsort(), group.flops[0]
            style = {"color": _SHADES(norm(budget)), "label": f"{quantities.flops(budget)} FLOPs"}
            axes.plot(group.params[order], group.loss[order], lw=1.2, **style)
    scale(axes.xaxis, "parameters", log=True)
    scale(axes.yaxis, "loss")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))


@chart(5, 3.2)
def frontier(axes: Axes, points: list[Row], cost: str, title: str) -> None:
    """Each run's loss against what it cost, and the best loss reached by each cost"""
    ordered = sorted(points, key=lambda point: point[cost])
    costs, losses = np.array([[point[cost], point["loss"]] for point in ordered]).T
    repeats = np.array([(point["epochs"] or 0) > USEFUL_EPOCHS for point in ordered])
    axes.step(costs, np.minimum.accumulate(losses), where="post", color=GREEN, label="best so far")
    axes.scatter(costs[~repeats], losses[~repeats], 14, BLUE, zorder=3, label="a run")
    if repeats.any():
        many = f"past {USEFUL_EPOCHS} epochs"
        axes.scatter(costs[repeats], losses[repeats], 18, ORANGE, marker="s", label=many)
    scale(axes.xaxis, title, log=True)
    scale(axes.yaxis, "loss")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3)


@chart(5, 3.2)
def laws(axes: Axes, plan: Plan, size: str, title: str) -> None:
    """How each law would spend the budget"""
    for row, choice in enumerate(plan.laws):
        colour = GREY if choice.law in PUBLISHED else BLUE
        axes.plot(choice.intervals.get(size, [getattr(choice, size)] * 2), [row, row], color=colour)
        axes.plot(getattr(choice, size), row, "o", color=colour)
    if size == "tokens" and plan.dataset:
        axes.axvline(plan.dataset.unique_tokens, color=ORANGE, label="D: one epoch")
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1))
    axes.set_yticks(range(len(plan.laws)), [label(choice.law) for choice in plan.laws])
    axes.invert_yaxis()
    scale(axes.xaxis, title, log=True)


@chart(5, 2.3)
def multipliers(axes: Axes, arms: list[ArmComparison]) -> None:
    """Each arm's compute multiplier against the baseline, with its 90% interval"""
    colours = {"better": GREEN, "worse": ORANGE, "undecided": GREY}
    for row, arm in enumerate(arms):
        axes.plot([arm.multiplier_low, arm.multiplier_high], [row, row], color=colours[arm.verdict])
        axes.plot(arm.multiplier, row, "o", color=colours[arm.verdict])
    axes.axvline(1, color=GREY, lw=0.8, ls=":")
    axes.set_yticks(range(len(arms)), [label(arm.arm) for arm in arms])
    axes.set_ylim(len(arms) - 0.5, -0.5)
    scale(axes.xaxis, f"compute of {label(arms[0].baseline)} over the arm's, at equal loss")


@chart(6.4, 3.6)
def curves(axes: Axes, lines: list[Line], across: str, metric: str) -> None:
    """Each run's curve, with a dotted mark where each epoch ends"""
    for number, line in enumerate(lines):
        colour = colormaps["tab10"](number % 10)
        marker = "o" if len(line.places) < _MOST_MARKS else None
        axes.plot(
            line.places,
            line.values,
            color=colour,
            lw=1.3,
            marker=marker,
            ms=3,
            label=label(line.run, 32),
        )
        if len(line.forecast):
            later, expected, low, high = line.forecast.T
            axes.plot(
                later,
                expected,
                color=colour,
                lw=1,
                ls="--",
                label="its forecast, with the 90% band",
            )
            axes.fill_between(later, low, high, color=colour, alpha=0.2, lw=0)
        for end in line.epoch_ends[:: 1 + len(line.epoch_ends) // _MOST_MARKS]:
            axes.axvline(end, color=colour, lw=0.6, ls=":")
    scale(axes.xaxis, across)
    scale(axes.yaxis, label(metric))
    if across == "FLOPs":
        axes.xaxis.set_major_formatter(lambda value, _: quantities.flops(value))
    axes.xaxis.grid(False)
    axes.legend()


@chart(6.4, 2.8)
def histogram(
    axes: Axes, edges: Floats, tokens: Floats, threshold: float, keeps_high: bool, name: str
) -> None:
    """Train tokens by score. Those that the threshold keeps are dark"""
    middles = (edges[:-1] + edges[1:]) / 2
    is_kept = middles >= threshold if keeps_high else middles <= threshold
    axes.stairs(tokens, edges, fill=True, color=PALE)
    axes.stairs(tokens * is_kept, edges, fill=True, color=BLUE)
    axes.axvline(threshold, color=ORANGE)
    scale(axes.xaxis, label(name))
    scale(axes.yaxis, "tokens")
