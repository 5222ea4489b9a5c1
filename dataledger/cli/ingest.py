"""The commands that make a revision."""

from typing import Any

import click

from dataledger.cli.base import Decorator, command, given, parallel
from dataledger.cli.datasets import print_outcome
from dataledger.ledger import Ledger
from dataledger.recipe import CHOICES, DEFAULT_TOKENIZER, Recipe


def _setting(flag: str, text: str, field: str = "", **more: Any) -> Decorator:
    """An option for a field of the recipe, which has its default and its choices."""
    field = field or flag[2:].replace("-", "_")
    default = getattr(Recipe, field)
    if field in CHOICES:
        more["type"] = click.Choice(CHOICES[field], case_sensitive=False)
    shown = (
        "" if default is None or default is False or default == () else f"  [default: {default}]"
    )
    return click.option(
        flag, field, help=text + shown, default=None, multiple=default == (), **more
    )


@command(print_outcome)
@click.argument(
    "paths", nargs=-1, metavar="PATH...", type=click.Path(readable=False, allow_dash=True)
)
@click.option("--name", metavar="NAME", help="The dataset's name.")
@click.option(
    "--recipe", type=click.Path(dir_okay=False), help="A TOML file of inputs and settings."
)
@click.option("--append", is_flag=True, default=None, help="Add to the name's latest revision.")
@click.option("--format", metavar="EXT", help="Read every file as if it had this extension.")
@click.option(
    "--tokenizer",
    metavar="REPO[@REV]|FILE|bytes",
    help=f"What counts the tokens.  [default: {DEFAULT_TOKENIZER[:30]}]",
)
@_setting("--text-field", "The text's field; repeat to join several.", "text_fields", metavar="F")
@_setting("--id-field", "The field with each record's own id.", metavar="F")
@_setting("--source", "The source of records that name none.", metavar="S")
@_setting("--license", "The licence of records that name none.", metavar="L")
@click.option("--collected-at", metavar="DATE", help="When the files were collected.")
@click.option("--url", metavar="URL", help="The URL of records that name none.")
@click.option("--permission", metavar="TEXT", help="A note on why they may be used.")
@_setting("--encoding", "The files' text encoding.", metavar="E")
@_setting("--on-error", "Stop at an unreadable record, or count it and go on.")
@_setting("--dedup", "Which duplicates to remove.")
@_setting("--threshold", "The Jaccard similarity that makes a near duplicate.", type=float)
@_setting("--bucket-cap", "Kept documents compared in each LSH bucket.", type=int, metavar="N")
@_setting("--split", "Shares of train, validation and test.", metavar="T/V/T")
@_setting("--split-by", "Keep records with one value of this field in one split.", metavar="F")
@_setting("--seed", "The seed of the split.", type=int, metavar="N")
@_setting("--pii", "What to do with personal data and secrets.")
@_setting(
    "--language", "Keep only this language, like en; repeat for more.", "languages", metavar="L"
)
@_setting(
    "--allow-license",
    "Keep only this licence, or `unknown`; repeat for more.",
    "allow_licenses",
    metavar="L",
)
@_setting("--quality", "Remove documents that fail these rules.")
@_setting("--paragraphs", "Also cut paragraphs that repeat a kept one.", is_flag=True)
@click.option("--store", metavar="URI", help="A shared folder or s3:// for shards and scratch.")
@parallel
def ingest(ledger: Ledger, paths: tuple[str, ...], name: str | None, **settings: Any) -> Any:
    """Make a deduplicated, token-counted revision from files, folders and globs.

    PATH may also be an s3://, hf:// or https:// address, or - for standard input.

    Example:
      dataledger ingest 'crawl/*.jsonl.zst' books/ --name web
    """
    return ledger.ingest(paths, name, **given(**settings))


@command(print_outcome)
@click.argument("ref")
@click.option("--name", required=True, metavar="NAME", help="The child's name.")
@click.option("--where", metavar="SQL", help="Keep the rows of `documents` that meet this.")
@click.option("--tokens", metavar="N", help="Keep at most this many train tokens; subsets nest.")
@parallel
def derive(ledger: Ledger, **settings: Any) -> Any:
    """Make a child revision with some of a revision's documents.

    Example:
      dataledger derive web --name web-ko --where "language = 'ko'"
      dataledger derive web --name web-10m --tokens 10M
    """
    return ledger.derive(**settings)
