"""The spans command."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from dataledger.cli.base import command, parallel
from dataledger.cli.output import clipped, heading, percent, say, table
from dataledger.model.constants import SPAN_WINDOW

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.results import Spans

_MOST_SLICES = 12


def _print_spans(found: Spans) -> None:
    worst = sorted(found.slices, key=lambda row: -row["repeated_words"])[:_MOST_SLICES]
    table(
        ["split", "source", "words", "repeated", "share", "repeated tokens"],
        (
            [
                row["split"],
                row["source"] or "(unknown)",
                row["words"],
                row["repeated_words"],
                percent(row["repeated_words"] / max(row["words"], 1)),
                row["repeated_tokens"],
            ]
            for row in worst
        ),
    )
    if len(found.slices) > len(worst):
        say(f"`repeated_spans` has all {len(found.slices):,} rows.")
    if found.passages:
        heading("The passages that repeat most")
        rows = (
            [p.occurrences, p.words, p.kept_doc_id[:8], clipped(p.text, 64)] for p in found.passages
        )
        table(["places", "words", "first in", "text"], rows)
    share = found.repeated_words / max(found.words, 1)
    heading(
        f"{found.repeated_words:,} of {found.words:,} words ({share:.2%}) lie in a repeated"
        f" window of {found.window}."
    )
    say(f"D = {found.unique_tokens:,} train tokens, of which {found.novel_tokens:,} are novel.")
    if found.repeated_words:
        say(f"`dataledger derive {found.name} --name NAME --spans` cuts the later occurrences.")


@command(_print_spans)
@click.argument("ref")
@click.option(
    "--window",
    type=int,
    default=SPAN_WINDOW,
    show_default=True,
    metavar="N",
    help="Words in a window.",
)
@click.option("--tokenizer", metavar="T", help="By default, the revision's first.")
@parallel
def spans(ledger: Ledger, ref: str, window: int, tokenizer: str | None) -> Spans:
    """Measure the passages that a revision repeats, and the novel tokens that are left.

    Example:
      dataledger spans web
    """
    return ledger.spans(ref, window, tokenizer=tokenizer)
