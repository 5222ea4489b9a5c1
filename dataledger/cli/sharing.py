"""The commands that take work to another ledger."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from dataledger.cli.base import command, parallel
from dataledger.cli.datasets import print_outcome
from dataledger.cli.output import paragraph, say

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.results import Summary, Transfer


def _print_replay(summary: Summary) -> None:
    print_outcome(summary)
    say("Every revision of the lineage has the id that the recipe expects.")


@command(_print_replay)
@click.argument("file", type=click.Path(dir_okay=False))
@click.option(
    "--inputs",
    multiple=True,
    type=click.Path(file_okay=False, exists=True),
    help="A folder in which to look for files that have moved.",
)
@click.option(
    "--step",
    "steps",
    multiple=True,
    metavar="FILE.py[:NAME]",
    help="Your own steps that it needs. No other code is run.",
)
@parallel
def replay(ledger: Ledger, file: str, inputs: tuple[str, ...], steps: tuple[str, ...]) -> Summary:
    """Rebuild a lineage from what `show REF --recipe` printed, and check every id.

    It stops at the first input or step that differs, and names it.

    Example:
      dataledger replay web.toml
    """
    return ledger.replay(file, inputs=inputs, steps=steps)


def _print_contents(done: Transfer) -> None:
    if done.records:
        say("Records: " + ", ".join(f"{kind} {count:,}" for kind, count in done.records.items()))
    for kind, names in done.renamed.items():
        for theirs, local in names.items():
            say(f"The {kind} {theirs!r} is {local!r} here, since that name was taken.")
    for note in done.notes:
        paragraph(note)


def _print_bundle(done: Transfer) -> None:
    text = "with the documents" if done.with_data else "with no document's text"
    say(f"Wrote {done.path}: {done.bytes:,} bytes, {text}.")
    _print_contents(done)


def _print_pull(done: Transfer) -> None:
    if done.records:
        say(f"Pulled from {done.path}, with {done.files:,} files ({done.bytes:,} bytes).")
    else:
        say("The ledger had it all; nothing was added.")
    _print_contents(done)


@command(_print_bundle)
@click.option("--out", required=True, type=click.Path(dir_okay=False), help="The file to write.")
@click.option("--with-data", is_flag=True, help="Put the documents and the leaks' texts in too.")
def bundle(ledger: Ledger, out: str, with_data: bool) -> Transfer:
    """Write the manifests, counts, audits, runs and fits as one file for `pull`.

    Example:
      dataledger bundle --out ablation.zip
    """
    return ledger.bundle(out, with_data=with_data)


@command(_print_pull)
@click.argument("source", metavar="LEDGER|BUNDLE", type=click.Path(readable=False))
@click.option("--with-data", is_flag=True, help="Take the documents too.")
def pull(ledger: Ledger, source: str, with_data: bool) -> Transfer:
    """Take the manifests, counts, audits, runs and fits that this ledger lacks.

    Each keeps its author. A name that is taken here gets ~AUTHOR after it.

    Example:
      dataledger pull ablation.zip
    """
    return ledger.pull(source, with_data=with_data)
