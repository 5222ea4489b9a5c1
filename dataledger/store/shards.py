"""Shards: content-addressed Parquet files, each of one split's documents or of removed records."""

import binascii
import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dataledger import lazy
from dataledger.errors import LedgerError, UsageError, option
from dataledger.model.constants import REMOVED
from dataledger.model.events import MovedEvent
from dataledger.model.manifest import DataFile, IndexFile, Shard
from dataledger.model.user_files import Move, UserFile
from dataledger.storage import files
from dataledger.storage.folder import Folder, file_sha256
from dataledger.store import tokenizers
from dataledger.store.root import FORMAT_VERSION, Store

with lazy.imports():
    from dataledger.readers import rereading

FAN_IN, SMALL_TIERS = 8, 3
_LONG_RUN_BYTES = 32 << 10
"""Copying a shorter run of text is quicker than making a chunk of it."""
_ROW_GROUP_BYTES = 3 << 20
_PAGE_BYTES, _PAGE_STEP_ROWS = 128 << 10, 32
"""Pages that stay in the processor's cache are written and read a fifth faster."""
_LABELS = ["source", "license", "language", "domain", "input"]
_RECORD = [
    *((name, pa.string()) for name in ("doc_id", "source_id", "text", *_LABELS, "url", "meta")),
    ("words", pa.int64()),
    ("language_confidence", pa.float64()),
]
DOCUMENTS = pa.schema([*_RECORD, ("split", pa.string())])
_STORED = DOCUMENTS.append(pa.field("tokens", pa.int64()))
REMOVALS = pa.schema(
    [
        *_RECORD,
        *((name, pa.string()) for name in ("reason", "detail", "kept_doc_id", "kept_source_id")),
        ("similarity", pa.float64()),
    ]
)


PLACES = pa.schema({"place": pa.int64(), "bytes": pa.int64()})
"""What a registered record has in place of its text: see `readers/rereading`."""


def size_tier(text_bytes: int) -> int:
    """The first ends at 32 KiB and the last small one at 2 MiB. Appends merge only small shards."""
    return min(int(math.log(max(text_bytes / (4 << 10), 1), FAN_IN)), SMALL_TIERS)


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The schema's columns of a table, with nulls for those that it lacks."""
    present = table.schema.names
    columns = [table[f.name] if f.name in present else pa.nulls(len(table), f.type) for f in schema]
    return pa.table(columns, schema=schema)


def _with_later_columns(table: pa.Table, wanted: Sequence[str] | None) -> pa.Table:
    """A shard of format 1 or 2 has no `language_confidence`, which then reads as null."""
    field = DOCUMENTS.field("language_confidence")
    if wanted and field.name not in wanted:
        return table
    table = table.append_column(field, pa.nulls(len(table), field.type))
    return table.select(wanted) if wanted else table


def id_hashes(doc_ids: pa.ChunkedArray) -> NDArray[np.uint64]:
    """The first 64 bits of each, as numbers that are in the ids' order."""
    digits = doc_ids.combine_chunks().cast(pa.binary(32))
    text = memoryview(digits.buffers()[1] or b"")[32 * digits.offset :][: 32 * len(digits)]
    return np.frombuffer(binascii.unhexlify(text), ">u8")[::2].astype(np.uint64)


def text_sizes(rows: pa.Table) -> pa.ChunkedArray:
    """The bytes of each row's text, whether that is here or in the user's file."""
    sizes = pc.binary_length(rows["text"]).cast(pa.int64())
    return pc.coalesce(sizes, rows["bytes"]) if "bytes" in rows.schema.names else sizes


def rows_where(rows: pa.Table, which: pa.ChunkedArray | NDArray[np.bool_]) -> pa.Table:
    """Filter rows without copying their text, where the chosen ones lie in long runs."""
    runs = np.flatnonzero(np.diff(np.asarray(which), prepend=False, append=False)).reshape(-1, 2)
    if "text" not in rows.schema.names or len(runs) * _LONG_RUN_BYTES > rows["text"].nbytes:
        return rows.filter(which)
    texts, place = rows["text"], rows.schema.get_field_index("text")
    chunks = [
        chunk for start, end in runs.tolist() for chunk in texts.slice(start, end - start).chunks
    ]
    others = rows.remove_column(place).filter(which)
    return others.add_column(place, rows.field(place), pa.chunked_array(chunks, texts.type))


def with_columns(rows: pa.Table, columns: Mapping[str, pa.ChunkedArray]) -> pa.Table:
    """The rows with these columns, in place of any of the same names."""
    return pa.table(dict(zip(rows.schema.names, rows.columns, strict=True)) | dict(columns))


@dataclass(frozen=True)
class ShardFiles:
    """Where a command finds shards, and puts new ones and its scratch files.

    `moves` say where registered files have gone.
    """

    ledger: str
    location: str | None = None
    moves: tuple[Move, ...] = ()

    @classmethod
    def of(cls, store: Store, location: str | None = None) -> "ShardFiles":
        moves = (move for event in store.journal.events(MovedEvent) for move in event.moves)
        return cls(str(store.root), location, tuple(moves))

    @classmethod
    def within(cls, store: Store, given: str) -> "ShardFiles":
        """A folder of this ledger's own in a --store, so that `gc` meets no other's files."""
        place, mark, query = given.removeprefix("file://").partition("?")
        if "://" not in place:
            folder = Path(place + mark + query).expanduser().resolve()
            return cls.of(store, str(folder / store.identity()))
        if "@" in place or re.search("key|secret|token|password", query):
            raise UsageError(
                f"{option('--store')} is recorded in manifests, so it may hold no credentials."
                " Give them in $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY."
            )
        return cls.of(store, f"{place.rstrip('/')}/{store.identity()}{mark}{query}")

    @property
    def folder(self) -> Folder:
        return Folder(self.location or self.ledger)

    def home(self, shard: Shard) -> Folder:
        return Folder(shard.location or self.ledger) / "shards"

    def folder_of(self, file: DataFile | IndexFile) -> Folder:
        return Folder(file.location or self.ledger)

    def mask(self, shard: Shard) -> NDArray[np.int64] | None:
        """The rows of its file that count; None if all do."""
        if not shard.mask:
            return None
        with self.home(shard).open(shard.names[1]) as file:
            return np.asarray(pq.ParquetFile(file).read()["row"])

    def masked(self, shard: Shard, rows: NDArray[np.int64]) -> Shard:
        """Some of a shard's rows, with no text copied. Its bytes of text are an estimate."""
        if len(rows) == shard.rows:
            return shard
        shown, sink = self.mask(shard), pa.BufferOutputStream()
        table = pa.table({"row": rows if shown is None else shown[rows]})
        pq.write_table(table, sink, use_dictionary=False, column_encoding="DELTA_BINARY_PACKED")
        digest = files.sha256(data := sink.getvalue().to_pybytes())
        with self.home(shard).draft() as path:
            path.write_bytes(data)
            self.home(shard).place(path, f"{digest}.parquet", lasting=True)
        size = math.ceil(shard.text_bytes * len(rows) / shard.rows)
        return msgspec.structs.replace(shard, mask=digest, rows=len(rows), text_bytes=size)

    def rereader(self, files: Sequence[UserFile], location: str | None) -> "rereading.Rereader":
        """For the files of a shard in a `location`, which then has their tokenizer too."""
        load = functools.partial(tokenizers.loaded, Folder(location or self.ledger))
        return rereading.Rereader(files, self.moves, load)

    def read(
        self,
        shard: Shard,
        columns: Sequence[str] | None = None,
        rows: NDArray[np.int64] | None = None,
        groups: slice = slice(None),
    ) -> Iterator[tuple[int, pa.Table]]:
        """Each of `groups` with its first row's number; given `rows`, only those that hold one.

        The rows that a mask hides are neither given nor numbered. A registered shard's text is
        read from the user's files, and given `rows`, it is null in the others.
        """
        names = DOCUMENTS.names if columns is None else columns
        lacking = [name for name in names if shard.files and name in rereading.COLUMNS.names]
        if not lacking:
            yield from self._stored(shard, columns, rows, groups)
            return
        reader = self.rereader(shard.files, shard.location)
        stored = columns and list({*columns, *rereading.NEEDS}.difference(lacking))
        for first, table in self._stored(shard, stored, rows, groups):
            wanted = table
            if rows is not None:
                is_wanted = np.isin(np.arange(first, first + len(table)), rows)
                wanted = with_columns(table, {"place": pc.if_else(is_wanted, table["place"], None)})
            table = with_columns(table, reader.columns(wanted, lacking))
            yield first, table.select(columns) if columns else table

    def _stored(
        self,
        shard: Shard,
        columns: Sequence[str] | None,
        rows: NDArray[np.int64] | None,
        groups: slice,
    ) -> Iterator[tuple[int, pa.Table]]:
        try:
            shown = self.mask(shard)
            with self.home(shard).open(shard.name) as file:
                parquet = pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
                end, wanted = 0, range(parquet.num_row_groups)[groups]
                for group in range(parquet.num_row_groups):
                    first, end = end, end + parquet.metadata.row_group(group).num_rows
                    start, stop = (
                        (first, end) if shown is None else shown.searchsorted([first, end]).tolist()
                    )
                    held = rows is None or rows.searchsorted(start) < rows.searchsorted(stop)
                    if held and start < stop and group in wanted:
                        table = parquet.read_row_group(group, columns, use_threads=False)
                        if not shard.format_version:
                            table = _with_later_columns(table, columns)
                        yield (
                            start,
                            table if shown is None else table.take(shown[start:stop] - first),
                        )
        except (OSError, pa.ArrowException) as error:
            raise LedgerError(
                f"Cannot read shard {self.home(shard).shown(shard.name)} ({error}). "
                "Run `dataledger verify`."
            ) from None


class ShardWriter:
    """Streams rows into one shard. The file is dropped unless `finish` is called.

    Given the user's `files` that the rows lie in, it writes their places and not their text.
    """

    def __init__(
        self,
        shard_files: ShardFiles,
        split: str,
        counted_in: str,
        cleanup: ExitStack,
        files: Sequence[UserFile] = (),
    ) -> None:
        self._shard_files, self._split = shard_files, split
        self._schema = REMOVALS if split == REMOVED else _STORED
        self._files, self._labels = files, set[str]()
        if files:
            self._schema = pa.schema([*self._schema, *PLACES])
        self._counted_in = None if split == REMOVED else counted_in
        self._path = cleanup.enter_context((shard_files.folder / "shards").draft())
        writer = pq.ParquetWriter(
            cleanup.enter_context(pa.OSFile(str(self._path), "wb")),
            self._schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=[*_LABELS, "split", "reason", "language_confidence"],
            write_statistics=[*_LABELS, "split", "reason"],
            write_page_checksum=True,
            data_page_size=_PAGE_BYTES,
            write_batch_size=_PAGE_STEP_ROWS,
            store_schema=False,
        )
        self._writer = cleanup.enter_context(writer)
        self._pending: list[pa.Table] = []
        self._rows = self._text_bytes = self._pending_bytes = 0

    def write(self, rows: pa.Table) -> None:
        rows = conformed(rows, self._schema)
        size, elsewhere = rows["text"].nbytes, 0
        if self._files:
            self._labels.update(rows["input"].unique().to_pylist())
            size = elsewhere = pc.sum(rows["bytes"], min_count=0).as_py()
            rows = conformed(rows.drop_columns(["text", "meta"]), self._schema)
        self._pending.append(rows)
        self._rows += len(rows)
        self._text_bytes += size
        self._pending_bytes += rows.nbytes + elsewhere
        if self._pending_bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            rows = pa.concat_tables(self._pending)
            groups = max(self._pending_bytes // _ROW_GROUP_BYTES, 1)
            self._writer.write_table(rows, row_group_size=math.ceil(len(rows) / groups) or None)
        self._pending, self._pending_bytes = [], 0

    def finish(self) -> Shard:
        self._flush()
        self._writer.close()
        with self._path.open("rb") as file:
            digest, size = file_sha256(file), file.tell()
        shard = Shard(
            digest,
            self._split,
            self._rows,
            size,
            self._text_bytes,
            self._shard_files.location,
            self._counted_in,
            format_version=FORMAT_VERSION,
            files=tuple(file for file in self._files if file.label in self._labels),
        )
        self._shard_files.home(shard).place(self._path, shard.name, lasting=True)
        return shard
