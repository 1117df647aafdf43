"""What the passes need beyond `msrf_graph.simd`, on vectors of eight float64.

`exp` and `log` follow the scalar ones of `msrf_graph.kernels`, and are as exact. An *intrinsic* tells numba
which LLVM instructions to emit: its `generate` runs when a kernel is compiled, and `build` writes them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from msrf_graph import simd
from msrf_graph.kernels import inline, loop
from msrf_graph.kernels.interpreting import in_python

WIDTH = simd.BYTES // 8

_INDEX = ir.IntType(32)
_REALS = ir.VectorType(ir.DoubleType(), WIDTH)
_WHOLES = ir.VectorType(ir.IntType(64), WIDTH)
_FUSED = ("contract",)

_MANTISSA_BITS = 52
_BIAS = 1023  # of a float64's exponent
_LOWEST = (1 - _BIAS) * math.log(2)  # below it, 2^n has no exponent
_TINY = 2.0 ** (1 - _BIAS)
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + _BIAS  # a sum with it is a whole number, whose low bits are an exponent
_LN_2_HIGH = 0.693359375  # it has so few bits that its multiples are not rounded
_LN_2_LOW = -2.1219444005469058e-4
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))  # the bits of the least m in `log`
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13))
_ARTANH_SERIES = tuple(2 / k for k in range(1, 20, 2))


def _reals(number: float) -> Any:
    return ir.Constant(_REALS, [number] * WIDTH)


def _wholes(number: int) -> Any:
    return ir.Constant(_WHOLES, [number] * WIDTH)


def _times_plus(build: Any, a: Any, b: Any, c: Any) -> Any:
    return build.fadd(build.fmul(a, b, flags=_FUSED), c, flags=_FUSED)


def _polynomial(build: Any, x: Any, coefficients: Sequence[float]) -> Any:
    """Horner's rule on the even and the odd powers, which the processor works on side by side."""
    square = build.fmul(x, x)
    halves = []
    for half in (coefficients[::2], coefficients[1::2]):
        value = _reals(half[-1])
        for coefficient in half[-2::-1]:
            value = _times_plus(build, value, square, _reals(coefficient))
        halves.append(value)
    return _times_plus(build, halves[1], x, halves[0])


@in_python(lambda vector: _compiled(vector, is_exp=True))
@intrinsic
def exp(_: Any, vector: Any) -> Any:
    """e^x = 2^n e^r, for x below 700. NaN, which comes of inf - inf, gives 0."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        normal = build.fcmp_ordered(">", values[0], _reals(_LOWEST))
        x = build.select(normal, values[0], _reals(0.0))
        rounded = _times_plus(build, x, _reals(math.log2(math.e)), _reals(_ROUNDER))
        n = build.fsub(rounded, _reals(_ROUNDER))
        r = _times_plus(build, n, _reals(-_LN_2_LOW), _times_plus(build, n, _reals(-_LN_2_HIGH), x))
        power = build.bitcast(build.shl(build.bitcast(rounded, _WHOLES), _wholes(_MANTISSA_BITS)), _REALS)
        return build.select(normal, build.fmul(_polynomial(build, r, _EXP_SERIES), power), _reals(0.0))

    return vector(vector), generate


@in_python(lambda vector: _compiled(vector, is_exp=False))
@intrinsic
def log(_: Any, vector: Any) -> Any:
    """ln(2^n m) = n ln 2 + 2 artanh((m - 1) / (m + 1)), for finite x >= 0."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        bits = build.bitcast(values[0], _WHOLES)
        n = build.ashr(build.sub(bits, _wholes(_ROOT_HALF)), _wholes(_MANTISSA_BITS))
        m = build.bitcast(build.sub(bits, build.shl(n, _wholes(_MANTISSA_BITS))), _REALS)
        s = build.fdiv(build.fsub(m, _reals(1.0)), build.fadd(m, _reals(1.0)))
        whole = build.sitofp(build.trunc(n, ir.VectorType(_INDEX, WIDTH)), _REALS)
        series = _polynomial(build, build.fmul(s, s), _ARTANH_SERIES)
        value = _times_plus(build, series, s, build.fmul(whole, _reals(math.log(2))))
        return build.select(build.fcmp_ordered(">=", values[0], _reals(_TINY)), value, _reals(-math.inf))

    return vector(vector), generate


def _compiled(vector: np.ndarray, is_exp: bool) -> np.ndarray:
    """An interpreted kernel calls the compiled `exp` and `log`, since numpy's round otherwise."""
    result = np.empty(WIDTH)
    _exp_or_log(vector, is_exp, result)
    return result


@loop
def _exp_or_log(numbers: np.ndarray, is_exp: bool, result: np.ndarray) -> None:
    vector = simd.load(numbers, 0)
    simd.store(result, 0, exp(vector) if is_exp else log(vector))


@in_python(lambda vector, index: vector[index])
@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One of a vector's numbers."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        return build.extract_element(*values)

    return types.float64(vector, types.intp), generate


@in_python(lambda array, start, offsets, at: array[np.int64(start) + offsets[at : at + WIDTH]])
@intrinsic
def gather(_: Any, array: Any, start: Any, offsets: Any, at: Any) -> Any:
    """The vector array[start + offsets[at : at + WIDTH]]."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        first = build.gep(context.make_array(array)(context, build, values[0]).data, [values[1]])
        places = build.gep(context.make_array(offsets)(context, build, values[2]).data, [values[3]])
        gathered = _REALS(None)
        for i in range(WIDTH):
            offset = build.zext(build.load(build.gep(places, [_INDEX(i)])), _WHOLES.element)
            gathered = build.insert_element(gathered, build.load(build.gep(first, [offset])), _INDEX(i))
        return gathered

    return simd._Vector(array.dtype)(array, types.intp, offsets, types.intp), generate


@in_python(lambda array, at: None)
@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring array[at] into the second-level cache. It may lie outside the array."""

    def generate(context: Any, build: Any, signature: Any, values: Any) -> None:
        address = build.gep(context.make_array(array)(context, build, values[0]).data, [values[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(build.module, kind, "llvm.prefetch.p0")
        read, second_level, data = _INDEX(0), _INDEX(2), _INDEX(1)
        build.call(function, [build.bitcast(address, cgutils.voidptr_t), read, second_level, data])

    return types.none(array, types.intp), generate


@inline
def padded(count: int) -> int:
    """The count, rounded up to whole vectors."""
    return (count + WIDTH - 1) & -WIDTH


@inline
def store_some(array: np.ndarray, at: int, vector: Any, count: int) -> None:
    """Store the vector's first `count` numbers, or all if it has no more."""
    if count >= WIDTH:
        simd.store(array, at, vector)
    else:
        for i in range(WIDTH - 1):
            if i < count:
                array[np.uint64(at + i)] = lane(vector, i)
