"""The decorators that compile a function with numba."""

from collections.abc import Callable
from typing import Any

import numba

from msrf_graph.kernels.cache import KernelCache
from msrf_graph.kernels.interpreting import InlineFunction, Kernel
from msrf_graph.kernels.pipeline import Pipeline

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# Of the fastmath flags only fused multiply-add: the others would break `inf`, which forbids a state.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}

# `_nrt` is numba's runtime, which allocates arrays and counts the references to them.
INLINED = {**_OPTIONS, "forceinline": True, "_nrt": False}


def _jitted(function: Callable[..., Any], dispatcher_type: type, options: dict[str, Any]) -> Any:
    """numba's dispatcher for the function, turned into our subclass so that it can also interpret."""
    dispatcher = numba.njit(pipeline_class=Pipeline, **options)(function)
    if not numba.config.DISABLE_JIT:
        dispatcher.__class__ = dispatcher_type
    return dispatcher


def cached(**options: Any) -> Decorator:
    """`numba.njit` with our options, and our cache in the place where `cache=True` puts numba's."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        dispatcher = _jitted(function, Kernel, {**_OPTIONS, **options})
        dispatcher._cache = KernelCache(dispatcher)
        return dispatcher

    return decorate


kernel = cached(_nrt=True)
"""Compile a function."""

loop = cached(_nrt=False)
"""Compile a function that allocates nothing. Its slices cost no reference counting."""


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small helper that allocates nothing into the kernels that call it."""
    return _jitted(function, InlineFunction, {"no_cpython_wrapper": True, **INLINED})
