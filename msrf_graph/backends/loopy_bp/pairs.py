"""Quicker arithmetic for the two commonest kinds of pair factor. Arrays are flat (rows, n); see `lanes`."""

import numpy as np

from msrf_graph.backends.lane_kernels import WEIGHTS, fill
from msrf_graph.backends.lanes import ENTRIES, RADIUS, SHAPES, VALUES, WIDTH, Lanes
from msrf_graph.kernels import exp, log, loop


@loop
def contract_banded(
    lanes: Lanes,
    block: int,
    mode: int,
    values: np.ndarray,
    incoming: np.ndarray,
    outgoing: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """`contract` for a table that has its largest cost wherever |a - b| >= radius, in K * radius steps.

    Every state is first charged that cost, and then the states within the radius get what they save.
    """
    about = lanes.blocks[block]
    n, count, entries = about[WIDTH], lanes.shapes[about[SHAPES]], lanes.entries[about[ENTRIES] :]
    far = values[about[VALUES] + entries[count - 1] * n :]
    for side in range(2):
        source, target = incoming[(1 - side) * count * n :], outgoing[side * count * n :]
        fill(scratch, n, 0.0)  # in costs, 0 is already each lane's minimum
        for b in range(count * (mode == WEIGHTS)):
            row = source[b * n :]
            for i in range(n):
                scratch[i] += row[i]
        for a in range(count):
            out = target[a * n :]
            for i in range(n):
                out[i] = far[i] * scratch[i] if mode == WEIGHTS else far[i]
            for b in range(max(a - about[RADIUS] + 1, 0), min(a + about[RADIUS], count)):
                near = values[about[VALUES] + entries[b * count + a if side else a * count + b] * n :]
                row = source[b * n :]
                if mode == WEIGHTS:
                    for i in range(n):
                        out[i] += (near[i] - far[i]) * row[i]
                else:
                    for i in range(n):
                        out[i] = near[i] + row[i] if near[i] + row[i] < out[i] else out[i]


@loop
def send_binary(
    lanes: Lanes, block: int, weights: np.ndarray, beliefs: np.ndarray, old: np.ndarray, new: np.ndarray
) -> None:
    """Sum-product between two binary variables, by odds: one exp and one log a message, in one loop."""
    about = lanes.blocks[block]
    n, entries, table = about[WIDTH], lanes.entries[about[ENTRIES] :], weights[about[VALUES] :]
    zero, one = old.dtype.type(0), old.dtype.type(1)
    for side in range(2):
        sender, target = 2 * (1 - side) * n, 2 * side * n
        off, on, was_off, was_on = beliefs[sender:], beliefs[sender + n :], old[sender:], old[sender + n :]
        w00, w11, out = table[entries[0] * n :], table[entries[3] * n :], new[target:]
        w01, w10 = table[entries[1 + side] * n :], table[entries[2 - side] * n :]  # (target, sender)
        for i in range(n):
            gap = (on[i] - was_on[i]) - (off[i] - was_off[i])
            odds = exp(-abs(gap))
            p0, p1 = (one, odds) if gap > zero else (odds, one)
            out[i] = log((w00[i] * p0 + w01[i] * p1) / (w10[i] * p0 + w11[i] * p1))
        other = new[target + n :]
        for i in range(n):
            gap = out[i]
            out[i], other[i] = -gap if gap < zero else zero, gap if gap > zero else zero
