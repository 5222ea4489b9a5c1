"""What the views say of a dataset: its lineage, funnel, duplicates and leaks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from dataledger.errors import LedgerError
from dataledger.inspection.differences import difference
from dataledger.inspection.summary import summarise
from dataledger.model.constants import CUT_SPANS, DUPLICATES, NO_RECORDS, REPEATED_SPANS, SPLITS
from dataledger.model.manifest import Cluster, Ref, RefLike
from dataledger.model.results import Summary
from dataledger.model.rows import KnownAudit, LeakRow, ListedAudit
from dataledger.query import Session
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.text.overlap_index import highlighted
from dataledger.views import words
from dataledger.views.held_out import Gate
from dataledger.views.records import KEPT, Record, Records, is_derivation, named, statement

_MOST_CLUSTERS, _MOST_HITS, _MOST_CHANGES = 6, 3, 4
_MOST_RULES, _EXCERPT = 30, 400


class Rule(NamedTuple):
    name: str
    documents: int


@dataclass(frozen=True)
class Loss:
    """What one reason took on the way to a stage. `rules` are those of its step that took most.

    A cut or a rewrite takes no document, and has the number that it `changed`.
    """

    reason: str
    step: str | None
    documents: int
    tokens: int | None
    changed: int | None
    rules: list[Rule]


@dataclass(frozen=True)
class Stage:
    """`listed` are the filters of the list that has its documents, if they are still here."""

    label: str
    revision: str
    documents: int
    tokens: int | None
    losses: list[Loss]
    listed: dict[str, str] | None


@dataclass(frozen=True)
class Example:
    """A cluster of duplicates, and if they may be shown, its kept document and its least like."""

    cluster: Cluster
    kept: Record | None = None
    removed: Record | None = None

    @property
    def changes(self) -> list[dict[str, str]]:
        assert self.kept and self.removed
        return difference(self.removed.text or "", self.kept.text or "")[:_MOST_CHANGES]


class ShownHit(LeakRow):
    pieces: list[tuple[str, bool]]
    """The evidence, and whether the item has each piece too."""


class ShownAudit(ListedAudit):
    dataset: str
    hits: list[ShownHit]


@dataclass(frozen=True)
class Dataset:
    """`lineage` runs from the ingest to the revision itself; `audits` are those of any of them."""

    lineage: list[Summary]
    funnel: list[Stage]
    clusters: list[Example]
    audits: list[ShownAudit]
    retired: bool

    @property
    def ref(self) -> Ref:
        return Ref(self.summary.revision, self.summary.name)

    @property
    def cut_tokens(self) -> int | None:
        return cut_tokens(self.lineage, self.funnel)

    @property
    def summary(self) -> Summary:
        return self.lineage[-1]

    @property
    def own_audits(self) -> list[KnownAudit]:
        return [audit for audit in self.audits if audit["revision"] == self.summary.revision]


def summaries(store: Store, sql: Session, ref: Ref) -> list[Summary]:
    count = revisions.counted(store, ref.revision)
    if not count:
        raise LedgerError(f"{ref} has no token count. Run `dataledger count`.")
    own = summarise(store, sql, ref, count)
    if own.parent and is_derivation(revisions.manifest(store, ref.revision)):
        return [*summaries(store, sql, named(store, own.parent)), own]
    return [own]


def _losses(store: Store, sql: Session, summary: Summary) -> list[Loss]:
    is_held = revisions.holds(store, summary.revision) and summary.removed
    rows = sql.rows(statement("removal_counts"), {"revision": summary.revision}) if is_held else []
    losses = []
    for row in summary.removed:
        own = [
            each for each in rows if (each["reason"], each["step"]) == (row["reason"], row["rule"])
        ]
        rules = [Rule(each["rule"], each["documents"]) for each in own if each["rule"]]
        changed = sum(each["documents"] for each in own) if row["reason"] in NO_RECORDS else None
        counts = row["documents"], row["tokens"], changed
        losses.append(Loss(row["reason"], row["rule"], *counts, rules[:_MOST_RULES]))
    return losses


def funnel(store: Store, sql: Session, lineage: list[Summary]) -> list[Stage]:
    """Each stage, with the removals that lead to it."""

    def stage(label: str, of: Summary, key: str, losses: list[Loss], **listed: str) -> Stage:
        counts, is_held = of.stages[key], revisions.holds(store, of.revision)
        found = counts["documents"], counts["tokens"], losses
        return Stage(label, of.revision, *found, listed if is_held else None)

    first, last, labels = lineage[0], lineage[-1], words.STAGES
    losses = _losses(store, sql, first)
    copies = [loss for loss in losses if loss.reason in DUPLICATES]
    filtered = [loss for loss in losses if loss not in copies]
    return [
        stage(labels["raw"], first, "raw", [], show="raw"),
        stage(labels["filtered"], first, "filtered", filtered, show="filtered"),
        stage(labels["deduplicated"], first, "deduplicated", copies),
        *(
            stage(f"in {each.name}", each, "deduplicated", _losses(store, sql, each))
            for each in lineage[1:]
        ),
        *(stage(labels[split], last, split, [], split=split) for split in SPLITS),
    ]


def cut_tokens(lineage: list[Summary], stages: list[Stage]) -> int | None:
    """The tokens of the repeated passages that a lineage cut; None if it looked for none."""
    losses = (loss for stage in stages for loss in stage.losses)
    cut = [loss.tokens or 0 for loss in losses if loss.reason in (CUT_SPANS, REPEATED_SPANS)]
    manifests = [each.manifest for each in lineage]
    was_asked = any(
        m["recipe"].get("spans") or "spans" in m.get("derivation", ()) for m in manifests
    )
    return sum(cut) if cut or was_asked else None


def _example(records: Records, sql: Session, cluster: Cluster, gate: Gate) -> Example:
    """A held-out document is left out, since a report is sent around."""
    kept = records.find(sql, KEPT, doc_id=cluster["kept_doc_id"])[:1]
    query = statement("least_like")
    least_like = sql.rows(query, {"revision": records.ref.revision, "kept": cluster["kept_doc_id"]})
    if not (kept and least_like):
        return Example(cluster)
    return Example(cluster, *records.read(sql, [*kept, least_like[0]["place"]], gate, opened=()))


def _clusters(store: Store, sql: Session, ingest: Summary, gate: Gate) -> list[Example]:
    clusters = ingest.clusters[:_MOST_CLUSTERS]
    if not revisions.holds(store, ingest.revision):
        return list(map(Example, clusters))
    records = Records(store, Ref(ingest.revision, ingest.name))
    return [_example(records, sql, cluster, gate) for cluster in clusters]


def _hits(sql: Session, audit: ListedAudit, gate: Gate) -> Iterator[ShownHit]:
    for hit in sql.typed(LeakRow, "report.hits", audit=audit["audit_id"], most=_MOST_HITS):
        gate.admit_set(audit["eval_set"], audit["eval_sha256"])
        evidence = (hit["evidence"] or "")[:_EXCERPT]
        yield {**hit, "pieces": highlighted(evidence, hit["item_text"] or "")}


def _audits(sql: Session, each: Summary, gate: Gate) -> Iterator[ShownAudit]:
    for audit in sql.typed(ListedAudit, "report.audits", revision=each.revision):
        yield {**audit, "dataset": each.name, "hits": list(_hits(sql, audit, gate))}


def dataset(store: Store, sql: Session, given: RefLike | None, gate: Gate) -> Dataset | None:
    """The revision that is named, else the newest; None if the ledger has none."""
    names = [given] if given else [row["name"] for row in sql.ask("report.subject")]
    if not names:
        return None
    ref = revisions.resolve(store, names[0])
    lineage = summaries(store, sql, ref)
    every = (audit for each in reversed(lineage) for audit in _audits(sql, each, gate))
    audits = list({audit["audit_id"]: audit for audit in reversed(list(every))}.values())[::-1]
    clusters = _clusters(store, sql, lineage[0], gate)
    retired = revisions.is_retired(store, ref.revision)
    return Dataset(lineage, funnel(store, sql, lineage), clusters, audits, retired)
