"""Near duplicates, in tasks whose memory does not grow with the corpus.

Band keys are shuffled, and those that are equal make pairs; the pairs join into components; the
members' shingle sets are shuffled by group of components; and each group is decided by itself.
"""

import math
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.datasets.parts import Job, Part, band_column, key_groups
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, Partition, partition_of
from dataledger.text import survivors
from dataledger.text.batch import Texts, offsets_of
from dataledger.text.kernel import Hashes, Indexes
from dataledger.text.words import shingles, words

ELIGIBLE = "eligible.bits"
"""In scratch, a bit a record: set if it has words, passed the filters and is no exact copy."""
MATCHES = pa.schema([("uid", pa.int64()), ("kept", pa.int64()), ("similarity", pa.float64())])
_BYTES_A_KEY = 16
_SORT_COPIES = 3
_WORDS_A_DOCUMENT = 100
"""What a candidate's keys and bookkeeping weigh, in words of 8 bytes."""


def _band_keys(task: tuple[Job, list[Part], int]) -> Iterator[pa.Table]:
    """The eligible records' keys. Each band's are offset, so that no two bands share a bucket."""
    job, parts, partitions = task
    bands = range(job.recipe.banding[0])
    with job.scratch.open(ELIGIBLE) as bits:
        for part in parts:
            first, skip = divmod(part.first, 8)
            own = np.frombuffer(bits.read_at(part.rows // 8 + 2, first), np.uint8)
            rows = np.flatnonzero(np.unpackbits(own)[skip : skip + part.rows])
            stored = job.scratch.batches(part.keys_file, list(map(band_column, bands)))
            table = pa.Table.from_batches(stored)
            for band in bands:
                keys = table[band_column(band)].to_numpy()[rows] + np.uint64(band)
                partition = partition_of(keys, partitions)
                yield pa.table({"key": keys, "uid": rows + part.first, PARTITION: partition})


def _bucket_pairs(keys: Hashes, uids: Indexes, first_new: int) -> Indexes:
    """Each member of a bucket paired with its last, for the buckets that a new document is in."""
    ordered = np.sort(keys)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    shared = np.flatnonzero(pc.is_in(keys, pa.array(repeated)).to_numpy(zero_copy_only=False))
    bucket, last = repeated.searchsorted(keys[shared]), np.zeros(len(repeated), np.int64)
    np.maximum.at(last, bucket, uids[shared])
    members, lasts = uids[shared], last[bucket]
    wanted = (members != lasts) & (lasts >= first_new)
    return np.column_stack([members[wanted], lasts[wanted]])


def _find_pairs(task: tuple[Partition, int]) -> str:
    partition, first_new = task
    rows, name = partition.table(), f"pairs-{partition.number}"
    pairs = _bucket_pairs(rows["key"].to_numpy(), rows["uid"].to_numpy(), first_new)
    partition.folder.write_table(name, pa.table({"pairs": pairs.ravel()}))
    return name


def _on_disk(size: int) -> Indexes:
    """Zeroes that the kernel may page out."""
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, np.int64, "w+", shape=size))


def _group(task: tuple[Job, Sequence[Part], list[str], int, int]) -> list[Part]:
    """Write each part's candidates with their groups. Returns the parts that have any."""
    job, parts, pair_files, workers, memory = task
    forest = _on_disk(parts[-1].first + parts[-1].rows)
    for name in pair_files:
        for batch in job.scratch.batches(name):
            survivors.join(forest, batch["pairs"].to_numpy().reshape(-1, 2))
    survivors.flatten(forest)

    def members() -> Iterator[tuple[Part, Indexes, Indexes]]:
        for part in parts:
            roots = forest[part.first : part.first + part.rows]
            if len(rows := np.flatnonzero(roots)):
                yield part, rows, roots[rows] - 1

    weights = _on_disk(len(forest))
    for part, rows, roots in members():
        lengths = pa.Table.from_batches(job.scratch.batches(part.keys_file, ["words"]))["words"]
        np.add.at(weights, roots, 8 * (lengths.to_numpy()[rows] + _WORDS_A_DOCUMENT))
    ends = np.cumsum(weights, out=weights)
    most = min(memory // 4, ends[-1] // (2 * workers)) + 1
    for part, rows, roots in members():
        candidates = pa.table({"row": rows, "group": ends[roots] // most})
        job.scratch.write_table(f"{part.name}.candidates", candidates)
    return [part for part, _, _ in members()]


def _texts(job: Job, part: Part, rows: Indexes) -> Iterator[pa.Table]:
    """The id and text of some of a part's rows, in order."""
    columns, first = ["doc_id", "text"], 0
    if part.shard:
        for first, table in job.shard_files.read(part.shard, columns, rows):
            yield table.take(rows[(rows >= first) & (rows < first + len(table))] - first)
    else:
        for batch in job.scratch.batches(part.rows_file, columns):
            yield pa.table(batch).take(rows[(rows >= first) & (rows < first + len(batch))] - first)
            first += len(batch)


def _gather(task: tuple[Job, Part]) -> Iterator[pa.Table]:
    """The candidates' shingle sets and keys, partitioned by group."""
    job, part = task
    candidates = job.scratch.table(f"{part.name}.candidates")
    rows, bands = candidates["row"].to_numpy(), map(band_column, range(job.recipe.banding[0]))
    keys = pa.Table.from_batches(job.scratch.batches(part.keys_file, ["words", *bands])).take(rows)
    keys = keys.append_column("uid", [rows + part.first]).append_column(
        PARTITION, candidates["group"]
    )
    keys = keys.append_column("pinned", [np.full(len(rows), part.pinned)])
    done = 0
    for table in filter(len, _texts(job, part, rows)):
        texts = Texts.of_arrow(table["text"].combine_chunks())
        sets = survivors.shingle_sets(shingles(words(texts)))
        found = keys.slice(done, len(table)).append_column("doc_id", table["doc_id"])
        yield found.append_column("set", pa.LargeListArray.from_arrays(sets.offsets, sets.hashes))
        done += len(table)


def _decide(task: tuple[Job, Partition]) -> tuple[str, int]:
    """Decide one group. Its shingles wait in a file, since one component may outgrow memory."""
    job, group = task
    tables, lengths = [], []
    with tempfile.TemporaryFile() as file:
        for batch in group.batches():
            file.write(batch["set"].flatten().to_numpy())
            lengths.append(batch["set"].value_lengths().to_numpy())
            tables.append(batch.drop_columns("set").take(np.arange(len(batch))))  # A copy.
        file.flush()
        hashes = np.asarray(np.memmap(file, np.uint64, "r+"))
    table, offsets = pa.Table.from_batches(tables), offsets_of(np.concatenate(lengths))
    rank = [("pinned", "descending"), ("words", "descending"), ("doc_id", "ascending")]
    order = pc.sort_indices(table, rank).to_numpy().astype(np.int64)
    keys = np.empty((len(order), job.recipe.banding[0]), np.uint64)
    for band in range(keys.shape[1]):
        keys[:, band] = table[band_column(band)].to_numpy()[order]
    uids, pinned = table["uid"].to_numpy()[order], table["pinned"].to_numpy()[order]
    ranges = np.column_stack([offsets[order], offsets[order + 1]])
    del table, tables
    found = survivors.survivors(
        hashes, ranges, keys, pinned, job.recipe.threshold, job.recipe.bucket_cap
    )
    lost = found.matches >= 0
    matches = [uids[lost], uids[found.matches[lost]], found.similarities[lost]]
    job.scratch.write_table(f"matches-{group.number}", pa.table(matches, schema=MATCHES))
    return f"matches-{group.number}", found.full_buckets


def near_duplicates(executor: Executor, job: Job, parts: Sequence[Part]) -> tuple[list[str], int]:
    """The scratch files of MATCHES, and the number of buckets in which the cap hid a member."""
    memory, bands = executor.execution.task_memory, job.recipe.banding[0]
    records = parts[-1].first + parts[-1].rows
    fitting = math.ceil(_SORT_COPIES * _BYTES_A_KEY * bands * records / memory)
    partitions = max(fitting, executor.workers)
    tasks = [(job, group, partitions) for group in key_groups(parts, executor.workers)]
    buckets = executor.shuffle("shuffle band keys", _band_keys, tasks, job.scratch)
    first_new = sum(part.rows for part in parts if part.pinned)
    pairs = executor.map("find candidates", _find_pairs, [(each, first_new) for each in buckets])
    grouping = (job, parts, pairs, executor.workers, memory)
    [holders] = executor.map("group candidates", _group, [grouping])
    groups = executor.shuffle("gather shingles", _gather, [(job, p) for p in holders], job.scratch)
    decided = executor.map("verify", _decide, [(job, group) for group in groups])
    return [name for name, _ in decided], sum(full for _, full in decided)
