"""Exact copies: records are shuffled by their text's hash, and each partition keeps its firsts."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from dataledger.datasets.parts import Job, Part, key_groups, records_of
from dataledger.engine.executor import Executor
from dataledger.engine.shuffle import PARTITION, Partition, partition_of
from dataledger.text.kernel import Hashes

_BYTES_A_RECORD = 600
"""What a record's keys take while they are sorted."""
_RANK = [
    ("doc_id", "ascending"),
    ("inherited", "descending"),
    *((name, "ascending") for name in ("source_id", "details", "split", "uid")),
]


def _hashes(doc_ids: pa.ChunkedArray) -> Hashes:
    """The first 64 bits of each."""
    digits = doc_ids.combine_chunks().cast(pa.binary(32))
    text = digits.buffers()[1].to_pybytes()[32 * digits.offset :][: 32 * len(digits)]
    return np.frombuffer(bytes.fromhex(text.decode()), np.uint64)[::2]


def _passed(task: tuple[Job, list[Part], int]) -> Iterator[pa.Table]:
    job, parts, partitions = task
    for records in records_of(job, parts):
        rows = records.filter(records["reason"].is_null()).select([name for name, _ in _RANK])
        if len(rows):
            yield rows.append_column(PARTITION, [partition_of(_hashes(rows["doc_id"]), partitions)])


def _copies(partition: Partition) -> str:
    rows = partition.table()
    _, text_of, counts = np.unique(_hashes(rows["doc_id"]), return_inverse=True, return_counts=True)
    rows = rows.filter(counts[text_of] > 1).sort_by(_RANK)
    ids = rows["doc_id"].to_numpy()
    is_first = np.ones(len(rows), bool)
    is_first[1:] = ids[1:] != ids[:-1]
    originals = rows["uid"].filter(is_first).take(np.cumsum(is_first) - 1)
    copies = rows.select(["uid", "inherited"]).append_column("original", originals)
    partition.folder.write_table(name := f"copies-{partition.number}", copies.filter(~is_first))
    return name


def exact_copies(executor: Executor, job: Job, parts: Sequence[Part]) -> list[str]:
    """Scratch files of each copy's uid, with the first record of its text. A parent's is first."""
    records = sum(part.rows for part in parts)
    partitions = math.ceil(records * _BYTES_A_RECORD / executor.execution.task_memory)
    tasks = [(job, group, partitions) for group in key_groups(parts, executor.workers)]
    found = executor.shuffle("find exact copies", _passed, tasks, job.scratch)
    return executor.map("find exact copies", _copies, found)
