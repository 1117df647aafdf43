"""Arithmetic that a kernel's loop can vectorise: exp, log, sums and random numbers."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, overload

from msrf_graph.kernels.compiling import INLINED, cached, inline, loop
from msrf_graph.kernels.interpreting import in_python

_LN_2 = math.log(2)
_LOG2_E = math.log2(math.e)

# ln 2 in two parts (Cody and Waite). The first has so few bits that its multiples are not rounded.
_LN_2_HIGH = 0.693359375
_LN_2_LOW = -2.1219444005469058e-4


class _Precision(NamedTuple):
    """A floating-point format, and how far each series must go to fill its mantissa."""

    real: Any
    whole: Any  # the integer type of the same size
    mantissa_bits: int
    exponent_bias: int
    exp_degree: int
    log_degree: int


_SINGLE = _Precision(np.float32, np.int32, mantissa_bits=23, exponent_bias=127, exp_degree=6, log_degree=7)
_DOUBLE = _Precision(np.float64, np.int64, mantissa_bits=52, exponent_bias=1023, exp_degree=12, log_degree=19)


def exp(x: Any) -> Any:
    """e^x, without the library call that stops a kernel's loop from vectorising. For x below 88."""
    return np.exp(x)


def log(x: Any) -> Any:
    """ln x, without the library call that stops a kernel's loop from vectorising. For finite x >= 0."""
    return np.log(x)


@overload(exp, jit_options=INLINED)
def _exp(x: Any) -> Callable[[Any], Any]:
    """e^x = 2^n e^r, with |r| <= ln(2) / 2, and e^r from its Taylor series."""
    real, whole, bits, bias, degree, _ = _SINGLE if x == numba.float32 else _DOUBLE
    series = tuple(real(1 / math.factorial(k)) for k in range(degree, -1, -1))
    lowest = real((1 - bias) * _LN_2)  # below it, 2^n has no exponent

    def compiled(x: Any) -> Any:
        clipped = x if x > lowest else lowest
        n = np.floor(clipped * real(_LOG2_E) + real(0.5))
        r = clipped - n * real(_LN_2_HIGH) - n * real(_LN_2_LOW)
        value = real(0)
        for coefficient in series:
            value = value * r + coefficient
        power = whole(whole(np.int32(n) + bias) << bits).view(real)
        return value * power if x > lowest else real(0)

    return compiled


@overload(log, jit_options=INLINED)
def _log(x: Any) -> Callable[[Any], Any]:
    """x = 2^n m, with m near 1, and ln m = 2 artanh((m - 1) / (m + 1)) from its Taylor series."""
    real, whole, bits, _, _, degree = _SINGLE if x == numba.float32 else _DOUBLE
    series = tuple(real(2 / k) for k in range(degree, 0, -2))
    root_half = real(math.sqrt(0.5)).view(whole)
    tiny = np.finfo(real).tiny

    def compiled(x: Any) -> Any:
        pattern = real(x).view(whole)
        n = whole(whole(pattern - root_half) >> bits)
        m = whole(pattern - (n << bits)).view(real)
        s = (m - real(1)) / (m + real(1))
        value = real(0)
        for coefficient in series:
            value = value * (s * s) + coefficient
        return value * s + real(np.int32(n)) * real(_LN_2) if x >= tiny else real(-np.inf)

    return compiled


def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    """`multiply_add` when it is interpreted. numpy has no fused form, so it may need one small kernel."""
    if set(np.ravel(a).tolist()) <= {-1, 0, 1}:  # the product is exact, so the sum is the only rounding
        return a * b + c
    if isinstance(c, np.ndarray):
        return np.fromiter(map(_compiled_multiply_add, a.tolist(), b.tolist(), c.tolist()), float)
    return np.float64(_compiled_multiply_add(a, b, c))


@in_python(_multiply_add)
@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, of float64 numbers or vectors. It is rounded once if the processor can, by Python too.

    For `interpretable` kernels. Written out, it would be rounded once when compiled and twice when not.
    """

    def generate(context: Any, build: Any, signature: Any, values: Any) -> Any:
        kind = values[0].type
        name = f"llvm.fmuladd.v{kind.count}f64" if isinstance(kind, ir.VectorType) else "llvm.fmuladd.f64"
        function = get_or_insert_function(build.module, ir.FunctionType(kind, [kind] * 3), name)
        return build.call(function, values)

    operand = numba.float64 if isinstance(c, numba.types.Number) else c
    return operand(operand, operand, operand), generate


@loop
def _compiled_multiply_add(a: float, b: float, c: float) -> float:
    return multiply_add(a, b, c)


@cached(_nrt=False, fastmath={"reassoc"})
def total(values: np.ndarray) -> float:
    """The float64 sum of a contiguous vector, vectorised."""
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@inline
def uniform(position: int) -> float:
    """The number in [0, 1) at a position of the SplitMix64 stream (Steele, Lea and Flood, 2014).

    It has no state, so a loop over positions vectorises. Give each chain a random starting position.
    """
    # The products are meant to wrap round, which `*` would report as an overflow when it is interpreted.
    z = np.multiply(np.uint64(position), np.uint64(0x9E3779B97F4A7C15))
    z = np.multiply(z ^ (z >> np.uint64(30)), np.uint64(0xBF58476D1CE4E5B9))
    z = np.multiply(z ^ (z >> np.uint64(27)), np.uint64(0x94D049BB133111EB))
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53
