"""A shuffle's files. Each map task writes one, with its rows in batches by partition.

So each row is written once, and read once by the task that gets its partition.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dataledger.storage.folder import Folder

T = TypeVar("T")
PARTITION = "partition"
"""The column of a map task's rows that says where each goes. It is not written."""
WEIGHT = "weight"
"""An optional column, which is summed for each partition and not written."""
_BUFFER_BYTES = 16 << 20
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def partition_of(hashes: NDArray[np.uint64], partitions: int) -> NDArray[np.int64]:
    return ((hashes * _MIXER >> np.uint64(32)) * np.uint64(partitions) >> np.uint64(32)).view(
        np.int64
    )


def joined(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Consecutive tables joined until they hold `size` bytes."""
    held: list[pa.Table] = []
    total = 0
    for table in tables:
        held.append(table)
        if (total := total + table.nbytes) >= size:
            yield pa.concat_tables(held)
            held, total = [], 0
    if held:
        yield pa.concat_tables(held)


@dataclass
class Partition:
    """The rows that share a partition: their batches in each map task's file."""

    folder: Folder
    number: int
    batches_by_file: dict[str, list[int]] = field(default_factory=dict)
    weight: int = 0

    def batches(self) -> Iterator[pa.RecordBatch]:
        """In the order of the map tasks, and of each one's rows."""
        for name, numbers in self.batches_by_file.items():
            yield from self.folder.batches(name, only=numbers)

    def table(self) -> pa.Table:
        return pa.Table.from_batches(self.batches())


@dataclass
class FileIndex:
    """Each partition's batches in one file, and its weight there."""

    batches: dict[int, list[int]] = field(default_factory=dict)
    weights: Counter[int] = field(default_factory=Counter)


def _by_partition(rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    partitions = rows[PARTITION].to_numpy()
    first, last = int(partitions.min()), int(partitions.max())
    rows = rows.drop_columns(PARTITION)
    if first < last:  # NumPy sorts a narrow type by radix.
        narrow = (partitions - first).astype(np.min_scalar_type(last - first))
        rows = rows.take(np.argsort(narrow, kind="stable"))
    sizes = np.bincount(partitions - first)
    ends = np.cumsum(sizes)
    for place in np.flatnonzero(sizes).tolist():
        yield first + place, rows.slice(ends[place] - sizes[place], sizes[place]).combine_chunks()


def write_file(task: tuple[Callable[[T], Iterable[pa.Table]], T, Folder, str]) -> FileIndex:
    produce, argument, folder, name = task
    index, numbers = FileIndex(), itertools.count()
    with ExitStack() as stack:
        for buffered in joined(filter(len, produce(argument)), _BUFFER_BYTES):
            for partition, rows in _by_partition(buffered):
                if WEIGHT in rows.schema.names:
                    index.weights[partition] += int(rows[WEIGHT].to_numpy().sum())
                    rows = rows.drop_columns(WEIGHT)
                if not index.batches:
                    writer = stack.enter_context(folder.writer(name, rows.schema))
                for batch in rows.to_batches():
                    writer.write_batch(batch)
                    index.batches.setdefault(partition, []).append(next(numbers))
    return index


def partitions_of(folder: Folder, indexes: dict[str, FileIndex]) -> list[Partition]:
    """Those that got rows, in order."""
    found: dict[int, Partition] = {}
    for name, index in indexes.items():
        for number, batches in index.batches.items():
            partition = found.setdefault(number, Partition(folder, number))
            partition.batches_by_file[name] = batches
            partition.weight += index.weights[number]
    return [found[number] for number in sorted(found)]
