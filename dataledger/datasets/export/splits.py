"""Write one split through the engine's shuffle: partition by a key, and sort each partition."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from dataledger.datasets.counting import ShardCounter
from dataledger.datasets.export import formats
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, WEIGHT, Partition
from dataledger.model.manifest import Shard
from dataledger.text.batch import offsets_of
from dataledger.text.kernel import Floats, Indexes

_PARTITION_BYTES = 32 << 20


@dataclass(frozen=True)
class ExportJob:
    """What the tasks share. `dtype` is the type of a token id, or None to export text.

    `ending` follows each document's ids. With no `seed`, the documents keep their order.
    """

    counter: ShardCounter
    format: str
    out: Path
    dtype: str | None
    ending: list[int]
    seed: int | None


def _shuffled(rows: pa.Table, seed: int) -> Floats:
    """A key from 0 to 1 for each document, which depends on nothing but it and the seed."""
    ids = zip(rows["doc_id"].to_pylist(), rows["source_id"].to_pylist(), strict=True)
    hashes = np.array([xxh3_64_intdigest((a + b).encode(), seed) for a, b in ids], np.uint64)
    return (hashes >> 11) / 2.0**53


def _encoded(job: ExportJob, rows: pa.Table) -> pa.Array:
    found = job.counter.tokenizer.ids(rows["text"].to_pylist())
    ending = np.array(job.ending, np.uint32)
    flat = np.concatenate([piece for each in found for piece in (each, ending)])
    offsets = offsets_of([len(each) + len(ending) for each in found])
    return pa.LargeListArray.from_arrays(offsets, flat.astype(job.dtype))


def _keyed(task: tuple[ExportJob, Shard, int, int, int]) -> Iterator[pa.Table]:
    """The rows of a shard, which starts at row `before` of `total`. A row weighs its tokens."""
    job, shard, before, total, partitions = task
    for first, rows in job.counter.shard_files.read(shard, formats.COLUMNS):
        places = (before + first + np.arange(len(rows))) / total
        keys = places if job.seed is None else _shuffled(rows, job.seed)
        if job.dtype:
            ids = _encoded(job, rows)
            rows = pa.table({"ids": ids, WEIGHT: ids.value_lengths()})
        partition = np.minimum(keys * partitions, partitions - 1).astype(np.int64)
        yield rows.append_column("key", [keys]).append_column(PARTITION, [partition])


def _write_partition(task: tuple[ExportJob, Partition, str, int]) -> Indexes:
    """Write a file of documents, or tokens from place `start` of one. Returns their lengths."""
    job, partition, name, start = task
    rows = partition.table().sort_by("key")
    if not job.dtype:
        formats.write_documents(job.out / name, rows)
        return np.empty(0, np.int64)
    ids = rows["ids"].combine_chunks()
    with (job.out / name).open("r+b") as file:
        file.seek(start * np.dtype(job.dtype).itemsize)
        file.write(ids.flatten().to_numpy())
    return np.asarray(ids.value_lengths())


def write_split(
    executor: Executor, job: ExportJob, split: str, shards: list[Shard]
) -> tuple[list[str], int]:
    """Returns the names of the files, and the token ids written."""
    count = math.ceil(sum(shard.text_bytes for shard in shards) / _PARTITION_BYTES)
    starts = offsets_of([shard.rows for shard in shards]).tolist()
    tasks = [(job, shard, starts[i], starts[-1], count) for i, shard in enumerate(shards)]
    partitions = executor.shuffle(f"read {split}", _keyed, tasks, job.counter.scratch)
    offsets = offsets_of([partition.weight for partition in partitions]).tolist()
    names = [
        f"{split}-{n:05d}-of-{len(partitions):05d}.{job.format}" for n in range(len(partitions))
    ]
    if job.dtype:
        stem = "val" if (split, job.format) == ("validation", "bin") else split
        names = [f"{stem}.bin"] * len(partitions)
        (job.out / names[0]).touch()
    writes = [(job, each, names[n], offsets[n]) for n, each in enumerate(partitions)]
    lengths = executor.map(f"write {split}", _write_partition, writes)
    if job.dtype and job.format == "megatron":
        names.append(f"{split}.idx")
        formats.write_megatron_index(job.out / names[-1], np.concatenate(lengths), job.dtype)
    return list(dict.fromkeys(names)), offsets[-1]
