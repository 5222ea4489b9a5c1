"""The indexes that say where a token file's documents start: Megatron's and datatrove's.

Megatron's has a header, then each sequence's length, each one's first byte, and each document's
first sequence. datatrove's has only the token at which each document ends.
"""

import bisect
import io
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, cast

import numpy as np

from dataledger.errors import InputError
from dataledger.readers.source import Source
from dataledger.text.kernel import Indexes

MEGATRON_HEADER = struct.Struct("<9sQBQQ")
"""Its magic, its version, the code of the ids' type, and the numbers of sequences and documents."""
MEGATRON_MAGIC = b"MMIDIDX\0\0"
MEGATRON_TYPES = {1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 8: "uint16"}
_STEP = 1 << 15


class _Numbers(NamedTuple):
    """An array within an open file."""

    file: BinaryIO
    offset: int
    length: int
    dtype: str = "<i8"

    def read(self, start: int, count: int) -> Indexes:
        width, count = np.dtype(self.dtype).itemsize, min(count, self.length - start)
        self.file.seek(self.offset + start * width)
        return np.frombuffer(self.file.read(count * width), self.dtype).astype(np.int64)

    def steps(self, start: int = 0) -> Iterator[Indexes]:
        return (self.read(at, _STEP) for at in range(start, self.length, _STEP))

    def between(self, low: int, high: int) -> tuple[int, Indexes]:
        """The values from `low` up to `high` of a sorted array, and the place of the first."""
        places = range(0, self.length, _STEP)
        step = bisect.bisect_left(places, low, key=lambda place: int(self.read(place, 1)[0]))
        first, found = max(step - 1, 0) * _STEP, [np.empty(0, np.int64)]
        for values in self.steps(first):
            found.append(values)
            if values[-1] >= high:
                break
        start, stop = (values := np.concatenate(found)).searchsorted([low, high]).tolist()
        return first + start, values[start:stop]


class _Megatron(NamedTuple):
    dtype: str
    lengths: _Numbers
    first_bytes: _Numbers
    first_sequences: _Numbers

    @classmethod
    def of(cls, index: Source, file: BinaryIO) -> "_Megatron":
        head = file.read(MEGATRON_HEADER.size).ljust(MEGATRON_HEADER.size, b"\0")
        magic, version, code, sequences, documents = MEGATRON_HEADER.unpack(head)
        if magic != MEGATRON_MAGIC or version != 1 or code not in MEGATRON_TYPES:
            raise InputError("its .idx is no Megatron index of token ids")
        at = MEGATRON_HEADER.size
        if index.size < at + 12 * sequences + 8 * documents:
            raise InputError("its .idx is cut short; fetch it again")
        return cls(
            MEGATRON_TYPES[code],
            _Numbers(file, at, sequences, "<i4"),
            _Numbers(file, at + 4 * sequences, sequences),
            _Numbers(file, at + 12 * sequences, documents),
        )


def _opened(index: Source) -> BinaryIO:
    """A search reads little at each place, so nothing is read ahead."""
    return io.BufferedReader(cast(io.BufferedReader, index.raw()).detach())


def _last_of_sorted(numbers: _Numbers) -> int:
    last = 0
    for values in numbers.steps():
        if (np.diff(values, prepend=last) < 0).any():
            raise InputError("its index is damaged: the documents are not in order")
        last = int(values[-1])
    return last


def megatron_contents(index: Source) -> tuple[str, int]:
    """The type and the number of the ids that the index describes. All of it is checked."""
    with index.raw() as file:
        own, tokens = _Megatron.of(index, file), 0
        width = np.dtype(own.dtype).itemsize
        for lengths, first_bytes in zip(own.lengths.steps(), own.first_bytes.steps(), strict=True):
            ends = tokens + np.cumsum(lengths)
            if (lengths < 0).any() or ((ends - lengths) * width != first_bytes).any():
                raise InputError("its .idx is damaged: the lengths and the offsets disagree")
            tokens = int(ends[-1])
        if _last_of_sorted(own.first_sequences) > own.lengths.length:
            raise InputError("its .idx is damaged: a document has a sequence that is not there")
        return own.dtype, tokens


def datatrove_tokens(index: Source) -> int:
    """The number of the ids that the index describes. All of it is checked."""
    if index.size % 8:
        raise InputError("its .index is cut short; fetch it again")
    with index.raw() as file:
        return _last_of_sorted(_Numbers(file, 0, index.size // 8))


def starts(index: Source, start: int, stop: int) -> Indexes:
    """The tokens from `start` up to `stop` with which a document begins."""
    with _opened(index) as file:
        if index.format == "datatrove":
            return _Numbers(file, 0, index.size // 8).between(start, stop)[1]
        own = _Megatron.of(index, file)
        width = np.dtype(own.dtype).itemsize
        first, found = own.first_bytes.between(start * width, stop * width)
        if own.first_sequences.length > 1:  # Some writers list no document, but only sequences.
            found = found[own.first_sequences.between(first, first + len(found))[1] - first]
        return found // width
