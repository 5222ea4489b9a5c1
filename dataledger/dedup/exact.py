"""Exact copies: records are shuffled by their text's hash, and each partition keeps its firsts."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, Partition, range_of
from dataledger.staging.parts import Homes, Job, Part, at_home
from dataledger.staging.verdicts import judged_keys, proofs_of
from dataledger.store.shards import id_hashes

_BYTES_A_RECORD = 500
"""What a record's keys take while they are sorted."""
_RANK = [
    ("doc_id", "ascending"),
    ("inherited", "descending"),
    ("is_proof", "descending"),
    *((name, "ascending") for name in ("is_held_out", "source_id", "details", "split", "uid")),
]


def _passed(job: Job, part: Part, partitions: int) -> Iterator[pa.Table]:
    proofs = proofs_of(part)
    for keys in judged_keys(job, part):
        keys = keys.append_column("is_proof", [np.isin(keys["uid"].to_numpy(), proofs)])
        keys = keys.append_column("is_held_out", job.is_held_out(keys["input"]))
        rows = keys.select([name for name, _ in _RANK]).filter(keys["reason"].is_null())
        yield rows.append_column(PARTITION, [range_of(id_hashes(rows["doc_id"]), partitions)])


def _repeated(rows: pa.Table) -> pa.Table:
    """Those whose hash is there twice."""
    hashes = id_hashes(rows["doc_id"])
    ordered = np.sort(hashes)
    return rows.filter(pc.is_in(hashes, pa.array(ordered[1:][ordered[1:] == ordered[:-1]])))


def _firsts(rows: pa.Table) -> pa.Table:
    rows = rows.sort_by(_RANK)
    is_first = np.ones(len(rows), bool)
    is_first[1:] = pc.not_equal(rows["doc_id"][1:], rows["doc_id"][:-1]).to_numpy()
    return rows.filter(is_first)


def _copies(partition: Partition, homes: Homes, room: int) -> Iterator[pa.Table]:
    """One text may have more copies than a task can hold: then the partition is read twice."""
    chunks: Iterable[pa.Table]
    if partition.bytes <= room:
        chunks = [rows := _repeated(partition.table())]
        firsts = _firsts(rows)
    else:
        chunks, firsts = partition.tables(room), None
        for rows in partition.tables(room):
            firsts = _firsts(pa.concat_tables([firsts, rows]) if firsts else rows)
    for rows in chunks:
        originals = firsts["uid"].take(pc.index_in(rows["doc_id"], firsts["doc_id"]))
        copies = rows.select(["uid", "inherited"]).append_column("original", originals)
        copies = copies.filter(pc.not_equal(copies["uid"], originals))
        yield homes.bound(copies)
        is_apart = homes.of(copies["uid"].to_numpy()) != homes.of(copies["original"].to_numpy())
        yield homes.bound(copies.filter(is_apart), "original")


def exact_copies(executor: Executor, job: Job, parts: Sequence[Part]) -> list[Partition | None]:
    """For each part, the `uid` and the `original` of each copy of which it has either.

    Only records that are still kept take part. A parent's comes first, then a proof, and the
    corpus's own held-out files come last, so that its train stays whole.
    """
    stage, homes = "find exact copies", Homes(parts)
    partitions = executor.partitions(sum(part.rows for part in parts) * _BYTES_A_RECORD)
    passing = [partial(_passed, job, part, partitions) for part in parts]
    by_text = executor.shuffle(stage, passing, job.scratch, partitions)
    tasks = [partial(_copies, each, homes, executor.execution.task_memory // 3) for each in by_text]
    copies = executor.shuffle(stage, tasks, job.scratch, len(homes))
    by_text.clear()
    return at_home(parts, copies)
