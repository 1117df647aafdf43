"""Tables of 2x2 costs: how they are cut from larger ones, summed, and made to attract.

The *attraction* of a table is cost(0, 1) + cost(1, 0) - cost(0, 0) - cost(1, 1). The table is submodular if
that is not negative, and swapping the states of one of its variables changes the sign.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.graph import components
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.kernels import loop
from msrf_graph.model.cliques import Cliques

_ROUNDING = 2 * np.finfo(float).eps  # of an attraction, as a share of the costs that it was summed from


class Pairs(NamedTuple):
    """P pairs of variables."""

    ends: np.ndarray  # (P, 2) int32, the lower first
    tables: np.ndarray  # (P, 2, 2)
    slack: np.ndarray  # (P,) how much of each table's attraction may be rounding
    cliques: np.ndarray  # (P,) the clique that it came from or, of several, the one that attracts least


def attraction(tables: np.ndarray, slack: np.ndarray | None = None) -> np.ndarray:
    """Of tables (n, 2, 2). It is 0 where rounding could account for it, and where a row or column is inf."""
    if slack is None:
        slack = _slack(tables)
    with np.errstate(invalid="ignore", over="ignore"):
        sums = (tables[:, 0, 1] - tables[:, 0, 0]) + (tables[:, 1, 0] - tables[:, 1, 1])
    return np.where(np.abs(sums) > slack, sums, 0.0)


def _slack(tables: np.ndarray) -> np.ndarray:
    return np.einsum("nab->n", np.where(tables < np.inf, _ROUNDING * np.abs(tables), 0.0))


def restricted(cliques: Cliques, states: np.ndarray, unary: np.ndarray) -> tuple[Pairs, int]:
    """The tables on the `states` (V, 2) that are left. Those of one free variable are added to `unary`.

    Also the first clique that has more than two free variables, or -1.
    """
    count = len(cliques.kinds)
    ends = np.empty((count, 2), np.int32)
    tables = np.empty((count, 2, 2))
    origins = np.empty(count, np.int64)
    found, too_wide = _restrict(cliques, states, unary, ends, tables, origins)
    return Pairs(ends[:found], tables[:found], _slack(tables[:found]), origins[:found]), too_wide


@loop
def _restrict(
    cliques: Cliques,
    states: np.ndarray,
    unary: np.ndarray,
    ends: np.ndarray,
    tables: np.ndarray,
    origins: np.ndarray,
) -> tuple[int, int]:
    """The work of `restricted`. Returns how many pairs it has written, and the clique that is too wide."""
    found = 0
    for clique in range(len(cliques.kinds)):
        entry = cliques.tables[cliques.kinds[clique]]  # with every variable in its state 0
        first = second = -1  # the free variables, ascending. If there is just one, it is `second`
        first_step = second_step = 0  # from there to their state 1
        stride = 1
        for variable in cliques.variables[cliques.starts[clique] : cliques.starts[clique + 1]][::-1]:
            entry += stride * states[variable, 0]
            step = stride * (states[variable, 1] - states[variable, 0])
            stride *= cliques.cardinalities[variable]
            if step == 0:  # it is not free
                continue
            if first >= 0:  # there are two already
                return found, clique
            first, first_step = variable, step
            if first > second:
                first, second = second, first
                first_step, second_step = second_step, first_step
        weight = cliques.weights[clique]
        if first >= 0:
            ends[found, 0] = first
            ends[found, 1] = second
            origins[found] = clique
            for x in range(2):
                for y in range(2):
                    tables[found, x, y] = weight * cliques.costs[entry + x * first_step + y * second_step]
            found += 1
        elif second >= 0:
            for y in range(2):
                unary[second, y] += weight * cliques.costs[entry + y * second_step]
    return found, -1


def summed(pairs: Pairs) -> Pairs:
    """With one table for each pair of variables."""
    keys = pairs.ends[:, 0].astype(np.int64) << 32 | pairs.ends[:, 1]
    if np.diff(np.sort(keys, kind="stable")).all():  # no pair is there twice
        return pairs
    order = np.lexsort([attraction(pairs.tables, pairs.slack), keys])
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return Pairs(
        pairs.ends[order[starts]],
        np.add.reduceat(pairs.tables[order], starts),
        np.add.reduceat(pairs.slack[order], starts),
        pairs.cliques[order[starts]],
    )


def without_dead_ends(pairs: Pairs, unary: np.ndarray) -> Pairs:
    """Where a table forbids a whole row or column, `unary` does so instead, and the other takes its place."""
    if pairs.tables.max(initial=0) < np.inf:
        return pairs
    if (pairs.tables == np.inf).all(axis=(1, 2)).any():
        raise ImpossibleEvidence
    for ends, rows in zip(pairs.ends.T, (pairs.tables, pairs.tables.swapaxes(1, 2))):
        dead, state = np.nonzero((rows == np.inf).all(axis=2))
        unary[ends[dead], state] = np.inf
        rows[dead, state] = rows[dead, 1 - state]
    return pairs


def swaps(pairs: Pairs, count: int) -> tuple[np.ndarray, int]:
    """Which of `count` variables to swap, so that no pair repels; and a pair for which that fails, or -1."""
    attractions = attraction(pairs.tables, pairs.slack)
    repelling = np.flatnonzero(attractions < 0)
    if not len(repelling):
        return np.zeros(count, bool), -1
    groups = components(count, *np.ascontiguousarray(pairs.ends[attractions > 0].T))  # each is swapped whole
    first, second = groups[pairs.ends[repelling].T]
    # Vertex 2g says that group g is kept, and 2g + 1 that it is swapped. An edge joins two that go together.
    tails = np.concatenate([2 * first, 2 * first + 1], dtype=np.int32)
    heads = np.concatenate([2 * second + 1, 2 * second], dtype=np.int32)
    kept, swapped = components(2 * count, tails, heads).reshape(-1, 2).T
    for frustrated in (first == second, (kept == swapped)[first]):  # the plainer reason first
        if frustrated.any():
            return np.zeros(count, bool), int(repelling[frustrated.argmax()])
    return (swapped < kept)[groups], -1
