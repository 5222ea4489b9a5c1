"""Token ids into text, for tokenizers in which each id stands for some bytes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dataledger.text.batch import offsets_of
from dataledger.text.kernel import Codes, Hashes, Indexes, lean_kernel


@lean_kernel
def _measure(ids: Codes, documents: Indexes, starts: Indexes, ends: Indexes) -> None:
    """`ends[d + 1]` becomes the bytes of the documents up to and with d."""
    total = 0
    for document in range(len(documents) - 1):
        for place in range(documents[document], documents[document + 1]):
            total += starts[ids[place] + 1] - starts[ids[place]]
        ends[document + 1] = total


@lean_kernel
def _spell(ids: Codes, starts: Indexes, pieces: Hashes, out: Hashes) -> None:
    """Copy eight bytes at a time. What is copied past a piece's end, the next one covers."""
    at = 0
    for id in ids:
        start, size = starts[id], starts[id + 1] - starts[id]
        out[at] = pieces[start]
        for more in range(8, size, 8):
            out[at + more] = pieces[start + more]
        at += size


def _eights(data: NDArray[np.uint8]) -> Hashes:
    """A view with the eight bytes from each place as one number."""
    return np.ndarray(len(data) - 7, "<u8", data, strides=(1,))


class Speller:
    def __init__(self, pieces: Sequence[bytes]) -> None:
        self._starts = offsets_of(list(map(len, pieces)))
        self._pieces = _eights(np.frombuffer(b"".join(pieces) + bytes(8), np.uint8))

    def texts(self, documents: Sequence[NDArray[np.integer]]) -> pa.Array:
        """Every id must be in the vocabulary. A broken character becomes U+FFFD."""
        ids = np.concatenate(documents, dtype=np.uint32, casting="unsafe")
        if ids.max(initial=0) >= len(self._starts) - 1:
            raise IndexError("an id is beyond the vocabulary")
        ends = np.zeros(len(documents) + 1, np.int64)
        _measure(ids, offsets_of(list(map(len, documents))), self._starts, ends)
        _spell(ids, self._starts, self._pieces, _eights(data := np.empty(ends[-1] + 8, np.uint8)))
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(data)]
        spelled = pa.Array.from_buffers(pa.large_binary(), len(documents), buffers)
        try:
            return spelled.cast(pa.string())
        except pa.ArrowInvalid:
            return pa.array([text.decode(errors="replace") for text in spelled.to_pylist()])
