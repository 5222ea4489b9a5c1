"""What the Numba kernels share: the decorator and the array types."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])
Bytes = NDArray[np.uint8]
Codes = NDArray[np.uint32]
Hashes = NDArray[np.uint64]
Indexes = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def kernel(function: F) -> F:
    """Compile on first use and cache on disk.

    Numba checks only a kernel's own file for changes, so kernels call none in other files.
    """
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
