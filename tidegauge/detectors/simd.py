"""A SIMD vector of float32 for numba, lowered by LLVM to whatever the processor has.

Numba vectorises plain loops but cannot hold a tile of a matrix product in registers, and its
``exp`` is scalar. The vector functions are callable from compiled code only and check no bounds.

This is the only module that uses llvmlite or anything outside numba's public API. Test it before
raising the bounds on their versions in pyproject.toml.
"""

import operator
import zlib
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from tidegauge.detectors.jit import jit

# Numba notices a change to a function's own file, but not to those of the functions it calls.
_SOURCES = ("simd.py", "layers.py", "kernel/gaussian.py", "kernel/tiles.py", "scan/deviance.py")
_SOURCES_CRC = zlib.crc32(
    b"".join(files(__package__).joinpath(name).read_bytes() for name in _SOURCES)
)

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]

WIDTH = 32 if "+avx512f" in _FEATURES else 8
"""Lanes in a vector: as many as let eight vectors fill half of the registers."""

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FUSE = ("contract",)

_ROOT_HALF_BITS = int(np.float32(0.5**0.5).view(np.int32))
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


def compiled(
    function: Callable[..., Any], fastmath: bool | set[str] = False, *, allocates: bool = False
) -> Any:
    """Compile a function that allocates nothing, and so need not count references.

    ``fastmath`` is always spelled out, or it would be inherited from callers and break ``exp2``.
    """
    function.__qualname__ += f"_{_SOURCES_CRC:x}"  # names the cache file
    return jit(
        function, error_model="numpy", fastmath=fastmath, _nrt=allocates, no_cfunc_wrapper=True
    )


def allocating(function: Callable[..., Any]) -> Any:
    """``compiled``, for a function that makes arrays of its own."""
    return compiled(function, allocates=True)


def reordered(function: Callable[..., Any]) -> Any:
    """``compiled``, and free to reorder sums of finite numbers so as to vectorise them."""
    return compiled(function, {"reassoc", "contract", "nnan", "nsz"})


class _Vector(types.Type):
    """Numba's name for the vector."""


_vector = _Vector("simd_vector")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _FLOATS)


def _constant(value: float) -> ir.Constant:
    return ir.Constant(_FLOATS, [float(value)] * WIDTH)


def _splat(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    first = builder.insert_element(_constant(0), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTEGERS, None))


def _minimum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _maximum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _define(function: Any, emit: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]) -> None:
    """Let a built-in function of two numbers work on two vectors, lane by lane."""
    type_callable(function)(lambda _: lambda a, b: _vector if a == b == _vector else None)
    lower_builtin(function, _vector, _vector)(lambda _, builder, __, pair: emit(builder, *pair))


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(min, _minimum)
_define(max, _maximum)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A number in every lane."""
    return _vector(types.float32), lambda _, builder, __, values: _splat(builder, values[0])


def _instruction(result: types.Type) -> Callable[[Callable[..., Any]], Any]:
    """Let compiled code call a function that emits LLVM, and get a ``result`` from it.

    Callers leave out the builder, and give an array and a tuple of indices for an address.
    """

    def define(emit: Callable[..., Any]) -> Any:
        @lower_builtin(emit, types.VarArg(types.Any))
        def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            if isinstance(kind := signature.args[0], types.Array):
                array = context.make_array(kind)(context, builder, values[0])
                index = cgutils.unpack_tuple(builder, values[1])
                values = cgutils.get_item_pointer(context, builder, kind, array, index), *values[2:]
            return emit(builder, *values)

        type_callable(emit)(lambda _: lambda first, second=None, third=None: result)
        return emit

    return define


@_instruction(_vector)
def load_splat(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """The value at an address in every lane."""
    return _splat(builder, builder.load(address))


@_instruction(_vector)
def load(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """The ``WIDTH`` values of a float32 array that start at an address."""
    return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)


@_instruction(types.void)
def store(builder: ir.IRBuilder, address: ir.Value, vector: ir.Value) -> None:
    """The reverse of ``load``."""
    builder.store(vector, builder.bitcast(address, _FLOATS.as_pointer()), align=4)


@_instruction(types.void)
def prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Start bringing the value at an address into every level of the cache, as data to read."""
    operands = [builder.bitcast(address, cgutils.voidptr_t), *map(ir.IntType(32), (0, 3, 1))]
    kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.call(builder.module.declare_intrinsic("llvm.prefetch", kind.args[:1], kind), operands)


@_instruction(types.float32)
def min_lane(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """The smallest lane."""
    return _fold(builder, vector, partial(_minimum, builder))


@_instruction(types.float32)
def sum_lanes(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """The sum of the lanes."""
    return _fold(builder, vector, builder.fadd)


def _fold(builder: ir.IRBuilder, vector: ir.Value, join: Callable[..., ir.Value]) -> ir.Value:
    step = WIDTH
    while step := step // 2:
        across = ir.Constant(_INTEGERS, [lane ^ step for lane in range(WIDTH)])
        vector = join(vector, builder.shuffle_vector(vector, vector, across))
    return builder.extract_element(vector, ir.IntType(32)(0))


@_instruction(_vector)
def exp2(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """Two to the power of each lane, clipped to [-100, 0] to keep clear of subnormal numbers."""
    return _exp2(builder, vector, -100, 0)


@_instruction(_vector)
def sigmoid(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """The logistic function of each lane."""
    odds = _exp2(builder, builder.fmul(vector, _constant(-np.log2(np.e))), -40, 40)
    return builder.fdiv(_constant(1), builder.fadd(_constant(1), odds))


@_instruction(_vector)
def if_positive(builder: ir.IRBuilder, test: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    """``a`` in the lanes where ``test`` is above 0, and ``b`` in the others."""
    return builder.select(builder.fcmp_ordered(">", test, _constant(0)), a, b)


@_instruction(_vector)
def log1p(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    """log(1 + x) of each lane, for finite x above -1.

    With 1 + x = 2^e m and m near 1, log(m) is 2 atanh((m - 1) / (m + 1)), which has a short series.
    """
    bits = builder.bitcast(builder.fadd(vector, _constant(1)), _INTEGERS)
    shift = _INTEGERS([23] * WIDTH)
    exponent = builder.ashr(builder.sub(bits, _INTEGERS([_ROOT_HALF_BITS] * WIDTH)), shift)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _FLOATS)
    is_small = builder.icmp_signed("==", exponent, _INTEGERS([0] * WIDTH))
    excess = builder.select(is_small, vector, builder.fsub(mantissa, _constant(1)))
    ratio = builder.fdiv(excess, builder.fadd(excess, _constant(2)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / k for k in (7, 5, 3, 1)])
    whole = builder.fmul(builder.sitofp(exponent, _FLOATS), _constant(np.log(2)))
    return builder.fadd(builder.fmul(series, ratio, flags=_FUSE), whole, flags=_FUSE)


def _polynomial(builder: ir.IRBuilder, x: ir.Value, coefficients: list[float]) -> ir.Value:
    value = _constant(coefficients[0])
    for coefficient in coefficients[1:]:
        product = builder.fmul(value, x, flags=_FUSE)
        value = builder.fadd(product, _constant(coefficient), flags=_FUSE)
    return value


def _exp2(builder: ir.IRBuilder, vector: ir.Value, lowest: float, highest: float) -> ir.Value:
    power = _minimum(builder, _maximum(builder, vector, _constant(lowest)), _constant(highest))
    rounded = builder.fadd(power, _constant(_ROUNDER))
    fraction = builder.fsub(power, builder.fsub(rounded, _constant(_ROUNDER)))
    value = _polynomial(builder, fraction, _POLYNOMIAL)
    exponent = builder.shl(builder.bitcast(rounded, _INTEGERS), _INTEGERS([23] * WIDTH))
    return builder.bitcast(builder.add(builder.bitcast(value, _INTEGERS), exponent), _FLOATS)
