"""The compiled form of `vectors`, as LLVM's vector instructions, which suit any processor."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

from dataledger.text import vectors

Emit = Callable[..., Any]
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_ARITHMETIC = {
    "add": (operator.add, operator.iadd),
    "sub": (operator.sub, operator.isub),
    "mul": (operator.mul, operator.imul),
    "and_": (operator.and_, operator.iand),
    "or_": (operator.or_, operator.ior),
    "xor": (operator.xor, operator.ixor),
}
_COMPARISONS = {"<": operator.lt, ">": operator.gt, "==": operator.eq, "!=": operator.ne}
_COMPARISONS |= {"<=": operator.le, ">=": operator.ge}


class _Vector(types.Type):
    def __init__(self, item: Any, length: int) -> None:
        self.item, self.length = item, length
        self.code = ir.VectorType(ir.IntType(getattr(item, "bitwidth", 1)), length)
        super().__init__(f"vector({item}, {length})")


@register_model(_Vector)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, kind.code)


def _compiles(function: Any, result: Callable[..., Any], *kinds: Any) -> Callable[[Emit], Emit]:
    """Says how a function is compiled for some kinds of arguments, and what type it then gives."""

    class Typing(templates.AbstractTemplate):
        def generic(self, given: Any, _: Any) -> Any:
            suits = len(given) == len(kinds) and all(map(isinstance, given, kinds))
            returned = result(*given) if suits else None
            return None if returned is None else returned(*given)

    templates.infer_global(function)(Typing)
    register: Callable[[Emit], Emit] = lower_builtin(function, *kinds)
    return register


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _spread(builder: Any, value: Any, kind: _Vector) -> Any:
    first = builder.insert_element(kind.code(None), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, kind.length)(None))


def _place(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """The address of an array's item, and the number of items from there to its end."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    start = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.gep(array.data, [start]), builder.sub(array.nitems, start)


def _loaded(array: Any, _: Any, length: Any) -> _Vector | None:
    return _Vector(array.dtype, length.literal_value) if array.is_c_contig else None


@_compiles(vectors.load, _loaded, types.Array, types.Integer, types.IntegerLiteral)
def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.return_type
    address, left = _place(context, builder, signature, arguments)
    with builder.goto_entry_block():
        padded = builder.alloca(kind.code)
    before = builder.block
    with builder.if_then(builder.icmp_signed("<", left, _INT64(kind.length)), likely=False):
        builder.store(kind.code(None), padded)
        left = _call(builder, "llvm.smax.i64", _INT64, left, _INT64(0))
        cgutils.raw_memcpy(builder, padded, address, left, kind.item.bitwidth // 8)
        near_the_end, copy = builder.block, builder.bitcast(padded, address.type)
    source = builder.phi(address.type)
    source.add_incoming(address, before)
    source.add_incoming(copy, near_the_end)
    return builder.load(builder.bitcast(source, kind.code.as_pointer()), align=1)


@_compiles(vectors.load_inside, _loaded, types.Array, types.Integer, types.IntegerLiteral)
def _load_inside(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _place(context, builder, signature, arguments)[0]
    return builder.load(builder.bitcast(address, signature.return_type.code.as_pointer()), align=1)


@_compiles(vectors.store, lambda *_: types.none, types.Array, types.Integer, _Vector)
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, vector = _place(context, builder, signature, arguments)[0], arguments[2]
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)
    return context.get_dummy_value()


@_compiles(vectors.prefetch, lambda *_: types.none, types.Array, types.Integer)
def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = builder.bitcast(_place(context, builder, signature, arguments)[0], cgutils.voidptr_t)
    to_read, into_every_cache, of_data = _INT32(0), _INT32(3), _INT32(1)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_read, into_every_cache, of_data)
    return context.get_dummy_value()


def _of_value(value: Any, length: Any) -> _Vector:
    return _Vector(value, length.literal_value)


@_compiles(vectors.filled, _of_value, types.Integer, types.IntegerLiteral)
def _filled(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _spread(builder, arguments[0], signature.return_type)


def _of_kind(vector: _Vector, kind: Any) -> _Vector:
    return _Vector(kind.instance_type, vector.length)


@_compiles(vectors.converted, _of_kind, _Vector, types.NumberClass)
def _converted(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    old, new = signature.args[0], signature.return_type
    widen = builder.sext if getattr(old.item, "signed", False) else builder.zext
    return widen(arguments[0], new.code)


@_compiles(vectors.minimum, lambda first, _: first, _Vector, _Vector)
def _minimum(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
    return builder.select(builder.icmp_unsigned("<", *arguments), *arguments)


@_compiles(vectors.as_number, lambda _: types.uint64, _Vector)
def _as_number(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
    return builder.bitcast(*arguments, _INT64)


@_compiles(vectors.bits, lambda _: types.uint64, _Vector)
def _bits(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.zext(builder.bitcast(*arguments, ir.IntType(signature.args[0].length)), _INT64)


@_compiles(vectors.bit_count, lambda _: types.uint64, types.Integer)
def _bit_count(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
    return builder.ctpop(*arguments)


@_compiles(vectors.lowest_bit, lambda _: types.uint64, types.Integer)
def _lowest_bit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
    return builder.cttz(*arguments, cgutils.false_bit)


@_compiles(vectors.chosen, lambda *_: types.uint64, types.Boolean, types.Integer, types.Integer)
def _chosen(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
    choice = builder.select(*arguments)
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


@_compiles(vectors.rotated, lambda *_: types.uint64, types.Integer, types.Integer)
def _rotated(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
    number, places = arguments
    return _call(builder, "llvm.fshl.i64", _INT64, number, number, places)


@_compiles(operator.invert, lambda vector: vector, _Vector)
def _inverted(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    [kind] = signature.args
    return builder.xor(*arguments, _spread(builder, kind.code.element(-1), kind))


def _operator(function: Any, apply: Emit, gives_flags: bool = False) -> None:
    """`apply` takes the builder, the type of the items, and two vectors."""

    def result(left: _Vector, right: Any) -> _Vector | None:
        if isinstance(right, _Vector) and right != left:
            return None
        return _Vector(types.boolean, left.length) if gives_flags else left

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (kind, other), (left, right) = signature.args, arguments
        if not isinstance(other, _Vector):
            right = _spread(builder, context.cast(builder, right, other, kind.item), kind)
        return apply(builder, kind.item, left, right)

    for second in (_Vector, types.Integer):
        _compiles(function, result, _Vector, second)(emit)


def _instruction(name: str) -> Emit:
    return lambda builder, _, left, right: getattr(builder, name)(left, right)


def _comparison(sign: str) -> Emit:
    def compare(builder: Any, item: Any, left: Any, right: Any) -> Any:
        return (builder.icmp_signed if item.signed else builder.icmp_unsigned)(sign, left, right)

    return compare


for _name, _functions in _ARITHMETIC.items():
    for _function in _functions:
        _operator(_function, _instruction(_name))
for _sign, _compare in _COMPARISONS.items():
    _operator(_compare, _comparison(_sign), gives_flags=True)
