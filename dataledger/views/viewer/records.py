"""The pages of documents and removed records: a list to search, and each one with its proof."""

import json

import msgspec
import numpy as np
from flask import Blueprint, request

from dataledger.errors import LedgerError
from dataledger.model.constants import (
    CUT_PARAGRAPHS,
    CUT_SPANS,
    DUPLICATES,
    NO_RECORDS,
    REPEATED_SPANS,
    REWRITTEN,
    SPLITS,
)
from dataledger.model.manifest import Ref
from dataledger.model.values import Row
from dataledger.store import revisions, sql_files
from dataledger.store.shards import ShardFiles
from dataledger.views.viewer import marks
from dataledger.views.viewer.context import (
    PAGE_ROWS,
    asked,
    asked_number,
    log_splits,
    offset,
    page,
    sql,
    store,
    viewer,
)

pages = Blueprint("records", __name__)
UNKNOWN = "(unknown)"
_BEFORE_A_LEAK = 1500


def _fates(ref: Ref) -> dict[str, tuple[list[str], list[str]]]:
    """What can be listed: the splits and the reasons of each. Only a held-out split's own name
    shows it, so that looking around does not read it.
    """
    every = sql().rows(
        "SELECT DISTINCT reason FROM removals WHERE revision = ? ORDER BY 1", [ref.revision]
    )
    reasons = [row["reason"] for row in every]
    records = [reason for reason in reasons if reason not in NO_RECORDS]
    return {
        **{split: ([split], []) for split in SPLITS},
        "deduplicated": (["train"], []),
        "filtered": (["train"], [reason for reason in records if reason in DUPLICATES]),
        "raw": (["train"], records),
        "removed": ([], records),
        **{reason: ([], [reason]) for reason in reasons},
    }


def _filters() -> tuple[list[str], Row]:
    conditions, values = ["true"], {}
    for name in ("source", "language"):
        if given := request.args.get(name):
            conditions.append(f"{name} IS NOT DISTINCT FROM ${name}::TEXT")
            values[name] = None if given == UNKNOWN else given
    if rule := asked("rule"):
        conditions.append("split_part(detail, ':', 1) = $rule")
        values["rule"] = rule
    if asked("q"):
        conditions.append("(regexp_matches(text, $search, 'il') OR source_id = $search)")
    return conditions, values


@pages.get("/datasets/<ref>/records")
def listed(ref: str) -> str:
    found, statements = revisions.resolve(store(), ref), sql_files.statements("viewer")
    revisions.shards(store(), found)
    fates, fate = _fates(found), asked("fate") or "train"
    (splits, reasons), (conditions, values) = fates.get(fate, ([], [fate])), _filters()
    sources = {"kept": ("splits", splits), "removed": ("reasons", reasons)}
    sources = {name: each for name, each in sources.items() if each[1]} or {
        "removed": sources["removed"]
    }
    if score := asked("score"):
        scored = viewer().scored.get(store(), sql(), found, score)
        sql().db.register("scored", scored.between(asked_number("least"), asked_number("most")))
    query = statements["list"].format(
        records=" UNION ALL ".join(f"({statements[name]})" for name in sources),
        joins=statements["with_score"] * bool(score),
        conditions=" AND ".join(conditions),
    )
    values |= dict(sources.values()) | {"revision": found.revision, "search": asked("q")}
    rows = sql().rows(query, values | {"most": PAGE_ROWS + 1, "offset": offset()})
    log_splits(found, (row["fate"] for row in rows))
    facets = {
        name: [
            row[name] or UNKNOWN
            for row in sql().rows(statements["facet"].format(name=name), [found.revision])
        ]
        for name in ("source", "language")
    }
    scores = list(revisions.score_events(store(), found.revision))
    return page(
        "records",
        f"{found.name}: {fate}",
        ref=found,
        rows=rows,
        fate=fate,
        fates=list(fates),
        facets=facets,
        scores=scores,
    )


def _read(ref: Ref, place: Row) -> Row:
    """One row of a shard's file."""
    shards = revisions.shards(store(), ref.of(None), removed=True)
    shard = msgspec.structs.replace(
        next(s for s in shards if s.sha256 == place["shard"]), mask=None
    )
    [(first, rows)] = ShardFiles.of(store()).read(shard, rows=np.array([place["row"]]))
    [row] = rows.slice(place["row"] - first, 1).to_pylist()
    return dict(row)


def _find(ref: Ref, kind: str, **equal: object) -> list[Row]:
    """The kept or the removed rows that have these values, for those that are given."""
    given = {name: value for name, value in equal.items() if value}
    conditions = " AND ".join(f"{name} = ${name}" for name in given) or "false"
    query = sql_files.statements("viewer")[f"find_{kind}"].format(conditions=conditions)
    return [_read(ref, place) for place in sql().rows(query, given | {"revision": ref.revision})]


def _kept(ref: Ref, doc_id: str | None, source_id: str | None = None) -> Row | None:
    """By the id that it has, or that it had before a cut."""
    if not revisions.holds(store(), ref.revision):
        return None
    found = _find(ref, "kept", doc_id=doc_id, source_id=source_id)
    cuts = [] if found or not doc_id else _find(ref, "removed", doc_id=doc_id, reason=CUT_SPANS)
    found += [row for cut in cuts[:1] for row in _find(ref, "kept", doc_id=cut["kept_doc_id"])]
    log_splits(ref, (row["split"] for row in found))
    return next(iter(found), None)


def _proof(ref: Ref, record: Row) -> Row | None:
    if not record.get("kept_doc_id"):
        return None
    home = revisions.resolve(store(), record["detail"]) if record["reason"] == "overlap" else ref
    kept = _kept(home, record["kept_doc_id"], record["kept_source_id"])
    uncut = (
        _find(home, "removed", kept_doc_id=record["kept_doc_id"], reason=CUT_SPANS) if kept else []
    )
    other = (uncut[0] if uncut else kept or {}).get("text")
    return {
        "ref": home,
        "sides": marks.side_by_side(record["text"], other) if record["text"] and other else None,
    }


def _shown(record: Row) -> tuple[int, list[marks.Piece]]:
    """A stretch of the text and where it starts; for a leak, around its matching words."""
    text, start, leaks = record["text"] or "", offset(), []
    if asked("audit"):
        item = request.args.get("item", -1, int)
        leaks = sql().ask("viewer.leak", audit=asked("audit"), item=item, doc_id=record["doc_id"])
    if not (leaks and leaks[0]["evidence"] and (at := text.find(leaks[0]["evidence"])) >= 0):
        return start, [marks.Piece(text[start : start + marks.MOST_SHOWN])]
    start, end = max(at - _BEFORE_A_LEAK, 0), at + len(leaks[0]["evidence"])
    marked = marks.matching(text[at:end], leaks[0]["item_text"] or "")
    return start, [
        marks.Piece(text[start:at]),
        *marked,
        marks.Piece(text[end : start + marks.MOST_SHOWN]),
    ]


@pages.get("/datasets/<ref>/record")
def record(ref: str) -> str:
    found, doc_id, source_id = revisions.resolve(store(), ref), asked("doc"), request.args.get("id")
    revisions.shards(store(), found)
    removed = _find(found, "removed", source_id=source_id)
    own = [
        row for row in removed if row["reason"] not in NO_RECORDS and doc_id in ("", row["doc_id"])
    ]
    is_change = asked("fate") in NO_RECORDS
    kept = (
        None
        if own and asked("fate") not in SPLITS
        else _kept(found, None if is_change else doc_id, source_id)
    )
    if not (shown := kept or next(iter(own or removed), None)):
        raise LedgerError(f"{found} has no such record.")
    parent = revisions.manifest(store(), found.revision).parent
    if (
        shown["text"] is None
        and parent
        and (before := _kept(Ref(parent, found.name), shown["doc_id"]))
    ):
        shown["text"] = before["text"]
    removed = removed if source_id else _find(found, "removed", source_id=shown["source_id"])
    cuts = [
        row
        for row in removed
        if row["text"] and row["reason"] in (CUT_SPANS, CUT_PARAGRAPHS, REPEATED_SPANS)
    ]
    rewrite = next((row for row in removed if row["reason"] == REWRITTEN), None)
    after = next((row["text"] for row in cuts), shown["text"])
    start, pieces = _shown(shown)
    return page(
        "record",
        shown["source_id"],
        ref=found,
        record=shown,
        start=start,
        pieces=pieces,
        proof=_proof(found, shown),
        cuts=[marks.cuts_in_place(row["text"], json.loads(row["detail"])) for row in cuts],
        rewrite=rewrite,
        rewritten=marks.side_by_side(rewrite["text"], after)
        if rewrite and rewrite["text"] and after is not None
        else None,
    )
