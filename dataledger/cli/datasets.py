"""The commands that describe revisions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from dataledger import lazy
from dataledger.cli.base import command, parallel
from dataledger.cli.output import (
    cell,
    clipped,
    heading,
    paragraph,
    percent,
    safe,
    say,
    table,
    wrapped,
)
from dataledger.cli.profile import print_profile
from dataledger.model.constants import DUPLICATES, SHORT_ID
from dataledger.quantities import short

with lazy.imports():
    from dataledger.inspection import coverage

if TYPE_CHECKING:
    from dataledger.ledger import Ledger
    from dataledger.model.listings import DatasetRow, Fate
    from dataledger.model.results import Diff, Summary
    from dataledger.model.values import Json

_MOST_CLUSTERS, _MOST_SLICES, _MOST_CHANGES = 5, 10, 12
_MOST_RECIPE_LINES = 60
_UNIQUENESS = {
    "near": "unique",
    "exact": "near duplicates not looked for",
    "off": "not deduplicated",
}
_UNKNOWN = "(unknown)"


def _print_funnel(summary: Summary) -> None:
    raw = summary.stages["raw"]["tokens"]

    def row(name: str, counts: Mapping[str, Json]) -> list[Any]:
        share = counts["tokens"] / raw if raw and counts["tokens"] is not None else None
        return [name, counts["documents"], counts["tokens"], percent(share)]

    rows = []
    for stage, counts in summary.stages.items():
        rows.append(row(stage, counts))
        for lost in summary.removed:
            if stage == ("filtered" if lost["reason"] in DUPLICATES else "raw"):
                rows.append(row(f"  - {lost['reason']} {lost['rule'] or ''}".rstrip(), lost))
    table(["stage", "documents", "tokens", "of raw"], rows)
    if plan := summary.mixture:
        heading(f"A mixture of {plan.tokens:,} train tokens")
        parts = (
            [
                p.name,
                percent(p.weight),
                p.tokens,
                p.unique_tokens,
                short(p.epochs),
                p.shared_tokens,
                clipped(p.where or "", 24),
            ]
            for p in plan.parts
        )
        table(["part", "weight", "tokens", "D", "epochs", "in others", "slice"], parts)
    if summary.steps:
        click.echo()
        columns = [name.replace("_", " ") for name in summary.steps[0]]
        table(["step", *columns[1:]], (list(row.values()) for row in summary.steps))
    caveat = _UNIQUENESS[summary.manifest["deduplication"]["mode"]]
    heading(
        f"D = {summary.unique_tokens:,} train tokens ({short(summary.unique_tokens)}, {caveat})"
    )
    say(f"tokenizer {summary.tokenizer}, revision {summary.tokenizer_revision[:SHORT_ID]}")
    if (held := summary.in_files) and not summary.mixture:
        paragraph(
            f"The train files hold {held.train_tokens:,} tokens. Nothing was removed from them:"
            f" {held.duplicate_documents:,} duplicates and any personal data are still there."
            f" `dataledger derive {summary.name} --name NAME` stores a cleaned copy."
        )


def _print_checks(summary: Summary) -> None:
    name = summary.name
    if summary.novel_tokens is None:
        say(f"Repeated passages: not measured. `dataledger spans {name}` does it.")
    else:
        share = summary.novel_tokens / max(summary.unique_tokens, 1)
        say(
            f"Novel tokens, outside repeated passages: {summary.novel_tokens:,} ({share:.1%} of D)."
        )
    audits = summary.split_audits
    for split, audit in audits.items():
        found = audit and ", ".join(f"{audit[k]:,} {k}" for k in ("leaked", "partial", "unchecked"))
        say(
            f"The {split} split: "
            + (f"{found}, of {audit['items']:,}." if audit else "not checked against train.")
        )
    if not audits:
        say("There is no validation or test document to check against train.")
    elif not all(audit and not audit["leaked"] + audit["partial"] for audit in audits.values()):
        cleans = (
            "its `--drop-to` cleans them"
            if summary.mixture or summary.in_files
            else "`derive --clean-splits` cleans them"
        )
        paragraph(f"`dataledger audit {name}` checks the splits, and {cleans}.")


def _print_findings(summary: Summary) -> None:
    _print_checks(summary)
    personal = summary.personal_data
    for state, found in (("redacted", personal.redacted), ("found, and kept", personal.kept)):
        if found:
            heading(f"Personal data {state}")
            say(", ".join(f"{kind} {count:,}" for kind, count in sorted(found.items())))
    if any(row["checked_documents"] for row in summary.opt_outs):
        heading("Opt-outs")
        for row in summary.opt_outs:
            say(f"{row['signal']}: {coverage.opt_out_state(row)}")
    else:
        heading("Opt-outs: not checked, since the records have no web page's headers or robots.txt")
    if gaps := [gap for check in summary.coverage for gap in check.gaps]:
        heading("Not checked")
        for gap in gaps:
            say(gap)
    for unknown in (each for each in summary.composition["license"] if not each["value"]):
        heading(f"Documents with no known licence: {unknown['documents']:,}")
    if summary.clusters:
        heading("Largest duplicate clusters")
        largest = summary.clusters[:_MOST_CLUSTERS]
        table(["removed", "kept document"], ([c["removed"], c["kept_source_id"]] for c in largest))
    if summary.depleted_sources:
        heading("Sources that lost most of themselves")
        rows = (
            [
                s["source"] or _UNKNOWN,
                percent(s["lost_documents"]),
                percent(s["lost_tokens"]),
                s["main_reason"],
            ]
            for s in summary.depleted_sources[:_MOST_SLICES]
        )
        table(["source", "documents lost", "tokens lost", "mostly as"], rows)


def _print_identity(summary: Summary) -> None:
    heading(f"{summary.name}@{summary.revision[:SHORT_ID]}")
    say(f"revision {summary.revision}")
    if summary.parent:
        say(f"parent   {summary.parent}")


def print_outcome(summary: Summary) -> None:
    """The closing summary of a command that makes a revision."""
    _print_funnel(summary)
    _print_findings(summary)
    _print_identity(summary)
    if not summary.added:
        say("The ledger already held this; nothing was added.")


def _print_summary(summary: Summary) -> None:
    if click.get_current_context().params["recipe"]:
        click.echo(safe(summary.recipe_file, lines=True), nl=False)
        return
    if click.get_current_context().params["profile"]:
        print_profile(summary)
        return
    _print_funnel(summary)
    total = summary.stages["deduplicated"]["tokens"] or 1
    for facet, slices in summary.composition.items():
        if facet == "license" or any(each["value"] for each in slices):
            more = f" (the {_MOST_SLICES} largest of {len(slices)})" * (len(slices) > _MOST_SLICES)
            heading(f"By {facet}{more}")
            unknown = [each for each in slices[_MOST_SLICES:] if not each["value"]]
            rows = (
                [
                    s["value"] or _UNKNOWN,
                    s["documents"],
                    s["tokens"],
                    percent(s["tokens"] / total),
                    f"{s['bytes_per_token'] or 0:.2f}",
                ]
                for s in slices[:_MOST_SLICES] + unknown
            )
            table([facet, "documents", "tokens", "share", "bytes a token"], rows)
    if spread := summary.distributions:
        heading("Words in a document")
        table(list(spread["words"]), [list(spread["words"].values())])
        sampled = sum(spread["quality_sample"].values())
        heading(f"The Gopher rules on a sample of {sampled:,} documents")
        say(", ".join(f"{rule} {n / sampled:.1%}" for rule, n in spread["quality_sample"].items()))
    _print_findings(summary)
    _print_identity(summary)
    manifest = summary.manifest
    say(f"created  {manifest['created_at'][:19]} UTC, from {len(manifest['inputs']):,} files")
    say(f"text in  {'; '.join(manifest['text_fields'])}")
    heading("Recipe")
    if summary.recipe_file.count("\n") > _MOST_RECIPE_LINES:
        say("It is long; `dataledger show REF --recipe` prints it.")
    else:
        click.echo(wrapped(safe(summary.recipe_file, lines=True)), nl=False)


def _print_datasets(rows: list[DatasetRow]) -> None:
    table(
        ["name", "revision", "state", "documents", "D", "tokenizer", "duplicates", "created"],
        (
            [
                row["name"],
                row["revision"][:SHORT_ID],
                "retired" if row["retired"] else "latest" if row["is_latest"] else "",
                row["documents"],
                short(row["unique_tokens"]),
                row["tokenizer"].rpartition("/")[2],
                percent(row["duplicate_rate"]) or "not checked",
                row["created_at"].date(),
            ]
            for row in rows
        ),
    )


def _print_why(rows: list[Fate]) -> None:
    for row in rows:
        if row["fate"] == "kept":
            say(f"{row['source_id']} is kept, in {row['split']}.", bold=True)
        elif row["is_in_files"]:
            say(
                f"{row['source_id']} is still in its file, and not counted: {row['fate']}.",
                bold=True,
            )
        else:
            detail = f" ({row['detail']})" if row["detail"] else ""
            say(f"{row['source_id']} was removed: {row['fate']}{detail}.", bold=True)
        if row["text"]:
            say(f"  doc_id {row['doc_id']}: {clipped(row['text'], 240)}")
        if row["kept_doc_id"]:
            say(f"Kept instead, at similarity {cell(row['similarity'])}: {row['kept_source_id']}")
            say(f"  doc_id {row['kept_doc_id']}: {clipped(row['kept_text'] or '', 240)}")
        for cut in row["cuts"][:_MOST_CHANGES]:
            keeper = cut["kept_source_id"] or cut["kept_doc_id"]
            say(f"Cut, {cut['words']:,} words that {keeper} keeps:")
            say(f"  {clipped(cut['text'] or '', 240)}")
        if changes := row["difference"]:
            say(f"Differences: {len(changes)}, as [-only in this one-] and {{+only in the kept+}}")
            _print_changes(changes)
        if row["rewritten_by"]:
            say(f"Rewritten by {', '.join(row['rewritten_by'])}, as [-before-] and {{+after+}}")
            _print_changes(row["rewrite"] or [])
        click.echo()


def _print_changes(changes: list[dict[str, str]]) -> None:
    for change in changes[:_MOST_CHANGES]:
        lost, kept = change["removed"][:200], change["kept"][:200]
        lost = lost and click.style(safe(f"[-{lost}-]"), fg="red")
        kept = kept and click.style(safe(f"{{+{kept}+}}"), fg="green")
        click.echo(wrapped(f"  {safe(change['before'])}{lost}{kept}{safe(change['after'])}"))


@command(_print_datasets)
def datasets(ledger: Ledger) -> list[DatasetRow]:
    """List every named revision.

    Example:
      dataledger datasets
    """
    return ledger.datasets()


@command(_print_summary)
@click.argument("ref")
@click.option("--tokenizer", metavar="T", help="Show the counts under this tokenizer.")
@click.option("--recipe", is_flag=True, help="Print only the TOML that `replay` takes.")
@click.option("--profile", is_flag=True, help="Print only what each stage of its ingest cost.")
def show(ledger: Ledger, ref: str, tokenizer: str | None, recipe: bool, profile: bool) -> Summary:
    """Show a revision's funnel, composition and duplicates.

    REF is a name, name@idprefix or an id prefix. --json includes the whole manifest.

    Example:
      dataledger show web
    """
    return ledger.show(ref, tokenizer)


@command(_print_why)
@click.argument("ref")
@click.argument("doc")
def why(ledger: Ledger, ref: str, doc: str) -> list[Fate]:
    """Say what became of a record, and how it differs from the one that was kept.

    DOC is a source_id, or at least 8 digits of a doc_id.

    Example:
      dataledger why web page-1042
    """
    return ledger.why(ref, doc)


@command(_print_funnel)
@click.argument("ref")
@click.option("--tokenizer", required=True, metavar="REPO[@REV]|FILE|NAME", help="The tokenizer.")
@parallel
def count(ledger: Ledger, ref: str, tokenizer: str) -> Summary:
    """Count a revision's tokens under another tokenizer.

    Example:
      dataledger count web --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct
    """
    return ledger.count(ref, tokenizer)


def _print_diff(found: Diff) -> None:
    say("documents: " + ", ".join(f"{n:,} {change}" for change, n in found["documents"].items()))
    say(f"shards: {found['shared_shards']:,} shared")
    heading(f"Tokens ({found['tokenizer']})")
    ends = [found["old"][:SHORT_ID], found["new"][:SHORT_ID]]
    rows = (
        [s, a, b, None if a is None or b is None else f"{b - a:+,}"]
        for s, (a, b) in found["tokens"].items()
    )
    table(["stage", *ends, "change"], rows)
    heading("Recipe" if found["recipe"] else "The recipe is the same")
    if found["recipe"]:
        table(["setting", *ends], ([name, *values] for name, values in found["recipe"].items()))
    for change, uris in (("added", found["inputs_added"]), ("removed", found["inputs_removed"])):
        if uris:
            say(f"Inputs {change}: {len(uris):,}, such as {', '.join(uris[:3])}")


@command(_print_diff)
@click.argument("old", metavar="REF")
@click.argument("new", metavar="REF")
def diff(ledger: Ledger, old: str, new: str) -> Diff:
    """Show what changed between two revisions, in documents, tokens and recipe.

    Example:
      dataledger diff web web-clean
    """
    return ledger.diff(old, new)
