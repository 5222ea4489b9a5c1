"""Remove from validation and test what an audit finds in train, or what shares a window with it."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.audit import leaks
from dataledger.audit.probes import probes_of
from dataledger.audit.search import search
from dataledger.audit.sets import from_documents, in_order
from dataledger.datasets.counting import counting_pass
from dataledger.datasets.dedup.keys import KeyTables
from dataledger.datasets.dedup.verdicts import hand_out, kept_documents
from dataledger.datasets.derive import Drop, Selection, write_child
from dataledger.datasets.parts import Job, Part, of_shards
from dataledger.datasets.spans.repeats import Search, by_document, find_repeats
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import Partition
from dataledger.execution import Execution
from dataledger.model.constants import SPAN_WINDOW, SPLITS
from dataledger.model.manifest import Derivation, Ref
from dataledger.recipe import Recipe
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.text.kernel import Indexes

log = logging.getLogger(__name__)
_COLUMNS = ["doc_id", "source_id", "text", "split"]


def _documents(job: Job, part: Part, splits: Sequence[str]) -> Iterator[pa.Table]:
    if part.shard and part.shard.split not in splits:
        return
    for table in kept_documents(job, part, _COLUMNS):
        yield table.filter(pc.is_in(table["split"], pa.array(splits)))


def _train(job: Job, part: Part) -> Iterator[pa.Table]:
    for table in filter(len, _documents(job, part, SPLITS[:1])):
        rows = table.drop_columns("split").rename_columns({"uid": "row"})
        yield rows.append_column("shard", pa.repeat("", len(rows)))


def _held_out(task: tuple[Job, Part]) -> list[pa.Table]:
    return list(filter(len, _documents(*task, SPLITS[1:])))


def _sharing_with_train(partition: Partition) -> list[int]:
    return [uid for uid, repeats in by_document(partition).items() if repeats.in_train.any()]


def _flagged(executor: Executor, job: Job, parts: Sequence[Part], held_out: pa.Table) -> list[int]:
    splits = [held_out.filter(pc.equal(held_out["split"], split)) for split in SPLITS[1:]]
    splits = [documents for documents in splits if len(documents)]
    if not splits:
        return []
    probes = probes_of([from_documents(each, "", Ref("", "")) for each in splits])
    finds = search(executor, [partial(_train, job, part) for part in parts], probes.needles)
    items = leaks.judged(probes, pl.DataFrame(finds)).drop_nulls("doc_id")["set", "item"].unique()
    return [splits[number]["uid"][item].as_py() for number, item in items.rows()]


def leaking_uids(executor: Executor, job: Job, parts: Sequence[Part]) -> Indexes:
    """The audit is repeated until it finds none: with fewer items, less counts as boilerplate."""
    read = executor.map("read held-out splits", _held_out, [(job, part) for part in parts])
    if not (tables := [table for some in read for table in some]):
        return np.empty(0, np.int64)
    left = everything = in_order(tables)
    found = find_repeats(executor, Search(job, SPAN_WINDOW, {}), parts)
    sharing = executor.map("compare windows", _sharing_with_train, [each for _, each in found])
    uids = [uid for some in sharing for uid in some]
    while True:
        left = left.filter(~np.isin(left["uid"].to_numpy(), uids))
        if not (uids := _flagged(executor, job, parts, left)):
            break
    for split in set(everything["split"].to_pylist()) - set(left["split"].to_pylist()):
        log.warning("All of the %s split leaks, so it is now empty.", split)
    return np.setdiff1d(everything["uid"].to_numpy(), left["uid"].to_numpy())


def remove_leaking(executor: Executor, job: Job, parts: Sequence[Part], keys: KeyTables) -> None:
    """Within an ingest: give the leaking documents their verdict."""
    hand_out(job, [[part] for part in parts], keys)
    uids = leaking_uids(executor, job, parts)
    reasons = pa.repeat("contaminated", len(uids))
    keys.load("duplicates", [pa.table({"uid": uids, "reason": reasons})])


def derive_clean_splits(store: Store, parent: Ref, name: str, execution: Execution) -> Ref:
    """A child that shares all of its parent's train shards."""
    manifest, shards = revisions.manifest(store, parent.revision), revisions.shards(store, parent)
    parts, pin = of_shards(shards), manifest.tokenizer
    with counting_pass(store, shards, pin, execution, find_repeats.__module__) as (
        executor,
        counter,
        _,
    ):
        job = Job(Recipe.of(manifest.recipe), pin, counter.shard_files, counter.scratch)
        uids = leaking_uids(executor, job, parts)
    rows = {
        part.shard.sha256: uids[slice(*uids.searchsorted([part.first, part.first + part.rows]))]
        - part.first
        for part in parts
        if part.shard
    }
    leaking = Drop(rows, "contaminated", "train holds some of it")
    dropped = Selection([leaking], Derivation(clean_splits=True))
    return write_child(store, parent, name, dropped, execution)
