"""The bytes of each export format."""

import json
import logging
import pickle
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dataledger import lazy
from dataledger.text.batch import offsets_of
from dataledger.text.kernel import Indexes

with lazy.imports():
    import polars as pl


log = logging.getLogger(__name__)
_GPT2_VOCABULARY = 50_257
COLUMNS = ["doc_id", "source_id", "text", "source", "license", "language", "url", "meta"]
_MEGATRON_FLAGS = {
    "train": "--train-data-path",
    "validation": "--valid-data-path",
    "test": "--test-data-path",
}
_MEGATRON_CODES = {"int32": 4, "uint16": 8}
_MEGATRON_HEADER = struct.Struct("<9sQBQQ")


def id_type(format: str, vocab_size: int) -> str:
    """Megatron's own rule leaves some room under 65,536, and takes signed integers past it."""
    if format == "megatron":
        return "uint16" if vocab_size < 65_500 else "int32"
    return "uint16" if vocab_size <= 1 << 16 else "uint32"


def numbered_files(split: str, format: str, count: int) -> list[str]:
    return [f"{split}-{number:05d}-of-{count:05d}.{format}" for number in range(count)]


def packed_lengths(tokens: int, context_length: int) -> Indexes:
    """The last sequence has what is left."""
    return np.diff(np.arange(0, tokens, context_length), append=tokens)


def long_sequences(tokens: int, context_length: int) -> Indexes:
    """Megatron shuffles an index's sequences and cuts samples across them. So a packed split is as
    few as its 32-bit lengths allow, each of whole samples.
    """
    return packed_lengths(tokens, (1 << 30) // context_length * context_length)


def megatron_arguments(folders: Mapping[str, float], splits: Mapping[str, list[str]]) -> list[str]:
    """Its paths for each split, so that it cuts no validation from train.

    `folders` have their weights, and `splits` the splits that each has.
    """
    words = []
    for split, flag in _MEGATRON_FLAGS.items():
        if own := {name: weight for name, weight in folders.items() if split in splits[name]}:
            words.append(flag)
            for name, weight in own.items():
                words += [repr(weight)] * (len(own) > 1) + [str(PurePosixPath(name, split))]
    return words


def write_sequences(path: Path, ids: NDArray[np.integer], context_length: int) -> None:
    offsets = offsets_of(packed_lengths(len(ids), context_length)).astype(np.int32)
    rows = pa.table({"input_ids": pa.ListArray.from_arrays(offsets, ids.astype(np.int32))})
    if path.suffix == ".parquet":
        pq.write_table(rows, path, compression="zstd", compression_level=1, row_group_size=1000)
    else:
        pl.DataFrame(rows).write_ndjson(path)


def write_documents(path: Path, rows: pa.Table) -> None:
    rows = rows.select([name for name in (*COLUMNS, "part") if name in rows.schema.names])
    if path.suffix == ".parquet":
        pq.write_table(rows, path, compression="zstd", compression_level=1, row_group_size=1000)
        return
    with path.open("w", encoding="utf-8") as file:
        for batch in rows.to_batches(1000):
            for row in batch.to_pylist():
                file.write(
                    json.dumps(row | {"meta": json.loads(row["meta"])}, ensure_ascii=False) + "\n"
                )


@dataclass(frozen=True)
class MegatronIndex:
    """A header, then each sequence's length, its offset in bytes, and each document's start.

    A sequence is a document. Tasks fill their own stretches of the file.
    """

    path: Path
    sequences: int
    kind: str

    def create(self) -> None:
        count, code = self.sequences, _MEGATRON_CODES[self.kind]
        with self.path.open("wb") as file:
            file.write(_MEGATRON_HEADER.pack(b"MMIDIDX", 1, code, count, count + 1))
            file.seek(_MEGATRON_HEADER.size + 20 * count)
            file.write(struct.pack("<q", count))

    def fill(self, first: int, first_token: int, lengths: Indexes) -> None:
        offsets = (first_token + offsets_of(lengths)[:-1]) * np.dtype(self.kind).itemsize
        starts, at = np.arange(first, first + len(lengths), dtype="<i8"), _MEGATRON_HEADER.size
        with self.path.open("r+b") as file:
            for array in (lengths.astype("<i4"), offsets.astype("<i8"), starts):
                file.seek(at + first * array.itemsize)
                file.write(array.data)
                at += self.sequences * array.itemsize


def prepare_nanogpt(folder: Path, vocab_size: int, splits: list[str]) -> None:
    """Without a meta.pkl, nanoGPT takes the vocabulary to be GPT-2's."""
    if vocab_size != _GPT2_VOCABULARY:
        (folder / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": vocab_size}))
    for split, name in (("train", "train.bin"), ("validation", "val.bin")):
        if split not in splits:
            log.warning("nanoGPT opens %s, and this export has no %s split.", name, split)
