"""A curve as a tree of triangles.

The points s..e are split at m = (s + e) // 2, recursively, with one factor on each (s, m, e). Coarse
triangles hold the global shape and fine ones the local, and the graph has tree-width 2.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np


def triangles(n: int, closed: bool = False) -> np.ndarray:
    """The (s, m, e) of each triangle, coarse to fine. On a closed curve, e = n stands for point 0.

    Examples
    --------
    >>> triangles(5).tolist()
    [[0, 2, 4], [0, 1, 2], [2, 3, 4]]
    >>> triangles(4, closed=True).tolist()
    [[0, 1, 2], [2, 3, 4]]
    """
    spans = [(0, n // 2), (n // 2, n)] if closed else [(0, n - 1)]
    found = []
    for start, end in spans:  # it grows as it is read
        if end - start > 1:
            middle = (start + end) // 2
            found.append((start, middle, end))
            spans += [(start, middle), (middle, end)]
    return np.array(found, int).reshape(-1, 3)


class Tree(NamedTuple):
    """A *side* is a span (s, e): side i < n is the step from point i, and side n + t is triangle t's base."""

    triangles: np.ndarray  # (T, 3)
    spans: np.ndarray  # (S, 2) every side's (s, e), in no order
    sides: np.ndarray  # (T, 2) the sides (s, m) and (m, e)
    top: np.ndarray  # the sides that no triangle has: two if the curve is closed
    order: np.ndarray  # the triangles, shortest first
    groups: np.ndarray  # where each length starts in `order`, and the end


@lru_cache(64)
def tree_of(n: int, closed: bool) -> Tree:
    found = triangles(n, closed)
    side = {(i, i + 1): i for i in range(n)} | {(s, e): n + t for t, (s, _, e) in enumerate(found.tolist())}
    lengths = found[:, 2] - found[:, 0]
    order = np.argsort(lengths, kind="stable")
    return Tree(
        found,
        np.array([span for span in side if closed or span[1] < n]),
        np.array([[side[s, m], side[m, e]] for s, m, e in found.tolist()]),
        np.array([side[0, n // 2], side[n // 2, n]] if closed else [side[0, n - 1]]),
        order,
        np.append(np.unique(lengths[order], return_index=True)[1], len(order)),
    )
