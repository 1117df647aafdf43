"""The k best assignments, from the messages of one collect pass (Lawler, 1972; Nilsson, 1998).

Once the messages are minimised, an energy is the least energy plus a *regret* in each bucket:

    E(x) = E* + sum over buckets of (c(x, s) - min_x c(x, s))

Backtracking from the roots takes the state of no regret everywhere. Any other assignment is a *deviation*
from exactly one that is no worse, its *parent*: it follows the parent down to some bucket, takes another
state there, and has no regret from there on. So the next best assignment is always a deviation from one that
has been found already, and a queue of deviations gives them in order, each once.

An assignment takes one backtrack, which also meets all its deviations. The queue holds at most about 2k.
"""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.buckets import State, Tree
from msrf_graph.backends.junction_tree.kernels import costs_given
from msrf_graph.backends.junction_tree.messages import Messages
from msrf_graph.backends.shared.arrays import first_least
from msrf_graph.kernels import checkpoint, kernel
from msrf_graph.model.cliques import Cliques

_STATES_A_CALL = 1 << 24  # looked at in one kernel call, which Ctrl-C cannot stop

Deviation = tuple[float, float, float, float]
"""Its total regret, its parent's rank, the bucket and the state. All are floats, to be an array's row."""


class Ranking(NamedTuple):
    """n assignments, the best first."""

    states: np.ndarray  # (n, V)
    energies: np.ndarray  # (n,)


def deviations(messages: Messages, k: int) -> Ranking:
    """The k best, or all that are allowed, after a collect pass that minimised and kept no clique."""
    cliques = messages.field.cliques
    tree = messages.schedule.tree
    ranking = Ranking(np.empty((k, len(tree.bucket_of)), np.int32), np.empty(k))
    ranking.states[0] = messages.state.fixed
    costs = np.empty(messages.schedule.scratch.reals)
    # The best assignment is a deviation of no regret, above the roots.
    queue = np.array([[0.0, 0, len(tree.variables), 0]])
    step = _STATES_A_CALL // max(len(messages.field.unary), 1) + 1
    found = 0
    while found < k and len(queue):
        checkpoint()
        last = min(found + step, k)
        found, queue = _find(cliques, tree, messages.state, ranking, found, last, queue, costs)
    return Ranking(ranking.states[:found], messages.cost + ranking.energies[:found])


@kernel
def _find(
    cliques: Cliques,
    tree: Tree,
    state: State,
    ranking: Ranking,
    found: int,
    last: int,
    waiting: np.ndarray,
    costs: np.ndarray,
) -> tuple[int, np.ndarray]:
    """Fill in ranks found..last-1, with regrets for energies. Returns how far it got, and the new `waiting`.

    `waiting` (n, 4) is the queue, sorted. `costs` is scratch.
    """
    queue = _as_heap(waiting)
    too_much = np.inf  # a regret that enough deviations in the queue are sure to match
    while found < last and len(queue):
        regret, parent, start, other = heappop(queue)
        ranking.energies[found] = regret
        chosen = ranking.states[found]
        for variable in range(len(chosen)):
            chosen[variable] = ranking.states[int(parent), variable]
        if found:
            chosen[tree.variables[int(start)]] = int(other)
        wanted = len(ranking.energies) - found - 1
        for bucket in range(int(start) - 1, -1, -1):
            variable = tree.variables[bucket]
            states = cliques.cardinalities[variable]
            costs_given(cliques, tree, state, bucket, chosen, costs)
            best = first_least(costs, states, 0)
            chosen[variable] = best
            for x in range(states):
                total = regret + (costs[x] - costs[best])
                if x != best and total < too_much:
                    heappush(queue, (total, float(found), float(bucket), float(x)))
            if len(queue) > 2 * wanted:
                queue = _as_heap(_as_rows(queue, wanted))
                too_much = queue[-1][0] if wanted else -np.inf
        found += 1
    return found, _as_rows(queue, min(len(queue), len(ranking.energies) - found))


@kernel
def _as_heap(rows: np.ndarray) -> list[Deviation]:
    """Sorted rows are a heap already."""
    return [(row[0], row[1], row[2], row[3]) for row in rows]


@kernel
def _as_rows(queue: list[Deviation], count: int) -> np.ndarray:
    """The first few, taken off the heap."""
    rows = np.empty((count, 4))
    for at in range(count):
        rows[at, 0], rows[at, 1], rows[at, 2], rows[at, 3] = heappop(queue)
    return rows
