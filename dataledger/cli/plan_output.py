"""A plan on the terminal, within 100 columns."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from dataledger import lazy, quantities
from dataledger.cli.output import heading, paragraph, say, table
from dataledger.quantities import short

with lazy.imports():
    from dataledger.scaling import predicting


if TYPE_CHECKING:
    from dataledger.model.scaling import Choice, Plan, Prediction, Recommendation, Tradeoff

_LONGEST_NAME = 22


def _by(law: str, outside: dict[str, float]) -> str:
    return f"by {law}" + (f" (outside its range: {predicting.beyond(outside)})" if outside else "")


def _loss(best: Recommendation) -> str:
    source = _by(best.law, best.outside)
    if best.loss is None:
        return f"none is given {source}"
    if best.loss_low:
        bounds = f"{best.loss_low:.3f} to {best.loss_high:.3f}"
        return f"{best.loss:.3f} (90% interval {bounds}) {source}"
    return f"{best.loss:.3f} {source}, on that law's own corpus and with no interval"


def accuracy_with_interval(found: Prediction | Recommendation) -> str:
    bounds = f"{found.accuracy_low:.1%} to {found.accuracy_high:.1%}"
    return f"{found.accuracy:.1%} (90% interval {bounds})"


def _against_the_best(tradeoff: Tradeoff) -> str:
    best = tradeoff.best
    return (
        f"{quantities.change(tradeoff.loss_cost)} in loss against N = {short(best.params)} on"
        f" {short(best.tokens)} tokens, the best run for this compute. Such a run reaches its loss"
        f" with {tradeoff.compute_share:.0%} of the compute."
    )


def _print_recommendation(best: Recommendation, limit: str, tradeoff: Tradeoff | None) -> None:
    shape, schedule = best.shape, best.schedule
    kind = " non-embedding" if best.params_kind == "non-embedding" else ""
    title = "Your run" if tradeoff else "Recommended"
    say(f"{title}: N = {short(best.params)}{kind} on {short(best.tokens)} tokens", bold=True)
    tuned = _by(best.schedule_by, best.schedule_outside) if best.schedule_by else "by rule of thumb"
    days = f", {short(best.days)} days" if best.days else ""
    cost = f", costing {best.cost:,.0f}" if best.cost else ""
    serving_cost = f", costing {best.serving_cost:,.0f}" if best.serving_cost else ""
    lines = {
        "model": f"{shape.n_layer} layers, d_model {shape.d_model}, {shape.n_head} heads,"
        f" vocabulary {best.vocab_size:,}, context {schedule.context_length:,}",
        "steps": f"B = {schedule.batch_tokens:,} tokens, S = {schedule.steps:,}",
        "schedule": f"peak learning rate {schedule.learning_rate:g} {tuned}",
        "compute": f"{quantities.flops(best.flops)} FLOPs",
        "epochs": short(best.epochs) if best.epochs else "unknown: give --dataset",
        "loss": _loss(best),
        "accuracy": best.accuracy is not None and accuracy_with_interval(best),
        "time": f"{short(best.gpu_hours)} GPU-hours{days}{cost}",
        "serving": best.serving_flops
        and f"{quantities.flops(best.serving_flops)} FLOPs more{serving_cost}",
        "gives up": tradeoff and _against_the_best(tradeoff),
        "limit": f"the {limit}",
    }
    for label, text in lines.items():
        if text:
            paragraph(str(text), label)


def _row(choice: Choice, with_flops: bool) -> list[str]:
    name = choice.law if len(choice.law) <= _LONGEST_NAME else choice.law[: _LONGEST_NAME - 1] + "…"
    loss = f"{choice.loss:.3f}" if choice.loss else ""
    if bounds := choice.intervals.get("loss"):
        loss += f" ±{(bounds[1] - bounds[0]) / 2:.2g}"
    return [
        name + ("*" if choice.params_kind == "non-embedding" else ""),
        short(choice.params),
        short(choice.tokens),
        "too far out" if loss and predicting.too_far(choice.outside) else loss,
        f"{quantities.flops(choice.flops)}" if with_flops else short(choice.tokens_per_param),
        short(choice.epochs) if choice.epochs else "",
        f"{predicting.farthest(choice.outside):.3g}x" if choice.outside else "",
    ]


def _print_laws(found: Plan) -> None:
    if found.flops:
        cost = f", costing {found.cost:,.0f}" if found.cost else ""
        heading(
            f"Each law for {quantities.flops(found.flops)} FLOPs ({found.pf_days:,.4g}"
            f" PF-days){cost}"
        )
    else:
        heading("Each law's cheapest way to that loss")
    ratio = "tokens/N" if found.flops else "FLOPs"
    columns = ["law", "N", "tokens", "loss", ratio, "epochs", "out of range"]
    table(columns, (_row(choice, not found.flops) for choice in found.laws))
    say("* marks non-embedding N.")
    if limit := found.data_limit:
        heading("The best run on only that data")
        table(columns, [_row(limit.choice, not found.flops)])


def _print_parts(found: Plan) -> None:
    rows = (
        [
            p.name,
            f"{p.weight:.1%}",
            p.unique_tokens and short(p.unique_tokens),
            p.epochs and short(p.epochs),
        ]
        for p in found.parts
    )
    table(["part", "weight", "unique tokens", "epochs"], rows)


def print_plan(found: Plan) -> None:
    if found.recommendation:
        _print_recommendation(found.recommendation, found.limit, found.tradeoff)
        click.echo()
    if found.parts:
        _print_parts(found)
        click.echo()
    if found.command:
        say(found.command, bold=True)
        click.echo()
    paragraph(found.verdict)
    if data := found.dataset:
        paragraph(
            f"{data.name}: D = {data.unique_tokens:,} ({data.tokenizer}). Leakage: {data.audit}."
        )
    if limit := found.data_limit:
        say(f"Unique data is worth having up to D = {short(limit.worthwhile_unique_tokens)}.")
    for note in found.notes:
        paragraph(note)
    is_asked = click.get_current_context().params["all_laws"]
    if found.laws[1:]:
        hint = "" if is_asked else " --all-laws shows each."
        say(f"The laws' largest N is {found.spread:.3g} times their smallest.{hint}")
    if found.laws and (is_asked or not found.recommendation):
        _print_laws(found)
