"""Candidates: band keys are shuffled by range, and those that are equal make pairs.

The partitions, once sorted, are also the files of the index.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.dedup.components import EDGES, Edges
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, Partition, Shuffled, range_of
from dataledger.model.manifest import IndexFile
from dataledger.staging.parts import Job, Part
from dataledger.staging.signing import bands_of
from dataledger.store import band_index
from dataledger.store.band_index import Widths
from dataledger.store.shards import id_hashes
from dataledger.text.kernel import Flags, Hashes, Indexes

_BYTES_A_KEY = 56
"""What a key, its uid and its id take while they are sorted."""
_WRITTEN_PAIRS = 1 << 18


class Signed(NamedTuple):
    """A part with a file of band keys, and its `exact_copies`."""

    part: Part
    copies: Partition | None


@dataclass(frozen=True)
class Indexing:
    """The records from `first_uid` on enter the index."""

    first_uid: int
    widths: Widths


@dataclass(frozen=True)
class _Plan:
    job: Job
    partitions: int
    records: int
    first_new: int
    room: int
    indexing: Indexing | None


def _eligible(keys: pa.Table, part: Part, copies: Partition | None) -> Flags:
    """Whether each record has words, passed the filters and is no exact copy."""
    found: Flags = keys["reason"].is_null().to_numpy() & (keys["words"].to_numpy() > 0)
    for batch in copies.batches() if copies else ():
        uids = batch["uid"].to_numpy()
        found[uids[part.holds(uids)] - part.first] = False
    return found


def _band_keys(plan: _Plan, signed: Signed) -> Iterator[pa.Table]:
    """Each band's keys are offset, so that no two bands share a bucket."""
    part, copies = signed
    job, bands = plan.job, plan.job.recipe.banding[0]
    own = pa.Table.from_batches(job.scratch.batches(part.keys_file, ["doc_id", "reason", "words"]))
    eligible, offsets = _eligible(own, part, copies), np.arange(bands, dtype=np.uint64)
    uid_type = np.uint32 if plan.records < 1 << 32 else np.int64
    for rows, keys in bands_of(job, part):
        keys, rows = (keys[eligible[rows]] + offsets).ravel(), rows[eligible[rows]]
        columns = {"key": keys, "uid": np.repeat((rows + part.first).astype(uid_type), bands)}
        if plan.indexing:
            bits = plan.indexing.widths.id_bits
            ids = id_hashes(own["doc_id"].take(rows)) >> np.uint64(64 - bits)
            columns["doc"] = np.repeat(ids.astype(f"u{bits // 8}"), bands)
        yield pa.table(columns | {PARTITION: range_of(keys, plan.partitions)})


def _sorted_by_leading(keys: Hashes, bits: int) -> tuple[Hashes, Indexes]:
    """The keys' leading bits in order, and that order.

    Within one partition they leave room for the row's number, and sorting beats an argsort.
    """
    leading, row_bits = keys >> np.uint64(64 - bits), np.uint64(len(keys).bit_length())
    least = leading.min()
    if int(leading.max() - least).bit_length() + row_bits > 64:
        order = np.argsort(leading, kind="stable")
        return leading[order], order
    leading -= least
    leading <<= row_bits
    leading |= np.arange(len(keys), dtype=np.uint64)
    leading.sort()
    order = (leading & (np.uint64(1) << row_bits) - np.uint64(1)).view(np.int64)
    leading >>= row_bits
    leading += least
    return leading, order


def _pairs(rows: pa.Table, first_new: int = 0) -> tuple[pa.Table, pa.Table]:
    """Each member of a bucket with its first, if a new document is in it; and the firsts."""
    ends = rows.group_by("key", use_threads=False).aggregate([("uid", "min"), ("uid", "max")])
    buckets, uids = pc.index_in(rows["key"], ends["key"]).to_numpy(), rows["uid"].to_numpy()
    firsts, lasts = (ends[name].to_numpy()[buckets] for name in ("uid_min", "uid_max"))
    wanted = (uids != firsts) & (lasts >= first_new)
    pairs = pa.table([uids[wanted], firsts[wanted]], schema=EDGES)
    return pairs, pa.table({"key": ends["key"], "uid": ends["uid_min"]})


def _index_files(plan: _Plan, rows: pa.Table, leading: Hashes, order: Indexes) -> list[IndexFile]:
    if not (indexing := plan.indexing):
        return []
    if indexing.first_uid:
        is_new = rows["uid"].to_numpy()[order] >= indexing.first_uid
        leading, order = leading[is_new], order[is_new]
    if not len(order):
        return []
    ids = rows["doc"].to_numpy()[order]
    return [band_index.write_file(plan.job.shard_files, indexing.widths, leading, ids)]


def _sharing(rows: pa.Table, leading: Hashes, order: Indexes) -> pa.Table:
    """The rows whose key begins as another's does."""
    repeats, shared = leading[1:] == leading[:-1], np.zeros(len(rows), bool)
    shared[order[1:][repeats]] = shared[order[:-1][repeats]] = True
    return rows.select(["key", "uid"]).filter(shared)


def _pair_up(plan: _Plan, partition: Partition) -> tuple[Edges, list[IndexFile]]:
    """One bucket may have more members than a task can hold.

    Then the partition is paired in chunks, and so are the chunks' firsts.
    """
    is_whole = partition.bytes < plan.room
    bits = (plan.indexing.widths if plan.indexing else Widths.of(plan.records, 1)).key_bits
    name, count, files, heads = f"pairs-{partition.number}", 0, [], []
    with plan.job.scratch.writer(name, EDGES) as writer:

        def pair(rows: pa.Table, first_new: int = 0) -> pa.Table:
            nonlocal count
            pairs, firsts = _pairs(rows, first_new)
            writer.write_table(pairs, _WRITTEN_PAIRS)
            count += len(pairs)
            return firsts

        for rows in partition.tables(plan.room if is_whole else plan.room // 4):
            leading, order = _sorted_by_leading(rows["key"].to_numpy(), bits)
            files += _index_files(plan, rows, leading, order)
            if is_whole:
                pair(_sharing(rows, leading, order), plan.first_new)
            else:
                heads.append(pair(rows))
                if sum(map(len, heads[1:])) > len(heads[0]):
                    heads = [pair(pa.concat_tables(heads))]
        if len(heads) > 1:
            pair(pa.concat_tables(heads))
    return Edges(name, count), files


def _plan(
    executor: Executor, job: Job, signed: Sequence[Signed], rows: int, indexing: Indexing | None
) -> _Plan:
    last = signed[-1].part
    return _Plan(
        job=job,
        partitions=executor.partitions(rows * job.recipe.banding[0] * _BYTES_A_KEY),
        records=last.first + last.rows,
        first_new=min(each.part.first for each in signed if not each.part.pinned),
        room=executor.execution.task_memory // 2,
        indexing=indexing,
    )


def _shuffled(
    executor: Executor, stage: str, plan: _Plan, signed: Sequence[Signed]
) -> Shuffled[None]:
    tasks = [partial(_band_keys, plan, each) for each in signed]
    return executor.shuffle(stage, tasks, plan.job.scratch, plan.partitions)


def keys_by_range(
    executor: Executor, stage: str, job: Job, signed: Sequence[Signed]
) -> tuple[Shuffled[None], int]:
    """The band keys of the eligible records, and the number of ranges that they are in."""
    plan = _plan(executor, job, signed, sum(each.part.rows for each in signed), None)
    return _shuffled(executor, stage, plan, signed), plan.partitions


def candidates(
    executor: Executor, job: Job, signed: Sequence[Signed], rows: int, indexing: Indexing | None
) -> tuple[list[Edges], list[IndexFile]]:
    """The pairs among the `rows` that are signed, and the new files of the index."""
    plan = _plan(executor, job, signed, rows, indexing)
    buckets = _shuffled(executor, "shuffle band keys", plan, signed)
    found = executor.map("find candidates", [partial(_pair_up, plan, each) for each in buckets])
    buckets.clear()
    return [edges for edges, _ in found], [file for _, files in found for file in files]
