"""The commands that check and maintain the ledger."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Final

import click

from dataledger.cli.base import command
from dataledger.cli.output import safe, say, table

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.listings import JournalRow
    from dataledger.model.results import Collection, Retirement, Verification


def _print_verification(result: Verification) -> None:
    for problem in result.problems:
        say(problem, fg="red")
    checked = (
        f"{result.records:,} journal records and {result.files:,} files ({result.bytes:,} bytes)"
    )
    say(f"Checked {checked}. Problems: {len(result.problems) or 'none'}.")


@command(_print_verification, found=lambda result: not result.ok)
@click.argument("ref", required=False)
def verify(ledger: Ledger, ref: str | None) -> Verification:
    """Check the journal's chain and the hash of every stored file.

    Exits with 3 if anything is damaged or missing.

    Example:
      dataledger verify web
    """
    return ledger.verify(ref)


def _print_log(rows: list[JournalRow]) -> None:
    columns: Final = ("number", "time", "user", "kind", "summary")
    table(list(columns), ([row[name] for name in columns] for row in rows))


@command(_print_log)
def log(ledger: Ledger) -> list[JournalRow]:
    """List the journal's events, oldest first.

    Example:
      dataledger log
    """
    return ledger.log()


@command(lambda result: say(f"Rebuilt {result['catalogue']} from the journal."))
def rebuild(ledger: Ledger) -> dict[str, Path]:
    """Make ledger.duckdb again from the journal.

    Example:
      dataledger rebuild
    """
    return {"catalogue": ledger.rebuild()}


def _print_retirement(done: Retirement) -> None:
    subject = f"{done['revision']} ({', '.join(done['names']) or 'the latest of no name'})"
    if done["retired"]:
        say(f"Retired {subject}.")
        say("`dataledger gc` frees its shards. Until then, --undo brings it back.")
    else:
        say(f"{subject} is in use again.")


@command(_print_retirement)
@click.argument("ref")
@click.option("--force", is_flag=True, help="Even if a run trained on it.")
@click.option("--undo", is_flag=True, help="Bring it back, if `gc` has not freed it.")
@click.option("--yes", is_flag=True, help="Do not ask first, as it does on a terminal.")
def retire(ledger: Ledger, ref: str, force: bool, undo: bool, yes: bool) -> Retirement:
    """Give up a revision's documents, under every name. Its manifest and counts stay.

    Example:
      dataledger retire web@3f9a1c
    """
    if sys.stdin.isatty() and not (yes or undo):
        names = ", ".join(ledger.retire(ref, dry_run=True)["names"]) or ref
        click.confirm(safe(f"Retire {names}?"), abort=True, err=True)
    return ledger.retire(ref, force=force, undo=undo)


def _print_collection(done: Collection) -> None:
    say(
        f"{'Would free' if done['dry_run'] else 'Freed'} {done['bytes']:,} bytes in"
        f" {done['files']:,} files."
    )
    if done["busy"]:
        say("Another command is writing, so only dead scratch was cleared. Run gc again after it.")


@command(_print_collection)
@click.option("--dry-run", is_flag=True, help="Only say how much.")
def gc(ledger: Ledger, dry_run: bool) -> Collection:
    """Free retired shards, and what killed commands left (they then cannot resume).

    Example:
      dataledger gc
    """
    return ledger.gc(dry_run=dry_run)
