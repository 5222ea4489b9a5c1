"""The commands on scaling laws."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dataledger import quantities
from dataledger.cli.base import command, given
from dataledger.cli.output import aside, heading, paragraph, print_json, say, table
from dataledger.cli.plan_output import print_plan
from dataledger.cli.root import Decorator
from dataledger.quantities import short
from dataledger.runs.settings import PARAMS_KINDS
from dataledger.scaling import defaults

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.scaling import Fit, Plan, Prediction
    from dataledger.model.values import Json, Row

_MOST_OUTLIERS = 10


class _Methods(click.Choice[str]):
    """The fitting methods, which are looked up only for this command."""

    def __init__(self) -> None:
        self.case_sensitive = False

    @property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        from dataledger.scaling.laws import METHODS

        return METHODS


def _option(flag: str, metavar: str, text: str, default: object = None, **more: Json) -> Decorator:
    """`default` is only shown: the library applies it."""
    shown = "" if default is None else f"  [default: {default}]"
    return click.option(flag, metavar=metavar, help=text + shown, **more)


_dataset = _option("--dataset", "REF", "The dataset, whose measured D is used.")
_novel = click.option(
    "--novel", is_flag=True, help="Take the novel tokens that `spans` measured as D."
)
_unique = _option("--unique-tokens", "D", "Or: a declared D.")
_tokenizer = _option("--tokenizer", "T", "What D is counted with; by default, the dataset's first.")


def _ranges(ranges: dict[str, list[float]]) -> str:
    return ", ".join(
        f"FLOPs {quantities.flops(low)} to {quantities.flops(high)}"
        if name == "flops"
        else f"{name} {short(low)} to {short(high)}"
        for name, (low, high) in ranges.items()
    )


def _print_laws(rows: list[Row]) -> None:
    for law in rows:
        say(f"{law['name']}: {law['formula']}", bold=True)
        say("  " + ", ".join(f"{name} = {value:.6g}" for name, value in law["constants"].items()))
        say(f"  {law['source']}. {law['note']}")
        say(f"  N: {law['params_kind'] or 'not stated'}. Fitted on {_ranges(law['ranges'])}.")


@command(_print_laws)
def laws(ledger: Ledger) -> list[Row]:
    """List the published laws and your fits, with their sources and ranges.

    Example:
      dataledger laws
    """
    return ledger.laws()


def _print_prediction(found: Prediction) -> None:
    if found.loss is not None:
        bounds = (
            f" (90% interval {found.loss_low:.4f} to {found.loss_high:.4f})"
            if found.loss_low
            else ""
        )
        say(f"loss {found.loss:.4f}{bounds}", bold=True)
    labels = {
        "best_params": "best N for this compute",
        "critical_batch": "B_crit, in tokens",
        "least_unique_tokens": "least D against overfitting",
        "epochs": "epochs",
        "flops": "FLOPs",
        "pf_days": "PF-days",
    }
    if found.learning_rate and found.batch_tokens:
        say(
            f"learning rate {found.learning_rate:.3g}, B {found.batch_tokens:,.0f} tokens",
            bold=True,
        )
    for name, label in labels.items():
        if value := getattr(found, name):
            say(f"{label}: {(quantities.flops if name == 'flops' else short)(value)}")
    say(f"By {found.law}: {found.source}.")
    say(f"N: {found.params_kind or 'not stated'}. Fitted on {_ranges(found.fitted_range)}.")
    for warning in found.warnings:
        say(warning, fg="yellow")


@command(_print_prediction)
@_option("--law", "L", "A published law, or a fit's name.", required=True)
@_option("--params", "N", "The model's parameters.")
@click.option("--params-kind", type=click.Choice(PARAMS_KINDS), help="Which N that is.")
@_option("--tokens", "T", "Tokens processed.")
@_dataset
@_unique
@_tokenizer
@_option("--batch-tokens", "B", "Tokens a step, for kaplan-steps.")
@_option("--loss", "X", "The loss, for kaplan-batch.")
@_option("--record", "RUN", "Put the prediction on record for a run, best before it starts.")
def predict(ledger: Ledger, **settings: Json) -> Prediction:
    """Predict a run's loss, or its learning rate and batch size, by one law.

    Example:
      dataledger predict --law muennighoff --params 6.34B --tokens 242B --unique-tokens 25B
    """
    return ledger.predict(**given(**settings))


def _print_backtest(found: Fit) -> None:
    if found.reaches:
        heading("Backtest: the largest runs, predicted from those with less compute")
        table(
            ["reach", "runs fitted", "predicted", "error", "coverage", "width"],
            (
                [
                    f"{r.reach}x",
                    r.fitted,
                    r.predicted,
                    f"{r.error:.2%}",
                    f"{r.coverage:.0%}",
                    f"{r.width:.1%}",
                ]
                for r in found.reaches
            ),
        )
    if found.backtest_error is not None:
        heading(
            f"Backtest by size: fitted on the smaller, it misses the largest {len(found.backtest)}"
            f" by {found.backtest_error:.2%} on average."
        )
    elif not found.reaches and found.method != "hyperparameters":
        heading("No backtest: too few runs are left without the largest.")
    if run := found.next_run:
        heading(
            f"Next run: N = {short(run.params)} on {short(run.tokens)} tokens"
            f" ({quantities.flops(run.flops)} FLOPs)"
        )
        say(
            f"It would take the interval at {quantities.flops(run.for_flops)} FLOPs"
            f" from {run.width_now:.1%} of"
            f" the loss to about {run.width_after:.1%}."
        )
    elif found.blend:
        say("Give --flops, your budget, to see which further run would narrow its forecast most.")


def _print_arms(found: Fit) -> None:
    arms = found.comparisons
    say(f"{found.name}: {len(found.runs):,} runs by {found.by}, on {found.metric}", bold=True)
    rows = (
        [
            a.arm,
            a.runs,
            a.unique_tokens and short(a.unique_tokens),
            *(f"{value:.3g}" for value in (a.multiplier, a.multiplier_low, a.multiplier_high)),
            a.verdict,
        ]
        for a in arms
    )
    base = arms[0].baseline_unique_tokens
    runs = len(found.runs) - sum(arm.runs for arm in arms)
    first = [arms[0].baseline, runs, base and short(base), 1, None, None, "baseline"]
    table(["arm", "runs", "D", "multiplier", "90% from", "to", "verdict"], [first, *rows])
    for arm in arms:
        click.echo()
        paragraph(arm.statement)
    click.echo()
    paragraph(
        f"Runs typically lie {found.scatter:.2%} from the joint law. Each arm's own law is"
        f" {found.name}/ARM, which `plan --dataset` chooses."
    )
    for warning in found.warnings:
        paragraph(warning)


def _print_fit(found: Fit) -> None:
    if found.comparisons:
        _print_arms(found)
        return
    method = "default" if found.blend else found.method
    say(
        f"{found.name}: {method} fit of {len(found.runs):,} runs ({_ranges(found.ranges)})",
        bold=True,
    )
    rows = (
        [name, value, *found.intervals.get(name, (None, None))]
        for name, value in found.constants.items()
    )
    table(["constant", "value", "90% from", "to"], rows)
    if found.objective is not None:
        say(
            f"Summed Huber loss {found.objective:.5g}; runs typically lie {found.scatter:.2%} from"
            " the law."
        )
    if found.blend:
        say(f"These constants ({found.method}) describe all the runs.")
        say("Forecasts come from a blend of five fits that favour large runs near the frontier.")
    _print_backtest(found)
    if found.outliers:
        heading(f"Outliers: {len(found.outliers)}")
        worst = found.outliers[:_MOST_OUTLIERS]
        table(
            ["run", "law", "observed", "error"],
            ([o["run"], o["predicted"], o["observed"], f"{o['error']:+.1%}"] for o in worst),
        )
    if found.unidentified:
        say(
            f"These runs cannot identify the constants: {'; '.join(found.unidentified)}.",
            fg="yellow",
        )
    for warning in found.warnings:
        say(warning, fg="yellow")


@command(_print_fit)
@_option("--name", "NAME", "The fit's name, which then serves as a --law.", required=True)
@click.option(
    "--method",
    type=_Methods(),
    help="auto, the default, blends five fits that are built to extrapolate.",
)
@_option("--where", "SQL", "A condition on `runs`; keys of `config` may stand as columns.")
@click.option(
    "--pool",
    is_flag=True,
    help="Fit runs of different tokenizers, evaluation sets or kinds of N together.",
)
@_option(
    "--base", "L", "For `repeated`: the law whose other constants stay fixed.", defaults.BASE_LAW
)
@_option("--bootstraps", "N", "Resamples for the intervals.", defaults.BOOTSTRAPS)
@_option("--seed", "N", "The resampling's seed.", defaults.SEED)
@_option("--flops", "C", "Your budget: says which further run would narrow its forecast most.")
@_option(
    "--metric", "M", "A name or an evaluation set in `run_losses`, or bits_per_byte.", "val_loss"
)
@_option("--by", "COLUMN", "Compare the arms that this column or key of `config` tells apart.")
@_option("--baseline", "VALUE", "The arm that the others are compared with.")
@_novel
def fit(ledger: Ledger, **settings: Json) -> Fit:
    """Fit a law to the ledger's runs, with intervals and a backtest.

    Example:
      dataledger fit --name mine --where "dataset = 'web' AND epochs <= 4"
      dataledger fit --name filters --by dataset --baseline base
    """
    return ledger.fit(**given(**settings))


@command(print_plan)
@_option("--flops", "C", "The budget.")
@_option("--gpus", "N", "Or: this many GPUs, for --days. Without those, it gives the time.")
@_option("--days", "X", "Days of training.")
@_option("--gpu-flops", "X", f"A GPU's peak FLOP/s.  [default: {defaults.GPU_FLOPS:g}, an H100's]")
@_option("--utilization", "SHARE", "The share of the peak that is reached.", defaults.UTILIZATION)
@_option("--price", "X", "The price of a GPU-hour.")
@_option("--loss", "X", "Or: a loss to reach as cheaply as may be.")
@click.option("--law", "laws", multiple=True, metavar="L", help="Only this law; repeat for more.")
@_dataset
@_unique
@_tokenizer
@_option("--inference-tokens", "T", "Tokens to serve, paid for from the same budget.")
@_option("--batch-tokens", "B", "Tokens a step; by default, as a law of the batch size advises.")
@_option("--max-params", "N", "The largest model that you can train or serve.")
@_option("--context-length", "N", "Tokens in a sequence.", defaults.CONTEXT_LENGTH)
@_option("--vocab-size", "N", "By default the dataset's; else 50,304, or bytes for a tiny model.")
@_option("--out", "FILE", "Write the run's settings for a trainer, as .json, .yaml or .toml.")
@_option("--record", "RUN", "Put the recommended run's prediction on record under this name.")
@_novel
def plan(ledger: Ledger, **settings: Json) -> Plan:
    """Recommend one run for a budget, and show how each law would spend it.

    Example:
      dataledger plan --gpus 64 --days 14 --price 2.5 --dataset web
    """
    return ledger.plan(**given(**settings))


@command(None)
@_option(
    "--dataset",
    "REF",
    "The dataset to train on; repeat for the arms of an ablation.",
    required=True,
    multiple=True,
)
@_option("--flops", "C", "The budget for all the runs; by default, only the data limits them.")
@_tokenizer
@_option("--context-length", "N", "Tokens in a sequence.", defaults.CONTEXT_LENGTH)
@_option("--seeds", "N", "Runs of each size and horizon.", defaults.SEEDS)
@click.option("--out", type=click.Path(dir_okay=False), default="-", help="A file for the table.")
def study(ledger: Ledger, out: str, as_json: bool, **settings: Json) -> None:
    """Design a small scaling study, as a CSV table that `run import` reads back.

    Example:
      dataledger study --dataset web --flops 1e19 --out study.csv
    """
    found = ledger.study(**given(**settings))
    if out != "-":
        ledger.refuse_inside(out)
    if out != "-" and Path(out).exists():
        raise click.UsageError(f"{out} exists, and may hold results. Name another file.")
    if out != "-" or not as_json:
        with click.open_file(out, "w", "utf-8") as file:
            writer = csv.DictWriter(file, list(found.runs[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(found.runs)
    if as_json:
        print_json(found)
    cost = quantities.flops(found.flops)
    advice = f"{len(found.runs)} runs, {cost} FLOPs. Fill in val_loss, then `run import` it."
    aside(" ".join([advice, *found.notes]))
