"""The commands that make a revision."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from dataledger.cli.base import command, given, options, parallel
from dataledger.cli.datasets import print_outcome
from dataledger.cli.root import Decorator
from dataledger.cli.steps import print_preview
from dataledger.model.constants import DEFAULT_TOKENIZER, SPAN_WINDOW, SPLITS
from dataledger.recipe import CHOICES, STEP_SETTINGS, Recipe
from dataledger.runs.settings import flag

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.results import Preview, Summary
    from dataledger.model.values import Json
    from dataledger.steps.step import Setting


_SPANS = f"Cut passages of {SPAN_WINDOW} words or more that stand at an earlier place too."
_HOLDOUT = "Take REF's validation and test as they are, and keep what leaks them out of train."
_CLEAN_SPLITS = "Remove from validation and test what train holds some of."


_steps = options(
    click.option(
        "--step",
        "steps",
        multiple=True,
        metavar="S",
        help="A built-in step, or FILE.py:NAME, with any (KEY=VALUE); repeat for more.",
    ),
    click.option("--preset", metavar="fineweb", help="A usual chain of steps, before any --step."),
    click.option(
        "--preview", metavar="N", help="Only try it on N documents, and estimate the whole."
    ),
)


def _print_made(found: Summary | Preview) -> None:
    from dataledger.model.results import Preview

    if isinstance(found, Preview):
        print_preview(found)
    else:
        print_outcome(found)


def _setting(flag: str, text: str, field: str = "", **more: Json) -> Decorator:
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


def _step_option(setting: Setting) -> Decorator:
    shown = f"  [default: {setting.default}]" if setting.default else ""
    return click.option(
        setting.flag,
        setting.name,
        help=setting.help + shown,
        metavar=setting.metavar,
        type=click.Choice(setting.choices, case_sensitive=False) if setting.choices else str,
        multiple=setting.default == (),
    )


@command(_print_made)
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
@_setting("--url-field", "The field with each record's URL.", metavar="F")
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
@_setting("--held-out-tokens", "Make validation and test this large, each.", metavar="N")
@click.option(
    "--own-split",
    type=click.Choice([*SPLITS, "none"], case_sensitive=False),
    help="The files' split; none cuts them by --split.  [default: by their names or card]",
)
@_setting("--split-by", "Keep records with one value of this field in one split.", metavar="F")
@_setting("--seed", "The seed of the split.", type=int, metavar="N")
@options(*map(_step_option, STEP_SETTINGS.values()))
@_steps
@_setting("--paragraphs", "Also cut paragraphs that repeat a kept one.", is_flag=True)
@_setting("--spans", _SPANS, is_flag=True)
@click.option(
    "--clean-splits/--no-clean-splits", default=None, help=f"{_CLEAN_SPLITS}  [default: on]"
)
@click.option("--holdout", metavar="REF", help=_HOLDOUT)
@click.option("--store", metavar="URI", help="A shared folder or s3:// for shards and scratch.")
@parallel
def ingest(
    ledger: Ledger, paths: tuple[str, ...], name: str | None, preview: str | None, **settings: Json
) -> Summary | Preview:
    """Make a deduplicated, token-counted revision from files, folders and globs.

    PATH may also be an s3://, hf:// or https:// address, or - for standard input.

    Example:
      dataledger ingest 'crawl/*.jsonl.zst' books/ --name web
    """
    stated = given(**settings)
    of_steps = {key: stated.pop(key) for key in STEP_SETTINGS if key in stated}
    if preview:
        return ledger.preview(paths, preview, name=name, **stated, step_settings=of_steps)
    return ledger.ingest(paths, name, **stated, step_settings=of_steps)


@command(_print_made)
@click.argument("ref")
@click.option("--name", metavar="NAME", help="The child's name.")
@click.option(
    "--where",
    metavar="SQL",
    help="Keep what meets this: on `documents`, scores, provenance and tokens.",
)
@click.option("--tokens", metavar="N", help="Keep at most this many train tokens; subsets nest.")
@click.option(
    "--tokenizer", metavar="T", help="What counts those.  [default: the revision's first]"
)
@click.option("--minus", multiple=True, metavar="REF", help="Remove what REF holds too, or nearly.")
@click.option("--top", metavar="SCORE", help="Take the highest by a score; -SCORE for the lowest.")
@_steps
@click.option("--seed", metavar="N", help="Another seed gives another subset.  [default: 0]")
@click.option("--holdout", metavar="REF", help=_HOLDOUT)
@click.option("--spans", is_flag=True, help=_SPANS)
@click.option("--clean-splits", is_flag=True, help=_CLEAN_SPLITS)
@parallel
def derive(ledger: Ledger, preview: str | None, **settings: Json) -> Summary | Preview:
    """Make a child revision with some of a revision's documents.

    Example:
      dataledger derive web --name web-ko --where "language = 'ko'"
      dataledger derive web --name web-10m --tokens 10M
      dataledger derive web --name web-best --top quality --tokens 1B
      dataledger derive web --name web-once --spans --clean-splits
    """
    stated = given(**settings)
    if preview:
        own = {key: stated.pop(key) for key in ("ref", "where", "steps", "preset") if key in stated}
        found = ledger.preview_derive(documents=preview, **own)
        found.not_estimated.extend(
            flag(key) for key, value in stated.items() if value and key != "name"
        )
        return found
    if "name" not in stated:
        raise click.UsageError("Missing option '--name'.")
    return ledger.derive(**stated)
