"""Near duplicates among the members of components.

Their shingle sets are shuffled by group of components, and each group is decided by itself.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from dataledger.dedup.components import Edges, components
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, WEIGHT, Partition, partition_of
from dataledger.staging.parts import Homes, Job, Part, at_home
from dataledger.staging.signing import as_lists, as_matrix, bands_of
from dataledger.staging.verdicts import CLAIMS
from dataledger.storage.paged import Paged
from dataledger.store.shards import with_columns
from dataledger.text import survivors
from dataledger.text.batch import Texts
from dataledger.text.kernel import Indexes
from dataledger.text.words import shingles, words

_BYTES_A_MEMBER = 800
"""What a member's keys and bookkeeping weigh, beside its shingles."""
_SHINGLE_BYTES_A_BYTE = 2
_RANK = np.dtype(
    [("precedence", "u1"), ("fewer_words", ">u4"), ("doc_id", "S32"), ("place", ">i8")]
)
"""Its bytes sort in rank order. A parent's document precedes, and the corpus's held-out is last."""


def _texts(job: Job, part: Part, rows: Indexes) -> Iterator[pa.Table]:
    """The id and text of some of a part's rows, in order."""
    columns, first = ["doc_id", "text", "input"], 0
    if part.shard:
        for first, table in job.shard_files.read(part.shard, columns, rows):
            yield table.take(rows[slice(*rows.searchsorted([first, first + len(table)]))] - first)
        return
    reader = job.shard_files.rereader(part.files, job.shard_files.location) if part.files else None
    for batch in job.scratch.batches(part.rows_file, [*columns, *["place"] * bool(reader)]):
        own = rows[slice(*rows.searchsorted([first, first + len(batch)]))]
        table = pa.table(batch).take(own - first)
        yield with_columns(table, reader.columns(table, ["text"])) if reader else table
        first += len(batch)


def _gather(job: Job, part: Part, sent: Partition, groups: int) -> Iterator[pa.Table]:
    """The members' shingle sets and keys, partitioned by group. A member weighs its shingles."""
    members = sent.table()
    uids, places = np.unique(members["uid"].to_numpy(), return_index=True)
    rows, group = uids - part.first, partition_of(members["root"].to_numpy()[places], groups)
    is_member = np.zeros(part.rows, bool)
    is_member[rows] = True
    keys, done = np.concatenate([keys[is_member[own]] for own, keys in bands_of(job, part)]), 0
    for table in filter(len, _texts(job, part, rows)):
        found = words(Texts.of_arrow(table["text"]))
        sets, own = survivors.shingle_sets(shingles(found)), slice(done, done + len(table))
        yield pa.table(
            {
                "uid": uids[own],
                "precedence": (not part.pinned) * (1 + job.is_held_out(table["input"]).to_numpy()),
                "words": found.lengths,
                "doc_id": table["doc_id"].cast(pa.binary(32)),
                "keys": as_lists(keys[own]),
                "set": pa.LargeListArray.from_arrays(sets.offsets, sets.hashes),
                WEIGHT: sets.lengths,
                PARTITION: group[own],
            }
        )
        done += len(table)


def _decide(job: Job, group: Partition, homes: Homes, memory: int) -> Iterator[pa.Table | int]:
    """Decide one group, and note its full buckets. One that outgrows the task goes to disk."""
    count, bands = group.rows, job.recipe.banding[0]
    paged = Paged(on_disk=8 * group.weight + _BYTES_A_MEMBER * count > memory)
    hashes, offsets = paged.zeros(group.weight, np.uint64), paged.zeros(count + 1, np.int64)
    ranks, uids = paged.zeros(count, _RANK), paged.zeros(count, np.int64)
    given_keys, done = paged.zeros((count, bands), np.uint64), 0
    for batch in group.batches():
        own, sets = slice(done, done + len(batch)), batch["set"]
        offsets[1:][own] = offsets[done] + np.cumsum(sets.value_lengths())
        hashes[offsets[done] : offsets[own.stop]] = sets.flatten()
        given_keys[own], uids[own] = as_matrix(batch["keys"]), batch["uid"]
        ranks["precedence"][own], ranks["place"][own] = (
            batch["precedence"],
            np.arange(done, own.stop),
        )
        ranks["fewer_words"][own] = 2**32 - 1 - batch["words"].to_numpy()
        ranks["doc_id"][own] = np.frombuffer(batch["doc_id"].buffers()[1], "S32", len(batch))
        done = own.stop
        paged.release()
    ranks.view(f"S{_RANK.itemsize}").sort()
    order, pinned = ranks["place"], paged.zeros(count, np.bool_)
    keys, ranges = paged.zeros((count, bands), np.uint64), paged.zeros((count, 2), np.int64)
    for own in paged.slices(count):
        keys[own], pinned[own] = given_keys[order[own]], ranks["precedence"][own] == 0
        ranges[own] = np.column_stack([offsets[order[own]], offsets[order[own] + 1]])
    found = survivors.survivors(
        hashes, ranges, keys, pinned, job.recipe.threshold, job.recipe.bucket_cap, paged
    )
    for own in paged.slices(count):
        lost = own.start + np.flatnonzero(found.matches[own] >= 0)
        matches = [uids[order[lost]], uids[order[found.matches[lost]]], found.similarities[lost]]
        reasons = pa.repeat("near_duplicate", len(lost))
        yield homes.bound(pa.table([*matches, reasons], schema=CLAIMS))
    yield found.full_buckets


def near_duplicates(
    executor: Executor, job: Job, parts: Sequence[Part], pairs: Sequence[Edges]
) -> tuple[list[Partition | None], int]:
    """For each part, the CLAIMS of its own records; and the buckets in which the cap hid one."""
    homes, memory = Homes(parts), executor.execution.task_memory
    members = components(executor, job.scratch, pairs, homes)
    size = 0.0
    for each in members:
        text_bytes = parts[each.number].text_bytes / parts[each.number].rows
        size += each.rows * (_SHINGLE_BYTES_A_BYTE * text_bytes + _BYTES_A_MEMBER)
    count = 2 * executor.partitions(size)
    gathering = [partial(_gather, job, parts[each.number], each, count) for each in members]
    groups = executor.shuffle("gather shingles", gathering, job.scratch, count)
    deciding = [partial(_decide, job, group, homes, memory) for group in groups]
    matches = executor.shuffle("verify", deciding, job.scratch, len(homes))
    groups.clear()
    return at_home(parts, matches), sum(matches.notes)
