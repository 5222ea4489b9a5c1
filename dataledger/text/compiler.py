"""Have Numba turn a kernel into machine code that needs nothing of Numba's to run."""

import ctypes
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numba
from llvmlite import binding as llvm
from numba import types

from dataledger.text import vector_code  # noqa: F401  It teaches Numba the vectors.
from dataledger.text.machine_code import ArrayKind, Kind, MachineCode, TupleKind

_OPTIONS: Any = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    "_nrt": False,
}
_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}
_RESULT_AND_EXCEPTION = 2
"""The addresses of these are a function's first parameters."""


def is_turned_off() -> bool:
    """Whether $NUMBA_DISABLE_JIT asks for plain Python."""
    return bool(vars(numba.config)["DISABLE_JIT"])


def helper(function: FunctionType) -> Any:
    """A kernel as others call it: it is compiled into each of them."""
    return numba.njit(function, forceinline=True, **_OPTIONS)


def _numba_type(kind: Kind) -> Any:
    if isinstance(kind, ArrayKind):
        item = numba.from_dtype(kind.dtype)
        return types.Array(
            item, kind.dimensions, "C" if kind.is_contiguous else "A", aligned=kind.is_aligned
        )
    if isinstance(kind, TupleKind):
        return types.BaseTuple.from_types(list(map(_numba_type, kind.items)), kind.made_by)
    return _NUMBERS[kind]


def _lacking(module: llvm.ModuleRef) -> list[str]:
    """The functions and data that some code uses, and that neither it nor the C library has."""
    process, named = ctypes.CDLL(None), [*module.functions, *module.global_variables]
    used = (each.name for each in named if each.is_declaration)
    return [name for name in used if not (name.startswith("llvm.") or hasattr(process, name))]


def compiled(function: FunctionType, kinds: Sequence[Kind], numbers: int) -> MachineCode:
    """A kernel's code for arguments of these kinds, which flatten to so many numbers."""
    signature = tuple(map(_numba_type, kinds))
    dispatcher = numba.njit(function, **_OPTIONS)
    dispatcher.compile(signature)
    made = dispatcher.overloads[signature]
    module, symbol = llvm.parse_assembly(made.library.get_llvm_str()), made.fndesc.mangled_name
    parameters = [str(each.type) for each in module.get_function(symbol).arguments]
    assert len(parameters) == _RESULT_AND_EXCEPTION + numbers, "Numba passes arguments otherwise"
    assert made.signature.return_type in (types.none, types.int64), made.signature
    assert not _lacking(module), _lacking(module)
    _, _, (file, _) = made.library.serialize_using_object_code()
    return MachineCode(file, symbol, parameters)
