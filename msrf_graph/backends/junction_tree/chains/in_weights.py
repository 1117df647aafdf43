"""Forward-backward in weights, scaled at each step (Rabiner, 1989), with a proof that none was lost.

With e_t = exp(-u_t) and A = exp(-c), each at most 1, and s_t the sum of alpha_t:

    alpha_t = e_t * (alpha_t-1 A) / s_t-1        beta_t-1 = A (e_t * beta_t) / s_t
    p(x_t) = alpha_t * beta_t / s_t              ln Z = sum of ln s_t

A weight below 1e-308 becomes 0, and the paths through it are lost. Their share of Z is at most 1e-308 times
beta_t / s_t. So the answer stands if no s is tiny and no beta is huge. A floor is added to beta at each step,
so that it cannot hide a path by vanishing itself. Each function returns None where the proof fails.
"""

from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from msrf_graph import simd
from msrf_graph.backends.junction_tree.chains.layout import Chains, in_vectors
from msrf_graph.backends.junction_tree.vectors import WIDTH, padded
from msrf_graph.kernels import exp, in_parallel, inline, loop

_LEAST_SUM = 1e-60  # of s. With the next, it keeps the share that a lost weight had below 1e-148
_MOST_BETA = 1e100
_FLOOR = 1e-140  # above all that one step of beta can lose: 1e-308 * _MOST_BETA / _LEAST_SUM
_NEGLIGIBLE = 1e-120  # a probability below it may be nothing but floors
_MIXING = 1e-50  # if no entry of A is below it, beta is under its inverse, and need not be looked at
_TIME_TO_LOG = 1e200  # a product of sums is turned into its logarithm before it can leave floating point
_WEIGHTS_A_PART = 1 << 17  # for one thread at a time
_NO_ROWS = np.empty((0, 0))


class _Forward(NamedTuple):
    log_z: np.ndarray  # (chains,)
    table: np.ndarray  # (K, K) A
    weights: np.ndarray  # (N, K) e
    alpha: np.ndarray  # (N, K)
    sums: np.ndarray  # (N,) s


def smoothed(
    chains: Chains, pairs: bool, scales: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None] | None:
    """Each chain's ln Z, the marginals, and if wanted the expected uses (1, K, K) of the table's entries."""
    found = _forward(chains)
    if found is None:
        return None
    ahead = np.empty_like(found.alpha) if pairs else _NO_ROWS
    if not _backward(chains, found, ahead):
        return None
    if scales is not None:
        found.weights[:] *= scales
        found.alpha[:] *= scales
    uses = (found.table * (found.alpha[:-1].T @ ahead[1:]))[None] if pairs else None
    return found.log_z, found.weights, uses


def log_partitions(chains: Chains) -> np.ndarray | None:
    found = _forward(chains)
    if found is None:
        return None
    is_proved = found.table.min() >= _MIXING or _backward(chains, found, _NO_ROWS)
    return found.log_z if is_proved else None


def filtered(chains: Chains) -> tuple[np.ndarray, np.ndarray] | None:
    """Each chain's ln Z, and alpha / s. The proof by beta is for whole chains, so the table must mix."""
    found = _forward(chains)
    if found is None or found.table.min() < _MIXING:
        return None
    return found.log_z, np.divide(found.alpha, found.sums[:, None], out=found.alpha)


def _forward(chains: Chains) -> _Forward | None:
    steps, states = chains.unary.shape
    least_pair = chains.pair.min()
    if least_pair == np.inf:
        return None
    table = np.exp(least_pair - chains.pair[0])
    weights = np.empty((steps, states))
    least = np.empty(steps)
    size = max(_WEIGHTS_A_PART // states, 1)
    parts = [slice(first, first + size) for first in range(0, steps, size)]
    in_parallel(lambda part: _weigh(chains.each_state, chains.unary[part], weights[part], least[part]), parts)

    alpha = np.empty((steps, states))
    sums = np.empty(steps)
    rows = in_vectors(table, 0.0)
    message = simd.aligned(states + WIDTH)
    for first, last in chains.stretches():
        if not _step_forward(
            chains.each_state, weights, rows, chains.is_bound, first, last, message, alpha, sums
        ):
            return None
    log_z = (1.0 - np.diff(chains.starts)) * least_pair
    _add_logarithms(sums, least, chains.starts, log_z)
    return _Forward(log_z, table, weights, alpha, sums)


def _backward(chains: Chains, found: _Forward, ahead: np.ndarray) -> bool:
    """Turns the `weights` into the marginals, and says whether the proof holds.

    `ahead`, unless it is empty, gets the rows for which p(x_t-1, x_t) = alpha_t-1 * A * ahead_t.
    """
    states = len(found.table)
    columns = in_vectors(found.table.T, 0.0)
    beta = simd.aligned(states + WIDTH)
    sent = np.empty(states)
    arguments = chains.each_state, found.weights, found.alpha, found.sums, columns, chains.is_bound
    return all(
        _step_backward(*arguments, first, last, beta, sent, ahead)
        for first, last in chains.stretches(backwards=True)
    )


@loop
def _weigh(each_state: Sized, costs: np.ndarray, weights: np.ndarray, least: np.ndarray) -> None:
    """weights = exp(least - costs), with each row's least cost. A row that allows nothing gets zeros."""
    for step in range(len(costs)):
        lowest = np.inf
        for x in range(len(each_state)):
            lowest = min(lowest, costs[step, x])
        least[step] = lowest
        for x in range(len(each_state)):
            weights[step, x] = lowest - costs[step, x]
    flat = weights.flat
    for entry in range(weights.size):
        flat[entry] = exp(flat[entry])


@loop
def _step_forward(
    each_state: Sized,
    weights: np.ndarray,
    rows: np.ndarray,
    is_bound: np.ndarray,
    first: int,
    last: int,
    message: np.ndarray,
    alpha: np.ndarray,
    sums: np.ndarray,
) -> bool:
    """Fill in `alpha` and `sums` for steps first..last-1, from the `rows` of A. False if a sum is tiny."""
    total = sums[first - 1]
    for step in range(first, last):
        own = alpha[step]
        scale = 1.0
        if is_bound[step]:
            for x in range(len(each_state)):
                message[x] = 1.0
        else:
            _multiply(each_state, alpha[step - 1], rows, message)
            scale = 1 / total
        total = 0.0
        for x in range(len(each_state)):
            own[x] = message[x] * (weights[step, x] * scale)
            total += own[x]
        if not total >= _LEAST_SUM:
            return False
        sums[step] = total
    return True


@loop
def _step_backward(
    each_state: Sized,
    weights: np.ndarray,
    alpha: np.ndarray,
    sums: np.ndarray,
    columns: np.ndarray,
    is_bound: np.ndarray,
    first: int,
    last: int,
    beta: np.ndarray,
    sent: np.ndarray,
    ahead: np.ndarray,
) -> bool:
    """Carry `beta` (K,) from step last-1 back to first, by the `columns` of A. False if it was ever huge.

    Each step's `weights` become its marginals. `sent` (K,) is scratch.
    """
    too_large = False
    for step in range(last - 1, first - 1, -1):
        own = weights[step]
        if is_bound[step + 1]:
            for x in range(len(each_state)):
                beta[x] = 1.0
        scale = 1 / sums[step]
        for x in range(len(each_state)):
            too_large |= not beta[x] < _MOST_BETA
            sent[x] = (beta[x] + _FLOOR) * (own[x] * scale)
            probability = beta[x] * (alpha[step, x] * scale)
            own[x] = probability if probability > _NEGLIGIBLE else 0.0
        if len(ahead):
            scale = 0.0 if is_bound[step] else 1 / sums[step - 1]
            for x in range(len(each_state)):
                ahead[step, x] = sent[x] * scale
        _multiply(each_state, sent, columns, beta)
    return not too_large


@inline
def _multiply(each_state: Sized, vector: np.ndarray, rows: np.ndarray, product: np.ndarray) -> None:
    """product = vector @ the table with these rows. Two sums run side by side, to hide their latency."""
    states = len(each_state)
    row = padded(states)
    for x in range(0, row, WIDTH):
        even = simd.splat(product, 0.0)
        odd = simd.splat(product, 0.0)
        for pair in range(states // 2):
            w = np.uint64(2 * pair)
            at = 2 * pair * row + x
            even = even + simd.splat(product, vector[w]) * simd.load(rows, at)
            odd = odd + simd.splat(product, vector[w + np.uint64(1)]) * simd.load(rows, at + row)
        if states % 2:
            even = even + simd.splat(product, vector[states - 1]) * simd.load(rows, (states - 1) * row + x)
        simd.store(product, x, even + odd)


@loop
def _add_logarithms(sums: np.ndarray, least: np.ndarray, starts: np.ndarray, log_z: np.ndarray) -> None:
    """Add to each chain's `log_z` its ln(sums) - least, with few logarithms."""
    for chain in range(len(log_z)):
        product = 1.0
        total = 0.0
        for step in range(np.uint64(starts[chain]), np.uint64(starts[chain + 1])):
            total -= least[step]
            product *= sums[step]
            if not 1 / _TIME_TO_LOG < product < _TIME_TO_LOG:
                total += np.log(product)
                product = 1.0
        log_z[chain] += total + np.log(product)
