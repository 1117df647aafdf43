"""The cheapest assignment of m variables to different states, and what each other choice costs more."""

import numpy as np

from msrf_graph.factors.shared.costs import finite
from msrf_graph.kernels import checkpoint, loop

_ROUNDING = 1e-13  # each step is dearer by this share of its costs, so that rounding makes no negative cycle
_ENTRIES_A_CALL = 1 << 28  # of the search for paths, so that Ctrl-C need not wait long


def cheapest(costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For costs (n, m, K): the states (n, m), and their total (n,), which is `inf` if none are allowed."""
    from scipy.optimize import linear_sum_assignment  # a slow import

    states = np.zeros(costs.shape[:2], np.int64)
    possible = np.ones(len(costs), bool)
    for row, own in enumerate(costs):
        try:
            _, states[row] = linear_sum_assignment(own)
        except ValueError:
            possible[row] = False
    totals = np.take_along_axis(costs, states[..., None], axis=2).sum(axis=(1, 2))
    return states, np.where(possible, totals, np.inf)


def messages(costs: np.ndarray) -> np.ndarray:
    """Exact max-product messages (n, m, K).

    If variable i takes the state of variable j, then j must take another's, and so on until one takes the
    state that i left. The cheapest such chain is a shortest path from j to i. One more node stands for all
    free states: anyone may take one of those, and then anyone's state may stay free.
    """
    cliques, variables, _ = costs.shape
    states, totals = cheapest(costs)
    rows = np.arange(cliques)[:, None]
    held = finite(np.take_along_axis(costs, states[..., None], axis=2))  # (n, m, 1): each one's own cost
    owners = np.full((cliques, costs.shape[2]), variables)  # (n, K): who has each state, or m if it is free
    owners[rows, states] = np.arange(variables)

    changes = costs - held + _ROUNDING * (np.abs(costs) + np.abs(held))
    distances = np.zeros((cliques, variables + 1, variables + 1))
    distances[:, :-1, :-1] = np.take_along_axis(changes, states[:, None], axis=2)
    distances[:, :-1, -1] = np.where(owners[:, None] == variables, changes, np.inf).min(axis=2)
    distances[totals == np.inf] = 0
    distances[:, np.arange(variables), np.arange(variables)] = 0
    nodes_a_call = max(_ENTRIES_A_CALL // distances.size, 1)
    for first in range(0, variables + 1, nodes_a_call):
        checkpoint()
        _shorten(distances, first, min(first + nodes_a_call, variables + 1))
    return totals[:, None, None] - held + distances[rows, owners, :-1].swapaxes(1, 2)


@loop
def _shorten(distances: np.ndarray, first: int, end: int) -> None:
    """Floyd and Warshall's steps, which let paths go through the nodes from `first` to before `end`."""
    for graph in distances:
        for through in range(first, end):
            onward = graph[through]
            for start in range(len(graph)):
                direct = graph[start]
                there = direct[through]
                if start != through and there < np.inf:
                    for goal in range(len(direct)):
                        detour = there + onward[goal]
                        direct[goal] = detour if detour < direct[goal] else direct[goal]
