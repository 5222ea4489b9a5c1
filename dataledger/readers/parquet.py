"""Parquet: a block is a run of row groups, or a slice of one large group."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from dataledger.errors import InputError
from dataledger.readers.source import (
    BLOCK_BYTES,
    BLOCK_RECORDS,
    Block,
    Fault,
    Options,
    Record,
    Source,
)

_BATCH_BYTES = 1 << 20
_UNHELD = (ValueError, OverflowError, KeyError, pa.ArrowException)


@contextmanager
def opened(source: Source) -> Iterator[pq.ParquetFile]:
    with source.binary() as stream:
        file = io.BytesIO(stream.read()) if source.compression else stream
        try:
            parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=_BATCH_BYTES)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"it is not a whole Parquet file ({error})") from None
        yield parquet


def _value(scalar: pa.Scalar) -> object:
    """What Python cannot hold, such as nanoseconds or the year 20000, is kept as its text."""
    with suppress(*_UNHELD):
        return scalar.as_py()
    if isinstance(scalar, pa.StructScalar):
        return {field.name: _value(scalar[place]) for place, field in enumerate(scalar.type)}
    if isinstance(scalar, pa.ListScalar):
        return [_value(inner) for inner in scalar.values]
    if isinstance(scalar, pa.DictionaryScalar | pa.ExtensionScalar):
        return _value(scalar.value)
    if isinstance(scalar, pa.BinaryScalar):
        return scalar.as_buffer().to_pybytes()
    with suppress(*_UNHELD):
        return scalar.cast(pa.string()).as_py()
    return scalar.value


def _values(column: pa.Array) -> list[object]:
    try:
        return list(column.to_pylist())
    except _UNHELD:
        return [_value(scalar) for scalar in column]


def rows_of(batch: pa.RecordBatch) -> Iterator[Record]:
    names = batch.schema.names
    for row in zip(*map(_values, batch.columns), strict=True):
        yield dict(zip(names, row, strict=True))


def _ranges(parquet: pq.ParquetFile) -> Iterator[tuple[list[int], int, range, int]]:
    """Each block's row groups, their first row, the rows it wants of them, and a batch size."""
    held: list[int] = []
    first = rows = size = 0
    for index in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(index)
        held, rows, size = [*held, index], rows + group.num_rows, size + group.total_byte_size
        if size >= BLOCK_BYTES / 2 or rows >= BLOCK_RECORDS or index + 1 == parquet.num_row_groups:
            # Each slice decodes the group from its start, so a group is cut in eight at most.
            slices = min(8, max(1, size // BLOCK_BYTES, rows // BLOCK_RECORDS))
            batch = min(1024, 1 + rows * _BATCH_BYTES // (size + 1))
            for part in range(slices):
                yield held, first, range(rows * part // slices, rows * (part + 1) // slices), batch
            held, first, rows, size = [], first + rows, 0, 0


def _read(
    parquet: pq.ParquetFile, groups: list[int], first: int, wanted: range, batch_rows: int
) -> Iterator[Record | Fault]:
    at = 0
    try:
        for batch in parquet.iter_batches(batch_rows, groups, use_threads=False):
            start, stop = max(wanted.start - at, 0), min(wanted.stop - at, len(batch))
            if start < stop:
                yield from rows_of(batch.slice(start, stop - start))
            if (at := at + len(batch)) >= wanted.stop:
                return
    except (OSError, pa.ArrowException) as error:
        for row in range(max(at, wanted.start), wanted.stop):
            yield Fault(f"row {first + row + 1}: the Parquet data is damaged ({error})")


def block_count(source: Source, options: Options) -> int:
    with opened(source) as parquet:
        return sum(1 for _ in _ranges(parquet))


def blocks(source: Source, options: Options) -> Iterator[Block]:
    with opened(source) as parquet:
        for found in _ranges(parquet):
            yield partial(_read, parquet, *found)
