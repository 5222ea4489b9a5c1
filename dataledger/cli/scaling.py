"""The commands on scaling laws."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dataledger import quantities
from dataledger.cli.base import command, given, settings_of
from dataledger.cli.output import aside, heading, paragraph, print_json, say, table
from dataledger.cli.plan_output import accuracy_with_interval, print_plan
from dataledger.quantities import short
from dataledger.settings.scaling import FitSettings, PlanSettings, PredictSettings, StudySettings

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.scaling import Fit, LawRow, MixtureLaw, Plan, Prediction
    from dataledger.model.values import Json

_MOST_OUTLIERS, _CURVE_ROWS = 10, 5


def _ranges(ranges: dict[str, list[float]]) -> str:
    return ", ".join(
        f"FLOPs {quantities.flops(low)} to {quantities.flops(high)}"
        if name == "flops"
        else f"{name} {short(low)} to {short(high)}"
        for name, (low, high) in ranges.items()
    )


def _print_laws(rows: list[LawRow]) -> None:
    for law in rows:
        say(f"{law['name']}: {law['formula']}", bold=True)
        say("  " + ", ".join(f"{name} = {value:.6g}" for name, value in law["constants"].items()))
        say(f"  {law['source']}. {law['note']}")
        say(f"  N: {law['params_kind'] or 'not stated'}. Fitted on {_ranges(law['ranges'])}.")


@command(_print_laws)
def laws(ledger: Ledger) -> list[LawRow]:
    """List the published laws and your fits, with their sources and ranges.

    Example:
      dataledger laws
    """
    return ledger.laws()


def _print_curve(found: Prediction) -> None:
    shown = found.curve[:: -max(len(found.curve) // _CURVE_ROWS, 1)][::-1]
    rows = ([p["step"], *(f"{v:.4f}" for v in (p["loss"], p["low"], p["high"]))] for p in shown)
    table(["step", str(found.metric), "90% from", "to"], rows)
    say(f"From {found.source}. The schedule is {found.schedule}.")


def _print_prediction(found: Prediction) -> None:
    if found.accuracy is not None:
        say(f"accuracy {accuracy_with_interval(found)}", bold=True)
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
    if len(found.set_losses) > 1:
        table(["set", "loss"], map(list, found.set_losses.items()))
    if found.curve:
        _print_curve(found)
    else:
        say(f"By {found.law}: {found.source}.")
        say(f"N: {found.params_kind or 'not stated'}. Fitted on {_ranges(found.fitted_range)}.")
    for warning in found.warnings:
        say(warning, fg="yellow")


@command(_print_prediction)
@settings_of(PredictSettings)
def predict(ledger: Ledger, **settings: Json) -> Prediction:
    """Predict a loss, an accuracy or a learning rate by a law, or the rest of a run by its curve.

    Example:
      dataledger predict --law muennighoff --params 6.34B --tokens 242B --unique-tokens 25B
      dataledger predict --run 1b --schedule cooldown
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


def _print_mixture(found: Fit, law: MixtureLaw) -> None:
    say(f"{found.name}: {len(found.runs):,} runs of {len(law.parts)} parts", bold=True)
    rows = (
        [
            each.name,
            f"{each.rank_correlation:.3f}",
            f"{each.error:.2%}",
            max(zip(each.values, law.parts, strict=True))[1],
        ]
        for each in law.sets
    )
    table(["set", "rank correlation", "error", "helped most by"], rows)
    if law.sets[1:]:
        say(f"Their mean has a rank correlation of {law.rank_correlation:.3f}.")
    say("These are cross-validated: each run is predicted by a fit without it.")
    for warning in found.warnings:
        say(warning, fg="yellow")


def _print_fit(found: Fit) -> None:
    if found.mixture:
        _print_mixture(found, found.mixture)
        return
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
    if curve := found.accuracy:
        heading(f"Accuracy: {found.metric}, from {curve.loss_metric} of {curve.runs} runs")
        say(
            f"The best three score {curve.chance + curve.lead:.1%}, and chance is"
            f" {curve.chance:.1%}. Its rank correlation with a lower loss is"
            f" {curve.correlation:.2f}."
        )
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
@settings_of(FitSettings)
def fit(ledger: Ledger, **settings: Json) -> Fit:
    """Fit a law to the ledger's runs, with intervals and a backtest.

    Example:
      dataledger fit --name mine --where "dataset = 'web' AND epochs <= 4"
      dataledger fit --name filters --by dataset --baseline base
      dataledger fit --name hellaswag --metric hellaswag_acc
      dataledger fit --name mixes --method mixture --metric wiki
    """
    return ledger.fit(**given(**settings))


@command(print_plan)
@settings_of(PlanSettings)
@click.option("--all-laws", is_flag=True, help="Also show how each law would spend the budget.")
def plan(ledger: Ledger, all_laws: bool, **settings: Json) -> Plan:
    """Recommend a run for a budget, price a run that you chose, or choose a mixture's weights.

    Example:
      dataledger plan --gpus 64 --days 14 --price 2.5 --dataset web
      dataledger plan --params 7B --tokens 2T --dataset web
      dataledger plan --law mixes --tokens 2T
    """
    return ledger.plan(**given(**settings))


@command(None)
@settings_of(StudySettings)
@click.option("--out", type=click.Path(dir_okay=False), default="-", help="A file for the table.")
def study(ledger: Ledger, out: str, as_json: bool, **settings: Json) -> None:
    """Design a small scaling study, as a CSV table that `run import` reads back.

    Example:
      dataledger study --dataset web --flops 1e19 --out study.csv
      dataledger study --dataset web --dataset code --mixtures 32 --out mixes.csv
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
    losses = "val_loss" if "val_loss" in found.runs[0] else "a loss_SET for each evaluation set"
    advice = f"{len(found.runs)} runs, {cost} FLOPs. Fill in {losses}, then `run import` it."
    aside(" ".join([advice, *found.notes]))
