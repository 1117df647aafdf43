"""Exact answers for many rows of unary costs, as arrays. An impossible row is marked, and loses no other."""

from contextlib import suppress

import numpy as np

from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.junction_tree.batches import Solved, batches_of
from msrf_graph.backends.junction_tree.tree import MAX_MEMORY, estimate
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.kernels import in_parallel
from msrf_graph.model.evidence import condition
from msrf_graph.model.field import Field

_ROWS_AT_ONCE = 64  # when they go one by one, each on a thread


def solve_rows(
    field: Field,
    unaries: np.ndarray,
    query: str,
    weights: np.ndarray | None = None,
    max_memory: float = MAX_MEMORY,
) -> Solved:
    """Solve the field once for each row of `unaries` (R, states), which takes the place of its `unary`.

    The query is "log_partition", "marginals", "most_probable" or "counts". The last gives the marginals, and
    the expected use of each table entry, summed over the rows with their positive `weights` (R,).
    Raises `TooLarge` if some row cannot be solved in `max_memory` bytes.
    """
    if batches := batches_of(field, unaries, query, max_memory):
        return batches.solve(unaries, weights)
    solved = Solved.blank(field, len(unaries), query)
    tree = JunctionTree(max_memory)

    def solve(row: int) -> np.ndarray:
        """Write the row's answer, and return its part of the entries."""
        with suppress(ImpossibleEvidence):
            given = condition(field.with_unary(unaries[row]))
            solved.log_z[row], solved.values[row], entries = _alone(tree, given, query)
            return entries if weights is None else weights[row] * entries
        return np.zeros_like(solved.entries)

    def is_small(row: int) -> bool:
        """Whether many like it fit in memory together. A larger one has all the threads to itself."""
        with suppress(ImpossibleEvidence):
            given = condition(field.with_unary(unaries[row]))
            planned = "marginals" if query == "counts" else query
            return estimate(given, max_memory, planned).memory * _ROWS_AT_ONCE <= max_memory
        return True

    for first in range(0, len(unaries), _ROWS_AT_ONCE):
        rows = range(first, min(first + _ROWS_AT_ONCE, len(unaries)))
        each = in_parallel if all(map(is_small, rows)) else map
        solved.entries[:] += sum(each(solve, rows))
    return solved


def _alone(tree: JunctionTree, given: Field, query: str) -> tuple[float, np.ndarray, np.ndarray]:
    """One row's part of `Solved`."""
    nothing = np.zeros(0)
    rng = np.random.default_rng(0)  # which no exact query but `sample` uses
    if query == "most_probable":
        states = given.completed(tree.most_probable(given, rng).values)
        return -given.energy(states), states, nothing
    if query == "log_partition":
        return float(tree.log_partition(given, rng).log_z or 0), nothing, nothing
    return tree.expectations(given, entries=query == "counts")
