"""The audit command."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from dataledger.cli.base import command, given, parallel
from dataledger.cli.output import clipped, heading, safe, say, table

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.results import Audit
    from dataledger.model.values import Json, Row

_EXCERPT = 300


def _print_hit(hit: Row) -> None:
    from dataledger.text.overlap_index import highlighted

    own = f" ({hit['item_id']})" if hit["item_id"] else ""
    more = f" and {hit['documents'] - 1:,} more" if hit["documents"] > 1 else ""
    answer = ", with its answer" if hit["answer_leaked"] else ""
    share = f"{hit['coverage']:.0%} of {hit['field']}"
    say(f"item {hit['item']}{own}: {hit['verdict']}, {share}{answer}")
    say(f"  {clipped(hit['item_text'], _EXCERPT)}")
    say(f"  in {hit['source_id']}{more}:")
    pieces = highlighted(clipped(hit["evidence"], _EXCERPT), hit["item_text"])
    shown = (click.style(f"[{safe(t)}]", fg="red") if match else safe(t) for t, match in pieces)
    click.echo(f"  {''.join(shown)}")


def _print_audit(audit: Audit) -> None:
    from dataledger.model.manifest import Ref

    most = click.get_current_context().params["most"]
    for each in (each for each in audit.sets if each.hits and most):
        some = f"the worst {most} of " if len(each.hits) > most else ""
        heading(f"{each.eval_set}: {some}{len(each.hits):,} flagged, matching text in [brackets]")
        for hit in each.hits[:most]:
            _print_hit(hit)
    heading(f"Searched {Ref(audit.revision, audit.name, audit.split)}")
    table(
        ["evaluation set", "fields", "items", "leaked", "partial", "unchecked", "clean"],
        (
            [s.eval_set, ", ".join(s.fields), s.items, s.leaked, s.partial, s.unchecked, s.clean]
            for s in audit.sets
        ),
    )
    click.echo()
    for split in audit.not_checked:
        say(f"The {split} split is empty: not checked.")
    for each in audit.sets:
        if each.unchecked:
            say(f"{each.eval_set}: {each.unchecked:,} items are too short, and were not checked.")
        if each.unchecked_fields:
            say(f"{each.eval_set}: fields not checked: {', '.join(each.unchecked_fields[:20])}.")
    say(audit.caveat)
    if child := audit.child:
        say(
            f"{Ref(child['revision'], child['name'])} has {child['dropped']:,} documents fewer, "
            f"D = {child['unique_tokens']:,}, and {child['flagged']} flagged items.",
            bold=True,
        )
    elif any(each.hits for each in audit.sets):
        say("`leaks` lists every hit. --drop-to NAME makes a revision without these documents.")


@command(_print_audit, found=lambda result: not result.passed)
@click.argument("ref")
@click.option("--against", multiple=True, metavar="FILE|REF", help="A benchmark, or a dataset.")
@click.option("--field", "fields", multiple=True, metavar="F", help="A field to check in files.")
@click.option("--encoding", metavar="E", help="The files' text encoding.")
@click.option("--splits/--no-splits", default=None, help="Check REF's validation and test too.")
@click.option("--tolerance", metavar="SHARE", help="The share of a set that may leak, like 0.5%.")
@click.option("--drop-to", metavar="NAME", help="Make a revision without the flagged documents.")
@click.option("--purpose", metavar="TEXT", help="A note for the access log.")
@click.option("--show", "most", type=click.IntRange(0), default=5, help="Hits to print for a set.")
@parallel
def audit(ledger: Ledger, ref: str, most: int, **settings: Json) -> Audit:
    """Find evaluation items in a revision's train split.

    Exits with 3 if more leak than --tolerance allows (by default, any). With --drop-to, that is
    asked of the new revision.

    Example:
      dataledger audit web --against gsm8k/test.jsonl --drop-to web-clean
    """
    return ledger.audit(ref, **given(**settings))
