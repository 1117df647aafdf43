"""Tools for compiled inner loops. Public: plugins write their kernels with them too.

A kernel is serial, cached on disk and releases the GIL; `in_parallel` spreads calls over threads.
numba's own `parallel=True` is not used, as its threading layers are not safe under both fork and threads.
"""

import math
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from numba.extending import overload

__all__ = ["checkpoint", "exp", "in_parallel", "inline", "kernel", "log", "loop", "total", "uniform"]

Item = TypeVar("Item")
Result = TypeVar("Result")
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# Of the fastmath flags only fused multiply-add: the others would break `inf`, which forbids a state.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


def _cached(**options: Any) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return numba.njit(cache=True, **{**_OPTIONS, **options})(function)
        except RuntimeError:  # numba found nowhere to write: neither beside the source nor in the user's home
            return numba.njit(**{**_OPTIONS, **options})(function)

    return decorate


kernel = _cached(_nrt=True)
"""Compile a function."""

loop = _cached(_nrt=False)
"""Compile a function that allocates nothing. Its slices cost no reference counting."""

inline: Decorator = numba.njit(_nrt=False, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
"""Compile a small helper that allocates nothing into the kernels that call it. Python cannot call it."""


def exp(x: Any) -> Any:
    """e^x, without the library call that stops a kernel's loop from vectorising. For x below 88."""
    return np.exp(x)


def log(x: Any) -> Any:
    """ln x, without the library call that stops a kernel's loop from vectorising. For finite x >= 0."""
    return np.log(x)


def _layout(x: Any) -> tuple[Any, Any, int, int]:
    """The float type, the integer type of its size, the mantissa's bits and the exponent's bias."""
    return (np.float32, np.int32, 23, 127) if x == numba.float32 else (np.float64, np.int64, 52, 1023)


_INLINED = {**_OPTIONS, "forceinline": True, "_nrt": False}


@overload(exp, jit_options=_INLINED)
def _exp(x: Any) -> Callable[[Any], Any]:
    real, whole, bits, bias = _layout(x)
    series = tuple(real(1 / math.factorial(k)) for k in range(12 if bits == 52 else 6, -1, -1))
    lowest = real((1 - bias) * math.log(2))
    ln2_high, ln2_low = real(0.693359375), real(-2.1219444005469058e-4)

    def compiled(x: Any) -> Any:  # e^x = 2^n e^r, with |r| <= ln(2) / 2
        clipped = x if x > lowest else lowest
        n = np.floor(clipped * real(1.4426950408889634) + real(0.5))
        r = clipped - n * ln2_high - n * ln2_low
        value = real(0)
        for coefficient in series:
            value = value * r + coefficient
        power = whole(whole(np.int32(n) + bias) << bits).view(real)
        return value * power if x > lowest else real(0)

    return compiled


@overload(log, jit_options=_INLINED)
def _log(x: Any) -> Callable[[Any], Any]:
    real, whole, bits, _ = _layout(x)
    series = tuple(real(2 / k) for k in range(19 if bits == 52 else 7, 0, -2))
    root_half, tiny = real(math.sqrt(0.5)).view(whole), np.finfo(real).tiny

    def compiled(x: Any) -> Any:  # x = 2^n m, with m near 1, and ln m = 2 artanh((m - 1) / (m + 1))
        pattern = real(x).view(whole)
        n = whole(whole(pattern - root_half) >> bits)
        m = whole(pattern - (n << bits)).view(real)
        s = (m - real(1)) / (m + real(1))
        value = real(0)
        for coefficient in series:
            value = value * (s * s) + coefficient
        return value * s + real(np.int32(n)) * real(0.6931471805599453) if x >= tiny else real(-np.inf)

    return compiled


@_cached(_nrt=False, fastmath={"reassoc"})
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
    z = np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


def _threads() -> int:
    if setting := os.environ.get("MSRF_THREADS"):
        return max(1, int(setting))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="msrf-kernel")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a forked child has none of the pool's threads


_local = threading.local()


def _as_helper(stopping: threading.Event, share: Callable[[int], None], first: int) -> None:
    _local.stopping = stopping
    share(first)


def checkpoint() -> None:
    """Call it now and then in a long task of `in_parallel`, so that Ctrl-C need not wait for its end."""
    if hasattr(_local, "stopping") and _local.stopping.is_set():
        raise KeyboardInterrupt


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, on up to `MSRF_THREADS` threads (default: one a core).

    Cut the work by its size, never by the thread count, and the answer is the same on any machine.
    """
    work = list(items)
    checkpoint()
    if len(work) < 2 or hasattr(_local, "stopping"):
        return [function(item) for item in work]
    threads = min(_threads(), len(work))
    results: list[Any] = [None] * len(work)

    def share(first: int) -> None:
        for index in range(first, len(work), threads):
            if not stopping.is_set():
                results[index] = function(work[index])

    stopping = threading.Event()
    others = [_pool().submit(_as_helper, stopping, share, first) for first in range(1, threads)]
    try:
        share(0)
        wait(others)
    except BaseException:  # Ctrl-C reaches the main thread alone
        stopping.set()
        wait(others)
        raise
    for other in others:
        other.result()
    return results
