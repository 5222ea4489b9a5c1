"""The commands on steps and scores, and the preview's output."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

import click

from dataledger import lazy
from dataledger.cli.base import command, given, parallel, settings_of
from dataledger.cli.output import clipped, heading, paragraph, percent, say, table
from dataledger.quantities import short
from dataledger.settings.datasets import ScoreSettings

with lazy.imports():
    from dataledger.inspection import differences
    from dataledger.steps import builtin


if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.listings import BuiltinStep
    from dataledger.model.results import Effect, Preview, Scores
    from dataledger.model.values import Json

_MOST_EFFECTS, _MOST_SHOWN = 25, 8


def _label(effect: Effect) -> str:
    return clipped(f"{effect.reason} {effect.detail or ''}", 50)


def _print_matches(found: Preview) -> None:
    for kind, count in found.personal_data.items():
        heading(f"<{kind.upper()}>: about {count:,} in all, such as")
        for match in (each for each in found.matches if each.kind == kind):
            before, after = (" ".join(side.splitlines()) for side in (match.before, match.after))
            say(f"  {before[-32:]}[-{clipped(match.value, 44)}-]{after[:16]}")


def print_preview(found: Preview) -> None:
    _print_matches(found)
    for effect in found.effects[:_MOST_SHOWN]:
        heading(_label(effect))
        for example in effect.examples:
            text = example["text"]
            if (
                changes := differences.difference(example["before"], text)
                if "before" in example
                else None
            ):
                text = "{before}[-{removed}-]{{+{kept}+}}{after}".format(**changes[0])
            say("  " + clipped(f"{example['source_id'] or '(no id)'}: {text}", 98))
    heading(
        f"Estimates from {found.sampled:,} documents, having read"
        f" {found.share_read:.0%} of the input"
    )
    rows = [
        ("raw", found.documents, found.tokens),
        *((f"  - {_label(e)}", e.documents, e.tokens) for e in found.effects[:_MOST_EFFECTS]),
        ("filtered", found.filtered_documents, found.filtered_tokens),
    ]
    table(
        ["stage", "documents", "tokens", "of raw"],
        (
            [name, short(documents), short(tokens), percent(tokens / max(found.tokens, 1))]
            for name, documents, tokens in rows
        ),
    )
    click.echo()
    seconds = found.seconds
    time = (
        f"{seconds / 3600:.1f} hours"
        if seconds > 5400
        else f"{seconds / 60:.0f} minutes"
        if seconds > 120
        else f"{max(seconds, 1):.0f} s"
    )
    unseen = f" Not estimated: {', '.join(found.not_estimated)}." * bool(found.not_estimated)
    paragraph(
        f"D would be about {short(found.unique_tokens)}; the sampling error of the"
        " filtered tokens is"
        f" ±{found.filtered_tokens_error:.1%}. It would take roughly {time} here, and"
        f" {found.disk_bytes / 1e9:.3g} GB.{unseen} Nothing was committed."
    )


def _print_steps(rows: list[BuiltinStep]) -> None:
    for row in rows:
        say(f"{row['name']} ({row['kind']})", bold=True)
        settings = (
            name if value in (None, ()) else f"{name}={value!r}"
            for name, value in row["settings"].items()
        )
        paragraph(row["description"], indent="  ")
        paragraph(f"Settings: {', '.join(settings)}", indent="  ")
    for name, chain in builtin.PRESETS.items():
        heading(f"--preset {name}: {', '.join(chain)}")
    say(
        "Your own: --step FILE.py:NAME, for a function marked @steps.keep,"
        " @steps.score or @steps.rewrite."
    )


@command(_print_steps)
def steps(ledger: Ledger) -> list[BuiltinStep]:
    """List the built-in steps that --step takes, with their settings.

    Example:
      dataledger steps
    """
    return ledger.steps()


def _print_scores(found: Scores) -> None:
    columns: Final = ("name", "documents", "least", "median", "most")
    table(list(columns), ([row[name] for name in columns] for row in found.scores))
    for row in (row for row in found.scores if row["documents"] < found.documents):
        say(f"{found.documents - row['documents']:,} documents have no {row['name']}.")
    if found.unmatched:
        say(f"{found.unmatched:,} records name no kept document, and are left out.")
    if found.left_out:
        paragraph(f"These fields are no scores, and are left out: {', '.join(found.left_out)}.")
    if not found.added:
        say("The ledger already held these; nothing was added.")


@command(_print_scores)
@settings_of(ScoreSettings)
@parallel
def score(ledger: Ledger, **settings: Json) -> Scores:
    """Add scores to a revision without changing it. `derive --where` and --top then use them.

    Example:
      dataledger score web --step mine.py:quality
      dataledger score web --from 'attributes/*.jsonl.gz'
    """
    return ledger.score(**given(**settings))
