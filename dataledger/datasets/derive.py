"""A child revision: its parent less some documents. Shards that lose none are shared."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.datasets import counting
from dataledger.datasets.commit import commit_revision, manifest_of
from dataledger.datasets.counting import ShardCounter
from dataledger.datasets.dedup.keys import KeyTables, key_tables
from dataledger.datasets.inheritance import inherit
from dataledger.datasets.parts import inherited_records
from dataledger.datasets.write import Written, merged, write_rows
from dataledger.errors import LedgerError
from dataledger.execution import Execution
from dataledger.model.manifest import Derivation, Lineage, Manifest, Ref, Shard
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.store.shards import DOCUMENTS, ShardFiles
from dataledger.text.kernel import Indexes

log = logging.getLogger(__name__)


ShardRows = dict[str, Indexes]
"""Some rows of each shard, sorted, by its hash."""


@dataclass(frozen=True)
class Drop:
    """Rows to leave out, and why. `proofs` has their kept documents by shard, in order."""

    rows: ShardRows
    reason: str
    detail: str
    proofs: dict[str, pa.Table] = field(default_factory=dict)


def all_rows(drops: Iterable[Drop]) -> ShardRows:
    found: ShardRows = {}
    for drop in drops:
        for shard, rows in drop.rows.items():
            found[shard] = np.union1d(found.get(shard, rows), rows)
    return found


@dataclass(frozen=True)
class Selection:
    """What a child leaves out, and what chose that. A row goes for the first reason that it has.

    With a `holdout`, the child gains that revision's validation and test.
    """

    drops: list[Drop]
    derivation: Derivation
    holdout: Ref | None = None

    def within(self, shard: Shard) -> "Selection":
        key = shard.sha256
        own = [
            replace(
                d, rows={key: d.rows[key]}, proofs={k: v for k, v in d.proofs.items() if k == key}
            )
            for d in self.drops
            if key in d.rows
        ]
        return replace(self, drops=own)

    def marked(self, shard: Shard, first: int, table: pa.Table) -> pa.Table:
        """Some of a shard's rows, with a `reason` on those that go."""
        causes = np.zeros(len(table), np.int64)
        for number, drop in reversed(list(enumerate(self.drops, 1))):
            rows = drop.rows.get(shard.sha256, np.empty(0, np.int64))
            start, stop = rows.searchsorted([first, first + len(table)])
            causes[rows[start:stop] - first] = number
        for name in ("reason", "detail"):
            values = pa.array([None, *(getattr(drop, name) for drop in self.drops)], pa.string())
            table = table.append_column(name, values.take(causes))
        return table

    def proven(self, shard: Shard, first: int, table: pa.Table) -> pa.Table:
        """As `marked`, with the proofs of those that have one."""
        table = self.marked(shard, first, table)
        proofs = [each.proofs[shard.sha256] for each in self.drops if shard.sha256 in each.proofs]
        if not proofs:
            return table
        every = pa.concat_tables(proofs)
        places = pc.index_in(np.arange(first, first + len(table)), every["row"])
        for name in ("kept_doc_id", "kept_source_id", "similarity"):
            table = table.append_column(name, every[name].take(places))
        return table


def _rewrite(task: tuple[ShardCounter, Shard, Selection]) -> Written:
    counter, shard, dropped = task
    read = counter.read(shard, DOCUMENTS.names)
    tables = (dropped.proven(shard, first, rows) for first, rows in read)
    return write_rows(counter.shard_files, counter.pin, tables, forget=True)


def _records(
    shard_files: ShardFiles, shards: Sequence[Shard], dropped: Selection
) -> Iterator[pa.Table]:
    for shard in shards:
        for first, table in shard_files.read(shard, ["doc_id", "source_id", "split"]):
            marked = dropped.marked(shard, first, table).drop_columns("detail")
            yield marked.append_column("inherited", marked["reason"].is_null())


def child_lineage(parent: Manifest, derivation: Derivation, keys: KeyTables) -> Lineage:
    return Lineage(
        revision=keys.digest("row_hashes", {"parent": parent.revision, "derivation": derivation}),
        content_digest=keys.digest("contents", "contents"),
        parent=parent.revision,
        operation="derive",
        recipe=parent.recipe
        | ({"holdout": derivation["holdout"]} if "holdout" in derivation else {}),
        deduplication=msgspec.structs.replace(parent.deduplication, clusters=[]),
        inputs=parent.inputs,
        text_fields=parent.text_fields,
        pii=parent.pii,
        derivation=derivation,
    )


def renamed(store: Store, parent: Ref, name: str) -> Ref:
    """What a derivation that changes nothing comes to."""
    if name != parent.name:
        log.warning("This dropped nothing: %s is another name for %s, not a copy.", name, parent)
    store.journal.commit(lambda: revisions.naming(store, name, parent.revision))
    return Ref(parent.revision, name)


def write_child(
    store: Store, parent: Ref, name: str, dropped: Selection, execution: Execution
) -> Ref:
    """Commit the child under `name`. If nothing is cut, the name is given to the parent."""
    parent = parent.of(None)
    shards, before = revisions.shards(store, parent), revisions.manifest(store, parent.revision)
    gone, holdout = all_rows(dropped.drops), dropped.holdout
    changed = [shard for shard in shards if len(gone.get(shard.sha256, ()))]
    if not changed and not holdout:
        return renamed(store, parent, name)
    if sum(map(len, gone.values())) == before.documents:
        raise LedgerError(f"No document of {parent} would be left, so no revision was made.")
    offered = revisions.manifest(store, holdout.revision).held_out_shards if holdout else []
    gained = [shard for shard in offered if shard.sha256 not in {s.sha256 for s in shards}]
    pin = before.tokenizer
    with counting.counting_pass(
        store,
        changed or shards,
        pin,
        execution,
        counting.unless_counted(__name__, [*changed, *gained], pin),
    ) as (
        executor,
        counter,
        spill,
    ):
        tasks = [(counter, shard, dropped.within(shard)) for shard in changed]
        pieces = executor.map("write shards", _rewrite, tasks)
        same = [shard for shard in shards if shard not in changed]
        for owner, taken in ((holdout, gained), (parent, same)):
            if owner:
                tally = counting.tally_of(executor, store, counter, owner, taken)
                pieces.insert(0, Written(taken, tally))
        written = merged(pieces)
        with key_tables(spill, execution) as keys:
            keys.load("records", _records(counter.shard_files, shards, dropped))
            keys.load("records", inherited_records(counter.shard_files, gained))
            lineage = child_lineage(before, dropped.derivation, keys)
        commit_revision(store, name, manifest_of(lineage, written, pin), written, counter.scratch)
    child = Ref(lineage.revision, name)
    inherit(store, parent, child, execution)
    return child
