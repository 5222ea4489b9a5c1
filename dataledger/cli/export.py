"""The commands that write a dataset, or its card, for others."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

import click

from dataledger.cli.base import command, given, parallel, settings_of
from dataledger.cli.output import say, table
from dataledger.settings.datasets import CardSettings, ExportSettings

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.results import Card, Export
    from dataledger.model.values import Json


def _print_export(facts: Export) -> None:
    rows = (
        [split, s["documents"], s["tokens"], s["separators"], s["files"][0], len(s["files"])]
        for split, s in facts["splits"].items()
    )
    table(["split", "documents", "tokens", "of them separators", "first file", "files"], rows)
    if parts := facts.get("parts"):
        click.echo()
        rows = (
            [name, p["documents"], p["tokens"], f"{p['weight']:.1%}"] for name, p in parts.items()
        )
        table(["part", "train documents", "tokens", "weight"], rows)
    if words := facts.get("megatron_arguments"):
        say("For Megatron, from that folder, in place of --data-path and --split:")
        click.echo(f"  {shlex.join(words)}")
    elif (blend := facts.get("blend")) and facts["format"] != "bin":
        say("For the datasets of the parts' folders, in their order:")
        chances = [float(f"{each:.6g}") for each in blend["probabilities"][:-1]]
        click.echo(
            f"  interleave_datasets(parts, probabilities={[*chances, round(1 - sum(chances), 12)]},"
            ' seed=0, stopping_strategy="all_exhausted")'
        )
    ids = f" Ids are {facts['dtype']}." if facts["dtype"] else ""
    say(f"dataledger.json names the revision, the tokenizer and these counts.{ids}")


@command(_print_export)
@settings_of(ExportSettings)
@parallel
def export(ledger: Ledger, **settings: Json) -> Export:
    """Write a revision, or one split of it, as files that a trainer reads.

    Example:
      dataledger export web-clean --format megatron --out data/web
    """
    return ledger.export(**given(**settings))


def _print_card(card: Card) -> None:
    if card.path:
        say(f"Wrote {card.path}. Read it, and fill in its marked blanks, before you publish it.")
    else:
        click.echo(card.text, nl=False)


@command(_print_card)
@settings_of(CardSettings)
def card(ledger: Ledger, **settings: Json) -> Card:
    """Describe a dataset, or all that a run was trained on, for publishing.

    Example:
      dataledger card web --format croissant --out data/web/croissant.json
      dataledger card --run 7b --format eu --out summary.md
    """
    return ledger.card(**given(**settings))
