"""Runs a sweep over a model of pairs, part by part, and turns its sum into the model's lower bound."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from msrf_graph.backends.shared.arrays import lowest
from msrf_graph.backends.shared.precision import single_is_safe
from msrf_graph.backends.shared.scale import cost_unit
from msrf_graph.backends.trws.layout import graph_of
from msrf_graph.backends.trws.messages import new_scratch
from msrf_graph.backends.trws.pairs import Pairs
from msrf_graph.backends.trws.parts import one_part, parts_of
from msrf_graph.backends.trws.wavefront import in_wavefront

_LARGE = 200_000  # states, from which threads and single precision pay
_ROUNDINGS = 8  # in each term of the bound, which is lowered by as much


class _Direction(NamedTuple):
    """The parts as a sweep in one direction meets them."""

    variables: list[np.ndarray]
    followers: list[list[int]]  # for each, the later ones that it shares an edge with


def _direction(variables: list[np.ndarray], touch: np.ndarray) -> _Direction:
    return _Direction(variables, [np.flatnonzero(row).tolist() for row in np.triu(touch, 1)])


class Sweeper:
    """The model as a `graph`, whose costs are in `unit`s."""

    def __init__(self, pairs: Pairs) -> None:
        field, order = pairs
        self.unit = cost_unit(field)
        self.is_large = len(field.unary) >= _LARGE
        self.is_single = self.is_large and single_is_safe(field, self.unit)
        self._real: np.dtype[Any] = np.dtype(np.float32 if self.is_single else np.float64)

        low, high, _ = field.ranges()
        floors = lowest(field, field.unary)
        self.floor = field.constant + float(floors.sum() + low.sum())
        """The sum of every term's least cost."""
        # A table is shifted to a least cost of 0, which under a negative weight is its clique's highest.
        negative = np.flatnonzero(field.cliques.weights < 0)
        arities = field.cliques.starts[negative + 1] - field.cliques.starts[negative]
        negative_pairs = negative[arities == 2]
        self._shift = self.floor + float((high[negative_pairs] - low[negative_pairs]).sum())

        parts, touch = parts_of(field, order) if self.is_large else one_part(order)
        self.order = np.concatenate(parts, dtype=np.int64)
        """The model's variable for each of the graph's."""
        self.graph = graph_of(field, self.order, floors, self.unit, self._real)
        starts = [0, *itertools.accumulate(map(len, parts))]
        forward = [np.arange(start, stop, dtype=np.uint32) for start, stop in itertools.pairwise(starts)]
        backward = [variables[::-1].copy() for variables in reversed(forward)]
        self._forward = _direction(forward, touch)
        self._backward = _direction(backward, touch[::-1, ::-1])
        self._scratch = [new_scratch(self.graph) for _ in parts]

    def visit(self, visitor: Callable[..., Any], *more: np.ndarray, forward: bool) -> list[Any]:
        """`visitor(graph, variables, forward, scratch, *more)` of every part."""
        variables, followers = self._forward if forward else self._backward

        def visit_part(part: int) -> Any:
            return visitor(self.graph, variables[part], forward, self._scratch[part], *more)

        return in_wavefront(visit_part, followers)

    def bound(self, taken: float) -> float:
        """The model's lower bound, from the sum of a sweep."""
        rounding = _ROUNDINGS * float(np.finfo(self._real).eps) * abs(taken)
        return self._shift + self.unit * (taken - rounding)
