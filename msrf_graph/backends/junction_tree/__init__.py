"""Exact inference by the junction tree, in its bucket form (Dechter, 1999).

Variables are eliminated one at a time. The *bucket* of x holds the cliques and messages in which x is
the first to go; its *separator* s is their other variables. With c(x, s) the sum of their costs:

    collect      m(s) = -ln sum_x exp(-c(x, s)), or min_x c(x, s), sent to the next bucket of s
    distribute   p(x, s) = p(s) exp(m(s) - c(x, s)), which gives p(x) and each child's p(s)
    backtrack    x given s: a draw from exp(-c(x, s)), or its argmin

Everything stays in float64 costs, so no range of costs can overflow, and only messages are stored.
"""

from typing import ClassVar

import attrs
import numpy as np

from msrf_graph.backends.base import Backend, Solution, setting
from msrf_graph.backends.junction_tree.offered import offered_minimum
from msrf_graph.backends.junction_tree.passes import Passes
from msrf_graph.backends.junction_tree.tree import build_tree
from msrf_graph.model.field import Field

MAX_MEMORY = 8e9


@attrs.frozen
class JunctionTree(Backend):
    """All four queries, exactly. Raises `TooLarge` if it would need more than `max_memory` bytes."""

    name: ClassVar[str] = "junction-tree"

    max_memory: float = setting(MAX_MEMORY, 0.0)

    def _collect(self, field: Field, minimise: bool, entries: bool = False) -> Passes:
        passes = Passes(*build_tree(field, self.max_memory), minimise, entries)
        passes.collect()
        return passes

    def log_partition(self, field: Field, rng: np.random.Generator) -> Solution:
        return Solution(exact=True, log_z=-self._collect(field, minimise=False).cost)

    def marginals(self, field: Field, rng: np.random.Generator) -> Solution:
        passes = self._collect(field, minimise=False)
        return Solution(passes.distribute(), exact=True, log_z=-passes.cost)

    def expectations(self, field: Field) -> tuple[float, np.ndarray, np.ndarray]:
        """ln Z, and the gradients of -ln Z in `unary` and in `cliques.costs`, for a tabulated field."""
        passes = self._collect(field, minimise=False, entries=True)
        return -passes.cost, passes.distribute(), passes.state.entries

    def most_probable(self, field: Field, rng: np.random.Generator) -> Solution:
        if (states := offered_minimum(field)) is None:
            states = self._collect(field, minimise=True).backtrack(1, rng)[0]
        return Solution(states, exact=True)

    def sample(self, field: Field, n: int, rng: np.random.Generator) -> Solution:
        return Solution(self._collect(field, minimise=False).backtrack(n, rng), exact=True)
