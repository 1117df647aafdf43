"""The passes along a chain, in costs. No range of costs can overflow here."""

from collections.abc import Sized

import numpy as np

from msrf_graph import simd
from msrf_graph.backends.junction_tree import vectors
from msrf_graph.backends.junction_tree.chains.layout import Chains, in_vectors
from msrf_graph.backends.junction_tree.vectors import WIDTH, padded
from msrf_graph.kernels import exp, inline, loop, uniform

_LEVEL_EVERY = 64  # steps of a minimum. Between two levellings the costs grow too little to lose digits


def forward(chains: Chains, minimise: bool) -> tuple[np.ndarray, np.ndarray]:
    """The forward costs (N, K), each row up to a constant; and each chain's -ln Z, or least energy."""
    steps, states = chains.unary.shape
    costs = np.empty((steps, states))
    totals = np.zeros(len(chains.starts) - 1)
    tables = in_vectors(chains.pair, np.inf)
    stride = 0 if chains.shares_a_table else len(tables) // steps
    message = simd.aligned(states + WIDTH)
    for first, last in chains.stretches():
        chain = np.searchsorted(chains.starts, first) - 1  # the one before a chain that starts at `first`
        _forward(
            chains.each_state,
            chains.unary,
            tables,
            stride,
            chains.is_bound,
            minimise,
            first,
            last,
            chain,
            message,
            costs,
            totals,
        )
    return costs, totals


def backtrack(chains: Chains, costs: np.ndarray, position: int | None) -> np.ndarray:
    """States (N,) from the forward costs: the cheapest, or a draw that starts at a random `position`."""
    states = np.zeros(len(costs) + 1, np.int32)
    columns = np.ascontiguousarray(chains.pair.swapaxes(1, 2))
    nothing = np.zeros(costs.shape[1])
    for first, last in chains.stretches(backwards=True):
        _backtrack(
            chains.each_state,
            costs,
            columns,
            nothing,
            chains.is_bound,
            position is None,
            position or 0,
            first,
            last,
            states,
        )
    return states[:-1]


@loop
def _forward(
    each_state: Sized,
    unary: np.ndarray,
    tables: np.ndarray,
    stride: int,
    is_bound: np.ndarray,
    minimise: bool,
    first: int,
    last: int,
    chain: int,
    message: np.ndarray,
    costs: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Fill rows first..last-1 of `costs` (N, K), and add what is levelled off them to `totals` (chains,).

    Step t has its table at `tables[t * stride:]`. `message` is scratch.
    """
    for step in range(first, last):
        own = costs[step]
        if is_bound[step]:
            chain += 1
            for x in range(len(each_state)):
                message[x] = 0.0
        else:
            _send(each_state, costs[step - 1], tables, step * stride, minimise, message)
        for x in range(len(each_state)):
            own[x] = unary[step, x] + message[x]
        if is_bound[step + 1] or not minimise or step % _LEVEL_EVERY == 0:
            totals[chain] += _level(each_state, own)
        if is_bound[step + 1] and not minimise and totals[chain] < np.inf:
            weight = 0.0
            for x in range(len(each_state)):
                weight += exp(-own[x])
            totals[chain] -= np.log(weight)


@inline
def _send(
    each_state: Sized, before: np.ndarray, tables: np.ndarray, table: int, minimise: bool, message: np.ndarray
) -> None:
    """message(x) = min over w of before(w) + table(w, x), or -ln of the sum of exp(-that)."""
    row = padded(len(each_state))
    for x in range(0, row, WIDTH):
        least = simd.splat(message, np.inf)
        for w in range(len(each_state)):
            cost = simd.splat(message, before[w]) + simd.load(tables, table + w * row + x)
            least = simd.minimum(cost, least)
        if not minimise:
            weight = simd.splat(message, 0.0)
            for w in range(len(each_state)):
                cost = simd.splat(message, before[w]) + simd.load(tables, table + w * row + x)
                weight = weight + vectors.exp(least - cost)
            least = least - vectors.log(weight)
        simd.store(message, x, least)


@inline
def _level(each_state: Sized, costs: np.ndarray) -> float:
    """Take the least cost off them all, and return it."""
    least = np.inf
    for x in range(len(each_state)):
        least = min(least, costs[x])
    if least < np.inf:
        for x in range(len(each_state)):
            costs[x] -= least
    return least


@loop
def _backtrack(
    each_state: Sized,
    costs: np.ndarray,
    columns: np.ndarray,
    nothing: np.ndarray,
    is_bound: np.ndarray,
    minimise: bool,
    position: int,
    first: int,
    last: int,
    states: np.ndarray,
) -> None:
    """Choose states[first:last], from the last back, each given the one after it.

    `columns` (1 or N, K, K) is the transposed tables. `nothing` (K,) stands for one at the end of a chain.
    """
    later = states[last]
    for step in range(last - 1, first - 1, -1):
        own = costs[step]
        pair = nothing
        if not is_bound[step + 1]:
            pair = columns[min(step + 1, len(columns) - 1), np.uint32(later)]
        least = np.inf
        for x in range(len(each_state)):
            cost = own[x] + pair[x]
            later = x if cost < least else later
            least = min(least, cost)
        if not minimise:
            later = _drawn(each_state, own, pair, least, uniform(position + step))
        states[step] = later


@inline
def _drawn(each_state: Sized, own: np.ndarray, pair: np.ndarray, least: float, fraction: float) -> int:
    """The state at this fraction of the cumulated weights exp(-own - pair)."""
    weight = 0.0
    for x in range(len(each_state)):
        weight += exp(least - own[x] - pair[x])
    left = fraction * weight
    state = 0
    for x in range(len(each_state)):
        weight = exp(least - own[x] - pair[x])
        if weight > 0 and left >= 0:
            state = x
        left -= weight
    return state
