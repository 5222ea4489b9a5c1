"""The page of one record: its text, the proof of its removal, and what was cut or rewritten."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from flask import Blueprint, request

from dataledger.errors import LedgerError
from dataledger.model.constants import (
    CUT_PARAGRAPHS,
    CUT_SPANS,
    NO_RECORDS,
    REPEATED_SPANS,
    REWRITTEN,
)
from dataledger.model.manifest import Ref
from dataledger.store import revisions, sources
from dataledger.views.records import KEPT, REMOVED, Record, standing_for
from dataledger.views.viewer import marks
from dataledger.views.viewer.context import (
    asked,
    asked_whole,
    gate,
    offset,
    page,
    records_of,
    resolved,
    sql,
    store,
)
from dataledger.views.viewer.listing import KINDS, Listing, Narrowing
from dataledger.views.viewer.marks import Piece

pages = Blueprint("record", __name__)
_CUTS = (CUT_SPANS, CUT_PARAGRAPHS, REPEATED_SPANS)
_MOST_ROWS, _MOST_REVISIONS = 5, 8


class Proof(NamedTuple):
    """The revision that keeps the other document, that document, and the two side by side."""

    ref: Ref
    kept: Record | None
    sides: tuple[list[Piece], list[Piece]] | None


class Change(NamedTuple):
    """A row of a cut or a rewrite, in the revision that made it. `sides` are before and after."""

    ref: Ref
    row: Record
    cuts: list[Piece] | None
    sides: tuple[list[Piece], list[Piece]] | None


def _found(ref: Ref, side: str, **equal: str | None) -> list[Record]:
    records = records_of(ref)
    return records.read(sql(), records.find(sql(), side, **equal)[:_MOST_ROWS], gate())


def _kept(ref: Ref, doc_id: str | None, source_id: str | None = None) -> Record | None:
    """By the id that it has, or that it had before a cut."""
    found = _found(ref, KEPT, doc_id=doc_id, source_id=source_id)
    cuts = [] if found or not doc_id else _found(ref, REMOVED, doc_id=doc_id, reason=CUT_SPANS)
    found += [row for cut in cuts[:1] for row in _found(ref, KEPT, doc_id=cut.kept_doc_id)]
    return next(iter(found), None)


def _asked_for(ref: Ref) -> Record:
    """By its `id` and `doc`. With a `reason` it is a removed one, or one that was so changed."""
    source_id, doc_id, reason = request.args.get("id"), asked("doc"), asked("reason")
    is_change = reason in NO_RECORDS
    if (is_change or not reason) and (kept := _kept(ref, None if is_change else doc_id, source_id)):
        return kept
    wanted = {} if is_change else {"doc_id": doc_id, "reason": reason}
    removed = _found(ref, REMOVED, source_id=source_id, **wanted)
    if not removed:
        raise LedgerError(f"{ref} has no such record.")
    return min(removed, key=lambda row: row.reason in NO_RECORDS)


def _proof(ref: Ref, record: Record) -> Proof | None:
    if not record.kept_doc_id or record.reason in NO_RECORDS:
        return None
    home = standing_for(store(), record.detail) if record.reason == "overlap" else ref.revision
    if not home:
        return Proof(ref, None, None)
    ref = resolved(home)
    kept = _kept(ref, record.kept_doc_id, record.kept_source_id)
    uncut = _found(ref, REMOVED, kept_doc_id=record.kept_doc_id, reason=CUT_SPANS) if kept else []
    other = uncut[0].text if uncut else kept and kept.text
    return Proof(
        ref, kept, marks.side_by_side(record.text, other) if record.text and other else None
    )


def _makers(ref: Ref) -> list[Ref]:
    """The revision, and the newest of those that it came from which cut or rewrote documents."""
    earlier = [each.revision for own in sources.of(store(), ref).lineages() for each in own]
    held = list(filter(None, (standing_for(store(), each) for each in earlier)))
    rows = sql().ask("viewer.changed_in", revisions=["", *held], reasons=list(NO_RECORDS))
    changing = {row["revision"] for row in rows}
    makers = [each for each in held if each in changing][-_MOST_REVISIONS:]
    return [resolved(each) for each in dict.fromkeys([*makers, ref.revision])]


def _changes(ref: Ref, record: Record) -> Iterator[Change]:
    """From the first on. What a change left is the text of the next, or else the record's."""
    rows: dict[int, tuple[Ref, Record]] = {}
    for maker in _makers(ref):
        own = _found(maker, REMOVED, source_id=record.source_id, input=record.input)
        for row in sorted(own, key=lambda row: (row.reason != REWRITTEN, row.reason or "")):
            if row.reason in (REWRITTEN, *_CUTS):
                rows.setdefault(row.place, (maker, row))
    afters = [*(row.text for _, row in rows.values()), record.text][1:]
    for (maker, row), after in zip(rows.values(), afters, strict=True):
        if row.reason in _CUTS and row.text and row.detail:
            yield Change(maker, row, marks.cuts_in_place(row.text, json.loads(row.detail)), None)
        elif row.reason == REWRITTEN:
            both = marks.side_by_side(row.text, after) if row.text and after is not None else None
            yield Change(maker, row, None, both)


def _marked(ref: Ref, record: Record) -> tuple[int, list[Piece]]:
    """A stretch of the text and where it starts: around a leak, or a passage cut from another."""
    text = record.text or ""
    if asked("audit"):
        key = {"audit": asked("audit"), "item": asked_whole("item"), "doc_id": record.doc_id}
        for leak in sql().ask("viewer.leak", **key):
            if leak["evidence"]:
                return marks.around(text, leak["evidence"], leak["item_text"] or "")
    if asked("cut"):
        for cut in _found(ref, REMOVED, doc_id=asked("cut"))[:1]:
            passage = (cut.text or "")[asked_whole("start") : asked_whole("end")]
            return marks.around(text, passage, passage)
    return offset(), [Piece(text[offset() : offset() + marks.MOST_SHOWN])]


@pages.get("/datasets/<ref>/record")
def record(ref: str) -> str:
    found = resolved(ref)
    shown = _asked_for(found)
    start, pieces = _marked(found, shown)
    copies = Listing(found, KINDS["removed"], {}, Narrowing(proof=shown.doc_id or ""))
    return page(
        "record",
        shown.source_id,
        ref=found,
        record=shown,
        start=start,
        pieces=pieces,
        proof=_proof(found, shown),
        changes=list(_changes(found, shown)),
        copies=0 if shown.reason else copies.total,
        is_in_files=revisions.manifest(store(), found.revision).is_registered,
    )
