"""Write one split through the engine's shuffle: partition by a key, and sort each partition."""

import math
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, WEIGHT, Partition
from dataledger.export import formats
from dataledger.export.formats import MegatronIndex
from dataledger.model.manifest import Shard
from dataledger.staging.counting import ShardCounter
from dataledger.storage.folder import Folder
from dataledger.store.shards import conformed
from dataledger.store.tables import table_bytes
from dataledger.text.batch import offsets_of
from dataledger.text.kernel import Floats, Indexes

_PARTITION_BYTES = 32 << 20


INDEX = pa.schema(
    {
        "doc_id": pa.string(),
        "source_id": pa.string(),
        "part": pa.string(),
        "start": pa.int64(),
        "tokens": pa.int64(),
    }
)


class Even(NamedTuple):
    """Each row of a shard once. It starts at row `before` of `total`."""

    before: int
    total: int


class Drawn(NamedTuple):
    """Each `row` of a shard that is to be written, repeats too, and its `key`."""

    rows: Partition
    text_bytes: float


@dataclass(frozen=True)
class ExportJob:
    """What the tasks share. `dtype` is the type of a token id, or None to export text.

    `ending` follows each document's ids. With no `seed`, the documents keep their order.
    With a `context_length`, the ids are cut into sequences of that many.
    """

    counter: ShardCounter
    format: str
    out: Path
    dtype: str | None
    ending: list[int]
    seed: int | None
    context_length: int | None = None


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


def _places(
    job: ExportJob, shard: Shard, source: Even | Drawn
) -> Iterator[tuple[pa.Table, Indexes, Floats]]:
    """Some rows of a shard; those of them that are written, each once for each time; their keys."""
    if isinstance(source, Drawn):
        drawn = source.rows.table().sort_by([("row", "ascending"), ("key", "ascending")])
        wanted, keys = drawn["row"].to_numpy(), drawn["key"].to_numpy()
        for first, rows in job.counter.shard_files.read(shard, formats.COLUMNS, wanted):
            own = slice(*wanted.searchsorted([first, first + len(rows)]))
            for start in range(own.start, own.stop, len(rows)):
                some = slice(start, min(start + len(rows), own.stop))
                used, places = np.unique(wanted[some] - first, return_inverse=True)
                yield rows.take(used), places, keys[some]
        return
    for first, rows in job.counter.shard_files.read(shard, formats.COLUMNS):
        places = np.arange(len(rows))
        in_order = (source.before + first + places) / source.total
        yield rows, places, in_order if job.seed is None else _shuffled(rows, job.seed)


def _keyed(
    job: ExportJob, shard: Shard, source: Even | Drawn, partitions: int
) -> Iterator[pa.Table]:
    """A row weighs its tokens."""
    for rows, places, keys in _places(job, shard, source):
        if job.dtype:
            ids = _encoded(job, rows)
            names = rows.select(["doc_id", "source_id"] if job.context_length else [])
            rows = names.append_column("ids", ids).append_column(WEIGHT, ids.value_lengths())
        if shard.part:
            rows = rows.append_column("part", pa.repeat(shard.part, len(rows)))
        partition = np.minimum(keys * partitions, partitions - 1).astype(np.int64)
        yield rows.take(places).append_column("key", [keys]).append_column(PARTITION, [partition])


class _Stretch(NamedTuple):
    """A partition goes to the file `name`: for tokens, after so many of them and of documents."""

    partition: Partition
    name: str
    tokens: int
    documents: int


def _write_partition(job: ExportJob, stretch: _Stretch, megatron: MegatronIndex | None) -> None:
    partition, name, start, before = stretch
    rows = partition.table().sort_by("key")
    if not job.dtype:
        formats.write_documents(job.out / name, rows)
        return
    ids = rows["ids"].combine_chunks()
    with (job.out / name).open("r+b") as file:
        file.seek(start * np.dtype(job.dtype).itemsize)
        file.write(ids.flatten().to_numpy())
    lengths = np.asarray(ids.value_lengths())
    if job.context_length:
        places = rows.drop_columns("ids").append_column("start", [start + offsets_of(lengths)[:-1]])
        index = conformed(places.append_column("tokens", [lengths]), INDEX)
        partition.folder.write(f"index-{partition.number}", table_bytes(index))
    elif megatron:
        megatron.fill(before, start, lengths)


def _in_turn(tasks: Sequence[Callable[[], None]]) -> None:
    for task in tasks:
        task()


class WrittenSplit(NamedTuple):
    """`indexes` has the Parquet files of a packed split's INDEX; `starts`, their first tokens.

    Of its `ids`, the last `left_out` fill no sequence.
    """

    files: list[str]
    ids: int
    left_out: int
    indexes: list[tuple[Folder, str]]
    starts: list[int]


def write_split(
    executor: Executor,
    job: ExportJob,
    split: str,
    shards: list[Shard],
    drawn: list[Drawn] | None = None,
) -> WrittenSplit:
    """Every document once, unless a mixture's were `drawn` for each shard."""
    starts = offsets_of([shard.rows for shard in shards]).tolist()
    sources: Sequence[Even | Drawn] = drawn or [Even(before, starts[-1]) for before in starts[:-1]]
    size = sum(each.text_bytes for each in drawn or shards)
    count, folder = math.ceil(size / _PARTITION_BYTES) or 1, job.counter.scratch / uuid.uuid4().hex
    tasks = [
        partial(_keyed, job, shard, source, count)
        for shard, source in zip(shards, sources, strict=True)
    ]
    partitions = executor.shuffle(f"read {split}", tasks, folder, count).partitions
    offsets = offsets_of([partition.weight for partition in partitions]).tolist()
    names = formats.numbered_files(split, job.format, len(partitions))
    if job.dtype:
        stem = "val" if (split, job.format) == ("validation", "bin") else split
        names = [f"{stem}.bin"] * len(partitions)
        (job.out / names[0]).touch()
    documents, length = offsets_of([each.rows for each in partitions]).tolist(), job.context_length
    is_cut = length and job.format != "bin" and offsets[-1] > length
    left_out = offsets[-1] % length if length and is_cut else 0
    total, megatron = offsets[-1] - left_out, None
    if job.dtype and job.format == "megatron":
        lengths = formats.long_sequences(total, length) if length else None
        count = documents[-1] if lengths is None else len(lengths)
        (megatron := MegatronIndex(job.out / f"{split}.idx", count, job.dtype)).create()
        if lengths is not None:
            megatron.fill(0, 0, lengths)
    stretches = map(_Stretch, partitions, names, offsets, documents)
    writes = [partial(_write_partition, job, each, megatron) for each in stretches]
    # NFS can lose what two nodes write to one file, even at different places.
    is_shared = job.dtype and executor.execution.engine != "local"
    executor.map(f"write {split}", [partial(_in_turn, writes)] if is_shared else writes)
    if megatron:
        os.truncate(job.out / names[0], total * np.dtype(job.dtype).itemsize)
        names.append(megatron.path.name)
    elif job.dtype and length and job.format != "bin":
        names = _as_sequences(executor, job, split, job.out / names[0], total)
    index = [(each.folder, f"index-{each.number}") for each in partitions if length]
    starts = [min(offset, total) for offset in offsets]
    return WrittenSplit(list(dict.fromkeys(names)), offsets[-1], left_out, index, starts)


def _write_sequences(job: ExportJob, source: Path, start: int, count: int, name: str) -> None:
    kind = np.dtype(job.dtype)
    ids = np.fromfile(source, kind, count, offset=start * kind.itemsize)
    formats.write_sequences(job.out / name, ids, job.context_length or 1)


def _as_sequences(
    executor: Executor, job: ExportJob, split: str, source: Path, total: int
) -> list[str]:
    """A file of ids, into files of rows of `input_ids`."""
    length = job.context_length or 1
    step = length * math.ceil(_PARTITION_BYTES / 8 / length)
    starts = range(0, total, step)
    names = formats.numbered_files(split, job.format, len(starts))
    tasks = [
        partial(_write_sequences, job, source, start, min(step, total - start), name)
        for start, name in zip(starts, names, strict=True)
    ]
    executor.map(f"pack {split}", tasks)
    source.unlink()
    return names
