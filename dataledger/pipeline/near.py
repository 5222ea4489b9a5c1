"""Near duplicates, in tasks whose memory does not grow with the corpus.

Bucket tasks pair the documents that share a band key; the pairs join into components; the members'
shingle sets are gathered by group of components; and each group is decided by itself.
"""

import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.pipeline.executor import Executor, grouped
from dataledger.pipeline.parts import Job, Part, band_column, by_group, scatter
from dataledger.text import survivors
from dataledger.text.batch import Texts, offsets_of
from dataledger.text.kernel import Flags, Indexes
from dataledger.text.words import shingles, words

ELIGIBLE = "eligible.bits"
"""In scratch, a bit a record: set if it has words, passed the filters and is no exact copy."""
MATCHES = pa.schema([("uid", pa.int64()), ("kept", pa.int64()), ("similarity", pa.float64())])
_BYTES_A_KEY = 16
_SORT_COPIES = 3
_WORDS_A_DOCUMENT = 100
"""What a candidate's keys and bookkeeping weigh, in words of 8 bytes."""


@dataclass(frozen=True)
class _Buckets:
    """Some bands, and of their keys those that leave `remainder` when divided by `partitions`."""

    job: Job
    parts: Sequence[Part]
    bands: list[int]
    remainder: int
    partitions: int


def _eligible(bits: Any, part: Part) -> Flags:
    first, skip = divmod(part.first, 8)
    unpacked = np.unpackbits(bits[first : first + part.rows // 8 + 2])
    return unpacked[skip : skip + part.rows].astype(bool)


def _bucket_pairs(keys: Any, uids: Indexes, first_new: int) -> Indexes:
    """Each member of a bucket paired with its last, for the buckets that a new document is in."""
    ordered = np.sort(keys)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    shared = np.flatnonzero(pc.is_in(keys, pa.array(repeated)).to_numpy(zero_copy_only=False))
    bucket, last = repeated.searchsorted(keys[shared]), np.zeros(len(repeated), np.int64)
    np.maximum.at(last, bucket, uids[shared])
    members, lasts = uids[shared], last[bucket]
    wanted = (members != lasts) & (lasts >= first_new)
    return np.column_stack([members[wanted], lasts[wanted]])


def _find_pairs(task: _Buckets) -> str:
    scratch, columns = task.job.scratch, [band_column(band) for band in task.bands]
    bits = np.frombuffer(scratch.read(ELIGIBLE), np.uint8)
    held: dict[str, tuple[list[Any], list[Any]]] = {column: ([], []) for column in columns}
    for part in task.parts:
        table = pa.Table.from_batches(scratch.batches(part.keys_file, columns))
        rows = np.flatnonzero(_eligible(bits, part))
        uids = rows + part.first
        for column, (keys, owners) in held.items():
            found = table[column].to_numpy()[rows]
            mine = (found >> 32) % task.partitions == task.remainder if task.partitions > 1 else ...
            keys.append(found[mine])
            owners.append(uids[mine])
    first_new = sum(part.rows for part in task.parts if part.pinned)
    name = f"pairs-{task.bands[0]}-{task.remainder}"
    with scratch.writer(name, pa.schema([("pairs", pa.int64())])) as writer:
        for column in columns:
            all_keys, all_uids = map(np.concatenate, held.pop(column))
            writer.write_table(
                pa.table({"pairs": _bucket_pairs(all_keys, all_uids, first_new).ravel()})
            )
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

    def members() -> Iterator[tuple[Part, Any, Any]]:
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
        for first, table in job.shelf.read(part.shard, columns, rows):
            yield table.take(rows[(rows >= first) & (rows < first + len(table))] - first)
    else:
        for batch in job.scratch.batches(part.rows_file, columns):
            yield pa.table(batch).take(rows[(rows >= first) & (rows < first + len(batch))] - first)
            first += len(batch)


def _gather(task: tuple[Job, Part]) -> dict[int, list[int]]:
    """Write the candidates' shingle sets and keys. Returns the batches that each group has."""
    job, part = task
    candidates = job.scratch.table(f"{part.name}.candidates")
    rows, bands = candidates["row"].to_numpy(), map(band_column, range(job.recipe.banding[0]))
    keys = pa.Table.from_batches(job.scratch.batches(part.keys_file, ["words", *bands])).take(rows)
    keys = keys.append_column("uid", [rows + part.first]).append_column(
        "group", candidates["group"]
    )
    keys = keys.append_column("pinned", [np.full(len(rows), part.pinned)])

    def with_sets() -> Iterator[pa.Table]:
        done = 0
        for table in filter(len, _texts(job, part, rows)):
            sets = survivors.shingle_sets(
                shingles(words(Texts.of_arrow(table["text"].combine_chunks())))
            )
            lists = pa.LargeListArray.from_arrays(sets.offsets, sets.hashes)
            found = keys.slice(done, len(table)).append_column("doc_id", table["doc_id"])
            yield found.append_column("set", lists)
            done += len(table)

    return scatter(job.scratch, f"{part.name}.sets", with_sets())


def _decide(task: tuple[Job, int, dict[str, list[int]]]) -> tuple[str, int]:
    """Decide one group. Its shingles wait in a file, since one component may outgrow memory."""
    job, group, where = task
    tables, lengths = [], []
    with tempfile.TemporaryFile() as file:
        for name, numbers in where.items():
            for batch in job.scratch.batches(name, only=numbers):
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
    job.scratch.write_table(f"matches-{group}", pa.table(matches, schema=MATCHES))
    return f"matches-{group}", found.full_buckets


def near_duplicates(executor: Executor, job: Job, parts: Sequence[Part]) -> tuple[list[str], int]:
    """The scratch files of MATCHES, and the number of buckets in which the cap hid a member."""
    memory, bands = executor.execution.task_memory, job.recipe.banding[0]
    band_bytes = _BYTES_A_KEY * (parts[-1].first + parts[-1].rows)
    partitions = math.ceil(_SORT_COPIES * band_bytes / memory)
    together = max(1, min(memory // band_bytes - _SORT_COPIES, math.ceil(bands / executor.workers)))
    tasks = [
        _Buckets(job, parts, some, remainder, partitions)
        for some in grouped(range(bands), lambda _: 1, together)
        for remainder in range(partitions)
    ]
    pairs = executor.map("find candidates", _find_pairs, tasks)
    grouping = (job, parts, pairs, executor.workers, memory)
    [holders] = executor.map("group candidates", _group, [grouping])
    gathered = executor.map("gather shingles", _gather, [(job, part) for part in holders])
    groups = by_group(zip((f"{part.name}.sets" for part in holders), gathered, strict=True))
    decided = executor.map("verify", _decide, [(job, *group) for group in groups.items()])
    return [name for name, _ in decided], sum(full for _, full in decided)
