"""Messages through a *banded* table: one that has its largest cost wherever |a - b| >= radius.

Potts's and the truncated tables are such. Every state is first charged that cost, and then those within the
radius get what they save, in K * radius steps and not K * K.

There are n tables side by side. Arrays are flat: `source` and `target` stand for (K, n), and the tables'
entry (a, b) is the row `entries[a * K + b]` of `values` (rows, n).
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import inline


class Band(NamedTuple):
    width: int  # n
    states: int  # K
    radius: int
    entries: np.ndarray
    values: np.ndarray
    transposed: bool  # whether the target is the table's second axis


@inline
def _start(band: Band, target: int, source: int) -> int:
    """Where the row of the tables' entry for these two states starts in `values`."""
    entry = source * band.states + target if band.transposed else target * band.states + source
    return band.entries[entry] * band.width


@inline
def least_through(band: Band, source: np.ndarray, target: np.ndarray) -> None:
    """target[a] = the least of table[a, b] + source[b], in costs. Each lane's least source must be 0."""
    n = band.width
    far = band.values[_start(band, np.int64(0), band.states - 1) :]
    for a in range(band.states):
        out = target[a * n :]
        for i in range(n):
            out[i] = far[i]
        for b in range(max(a - band.radius + 1, 0), min(a + band.radius, band.states)):
            near = band.values[_start(band, a, b) :]
            row = source[b * n :]
            for i in range(n):
                cost = near[i] + row[i]
                out[i] = cost if cost < out[i] else out[i]


@inline
def sum_through(band: Band, source: np.ndarray, target: np.ndarray, totals: np.ndarray) -> None:
    """target[a] = the sum of table[a, b] * source[b], in weights. `totals` (n,) is scratch."""
    n = band.width
    far = band.values[_start(band, np.int64(0), band.states - 1) :]
    for i in range(n):
        totals[i] = 0
    for b in range(band.states):
        row = source[b * n :]
        for i in range(n):
            totals[i] += row[i]
    for a in range(band.states):
        out = target[a * n :]
        for i in range(n):
            out[i] = far[i] * totals[i]
        for b in range(max(a - band.radius + 1, 0), min(a + band.radius, band.states)):
            near = band.values[_start(band, a, b) :]
            row = source[b * n :]
            for i in range(n):
                out[i] += (near[i] - far[i]) * row[i]
