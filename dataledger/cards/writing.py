"""The `card` command, and the card of an export."""

import json
from contextlib import suppress
from pathlib import Path
from typing import cast

from dataledger.cards import croissant, facts, markdown
from dataledger.cards.facts import DatasetFacts, Facts, Slice
from dataledger.errors import UsageError
from dataledger.model.constants import SIDE_FILE
from dataledger.model.manifest import Ref
from dataledger.model.results import Card, Export
from dataledger.query import Session
from dataledger.settings.datasets import CardSettings
from dataledger.storage import files
from dataledger.store import revisions
from dataledger.store.root import Store


def _as_exported(store: Store, sql: Session, export: Export) -> DatasetFacts:
    """An export may be of one split, in another tokenizer's tokens, or drawn from a mixture."""
    ref = Ref(export["revision"], export["name"])
    dataset = facts.of_dataset(store, sql, ref, export["tokenizer_revision"])
    dataset.splits = [
        Slice(name, own["documents"], own["tokens"]) for name, own in export["splits"].items()
    ]
    drawn = export.get("parts", {}).values()
    if drawn:
        pairs = zip(dataset.parts, drawn, strict=True)
        dataset.parts = [
            part._replace(documents=own["documents"], tokens=own["tokens"]) for part, own in pairs
        ]
    return dataset


def of_export(store: Store, sql: Session, export: Export) -> str:
    dataset = _as_exported(store, sql, export)
    return markdown.hugging_face(Facts(dataset.name, [dataset]))


def _export_at(out: Path | None, revision: str) -> Export | None:
    """The export of this revision in whose folder a card is to stand."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (
            out
            and (export := json.loads((out.parent / SIDE_FILE).read_bytes()))["revision"]
            == revision
        ):
            return cast(Export, export)
    return None


def _eu_summary(store: Store, sql: Session, subject: Facts) -> str:
    """Where the documents are no longer held, the domains are the largest that were counted."""
    every = [dataset.revision for dataset in subject.datasets]
    held = [revision for revision in every if revisions.holds(store, revision)]
    rows = sql.ask("cards.domains", held=held, others=sorted(set(every) - set(held)))
    return markdown.eu_summary(
        subject, [row["site"] for row in rows], rows[0]["every"] if rows else 0
    )


def write(store: Store, sql: Session, settings: CardSettings) -> Card:
    if (out := settings.out) and (out.is_dir() or not out.parent.is_dir()):
        raise UsageError(f"{out} is a folder, or its own folder does not exist. Name a file.")
    export = None
    if settings.ref:
        ref = revisions.resolve(store, settings.ref)
        if ref.split:
            raise UsageError(f"A card is of a whole dataset. Leave out :{ref.split}.")
        export = _export_at(out, ref.revision)
        dataset = _as_exported(store, sql, export) if export else facts.of_dataset(store, sql, ref)
        subject = Facts(dataset.name, [dataset])
    else:
        subject = facts.of_run(store, sql, str(settings.run))
    if settings.format == "croissant":
        text = croissant.json_ld(subject, is_packed=bool(export and export["context_length"]))
    else:
        text = (
            _eu_summary(store, sql, subject)
            if settings.format == "eu"
            else markdown.hugging_face(subject)
        )
    if out:
        store.refuse_inside(out)
        with files.draft(out.parent) as draft:
            draft.write_text(text, "utf-8")
            draft.replace(out)
    return Card(settings.format, text, out)
