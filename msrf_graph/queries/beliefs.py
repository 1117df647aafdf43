"""The *beliefs* of cliques, from approximate marginals b_v of their variables.

At a fixed point of loopy BP, a clique's belief has the form

    b(x) = exp(-cost(x)) * product over its variables of n_v(x_v)

and sums to each b_v. Only one table does both, and scaling each axis in turn to its b_v finds it (Deming and
Stephan, 1940). So no messages are needed, and any backend's marginals will do. On a tree, exact marginals
give exact beliefs. Where several cliques are on the same variables, the cost is their sum.
"""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from msrf_graph.backends.junction_tree.scopes import shape_of
from msrf_graph.kernels import checkpoint
from msrf_graph.model.configurations import Shape, configurations
from msrf_graph.model.field import Field

_CHUNK = 1 << 18  # entries that are worked on at once, which stay in the cache
_MOST_SWEEPS = 300  # only strong couplings and hard zeros take so many
_TOLERANCE = 1e-9  # by which a fitted table may miss a marginal
_DEEPEST = 300.0  # nats above a table's least cost. Weights this small can still be scaled up

Cost = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes the indices (m,) of some cliques and their states (configurations, m, arity), and gives costs."""


def beliefs_of(field: Field, stack: np.ndarray, marginals: np.ndarray) -> np.ndarray:
    """The tables (n, *numbers of states) of a stack (n, arity), given flat `marginals`."""
    shape = shape_of(field, stack)
    tables = _costs_of(field, stack, shape)  # which become the beliefs, chunk by chunk
    step = max(_CHUNK // tables.shape[1], 1)
    for first in range(0, len(stack), step):
        checkpoint()
        rows = slice(first, first + step)
        starts = field.offsets[stack[rows].T]
        targets = [marginals[own + np.arange(states)[:, None]] for own, states in zip(starts, shape)]
        costs = tables[rows].T - tables[rows].min(axis=1)  # (entries, rows), so that loops run along the rows
        weights = np.where(costs < np.inf, np.exp(-np.minimum(costs, _DEEPEST)), 0.0)
        tables[rows] = _fitted(weights.reshape(*shape, -1), targets).reshape(len(costs), -1).T
    return tables.reshape(len(stack), *shape)


def _fitted(weights: np.ndarray, targets: list[np.ndarray]) -> np.ndarray:
    """Iterative proportional fitting: tables (*numbers of states, n), scaled until they sum to `targets`.

    Those are the marginals, (states, n) for each axis.
    """
    axes = tuple(range(len(targets)))
    fitted = np.empty_like(weights)
    rows = np.arange(weights.shape[-1])  # those that are still changing
    for _ in range(_MOST_SWEEPS):
        change = np.zeros(len(rows))
        for axis, target in enumerate(targets):
            sums = weights.sum(axis=axes[:axis] + axes[axis + 1 :], keepdims=True)
            wanted = target[:, rows].reshape(sums.shape)
            change = np.maximum(change, np.abs(sums - wanted).max(axis=axes))
            weights = weights / np.where(sums > 0, sums, 1) * wanted
        fitted[..., rows] = weights
        weights = weights[..., change > _TOLERANCE]
        rows = rows[change > _TOLERANCE]
        if not len(rows):
            break
    # Where no weight is left, the marginals contradict a hard constraint. They are taken as independent.
    for row in np.flatnonzero(fitted.sum(axis=axes) == 0):
        fitted[..., row] = reduce(np.multiply.outer, [target[:, row] for target in targets])
    return fitted / fitted.sum(axis=axes)


def _costs_of(field: Field, stack: np.ndarray, shape: Shape) -> np.ndarray:
    """For each row, the flat table (n, entries) of all cliques that are on just its variables."""
    tables = np.zeros((len(stack), np.prod(shape)))
    every = configurations(shape, np.arange(tables.shape[1]))
    step = max(_CHUNK // len(every), 1)
    for scopes, cost in _cliques(field, len(shape)):
        rows, cliques = _matches(stack, scopes)
        for first in range(0, len(rows), step):
            own_rows = rows[first : first + step]
            own_cliques = cliques[first : first + step]
            # (m, arity): where each variable of a clique is in its row of the stack.
            axes = (scopes[own_cliques, :, None] == stack[own_rows, None, :]).argmax(axis=2)
            np.add.at(tables, own_rows, cost(own_cliques, every[:, axes]).T)
    return tables


def _cliques(field: Field, arity: int) -> Iterator[tuple[np.ndarray, Cost]]:
    """The cliques of this arity, as scopes (m, arity) and a `Cost`: those with tables, then each family's."""
    tabled = np.flatnonzero(np.diff(field.cliques.starts) == arity)

    def in_tables(rows: np.ndarray, states: np.ndarray) -> np.ndarray:
        cliques = tabled[rows]
        entries = np.zeros(states.shape[:2], np.int64)
        for axis, variables in enumerate(field.scopes(cliques).T):
            entries = entries * field.cardinalities[variables] + states[..., axis]
        entries += field.cliques.tables[field.cliques.kinds[cliques]]
        return field.cliques.costs[entries] * field.cliques.weights[cliques]

    if len(tabled):
        yield field.scopes(tabled), in_tables
    for family in field.structured:
        if family.variables.shape[1] == arity:
            yield family.variables, lambda rows, states, family=family: family[rows].cost(states)  # type: ignore[misc]


def _matches(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices i and j, as two arrays, of all the rows first[i] and second[j] that hold the same variables."""
    both = np.sort(np.concatenate([first, second]), axis=1)
    order = np.lexsort(both.T)
    labels = np.empty(len(both), np.int64)  # equal for equal rows
    labels[order] = np.append(0, np.diff(both[order], axis=0).any(axis=1).cumsum())
    theirs = order[order >= len(first)]  # the rows of `second`, sorted by label
    # first[i] matches theirs[starts[i] : starts[i] + counts[i]]. `places` is those ranges, end to end.
    starts = np.searchsorted(labels[theirs], labels[: len(first)], "left")
    counts = np.searchsorted(labels[theirs], labels[: len(first)], "right") - starts
    places = np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
    return np.arange(len(first)).repeat(counts), theirs[places] - len(first)
