"""Parquet: a block is a run of row groups, or a slice of one large group."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def _opened(source: Source) -> Iterator[pq.ParquetFile]:
    with source.binary() as stream:
        file = io.BytesIO(stream.read()) if source.compression else stream
        try:
            parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=_BATCH_BYTES)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"it is not a whole Parquet file ({error})") from None
        yield parquet


def rows_of(batch: pa.RecordBatch, first: int) -> Iterator[Record | Fault]:
    """A batch's records; a row that Python cannot hold is at fault alone."""
    try:
        yield from batch.to_pylist()
    except (ValueError, OverflowError) as error:
        if len(batch) == 1:
            yield Fault(f"row {first + 1}: a value cannot be read ({type(error).__name__})")
        else:
            for row in range(len(batch)):
                yield from rows_of(batch.slice(row, 1), first + row)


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
                yield from rows_of(batch.slice(start, stop - start), first + at + start)
            if (at := at + len(batch)) >= wanted.stop:
                return
    except (OSError, pa.ArrowException) as error:
        for row in range(max(at, wanted.start), wanted.stop):
            yield Fault(f"row {first + row + 1}: the Parquet data is damaged ({error})")


def block_count(source: Source, options: Options) -> int:
    with _opened(source) as parquet:
        return sum(1 for _ in _ranges(parquet))


def blocks(source: Source, options: Options) -> Iterator[Block]:
    with _opened(source) as parquet:
        for found in _ranges(parquet):
            yield partial(_read, parquet, *found)
