"""A child revision: its parent less some documents. Shards that lose none are shared."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import pyarrow as pa

from dataledger.datasets import counting
from dataledger.datasets.commit import commit_revision, manifest_of
from dataledger.datasets.counting import ShardCounter
from dataledger.datasets.dedup.keys import KeyTables, key_tables
from dataledger.datasets.write import Written, merged, write_rows
from dataledger.errors import LedgerError
from dataledger.execution import Execution
from dataledger.model.manifest import Derivation, Lineage, Manifest, Ref, Shard
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.store.shards import ShardFiles
from dataledger.text.kernel import Indexes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """The rows to leave out, sorted, by shard hash; why; and what chose them."""

    rows: dict[str, Indexes]
    reason: str
    detail: str
    derivation: Derivation

    def marked(self, shard: Shard, first: int, table: pa.Table) -> pa.Table:
        """Some of a shard's rows, with a `reason` on those that go."""
        rows, goes = self.rows.get(shard.sha256, np.empty(0, np.int64)), np.zeros(len(table), bool)
        start, stop = rows.searchsorted([first, first + len(table)])
        goes[rows[start:stop] - first] = True
        for name, value in (("reason", self.reason), ("detail", self.detail)):
            table = table.append_column(name, pa.array([None, value]).take(goes.astype(np.int8)))
        return table


def _rewrite(task: tuple[ShardCounter, Shard, Selection]) -> Written:
    counter, shard, dropped = task
    tables = (dropped.marked(shard, first, rows) for first, rows in counter.shard_files.read(shard))
    counted = (counting.with_tokens(table, counter.tokenizer) for table in tables)
    return write_rows(counter.shard_files, counted, forget=True)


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
        recipe=parent.recipe,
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
    changed = [shard for shard in shards if len(dropped.rows.get(shard.sha256, ()))]
    if not changed:
        return renamed(store, parent, name)
    if sum(map(len, dropped.rows.values())) == before.documents:
        raise LedgerError(f"No document of {parent} would be left, so no revision was made.")
    pin = before.tokenizer
    with counting.counting_pass(store, changed, pin, execution, __name__) as (
        executor,
        counter,
        spill,
    ):
        tasks = [
            (counter, s, replace(dropped, rows={s.sha256: dropped.rows[s.sha256]})) for s in changed
        ]
        rewritten = executor.map("write shards", _rewrite, tasks)
        same = [shard for shard in shards if shard not in changed]
        tally = counting.tally_of(executor, store, counter, parent, same)
        written = merged([Written(same, tally), *rewritten])
        with key_tables(spill, execution) as keys:
            keys.load("records", _records(counter.shard_files, shards, dropped))
            lineage = child_lineage(before, dropped.derivation, keys)
        commit_revision(store, name, manifest_of(lineage, written, pin), written)
    return Ref(lineage.revision, name)
