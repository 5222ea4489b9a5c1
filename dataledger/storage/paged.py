"""Arrays in temporary files, for work that may outgrow a task's memory."""

import mmap
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_SLICE_ROWS = 1 << 14


class Paged:
    """Makes arrays that the system may page out; unless `on_disk`, plain ones."""

    def __init__(self, on_disk: bool = False) -> None:
        self._on_disk = on_disk
        self._maps: list[mmap.mmap] = []

    def zeros(self, shape: int | tuple[int, ...], kind: DTypeLike) -> NDArray[Any]:
        size = int(np.prod(shape)) * np.dtype(kind).itemsize
        if not self._on_disk or not size:
            return np.zeros(shape, kind)
        with tempfile.TemporaryFile() as file:
            file.truncate(size)
            self._maps.append(mmap.mmap(file.fileno(), size))
        return np.frombuffer(self._maps[-1], kind).reshape(shape)

    def release(self) -> None:
        """Give back the pages that were touched. Their contents stay in the files."""
        for each in self._maps:
            each.madvise(mmap.MADV_DONTNEED)

    def slices(self, rows: int) -> Iterator[slice]:
        """A pass over so many rows, which releases the pages as it goes."""
        for start in range(0, rows, _SLICE_ROWS):
            yield slice(start, min(start + _SLICE_ROWS, rows))
            self.release()
