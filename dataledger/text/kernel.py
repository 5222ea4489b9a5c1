"""What the Numba kernels share: the decorator and the array types."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from dataledger import lazy

F = TypeVar("F", bound=Callable[..., Any])
Bytes = NDArray[np.uint8]
Codes = NDArray[np.uint32]
Hashes = NDArray[np.uint64]
Indexes = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
_compiling = threading.Lock()


def _numba() -> Any:
    """Numba, less the quarter second it spends importing SciPy for a BLAS that no kernel uses."""
    with lazy.without("scipy.linalg"):
        import numba.np.arraymath
    return numba


class _Kernel:
    """Stands for a kernel until one in its module is called: a driver never loads Numba."""

    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        self._function, self._allocates = function, allocates
        self._compiled: Any = None

    def __call__(self, *arguments: Any) -> Any:
        with _compiling:
            if not self._compiled:
                names = self._function.__globals__
                jit = partial(_numba().njit, cache=True, nogil=True, error_model="numpy")
                for name, each in list(names.items()):
                    if isinstance(each, _Kernel):
                        names[name] = each._compiled = jit(_nrt=each._allocates)(each._function)
        return self._compiled(*arguments)


def kernel(function: F) -> F:
    """Compile on first use and cache on disk.

    Numba checks only a kernel's own file for changes, so kernels call none in other files.
    """
    return cast(F, _Kernel(function, allocates=True))


def lean_kernel(function: F) -> F:
    """A `kernel` that makes no array, and so is spared an atomic count at every call and slice."""
    return cast(F, _Kernel(function, allocates=False))
