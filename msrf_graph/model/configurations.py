"""The configurations of a few variables, in the order of a flat table: the last variable changes fastest."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from msrf_graph.display.text import amount
from msrf_graph.errors import TooLarge

Shape = tuple[int, ...]
"""The numbers of states of a clique's variables."""

MAX_TABLE_ENTRIES = 1 << 28
"""The most table entries (2 GiB) that are made for a backend that needs tables."""

_CHUNK = 1 << 16  # configurations in one call of a cost, so that its temporaries stay small
_MOST_BITS = 1000  # in a table's size. A larger count would only be slow to compute

# The configurations of small tables are cached, as making them takes longer than their costs do.
_CACHED_ENTRIES = 1024
_CACHED_SHAPES = 256


def table_size(shape: Shape) -> int:
    """The number of configurations, or 2^1000 if they are more."""
    if len(shape) > _MOST_BITS and len(shape) - shape.count(1) > _MOST_BITS:
        return 1 << _MOST_BITS
    return min(math.prod(shape), 1 << _MOST_BITS)


def check_table_size(shape: Shape, count: int, owner: object) -> None:
    """Raise `TooLarge` if `count` tables of this shape would pass the limit. The message names `owner`."""
    check_entries(count * table_size(shape), owner)


def check_entries(entries: int, owner: object) -> None:
    if entries > MAX_TABLE_ENTRIES:
        raise TooLarge(
            f"this needs the costs of {owner} as tables, which would take {amount(8 * entries)}, and the "
            f"limit is {amount(8 * MAX_TABLE_ENTRIES)}"
        )


def configurations(shape: Sequence[int], entries: np.ndarray) -> np.ndarray:
    """The states (n, arity) at these entries of a flat table. Unlike numpy, it has no limit of 64 axes."""
    states = np.empty((len(shape), len(entries)), np.int64)
    for axis in reversed(range(len(shape))):
        entries, states[axis] = np.divmod(entries, shape[axis])
    return states.T


def tabulated(cost: Callable[[np.ndarray], np.ndarray], shape: Shape) -> np.ndarray:
    """The flat table of a function of states (n, arity)."""
    size = math.prod(shape)
    if size <= _CACHED_ENTRIES:
        return cost(_all_configurations(shape).copy())
    table = np.empty(size)
    for start in range(0, size, _CHUNK):
        stop = min(start + _CHUNK, size)
        table[start:stop] = cost(configurations(shape, np.arange(start, stop)))
    return table


@lru_cache(_CACHED_SHAPES)
def _all_configurations(shape: Shape) -> np.ndarray:
    return configurations(shape, np.arange(math.prod(shape)))
