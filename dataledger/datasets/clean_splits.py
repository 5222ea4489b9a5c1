"""Remove from validation and test what an audit finds in train, or what shares a window with it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.audit import leaks
from dataledger.audit.finding import find
from dataledger.audit.search import Corpus
from dataledger.audit.sets import EvalSet
from dataledger.audit.splits import from_corpus
from dataledger.datasets.counting import counting_pass
from dataledger.datasets.dedup.verdicts import VERDICTS, kept_documents, with_sent
from dataledger.datasets.derive import Drop, Selection, write_child
from dataledger.datasets.parts import Homes, Job, Part, at_home, of_shards
from dataledger.datasets.spans.repeats import Search, by_document, find_repeats
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import Partition
from dataledger.execution import Execution
from dataledger.model.constants import SPAN_WINDOW, SPLITS
from dataledger.model.manifest import Derivation, Ref
from dataledger.recipe import Recipe
from dataledger.store import revisions
from dataledger.store.root import Store
from dataledger.store.shards import conformed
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


class _Held(NamedTuple):
    """A scratch file of a part's documents of one held-out split."""

    part: Part
    split: str
    file: str
    text_bytes: int


def _held_out(task: tuple[Job, Part]) -> list[tuple[str, str, int]]:
    """A document's `source_id` there is its uid, which so becomes its item's id."""
    job, part = task
    tables, found = list(filter(len, _documents(job, part, SPLITS[1:]))), []
    for split in SPLITS[1:] if tables else ():
        rows = pa.concat_tables(table.filter(pc.equal(table["split"], split)) for table in tables)
        rows = rows.drop_columns("source_id").append_column(
            "source_id", rows["uid"].cast(pa.string())
        )
        if len(rows):
            job.scratch.write_table(name := f"{part.name}.{split}", rows)
            found.append((split, name, rows["text"].nbytes))
    return found


def _left(job: Job, file: str, gone: Indexes) -> Iterator[pa.Table]:
    for batch in job.scratch.batches(file):
        yield pa.table(batch).filter(~np.isin(batch["uid"].to_numpy(), gone))


def _sets(executor: Executor, job: Job, held: Sequence[_Held], gone: Indexes) -> list[EvalSet]:
    """The splits less what is `gone`, if they still have documents."""
    sets = []
    for split in SPLITS[1:]:
        own = [each for each in held if each.split == split]
        ends = (gone.searchsorted([h.part.first, h.part.first + h.part.rows]) for h in own)
        readers = [
            partial(_left, job, h.file, gone[a:b]) for h, (a, b) in zip(own, ends, strict=True)
        ]
        corpus = Corpus(readers, sum(each.text_bytes for each in own))
        sets.append(from_corpus(executor, job.scratch, corpus, split, Ref("", "")))
    return [each for each in sets if each]


def _sharing_with_train(task: tuple[Job, str, Partition]) -> list[int]:
    job, file, partition = task
    uids = [uid for uid, repeats in by_document(partition).items() if repeats.in_train.any()]
    held = pa.Table.from_batches(job.scratch.batches(file, ["uid"]))["uid"].to_numpy()
    return list(np.intersect1d(held, uids).tolist())


def leaking_uids(executor: Executor, job: Job, parts: Sequence[Part]) -> Indexes:
    """The audit is repeated until it finds none: with fewer items, less counts as boilerplate."""
    read = executor.map("read held-out splits", _held_out, [(job, part) for part in parts])
    held = [_Held(part, *each) for part, own in zip(parts, read, strict=True) for each in own]
    if not held:
        return np.empty(0, np.int64)
    repeats = {
        part.first: own for part, own in find_repeats(executor, Search(job, SPAN_WINDOW, {}), parts)
    }
    tasks = [(job, h.file, repeats[h.part.first]) for h in held if h.part.first in repeats]
    sharing = executor.map("compare windows", _sharing_with_train, tasks)
    gone = np.unique(np.array([uid for some in sharing for uid in some], np.int64))
    train = Corpus([partial(_train, job, p) for p in parts], sum(p.text_bytes for p in parts))
    while sets := _sets(executor, job, held, gone):
        flagged = leaks.judged(*find(executor, job.scratch, sets, train)).drop_nulls("doc_id")
        if flagged.is_empty():
            break
        gone = np.union1d(gone, flagged["item_id"].cast(pl.Int64).to_numpy())
    for split in sorted({each.split for each in held} - {each.name for each in sets}):
        log.warning("All of the %s split leaks, so it is now empty.", split)
    return gone


def _contaminated(task: tuple[Indexes, Homes]) -> Iterator[pa.Table]:
    uids, homes = task
    rows = pa.table({"uid": uids, "reason": pa.repeat("contaminated", len(uids))})
    yield homes.bound(conformed(rows, VERDICTS))


def without_leaking(executor: Executor, job: Job, parts: Sequence[Part]) -> list[Part]:
    """Within an ingest: give the leaking documents their verdict."""
    tasks = [(leaking_uids(executor, job, parts), Homes(parts))]
    sent = executor.shuffle("give verdicts", _contaminated, tasks, job.scratch, len(parts))
    pairs = zip(parts, at_home(parts, sent), strict=True)
    return [replace(part, verdicts=with_sent(part.verdicts, own)) for part, own in pairs]


def derive_clean_splits(store: Store, parent: Ref, name: str, execution: Execution) -> Ref:
    """A child that shares all of its parent's train shards."""
    manifest, shards = revisions.manifest(store, parent.revision), revisions.shards(store, parent)
    parts, pin = of_shards(shards), manifest.tokenizer
    with counting_pass(store, shards, pin, execution, find_repeats.__module__) as (
        executor,
        counter,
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
