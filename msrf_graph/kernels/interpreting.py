"""Runs a kernel as the Python that it is written in, while that is quicker than compiling it.

Compiling the kernels of an exact query takes seconds, and interpreting them on a small model takes
milliseconds. So an `interpretable` kernel that is not in the cache is interpreted, until that has taken a few
seconds in all on this machine, or a large model comes. From then on, kernels are compiled.

Both ways must give the same bits, or an answer would depend on what the cache holds. numba widens integers to
64 bits and numpy does not, so a call that overflows is dropped, and made again in compiled code. The other
differences are for the kernel's author to avoid: see "Working on kernels" in docs/architecture.md.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numba.core.registry import CPUDispatcher
from numba.extending import _Intrinsic

from msrf_graph.kernels.allowance import Allowance
from msrf_graph.kernels.arguments import arrays_in, call_on_copies, overlap, with_python_numbers

_LARGE_BYTES = 1_000_000  # of a call's arrays: an interpreted pass over so many takes about a second
_SHARE_OF_A_CALL = 0.2  # of the allowance. A longer call is dropped, and its kernel is compiled
_REASONS_TO_COMPILE = ArithmeticError, IndexError, TimeoutError, TypeError, ValueError


class _Call(threading.local):
    deadline = math.inf  # of the call that this thread is interpreting, in its processor time


_call = _Call()
_allowance = Allowance()


def interpretable(kernel: Any) -> Any:
    """Above `@kernel` or `@loop`: Python gives this kernel's very bits, and so may run it on small arrays."""
    kernel.is_interpretable = True
    return kernel


def stop_interpreting() -> None:
    """From now on this process compiles every kernel that it calls, as is right before timing one."""
    _allowance.withdraw()


def is_interpreting() -> bool:
    """Whether this thread is inside an interpreted kernel."""
    return _call.deadline < math.inf


def in_python(meaning: Callable[..., Any]) -> Callable[[Any], Any]:
    """Above `@intrinsic`: what an interpreted kernel calls in its place."""

    def decorate(intrinsic: Any) -> Any:
        intrinsic.__class__ = _CallableIntrinsic
        intrinsic.meaning = meaning
        return intrinsic

    return decorate


class _CallableIntrinsic(_Intrinsic):
    def __call__(self, *arguments: Any) -> Any:
        return self.meaning(*arguments)


class InlineFunction(CPUDispatcher):
    """An `inline` function. Called from Python, it is interpreted."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if time.thread_time() > _call.deadline:
            raise TimeoutError
        return self.py_func(*arguments, **keywords)


class Kernel(CPUDispatcher):
    """A function that Python calls. Once it is compiled for some types, calls with those never come here."""

    is_interpretable = False

    def _compile_for_args(self, *arguments: Any) -> Callable[..., Any]:
        """numba asks this when it meets new types, and calls what it returns."""
        if self.is_interpretable:
            if is_interpreting():
                return self.py_func
            if self._is_worth_interpreting(arguments):
                return self._interpret
        return self._compiled_for(arguments)

    def _is_worth_interpreting(self, arguments: tuple[Any, ...]) -> bool:
        arrays = arrays_in(arguments)
        if sum(array.nbytes for array in arrays) > _LARGE_BYTES:
            stop_interpreting()
        if not _allowance.is_left or overlap(arrays):
            return False
        if any(array.dtype == np.float32 for array in arrays):  # beside a Python float, only numba widens it
            return False
        self._compilation_chain_init_hook()  # numba's extensions are a part of the cache's key
        return self._cache.lacks(tuple(map(self.typeof_pyval, arguments)))

    def _compiled_for(self, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        start = time.thread_time()
        compiled = super()._compile_for_args(*arguments)
        _call.deadline += time.thread_time() - start  # an interpreted caller does not pay for this
        return compiled

    def _interpret(self, *arguments: Any) -> Any:
        with suppress(*_REASONS_TO_COMPILE), _on_the_clock(), np.errstate(all="ignore", over="raise"):
            return with_python_numbers(call_on_copies(self.py_func, arguments))
        return self._compiled_for(arguments)(*arguments)


@contextmanager
def _on_the_clock() -> Iterator[None]:
    """Within the block, an `inline` function raises `TimeoutError` if the call has taken too long."""
    limit = _SHARE_OF_A_CALL * _allowance.seconds
    _call.deadline = time.thread_time() + limit
    try:
        yield
    finally:
        unused = _call.deadline - time.thread_time()
        _call.deadline = math.inf
        _allowance.spend(limit - unused)
