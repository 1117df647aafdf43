"""A curve as a tree of triangles.

The points s..e are split at m = (s + e) // 2, recursively, with one factor on each (s, m, e). Coarse
triangles hold the global shape and fine ones the local, and the graph has tree-width 2.
"""

from functools import cached_property
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

import msrf_graph as mg
from msrf_curve.triangle import Triangle, shape_of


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


def _points(points: ArrayLike) -> np.ndarray:
    return mg.frozen_array(points, "a curve's points")


def _complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


@attrs.frozen(eq=False, repr=False)
class MultiscaleCurve(mg.Factor):
    """On n ordered nodes: how far the chosen points are from the template's shape, at every scale.

    Each triangle costs `stiffness * share * min(distance, cap)`, where `distance` is its squared
    Procrustes distance to the template's triangle (from 0 to 1), and `share` is the part of the
    template's length that it spans. Position, scale and rotation cost nothing.

    Parameters
    ----------
    template : (n, 2) points, n >= 3
    candidates : (K, 2) points that are the states of every node, or (n, K, 2)
    closed : whether the last point joins the first
    stiffness : the cost of a triangle that spans the whole curve, for each unit of distance
    cap : the largest distance that counts, so that a missing part does bounded harm
    """

    template: np.ndarray = attrs.field(converter=_points)
    candidates: np.ndarray = attrs.field(converter=_points)
    closed: bool = False
    stiffness: float = attrs.field(default=100.0, kw_only=True)
    cap: float = attrs.field(default=0.25, kw_only=True)

    @template.validator
    def _check(self, *_: Any) -> None:
        template, candidates = self.template, self.candidates
        if template.ndim != 2 or template.shape[1] != 2 or len(template) < 3:
            raise mg.ModelError(
                f"a curve's template is (n, 2) points, with n at least 3, not {template.shape}"
            )
        if (
            candidates.ndim < 2
            or candidates.shape[-1] != 2
            or candidates.shape[:-2] not in ((), (len(template),))
        ):
            raise mg.ModelError(
                f"a curve's candidates are (K, 2) or ({len(template)}, K, 2), not {candidates.shape}"
            )
        if not np.ptp(template, axis=0).any():
            raise mg.ModelError("a curve's template has no length: all its points coincide")
        if not (0 <= self.stiffness < np.inf and self.cap >= 0):
            raise mg.ModelError("a curve's stiffness must be finite, and neither it nor its cap negative")

    @cached_property
    def _parts(self) -> list[tuple[Triangle, np.ndarray]]:
        """Each triangle's factor, and its three nodes."""
        n, template = len(self.template), _complex(self.template)
        template = (template - template.mean()) / np.abs(template - template.mean()).max()
        scale = np.abs(self.candidates).max(initial=0) or 1.0  # keeps squares in range
        points = np.broadcast_to(_complex(self.candidates) / scale, (n, self.candidates.shape[-2]))
        lengths = np.append(0, np.cumsum(np.abs(np.diff(np.append(template, template[: bool(self.closed)])))))
        spans = triangles(n, self.closed)
        weights = self.stiffness * (lengths[spans[:, 2]] - lengths[spans[:, 0]]) / lengths[-1]
        shapes = shape_of(*template[spans.T % n])
        return [
            (Triangle(points[nodes], shape, weight, min(self.cap, 1.0)), nodes)
            for nodes, shape, weight in zip(spans % n, shapes, weights)
        ]

    def cost(self, states: np.ndarray) -> np.ndarray:
        return sum((triangle.cost(states[..., nodes]) for triangle, nodes in self._parts), np.zeros(()))

    def check(self, shape: tuple[int, ...]) -> None:
        n, count = len(self.template), self.candidates.shape[-2]
        if len(shape) != n:
            raise mg.ModelError(f"its template has {n} points, but its scope has {len(shape)} nodes")
        if wrong := set(shape) - {count}:
            raise mg.ModelError(f"each node needs {count} states, one a candidate, but one has {wrong.pop()}")

    def expand(self, variables: np.ndarray, builder: mg.Builder) -> None:
        if variables.ndim != 1:
            raise mg.ModelError("it takes a list of nodes, or one array node of shape (n,)")
        self.check(tuple(builder.states(variables).tolist()))
        for triangle, nodes in self._parts:
            builder.add(triangle, variables[None, nodes])

    def __repr__(self) -> str:
        kind = "closed" if self.closed else "open"
        return f"MultiscaleCurve({len(self.template)} points, {self.candidates.shape[-2]} candidates, {kind})"
