"""Token files that are tables, with a list of ids in each row: Parquet, Arrow and JSON lines."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dataledger.errors import InputError
from dataledger.readers import arrow, json_records, parquet
from dataledger.readers.delimited import key
from dataledger.readers.fields import TEXT_NAMES
from dataledger.readers.source import Fault, Options, Source
from dataledger.readers.tokens.piece import Piece

_ID_NAMES = ("input_ids", "token_ids", "tokens")
_LONGEST_FIRST_LINE = 64 << 20
_BATCH_ROWS = 256


def _holds_ids(kind: pa.DataType) -> bool:
    is_list = pa.types.is_nested(kind) and hasattr(kind, "value_type")
    return bool(is_list and pa.types.is_integer(kind.value_type))


def _columns(source: Source) -> dict[str, bool]:
    """Whether each of the first row's fields is a list of whole numbers."""
    if source.format == "jsonl":
        with source.binary() as stream:
            line = stream.readline(_LONGEST_FIRST_LINE)
        record = json.loads(line) if line.lstrip(b"\xef\xbb\xbf ").startswith(b"{") else {}
        return {
            name: type(value) is list and bool(value) and all(type(n) is int for n in value)
            for name, value in record.items()
        }
    if source.format == "parquet":
        with parquet.opened(source) as file:
            schema = file.schema_arrow
    else:
        schema = next((batch.schema for batch in arrow.batches(source)), pa.schema([]))
    return {field.name: _holds_ids(field.type) for field in schema}


def column_of(source: Source, text_fields: tuple[str, ...]) -> str | None:
    """The column of ids, if the file has one that is named, or else has one and no text."""
    columns: dict[str, bool] = {}
    if source.format in ("parquet", "arrow", "jsonl"):
        with suppress(InputError, ValueError, RecursionError):  # Its own reader names the fault.
            columns = _columns(source)
    spelled = {key(name): name for name in columns}
    if len(text_fields) > 1 or (not text_fields and spelled.keys() & set(TEXT_NAMES)):
        return None
    wanted = (spelled.get(key(name)) for name in text_fields or _ID_NAMES)
    return next((name for name in wanted if name and columns[name]), None)


def _lists(source: Source, column: str) -> Iterator[pa.Array]:
    if source.format == "parquet":
        with parquet.opened(source) as file:
            for batch in file.iter_batches(_BATCH_ROWS, columns=[column], use_threads=False):
                yield batch[column]
    elif source.format == "arrow":
        yield from (batch[column] for batch in arrow.batches(source))
    else:
        for block in json_records.blocks(replace(source, layout=None), Options()):
            rows = []
            for record in block():
                if isinstance(record, Fault):
                    raise InputError(str(record))
                rows.append(record[column])
            yield pa.array(rows, pa.large_list(pa.int64()))


def pieces(source: Source, column: str, ends_with_row: bool) -> Iterator[Piece]:
    try:
        for lists in _lists(source, column):
            if (ids := pc.list_flatten(lists)).null_count:
                raise InputError(f"a list in {column} has a null among its ids")
            lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
            starts = (np.cumsum(lengths) - lengths)[lengths > 0].astype(np.int64)
            yield Piece(ids.to_numpy(), starts if ends_with_row else starts[:0])
    except (KeyError, OverflowError, OSError, pa.ArrowException) as error:
        raise InputError(f"its {column} cannot be read as lists of ids ({error})") from None
