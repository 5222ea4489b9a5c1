"""The run commands."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Final

import click

from dataledger import quantities
from dataledger.cli.base import command, given, options, pairs
from dataledger.cli.declared import parameters
from dataledger.cli.output import cell, clipped, heading, say, table
from dataledger.cli.root import main
from dataledger.quantities import short
from dataledger.settings.runs import SETTINGS, literal

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from dataledger.ledger import Ledger
    from dataledger.model.listings import BatchDocument
    from dataledger.model.run import Comparison, Curves, RunCheck, RunDetails, RunImport
    from dataledger.model.run_row import RunRow
    from dataledger.model.values import Json, JsonObject

_WIDTH, _HEIGHT, _MOST_ROWS = 64, 12, 12
_MARKS = {"train_loss": ".", "val_loss": "o"}


@main.group(epilog="\b\nExample:\n  dataledger run show 60m-long")
def run() -> None:
    """Record, import, compare and check training runs."""


_settings = options(
    click.option("--dataset", multiple=True, metavar="REF[=WEIGHT]", help="What it trained on."),
    *parameters(SETTINGS),
    click.option(
        "--loss", "losses", multiple=True, metavar="SET=X", help="The final loss on one more set."
    ),
    click.option("--set", "config", multiple=True, metavar="KEY=VALUE", help="Any other setting."),
)
_checkpoints = click.option(
    "--checkpoint", "checkpoints", multiple=True, metavar="PATH", help="Recorded by its hash."
)


def _stated(config: tuple[str, ...], losses: tuple[str, ...], **settings: Json) -> JsonObject:
    """--set KEY=VALUE goes into `config`, and into the setting of that name if there is one."""
    extra = pairs(config, "--set")
    known = {key: value for key, value in extra.items() if key in SETTINGS}
    settings["losses"] = pairs(losses, "--loss") or None
    return known | given(**settings, config={key: literal(v) for key, v in extra.items()} or None)


def _print_curves(curves: Curves) -> None:
    points = [
        (s, v, m)
        for n, m in _MARKS.items()
        for s, v in curves.get(n, {}).items()
        if math.isfinite(v)
    ]
    if len(points) < 2:
        return
    last, losses = max(step for step, _, _ in points) or 1, sorted(v for _, v, _ in points)
    low, high = losses[0], losses[-1 - len(losses) // 50]  # The first steps would flatten the rest.
    grid = [[" "] * _WIDTH for _ in range(_HEIGHT)]
    for step, loss, mark in points:
        row = round((high - min(loss, high)) / ((high - low) or 1) * (_HEIGHT - 1))
        grid[row][round(step / last * (_WIDTH - 1))] = mark
    heading("Loss by step (. train, o validation)")
    for number, marks in enumerate(grid):
        say(f"{high - (high - low) * number / (_HEIGHT - 1):8.3f} |{''.join(marks)}".rstrip())
    say(f"{'':9}+{'-' * _WIDTH}")
    say(f"{'':10}0{last:>{_WIDTH - 1},}")


def _print_rows(title: str, rows: Sequence[Mapping[str, object]], columns: list[str]) -> None:
    if rows:
        heading(title + f" (the last {_MOST_ROWS} of {len(rows):,})" * (len(rows) > _MOST_ROWS))
        table(columns, ([row[name] for name in columns] for row in rows[-_MOST_ROWS:]))


def _print_run(found: RunDetails) -> None:
    flops = found.run["flops"]
    for name, value in {**found.run, "flops": flops and quantities.flops(flops)}.items():
        if value not in (None, {}):
            say(f"{name:<23}{cell(value)}")
    _print_rows(
        "Datasets",
        found.datasets,
        ["name", "weight", "unique_tokens", "processed_tokens", "epochs"],
    )
    _print_rows("Read", found.consumption, ["part", "split", "tokens", "unique_tokens", "passes"])
    if len(found.stages) > 1:
        _print_rows("Stages", found.stages, ["stage", "last_step", "tokens"])
    if found.epochs:
        _print_rows("Epochs", found.epochs, list(found.epochs[0])[1:])
    if any(row["name"] not in found.run for row in found.losses):
        _print_rows("Losses", found.losses, ["name", "eval_set", "metric", "value"])
    if found.accuracies:
        heading("Accuracies")
        columns = ["name", "value", "chance", "step", "leakage"]
        table(columns, ([dict(row)[name] for name in columns] for row in found.accuracies))
    _print_rows("Checkpoints", found.checkpoints, ["step", "sha256", "path"])
    _print_curves(found.curves)
    if found.curves:
        heading("Metrics")
        say(", ".join(found.curves))


@command(_print_run, group=run)
@click.argument("name")
@_settings
@_checkpoints
def add(ledger: Ledger, name: str, **settings: Json) -> RunDetails:
    """Record a run that has been trained.

    Example:
      dataledger run add 1b --dataset web --params 1B --batch-tokens 524288 --steps 250k
    """
    return ledger.add_run(name, **_stated(**settings))


@command(_print_run, group=run)
@click.argument("name")
@_settings
@_checkpoints
def amend(ledger: Ledger, name: str, **settings: Json) -> RunDetails:
    """Correct a run with a new record; `run_history` keeps the old one.

    Example:
      dataledger run amend 1b --val-loss 2.41
    """
    return ledger.amend_run(name, **_stated(**settings))


def _print_archived(names: list[str]) -> None:
    state = "In use again" if click.get_current_context().params["undo"] else "Archived"
    say(f"{state}: {', '.join(names)}." if names else "Nothing changed.")


@command(_print_archived, group=run)
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@click.option("--undo", is_flag=True, help="Bring them back.")
def archive(ledger: Ledger, names: tuple[str, ...], undo: bool) -> list[str]:
    """Hide junk runs from `runs` and from later fits. `archived_runs` lists them.

    Example:
      dataledger run archive smoke-test
    """
    return ledger.archive_run(*names, undo=undo)


def _print_import(done: RunImport) -> None:
    more = ", ..." if len(done.runs) > 5 else ""
    say(
        f"Read {len(done.runs):,} runs and {done.values:,} metric values:"
        f" {', '.join(done.runs[:5])}{more}"
    )
    say(
        f"New or changed: {done.added:,}."
        if done.added
        else "The ledger had them all; nothing was added."
    )
    for note in done.notes:
        say(note)
    if done.missing:
        lacks = ", ".join(f"{option} ({count:,} runs)" for option, count in done.missing.items())
        say(f"Left NULL, since the files do not say; import again with: {lacks}.")


@command(_print_import, group=run, name="import")
@click.argument(
    "paths", nargs=-1, required=True, metavar="FILE...", type=click.Path(readable=False)
)
@click.option("--name", metavar="NAME", help="The run's name; for several runs, a prefix.")
@click.option("--map", "mapping", multiple=True, metavar="FIELD=COLUMN", help="A column's meaning.")
@click.option("--encoding", metavar="E", help="The files' text encoding.")
@click.option("--replace", is_flag=True, help="Correct runs of the same names from other files.")
@_settings
def import_(
    ledger: Ledger, paths: tuple[str, ...], mapping: tuple[str, ...], **settings: Json
) -> RunImport:
    """Import runs from tables and from trainers' logs, told apart by content.

    Reads CSV, JSON and Parquet tables, trainer_state.json, TensorBoard events, Lightning's
    metrics.csv, W&B exports, MLflow stores, lm-evaluation-harness's results, and what the usual
    trainers print. A flag wins over
    what a file says. A table's runs take the curves that another FILE has under their names.

    Example:
      dataledger run import out/trainer_state.json --dataset web --batch-tokens 512k --params 60M
    """
    return ledger.import_runs(paths, mapping=pairs(mapping, "--map"), **_stated(**settings))


def _print_list(rows: list[RunRow]) -> None:
    sizes: Final = ("params", "processed_tokens", "unique_tokens")
    table(
        ["run", "status", "dataset", "N", "tokens", "D", "epochs", "FLOPs", "val loss"],
        (
            [
                *(row[name] for name in ("run", "status", "dataset")),
                *(size and short(size) for size in (row[name] for name in sizes)),
                row["epochs"] and short(row["epochs"]),
                row["flops"] and quantities.flops(row["flops"]),
                row["val_loss"],
            ]
            for row in rows
        ),
    )


@command(_print_list, group=run, name="list")
def list_(ledger: Ledger) -> list[RunRow]:
    """List the runs.

    Example:
      dataledger run list
    """
    return ledger.runs()


@command(_print_run, group=run)
@click.argument("name")
def show(ledger: Ledger, name: str) -> RunDetails:
    """Show a run, its epochs and its loss curve.

    Example:
      dataledger run show 1b
    """
    return ledger.show_run(name)


def _print_comparison(found: Comparison) -> None:
    rows = (
        [key, *(cell(value)[:40] for value in values)] for key, values in found.differences.items()
    )
    table(["differs in", *found.runs], rows)
    heading(found.reason)


@command(_print_comparison, group=run)
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
def compare(ledger: Ledger, names: tuple[str, ...]) -> Comparison:
    """Show what differs between runs, and whether their losses can be compared.

    Example:
      dataledger run compare 60m-short 60m-long
    """
    return ledger.compare_runs(*names)


def _print_batch(rows: list[BatchDocument]) -> None:
    shown = (
        [
            r["sequence"],
            r["tokens"],
            r["doc_id"][:8],
            clipped(r["source_id"], 26),
            clipped(r["part"] or r["source"] or "", 12),
            clipped(r["text"] or "", 24),
        ]
        for r in rows
    )
    table(["sequence", "tokens", "doc_id", "source_id", "of", "begins"], shown)
    say("This holds if the run read its export in order, which only a measured run can show.")


@command(_print_batch, group=run)
@click.argument("name")
@click.argument("step")
@click.option("--in-order", is_flag=True, help="Take it to have read in order, whatever is known.")
def batch(ledger: Ledger, name: str, step: str, in_order: bool) -> list[BatchDocument]:
    """List the documents that a step saw, for a run that read a packed export in order.

    Example:
      dataledger run batch 1b 48210
    """
    return ledger.batch(name, step, in_order=in_order)


def _print_check(found: RunCheck) -> None:
    say(f"{found.run}: findings: {len(found.findings) or 'none'}", bold=True)
    for finding in found.findings:
        heading(finding.check)
        say(f"  {finding.evidence}")
        say(f"  Next: {finding.next_step}")
        if finding.rests_on:
            say(f"  This rests on {finding.rests_on}.")
    if found.not_checked:
        heading("Not checked")
    for needs in dict.fromkeys(found.not_checked.values()):
        names = [name for name, own in found.not_checked.items() if own == needs]
        say(f"  {', '.join(names)}: needs {needs}")


@command(_print_check, found=lambda result: bool(result.findings), group=run)
@click.argument("name")
def check(ledger: Ledger, name: str) -> RunCheck:
    """Look for what may be wrong with a run. Exits with 3 if anything is found.

    Example:
      dataledger run check 1b
    """
    return ledger.check_run(name)
