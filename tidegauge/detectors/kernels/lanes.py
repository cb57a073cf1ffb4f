"""A SIMD vector of float32 for numba, lowered by LLVM to whatever the processor has.

Numba vectorises plain loops but cannot hold a tile of a matrix product in registers, and its
``exp`` is scalar. The functions here are callable from compiled code only and check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]

WIDTH = 32 if "+avx512f" in _FEATURES else 8
"""Lanes in a vector: as many as let eight vectors fill half of the registers."""

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FUSE = ("contract",)

# Adding this rounds a small float32 to an integer, which lands in the lowest bits.
_ROUNDER = 1.5 * 2**23
# 2^f = 1 + f q(f) on [-1/2, 1/2], to float32 precision and exactly at 0.
_POLYNOMIAL = [
    *np.polynomial.Chebyshev.interpolate(lambda f: np.expm1(f * np.log(2)) / f, 5, [-0.5, 0.5])
    .cutdeg(4)
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1],
    1.0,
]


class _Lanes(types.Type):
    """Numba's name for the vector."""


_lanes = _Lanes("lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _FLOATS)


def _constant(value: float) -> ir.Constant:
    return ir.Constant(_FLOATS, [float(value)] * WIDTH)


def _repeat(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    first = builder.insert_element(_constant(0), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTEGERS, None))


def _address(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    index = cgutils.unpack_tuple(builder, arguments[1])
    return cgutils.get_item_pointer(context, builder, kind, array, index)


def _lesser(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _greater(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _define(function: Any, emit: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]) -> None:
    type_callable(function)(lambda _: lambda a, b: _lanes if a == b == _lanes else None)
    lower_builtin(function, _lanes, _lanes)(lambda _, builder, __, pair: emit(builder, *pair))


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))


@intrinsic
def lesser(_: Any, a: Any, b: Any) -> Any:
    """The smaller of two vectors, lane by lane."""
    return _lanes(a, b), lambda _, builder, __, pair: _lesser(builder, *pair)


@intrinsic
def greater(_: Any, a: Any, b: Any) -> Any:
    """The larger of two vectors, lane by lane."""
    return _lanes(a, b), lambda _, builder, __, pair: _greater(builder, *pair)


@intrinsic
def repeat(_: Any, value: Any) -> Any:
    """A number in every lane."""
    return _lanes(types.float32), lambda _, builder, __, values: _repeat(builder, values[0])


@intrinsic
def spread(_: Any, array: Any, index: Any) -> Any:
    """``array[index]`` in every lane."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return _repeat(builder, builder.load(_address(context, builder, signature, arguments)))

    return _lanes(array, index), emit


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The ``WIDTH`` values of a float32 array that start at a tuple of indices."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return _lanes(array, index), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The reverse of ``load``."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return types.void(array, index, vector), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start bringing ``array[index]`` into the cache."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(
            _address(context, builder, signature, arguments), cgutils.voidptr_t
        )
        # For reading, into every level of the cache, as data.
        operands = [address, *map(ir.IntType(32), (0, 3, 1))]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind), operands
        )

    return types.void(array, index), emit


@intrinsic
def least(_: Any, vector: Any) -> Any:
    """The smallest lane."""

    def emit(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> ir.Value:
        value, step = arguments[0], WIDTH
        while step := step // 2:
            across = ir.Constant(_INTEGERS, [lane ^ step for lane in range(WIDTH)])
            value = _lesser(builder, value, builder.shuffle_vector(value, value, across))
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float32(vector), emit


@intrinsic
def exp2(_: Any, vector: Any) -> Any:
    """Two to the power of each lane, clipped to [-100, 0] to keep clear of subnormal numbers."""

    def emit(_: Any, builder: ir.IRBuilder, __: Any, arguments: Any) -> ir.Value:
        power = _lesser(builder, _greater(builder, arguments[0], _constant(-100)), _constant(0))
        rounded = builder.fadd(power, _constant(_ROUNDER))
        fraction = builder.fsub(power, builder.fsub(rounded, _constant(_ROUNDER)))
        value = _constant(_POLYNOMIAL[0])
        for coefficient in _POLYNOMIAL[1:]:
            product = builder.fmul(value, fraction, flags=_FUSE)
            value = builder.fadd(product, _constant(coefficient), flags=_FUSE)
        shift = ir.Constant(_INTEGERS, [23] * WIDTH)
        exponent = builder.shl(builder.bitcast(rounded, _INTEGERS), shift)
        return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), exponent), _FLOATS)

    return _lanes(vector), emit
