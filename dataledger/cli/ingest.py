"""The commands that make a revision."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from dataledger import lazy
from dataledger.cli.base import command, given, parallel, settings_of
from dataledger.cli.datasets import print_outcome
from dataledger.cli.steps import print_preview
from dataledger.settings.datasets import DeriveSettings, IngestSettings, RegisterSettings

with lazy.imports():
    from dataledger.model import results


if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.results import Preview, Summary
    from dataledger.model.values import Json


_preview = click.option(
    "--preview", metavar="N", help="Only try it on N documents, and estimate the whole."
)


def _print_made(found: Summary | results.Preview) -> None:
    if isinstance(found, results.Preview):
        print_preview(found)
    else:
        print_outcome(found)


@command(_print_made)
@settings_of(IngestSettings)
@_preview
@parallel
def ingest(ledger: Ledger, preview: str | None, **settings: Json) -> Summary | Preview:
    """Make a deduplicated, token-counted revision from files, folders and globs.

    PATH may also be an s3://, hf:// or https:// address, or - for standard input.

    Example:
      dataledger ingest 'crawl/*.jsonl.zst' books/ --name web
    """
    if preview:
        return ledger.preview(documents=preview, **given(**settings))
    return ledger.ingest(**given(**settings))


@command(print_outcome)
@settings_of(RegisterSettings)
@parallel
def register(ledger: Ledger, **settings: Json) -> Summary:
    """Measure text or token files where they lie. No text is stored, and nothing is removed.

    If the files move, run it again on their new place.

    Example:
      dataledger register fineweb10B/ --name fineweb
      dataledger register s3://corpora/dolma/ --name dolma --tokenizer tokenizer.json
    """
    return ledger.register(**given(**settings))


@command(_print_made)
@settings_of(DeriveSettings)
@_preview
@parallel
def derive(ledger: Ledger, preview: str | None, **settings: Json) -> Summary | Preview:
    """Make a child revision with some of a revision's documents.

    The child of a registered revision is a stored copy, redacted and without duplicates.

    Example:
      dataledger derive web --name web-ko --where "language = 'ko'"
      dataledger derive web --name web-10m --tokens 10M
      dataledger derive web --name web-best --top quality --tokens 1B
      dataledger derive web --name web-once --spans --clean-splits
    """
    if preview:
        return ledger.preview_derive(documents=preview, **given(**settings))
    return ledger.derive(**given(**settings))
