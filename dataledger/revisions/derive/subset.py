"""A child revision: its parent less some documents. Shards that lose none are shared."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.errors import LedgerError
from dataledger.execution import Execution
from dataledger.model.manifest import Derivation, Ref, Shard
from dataledger.revisions.draft import Draft, child_lineage
from dataledger.revisions.inheritance import inherit
from dataledger.staging import counting
from dataledger.staging.counting import ShardCounter
from dataledger.staging.identity import Records, inherited_records
from dataledger.staging.write import Written, merged, write_rows
from dataledger.storage.folder import Folder
from dataledger.store import band_index, revisions
from dataledger.store.root import Store
from dataledger.store.shards import DOCUMENTS, ShardFiles
from dataledger.text.kernel import Indexes

log = logging.getLogger(__name__)


ShardRows = dict[str, Indexes]
"""Some rows of each shard, sorted, by its hash."""
T = TypeVar("T")


class StoredRows(NamedTuple):
    """A scratch file with so many rows of a shard, sorted, in its column `row`."""

    folder: Folder
    name: str
    rows: int


@dataclass(frozen=True)
class Drop:
    """Rows to leave out, and why. `proofs` has their kept documents by shard, in order.

    `stored` has more rows by shard, which no earlier drop has, in files that only tasks read.
    """

    rows: ShardRows
    reason: str
    detail: str
    proofs: dict[str, pa.Table] = field(default_factory=dict)
    stored: dict[str, StoredRows] = field(default_factory=dict)

    def within(self, key: str) -> "Drop":
        def own(by_shard: dict[str, T]) -> dict[str, T]:
            return {key: by_shard[key]} if key in by_shard else {}

        return replace(self, rows=own(self.rows), proofs=own(self.proofs), stored=own(self.stored))

    def loaded(self) -> "Drop":
        rows = {
            key: each.folder.table(each.name)["row"].to_numpy() for key, each in self.stored.items()
        }
        return replace(self, rows=self.rows | rows, stored={})


def all_rows(drops: Iterable[Drop]) -> ShardRows:
    """The rows that some drops list themselves, leaving out those in their `stored` files."""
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
        return replace(self, drops=[drop.within(shard.sha256) for drop in self.drops])

    def loaded(self) -> "Selection":
        return replace(self, drops=[drop.loaded() for drop in self.drops])

    def counts(self) -> Counter[str]:
        """How many rows each shard loses."""
        found = Counter({shard: len(rows) for shard, rows in all_rows(self.drops).items()})
        for drop in self.drops:
            found.update({shard: each.rows for shard, each in drop.stored.items()})
        return found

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


def _rewrite(counter: ShardCounter, shard: Shard, dropped: Selection, domains: int) -> Written:
    read, dropped = counter.read(shard, DOCUMENTS.names), dropped.loaded()
    tables = (dropped.proven(shard, first, rows) for first, rows in read)
    return write_rows(counter.shard_files, counter.pin, tables, domains, forget=True)


def _records(shard_files: ShardFiles, shard: Shard, dropped: Selection) -> Iterator[pa.Table]:
    dropped = dropped.loaded()
    for first, table in shard_files.read(shard, ["doc_id", "source_id", "split"]):
        marked = dropped.marked(shard, first, table).drop_columns("detail")
        yield marked.append_column("inherited", marked["reason"].is_null())


def renamed(store: Store, parent: Ref, name: str) -> Ref:
    """What a derivation that changes nothing comes to."""
    if name != parent.name:
        log.warning("This dropped nothing: %s is another name for %s, not a copy.", name, parent)
    return revisions.give_name(store, name, parent.revision)


def write_child(
    store: Store, parent: Ref, name: str, dropped: Selection, execution: Execution
) -> Ref:
    """Commit the child under `name`. If nothing is cut, the name is given to the parent."""
    parent = parent.of(None)
    shards, before = revisions.shards(store, parent), revisions.manifest(store, parent.revision)
    gone, holdout = dropped.counts(), dropped.holdout
    changed = [shard for shard in shards if gone[shard.sha256]]
    if not changed and not holdout:
        return renamed(store, parent, name)
    if gone.total() == before.documents:
        raise LedgerError(f"No document of {parent} would be left, so no revision was made.")
    offered = revisions.manifest(store, holdout.revision).held_out_shards if holdout else []
    held = {shard.sha256 for shard in shards}
    gained = [shard for shard in offered if shard.sha256 not in held]
    pin = before.tokenizer
    with counting.counting_pass(
        store,
        changed or shards,
        pin,
        execution,
        counting.unless_counted(__name__, [*changed, *gained], pin),
    ) as (executor, counter):
        domains = counting.domains_a_shard(2 * len(shards))
        tasks = [
            partial(_rewrite, counter, each, dropped.within(each), domains) for each in changed
        ]
        pieces = executor.map("write shards", tasks)
        same = [shard for shard in shards if not gone[shard.sha256]]
        for owner, taken in ((holdout, gained), (parent, same)):
            if owner:
                tally = counting.tally_of(executor, store, counter, owner, taken)
                pieces.insert(0, Written(taken, tally))
        written = merged(pieces)
        records = inherited_records(counter.shard_files, [*same, *gained]) + [
            Records(
                partial(_records, counter.shard_files, shard, dropped.within(shard)), shard.rows
            )
            for shard in changed
        ]
        lineage = child_lineage(executor, counter.scratch, before, dropped.derivation, records)
        index = band_index.carried(before, written.shards, gained)
        child = Draft(lineage, written, pin, counter.scratch, index).add_as(store, name)
    inherit(store, parent, child, execution)
    return child
