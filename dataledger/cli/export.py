"""The export command."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from dataledger.cli.base import command, given, parallel
from dataledger.cli.output import say, table
from dataledger.model.constants import EXPORT_FORMATS

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.results import Export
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
    if blend := facts.get("blend"):
        if words := blend["megatron_data_path"]:
            say(f"For Megatron, from that folder: --data-path {' '.join(words)}")
        else:
            say(f"For interleave_datasets: probabilities={blend['probabilities']}")
    ids = f" Ids are {facts['dtype']}." if facts["dtype"] else ""
    say(f"dataledger.json names the revision, the tokenizer and these counts.{ids}")


@command(_print_export)
@click.argument("ref")
@click.option(
    "--format", required=True, type=click.Choice(EXPORT_FORMATS, False), help="bin is nanoGPT's."
)
@click.option(
    "--out", required=True, type=click.Path(file_okay=False), help="A new or empty folder."
)
@click.option("--tokenizer", metavar="T", help="By default, the revision's first.")
@click.option("--shuffle/--no-shuffle", default=None, help="Shuffle the documents, as by default.")
@click.option("--seed", type=int, metavar="N", help="The shuffle's seed.")
@click.option("--eod", metavar="TOKEN|ID|none", help="What follows each document in token files.")
@click.option("--context-length", metavar="N", help="Pack the ids into sequences of this many.")
@click.option("--by-part", is_flag=True, help="For a mixture: a folder a part, and blend weights.")
@parallel
def export(ledger: Ledger, **settings: Json) -> Export:
    """Write a revision, or one split of it, as files that a trainer reads.

    Example:
      dataledger export web-clean --format megatron --out data/web
    """
    return ledger.export(**given(**settings))
