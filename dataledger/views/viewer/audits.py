"""The pages of an audit: its items that are not clean, and all the documents that hold one."""

from typing import NotRequired

from flask import Blueprint

from dataledger.errors import LedgerError
from dataledger.model.rows import LeakRow
from dataledger.store import revisions
from dataledger.views.viewer import marks
from dataledger.views.viewer.context import (
    PAGE_ROWS,
    asked,
    asked_whole,
    gate,
    offset,
    page,
    resolved,
    sql,
    store,
)

pages = Blueprint("audits", __name__)
_FLAGGED = ("leaked", "partial", "paraphrase")


class _Hit(LeakRow):
    documents: int
    sides: NotRequired[tuple[list[marks.Piece], list[marks.Piece]]]
    """The item and the evidence, each with what the other has marked."""


def _with_sides(hit: _Hit) -> _Hit:
    item, evidence = hit["item_text"] or "", hit["evidence"] or ""
    if item and evidence:
        return {**hit, "sides": (marks.matching(item, evidence), marks.matching(evidence, item))}
    return {**hit, "sides": ([marks.Piece(item)], [])} if item else hit


@pages.get("/audits/<audit_id>")
def audit(audit_id: str) -> str:
    if not (found := sql().rows("FROM audits WHERE audit_id = ?", [audit_id])):
        raise LedgerError(f"There is no audit {audit_id!r}.")
    [row, *_], item = found, asked_whole("item")
    ref, rows = resolved(row["revision"]), {"most": PAGE_ROWS, "offset": offset()}
    verdicts = [asked("verdict")] if asked("verdict") in (*_FLAGGED, "unchecked") else _FLAGGED
    if item is None:
        hits = sql().typed(_Hit, "viewer.items", audit=audit_id, verdicts=list(verdicts), **rows)
        total = sum(row[verdict] or 0 for verdict in verdicts)
    else:
        hits = sql().typed(_Hit, "viewer.item", audit=audit_id, item=item, **rows)
        total = hits[0]["documents"] if hits else 0
    if hits:
        gate().admit_set(row["eval_set"], row["eval_sha256"])
    if hits and row["split"] != "train":
        gate().admit_split(ref.of(row["split"]))
    return page(
        "audit",
        f"Leaks of {row['eval_set']}" + ("" if item is None else f": item {item}"),
        audit=row,
        hits=list(map(_with_sides, hits)),
        total=total,
        item=item,
        ref=ref,
        is_held=revisions.holds(store(), ref.revision),
    )
