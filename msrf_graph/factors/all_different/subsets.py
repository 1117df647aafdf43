"""Exact sums over the assignments of m variables to K different states, by dynamic programming on subsets.

The states are handed out in order, each to one variable or to none. `table[subset, skipped]` is the cost,
summed over all ways, of giving one state to each variable of the subset while so many are skipped. That uses
the first |subset| + skipped states. The table has 2^m (K - m + 1) entries.

`costs` are (n, m, K), and bit i of a subset is variable i.
"""

from collections.abc import Callable

import numpy as np

from msrf_graph.factors.shared.costs import choose, thresholds
from msrf_graph.kernels import checkpoint, exp, inline, kernel, log

_ENTRIES_A_CALL = 1 << 20  # so that Ctrl-C need not wait long
_NEGLIGIBLE = 40.0  # nats beyond which a term is lost in a sum


def entries(shape: tuple[int, ...]) -> int:
    """The size of one clique's table."""
    return (max(shape) - len(shape) + 1) << len(shape)


def messages(costs: np.ndarray) -> np.ndarray:
    """Variable i takes state k if some of the others take the states before k, and the rest those after."""
    before = _table(costs)
    after = _table(costs[..., ::-1])
    least = np.full(costs.shape, np.inf)
    weights = np.zeros(costs.shape)
    _in_steps(_join, before, after, least, weights)
    with np.errstate(divide="ignore"):
        return least - np.log(weights)


def draw(costs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """States (count, n, m). From the last state back, draw which variable took it, or that none did."""
    cliques, variables, most = costs.shape
    table = _table(costs)
    bits = 1 << np.arange(variables)
    rows = np.arange(cliques)
    subsets = np.full((count, cliques), bits.sum())  # the variables that have no state yet
    skipped = np.full((count, cliques), most - variables)  # how many more states go to none
    states = np.zeros((count, cliques, variables), np.int64)
    for state in reversed(range(most)):
        taken = table[rows[:, None], subsets[..., None] ^ bits, skipped[..., None]] + costs[:, :, state]
        taken[subsets[..., None] & bits == 0] = np.inf
        left = np.where(skipped > 0, table[rows, subsets, skipped - 1], np.inf)
        options = np.concatenate([taken, left[..., None]], axis=-1)
        takers = choose(thresholds(options), rng.random(subsets.shape))  # a variable, or m for none
        is_taker = takers[..., None] == np.arange(variables)
        states[is_taker] = state
        subsets -= is_taker @ bits
        skipped -= (takers == variables) & (skipped > 0)
    return states


def _table(costs: np.ndarray) -> np.ndarray:
    cliques, variables, most = costs.shape
    table = np.empty((cliques, 1 << variables, most - variables + 1))
    _in_steps(_fill, table, np.array(costs.swapaxes(1, 2), float, order="C"))
    return table


def _in_steps(function: Callable[..., None], table: np.ndarray, *others: np.ndarray) -> None:
    """Call a kernel for all subsets, in ascending ranges."""
    subsets = table.shape[1]
    step = max(_ENTRIES_A_CALL * subsets // table.size, 1)
    for first in range(0, subsets, step):
        checkpoint()
        function(table, *others, first, min(first + step, subsets))


@inline
def _members(subset: int, variables: int, into: np.ndarray) -> int:
    """List the subset's variables, and count them."""
    size = 0
    for variable in range(variables):
        into[size] = variable
        size += subset >> variable & 1  # it stays only if its bit is set. A branch would be hard to predict
    return size


@kernel
def _fill(tables: np.ndarray, costs: np.ndarray, first: int, end: int) -> None:
    """Here `costs` are (n, K, m)."""
    variables = costs.shape[2]
    members = np.empty(variables + 1, np.int64)
    terms = np.empty(variables + 1)
    for row in range(len(tables)):
        for subset in range(first, end):
            size = _members(subset, variables, members)
            cost = 0.0 if subset == 0 else np.inf
            for skipped in range(tables.shape[2]):
                terms[size] = cost  # the last state was skipped
                least = cost
                for at in range(size):  # or this variable took it
                    variable = members[at]
                    terms[at] = tables[row, subset ^ (1 << variable), skipped]
                    terms[at] += costs[row, size + skipped - 1, variable]
                    least = min(least, terms[at])
                if least < np.inf:
                    weight = 0.0
                    for at in range(size + 1):
                        weight += exp(least - terms[at])
                    cost = least - log(weight)
                tables[row, subset, skipped] = cost


@kernel
def _join(
    before: np.ndarray, after: np.ndarray, least: np.ndarray, weights: np.ndarray, first: int, end: int
) -> None:
    """Add to the messages, each of which is kept as its `least` term and the `weights` relative to that."""
    variables = least.shape[1]
    everyone = (1 << variables) - 1
    spare = before.shape[2] - 1
    members = np.empty(variables + 1, np.int64)
    for row in range(len(before)):
        for subset in range(first, end):
            rest = everyone ^ subset
            size = _members(rest, variables, members)
            for skipped in range(spare + 1):
                state = variables - size + skipped
                for at in range(size):
                    variable = members[at]
                    cost = before[row, subset, skipped] + after[row, rest ^ (1 << variable), spare - skipped]
                    known = least[row, variable, state]
                    if cost < known:
                        weights[row, variable, state] = weights[row, variable, state] * exp(cost - known) + 1
                        least[row, variable, state] = cost
                    elif cost < known + _NEGLIGIBLE:
                        weights[row, variable, state] += exp(known - cost)
