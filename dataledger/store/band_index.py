"""The index of band keys: Parquet files, each sorted by key, so that a lookup reads little.

It only proposes. Keys and ids are cut short, and it keeps documents that have since been dropped;
whatever it names is signed again from its text.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dataledger.errors import LedgerError
from dataledger.model.constants import REMOVED
from dataledger.model.manifest import IndexFile, Manifest, Shard
from dataledger.storage.folder import file_sha256
from dataledger.store.shards import ShardFiles

Keys = NDArray[np.uint64]
_ROW_GROUP_ROWS = 8192
_LEAST_KEY_BITS = 40
_SPARE_KEY_BITS = 12
"""So one lookup in 4,096 at most meets a key that only begins as its own does."""
_MOST_FOR_SHORT_IDS = 1 << 28


@dataclass(frozen=True)
class Widths:
    """How many leading bits of a key and of a doc_id are stored."""

    key_bits: int
    id_bits: int

    @classmethod
    def of(cls, documents: int, bands: int) -> "Widths":
        key_bits = max(_LEAST_KEY_BITS, (documents * bands).bit_length() + _SPARE_KEY_BITS)
        return cls(min(key_bits, 63), 32 if documents < _MOST_FOR_SHORT_IDS else 64)


@dataclass(frozen=True)
class BandIndex:
    """A revision's index, and the kept shards whose documents it may lack."""

    files: Sequence[IndexFile] = ()
    unindexed: Sequence[str] = ()


def carried(before: Manifest, shards: Sequence[Shard], foreign: Sequence[Shard] = ()) -> BandIndex:
    """The index of `shards`, which but for the `foreign` ones hold documents that `before` has."""
    if not before.index:
        return BandIndex()
    old, new = (
        [shard.sha256 for shard in each if shard.split != REMOVED]
        for each in (before.shards, shards)
    )
    lacking = {*before.unindexed, *(shard.sha256 for shard in foreign)}
    if set(before.unindexed).difference(new):
        lacking |= set(new).difference(old)
    return BandIndex(before.index, [name for name in new if name in lacking])


def write_file(
    shard_files: ShardFiles, widths: Widths, keys: Keys, ids: NDArray[np.unsignedinteger]
) -> IndexFile:
    """`keys` are in order. They and the `ids` are already cut to their widths."""
    with (shard_files.folder / "index").draft() as path:
        pq.write_table(
            pa.table({"key": keys.view(np.int64), "doc": ids}),
            path,
            row_group_size=_ROW_GROUP_ROWS,
            compression="none",
            use_dictionary=False,
            column_encoding={"key": "DELTA_BINARY_PACKED", "doc": "PLAIN"},
            write_statistics=["key"],
            write_page_checksum=True,
        )
        with path.open("rb") as file:
            digest, size = file_sha256(file), file.tell()
        made = IndexFile(
            sha256=digest,
            rows=len(keys),
            bytes=size,
            first=int(keys[0]),
            last=int(keys[-1]),
            key_bits=widths.key_bits,
            id_bits=widths.id_bits,
            location=shard_files.location,
        )
        shard_files.folder.place(path, made.name, lasting=True)
    return made


def ends_of(files: Sequence[IndexFile]) -> tuple[Keys, Keys]:
    """The least and the greatest whole key that each file may stand for."""
    least = [file.first << 64 - file.key_bits for file in files]
    most = [(file.last + 1 << 64 - file.key_bits) - 1 for file in files]
    return np.array(least, np.uint64), np.array(most, np.uint64)


def look_up(shard_files: ShardFiles, file: IndexFile, keys: Keys) -> Iterator[Keys]:
    """The leading bits of the doc_ids that the file has for some whole keys, given in order."""
    wanted, folder = (
        (keys >> np.uint64(64 - file.key_bits)).view(np.int64),
        shard_files.folder_of(file),
    )
    if wanted.searchsorted(file.first) == wanted.searchsorted(file.last, "right"):
        return
    try:
        with folder.open(file.name) as stream:
            parquet = pq.ParquetFile(stream, pre_buffer=False, page_checksum_verification=True)
            for group in range(parquet.num_row_groups):
                bounds = parquet.metadata.row_group(group).column(0).statistics
                own = wanted[
                    wanted.searchsorted(bounds.min) : wanted.searchsorted(bounds.max, "right")
                ]
                if len(own):
                    rows = parquet.read_row_group(group, use_threads=False)
                    stored = rows["key"].to_numpy()
                    is_wanted = own[own.searchsorted(stored, "right") - 1] == stored
                    yield rows["doc"].to_numpy()[is_wanted].astype(np.uint64)
    except (OSError, pa.ArrowException) as error:
        raise LedgerError(
            f"Cannot read the index file {folder.shown(file.name)} ({error}). "
            "Run `dataledger verify`."
        ) from None
