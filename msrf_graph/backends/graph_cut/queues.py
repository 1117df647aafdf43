"""A queue of nodes in one uint32 array: how many have left it, how many have entered, and then a ring."""

import numpy as np

from msrf_graph.kernels import inline

_LEFT, _ENTERED, _RING = 0, 1, 2


def queue(most: int, nodes: np.ndarray | tuple[()] = ()) -> np.ndarray:
    """With room for so many at a time, and these in it."""
    array = np.empty(_RING + (1 << most.bit_length()), np.uint32)
    array[_LEFT] = 0
    array[_ENTERED] = len(nodes)
    array[_RING : _RING + len(nodes)] = nodes
    return array


@inline
def put(queue: np.ndarray, node: int) -> None:
    queue[_advance(queue, _ENTERED)] = node


@inline
def take(queue: np.ndarray) -> int:
    return queue[_advance(queue, _LEFT)]


@inline
def is_empty(queue: np.ndarray) -> bool:
    return queue[_LEFT] == queue[_ENTERED]


@inline
def _advance(queue: np.ndarray, counter: int) -> np.uint32:
    """Count one more node, and return its place. The ring's size is a power of two."""
    turn = queue[counter] & (len(queue) - _RING - 1)  # the count, modulo that size
    queue[counter] += 1
    return np.uint32(_RING + turn)
