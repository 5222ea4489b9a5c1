"""A revision's id and its content digest.

Each is a SHA-256 over a header and then some lines in order. The lines are shuffled by range and
sorted in partitions, and one task streams those through the hash.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, Partition, range_of
from dataledger.model.manifest import Shard
from dataledger.staging.parts import Job, Part
from dataledger.staging.verdicts import judged_keys
from dataledger.storage.files import canonical
from dataledger.storage.folder import Folder
from dataledger.store.shards import ShardFiles, conformed, id_hashes
from dataledger.text.kernel import Hashes

_STAGE = "identify"
_BYTES_A_LINE = 200
_HASHED_ROWS = 1 << 14
_RECORDS = pa.schema(
    {
        **dict.fromkeys(("doc_id", "source_id", "details", "split", "reason"), pa.string()),
        **dict.fromkeys(("kept_doc_id", "kept_source_id"), pa.string()),
        "similarity": pa.float64(),
        "inherited": pa.bool_(),
    }
)


class Records(NamedTuple):
    """What a task reads: `rows` records, with those columns of _RECORDS that they have."""

    read: Callable[[], Iterable[pa.Table]]
    rows: int


class Identity(NamedTuple):
    revision: str
    content_digest: str


def records_of(job: Job, parts: Iterable[Part]) -> list[Records]:
    return [Records(partial(judged_keys, job, part), part.rows) for part in parts]


def _inherited(shard_files: ShardFiles, shard: Shard) -> Iterator[pa.Table]:
    for _, table in shard_files.read(shard, ["doc_id", "split"]):
        yield table.append_column("inherited", pa.repeat(True, len(table)))


def inherited_records(shard_files: ShardFiles, shards: Iterable[Shard]) -> list[Records]:
    """Of shards that a revision takes over as they are."""
    return [Records(partial(_inherited, shard_files, shard), shard.rows) for shard in shards]


def _row_hashes(rows: pa.Table) -> tuple[pa.Array, Hashes]:
    """Free text goes in with its length, so that no row is ambiguous."""
    similarity = pc.floor(pc.multiply(rows["similarity"], 1e12)).cast(pa.int64())
    fields = [
        rows["doc_id"],
        pc.binary_length(rows["source_id"]).cast(pa.string()),
        rows["source_id"],
        rows["details"],
        pc.coalesce(rows["reason"], rows["split"]),
        rows["kept_doc_id"],
        similarity.cast(pa.string()),
        rows["kept_source_id"],
    ]
    spelled = pc.binary_join_element_wise(*fields, " ", null_handling="replace").cast(pa.binary())
    hashes = b"".join([hashlib.sha256(row).digest() for row in spelled.to_pylist()])
    lines = pa.Array.from_buffers(pa.binary(32), len(rows), [None, pa.py_buffer(hashes)])
    return lines.cast(pa.binary()), np.frombuffer(hashes, ">u8")[::4].astype(np.uint64)


def _contents(rows: pa.Table) -> tuple[pa.Array, Hashes]:
    lines = pc.binary_join_element_wise(rows["doc_id"], " ", rows["split"], "\n", "")
    return lines.cast(pa.binary()), id_hashes(rows["doc_id"])


def _lines(records: Records, ranges: int) -> Iterator[pa.Table]:
    """The hash of each new row goes to the first `ranges`, and each kept text to the next."""
    for table in records.read():
        for start in range(0, len(table), _HASHED_ROWS):
            rows = conformed(table.slice(start, _HASHED_ROWS), _RECORDS)
            new, kept = rows.filter(pc.invert(rows["inherited"])), rows["reason"].is_null()
            made = (_row_hashes(new), _contents(rows.select(["doc_id", "split"]).filter(kept)))
            for number, (lines, leading) in enumerate(made):
                partition = range_of(leading, ranges) + number * ranges
                yield pa.table({"line": lines, "leading": leading, PARTITION: partition})


def _sort(partition: Partition) -> str:
    rows = partition.table()
    lines, leading = rows["line"].combine_chunks(), rows["leading"].to_numpy()
    order = np.argsort(leading)
    repeats = np.flatnonzero(np.diff(leading[order]) == 0)
    tied = np.union1d(repeats, repeats + 1)
    order[tied] = order[tied][pc.sort_indices(lines.take(order[tied])).to_numpy()]
    lines, name = lines.take(order), f"sorted-{partition.number}"
    partition.folder.write(name, memoryview(lines.buffers()[2])[: lines.total_values_length])
    return name


def _digest(header: object, files: list[tuple[Folder, str]]) -> str:
    digest = hashlib.sha256(canonical(header))
    for folder, name in files:
        with folder.open(name) as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
    return digest.hexdigest()


def identify(
    executor: Executor, scratch: Folder, header: object, records: Sequence[Records]
) -> Identity:
    """The id is over the `header` and every row that is not inherited, kept or removed."""
    ranges = executor.partitions(sum(each.rows for each in records) * _BYTES_A_LINE)
    tasks = [partial(_lines, each, ranges) for each in records]
    lines = executor.shuffle(_STAGE, tasks, scratch, 2 * ranges)
    files: tuple[list[tuple[Folder, str]], ...] = ([], [])
    for each, name in zip(
        lines,
        executor.map(_STAGE, [partial(_sort, each) for each in lines.partitions]),
        strict=True,
    ):
        files[each.number // ranges].append((each.folder, name))
    digests = executor.map(
        _STAGE, [partial(_digest, header, files[0]), partial(_digest, "contents", files[1])]
    )
    lines.clear()
    return Identity(*digests)
