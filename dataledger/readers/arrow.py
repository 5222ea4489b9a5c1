"""Arrow, as a stream (which is how Hugging Face saves a dataset) or as a file."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from dataledger.errors import InputError
from dataledger.readers.parquet import rows_of
from dataledger.readers.source import BLOCK_BYTES, BLOCK_RECORDS, Block, Options, Record, Source

_SLICE_ROWS = 256


def batches(source: Source) -> Iterator[pa.RecordBatch]:
    with source.binary() as stream:
        try:
            if stream.peek(6).startswith(b"ARROW1"):
                file = pa.ipc.open_file(io.BytesIO(stream.read()) if source.compression else stream)
                yield from map(file.get_batch, range(file.num_record_batches))
            else:
                yield from pa.ipc.open_stream(stream)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"it is not a whole Arrow file ({error})") from None


@dataclass(frozen=True)
class _Block:
    batches: list[pa.RecordBatch]

    def __call__(self) -> Iterator[Record]:
        for batch in self.batches:
            yield from rows_of(batch)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickled as it is, each slice would take its whole batch along."""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(
            sink, self.batches[0].schema if self.batches else pa.schema([])
        ) as out:
            for batch in self.batches:
                out.write_batch(batch)
        return _unpickled, (sink.getvalue(),)


def _unpickled(stream: pa.Buffer) -> _Block:
    return _Block(list(pa.ipc.open_stream(stream)))


def blocks(source: Source, options: Options) -> Iterator[Block]:
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches(source):
        for piece in (batch.slice(at, _SLICE_ROWS) for at in range(0, len(batch), _SLICE_ROWS)):
            held, rows, size = [*held, piece], rows + len(piece), size + piece.nbytes
            if size >= BLOCK_BYTES or rows >= BLOCK_RECORDS:
                yield _Block(held)
                held, rows, size = [], 0, 0
    yield _Block(held)
