"""Choose the runs of a fit, and the loss of theirs that it is of."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Final

import msgspec
import polars as pl

from dataledger.errors import LedgerError, option
from dataledger.model.rows import LossRow
from dataledger.model.run_row import RunRow, ScoredRun
from dataledger.model.values import value_in
from dataledger.query import Session
from dataledger.runs.details import loss_basis
from dataledger.runs.metric_names import squeezed
from dataledger.scaling.loss_fits import Points
from dataledger.store import sql_files

LOSS: Final = "fitted_loss"
"""The key of a row that `with_metric` adds."""
_BITS = "bits_per_byte"


def selected(sql: Session, where: str | None, wanted: Sequence[str] = ()) -> list[RunRow]:
    """The runs that meet a condition, in which each key of `config` may stand as a column.

    A key that is `wanted` is a column of the rows too.
    """
    extra, spelled = "", f"{where} {' '.join(wanted)}".lower()
    for key in sql.ask("scaling.config_keys"):
        if key["key"].lower().replace('"', '""') not in spelled and key["key"] not in wanted:
            continue
        name = sql_files.quoted(key["key"])
        pointer = sql_files.literal("/" + key["key"].replace("~", "~0").replace("/", "~1"))
        extra += f", (config->>{pointer})::{'DOUBLE' if key['numeric'] else 'TEXT'} AS {name}"
    return sql.runs(
        f"FROM (SELECT *{extra} FROM internal.law_runs) runs"
        f" WHERE (\n{where or 'true'}\n) ORDER BY run"
    )


def basis_of(rows: Sequence[RunRow], advice: str | None) -> dict[str, str | None]:
    """What the runs agree on. An unstated value counts as another one.

    With `advice`, runs that disagree are refused.
    """
    agreed = {}
    stated = [loss_basis(row) | {"kind of N": row["params_kind"]} for row in rows]
    for what in stated[0]:
        counts = Counter(each[what] for each in stated)
        if len(counts) > 1 and advice:
            listed = ", ".join(
                f"{(value or 'not stated')[:40]} ({n} runs)" for value, n in counts.items()
            )
            raise LedgerError(f"These runs differ in their {what}: {listed}. {advice}")
        agreed[what] = next(iter(counts)) if len(counts) == 1 else None
    return agreed


def points_of(rows: Sequence[ScoredRun]) -> Points:
    """Rows of `runs` as the columns that a law takes. A run with no D is taken not to repeat."""
    names = ("params", "processed_tokens", "unique_tokens", LOSS)
    table = pl.DataFrame(rows, dict.fromkeys(names, pl.Float64), strict=False)
    table = table.with_columns(pl.col("unique_tokens").fill_null(pl.col("processed_tokens")))
    return Points(*(table[name].to_numpy() for name in names))


def with_novel_tokens(rows: list[ScoredRun]) -> list[ScoredRun]:
    if lacking := [row["run"] for row in rows if not row["novel_tokens"]]:
        raise LedgerError(
            f"{option('--novel')} needs the novel tokens of every run, and {len(lacking)} have"
            f" none, such as {lacking[0]!r}. Run `dataledger spans` on their datasets, with their"
            " tokenizer."
        )
    return [
        row | {"unique_tokens": row["novel_tokens"], "epochs": row["novel_epochs"]} for row in rows
    ]


def _losses_called(sql: Session, metric: str) -> list[LossRow]:
    """By its name in `run_losses`, or else by its evaluation set."""
    every = msgspec.convert(sql.rows("FROM run_losses"), list[LossRow])
    kind, _, label = (
        metric.partition(":") if metric.startswith(f"{_BITS}:") else ("val_loss", "", metric)
    )

    def is_named(stated: str | None) -> bool:
        return label in (stated, re.sub("@[0-9a-f]+", "", stated or ""))

    named = [row for row in every if row["name"] == metric]
    by_set = [row for row in every if row["metric"] == kind and is_named(row["eval_set"])]
    spelled = (row for row in every if squeezed(metric) in _spellings(row))
    return by_set + named or list(spelled)


def _spellings(loss: LossRow) -> set[str]:
    """Its name and its set's, without their letter case and punctuation."""
    of_its_set = loss["metric"] == "val_loss" and loss["eval_set"]
    return {squeezed(loss["name"]), squeezed(of_its_set or loss["name"])}


def metric_name(sql: Session, metric: str) -> str:
    """What `run_losses` calls a metric that may be given by its evaluation set."""
    names = {row["name"] for row in _losses_called(sql, metric)}
    return names.pop() if len(names) == 1 and not names & {"val_loss", _BITS} else metric


def _scored(row: RunRow, metric: str, loss: LossRow | None) -> ScoredRun:
    """A run that has no such loss may have a number of that name in its `config`."""
    if not loss:
        stated = json.loads(row["config"]).get(metric)
        value = stated if type(stated) in (int, float) else None
        return {**row, LOSS: value, "eval_set": metric, "eval_sha256": None}
    if loss["metric"] == _BITS:
        row = {**row, "tokenizer_revision": None, "tokenizer": _BITS}
    return {
        **row,
        LOSS: loss["value"],
        "eval_set": loss["eval_set"],
        "eval_sha256": loss["eval_sha256"],
    }


def with_metric(sql: Session, rows: Sequence[RunRow], metric: str) -> list[ScoredRun]:
    """Rows of `runs` with the metric as LOSS, and with its set and its scale in place of theirs."""
    if metric in ("val_loss", "train_loss"):
        return [{**row, LOSS: value_in(row, metric)} for row in rows]
    losses = {each["run"]: each for each in _losses_called(sql, metric)}
    found = [_scored(row, metric, losses.get(row["run"])) for row in rows]
    if rows and all(row[LOSS] is None for row in found):
        names = ", ".join(
            row["name"] for row in sql.rows("SELECT DISTINCT name FROM run_losses ORDER BY 1")
        )
        needs = (
            f" Bits per byte need an {option('--eval-set')} that is in the ledger."
            * metric.startswith(_BITS)
        )
        raise LedgerError(
            f"No chosen run has the {option('--metric')} {metric!r}. There are: {names}.{needs}"
        )
    return found
