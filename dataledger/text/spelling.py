"""Token ids into text, for tokenizers in which each id stands for some bytes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dataledger.text import vectors
from dataledger.text.batch import offsets_of
from dataledger.text.kernel import Bytes, Codes, Indexes, kernel

_AT_ONCE = 16


@kernel
def _measure(ids: Codes, documents: Indexes, sizes: Codes, ends: Indexes) -> None:
    """`ends[d + 1]` becomes the bytes of the documents up to and with d."""
    total = 0
    for document in range(len(documents) - 1):
        for id in ids[documents[document] : documents[document + 1]]:
            total += int(sizes[id])
        ends[document + 1] = total


@kernel
def _spell(ids: Codes, sizes: Codes, starts: Codes, pieces: Bytes, out: Bytes) -> None:
    """Copy some bytes at a time. What is copied past a piece's end, the next one covers."""
    at = np.uint64(0)
    for id in ids:
        done = np.uint64(0)
        while done < sizes[id]:
            vectors.store(out, at + done, vectors.load_inside(pieces, starts[id] + done, _AT_ONCE))
            done += np.uint64(_AT_ONCE)
        at += sizes[id]


class Speller:
    def __init__(self, pieces: Sequence[bytes]) -> None:
        self._sizes = np.array(list(map(len, pieces)), np.uint32)
        self._starts = offsets_of(self._sizes).astype(np.uint32)
        self._pieces = np.frombuffer(b"".join(pieces) + bytes(_AT_ONCE), np.uint8)

    def texts(self, documents: Sequence[NDArray[np.integer]]) -> pa.Array:
        """Every id must be in the vocabulary. A broken character becomes U+FFFD."""
        ids = np.concatenate(documents, dtype=np.uint32, casting="unsafe")
        if ids.max(initial=0) >= len(self._sizes):
            raise IndexError("an id is beyond the vocabulary")
        ends = np.zeros(len(documents) + 1, np.int64)
        _measure(ids, offsets_of(list(map(len, documents))), self._sizes, ends)
        data = np.empty(ends[-1] + _AT_ONCE, np.uint8)
        _spell(ids, self._sizes, self._starts, self._pieces, data)
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(data)]
        spelled = pa.Array.from_buffers(pa.large_binary(), len(documents), buffers)
        try:
            return spelled.cast(pa.string())
        except pa.ArrowInvalid:
            return pa.array([text.decode(errors="replace") for text in spelled.to_pylist()])
