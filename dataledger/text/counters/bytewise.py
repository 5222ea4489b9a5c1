"""What the counters' kernels share to read and to hash a text's bytes."""

import numpy as np

from dataledger.text import vectors
from dataledger.text.kernel import Bytes, kernel
from dataledger.text.vectors import BELOW

ODD, OTHER_ODD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
"""The factors of their hashes."""
MASKS = BELOW[::8].copy()
"""By a number of bytes: the mask that keeps the first so many of eight."""
_EIGHT = np.uint64(8)


@kernel
def eight(data: Bytes, start: np.uint64) -> np.uint64:
    """The eight bytes from a place as one number, with zeros for those past the end."""
    return vectors.as_number(vectors.load(data, start, 8))


@kernel
def hash_of(data: Bytes, start: np.uint64, size: np.uint64, factor: np.uint64) -> np.uint64:
    """Of some bytes. It is never 0."""
    state, end = size * factor, start + size
    while start < end:
        state = (state ^ eight(data, start) & MASKS[min(end - start, _EIGHT)]) * factor
        state, start = (state ^ state >> np.uint64(32)) * factor, start + _EIGHT
    return state | np.uint64(1)
