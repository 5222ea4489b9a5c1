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
    from dataledger.model.scaling import Choice, Plan, Recommendation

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


def _print_recommendation(best: Recommendation, limit: str) -> None:
    shape, schedule = best.shape, best.schedule
    kind = " non-embedding" if best.params_kind == "non-embedding" else ""
    say(f"Recommended: N = {short(best.params)}{kind} on {short(best.tokens)} tokens", bold=True)
    tuned = _by(best.schedule_by, best.schedule_outside) if best.schedule_by else "by rule of thumb"
    days = f", {short(best.days)} days" if best.days else ""
    cost = f", costing {best.cost:,.0f}" if best.cost else ""
    lines = {
        "model": f"{shape.n_layer} layers, d_model {shape.d_model}, {shape.n_head} heads,"
        f" vocabulary {best.vocab_size:,}, context {schedule.context_length:,}",
        "steps": f"B = {schedule.batch_tokens:,} tokens, S = {schedule.steps:,}",
        "schedule": f"peak learning rate {schedule.learning_rate:g} {tuned}",
        "epochs": short(best.epochs) if best.epochs else "unknown: give --dataset",
        "loss": _loss(best),
        "time": f"{short(best.gpu_hours)} GPU-hours{days}{cost}",
        "limit": f"the {limit}",
    }
    for label, text in lines.items():
        paragraph(text, label)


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


def print_plan(found: Plan) -> None:
    if found.recommendation:
        _print_recommendation(found.recommendation, found.limit)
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
    click.echo()
    say(f"The laws' largest N is {found.spread:.3g} times their smallest. * marks non-embedding N.")
    for note in found.notes:
        paragraph(note)
    if data := found.dataset:
        click.echo()
        paragraph(
            f"{data.name}: D = {data.unique_tokens:,} ({data.tokenizer}). Leakage: {data.audit}."
        )
    if found.parts:
        rows = (
            [p.name, f"{p.weight:.1%}", short(p.unique_tokens), short(p.epochs or 0)]
            for p in found.parts
        )
        table(["part", "weight", "D", "epochs in the recommended run"], rows)
    if limit := found.data_limit:
        heading("The best run on only that data")
        table(columns, [_row(limit.choice, not found.flops)])
        say(f"Unique data is worth having up to D = {short(limit.worthwhile_unique_tokens)}.")
    click.echo()
    paragraph(found.verdict)
