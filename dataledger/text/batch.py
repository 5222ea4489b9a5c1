"""Texts laid end to end in one UTF-8 buffer, as Arrow holds them and the kernels read them."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dataledger.text.kernel import Bytes, Indexes

_SURROGATE = re.compile("[\ud800-\udfff]")


def offsets_of(lengths: Sequence[int] | NDArray[np.integer]) -> Indexes:
    """Where each of several runs starts, and where the last ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


@dataclass(frozen=True)
class Texts:
    """Text i is `data[offsets[i]:offsets[i + 1]]`, in valid UTF-8."""

    data: Bytes
    offsets: Indexes

    @classmethod
    def of_bytes(cls, encoded: Sequence[bytes | memoryview]) -> "Texts":
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets_of(list(map(len, encoded))))

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Texts":
        return cls.of_bytes(list(map(str.encode, texts)))

    @classmethod
    def of_arrow(cls, column: pa.Array | pa.ChunkedArray) -> "Texts":
        """A view of a column of strings, which is copied only if it is in several chunks."""
        if isinstance(column, pa.ChunkedArray):
            column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        _, offsets, data = column.buffers()
        width = np.int64 if pa.types.is_large_string(column.type) else np.int32
        starts = np.frombuffer(offsets, width)[column.offset : column.offset + len(column) + 1]
        return cls(np.frombuffer(data or b"", np.uint8), starts.astype(np.int64))

    def to_arrow(self) -> pa.Array:
        offsets, data = pa.py_buffer(self.offsets.astype(np.int32)), pa.py_buffer(self.data)
        return pa.StringArray.from_buffers(len(self), offsets, data)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def stretches(self, size: int) -> Iterator[slice]:
        """Cut the rows into consecutive ranges that each have about `size` bytes of text."""
        places = np.arange(self.offsets[0], self.offsets[-1], size)
        edges = sorted({0, *self.offsets.searchsorted(places).tolist(), len(self)})
        return itertools.starmap(slice, itertools.pairwise(edges))

    def within(self, rows: slice) -> "Texts":
        """A range of the texts, with none of them copied."""
        return Texts(self.data, self.offsets[rows.start : rows.stop + 1])

    def take(self, rows: Indexes) -> "Texts":
        return Texts.of_arrow(self.to_arrow().take(rows))

    def replaced(self, texts: Mapping[int, bytes]) -> "Texts":
        """With new texts in some rows."""
        if not texts:
            return self
        whole, sizes = self.data.data, np.diff(self.offsets)
        pieces: list[bytes | memoryview] = []
        at = self.offsets[0]
        for row, text in sorted(texts.items()):
            pieces += [whole[at : self.offsets[row]], text]
            at, sizes[row] = self.offsets[row + 1], len(text)
        data = b"".join([*pieces, whole[at : self.offsets[-1]]])
        return Texts(np.frombuffer(data, np.uint8), offsets_of(sizes))

    def views(self) -> list[memoryview]:
        whole = self.data.data
        return [whole[start:end] for start, end in itertools.pairwise(self.offsets.tolist())]

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes()


def mend(texts: list[str] | list[str | None]) -> int:
    """Put U+FFFD in place of each lone surrogate, which UTF-8 cannot hold. Returns how many."""
    total = 0
    for row, text in enumerate(texts):
        if text and not text.isascii():
            texts[row], count = _SURROGATE.subn("\ufffd", text)
            total += count
    return total


def string_array(texts: list[str]) -> pa.Array:
    """The texts as an Arrow array, mended if they must be."""
    try:
        return pa.array(texts, pa.string())
    except UnicodeEncodeError:
        mend(texts)
        return pa.array(texts, pa.string())
