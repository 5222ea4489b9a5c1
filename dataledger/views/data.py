"""What the report says of a dataset: its lineage, duplicates and leaks."""

from dataclasses import dataclass

import msgspec

from dataledger.errors import LedgerError
from dataledger.inspection.differences import difference
from dataledger.inspection.summary import summarise
from dataledger.model.constants import DUPLICATES, SPLITS
from dataledger.model.manifest import Ref, RefLike
from dataledger.model.results import Summary
from dataledger.model.rows import KnownAudit
from dataledger.model.values import Row
from dataledger.query import Session
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.text.overlap_index import highlighted

_MOST_CLUSTERS, _MOST_HITS, _MOST_CHANGES = 6, 3, 4
_EXCERPT = 400


@dataclass(frozen=True)
class Dataset:
    """`lineage` runs from the ingest to the revision itself; `audits` are those of any of them."""

    lineage: list[Summary]
    funnel: list[Row]
    clusters: list[Row]
    audits: list[Row]
    retired: bool

    @property
    def summary(self) -> Summary:
        return self.lineage[-1]

    @property
    def own_audits(self) -> list[KnownAudit]:
        own = [audit for audit in self.audits if audit["revision"] == self.summary.revision]
        return msgspec.convert(own, list[KnownAudit])


def summaries(store: Store, sql: Session, ref: Ref) -> list[Summary]:
    count = revisions.counted(store, ref.revision)
    if not count:
        raise LedgerError(f"{ref} has no token count. Run `dataledger count`.")
    own = summarise(store, sql, ref, count)
    is_successor = "takedown" in own.manifest.get("derivation", ())
    if own.parent and own.manifest["operation"] == "derive" and not is_successor:
        return [*summaries(store, sql, revisions.resolve(store, own.parent)), own]
    return [own]


def funnel(lineage: list[Summary]) -> list[Row]:
    """Each stage, with the removals that lead to it. It is the stage `key` of its `revision`."""
    first, last = lineage[0], lineage[-1]
    copies = [row for row in first.removed if row["reason"] in DUPLICATES]
    steps = [
        ("raw", first, "raw", []),
        ("filtered", first, "filtered", [row for row in first.removed if row not in copies]),
        ("deduplicated", first, "deduplicated", copies),
        *((each.name, each, "deduplicated", each.removed) for each in lineage[1:]),
        *((split, last, split, []) for split in SPLITS),
    ]
    return [
        {"stage": label, "key": key, "revision": of.revision, **of.stages[key], "removed": removed}
        for label, of, key, removed in steps
    ]


def _clusters(store: Store, sql: Session, ingest: Summary) -> list[Row]:
    clusters: list[Row] = [dict(each) for each in ingest.clusters[:_MOST_CLUSTERS]]
    if not clusters or not revisions.holds(store, ingest.revision):
        return clusters
    ids = [cluster["kept_doc_id"] for cluster in clusters]
    examples = {}
    for row in sql.ask("report.examples", revision=ingest.revision, ids=ids):
        changes = difference(row.pop("text"), row["kept_text"])[:_MOST_CHANGES]
        examples[row["kept_doc_id"]] = row | {"changes": changes}
    return [cluster | examples.get(cluster["kept_doc_id"], {}) for cluster in clusters]


def _audits(sql: Session, each: Summary) -> list[Row]:
    audits = sql.ask("report.audits", revision=each.revision)
    for audit in audits:
        hits = sql.ask("report.hits", audit=audit["audit_id"], most=_MOST_HITS)
        for hit in hits:
            hit["pieces"] = highlighted(hit["evidence"][:_EXCERPT], hit["item_text"])
        audit |= {"dataset": each.name, "hits": hits}
    return audits


def dataset(store: Store, sql: Session, given: RefLike | None) -> Dataset | None:
    """The revision that is named, else the newest; None if the ledger has none."""
    names = [given] if given else [row["name"] for row in sql.ask("report.subject")]
    if not names:
        return None
    ref = revisions.resolve(store, names[0])
    lineage = summaries(store, sql, ref)
    every = (audit for each in reversed(lineage) for audit in _audits(sql, each))
    audits = list({audit["audit_id"]: audit for audit in reversed(list(every))}.values())[::-1]
    clusters, retired = _clusters(store, sql, lineage[0]), revisions.is_retired(store, ref.revision)
    return Dataset(lineage, funnel(lineage), clusters, audits, retired)
