"""The pages of datasets, their scores and their audits."""

import shlex
from collections.abc import Iterator

import numpy as np
from flask import Blueprint

from dataledger.errors import LedgerError
from dataledger.model.events import FitEvent, NameEvent, RunEvent
from dataledger.model.manifest import Ref
from dataledger.model.values import Row
from dataledger.store import revisions, sql_files
from dataledger.store.shards import ShardFiles
from dataledger.views import data
from dataledger.views.viewer import marks
from dataledger.views.viewer.context import (
    PAGE_ROWS,
    asked,
    asked_number,
    log_read,
    offset,
    page,
    sql,
    store,
    viewer,
)
from dataledger.views.viewer.scored import Scored

pages = Blueprint("datasets", __name__)
_BINS, _EITHER_SIDE = 60, 5


@pages.get("/")
def home() -> str:
    is_there = store().exists
    rows = sql().ask("summary.datasets") if is_there else []
    latest = [row for row in rows if row["is_latest"]]
    counts = {
        name: len(store().journal.events(kind))
        for name, kind in (("runs", RunEvent), ("fits", FitEvent))
    }
    return page(
        "home",
        "Datasets",
        datasets=latest,
        earlier=len(rows) - len(latest),
        root=store().root,
        **counts,
    )


@pages.get("/datasets/<ref>")
def dataset(ref: str) -> str:
    found = revisions.resolve(store(), ref)
    lineage = data.summaries(store(), sql(), found)
    ancestors = revisions.lineage(store(), found.revision)
    names = {event.revision: event.name for event in reversed(store().journal.events(NameEvent))}
    children = sql().rows("SELECT name, revision FROM datasets WHERE parent = ?", [found.revision])
    return page(
        "dataset",
        found.name,
        summary=lineage[-1],
        funnel=data.funnel(lineage),
        ancestors=ancestors,
        names=names,
        children=children,
        retired=revisions.is_retired(store(), found.revision),
        scores=list(revisions.score_events(store(), found.revision)),
        audits=sql().ask("report.audits", revision=found.revision),
    )


def _documents_at(scored: Scored, places: range) -> Iterator[Row]:
    for place in places:
        shard, row = scored.shards[scored.owners[place]], scored.rows[place]
        [(first, rows)] = ShardFiles.of(store()).read(
            shard, ["doc_id", "source_id", "text"], np.array([row])
        )
        [found] = rows[row - first : row - first + 1].to_pylist()
        yield found | {"text": found["text"][:240], "value": float(scored.values[place])}


@pages.get("/datasets/<ref>/scores")
def score(ref: str) -> str:
    found, name = revisions.resolve(store(), ref), asked("name")
    scored, keeps_high = viewer().scored.get(store(), sql(), found, name), asked("keep") != "low"
    values = scored.values
    if not len(finite := values[np.isfinite(values)]):
        raise LedgerError(f"No train document of {found} has a finite {name}.")
    threshold = asked_number("threshold")
    threshold = float(f"{finite[len(finite) // 2]:.3g}") if threshold is None else threshold
    edge = int(values.searchsorted(threshold, "left" if keeps_high else "right"))
    kept = slice(edge, None) if keeps_high else slice(edge)
    low, high = finite[len(finite) // 1000], finite[-1 - len(finite) // 1000]
    tokens, edges = np.histogram(values.clip(low, high), _BINS, weights=scored.tokens)
    where = f"{sql_files.quoted(name)} {'>=' if keeps_high else '<='} {threshold!r}"
    return page(
        "score",
        f"{name} in {found.name}",
        ref=found,
        name=name,
        threshold=threshold,
        keeps_high=keeps_high,
        histogram=(edges, tokens),
        kept={"documents": len(values[kept]), "tokens": int(scored.tokens[kept].sum())},
        whole={"documents": len(values), "tokens": int(scored.tokens.sum())},
        below=list(_documents_at(scored, range(edge - 1, max(edge - _EITHER_SIDE, 0) - 1, -1))),
        above=list(_documents_at(scored, range(edge, min(edge + _EITHER_SIDE, len(values))))),
        command=_command(found, where),
    )


def _command(ref: Ref, where: str) -> str:
    return f"dataledger derive {shlex.quote(str(ref))} --name NAME --where {shlex.quote(where)}"


@pages.get("/audits/<audit_id>")
def audit(audit_id: str) -> str:
    if not (found := sql().rows("FROM audits WHERE audit_id = ?", [audit_id])):
        raise LedgerError(f"There is no audit {audit_id!r}.")
    row = found[0]
    hits = sql().ask("viewer.flagged", audit=audit_id, most=PAGE_ROWS + 1, offset=offset())
    for hit in hits:
        item, evidence = hit["item_text"] or "", hit["evidence"] or ""
        hit["sides"] = (
            (marks.matching(item, evidence), marks.matching(evidence, item))
            if item and evidence
            else None
        )
    if hits:
        log_read(row["eval_set"], sha256=row["eval_sha256"])
    return page(
        "audit",
        f"Leaks of {row['eval_set']}",
        audit=row,
        rows=hits,
        ref=revisions.resolve(store(), row["revision"]),
    )
