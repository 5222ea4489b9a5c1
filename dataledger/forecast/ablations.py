"""`fit --by`: sort runs into arms, and compare each with the baseline."""

import json
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from dataledger.errors import LedgerError, UsageError, option
from dataledger.forecast.fitted_runs import points_of
from dataledger.model.manifest import Ref
from dataledger.model.run_row import ScoredRun
from dataledger.model.scaling import ArmComparison
from dataledger.model.values import value_in
from dataledger.scaling import fitting, forecasting
from dataledger.scaling.arms import JointFit, fit_arms
from dataledger.scaling.comparing import Arm, compared
from dataledger.scaling.fitting import Fitted, Resampling

_USUAL_BASELINES = ("base", "baseline", "control")
_MOST_ARMS = 30


@dataclass(frozen=True)
class Ablation:
    """`arms` has the baseline first."""

    arms: dict[str, list[ScoredRun]]
    laws: dict[str, Fitted]
    comparisons: list[ArmComparison]
    warnings: list[str]


def _label(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _sorted_into_arms(rows: list[ScoredRun], by: str) -> dict[str, list[ScoredRun]]:
    """Two revisions of one name are two arms."""
    columns = {name.lower(): name for name in rows[0]}
    if not (column := columns.get(by.lower())):
        raise UsageError(
            f"{option('--by')} {by!r} is no column of `runs`, and no key of their `config`."
        )
    if by.lower() == "dataset" and not any(row["dataset"] for row in rows):
        labels = [json.loads(row["config"]).get("dataset") for row in rows]
    elif by.lower() == "dataset":
        pairs = {(row["dataset"], row["revision"]) for row in rows}
        shared = Counter(name for name, _ in pairs)
        labels = [
            str(Ref(r["revision"], r["dataset"]))
            if r["revision"] and r["dataset"] and shared[r["dataset"]] > 1
            else r["dataset"]
            for r in rows
        ]
    else:
        labels = [value_in(row, column) for row in rows]
    arms = defaultdict(list)
    for label, row in zip(labels, rows, strict=True):
        if label is not None:
            arms[_label(label)].append(row)
    if not 2 <= len(arms) <= _MOST_ARMS:
        raise LedgerError(
            f"{option('--by')} takes 2 to {_MOST_ARMS} arms, and these runs have {len(arms)}"
            f" values of {by}."
        )
    return dict(sorted(arms.items()))


def _baseline(arms: dict[str, list[ScoredRun]], given: str | None) -> str:
    """The arm that is named; else one named as baselines are; else that of the most data."""
    if given is None:
        return max(
            arms,
            key=lambda name: (name.lower() in _USUAL_BASELINES, _unique_tokens(arms[name]) or 0),
        )
    spellings = [given]
    with suppress(ValueError):
        spellings.append(_label(float(given)))
    alike = [name for name in arms if name in spellings] or [
        name for name in arms if name.lower() == given.lower()
    ]
    if len(alike) != 1:
        raise UsageError(
            f"{option('--baseline')} {given!r} is no arm. The arms are: {', '.join(arms)}."
        )
    return alike[0]


def _unique_tokens(rows: list[ScoredRun]) -> int | None:
    return max((row["unique_tokens"] for row in rows if row["unique_tokens"]), default=None)


def _law(joint: JointFit, number: int, rows: list[ScoredRun], resampling: Resampling) -> Fitted:
    """The arm's share of the joint fit. If its own runs suffice, it forecasts by their blend."""
    values, points = joint.arms[number], points_of(rows)
    constants = {name: float(own[0]) for name, own in values.items()}
    samples = {name: own[1:] for name, own in values.items()}
    fitted = Fitted("arms", "parametric", constants, samples, scatter=joint.scatter)
    if cause := fitting.lacking("auto", points):
        fitted.doubts = [cause]
        fitted.residuals = forecasting.residuals_of("parametric", constants, points)
    else:
        fitted.doubts = fitting.design_doubts("auto", points)
        fitted.blend = forecasting.blended(points, resampling.draws, resampling.seed, constants)
        trial = partial(fitting.trial, "auto", base={}, seed=resampling.seed)
        names = [row["run"] for row in rows]
        fitting.add_backtests(fitted, names, points, np.ones(len(rows), bool), trial)
    return fitted


def compare(
    rows: list[ScoredRun], by: str, baseline: str | None, resampling: Resampling
) -> Ablation:
    arms = _sorted_into_arms(rows, by)
    first = _baseline(arms, baseline)
    arms = {first: arms[first]} | arms
    points = points_of([row for own in arms.values() for row in own])
    numbers = np.repeat(np.arange(len(arms)), list(map(len, arms.values())))
    if points.flops.max() < 1.5 * points.flops.min():
        raise LedgerError("A multiplier needs runs of several budgets, to know what compute buys.")
    joint = fit_arms(points, numbers, resampling.draws, resampling.seed)
    base, *others = (Arm(name, len(own), _unique_tokens(own)) for name, own in arms.items())
    warnings = []
    if left := len(rows) - len(numbers):
        warnings.append(f"{left} runs are left out, since they have no {by}.")
    if joint.flops[0] > joint.flops[1]:
        warnings.append("The arms share no budget, so the comparison rests on the law's form.")
    if not any(row["eval_set"] for row in rows):
        warnings.append("No run names its evaluation set: that all share one was not checked.")
    return Ablation(
        arms,
        {name: _law(joint, n, arms[name], resampling) for n, name in enumerate(arms)},
        [compared(joint, number, arm, base) for number, arm in enumerate(others, 1)],
        warnings,
    )
