"""A shuffle's files. Each writer makes one: its rows in batches by bucket, then each bucket's list.

A bucket is one partition or, where those are too many to write at once, a range of them that is
shuffled again. So a row is written and read once a level, and there are few levels.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dataledger.storage.folder import Folder

T = TypeVar("T")
PARTITION = "partition"
"""The column of a map task's rows that says where each goes. Readers do not get it."""
WEIGHT = "weight"
"""An optional column, which is summed for each partition. Readers do not get it."""
FAN_OUT = 256
"""The most buckets of one writer. With more, its batches would be too small to read well."""
_BUFFER_BYTES = 16 << 20
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def range_of(keys: NDArray[np.uint64], partitions: int) -> NDArray[np.int64]:
    """The partition of each key, such that partitions in order have the keys in order."""
    places = keys >> np.uint64(32)
    places *= np.uint64(partitions)
    places >>= np.uint64(32)
    return places.view(np.int64)


def partition_of(values: NDArray[np.integer], partitions: int) -> NDArray[np.int64]:
    """The partition of each value, however unevenly the values are spread."""
    return range_of(values.astype(np.uint64, copy=False) * _MIXER, partitions)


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


class Piece(NamedTuple):
    """One bucket of one file. Its list of `batches`, a start and a size each, is at `listed_at`."""

    file: str
    listed_at: int
    batches: int
    rows: int
    bytes: int
    weight: int


@dataclass(frozen=True)
class Partition:
    """The rows that share a partition. `schema` is serialized."""

    folder: Folder
    number: int
    schema: bytes
    pieces: tuple[Piece, ...]

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    @property
    def bytes(self) -> int:
        return sum(piece.bytes for piece in self.pieces)

    @property
    def weight(self) -> int:
        return sum(piece.weight for piece in self.pieces)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """In the order of the map tasks, and of each one's rows."""
        schema = pa.ipc.read_schema(pa.py_buffer(self.schema))
        for piece in self.pieces:
            with self.folder.open(piece.file) as file:
                listed = np.frombuffer(file.read_at(16 * piece.batches, piece.listed_at), "<i8")
                for start, size in listed.reshape(-1, 2).tolist():
                    yield pa.ipc.read_record_batch(pa.py_buffer(file.read_at(size, start)), schema)

    def table(self) -> pa.Table:
        return pa.Table.from_batches(self.batches())

    def tables(self, size: int) -> Iterator[pa.Table]:
        """Its rows, about `size` bytes at a time: one key may have more than a task can hold."""
        return joined(map(pa.table, self.batches()), size)


@dataclass(frozen=True)
class Shuffled(Generic[T]):
    """The partitions that got rows, in order, and what the map tasks gave beside rows."""

    folder: Folder
    partitions: list[Partition]
    notes: list[T]

    def __iter__(self) -> Iterator[Partition]:
        return iter(self.partitions)

    def by_number(self) -> dict[int, Partition]:
        return {partition.number: partition for partition in self.partitions}

    def clear(self) -> None:
        self.folder.clear()


@dataclass(frozen=True)
class Writer:
    """Writes what some map tasks yield, into buckets of `span` partitions each."""

    tasks: Sequence[Callable[[], Iterable[object]]]
    folder: Folder
    file: str
    span: int


@dataclass
class WrittenFile:
    schema: bytes = b""
    pieces: dict[int, Piece] = field(default_factory=dict)
    notes: list[object] = field(default_factory=list)


def _by_bucket(rows: pa.Table, span: int) -> Iterator[tuple[int, pa.Table]]:
    buckets = rows[PARTITION].to_numpy()
    buckets, rows = (buckets // span, rows) if span > 1 else (buckets, rows.drop_columns(PARTITION))
    first, last = int(buckets.min()), int(buckets.max())
    narrow = (buckets - first).astype(np.min_scalar_type(last - first))  # Sorted by radix.
    rows = rows.combine_chunks()
    if first < last:
        rows = rows.take(np.argsort(narrow, kind="stable"))
    sizes = np.bincount(narrow)
    ends = np.cumsum(sizes)
    for place in np.flatnonzero(sizes).tolist():
        yield first + place, rows.slice(ends[place] - sizes[place], sizes[place])


def _produced(writer: Writer, notes: list[object]) -> Iterator[pa.Table]:
    for task in writer.tasks:
        for found in task():
            if not isinstance(found, pa.Table):
                notes.append(found)
            elif len(found):
                yield found


def write_file(writer: Writer) -> WrittenFile:
    written = WrittenFile()
    batches = defaultdict[int, list[tuple[int, int, int, int]]](list)
    with writer.folder.draft() as path:
        with pa.OSFile(str(path), "wb") as file:
            for buffered in joined(_produced(writer, written.notes), _BUFFER_BYTES):
                for bucket, rows in _by_bucket(buffered, writer.span):
                    weight = 0
                    if writer.span == 1 and WEIGHT in rows.schema.names:
                        weight, rows = int(rows[WEIGHT].to_numpy().sum()), rows.drop_columns(WEIGHT)
                    written.schema = written.schema or rows.schema.serialize().to_pybytes()
                    for batch in rows.to_batches():
                        start, size = file.tell(), file.write(batch.serialize())
                        batches[bucket].append((start, size, len(batch), weight))
                        weight = 0
            for bucket, listed in batches.items():
                facts = np.array(listed, "<i8")
                _, size, count, weight = facts.sum(axis=0).tolist()
                piece = Piece(writer.file, file.tell(), len(listed), count, size, weight)
                written.pieces[bucket] = piece
                file.write(facts[:, :2].tobytes())
        if batches:
            writer.folder.place(path, writer.file)
    return written


def buckets_of(folder: Folder, files: Sequence[WrittenFile]) -> list[Partition]:
    """Those that got rows, in order."""
    pieces = defaultdict[int, list[Piece]](list)
    for file in files:
        for bucket, piece in file.pieces.items():
            pieces[bucket].append(piece)
    schema = next((file.schema for file in files if file.schema), b"")
    return [Partition(folder, number, schema, tuple(pieces[number])) for number in sorted(pieces)]


def passed_on(bucket: Partition) -> Iterator[pa.Table]:
    """The map task of a later level."""
    return map(pa.table, bucket.batches())
