"""What a draw needs beyond `msrf_graph.simd`, for vectors of float32 with a replica in each lane.

States and indices are held as float32 too, which is exact below 2^24. Nothing is checked.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from msrf_graph.kernels import inline, uniform
from msrf_graph.simd import BYTES, _Vector, minimum

LANES = BYTES // np.dtype(np.float32).itemsize
MOST_ENTRIES = 1 << 24  # of all tables, so that float32 holds every index
WINDOW = 8
"""Consecutive entries that fit in a register, where a permutation reads them much faster than a gather."""

Vector = Any

_VECTOR = _Vector(types.float32)
_BYTE = ir.IntType(8)
_INT = ir.IntType(32)
_HALF = ir.VectorType(ir.FloatType(), WINDOW)
_REALS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)
_STATES = ir.VectorType(ir.IntType(16), LANES)

_PERMUTE = "llvm.x86.avx2.permps"
_GATHER = "llvm.x86.avx2.gather.d.ps.256"

_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_LN_2 = math.log(2)
_POWER_SERIES = tuple(_LN_2**k / math.factorial(k) for k in range(5, -1, -1))  # of 2^r: 2e-6 off at most
_ARTANH_SERIES = tuple(2 / k for k in range(9, 0, -2))  # 1e-6 off at most

# Wellons's "lowbias32" hash, as (shift, multiplier), and an odd step that scatters the lanes' inputs to it.
_HASH = (16, 0x7FEB352D), (15, 0x846CA68B)
_GOLDEN = 0x9E3779B9
_RANDOM_BITS = 22  # so that a draw times a total, rounded, stays below that total


def _spread(build: Any, value: Any) -> Any:
    """A scalar, in every lane."""
    first = build.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return build.shuffle_vector(first, first, _INTS(None))


def _pointer(context: Any, build: Any, signature: Any, values: Any) -> Any:
    """To array[at], for a call that begins with those two arguments."""
    data = context.make_array(signature.args[0])(context, build, values[0]).data
    return build.gep(data, [values[1]])


@intrinsic
def full(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _VECTOR(types.float32), lambda context, build, signature, values: _spread(build, values[0])


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`np.where(a < b, then, otherwise)`."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        return build.select(build.fcmp_ordered("<", *values[:2]), *values[2:])

    return _VECTOR(a, b, then, otherwise), generate


@intrinsic
def load_states(_: Any, states: Any, at: Any) -> Any:
    """The vector that starts at states[at], in an array of uint16."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        pointer = build.bitcast(_pointer(context, build, signature, values), _STATES.as_pointer())
        return build.sitofp(build.zext(build.load(pointer, align=2), _INTS), _REALS)

    return _VECTOR(states, types.intp), generate


@intrinsic
def store_states(_: Any, states: Any, at: Any, vector: Any) -> Any:
    def generate(context: Any, build: Any, signature: Any, values: Any) -> None:
        pointer = build.bitcast(_pointer(context, build, signature, values), _STATES.as_pointer())
        build.store(build.trunc(build.fptosi(values[2], _INTS), _STATES), pointer, align=2)

    return types.none(states, types.intp, _VECTOR), generate


def _call(build: Any, name: str, *arguments: Any) -> Any:
    """One of LLVM's own functions, whose result has the type of its first argument."""
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return build.call(get_or_insert_function(build.module, kind, name), arguments)


def _gathering(near: bool) -> Any:
    """LLVM does not find AVX2's instructions for this by itself. They take half a vector at a time."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        start = _pointer(context, build, signature, values)
        offsets = build.fptosi(values[2], _INTS)
        if "+avx2" not in context.codegen().magic_tuple()[-1]:
            found = _REALS(None)
            for lane in map(_INT, range(LANES)):
                entry = build.load(build.gep(start, [build.extract_element(offsets, lane)]))
                found = build.insert_element(found, entry, lane)
            return found
        halves = []
        for lanes in (range(WINDOW), range(WINDOW, LANES)):
            half = build.shuffle_vector(offsets, offsets, ir.VectorType(_INT, WINDOW)(list(lanes)))
            if near:
                window = build.load(build.bitcast(start, _HALF.as_pointer()), align=4)
                halves.append(_call(build, _PERMUTE, window, half))
            else:
                address = build.bitcast(start, _BYTE.as_pointer())
                every_lane = _HALF(-1.0)
                bytes_per_entry = _BYTE(4)
                halves.append(_call(build, _GATHER, _HALF(None), address, half, every_lane, bytes_per_entry))
        return build.shuffle_vector(*halves, _INTS(list(range(LANES))))

    return intrinsic(lambda _, array, at, offsets: (_VECTOR(array, types.intp, _VECTOR), generate))


gather = _gathering(near=False)
"""array[at + offsets]."""
gather_near = _gathering(near=True)
"""The same for offsets below `WINDOW`. It may read that many entries."""


@intrinsic
def _rounded(_: Any, x: Any) -> Any:
    """To the nearest whole number."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        return _call(build, f"llvm.rint.v{LANES}f32", *values)

    return _VECTOR(x), generate


@intrinsic
def _half_to_the(_: Any, n: Any) -> Any:
    """2^-n, for whole n below `_EXPONENT_BIAS`. At that number it is 0."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        exponent = build.sub(_INTS(_EXPONENT_BIAS), build.fptosi(values[0], _INTS))
        return build.bitcast(build.shl(exponent, _INTS(_MANTISSA_BITS)), _REALS)

    return _VECTOR(n), generate


@intrinsic
def _random_whole(_: Any, seed: Any) -> Any:
    """In each lane, another whole number below 2^`_RANDOM_BITS`."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        bits = build.add(_spread(build, values[0]), _INTS([lane * _GOLDEN % 2**32 for lane in range(LANES)]))
        for shift, multiplier in _HASH:
            bits = build.mul(build.xor(bits, build.lshr(bits, _INTS(shift))), _INTS(multiplier))
        return build.sitofp(build.lshr(bits, _INTS(32 - _RANDOM_BITS)), _REALS)

    return _VECTOR(types.uint32), generate


@inline
def uniforms(position: int) -> Vector:
    """Numbers strictly between 0 and 1, at a position of the stream of `kernels.uniform`."""
    whole = _random_whole(np.uint32(uniform(position) * 2.0**32))
    return (whole + full(0.5)) * full(0.5**_RANDOM_BITS)


@inline
def maximum(a: Vector, b: Vector) -> Vector:
    return where_less(b, a, a, b)


@inline
def weight(cost: Vector) -> Vector:
    """exp(-cost), for a cost from 0 to `inf`. From 88 on it is exactly 0."""
    bits = minimum(cost * full(1 / _LN_2), full(_EXPONENT_BIAS))
    whole = _rounded(bits)
    rest = whole - bits
    value = full(_POWER_SERIES[0])
    for coefficient in _POWER_SERIES[1:]:
        value = value * rest + full(coefficient)
    return value * _half_to_the(whole)


@inline
def log1p(x: Vector) -> Vector:
    """ln(1 + x) = 2 artanh(x / (2 + x)), for x from 0 to 1."""
    ratio = x / (x + full(2))
    square = ratio * ratio
    value = full(_ARTANH_SERIES[0])
    for coefficient in _ARTANH_SERIES[1:]:
        value = value * square + full(coefficient)
    return value * ratio
