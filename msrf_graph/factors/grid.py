"""A pair factor between the neighbours of an array node: a chain, an image, a volume."""

import itertools
from collections.abc import Iterator
from typing import Any, ClassVar

import attrs
import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.factors.each import is_factor
from msrf_graph.model.builder import Builder
from msrf_graph.model.configurations import Shape
from msrf_graph.model.factor import Factor, frozen_array

Step = tuple[int, ...]
"""From a variable to a neighbour: a move of 1, 0 or -1 along each axis."""

# For a move along one axis, the positions from which it stays inside the array.
_INSIDE = {0: slice(None), 1: slice(None, -1), -1: slice(1, None)}
_NAMES: dict[Step, str] = {(1, 0): "down", (0, 1): "right", (1, 1): "down-right", (1, -1): "down-left"}


def _weights(weights: Any) -> tuple[np.ndarray, ...] | None:
    if weights is None:
        return None
    if not hasattr(weights, "__len__") or not len(weights):
        raise ModelError(
            "a Grid's weights are a list of arrays, one for each direction, such as (down, right)"
        )
    if isinstance(weights, np.ndarray) and weights.ndim == 1:  # a chain's
        weights = [weights]
    return tuple(frozen_array(side, "a Grid's weights") for side in weights)


@attrs.frozen(eq=False)
class Grid(Factor):
    """Puts a pair factor on each variable of an array node and its next neighbour along each axis.

    With `diagonal`, also on those that touch at a corner. `weights` multiply each edge's cost, and 0 removes
    the edge. They are an array, or a number, for each direction: the axes in order, and then the diagonals.
    An array is one shorter than the node along each axis that its direction moves in. So an image (H, W) has
    (down, right), shaped (H - 1, W) and (H, W - 1), and then (down-right, down-left), both (H - 1, W - 1).

    Examples
    --------
    >>> import msrf_graph as mg
    >>> float(Grid(mg.Potts(2.0)).cost(np.array([[0, 0], [0, 1]])))
    4.0
    """

    learned: ClassVar[tuple[str, ...]] = ("pair_factor",)

    pair_factor: Factor = attrs.field(validator=is_factor)
    weights: tuple[np.ndarray, ...] | None = attrs.field(default=None, converter=_weights, repr=False)
    diagonal: bool = attrs.field(default=False, converter=bool)
    _dimensions: int = attrs.field(default=2, kw_only=True, repr=False)

    def on_array(self, shape: tuple[int, ...]) -> "Grid":
        return attrs.evolve(self, dimensions=len(shape))

    def cost(self, states: np.ndarray) -> np.ndarray:
        axes = tuple(range(-self._dimensions, 0))
        total = np.zeros(states.shape[: -self._dimensions])
        for pairs, weights in self.edges(states):
            total += (np.where(weights == 0, 0, self.pair_factor.cost(pairs)) * weights).sum(axis=axes)
        return total

    def counts(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        total = np.zeros(len(self.parameters()))
        example_weights = weights.reshape(-1, *[1] * self._dimensions)
        for pairs, edge_weights in self.edges(states):
            both = np.broadcast_to(example_weights * edge_weights, pairs.shape[:-1])
            total += self.pair_factor.counts(pairs.reshape(-1, 2), both.ravel())
        return total

    def check(self, shape: Shape) -> None:
        raise ModelError("it needs one array node")  # only there is it expanded, and not checked as a clique

    def expand(self, variables: np.ndarray, builder: Builder) -> None:
        for pairs, weights in self.on_array(variables.shape).edges(variables):
            builder.add(self.pair_factor, pairs.reshape(-1, 2), weights.ravel())

    def edges(self, array: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each direction, the pairs of neighbours (..., *edges, 2) and their weights."""
        steps = _steps(self._dimensions, self.diagonal)
        for step, weights in zip(steps, self._weights_of(steps)):
            here: Any = (..., *(_INSIDE[move] for move in step))
            there: Any = (..., *(_INSIDE[-move] for move in step))
            pairs = np.stack([array[here], array[there]], axis=-1)
            edges = pairs.shape[-1 - self._dimensions : -1]
            if weights.ndim and weights.shape != edges:
                name = repr(_NAMES[step]) if step in _NAMES else step
                raise ModelError(f"its {name} weights have shape {weights.shape}, not {edges}")
            yield pairs, weights

    def _weights_of(self, steps: list[Step]) -> tuple[np.ndarray, ...]:
        if self.weights is None:
            return (np.ones(()),) * len(steps)
        is_chain = len(steps) == 1
        if is_chain and len(self.weights) > 1 and not self.weights[0].ndim:  # a bare list, one for each edge
            return (np.array(self.weights),)
        if len(self.weights) != len(steps):
            raise ModelError(
                f"it has weights for {len(self.weights)} directions, and needs them for {len(steps)}"
            )
        return self.weights


def _steps(dimensions: int, diagonal: bool) -> list[Step]:
    """One of each two opposite steps to a neighbour: along the axes first."""
    steps = [step for step in itertools.product((1, 0, -1), repeat=dimensions) if step > (0,) * dimensions]
    along_axes = [step for step in steps if np.count_nonzero(step) == 1]
    diagonals = [step for step in steps if np.count_nonzero(step) > 1]
    return along_axes + diagonals if diagonal else along_axes
