"""What the Numba kernels share: the decorator and the array types.

Compiling a kernel takes a second or more, once for each install. Until it has been compiled, a
kernel that is given little data runs as the Python that it is. So it must mean the same in both:
its first argument is its data, and it widens a narrow integer before a sum or a shift.

Its machine code is kept, and runs without Numba. So a kernel makes no array: it is given those that
it fills or works in. One that Python calls returns an integer or nothing.
"""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import msgspec
import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path
from xxhash import xxh3_64

from dataledger import lazy
from dataledger.execution import OWN_PROCESS
from dataledger.storage import kept_arrays

with lazy.imports():
    from dataledger.text import compiler, machine_code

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
_HOME = user_cache_path("dataledger") / "kernels"
_SHARED_CODE = ("compiler.py", "machine_code.py", "vector_code.py")

_setting_up = threading.Lock()


class _NotCompiled(Exception):
    """No machine code is kept for a kernel, and it has little to do or Numba is turned off."""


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
def _functions(module: str, compiled: bool) -> dict[str, Any]:
    """A module's names, as its kernels see each other: all compiled, or all plain functions."""
    names = dict(vars(sys.modules[module]))
    for name, each in names.items():
        if isinstance(each, _Kernel) and each.module != module:
            names[name] = _functions(each.module, compiled)[name]
        elif isinstance(each, _Kernel):
            plain = each.within(names)
            names[name] = compiler.helper(plain) if compiled else plain
    return names


@cache
def _fingerprint(module: str) -> str:
    """A hash of a module's code, and of the constants, tuples and kernels that it imports."""
    digest = xxh3_64(b"".join(Path(__file__).with_name(name).read_bytes() for name in _SHARED_CODE))
    digest.update(Path(str(sys.modules[module].__file__)).read_bytes())
    for value in vars(sys.modules[module]).values():
        if isinstance(value, int | float | np.generic | np.ndarray):
            digest.update(np.asarray(value).tobytes())
        elif isinstance(value, type) and issubclass(value, tuple):
            digest.update(repr(getattr(value, "_fields", ())).encode())
        elif isinstance(value, _Kernel) and value.module != module:
            digest.update(_fingerprint(value.module).encode())
    return digest.hexdigest()


class _Kernel:
    """A function, with its machine code for each kind of arguments that it has been given."""

    most_items = 0
    """That one kernel has been given. Once one has had much, the others soon will."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.module = function, function.__module__
        self._loaded: dict[object, machine_code.Loaded] = {}
        self._items = 0

    def within(self, names: dict[str, Any]) -> FunctionType:
        return FunctionType(self._function.__code__, names)

    def interpreted(self, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return self.within(_functions(self.module, False))(*arguments)

    def _load(self, kinds: "tuple[machine_code.Kind, ...]", numbers: int) -> "machine_code.Loaded":
        def compiled() -> kept_arrays.Arrays:
            if _Kernel.most_items <= INTERPRETED_ITEMS or compiler.is_turned_off():
                raise _NotCompiled
            _say_compiling()
            code = compiler.compiled(self.within(_functions(self.module, True)), kinds, numbers)
            return {"code": np.frombuffer(msgspec.msgpack.encode(code), np.uint8)}

        settings = sorted(each for each in os.environ.items() if each[0].startswith("NUMBA_"))
        own = [self._function.__name__, _fingerprint(self.module), kinds]
        key = repr([*own, machine_code.processor(), settings])
        kept = kept_arrays.kept(self.module, key, compiled, kept_arrays.with_spare(_HOME))["code"]
        return machine_code.Loaded(msgspec.msgpack.decode(kept.data, type=machine_code.MachineCode))

    def __call__(self, *arguments: Any) -> Any:
        self._items += max(len(arguments[0]), _LEAST_ITEMS_A_CALL)
        _Kernel.most_items = max(_Kernel.most_items, self._items)
        numbers: list[float] = []
        kinds = tuple([machine_code.flatten(each, numbers) for each in arguments])
        try:
            with _setting_up:
                if kinds not in self._loaded:
                    self._loaded[kinds] = self._load(kinds, len(numbers))
        except _NotCompiled:
            return self.interpreted(*arguments)
        return self._loaded[kinds].call(numbers)


def kernel(function: F) -> F:
    """Compile on first use, and keep the machine code in the user's cache folder.

    A kernel may call `vectors`, and the kernels that its module has or imports by name.
    """
    return cast(F, _Kernel(function))
