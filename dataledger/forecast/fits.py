"""Fit a law to the ledger's runs, and keep it with the runs that it rests on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from dataledger.errors import LedgerError, UsageError, option
from dataledger.forecast import ablations, accuracies, mixture_fits
from dataledger.forecast.fitted_runs import (
    LOSS,
    basis_of,
    metric_name,
    points_of,
    selected,
    with_metric,
    with_novel_tokens,
)
from dataledger.forecast.own_laws import Kept, datasets_of, find_law, keep, readable
from dataledger.model.constants import USEFUL_EPOCHS
from dataledger.model.run_row import ScoredRun
from dataledger.model.scaling import Fit
from dataledger.model.values import value_in
from dataledger.query import Session
from dataledger.runs.pinning import evaluated_by_texts
from dataledger.scaling import fitting, forecasting, tuning
from dataledger.scaling.fitting import Fitted, Resampling
from dataledger.scaling.laws import LOSS_METHODS, METHODS, PUBLISHED
from dataledger.scaling.optimum_fits import Curve
from dataledger.scaling.predicting import accuracy_warnings
from dataledger.settings.scaling import FitSettings
from dataledger.store import revisions
from dataledger.store.root import Store

_POOR_SCATTER, _POOR_COVERAGE = 0.05, 0.5
_TUNED = ("learning_rate", "batch_tokens")
_SIZES = ("params", "processed_tokens")
_NEEDS = {"batch": ("batch_tokens", "steps"), "hyperparameters": (*_SIZES, *_TUNED)}
_POOLING = (
    f"Choose some with {option('--where')}, or pass {option('--pool', True)} to fit them together"
    " all the same."
)
_AS_FITTED = (
    *("method", "form", "constants", "intervals", "objective", "scatter"),
    *("backtest", "outliers", "optima", "reaches"),
)


def _resampling(spec: FitSettings) -> Resampling:
    return Resampling(spec.bootstraps, spec.seed)


def _curves(sql: Session, rows: list[ScoredRun], loss: str, batch: bool) -> list[Curve]:
    """Each run's loss by steps (for a batch sweep) or by FLOPs; one point if it logged none."""
    names = [row["run"] for row in rows]
    logged = {c["run"]: c for c in sql.ask("scaling.curves", runs=names, loss=loss)}
    curves = []
    for row in rows:
        last = row["steps"] or 1
        own = logged.get(row["run"], {"steps": [last], "losses": [row[LOSS]], "tokens": [None]})
        steps = np.array(own["steps"], float)
        if batch:
            curves.append(Curve(row["batch_tokens"] or 0, steps, np.array(own["losses"])))
        else:
            params, tokens = row["params"] or 0, np.array(own["tokens"], float)
            tokens = np.where(tokens > 0, tokens, row["processed_tokens"] * steps / last)
            curves.append(Curve(params, 6 * params * tokens, np.array(own["losses"])))
    return curves


def _fitted(
    store: Store, sql: Session, rows: list[ScoredRun], loss: str, spec: FitSettings
) -> Fitted:
    names, method = [row["run"] for row in rows], spec.method
    if method == "batch":
        return fitting.fit_batch(names, _curves(sql, rows, loss, batch=True), _resampling(spec))
    if method == "envelope":
        return fitting.fit_envelope(_curves(sql, rows, loss, batch=False), _resampling(spec))
    points = points_of(rows)
    if method == "isoflop":
        return fitting.fit_isoflop(points, _resampling(spec))
    if method == "hyperparameters":
        rates, batches = (
            np.array([value_in(row, name) for row in rows], np.float64) for name in _TUNED
        )
        return tuning.fit(points, rates, batches, _resampling(spec))
    base = find_law(store, spec.base)
    if base.form not in ("parametric", "blend", "repeated"):
        raise UsageError(
            f"{option('--base')} must be a law of the form E + A/N^alpha + B/D^beta, and"
            f" {base.name} is not."
        )
    resampling = replace(
        _resampling(spec), base_draws=base.samples if method == "repeated" else None
    )
    return fitting.fit_loss(method, names, points, readable(base), resampling)


def _warnings(rows: list[ScoredRun], fitted: Fitted, spec: FitSettings) -> list[str]:
    warnings = []
    repeating = [row for row in rows if (row["epochs"] or 0) > USEFUL_EPOCHS]
    if repeating and fitted.form == "parametric":
        warnings.append(
            f"{len(repeating)} runs repeat their data past {USEFUL_EPOCHS} epochs, which this form"
            f" ignores: leave them out with --where 'epochs <= {USEFUL_EPOCHS}'."
        )
    if len({row["dataset"] for row in rows}) > 1 and fitted.form not in ("repeated", "kaplan"):
        warnings.append(
            "The runs trained on different datasets; one law may not suit them all."
            " --by dataset compares them."
        )
    if fitted.method == "batch" and len({row["params"] for row in rows}) > 1:
        warnings.append("The runs differ in N; a batch sweep should vary B alone.")
    if fitted.method == "repeated":
        warnings.append(f"Only R_D and R_N are fitted; the rest are those of {spec.base} (--base).")
        if spec.base in PUBLISHED:
            warnings.append("That law has no intervals, so these leave its uncertainty out.")
    if fitted.reaches and fmean(reach.coverage for reach in fitted.reaches) < _POOR_COVERAGE:
        warnings.append("In the backtest the intervals miss most runs: expect a larger error.")
    if (fitted.scatter or 0) > _POOR_SCATTER:
        warnings.append(f"The law fits poorly: runs typically lie {fitted.scatter:.0%} from it.")
    return warnings


def _leak_warnings(sql: Session, rows: list[ScoredRun], loss: str) -> Iterator[str]:
    if loss == "train_loss":
        return
    keys = {name: [row[name] for row in rows] for name in ("run", "eval_sha256", "eval_set")}
    for audit in sql.ask("scaling.leaking_validation", **keys):
        yield (
            f"The validation set leaks: of {audit['items']:,} items of {audit['eval_set']}, train"
            f" holds {audit['leaked']:,} whole and {audit['partial']:,} in part, which flatters the"
            " losses. A derivation with --clean-splits removes them."
        )


def _check(spec: FitSettings) -> None:
    if spec.method not in METHODS:
        raise UsageError(f"{option('--method')} must be one of: {', '.join(METHODS)}.")
    is_of_losses = spec.method in ("auto", *LOSS_METHODS) and not spec.by
    if accuracies.is_accuracy(spec.metric) and not is_of_losses:
        raise UsageError(
            f"An accuracy is forecast from a law of the loss: leave out {option('--by')} and"
            f" {option('--method')}."
        )
    if spec.chance is not None and not accuracies.is_accuracy(spec.metric):
        raise UsageError(
            f"{option('--chance')} is of an accuracy, such as {option('--metric', 'piqa_acc')}."
        )
    if not revisions.is_printable(spec.name) or spec.name.lower() in PUBLISHED:
        raise UsageError(
            f"{spec.name!r} cannot name a fit: use printable text that is no published law's name."
        )


@dataclass(frozen=True)
class _Chosen:
    """The runs that can be fitted, what they agree on, and what there is to say of them."""

    rows: list[ScoredRun]
    metric: str
    needs: tuple[str, ...]
    basis: dict[str, str | None]
    warnings: list[str]


def _chosen(store: Store, sql: Session, spec: FitSettings) -> _Chosen:
    every = evaluated_by_texts(store, selected(sql, spec.where, [spec.by] if spec.by else []))
    usual = "val_loss" if any(row["val_loss"] for row in every) else "train_loss"
    is_named = spec.metric and not accuracies.is_accuracy(spec.metric)
    metric = metric_name(sql, str(spec.metric)) if is_named else usual
    needs = _NEEDS.get(spec.method, _SIZES)
    rows = [
        row
        for row in with_metric(sql, every, metric)
        if row["status"] == "finished"
        and all(0 < (value_in(row, n) or 0) < math.inf for n in (*needs, LOSS))
    ]
    if not rows:
        raise LedgerError(
            f"Of the {len(every)} runs chosen, none is finished with {', '.join(needs)} and a loss."
        )
    rows = with_novel_tokens(rows) if spec.novel else rows
    advice = _POOLING
    if spec.by:
        advice = (
            "Arms are compared on one set (`derive --holdout` shares one), and across tokenizers by"
            f" {option('--metric', 'bits_per_byte')}."
        )
    basis = basis_of(rows, None if spec.pool else advice)
    warnings = list(_leak_warnings(sql, rows, metric))
    if len(rows) < len(every):
        warnings.append(
            f"{len(every) - len(rows)} runs are left out: not finished, or lacking one of"
            f" {', '.join((*needs, metric))}."
        )
    if metric == "train_loss" and not is_named:
        warnings.append("No run has a validation loss, so the train loss is fitted.")
    return _Chosen(rows, metric, needs, basis, warnings)


def _kept(store: Store, spec: FitSettings, chosen: _Chosen, fitted: Fitted) -> Kept:
    rows, basis = chosen.rows, dict(chosen.basis)
    spans = {"params": "params", "tokens": "processed_tokens", "flops": "flops"}
    known = {
        name: [value for row in rows if (value := value_in(row, own))]
        for name, own in spans.items()
    }
    errors = [abs(row["error"]) for row in fitted.backtest]
    result = Fit(
        name=spec.name,
        **{name: getattr(fitted, name) for name in _AS_FITTED},
        standard_errors={name: float(draws.std()) for name, draws in fitted.samples.items()},
        runs=[row["run"] for row in rows],
        params_kind=basis.pop("kind of N"),
        ranges={name: [min(values), max(values)] for name, values in known.items() if values},
        basis=basis,
        backtest_error=fmean(errors) if errors else None,
        unidentified=fitted.unidentified(),
        warnings=chosen.warnings,
        where=spec.where,
        blend=fitted.blend.constants if fitted.blend else {},
        metric=chosen.metric,
        datasets=datasets_of(store, (row["run"] for row in rows)),
    )
    keys = ("run", "unique_tokens", *chosen.needs)
    return Kept(
        result,
        fitted,
        [{k: value_in(row, k) for k in keys} | {chosen.metric: row[LOSS]} for row in rows],
    )


def _fit_arms(store: Store, spec: FitSettings, chosen: _Chosen) -> list[Kept]:
    """Each arm's own law, and last the whole."""
    if chosen.metric == "train_loss":
        raise LedgerError("Each arm's train loss is on its own data. Compare a validation loss.")
    found = ablations.compare(chosen.rows, str(spec.by), spec.baseline, _resampling(spec))
    chosen = replace(chosen, warnings=[*chosen.warnings, *found.warnings])
    kept = [
        _kept(
            store,
            replace(spec, name=f"{spec.name}/{name}"),
            replace(chosen, rows=rows),
            found.laws[name],
        )
        for name, rows in found.arms.items()
    ]
    whole = _kept(
        store,
        spec,
        replace(chosen, rows=[r for rows in found.arms.values() for r in rows]),
        kept[0].fitted,
    )
    result = replace(
        whole.fit,
        by=spec.by,
        comparisons=found.comparisons,
        datasets=kept[0].fit.datasets,
        ranges=kept[0].fit.ranges,
    )
    return [*kept, whole._replace(fit=result)]


def _fit_one(store: Store, sql: Session, spec: FitSettings, chosen: _Chosen) -> Kept:
    fitted = _fitted(store, sql, chosen.rows, chosen.metric, spec)
    warnings, next_run = [*_warnings(chosen.rows, fitted, spec), *chosen.warnings], None
    if spec.flops and fitted.blended:
        try:
            next_run = forecasting.next_run(fitted.blended, spec.flops, spec.seed)
        except LedgerError:
            warnings.append("No next run is advised: by this fit, N or tokens hardly matters.")
    kept = _kept(store, spec, replace(chosen, warnings=warnings), fitted)
    return kept._replace(fit=replace(kept.fit, next_run=next_run))


def _with_accuracy(sql: Session, spec: FitSettings, chosen: _Chosen, kept: Kept) -> Kept:
    metric = str(spec.metric)
    curve, draws, warnings = accuracies.fit(sql, chosen.rows, metric, chosen.metric, spec.chance)
    warnings = [*accuracy_warnings(curve), *warnings, *kept.fit.warnings]
    result = replace(kept.fit, metric=metric, accuracy=curve, warnings=warnings)
    return Kept(result, replace(kept.fitted, accuracy_draws=draws), kept.points)


def _fit_mixture(store: Store, sql: Session, spec: FitSettings) -> Kept:
    every = evaluated_by_texts(store, selected(sql, spec.where))
    made = mixture_fits.fit(sql, every, spec.metric, None if spec.pool else _POOLING)
    chosen = _Chosen(made.rows, made.metric, (), basis_of(made.rows, None), made.warnings)
    kept = _kept(store, spec, chosen, Fitted("mixture", "mixture", {}, {}))
    result = replace(kept.fit, mixture=made.law, rank_correlation=made.law.rank_correlation)
    return kept._replace(fit=result)


def _made(store: Store, sql: Session, spec: FitSettings) -> list[Kept]:
    if spec.method == "mixture":
        return [_fit_mixture(store, sql, spec)]
    chosen = _chosen(store, sql, spec)
    if spec.by:
        return _fit_arms(store, spec, chosen)
    kept = _fit_one(store, sql, spec, chosen)
    return [
        _with_accuracy(sql, spec, chosen, kept) if accuracies.is_accuracy(spec.metric) else kept
    ]


def fit(store: Store, sql: Session, spec: FitSettings) -> Fit:
    _check(spec)
    made = _made(store, sql, spec)
    keep(store, made)
    return made[-1].fit
