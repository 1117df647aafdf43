"""The junction tree of a chain, for many chains at once: forward-backward and Viterbi.

A chain needs no plan. With u(x_t) the costs of step t, and c(x_t-1, x_t) those of two neighbours:

    forward     a_t(x) = u_t(x) - ln sum_w exp(-a_t-1(w) - c(w, x)), or the minimum in place of the sum
    backward    the same from the far end, which gives b_t(x)
    marginals   p(x_t) is proportional to exp(u_t - a_t - b_t)
    backtrack   x_t given x_t+1: a draw from exp(-a_t(x) - c(x, x_t+1)), or its argmin

`in_costs` does just that, and is right at any range of costs. `in_weights` works on exp(-cost), where a
message is a product with a matrix. That is many times faster, and it says when floating point was too narrow.

The chains lie end to end. Each function runs on one thread, so cut a large batch into parts.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.chains import in_costs, in_weights
from msrf_graph.backends.junction_tree.chains.layout import Chains
from msrf_graph.backends.shared.arrays import stream

__all__ = ["Chains", "Smoothed", "draws", "filtered", "log_partitions", "most_probable", "smoothed"]

_PAIRS_AT_ONCE = 1 << 20  # entries of the pairs' marginals that are made before they are summed


class Smoothed(NamedTuple):
    """An impossible chain has ln Z = -inf, and NaN for its probabilities."""

    log_z: np.ndarray  # (chains,)
    marginals: np.ndarray  # (N, K)
    pairs: np.ndarray | None  # laid out like `Chains.pair`: the expected uses of each entry


def smoothed(chains: Chains, pairs: bool = False, weights: np.ndarray | None = None) -> Smoothed:
    """Each step's distribution given its whole chain and, if wanted, that of each two neighbours.

    `weights` (chains,) multiply all their chain's probabilities. Where one is 0, those are 0 too.
    """
    scales = None if weights is None else weights.repeat(np.diff(chains.starts))[:, None]
    if chains.shares_a_table and (found := in_weights.smoothed(chains, pairs, scales)):
        return Smoothed(*found)
    forward, costs = in_costs.forward(chains, minimise=False)
    backward = in_costs.forward(chains.reversed(), minimise=False)[0][::-1]
    with np.errstate(invalid="ignore"):
        both_ways = np.where(chains.unary < np.inf, forward + backward - chains.unary, np.inf)
        marginals = _probabilities(both_ways, scales)
    return Smoothed(-costs, marginals, _pair_marginals(chains, forward, backward, scales) if pairs else None)


def log_partitions(chains: Chains) -> np.ndarray:
    """Each chain's ln Z."""
    if chains.shares_a_table and (log_z := in_weights.log_partitions(chains)) is not None:
        return log_z
    return -in_costs.forward(chains, minimise=False)[1]


def filtered(chains: Chains) -> tuple[np.ndarray, np.ndarray]:
    """Each chain's ln Z, and each step's distribution (N, K) in the chain that ends with that step."""
    if chains.shares_a_table and (found := in_weights.filtered(chains)):
        return found
    forward, costs = in_costs.forward(chains, minimise=False)
    return -costs, _probabilities(forward)


def most_probable(chains: Chains) -> tuple[np.ndarray, np.ndarray]:
    """Each chain's least energy, and the states (N,) that have it."""
    forward, energies = in_costs.forward(chains, minimise=True)
    return energies, in_costs.backtrack(chains, forward, None)


def draws(chains: Chains, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each chain's ln Z, and exact draws (count, N)."""
    forward, costs = in_costs.forward(chains, minimise=False)
    return -costs, np.array([in_costs.backtrack(chains, forward, stream(rng)) for _ in range(count)])


def _probabilities(costs: np.ndarray, scales: np.ndarray | None = None) -> np.ndarray:
    """Each row's exp(-costs), made to sum to 1 or to its scale."""
    with np.errstate(invalid="ignore"):
        weights = np.exp(costs.min(axis=1, keepdims=True) - costs)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights if scales is None else np.where(scales > 0, scales * weights, 0)


def _pair_marginals(
    chains: Chains, forward: np.ndarray, backward: np.ndarray, scales: np.ndarray | None
) -> np.ndarray:
    """p(x_t-1, x_t), laid out like `Chains.pair`. For a shared table it is summed over the steps."""
    pairs = np.zeros(chains.pair.shape)
    later_steps = np.flatnonzero(~chains.is_first)
    size = max(_PAIRS_AT_ONCE // pairs[0].size, 1)
    for first in range(0, len(later_steps), size):
        steps = later_steps[first : first + size]
        tables = chains.pair if chains.shares_a_table else chains.pair[steps]
        costs = forward[steps - 1, :, None] + tables + backward[steps, None, :]
        own = _probabilities(costs.reshape(len(steps), -1), None if scales is None else scales[steps])
        own = own.reshape(costs.shape)
        if chains.shares_a_table:
            pairs[0] += own.sum(axis=0)
        else:
            pairs[steps] = own
    return pairs
