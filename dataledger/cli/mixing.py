"""The commands on several datasets at once."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from dataledger.cli.base import command, given, parallel, settings_of
from dataledger.cli.datasets import print_outcome
from dataledger.cli.output import clipped, heading, paragraph, percent, say, table
from dataledger.model.constants import SHORT_ID
from dataledger.settings.datasets import MixSettings

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.results import Overlap, Summary, Takedown
    from dataledger.model.values import Json


@command(print_outcome)
@settings_of(MixSettings)
@parallel
def mix(ledger: Ledger, **settings: Json) -> Summary:
    """Make an immutable mixture. Weights are shares of tokens, and no text is copied.

    REF[CONDITION] is a slice of a dataset. With no weights, the parts count by their sizes.

    Example:
      dataledger mix web=0.7 code=0.2 "books[language = 'ko']=0.1" --name blend --tokens 100B
    """
    return ledger.mix(**given(**settings))


def _print_overlap(found: Overlap) -> None:
    def cell(row: int, column: int) -> str:
        shared, whole = found.tokens[row][column], found.tokens[row][row]
        return "" if row == column else f"{shared:,} ({percent(shared / max(whole, 1))})"

    places = range(len(found.datasets))
    rows = (
        [row + 1, name, found.tokens[row][row], *(cell(row, column) for column in places)]
        for row, name in enumerate(found.datasets)
    )
    table(["", "dataset", "tokens", *(f"also in {column + 1}" for column in places)], rows)
    say(
        f"Copies, and near duplicates at {found.threshold:g} or more, in tokens of"
        f" {found.tokenizer}."
    )


@command(_print_overlap)
@click.argument("refs", nargs=-1, required=True, metavar="REF REF...")
@click.option("--tokenizer", metavar="T", help="By default, the first revision's first.")
@parallel
def overlap(ledger: Ledger, refs: tuple[str, ...], tokenizer: str | None) -> Overlap:
    """Show how many tokens of each revision or split are in each other one, or nearly so.

    Example:
      dataledger overlap web code books
    """
    return ledger.overlap(*refs, tokenizer=tokenizer)


def _print_takedown(found: Takedown) -> None:
    if found.tables and not found.documents:
        say(f"No stored document matches, but {found.tables:,} tables of audits or passages do.")
    elif found.domains and not found.documents:
        say("No stored document is from there.")
    elif not found.documents:
        say(
            "This takedown was made before"
            + (", and its erasing is complete." if found.done else ".")
        )
    else:
        others = found.documents - found.matched
        say(
            f"Documents: {found.matched:,} that match, and {others:,} duplicates or earlier forms.",
            bold=True,
        )
        for row in found.examples:
            say("  " + clipped(f"{row['source_id']}: {row['text'] or ''}", 98))
        heading("Retired" if found.done else "Revisions that would be retired")
        rows = (
            [
                ", ".join(r["names"]),
                r["revision"][:SHORT_ID],
                r["records"],
                (r["successor"] or "none")[:SHORT_ID] if found.done else "",
            ]
            for r in found.revisions
        )
        table(["names", "revision", "records", "successor" * found.done], rows)
        click.echo()
        paragraph(f"Runs on them, whose facts stay: {', '.join(found.runs) or 'none'}.")
        paragraph(f"Exports of them, which are NOT erased: {', '.join(found.exports) or 'none'}.")
    if found.files:
        heading("Registered files that hold them, which are NOT touched")
        for uri, ids in found.files.items():
            say(f"{uri}: {clipped(', '.join(ids), 80)}")
    if found.domains:
        verb = "are" if found.done else "would be"
        paragraph(f"Later pages of {', '.join(found.domains)}, subdomains too, {verb} refused.")
    for note in found.notes:
        paragraph(note)
    if found.done:
        say("The text is erased from the ledger. Your input files and any bundles are not touched.")
    else:
        say("Nothing was changed. Pass --yes to do it; it cannot be undone.")


@command(_print_takedown, found=lambda result: not result.done)
@click.option("--where", metavar="SQL", help="A condition on documents and removed records.")
@click.option(
    "--domain",
    multiple=True,
    metavar="D",
    help="Or: a domain with its subdomains, and its later pages too.",
)
@click.option(
    "--reason", required=True, metavar="TEXT", help="Why. It is kept, so quote no text in it."
)
@click.option("--yes", is_flag=True, help="Do it. Without this, it only shows what it would touch.")
@parallel
def takedown(
    ledger: Ledger, where: str | None, domain: tuple[str, ...], reason: str, yes: bool
) -> Takedown:
    """Erase documents and their duplicates from the whole ledger, and refuse them from then on.

    Exits with 3 if it was only shown.

    Example:
      dataledger takedown --domain example.org --reason "owner's request" --yes
    """
    return ledger.takedown(where, reason, domain=domain, yes=yes)
