"""The general factor: one cost for each configuration."""

from typing import ClassVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from msrf_graph.errors import ModelError
from msrf_graph.model.configurations import Shape
from msrf_graph.model.factor import Factor, frozen_array

ENTRIES_SHOWN = 16
"""A larger table prints only its shape."""


def _costs(costs: ArrayLike) -> np.ndarray:
    return frozen_array(costs, "a Table's costs", infinite=True, separate=True)


@attrs.frozen(eq=False, repr=False)
class Table(Factor):
    """Costs in an array, with one axis for each node of the scope.

    Examples
    --------
    >>> Table.from_weights([1, 0]).costs
    array([ 0., inf])
    """

    learned: ClassVar[tuple[str, ...]] = ("costs",)

    costs: np.ndarray = attrs.field(converter=_costs)

    @classmethod
    def from_weights(cls, weights: ArrayLike) -> "Table":
        """The table whose costs are -ln(weights). A weight of 0 forbids its configuration."""
        array = frozen_array(weights, "a Table's weights", separate=True)
        if array.min(initial=0) < 0:
            raise ModelError("a Table's weights must not be negative")
        with np.errstate(divide="ignore"):
            return cls(0.0 - np.log(array))  # a plain minus would make a weight of 1 cost -0.0

    def cost(self, states: np.ndarray) -> np.ndarray:
        return np.broadcast_to(self.costs[tuple(np.moveaxis(states, -1, 0))], states.shape[:-1])

    def check(self, shape: Shape) -> None:
        if shape != self.costs.shape:
            raise ModelError(
                f"its shape is {self.costs.shape}, but the scope's numbers of states are {shape}"
            )

    def tabulate(self, shape: Shape) -> np.ndarray:
        return self.costs.ravel()

    def counts(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(np.ravel_multi_index(tuple(states.T), self.costs.shape), weights, self.costs.size)

    def __repr__(self) -> str:
        if self.costs.size > ENTRIES_SHOWN:
            return f"Table(<shape {self.costs.shape}>)"
        return f"Table({self.costs.tolist()})"
