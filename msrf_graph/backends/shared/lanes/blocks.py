"""A block of n like cliques. Its arrays are flat, and stand for (rows, n).

Its messages have a row for each state of its first axis, then for each of its second, and so on.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import inline, loop
from msrf_graph.simd import BYTES, load, store

MAX_WIDTH = 256
IN_ORDER = -1
"""In place of a radius: the block is one clique, whose table lies in `values` as it is."""

# The columns of `Lanes.blocks`. STATES counts those of all axes. The last five say where the block starts in
# `shapes`, in `columns` and `runs`, in the array of messages, in `entries` and in `values`.
WIDTH, ARITY, STATES, RADIUS, SHAPES, EDGES, MESSAGES, ENTRIES, VALUES = range(9)
BLOCK_COLUMNS = VALUES + 1


class Lanes(NamedTuple):
    """All blocks, end to end. `Block` says what each one's part of these arrays holds."""

    blocks: np.ndarray  # (blocks, BLOCK_COLUMNS)
    shapes: np.ndarray
    strides: np.ndarray  # `Columns.strides`
    columns: np.ndarray
    runs: np.ndarray
    entries: np.ndarray
    values: np.ndarray  # each block's (distinct entries, n)


class Block(NamedTuple):
    width: int  # n
    size: int  # of its messages: n times the states of all axes
    radius: int  # of a banded table, or else 0 or IN_ORDER
    shape: np.ndarray  # (arity,) the numbers of states
    columns: np.ndarray  # (arity, n) where each variable's state 0 is in a per-state vector
    runs: np.ndarray  # `runs_of` the columns
    entries: np.ndarray  # for each table entry, its row of values; equal costs share a row
    values: int  # where its values start
    messages: int  # where its messages start


@inline
def block_of(lanes: Lanes, index: int) -> Block:
    """Only for a `loop`: the slices are not counted as references, which a `kernel` would release."""
    about = lanes.blocks[index]
    return Block(
        about[WIDTH],
        about[WIDTH] * about[STATES],
        about[RADIUS],
        lanes.shapes[about[SHAPES] : about[SHAPES] + about[ARITY]],
        lanes.columns[about[EDGES] :],
        lanes.runs[about[EDGES] :],
        lanes.entries[about[ENTRIES] :],
        about[VALUES],
        about[MESSAGES],
    )


@inline
def fill(array: np.ndarray, count: int, value: float) -> None:
    for i in range(count):
        array[i] = value


@loop
def gather(block: Block, axis: int, strides: np.ndarray, vector: np.ndarray, rows: np.ndarray) -> None:
    """Copy the states of one axis's variables from a per-state vector to `rows` (K, n)."""
    n = block.width
    states = block.shape[axis]
    lane = 0
    while lane < n:
        run = block.runs[axis * n + lane]
        columns = block.columns[axis * n + lane :]
        count = min(abs(run), n - lane)
        for state in range(states):
            source = vector[state * strides[states] :]
            target = rows[state * n + lane :]
            if run > 0:
                _copy(source[columns[0] :], count, target)
            else:
                for i in range(count):
                    target[i] = source[columns[i]]
        lane += count


@inline
def _copy(source: np.ndarray, count: int, target: np.ndarray) -> None:
    """In whole vectors, of which the last overlaps. Runs are short, so a scalar end would be slow."""
    step = BYTES // source.itemsize
    if count < step:
        for i in range(count):
            target[i] = source[i]
        return
    for i in range(0, count - step, step):
        store(target, i, load(source, i))
    store(target, count - step, load(source, count - step))


@inline
def gather_all(block: Block, strides: np.ndarray, vector: np.ndarray, rows: np.ndarray) -> None:
    """`gather` for each axis in turn."""
    row = 0
    for axis in range(len(block.shape)):
        gather(block, axis, strides, vector, rows[row * block.width :])
        row += block.shape[axis]


@inline
def scatter(block: Block, axis: int, strides: np.ndarray, rows: np.ndarray, vector: np.ndarray) -> None:
    """The reverse of `gather`, adding. Two threads may not do so at once; for that there is `delivery`."""
    n = block.width
    states = block.shape[axis]
    columns = block.columns[axis * n :]
    for state in range(states):
        source = rows[state * n :]
        target = vector[state * strides[states] :]
        for i in range(n):
            target[columns[i]] += source[i]
