"""Fit a law to the ledger's runs, and keep it with the runs that it rests on."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import msgspec
import numpy as np
import polars as pl

from dataledger.errors import LedgerError, UsageError
from dataledger.model.events import Event, FitEvent, encoded
from dataledger.model.scaling import Fit, Law
from dataledger.model.values import Row, storable
from dataledger.query import Session
from dataledger.runs.checks import MOST_EPOCHS
from dataledger.runs.details import loss_basis
from dataledger.runs.pinning import evaluated_by_texts
from dataledger.scaling import fitting, forecasting, tuning
from dataledger.scaling.fitting import Fitted, Resampling
from dataledger.scaling.forms.blend import MEMBERS
from dataledger.scaling.laws import ALIASES, METHODS, PUBLISHED
from dataledger.scaling.loss_fits import Points
from dataledger.scaling.optimum_fits import Curve
from dataledger.storage.files import canonical
from dataledger.store import revisions, sql_files
from dataledger.store.root import Store

_POOR_SCATTER, _POOR_COVERAGE = 0.05, 0.5
_TUNED = ("learning_rate", "batch_tokens")
_SIZES = ("params", "processed_tokens")
_NEEDS = {"batch": ("batch_tokens", "steps"), "hyperparameters": (*_SIZES, *_TUNED)}
_AS_FITTED = (
    *("method", "form", "constants", "intervals", "objective", "scatter"),
    *("backtest", "outliers", "optima", "reaches"),
)


@dataclass(frozen=True)
class FitSpec:
    name: str
    method: str
    where: str | None
    pool: bool
    base: str
    resampling: Resampling
    novel: bool
    flops: float | None


def own_fits(store: Store) -> dict[str, FitEvent]:
    """The newest fit of each name, oldest first."""
    fits: dict[str, FitEvent] = {}
    for event in store.journal.events(FitEvent):
        fits.pop(event.name, None)
        fits[event.name] = event
    return fits


def own_laws(store: Store) -> dict[str, Law]:
    laws = {}
    for name, event in own_fits(store).items():
        fit, kept = event.fit, json.loads(store.get(event.files[0]))
        laws[name] = Law(
            name=name,
            form="blend" if fit.blend else fit.form,
            constants=fit.constants | fit.blend,
            source=f"your {'default' if fit.blend else fit.method} fit of {len(fit.runs)} runs",
            params_kind=fit.params_kind,
            ranges=fit.ranges,
            basis=fit.basis,
            note=f"Not identified: {'; '.join(fit.unidentified)}." if fit.unidentified else "",
            samples=msgspec.convert(kept["samples"], dict[str, list[float]], strict=False),
            residuals=kept.get("residuals", []),
        )
    return laws


def readable(law: Law) -> dict[str, float]:
    """A law's constants without those of a blend's members."""
    return {
        name: value for name, value in law.constants.items() if not name.startswith(tuple(MEMBERS))
    }


def find_law(store: Store, name: str) -> Law:
    own, key = own_laws(store), name.lower().replace("_", "-")
    if law := own.get(name) or PUBLISHED.get(ALIASES.get(key, key)):
        return law
    raise UsageError(f"There is no law {name!r}. The laws are: {', '.join([*PUBLISHED, *own])}.")


def _selected(sql: Session, where: str | None) -> list[Row]:
    """The runs that meet a condition, in which each key of `config` may stand as a column."""
    if not where:
        return sql.rows("FROM runs ORDER BY run")
    extra = ""
    for key in sql.ask("scaling.config_keys"):
        name = '"' + key["key"].replace('"', '""') + '"'
        pointer = sql_files.literal("/" + key["key"].replace("~", "~0").replace("/", "~1"))
        extra += f", (config->>{pointer})::{'DOUBLE' if key['numeric'] else 'TEXT'} AS {name}"
    return sql.rows(f"FROM (SELECT *{extra} FROM runs) runs WHERE (\n{where}\n) ORDER BY run")


def _basis(rows: list[Row], pool: bool) -> dict[str, str | None]:
    """What the runs agree on. An unstated value counts as another one."""
    agreed = {}
    stated = [loss_basis(row) | {"kind of N": row["params_kind"]} for row in rows]
    for what in stated[0]:
        counts = Counter(each[what] for each in stated)
        if len(counts) > 1 and not pool:
            listed = ", ".join(
                f"{(value or 'not stated')[:40]} ({n} runs)" for value, n in counts.items()
            )
            raise LedgerError(
                f"These runs differ in their {what}: {listed}. Choose some with --where, or pass"
                " --pool to fit them together all the same."
            )
        agreed[what] = next(iter(counts)) if len(counts) == 1 else None
    return agreed


def _curves(sql: Session, rows: list[Row], loss: str, batch: bool) -> list[Curve]:
    """Each run's loss by steps (for a batch sweep) or by FLOPs; one point if it logged none."""
    names = [row["run"] for row in rows]
    logged = {c["run"]: c for c in sql.ask("scaling.curves", runs=names, loss=loss)}
    curves = []
    for row in rows:
        last = row["steps"] or 1
        own = logged.get(row["run"], {"steps": [last], "losses": [row[loss]], "tokens": [None]})
        steps = np.array(own["steps"], float)
        if batch:
            curves.append(Curve(row["batch_tokens"], steps, np.array(own["losses"])))
        else:
            tokens = np.array(own["tokens"], float)
            tokens = np.where(tokens > 0, tokens, row["processed_tokens"] * steps / last)
            curves.append(Curve(row["params"], 6 * row["params"] * tokens, np.array(own["losses"])))
    return curves


def points_of(rows: list[Row], loss: str) -> Points:
    """Rows of `runs` as the columns that a law takes. A run with no D is taken not to repeat."""
    names = ("params", "processed_tokens", "unique_tokens", loss)
    table = pl.DataFrame(rows, dict.fromkeys(names, pl.Float64), strict=False)
    table = table.with_columns(pl.col("unique_tokens").fill_null(pl.col("processed_tokens")))
    return Points(*(table[name].to_numpy() for name in names))


def _fitted(store: Store, sql: Session, rows: list[Row], loss: str, spec: FitSpec) -> Fitted:
    names, method = [row["run"] for row in rows], spec.method
    if method == "batch":
        return fitting.fit_batch(names, _curves(sql, rows, loss, batch=True), spec.resampling)
    if method == "envelope":
        return fitting.fit_envelope(_curves(sql, rows, loss, batch=False), spec.resampling)
    points = points_of(rows, loss)
    if method == "isoflop":
        return fitting.fit_isoflop(points, spec.resampling)
    if method == "hyperparameters":
        rates, batches = (np.array([row[name] for row in rows], float) for name in _TUNED)
        return tuning.fit(points, rates, batches, spec.resampling)
    base = find_law(store, spec.base)
    if base.form not in ("parametric", "blend", "repeated"):
        raise UsageError(
            f"--base must be a law of the form E + A/N^alpha + B/D^beta, and {base.name} is not."
        )
    return fitting.fit_loss(method, names, points, readable(base), spec.resampling)


def _warnings(rows: list[Row], fitted: Fitted, spec: FitSpec) -> list[str]:
    warnings = []
    repeating = [row for row in rows if (row["epochs"] or 0) > MOST_EPOCHS]
    if repeating and fitted.form == "parametric":
        warnings.append(
            f"{len(repeating)} runs repeat their data past {MOST_EPOCHS} epochs, which this form"
            f" ignores: leave them out with --where 'epochs <= {MOST_EPOCHS}'."
        )
    if len({row["dataset"] for row in rows}) > 1 and fitted.form not in ("repeated", "kaplan"):
        warnings.append("The runs trained on different datasets; one law may not suit them all.")
    if fitted.method == "batch" and len({row["params"] for row in rows}) > 1:
        warnings.append("The runs differ in N; a batch sweep should vary B alone.")
    if fitted.method == "repeated":
        warnings.append(f"Only R_D and R_N are fitted; the rest are those of {spec.base} (--base).")
    if fitted.reaches and fmean(reach.coverage for reach in fitted.reaches) < _POOR_COVERAGE:
        warnings.append("In the backtest the intervals miss most runs: expect a larger error.")
    if (fitted.scatter or 0) > _POOR_SCATTER:
        warnings.append(f"The law fits poorly: runs typically lie {fitted.scatter:.0%} from it.")
    return warnings


def _with_novel_tokens(rows: list[Row]) -> list[Row]:
    if lacking := [row["run"] for row in rows if not row["novel_tokens"]]:
        raise LedgerError(
            f"--novel needs the novel tokens of every run, and {len(lacking)} have none, such as"
            f" {lacking[0]!r}. Run `dataledger spans` on their datasets, with their tokenizer."
        )
    return [
        row | {"unique_tokens": row["novel_tokens"], "epochs": row["novel_epochs"]} for row in rows
    ]


def _leak_warnings(sql: Session, rows: list[Row], loss: str) -> Iterator[str]:
    if loss != "val_loss":
        return
    keys = {name: [row[name] for row in rows] for name in ("run", "eval_sha256", "eval_set")}
    for audit in sql.ask("scaling.leaking_validation", **keys):
        yield (
            f"The validation set leaks: of {audit['items']:,} items of {audit['eval_set']}, train"
            f" holds {audit['leaked']:,} whole and {audit['partial']:,} in part, which flatters the"
            " losses. `dataledger derive --clean-splits` removes them."
        )


def fit(store: Store, sql: Session, spec: FitSpec) -> Fit:
    if spec.method not in METHODS:
        raise UsageError(f"--method must be one of: {', '.join(METHODS)}.")
    if not revisions.is_printable(spec.name) or spec.name.lower() in (*PUBLISHED, *ALIASES):
        raise UsageError(
            f"{spec.name!r} cannot name a fit: use printable text that is no published law's name."
        )
    if spec.flops and spec.method != "auto":
        raise UsageError("--flops advises on the default forecast: leave out --method.")
    chosen = evaluated_by_texts(store, _selected(sql, spec.where))
    loss = "val_loss" if any(row["val_loss"] for row in chosen) else "train_loss"
    needs = (*_NEEDS.get(spec.method, _SIZES), loss)
    rows = [
        r
        for r in chosen
        if r["status"] == "finished" and all(0 < (r[n] or 0) < math.inf for n in needs)
    ]
    if not rows:
        raise LedgerError(
            f"Of the {len(chosen)} runs chosen, none is finished with {', '.join(needs[:-1])} and a"
            " loss."
        )
    rows = _with_novel_tokens(rows) if spec.novel else rows
    basis = _basis(rows, spec.pool)
    fitted = _fitted(store, sql, rows, loss, spec)
    warnings = [*_warnings(rows, fitted, spec), *_leak_warnings(sql, rows, loss)]
    if len(rows) < len(chosen):
        warnings.append(
            f"{len(chosen) - len(rows)} runs are left out: not finished, or lacking one of"
            f" {', '.join(needs)}."
        )
    if loss == "train_loss":
        warnings.append("No run has a validation loss, so the train loss is fitted.")
    next_run = None
    if spec.flops and fitted.blended:
        try:
            next_run = forecasting.next_run(fitted.blended, spec.flops, spec.resampling.seed)
        except LedgerError:
            warnings.append("No next run is advised: by this fit, N or tokens hardly matters.")
    spans = {"params": "params", "tokens": "processed_tokens", "flops": "flops"}
    known = {name: [row[own] for row in rows if row[own]] for name, own in spans.items()}
    result = Fit(
        name=spec.name,
        **{name: getattr(fitted, name) for name in _AS_FITTED},
        standard_errors={name: float(draws.std()) for name, draws in fitted.samples.items()},
        runs=[row["run"] for row in rows],
        params_kind=basis.pop("kind of N"),
        ranges={name: [min(values), max(values)] for name, values in known.items() if values},
        basis=basis,
        backtest_error=(
            fmean(abs(row["error"]) for row in fitted.backtest) if fitted.backtest else None
        ),
        unidentified=fitted.unidentified(),
        warnings=warnings,
        where=spec.where,
        blend=fitted.blend.constants if fitted.blend else {},
        next_run=next_run,
    )
    _keep(
        store,
        result,
        fitted,
        [{key: row[key] for key in ("run", "unique_tokens", *needs)} for row in rows],
    )
    return result


def _keep(store: Store, result: Fit, fitted: Fitted, points: list[Row]) -> None:
    """The file holds the draws, and the runs' values as they were before any correction."""
    samples = {name: draws.tolist() for name, draws in fitted.samples.items()}
    kept: Row = {"samples": samples, "points": points}
    if fitted.blend:
        kept |= {"samples": samples | fitted.blend.samples, "residuals": fitted.blend.residuals}
    with store.writing():
        file = store.put("fits", canonical(storable(kept)), "json")
        event = FitEvent(result.name, result, files=[file])

        def events() -> list[Event]:
            newest = own_fits(store).get(result.name)
            return [] if newest and encoded(newest) == encoded(event) else [event]

        store.journal.commit(events)
