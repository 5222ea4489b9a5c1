"""The spans command."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dataledger.cli.base import command, parallel, settings_of
from dataledger.cli.output import clipped, heading, percent, say, table
from dataledger.settings.datasets import SpansSettings

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.results import Spans
    from dataledger.model.values import Json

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
@settings_of(SpansSettings)
@parallel
def spans(ledger: Ledger, **settings: Json) -> Spans:
    """Measure the passages that a revision repeats, and the novel tokens that are left.

    Example:
      dataledger spans web
    """
    return ledger.spans(**settings)
