"""A child revision: its parent less some documents. Shards that lose none are shared."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dataledger.errors import LedgerError
from dataledger.execution import Execution
from dataledger.pipeline import books, counting
from dataledger.pipeline.commit import commit_revision, manifest_of
from dataledger.pipeline.executor import started
from dataledger.pipeline.write import Written, merged, write_rows
from dataledger.store import revisions
from dataledger.store.area import Area
from dataledger.store.folder import Store
from dataledger.store.revisions import Ref, Shard
from dataledger.store.scratch import scratch
from dataledger.store.shards import Shelf
from dataledger.store.tokenizers import Pin
from dataledger.text.kernel import Indexes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cut:
    """The rows to leave out, sorted, by shard hash; why; and the recipe that chose them."""

    rows: dict[str, Indexes]
    reason: str
    detail: str
    recipe: dict[str, Any]

    def marked(self, shard: Shard, first: int, table: pa.Table) -> pa.Table:
        """Some of a shard's rows, with a `reason` on those that go."""
        rows, goes = self.rows.get(shard.sha256, np.empty(0, np.int64)), np.zeros(len(table), bool)
        start, stop = rows.searchsorted([first, first + len(table)])
        goes[rows[start:stop] - first] = True
        for name, value in (("reason", self.reason), ("detail", self.detail)):
            table = table.append_column(name, pa.array([None, value]).take(goes.astype(np.int8)))
        return table


def _rewrite(task: tuple[Shelf, Area, Pin, Shard, Cut]) -> Written:
    shelf, area, pin, shard, cut = task
    tables = (cut.marked(shard, first, table) for first, table in shelf.read(shard))
    counted = (counting.with_tokens(table, counting.loaded(area, pin)) for table in tables)
    return write_rows(shelf, counted, forget=True)


def _records(shelf: Shelf, shards: Sequence[Shard], cut: Cut) -> Iterator[pa.Table]:
    for shard in shards:
        for first, table in shelf.read(shard, ["doc_id", "source_id", "split"]):
            marked = cut.marked(shard, first, table).drop_columns("detail")
            yield marked.append_column("inherited", marked["reason"].is_null())


def write_child(store: Store, parent: Ref, name: str, cut: Cut, execution: Execution) -> Ref:
    """Commit the child under `name`. If nothing is cut, the name is given to the parent."""
    parent = replace(parent, split=None)
    shards, before = revisions.shards(store, parent), revisions.manifest(store, parent.revision)
    changed = [shard for shard in shards if len(cut.rows.get(shard.sha256, ()))]
    if not changed:
        log.warning("This dropped nothing: %s is another name for %s, not a copy.", name, parent)
        store.journal.commit(lambda: revisions.naming(store, name, parent.revision))
        return Ref(parent.revision, name)
    if sum(map(len, cut.rows.values())) == before["documents"]:
        raise LedgerError(f"No document of {parent} would be left, so no revision was made.")
    shelf, pin = Shelf.of(store, shards[0].store), Pin(**before["tokenizer"])
    size = sum(shard.text_bytes for shard in changed)
    with scratch(store, shelf) as work, started(execution, size, __name__) as executor:
        counting.share_tokenizer(store, pin, work.shared)
        tasks = [
            (shelf, work.shared, pin, s, replace(cut, rows={s.sha256: cut.rows[s.sha256]}))
            for s in changed
        ]
        rewritten = executor.map("write shards", _rewrite, tasks)
        same = [shard for shard in shards if shard not in changed]
        tally = counting.tally_of(executor, store, (shelf, work.shared), pin, parent, same)
        written = merged([(same, tally), *rewritten])
        with books.opened(work.local, execution) as book:
            book.load("records", _records(shelf, shards, cut))
            header = {"parent": parent.revision, "derivation": cut.recipe}
            facts = {
                **{key: before[key] for key in ("recipe", "inputs", "text_fields", "pii")},
                **header,
                "revision": book.digest("row_hashes", header),
                "content_digest": book.digest("contents", "contents"),
                "operation": "derive",
                "deduplication": {**before["deduplication"], "clusters": []},
            }
        commit_revision(store, name, manifest_of(facts, written, pin), written)
    return Ref(facts["revision"], name)
