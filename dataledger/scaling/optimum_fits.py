"""Fits of an optimum: the best N for a budget (envelope, isoflop), and the critical batch size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dataledger.errors import LedgerError
from dataledger.scaling import solver
from dataledger.scaling.loss_fits import Points
from dataledger.scaling.solver import Array

_GRID = 1500
_SAME_BUDGET = 0.05
_VALLEY = 2
"""Sizes on each side of a profile's lowest point that its parabola is fitted to."""
_SAME_LOSS = 0.02


@dataclass(frozen=True)
class Curve:
    """A run's loss as it trained. `size` is its N or its B, and `cost` its FLOPs or its steps."""

    size: float
    cost: Array
    loss: Array


def envelope(curves: Sequence[Curve]) -> Array:
    """Rows of log C and log N: at each budget, the size of the run with the lowest loss there."""
    least, most = min(c.cost[0] for c in curves), max(c.cost[-1] for c in curves)
    grid = np.linspace(np.log(least), np.log(most), _GRID)
    losses = np.array(
        [np.interp(grid, np.log(c.cost), np.log(c.loss), np.inf, np.inf) for c in curves]
    )
    best = np.log([c.size for c in curves])[losses.argmin(0)]
    reached = np.isfinite(losses.min(0))
    return np.column_stack([grid[reached], best[reached]])


def budgets(points: Points) -> list[Array]:
    """The runs of each compute budget, by their positions."""
    compute = np.log(points.flops)
    order = np.argsort(compute)
    return np.split(order, np.flatnonzero(np.diff(compute[order]) > _SAME_BUDGET) + 1)


def valleys(points: Points) -> Array:
    """Rows of log C and log N: the bottom of each IsoFLOP profile that has runs on both sides."""
    found = []
    for profile in (points[rows] for rows in budgets(points)):
        sizes, of = np.unique(np.log(profile.params), return_inverse=True)
        losses = np.bincount(of, profile.loss) / np.bincount(of)
        if 0 < (lowest := int(losses.argmin())) < len(sizes) - 1:
            near = slice(max(lowest - _VALLEY, 0), lowest + _VALLEY + 1)
            a, b, _ = np.polyfit(sizes[near] - sizes[lowest], losses[near], 2)
            best = (
                np.clip(sizes[lowest] - b / (2 * a), sizes[near][0], sizes[near][-1])
                if a > 0
                else sizes[lowest]
            )
            found.append([np.log(profile.flops).mean(), best])
    return np.array(found).reshape(-1, 2)


def power_law(optima: Array) -> dict[str, float] | None:
    """N = k·C^a through rows of log C and log N; None if they show fewer than two best sizes."""
    if len(np.unique(optima[:, 1])) < 2:
        return None
    a, log_k = np.polyfit(optima[:, 0], optima[:, 1], 1)
    return {"k": float(np.exp(log_k)), "a": float(a)}


def steps_to_one_loss(curves: Sequence[Curve]) -> tuple[float, Array]:
    """The lowest loss that every run reaches, and the step at which each first does."""
    target = max(curve.loss.min() for curve in curves)
    steps = []
    for curve in curves:
        at = int(np.argmax(curve.loss <= target))
        if at == 0 and curve.loss[0] < target * (1 - _SAME_LOSS):
            raise LedgerError(
                f"A run with B = {curve.size:,.0f} has no loss logged before it passed"
                f" {target:.4g}. A batch sweep needs loss curves, or runs that all stop at the same"
                " loss."
            )
        pair = [at, max(at - 1, 0)]
        steps.append(np.exp(np.interp(target, curve.loss[pair], np.log(curve.cost[pair]))))
    return float(target), np.array(steps)


def critical_batch(batches: Array, steps: Array, weights: Array) -> dict[str, Array]:
    """S = S_min·(1 + B_crit/B), once for each row of weights."""

    def residuals(rows: Array) -> Array:
        return np.asarray(np.log(steps) - rows[:, :1] - np.log1p(np.exp(rows[:, 1:]) / batches))

    start = np.log([steps.min() / 2, np.median(batches)])
    bounds = np.array([start - 12, start + 12])
    rows, _ = solver.minimise(residuals, np.tile(start, (len(weights), 1)), weights, bounds)
    least, critical = np.exp(rows.T)
    return {"S_min": least, "B_crit": critical, "E_min": least * critical}
