"""The messages of cliques with tables, a block at a time, in float32 or float64.

Arrays are flat (rows, n), as `lanes.blocks` says. Each block takes the three steps of the update in one go,
while it is in the cache: what its variables say, its new messages, and the damping.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.loopy_bp.damping import Step, damp, step_of
from msrf_graph.backends.shared.lanes.blocks import MAX_WIDTH, Block, Lanes, block_of, fill, gather_all
from msrf_graph.backends.shared.lanes.contraction import MINIMUM, SOFT_MINIMUM, WEIGHTS, contract
from msrf_graph.kernels import exp, inline, log, loop, total

_SAFE_COST = 600.0  # exp(-600) leaves a float64 all its digits


class TablePart(NamedTuple):
    """Some blocks, and the kernel that renews their messages: this file's `renew`, or that of `odds`."""

    blocks: np.ndarray
    renew: Callable[..., None]


class Contents(NamedTuple):
    """What BP knows of the blocks' tables, whose `Lanes.values` are costs less their least."""

    weights: np.ndarray  # exp(-values), for sum-product
    spreads: np.ndarray  # (blocks,) the largest finite value
    hard: np.ndarray  # (blocks,) whether any value is inf
    minimise: bool


def scratch_size(largest: int, contraction: int) -> int:
    """The scratch of `renew`, for blocks with up to `largest` entries of messages."""
    return 2 * MAX_WIDTH + 3 * largest + contraction


@loop
def renew(
    lanes: Lanes,
    contents: Contents,
    blocks: np.ndarray,
    damping: float,
    measure: bool,
    limits: np.ndarray,
    beliefs: np.ndarray,
    messages: np.ndarray,
    rows: np.ndarray,
    scratch: np.ndarray,
    changes: np.ndarray,
    log_zs: np.ndarray,
) -> None:
    """For some `rows` of evidence, renew the messages of some `blocks`.

    Each row's largest change goes to `changes`, `as_bits`. With `measure` nothing moves, and the sums of the
    cliques' ln Z go to `log_zs`. The two share a kernel so that they are compiled once.
    """
    low = scratch[:MAX_WIDTH]
    mass = scratch[MAX_WIDTH:]
    incoming = scratch[2 * MAX_WIDTH :]
    for at, row in enumerate(rows):
        for index in blocks:
            block = block_of(lanes, index)
            old = messages[row, block.messages :]
            outgoing = incoming[block.size :]
            weights = outgoing[block.size :]

            # What the variables say: their beliefs, without these cliques' own messages.
            gather_all(block, lanes.strides, beliefs[row], incoming)
            _leave_out(block.size, incoming, old)
            taken_off = _normalise(block, incoming, low, measure)

            # The new messages.
            arithmetic = _arithmetic(block, contents, index, incoming)
            if arithmetic == WEIGHTS:
                _to_weights(block.size, incoming, weights)
                contract(block, arithmetic, contents.weights, weights, outgoing, weights[block.size :])
                _to_costs(block.size, outgoing)
            else:
                contract(block, arithmetic, lanes.values, incoming, outgoing, weights)
            if measure:
                log_zs[at] += _log_z(block, incoming, outgoing, low, mass) - taken_off
                continue

            # The damping. Only under a hard constraint do messages grow without end, and so only there does
            # it matter which states are negligible.
            is_hard = contents.hard[index]
            step = step_of(limits[row], damping)
            if is_hard:
                excesses = incoming
                _put_back(block.size, excesses, old)
                _normalise(block, excesses, low, measure)
            else:
                excesses = outgoing  # any costs will do, since none is negligible
                step = Step(step.damping, step.unit, step.ceiling, old.dtype.type(np.inf))
            _normalise(block, outgoing, low, measure)
            changes[at] = max(changes[at], damp(block.size, step, outgoing, excesses, old))
            if is_hard:
                _normalise(block, old, low, measure)


@inline
def _leave_out(size: int, beliefs: np.ndarray, old: np.ndarray) -> None:
    """A state that a belief forbids is dead whatever this clique says, so inf - inf may stay inf."""
    for i in range(size):
        beliefs[i] = beliefs[i] - old[i] if beliefs[i] < np.inf else beliefs[i]


@inline
def _put_back(size: int, incoming: np.ndarray, old: np.ndarray) -> None:
    for i in range(size):
        incoming[i] += old[i]


@loop
def _normalise(block: Block, costs: np.ndarray, low: np.ndarray, count_up: bool) -> float:
    """Take each message's minimum off it. If `count_up`, returns the sum of those."""
    n = block.width
    taken_off = 0.0
    for states in block.shape:
        _take_off_minimum(costs, states, n, low)
        if count_up:
            taken_off += total(low[:n])
        costs = costs[states * n :]
    return taken_off


@inline
def _take_off_minimum(costs: np.ndarray, states: int, n: int, low: np.ndarray) -> None:
    """Subtract each lane's minimum, and leave it in `low`. A lane that is all inf stays so."""
    for i in range(n):
        low[i] = costs[i]
    for state in range(1, states):
        row = costs[state * n :]
        for i in range(n):
            low[i] = row[i] if row[i] < low[i] else low[i]
    for state in range(states):
        row = costs[state * n :]
        for i in range(n):
            row[i] = row[i] - low[i] if low[i] < np.inf else row[i]


@inline
def _arithmetic(block: Block, contents: Contents, index: int, incoming: np.ndarray) -> int:
    """Sum-product works in weights, unless those could underflow."""
    if contents.minimise:
        return MINIMUM
    reach = contents.spreads[index]
    if contents.hard[index]:  # the only allowed entry may then have the least weight of every axis
        for states in block.shape:
            high = 0.0
            for cost in incoming[: states * block.width]:
                high = cost if high < cost < np.inf else high
            reach += high
            incoming = incoming[states * block.width :]
    return WEIGHTS if reach < _SAFE_COST else SOFT_MINIMUM


@inline
def _to_weights(size: int, costs: np.ndarray, weights: np.ndarray) -> None:
    for i in range(size):
        weights[i] = exp(-costs[i])


@inline
def _to_costs(size: int, weights: np.ndarray) -> None:
    for i in range(size):
        weights[i] = -log(weights[i])


@inline
def _log_z(
    block: Block, incoming: np.ndarray, outgoing: np.ndarray, low: np.ndarray, mass: np.ndarray
) -> float:
    """The sum of the cliques' ln Z, from the two messages at their first axis."""
    n = block.width
    states = block.shape[0]
    for i in range(states * n):
        outgoing[i] += incoming[i]
    _take_off_minimum(outgoing, states, n, low)
    fill(mass, n, 0.0)
    for state in range(states):
        row = outgoing[state * n :]
        for i in range(n):
            mass[i] += exp(-row[i])
    for i in range(n):
        mass[i] = log(mass[i]) - low[i]
    return total(mass[:n])
