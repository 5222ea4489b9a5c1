"""The audit command."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from dataledger import lazy
from dataledger.cli.base import command, given, parallel, settings_of
from dataledger.cli.output import clipped, heading, safe, say, table, wrapped
from dataledger.settings.datasets import AuditSettings

with lazy.imports():
    from dataledger.model import manifest
    from dataledger.text import overlap_index


if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.listings import Hit
    from dataledger.model.results import Audit
    from dataledger.model.values import Json

_EXCERPT = 300


def _print_hit(hit: Hit) -> None:
    own = f" ({hit['item_id']})" if hit["item_id"] else ""
    more = f" and {hit['documents'] - 1:,} more" if hit["documents"] > 1 else ""
    answer = ", with its answer" if hit["answer_leaked"] else ""
    if hit["verdict"] == "paraphrase":
        say(f"item {hit['item']}{own}: paraphrase, score {hit['score']:.2f}")
        heads = (hit["field"], f"in {hit['source_id']}{more}")
        table(heads, [[clipped(hit[key], _EXCERPT) for key in ("item_text", "evidence")]])
        return
    share = f"{hit['coverage']:.0%} of {hit['field']}"
    say(f"item {hit['item']}{own}: {hit['verdict']}, {share}{answer}")
    say(f"  {clipped(hit['item_text'], _EXCERPT)}")
    say(f"  in {hit['source_id']}{more}:")
    pieces = overlap_index.highlighted(clipped(hit["evidence"], _EXCERPT), hit["item_text"])
    shown = (click.style(f"[{safe(t)}]", fg="red") if match else safe(t) for t, match in pieces)
    click.echo(wrapped(f"  {''.join(shown)}"))


def _print_audit(audit: Audit) -> None:
    most = click.get_current_context().params["most"]
    for each in (each for each in audit.sets if each.hits and most):
        some = f"the worst {most} of " if len(each.hits) > most else ""
        heading(f"{each.eval_set}: {some}{len(each.hits):,} flagged, matching text in [brackets]")
        for hit in each.hits[:most]:
            _print_hit(hit)
    heading(f"Searched {manifest.Ref(audit.revision, audit.name, audit.split)}")
    reworded = ["paraphrase"] if any(each.paraphrase is not None for each in audit.sets) else []
    counts = ["items", "leaked", "partial", *reworded, "unchecked", "clean"]
    table(
        ["evaluation set", "fields", *counts],
        (
            [s.eval_set, ", ".join(s.fields), *(getattr(s, name) for name in counts)]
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
        if each.clean_file:
            say(f"{each.eval_set}: the items that did not leak are in {each.clean_file}.")
    say(audit.caveat)
    if child := audit.child:
        say(
            f"{manifest.Ref(child['revision'], child['name'])} has {child['dropped']:,} "
            "documents fewer, "
            f"D = {child['unique_tokens']:,}, and {child['flagged']} flagged items.",
            bold=True,
        )
    elif any(each.hits for each in audit.sets):
        say("`leaks` lists every hit. --drop-to NAME makes a revision without these documents.")


@command(_print_audit, found=lambda result: not result.passed)
@settings_of(AuditSettings)
@click.option("--show", "most", type=click.IntRange(0), default=5, help="Hits to print for a set.")
@parallel
def audit(ledger: Ledger, most: int, **settings: Json) -> Audit:
    """Find evaluation items in a revision's train split.

    Exits with 3 if more leak than --tolerance allows (by default, any). With --drop-to, that is
    asked of the new revision.

    Example:
      dataledger audit web --against gsm8k/test.jsonl --drop-to web-clean
    """
    return ledger.audit(**given(**settings))
