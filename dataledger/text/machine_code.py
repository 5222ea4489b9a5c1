"""Load a compiled kernel and call it, without Numba, which takes a third of a second to start.

Arguments are passed as Numba's own functions take them: a tuple as its items, and an array as its
sizes, its address, its shape and its strides.
"""

import ctypes
import functools
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding as llvm
from msgspec import Struct

_NO_OWNER = 0
"""In place of the two addresses by which Numba would keep an array alive."""
_IN_C: dict[str, Any] = {"double": ctypes.c_double, "i8": ctypes.c_int8}
"""The C type of a parameter, by its LLVM type. Any other is an address or a 64-bit integer."""


class MachineCode(Struct, frozen=True):
    """An object file, with the name of the kernel in it and the types of its parameters."""

    file: bytes
    symbol: str
    parameters: list[str]


class ArrayKind(NamedTuple):
    dtype: np.dtype[Any]
    dimensions: int
    is_contiguous: bool
    is_aligned: bool


class TupleKind(NamedTuple):
    made_by: type
    items: "tuple[Kind, ...]"


Kind = ArrayKind | TupleKind | type
"""All that machine code takes for granted about an argument. A number's is int, float or bool."""


def flatten(value: Any, numbers: list[float]) -> Kind:
    """Add the numbers by which an argument is passed to a list, and return the argument's kind."""
    if isinstance(value, np.ndarray):
        numbers += (_NO_OWNER, _NO_OWNER, value.size, value.itemsize, value.ctypes.data)
        numbers += (*value.shape, *value.strides)
        return ArrayKind(value.dtype, value.ndim, value.flags.c_contiguous, value.flags.aligned)
    if isinstance(value, tuple):
        return TupleKind(type(value), tuple([flatten(item, numbers) for item in value]))
    numbers.append(value.item() if isinstance(value, np.generic) else value)
    return type(numbers[-1])


@functools.cache
def processor() -> str:
    """Describe this processor. Machine code is used only where the description is the same."""
    features = ""
    with suppress(RuntimeError):  # LLVM lists none on a Mac, where the processor's name tells them.
        features = llvm.get_host_cpu_features().flatten()
    return f"{llvm.get_process_triple()} {llvm.get_host_cpu_name()} {features}"


class Loaded:
    """Machine code in this process. It runs without Python's global lock."""

    def __init__(self, code: MachineCode) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code.file))
        self._engine.finalize_object()
        parameters = [_IN_C.get(name, ctypes.c_int64) for name in code.parameters]
        prototype = ctypes.CFUNCTYPE(ctypes.c_int32, *parameters)
        self._function = prototype(self._engine.get_function_address(code.symbol))

    def call(self, numbers: list[float]) -> int:
        """Run the kernel on flattened arguments. One that returns nothing gives 0."""
        result, exception = ctypes.c_int64(), ctypes.c_void_p()
        if self._function(ctypes.addressof(result), ctypes.addressof(exception), *numbers):
            raise RuntimeError("A compiled kernel raised an exception.")
        return result.value
