"""What the Numba kernels share: the decorators and the array types.

Compiling a kernel takes a second or more, once for each install. Until it has been compiled, a
kernel that is given little data runs as the Python that it is. So it must mean the same in both:
its first argument is its data, and it widens a narrow integer before a sum or a shift.

NumPy's reductions, such as `max` and `sum`, make a kernel slow to load. Those of an ingest and of
an audit have loops in their place.
"""

import importlib
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from dataledger.execution import OWN_PROCESS

F = TypeVar("F", bound=Callable[..., Any])

Bytes = NDArray[np.uint8]
Codes = NDArray[np.uint32]
Hashes = NDArray[np.uint64]
Indexes = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

INTERPRETED_ITEMS = 100_000
"""Python takes about as long over so many items of data as Numba takes to compile a kernel."""
_LEAST_ITEMS_A_CALL = 500
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_AS_HELPER = {"no_cpython_wrapper": True, "forceinline": True}

_setting_up = threading.Lock()
_calling = threading.local()


class _NotWorthCompiling(Exception):
    """Stops Numba where it finds no compiled code on disk for a kernel with little to do."""


@cache
def _say_compiling() -> None:
    """Of a command's workers, which all compile at once, the first speaks."""
    name = multiprocessing.current_process().name
    if os.environ.get(OWN_PROCESS) and (name == "MainProcess" or name.endswith("-1")):
        print(
            "Compiling for this processor. That is done once, and may take half a minute.",
            file=sys.stderr,
        )


@cache
def _numba() -> Any:
    """Numba, set to load a kernel without first filling its compiler's tables.

    Those take a fifth of a second, in every process. They are filled once something is compiled.
    """
    import numba
    from numba.core import event, registry
    from numba.core.runtime.nrt import rtsys

    context = registry.cpu_target.target_context
    fill_tables = context.refresh

    def refresh() -> None:
        if getattr(_calling, "is_loading", False):
            rtsys.initialize(context)
        else:
            fill_tables()

    class Compiling(event.Listener):
        def on_start(self, _: object) -> None:
            if getattr(_calling, "is_loading", False):
                if _Kernel.most_items <= INTERPRETED_ITEMS:
                    raise _NotWorthCompiling
                _calling.is_loading = False
                _say_compiling()
                importlib.import_module("dataledger.text.vector_code")

        def on_end(self, _: object) -> None:
            """Nothing follows a compilation."""

    context.refresh = refresh
    event.register("numba:compile", Compiling())  # type: ignore[no-untyped-call]
    return numba


@cache
def _functions(module: str, compiled: bool) -> dict[str, Any]:
    """A module's names, as its kernels see each other: all compiled, or all plain functions."""
    names = dict(vars(sys.modules[module]))
    for name, each in names.items():
        if isinstance(each, _Kernel) and each.module != module:
            names[name] = _functions(each.module, compiled)[name]
        elif isinstance(each, _Kernel):
            plain = each.within(names)
            names[name] = each.jit(plain, **_AS_HELPER) if compiled else plain
    return names


@cache
def _fingerprint(module: str) -> str:
    """A hash of a module's code, and of the constants and kernels that it takes from others.

    Numba itself sees no change but in a kernel's own file.
    """
    digest = xxh3_64(Path(__file__).with_name("vector_code.py").read_bytes())
    digest.update(Path(str(sys.modules[module].__file__)).read_bytes())
    for value in vars(sys.modules[module]).values():
        if isinstance(value, int | float | np.generic | np.ndarray):
            digest.update(np.asarray(value).tobytes())
        elif isinstance(value, _Kernel) and value.module != module:
            digest.update(_fingerprint(value.module).encode())
    return digest.hexdigest()


class _Kernel:
    """Numba is loaded when the first one is called, which a driver never does."""

    most_items = 0
    """That one kernel has been given. Once one has had much, the others soon will."""

    def __init__(self, function: Callable[..., Any], allocates: bool) -> None:
        self._function, self._allocates = function, allocates
        self.module = function.__module__
        self._compiled: Any = None
        self._items = 0

    def within(self, names: dict[str, Any]) -> FunctionType:
        return FunctionType(self._function.__code__, names)

    def jit(self, function: FunctionType, **options: bool) -> Any:
        return _numba().njit(function, _nrt=self._allocates, **_OPTIONS, **options)

    def interpreted(self, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return self.within(_functions(self.module, False))(*arguments)

    def __call__(self, *arguments: Any) -> Any:
        with _setting_up:
            if not self._compiled:
                function = self.within(_functions(self.module, True))
                function.__qualname__ += f"_{_fingerprint(self.module)}"  # It names the cache.
                self._compiled = self.jit(function, cache=True)
        self._items += max(len(arguments[0]), _LEAST_ITEMS_A_CALL)
        _Kernel.most_items = max(_Kernel.most_items, self._items)
        _calling.is_loading = True
        try:
            return self._compiled(*arguments)
        except _NotWorthCompiling:
            return self.interpreted(*arguments)
        finally:
            _calling.is_loading = False


def kernel(function: F) -> F:
    """Compile on first use and cache on disk.

    A kernel may call `vectors`, and the kernels that its module has or imports by name.
    """
    return cast(F, _Kernel(function, allocates=True))


def lean_kernel(function: F) -> F:
    """A `kernel` that makes no array, and so is spared an atomic count at every call and slice."""
    return cast(F, _Kernel(function, allocates=False))
