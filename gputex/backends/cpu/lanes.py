"""Explicit SIMD vectors for Numba kernels. LLVM splits them to suit any processor.

Vectors have + - * / | & >> and comparisons. Nothing is reordered, so the registers' width changes no result.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, models, overload, register_model

from gputex.backends.compiling import inlined

Vector: TypeAlias = np.ndarray  # a value of the type `Lanes`, in a kernel's annotations
_COMPARISONS = ("<", ">", "==")


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int):
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, lanes: Lanes):
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def use_wide_registers(builder: ir.IRBuilder) -> None:
    """Without this, LLVM halves 512-bit vectors on Intel processors."""
    set.add(builder.function.attributes, '"min-legal-vector-width"="512"')


def broadcast(builder: ir.IRBuilder, value: ir.Value, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, count), ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), count), None))


def call_llvm(builder: ir.IRBuilder, name: str, *vectors: ir.Value, flags: tuple[str, ...] = ()) -> Any:
    """Calls an LLVM intrinsic that is overloaded on one vector type."""
    vector = vectors[0].type
    signature = ir.FunctionType(vector, [operand.type for operand in vectors])
    full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, full_name), vectors, fastmath=flags
    )


_primitive: Any = intrinsic(prefer_literal=True)


@_primitive
def load(typing: Context, address: types.CPointer, index: types.Integer, count: types.IntegerLiteral) -> Any:
    """`count` elements from address[index] on."""
    lanes = Lanes(address.dtype, count.literal_value)

    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: list) -> Any:
        use_wide_registers(builder)
        start = builder.gep(args[0], [args[1]])
        return builder.load(builder.bitcast(start, context.get_value_type(lanes).as_pointer()), align=1)

    return lanes(address, types.int64, count), generate


@_primitive
def store(typing: Context, address: types.CPointer, index: types.Integer, lanes: Lanes) -> Any:
    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: list) -> None:
        start = builder.gep(args[0], [args[1]])
        builder.store(args[2], builder.bitcast(start, args[2].type.as_pointer()), align=1)

    return (types.none(address, types.int64, lanes), generate) if lanes.dtype == address.dtype else None


@_primitive
def prefetch(typing: Context, address: types.CPointer, index: types.Integer) -> Any:
    """Asks for the cache line of address[index], which need not exist."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: list) -> None:
        start = builder.bitcast(builder.gep(args[0], [args[1]]), cgutils.voidptr_t)
        arguments = [start, *map(ir.IntType(32), (0, 3, 1))]  # to read data, into the nearest cache
        signature = ir.FunctionType(ir.VoidType(), [own.type for own in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"), arguments)

    return types.none(address, types.int64), generate


@_primitive
def splat(typing: Context, value: types.Number, count: types.IntegerLiteral) -> Any:
    """A vector of `count` times `value`."""
    lanes = Lanes(types.unliteral(value), count.literal_value)
    return lanes(lanes.dtype, count), lambda context, builder, _, args: broadcast(
        builder, args[0], lanes.count
    )


@_primitive
def select(typing: Context, mask: Lanes, if_true: Lanes, if_false: Lanes) -> Any:
    return if_true(mask, if_true, if_false), lambda context, builder, _, args: builder.select(*args)


def _extended(lanes: Lanes, dtype: types.Integer) -> tuple:
    wide = Lanes(dtype, lanes.count)
    return wide(lanes), lambda context, builder, _, given: builder.zext(*given, context.get_value_type(wide))


@_primitive
def widen(typing: Context, lanes: Lanes) -> Any:
    """Unsigned integers in twice as many bits."""
    return _extended(lanes, types.Integer.from_bitwidth(2 * lanes.dtype.bitwidth, signed=False))


@_primitive
def as_words(typing: Context, lanes: Lanes) -> Any:
    """Unsigned integers as int64."""
    return _extended(lanes, types.int64)


@_primitive
def as_reals(typing: Context, lanes: Lanes, example: Lanes) -> Any:
    """Integers, or floats that are no wider, in the type of the floats `example`."""
    name = "fpext" if isinstance(lanes.dtype, types.Float) else "sitofp" if lanes.dtype.signed else "uitofp"
    return example(lanes, example), lambda context, builder, _, args: getattr(builder, name)(
        args[0], args[1].type
    )


@_primitive
def absolute(typing: Context, lanes: Lanes) -> Any:
    return lanes(lanes), lambda context, builder, _, args: call_llvm(builder, "fabs", *args)


@_primitive
def ordered(typing: Context, first: Lanes, second: Lanes) -> Any:
    """The lesser and the greater of floats that are not NaN.

    `least`, stored over one of its operands, would become a masked store, which AMD's AVX2 does slowly.
    """

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list) -> Any:
        both = [call_llvm(builder, name, *args, flags=("nnan", "nsz")) for name in ("minnum", "maxnum")]
        return context.make_tuple(builder, signature.return_type, both)

    return types.UniTuple(first, 2)(first, first), generate


@_primitive
def _split(typing: Context, lanes: Lanes) -> Any:
    """Positive floats as (e, m), where m 2^e is each and m lies from 0.75 to 1.5."""
    width, fraction = lanes.dtype.bitwidth, np.finfo(lanes.dtype.name).nmant
    lowest = int(np.array(0.75, lanes.dtype.name).view(f"int{width}"))

    def generate(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: list) -> Any:
        whole, real = ir.VectorType(ir.IntType(width), lanes.count), args[0].type
        bits, shift = builder.bitcast(args[0], whole), whole(fraction)
        exponent = builder.ashr(builder.sub(bits, whole(lowest)), shift)
        rest = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), real)
        return context.make_tuple(builder, signature.return_type, (builder.sitofp(exponent, real), rest))

    return types.UniTuple(lanes, 2)(lanes), generate


@_primitive
def any_set(typing: Context, lanes: Lanes) -> Any:
    """Whether any integer is not 0."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: list) -> Any:
        bits = ir.IntType(lanes.count * lanes.dtype.bitwidth)
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], bits), bits(0))

    return types.boolean(lanes), generate


@_primitive
def lane_numbers(typing: Context, lanes: Lanes) -> Any:
    """0, 1, 2 and so on, in the type of `lanes`."""
    return lanes(lanes), lambda context, builder, _, args: args[0].type(list(range(lanes.count)))


@_primitive
def like(typing: Context, lanes: Lanes, value: types.Number) -> Any:
    """A vector of the type of `lanes`, filled with `value`."""

    def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: list) -> Any:
        return broadcast(builder, context.cast(builder, args[1], value, lanes.dtype), lanes.count)

    return lanes(lanes, value), generate


@_primitive
def sqrt(typing: Context, lanes: Lanes) -> Any:
    return lanes(lanes), lambda context, builder, _, args: call_llvm(builder, "sqrt", *args)


@_primitive
def multiply_add(typing: Context, first: Lanes, second: Lanes, addend: Lanes) -> Any:
    """first * second + addend, fused where the processor can."""
    return first(first, first, first), lambda context, builder, _, args: call_llvm(builder, "fmuladd", *args)


def _fold(combine: Callable) -> Any:
    """A reduction that joins the two halves of a vector until one element is left."""

    def define(typing: Context, lanes: Lanes) -> Any:
        def generate(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: list) -> Any:
            (vector,) = args
            while (half := vector.type.count // 2) > 0:
                picks = (
                    ir.Constant(ir.VectorType(ir.IntType(32), half), list(range(at, at + half)))
                    for at in (0, half)
                )
                vector = combine(
                    builder, lanes, *(builder.shuffle_vector(vector, vector, pick) for pick in picks)
                )
            return builder.extract_element(vector, ir.IntType(32)(0))

        return lanes.dtype(lanes), generate

    return _primitive(define)


def _apply(builder: ir.IRBuilder, lanes: Lanes, symbol: str, first: ir.Value, second: ir.Value) -> Any:
    real = isinstance(lanes.dtype, types.Float)
    if symbol in _COMPARISONS:
        compare = "fcmp_ordered" if real else "icmp_signed" if lanes.dtype.signed else "icmp_unsigned"
        return getattr(builder, compare)(symbol, first, second)
    return getattr(builder, "f" * real + symbol)(first, second)


total = _fold(lambda builder, lanes, a, b: _apply(builder, lanes, "add", a, b))
greatest = _fold(lambda builder, lanes, a, b: builder.select(_apply(builder, lanes, ">", a, b), a, b))


def _define_operator(function: Callable, symbol: str) -> None:
    @intrinsic
    def apply(typing: Context, first: Lanes, second: Lanes) -> Any:
        result = Lanes(types.boolean, first.count) if symbol in _COMPARISONS else first
        return result(first, second), lambda context, builder, _, args: _apply(builder, first, symbol, *args)

    @overload(function, jit_options={"forceinline": True})
    def choose(first, second):  # type: ignore[no-untyped-def]  # Numba wants both signatures alike
        if isinstance(first, Lanes) and first == second:
            return lambda first, second: apply(first, second)


for _function, _symbol in {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "div",
    operator.lt: "<",
    operator.gt: ">",
    operator.eq: "==",
    operator.or_: "or_",
    operator.and_: "and_",
    operator.rshift: "ashr",
}.items():
    _define_operator(_function, _symbol)


@inlined
def least(first: Vector, second: Vector) -> Vector:
    return select(first < second, first, second)


@inlined
def most(first: Vector, second: Vector) -> Vector:
    return select(first > second, first, second)


@inlined
def log2(lanes: Vector) -> Vector:
    """To 3e-7, relative. That of 0 is finite."""
    exponent, rest = _split(lanes)
    ratio = (rest - like(rest, 1)) / (rest + like(rest, 1))
    series = like(rest, 2 / math.log(2) / 7)
    for power in (5, 3, 1):
        series = multiply_add(series, ratio * ratio, like(rest, 2 / math.log(2) / power))
    return multiply_add(series, ratio, exponent)
