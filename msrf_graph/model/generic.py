"""Stand-ins, by which any factor can be seen as a family, and any row of an array or a family as a factor."""

from collections.abc import Callable

import attrs
import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.model.builder import Builder
from msrf_graph.model.cliques import Kind
from msrf_graph.model.configurations import Shape, tabulated
from msrf_graph.model.factor import Factor, evaluate
from msrf_graph.model.family import Family


@attrs.frozen(eq=False)
class GenericFamily(Family):
    """Cliques that share one factor object, of which nothing is known but its `cost`."""

    weights: np.ndarray
    kind: Kind

    @property
    def factor(self) -> Factor:
        return self.kind.factor

    @property
    def shape(self) -> Shape:
        return self.kind.shape

    def cost(self, states: np.ndarray) -> np.ndarray:
        rows = states.reshape(-1, states.shape[-1]).astype(np.int64)
        costs = evaluate(self.factor, rows).reshape(states.shape[:-1]) * self.weights
        if costs.min(initial=0) == -np.inf:
            raise ModelError(f"{self}: a negative weight multiplies an infinite cost")
        return costs

    def expand(self, builder: Builder, minimise: bool) -> None:
        builder.add(self.factor, self.variables, self.weights)  # which now has no choice but a table

    def __str__(self) -> str:
        return str(self.kind)


@attrs.frozen(eq=False)
class Stored(Factor):
    """One of the tables that `Builder.add_tables` got, flat."""

    costs: np.ndarray
    shape: Shape

    def cost(self, states: np.ndarray) -> np.ndarray:
        strides = np.cumprod((1, *self.shape[:0:-1]))[::-1]  # (12, 4, 1) for the shape (2, 3, 4)
        return self.costs[states @ strides]

    def tabulate(self, shape: Shape) -> np.ndarray:
        return self.costs


@attrs.frozen(eq=False)
class Row(Factor):
    """A family of one clique, as a factor."""

    clique: Family
    shape: Shape

    def cost(self, states: np.ndarray) -> np.ndarray:
        return self.clique.cost(states[..., None, :])[..., 0]


@attrs.frozen
class Definition(Factor):
    """The hard constraint that the last variable equals a function of the others."""

    function: Callable[[np.ndarray], np.ndarray]

    def cost(self, states: np.ndarray) -> np.ndarray:
        return np.where(self.function(states[..., :-1]) == states[..., -1], 0.0, np.inf)

    def tabulate(self, shape: Shape) -> np.ndarray:
        outputs = tabulated(self.function, shape[:-1])  # once for each input, and not for each entry
        return np.where(outputs[:, None] == np.arange(shape[-1]), 0.0, np.inf).ravel()
