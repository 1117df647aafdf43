"""Sum-product between two binary variables, which needs only one exp and one log a message.

Such a message is kept as (0, its log odds), so that its first row is never read or written. It is bounded by
its table's range, so its change is measured as it is. Arrays are flat (rows, n), as `lanes.blocks` says.
"""

import numpy as np

from msrf_graph.backends.loopy_bp.damping import Step, as_bits, step_of
from msrf_graph.backends.loopy_bp.tables import Contents
from msrf_graph.backends.shared.lanes.blocks import Block, Lanes, block_of, fill, gather_all
from msrf_graph.kernels import exp, inline, log, loop, total

SAFE_RANGE = 50.0
"""Of a table's costs. A ratio of weights within exp(50) fits a float32."""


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
    """As `tables.renew`."""
    for at, row in enumerate(rows):
        step = step_of(limits[row], damping)
        for index in blocks:
            block = block_of(lanes, index)
            old = messages[row, block.messages :]
            gather_all(block, lanes.strides, beliefs[row], scratch)
            if measure:
                log_zs[at] += _log_z(block, contents.weights, scratch, old)
            else:
                changes[at] = max(changes[at], _send(block, contents.weights, step, scratch, old))


@inline
def _rows_of(array: np.ndarray, axis: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    """In a block's beliefs or messages (4, n), an axis's rows for the state 0, *off*, and for 1, *on*."""
    return array[2 * axis * n :], array[(2 * axis + 1) * n :]


@inline
def _incoming_odds(n: int, beliefs: np.ndarray, old: np.ndarray) -> None:
    """Turn the second row of each axis's beliefs into what the variable says: its cost, less the first's."""
    for axis in range(2):
        off, on = _rows_of(beliefs, axis, n)
        _, sent = _rows_of(old, axis, n)
        for i in range(n):
            on[i] = on[i] - off[i] - sent[i]


@inline
def _weights_of(gap: float, one: float) -> tuple[float, float]:
    """Of the costs (0, gap), scaled so that the larger is 1."""
    odds = exp(-abs(gap))
    return (one if gap > 0 else odds), (odds if gap > 0 else one)


@inline
def _send(block: Block, weights: np.ndarray, step: Step, beliefs: np.ndarray, old: np.ndarray) -> int:
    """Renew a block's messages, and return their largest change, `as_bits`."""
    n = block.width
    one = old.dtype.type(1)
    table = weights[block.values :]
    _incoming_odds(n, beliefs, old)
    largest = as_bits(old.dtype.type(0))
    for axis in range(2):
        _, gaps = _rows_of(beliefs, 1 - axis, n)
        _, sent = _rows_of(old, axis, n)
        off_off = table[block.entries[0] * n :]  # this axis's state, and the other's
        off_on = table[block.entries[1 + axis] * n :]
        on_off = table[block.entries[2 - axis] * n :]
        on_on = table[block.entries[3] * n :]
        for i in range(n):
            off, on = _weights_of(gaps[i], one)
            new = log((off_off[i] * off + off_on[i] * on) / (on_off[i] * off + on_on[i] * on))
            largest = max(largest, as_bits(abs(new - sent[i])))
            sent[i] = new + step.damping * (sent[i] - new)
    return largest


@inline
def _log_z(block: Block, weights: np.ndarray, beliefs: np.ndarray, old: np.ndarray) -> float:
    """The sum of the ln Z of a block's cliques."""
    n = block.width
    one = old.dtype.type(1)
    table = weights[block.values :]
    off_off = table[block.entries[0] * n :]
    off_on = table[block.entries[1] * n :]
    on_off = table[block.entries[2] * n :]
    on_on = table[block.entries[3] * n :]
    first = beliefs[n:]  # where `_incoming_odds` leaves what the first variable says,
    second = beliefs[3 * n :]  # and the second
    lows = beliefs[4 * n :]  # scratch, for the least costs that `_weights_of` scales away
    fill(lows, n, 0.0)
    for axis in range(2):
        off, on = _rows_of(beliefs, axis, n)
        _, sent = _rows_of(old, axis, n)
        for i in range(n):
            lows[i] += off[i] if off[i] < on[i] - sent[i] else on[i] - sent[i]
    _incoming_odds(n, beliefs, old)
    for i in range(n):
        a_off, a_on = _weights_of(first[i], one)
        b_off, b_on = _weights_of(second[i], one)
        mass = a_off * (off_off[i] * b_off + off_on[i] * b_on) + a_on * (on_off[i] * b_off + on_on[i] * b_on)
        lows[i] -= log(mass)
    return -total(lows[:n])
