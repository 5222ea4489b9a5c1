"""Read the records of registered files again, by their places.

A record's text must have the hash that it had, so no changed file is read as if it were the same.
"""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from dataledger.errors import InputError
from dataledger.model.user_files import Following, Move, UserFile
from dataledger.model.values import meta_json
from dataledger.readers import blocks, fields
from dataledger.readers.finding import FileGoneError, located
from dataledger.readers.source import Block, Fault, Options, Record, Source
from dataledger.readers.tokens.documents import IDS, check_ids
from dataledger.text.batch import Texts, offsets_of, string_array
from dataledger.text.tokens import Tokenizer

COLUMNS = pa.schema({"text": pa.string(), "meta": pa.string(), IDS: pa.large_list(pa.uint32())})
"""What is read again. Only a token file has ids, and they are asked for alone."""
NEEDS = ["input", "place", "doc_id"]
_RECORDS_A_BLOCK = 1 << 32


def place_of(block: int, record: int) -> int:
    """One number for a block of a file, and a record within that."""
    return block * _RECORDS_A_BLOCK + record


class _Cursor(NamedTuple):
    """A file's blocks from `number` on."""

    source: Source
    options: tuple[str, tuple[str, ...]]
    number: int
    blocks: Iterator[Block]


_cursors: deque[_Cursor] = deque(maxlen=4)
"""A stream can only be read from its start. Tasks come in its order, and take up a cursor."""
_taking = threading.Lock()


def _block(source: Source, options: Options, number: int) -> list[Record | Fault]:
    key = options.encoding, options.columns
    with _taking:
        usable = [c for c in _cursors if c[:2] == (source, key) and c.number <= number]
        if cursor := max(usable, key=lambda each: each.number, default=None):
            _cursors.remove(cursor)
    first, stream = cursor[2:] if cursor else (0, blocks(source, options))
    block = next(itertools.islice(stream, number - first, None), None)
    records = list(block()) if block else []
    with _taking:
        _cursors.append(_Cursor(source, key, number + 1, stream))
    return records


class Rereader:
    """For some files, which may have moved. `tokenizer` loads one by its file's name."""

    def __init__(
        self,
        files: Sequence[UserFile],
        moves: Sequence[Move],
        tokenizer: Callable[[str], Tokenizer],
    ) -> None:
        self._files, self._moves = {file.label: file for file in files}, moves
        self._tokenizer = tokenizer
        self._sources: dict[str, Source] = {}
        self._last_block: tuple[str, int] | None = None
        self._last_records: list[Record | Fault] = []

    def _source(self, label: str) -> Source:
        if label not in self._sources:
            self._sources[label] = self._located(label)
        return self._sources[label]

    def _located(self, label: str) -> Source:
        file = self._files[label]
        mark, layout = located(file.mark, self._moves), file.layout
        if layout:
            layout = msgspec.structs.replace(
                layout,
                index=layout.index and located(layout.index, self._moves),
                following=tuple(
                    Following(located(each.mark, self._moves), each.layout)
                    for each in layout.following
                ),
            )
        kind = file.format, file.reader, file.compression
        return Source(mark.uri, *kind, mark.size, mark.modified, layout=layout)

    def _records(self, label: str, number: int) -> list[Record | Fault]:
        if (label, number) != self._last_block:
            file = self._files[label]
            options = Options(file.encoding, file.text_fields or fields.HEADER_NAMES)
            self._last_records = _block(self._source(label), options, number)
            self._last_block = label, number
        return self._last_records

    def _changed(self, label: str) -> FileGoneError:
        return FileGoneError.changed(self._source(label).uri)

    def _record(self, label: str, place: int) -> Record:
        number, row = divmod(place, _RECORDS_A_BLOCK)
        record = next(iter(self._records(label, number)[row : row + 1]), None)
        if not isinstance(record, dict):
            raise self._changed(label)
        return record

    def _of_file(self, rows: pa.Table, wanted: Sequence[str]) -> pa.Table:
        """Ids alone are not decoded, so only their file's size and time vouch for them."""
        file = self._files[label := rows["input"][0].as_py()]
        records = [self._record(label, place) for place in rows["place"].to_pylist()]
        if list(wanted) == [IDS]:
            ids = [record[IDS] for record in records]
            offsets = offsets_of(list(map(len, ids)))
            flat = np.concatenate(ids).astype(np.uint32)
            return pa.table({IDS: pa.LargeListArray.from_arrays(offsets, flat)})
        try:
            if file.layout:
                tokenizer = self._tokenizer(file.layout.tokenizer)
                ids = [record[IDS] for record in records]
                check_ids(np.concatenate(ids), tokenizer.vocab_size)
                texts, metas = tokenizer.texts(ids), [Record()] * len(records)
            else:
                how = file.text_fields, file.id_field, file.url_field
                found = [fields.document(record, *how) for record in records]
                texts, metas = string_array([d.text for d in found]), [d.meta for d in found]
        except (fields.MissingField, UnicodeDecodeError, InputError):
            raise self._changed(label) from None
        columns = {"text": texts}
        hashes = map(xxh3_128_hexdigest, Texts.of_arrow(texts).views())
        if list(hashes) != rows["doc_id"].to_pylist():
            raise self._changed(label)
        if "meta" in wanted:
            columns["meta"] = string_array([meta_json(meta) if meta else "{}" for meta in metas])
        return pa.table(columns).select(wanted)

    def columns(self, rows: pa.Table, wanted: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        """Some of COLUMNS, for rows that have NEEDS. They are null where a row has no place."""
        is_placed = np.asarray(rows["place"].is_valid())
        placed, at = rows.select(NEEDS).filter(is_placed), 0
        tables = [COLUMNS.empty_table().select(wanted)]
        for _, run in itertools.groupby(placed["input"].to_pylist()):
            tables.append(self._of_file(placed.slice(at, len(list(run))), wanted))
            at += len(tables[-1])
        found = pa.concat_tables(tables).combine_chunks()
        if not is_placed.all():
            found = found.take(pa.array(np.cumsum(is_placed) - 1, mask=~is_placed))
        return dict(zip(wanted, found.columns, strict=True))
