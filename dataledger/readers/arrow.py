"""Arrow, as a stream (which is how Hugging Face saves a dataset) or as a file."""

import io
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from dataledger.errors import InputError
from dataledger.readers.parquet import rows_of
from dataledger.readers.source import BLOCK_BYTES, BLOCK_RECORDS, Block, Options, Record, Source

_SLICE_ROWS = 256


def _batches(source: Source) -> Iterator[pa.RecordBatch]:
    with source.binary() as stream:
        try:
            if stream.peek(6).startswith(b"ARROW1"):
                file = pa.ipc.open_file(io.BytesIO(stream.read()) if source.compression else stream)
                yield from map(file.get_batch, range(file.num_record_batches))
            else:
                yield from pa.ipc.open_stream(stream)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"it is not a whole Arrow file ({error})") from None


def _records(batches: list[pa.RecordBatch]) -> Iterator[Record]:
    for batch in batches:
        yield from rows_of(batch)


def blocks(source: Source, options: Options) -> Iterator[Block]:
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in _batches(source):
        for piece in (batch.slice(at, _SLICE_ROWS) for at in range(0, len(batch), _SLICE_ROWS)):
            held, rows, size = [*held, piece], rows + len(piece), size + piece.nbytes
            if size >= BLOCK_BYTES or rows >= BLOCK_RECORDS:
                yield partial(_records, held)
                held, rows, size = [], 0, 0
    yield partial(_records, held)
