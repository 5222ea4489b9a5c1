"""Records that a program holds: a data frame, a Hugging Face dataset, or an iterable of dicts.

They are streamed to a temporary JSONL file, which is then read like any other.
"""

import hashlib
import itertools
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import msgspec
import pyarrow as pa

from dataledger.errors import InputError, UsageError
from dataledger.model.manifest import HasRef
from dataledger.readers.delimited import key
from dataledger.readers.fields import TEXT_NAMES
from dataledger.readers.formats import FORMATS
from dataledger.readers.parquet import rows_of
from dataledger.readers.source import Record, Source

_BATCH_ROWS = 1024
_NO_TABLE = (
    "Give paths, a polars, pandas or Arrow table, a Hugging Face dataset, or an iterable of dicts"
)


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_plain)


def _is_table(given: object) -> bool:
    return (
        hasattr(given, "__arrow_c_stream__")
        or hasattr(given, "collect_schema")
        or hasattr(given, "features")
    )


def _records(table: Any) -> Iterator[object]:
    """No library is imported to tell its tables: each is known by what it can do."""
    if hasattr(table, "collect_batches"):
        for frame in table.collect_batches():
            yield from _records(frame)
    elif hasattr(table, "iloc") and hasattr(
        table, "columns"
    ):  # Arrow refuses pandas' mixed columns.
        for first in range(0, len(table), _BATCH_ROWS):
            some = table.iloc[first : first + _BATCH_ROWS].astype(object)
            yield from some.where(some.notna(), None).to_dict("records")
    elif hasattr(table, "__arrow_c_stream__"):
        for batch in pa.RecordBatchReader.from_stream(table):
            for first in range(0, len(batch), _BATCH_ROWS):
                yield from rows_of(batch.slice(first, _BATCH_ROWS))
    else:
        yield from table


def _line(record: object, number: int) -> bytes:
    if not isinstance(record, Mapping):
        raise InputError(f"Record {number} is a {type(record).__name__}. {_NO_TABLE}.")
    own: Record = {str(name): value for name, value in record.items()}
    for name, value in own.items():
        if isinstance(value, bytes):
            try:
                own[name] = value.decode()
            except UnicodeDecodeError:
                if key(name) in TEXT_NAMES:
                    raise InputError(f"Record {number}: its text is not UTF-8.") from None
    try:
        return _ENCODER.encode(own) + b"\n"
    except (UnicodeError, TypeError, OverflowError):  # It refuses lone surrogates.
        return json.dumps(own, default=_plain, skipkeys=True).encode() + b"\n"


def _spooled(table: object, copies: ExitStack) -> Source:
    file = copies.enter_context(tempfile.NamedTemporaryFile(prefix="dataledger-"))  # noqa: SIM115
    digest = hashlib.sha256()
    for number, record in enumerate(_records(table), 1):
        file.write(line := _line(record, number))
        digest.update(line)
    file.flush()
    name = f"table-{digest.hexdigest()[:8]}"
    return Source(name, *FORMATS["jsonl"], None, file.tell(), copy=file.name)


def paths_and_tables(given: object, copies: ExitStack) -> list[str | Source]:
    """Each path or REF as text, and each table as a file that lasts until `copies` closes."""
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    if isinstance(given, HasRef):
        return [given.ref]
    if _is_table(given):
        return [_spooled(given, copies)]
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise UsageError(
            f"{_NO_TABLE}, not a {type(given).__name__}. Of several splits, choose one."
        )
    rest = iter(given)
    first = list(itertools.islice(rest, 1))
    if first and isinstance(first[0], Mapping):
        return [_spooled(itertools.chain(first, rest), copies)]
    return [
        found for each in itertools.chain(first, rest) for found in paths_and_tables(each, copies)
    ]
