"""The cliques that have tables, as flat arrays. They are the family that kernels read directly."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.kernels import inline
from msrf_graph.model.configurations import Shape, table_size
from msrf_graph.model.factor import Factor, describe


class Cliques(NamedTuple):
    """V variables and C cliques."""

    cardinalities: np.ndarray  # (V,) int32
    offsets: np.ndarray  # (V + 1,) where each variable's states start in a per-state array
    starts: np.ndarray  # (C + 1,) where each clique's scope starts in `variables`
    variables: np.ndarray  # int32, all scopes end to end
    kinds: np.ndarray  # (C,) int32, index into `Field.kinds`
    weights: np.ndarray  # (C,) multiplies the clique's cost; never 0
    tables: np.ndarray  # (kinds,) ascending: where each kind's table starts in `costs`
    costs: np.ndarray  # all tables end to end, each with its last variable changing fastest


class Kind(NamedTuple):
    """What has one table: one factor object, on variables with these numbers of states."""

    factor: Factor
    shape: Shape
    scope: tuple[Hashable, ...]  # the nodes of its first use, for messages

    @property
    def size(self) -> int:
        return table_size(self.shape)

    def tabulate(self) -> np.ndarray:
        try:
            return self.factor.tabulate(self.shape)
        except (ModelError, IndexError) as error:
            raise ModelError(f"{self}: {error}") from error

    def __str__(self) -> str:
        return describe(self.factor, self.scope)


class Ranges(NamedTuple):
    """For each clique, (C,): its lowest and highest finite cost, and whether it forbids anything."""

    low: np.ndarray
    high: np.ndarray
    hard: np.ndarray


def ranges_of(cliques: Cliques) -> Ranges:
    infinite = cliques.costs == np.inf
    hard = np.logical_or.reduceat(infinite, cliques.tables)
    finite = np.where(infinite, -np.inf, cliques.costs) if hard.any() else cliques.costs
    low = np.minimum.reduceat(cliques.costs, cliques.tables)
    high = np.maximum.reduceat(finite, cliques.tables)
    low[low == np.inf] = 0  # a table that allows nothing
    high[high == -np.inf] = 0
    # From tables to cliques. A negative weight swaps the two ends.
    ends = low[cliques.kinds] * cliques.weights, high[cliques.kinds] * cliques.weights
    return Ranges(np.minimum(*ends), np.maximum(*ends), hard[cliques.kinds])


@inline
def entry_of(cliques: Cliques, clique: int, states: np.ndarray) -> int:
    """Where in `cliques.costs` a clique's cost is, at these states."""
    entry = 0
    for at in range(np.uint64(cliques.starts[clique]), np.uint64(cliques.starts[clique + 1])):
        variable = np.uint32(cliques.variables[at])
        entry = entry * cliques.cardinalities[variable] + states[variable]
    return cliques.tables[np.uint32(cliques.kinds[clique])] + entry
