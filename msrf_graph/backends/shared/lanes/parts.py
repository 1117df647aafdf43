"""Cuts work into parts for threads. Work is counted in table entries, each about a nanosecond."""

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from msrf_graph.kernels import in_parallel
from msrf_graph.simd import aligned

Part = TypeVar("Part")
Result = TypeVar("Result")

_WORTH_A_THREAD = 100_000  # less is done before a second thread has woken
_PART = 250_000  # beside this, the call from Python that starts a part is a few percent
_MOST_PARTS = 64


def power_of_two_up_to(number: int) -> int:
    return 1 << (number.bit_length() - 1)


def count_parts(work: float, most: int = _MOST_PARTS) -> int:
    """How many parts to cut so much work into: a power of two, which most numbers of cores share evenly."""
    if work < _WORTH_A_THREAD:
        return 1
    return power_of_two_up_to(int(min(max(work / _PART, 2), most)))


def cut(work: np.ndarray) -> list[slice]:
    """Slices of about equal work, of items that take this much `work` (n,) each."""
    count = count_parts(work.sum())
    if count == 1:
        return [slice(0, len(work))] if len(work) else []
    done = work.cumsum()
    middles = done - work / 2
    ends = np.searchsorted(middles, np.linspace(0, done[-1], count + 1)).tolist()
    return [slice(start, end) for start, end in itertools.pairwise(ends) if start < end]


def cut_evenly(items: int, work: float) -> list[slice]:
    """Slices of about equal length, of like items that take this much work in all."""
    count = min(count_parts(work), items)
    return [slice(items * part // count, items * (part + 1) // count) for part in range(count)]


def each_part(function: Callable[[Part], Result], parts: Sequence[Part], work: float) -> list[Result]:
    """`in_parallel`, unless the parts are too little work in all."""
    if work < _WORTH_A_THREAD:
        return list(map(function, parts))
    return in_parallel(function, parts)


class Scratch:
    """Room for a kernel to work in: an array for each thread that asks."""

    def __init__(self, size: int, real: type) -> None:
        self._size = size
        self._real = real
        self._arrays: dict[int, np.ndarray] = {}

    def own(self) -> np.ndarray:
        thread = threading.get_ident()
        if thread not in self._arrays:
            self._arrays[thread] = aligned(self._size, self._real)
        return self._arrays[thread]
