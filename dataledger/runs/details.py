"""One run in full, and several side by side."""

import json
from collections.abc import Sequence

from dataledger.errors import LedgerError
from dataledger.inspection.coverage import audit_gaps
from dataledger.model.rows import (
    AccuracyRow,
    CheckpointRow,
    ConsumptionRow,
    DatasetUse,
    EpochRow,
    ForecastRow,
    KnownAudit,
    LossRow,
    StageRow,
)
from dataledger.model.run import Comparison, Finding, RunCheck, RunDetails
from dataledger.model.run_row import RunRow
from dataledger.model.values import JsonObject
from dataledger.query import Session
from dataledger.runs.pinning import evaluated_by_texts
from dataledger.store.root import Store

_NOT_SETTINGS = ("run", "config_sha256", "origin", "eval_sha256")


def decoded(row: RunRow) -> RunRow:
    config, architecture = (
        json.loads(text or "{}") for text in (row["config"], row["architecture"])
    )
    return {**row, "config": config, "architecture": architecture}


def details(sql: Session, name: str, *, with_curves: bool = True) -> RunDetails:
    """Without its curves, it still has that of `batch_tokens`, by which its steps are counted."""
    if not (rows := sql.runs("FROM runs WHERE run = ?", [name])):
        if sql.rows("FROM archived_runs WHERE run = ?", [name]):
            raise LedgerError(
                f"Run {name!r} is archived. `dataledger run archive --undo` brings it back."
            )
        raise LedgerError(f"There is no run {name!r}. `dataledger run list` lists them.")
    curves = sql.ask("runs.curves" if with_curves else "runs.batch_sizes", run=name)
    is_scored = sql.rows("FROM internal.accuracies WHERE run = ? LIMIT 1", [name])
    return RunDetails(
        run=decoded(rows[0]),
        datasets=sql.typed(DatasetUse, "runs.datasets", run=name),
        audits=sql.typed(KnownAudit, "runs.audits", run=name),
        epochs=sql.typed(EpochRow, "runs.epochs", run=name),
        checkpoints=sql.typed(CheckpointRow, "runs.checkpoints", run=name),
        losses=sql.typed(LossRow, "runs.losses", run=name),
        consumption=sql.typed(ConsumptionRow, "runs.consumption", run=name),
        stages=sql.typed(StageRow, "runs.stages", run=name),
        accuracies=sql.typed(AccuracyRow, "runs.accuracies", run=name) if is_scored else [],
        forecast=sql.typed(ForecastRow, "runs.forecast", run=name),
        curves={c["name"]: dict(zip(c["steps"], c["values"], strict=True)) for c in curves},
    )


def check(sql: Session, run: RunDetails) -> RunCheck:
    """What may be wrong with a run, and what could not be checked."""
    name = run.run["run"]
    rows = sql.rows("SELECT * EXCLUDE run FROM run_findings WHERE run = ?", [name])
    needs = sql.rows("SELECT finding, needs FROM internal.unchecked WHERE run = ?", [name])
    not_checked = {row["finding"]: row["needs"] for row in needs}
    if not run.datasets:
        not_checked["dataset"] = "a dataset in the ledger"
    if not (run.datasets and (run.run["eval_set"] or any(row["eval_set"] for row in run.losses))):
        not_checked["evaluation_set"] = "an evaluation set, and a dataset in the ledger"
    if gaps := audit_gaps(run.audits):
        not_checked["leaking_dataset"] = f"a fuller audit. {' '.join(gaps)}"
    return RunCheck(name, [Finding(*row.values()) for row in rows], not_checked)


def loss_basis(run: RunRow) -> dict[str, str | None]:
    """What must be equal for two losses to be on one scale."""
    return {
        "tokenizer": run["tokenizer_revision"] or run["tokenizer"],
        "evaluation set": run["eval_sha256"] or run["eval_set"],
    }


def _verdict(rows: Sequence[RunRow]) -> tuple[bool | None, str]:
    seen = {what: {loss_basis(row)[what] for row in rows} for what in loss_basis(rows[0])}
    differ = [what for what, values in seen.items() if len(values - {None}) > 1]
    if differ:
        by_bytes = differ == ["tokenizer"] and all(row["bits_per_byte"] for row in rows)
        advice = " Compare bits_per_byte instead." if by_bytes else ""
        return (
            False,
            f"The losses are not comparable: they differ in {' and '.join(differ)}.{advice}",
        )
    if unknown := [what for what, values in seen.items() if None in values]:
        return (
            None,
            f"The losses may not be comparable: not every run names its {' and '.join(unknown)}.",
        )
    return True, "The losses are comparable: the same tokenizer and the same evaluation set."


def compare(store: Store, found: Sequence[RunDetails]) -> Comparison:
    names = [each.run["run"] for each in found]
    flat = []
    for each in found:
        row: JsonObject = {
            key: value for key, value in each.run.items() if key not in _NOT_SETTINGS
        }
        for nest in ("architecture", "config"):
            row |= {f"{nest}.{key}": value for key, value in row.pop(nest).items()}
        if len(each.datasets) > 1:
            row["mixture"] = {
                f"{d['name']}@{d['revision'][:12]}": d["weight"] for d in each.datasets
            }
        flat.append(row)
    columns = {key: [row.get(key) for row in flat] for each in flat for key in each}
    differences = {
        key: values for key, values in columns.items() if len(set(map(repr, values))) > 1
    }
    rows = evaluated_by_texts(store, [each.run for each in found])
    return Comparison(list(names), differences, *_verdict(rows))
