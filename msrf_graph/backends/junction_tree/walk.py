"""Walks through a bucket, without ever holding its whole table.

A separator's last few variables are *inner*, with L configurations, the *lanes*; the others are *outer*. A
*block* is the (K, L) costs at one outer configuration, K being the eliminated variable's states. It stays in
the cache, and vectors run along its lanes, which are padded with `inf` to P, a whole number of vectors.

A large bucket is cut into *parts* for threads, by ranges of some variables' states (`Tree.pieces`). If its
last variable has too many states for a block, a part takes those in several *tiles*, one after another.
"""

from typing import Any, NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.buckets import FIXED, State, Tree, scope_of, variable_of
from msrf_graph.backends.junction_tree.vectors import WIDTH, padded
from msrf_graph.kernels import inline, loop
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.cliques import Cliques
from msrf_graph.simd import BYTES

_BLOCK = 2048  # entries, which fit the first-level cache
_FEW_LANES = 64  # a block with fewer spends its time on overheads,
LARGE_BLOCK = 1 << 15  # and may grow to fill the second-level cache

# The columns of `Walk.cursors`.
START = 0  # of the block, among the operand's costs
STEP = 1  # the stride of the eliminated variable
PATTERN = 2  # one of those below
MOVES = 3  # whether an outer variable moves it
SUMS = 4  # how far its probabilities lie from its costs
STRIDES = 5  # and on: those of the separator's variables

# How an operand depends on the lanes: not at all, by consecutive entries, or through `Walk.offsets`.
FLAT, CONTIGUOUS, SCATTERED = range(3)

# The rows of `Walk.axes`. Each of the separator's variables runs over the states LOW..HIGH-1.
LOW, HIGH, CURRENT = range(3)


class Scratch(NamedTuple):
    """One thread's room for a `Walk`. To allocate it for each bucket would outlast a small bucket."""

    cursors: np.ndarray
    axes: np.ndarray
    offsets: np.ndarray
    reals: np.ndarray


class ScratchSizes(NamedTuple):
    """The most that any bucket needs."""

    operands: int
    width: int
    offsets: int
    reals: int

    def allocate(self) -> Scratch:
        return Scratch(
            np.empty((self.operands + 1, STRIDES + self.width), np.int64),
            np.empty((3, self.width), np.int64),
            np.empty(self.offsets, np.uint32),
            np.empty(self.reals),
        )


class Walk(NamedTuple):
    """A walk through one tile of one part of a bucket, with n operands and W variables in its separator."""

    costs: np.ndarray  # those of the cliques,
    weights: np.ndarray  # their weights,
    messages: np.ndarray  # and the other array in which operands lie
    zeros: np.ndarray
    operands: np.ndarray  # (n,)
    cursors: np.ndarray  # (n + 1, STRIDES + W) or larger; row n is for the bucket's own message
    offsets: np.ndarray  # (n * P,) where each lane is in an operand, from its START
    axes: np.ndarray  # (3, W) or larger
    outer: int  # the number of outer variables
    more_tiles: bool  # whether another follows this one
    blocks: int  # the configurations of the outer variables
    states: int  # K
    lanes: int  # L
    padded: int  # P
    reals: np.ndarray  # first the sum (K, P) of the costs that no outer variable moves; then room for more
    block: int  # where in `reals` there is room for a block (K, P),
    total: int  # for another,
    by_state: int  # for (K,),
    by_lane: int  # and for (2, P)


@inline
def split(cardinalities: np.ndarray, tree: Tree, bucket: int) -> tuple[int, Any]:
    """The number of outer variables, and the most lanes."""
    first = tree.starts[bucket]
    outer = tree.starts[bucket + 1] - first
    if not outer:
        return 0, 1
    states = np.int64(cardinalities[tree.variables[bucket]])
    outer -= 1
    lanes: Any = np.int64(cardinalities[tree.separators[first + outer]])
    if lanes * states > LARGE_BLOCK:
        return outer, min(lanes, padded(LARGE_BLOCK // states + 1))
    while outer:
        more = lanes * cardinalities[tree.separators[first + outer - 1]]
        if more * states > (LARGE_BLOCK if lanes < _FEW_LANES else _BLOCK):
            break
        lanes = more
        outer -= 1
    return outer, lanes


@interpretable
@loop
def scratch_sizes(cardinalities: np.ndarray, tree: Tree) -> tuple[int, int, int, int]:
    """The fields of `ScratchSizes`."""
    operands = width = offsets = reals = 0
    for bucket in range(len(tree.variables)):
        count = tree.operand_starts[bucket + 1] - tree.operand_starts[bucket]
        states = np.int64(cardinalities[tree.variables[bucket]])
        lanes = padded(split(cardinalities, tree, bucket)[1])
        operands = max(operands, count)
        width = max(width, tree.starts[bucket + 1] - tree.starts[bucket])
        offsets = max(offsets, count * lanes)
        # Three blocks, `by_lane`, `by_state`, and room to start on a cache line.
        reals = max(reals, (3 * states + 2) * lanes + padded(states) + WIDTH)
    return operands, width, offsets, reals


@inline
def _set_ranges(cardinalities: np.ndarray, tree: Tree, bucket: int, part: int, axes: np.ndarray) -> None:
    """The digits of a part's number say which piece of each variable's states it has."""
    for axis in range(tree.starts[bucket + 1] - tree.starts[bucket]):
        at = tree.starts[bucket] + axis
        count = np.int64(cardinalities[tree.separators[at]])
        pieces = tree.pieces[at]
        axes[LOW, axis] = 0
        axes[HIGH, axis] = count
        if pieces > 1:
            axes[LOW, axis] = count * (part % pieces) // pieces
            axes[HIGH, axis] = count * (part % pieces + 1) // pieces
            part //= pieces


@inline
def _set_cursor(
    cliques: Cliques, tree: Tree, fixed: np.ndarray, bucket: int, operand: int, cursor: np.ndarray
) -> None:
    """The operand's strides, and its START with every free variable at 0."""
    cursor[STEP] = cursor[MOVES] = cursor[SUMS] = 0
    for axis in range(tree.starts[bucket + 1] - tree.starts[bucket]):
        cursor[STRIDES + axis] = 0
    cursor[START], first, last = scope_of(cliques, tree, operand)
    stride = 1
    for at in range(last - 1, first - 1, -1):
        variable = variable_of(cliques, tree, operand, at)
        if tree.bucket_of[variable] == bucket:
            cursor[STEP] = stride
        elif tree.bucket_of[variable] == len(tree.variables) + FIXED:
            cursor[START] += stride * fixed[variable]
        else:
            axis = 0
            while tree.separators[tree.starts[bucket] + axis] != variable:
                axis += 1
            cursor[STRIDES + axis] = stride
        stride *= cliques.cardinalities[variable]


@inline
def _set_pattern(axes: np.ndarray, outer: int, width: int, cursor: np.ndarray) -> None:
    """Find how the operand depends on the lanes, and move its cursor to the first block."""
    flat = contiguous = True
    lanes = 1
    for axis in range(width - 1, -1, -1):
        stride = cursor[STRIDES + axis]
        cursor[START] += stride * axes[LOW, axis]
        if axis >= outer:
            flat &= stride == 0
            contiguous &= stride == lanes
            lanes *= axes[HIGH, axis] - axes[LOW, axis]
        elif stride:
            cursor[MOVES] = True
    if flat:
        cursor[PATTERN] = FLAT
    elif contiguous:
        cursor[PATTERN] = CONTIGUOUS
    else:
        cursor[PATTERN] = SCATTERED


@inline
def _set_offsets(axes: np.ndarray, outer: int, width: int, cursor: np.ndarray, offsets: np.ndarray) -> None:
    """Where each lane is in a SCATTERED operand. Lanes of padding point to its first."""
    offsets[0] = 0
    lanes = 1
    for axis in range(width - 1, outer - 1, -1):
        stride = cursor[STRIDES + axis]
        more = lanes * (axes[HIGH, axis] - axes[LOW, axis])
        for i in range(lanes, more):
            offsets[np.uint64(i)] = offsets[np.uint64(i - lanes)] + stride
        lanes = more
    for i in range(lanes, padded(lanes)):
        offsets[i] = 0


@inline
def walk_of(
    cliques: Cliques, tree: Tree, state: State, bucket: int, part: int, tile: int, scratch: Scratch
) -> Walk:
    """The walk, at its first block."""
    operands = tree.operands[tree.operand_starts[bucket] : tree.operand_starts[bucket + 1]]
    width = tree.starts[bucket + 1] - tree.starts[bucket]
    outer, most_lanes = split(cliques.cardinalities, tree, bucket)
    axes = scratch.axes
    _set_ranges(cliques.cardinalities, tree, bucket, part, axes)
    more_tiles = False
    if width:
        axes[LOW, width - 1] += tile * most_lanes
        more_tiles = axes[HIGH, width - 1] > axes[LOW, width - 1] + most_lanes
        if more_tiles:
            axes[HIGH, width - 1] = axes[LOW, width - 1] + most_lanes
    blocks = lanes = 1
    for axis in range(width):
        axes[CURRENT, axis] = axes[LOW, axis]
        if axis < outer:
            blocks *= axes[HIGH, axis] - axes[LOW, axis]
        else:
            lanes *= axes[HIGH, axis] - axes[LOW, axis]

    cursors = scratch.cursors
    for j in range(len(operands) + 1):
        operand = operands[j] if j < len(operands) else ~bucket
        _set_cursor(cliques, tree, state.fixed, bucket, operand, cursors[j])
        _set_pattern(axes, outer, width, cursors[j])
        if j < len(operands) and cursors[j, PATTERN] == SCATTERED:
            _set_offsets(axes, outer, width, cursors[j], scratch.offsets[j * padded(lanes) :])

    states: Any = np.int64(cliques.cardinalities[tree.variables[bucket]])
    size = states * padded(lanes)
    to_cache_line = -np.int64(scratch.reals.ctypes.data) % BYTES // 8
    return Walk(
        costs=cliques.costs,
        weights=cliques.weights,
        messages=state.messages,
        zeros=state.zeros,
        operands=operands,
        cursors=cursors,
        offsets=scratch.offsets,
        axes=axes,
        outer=outer,
        more_tiles=more_tiles,
        blocks=blocks,
        states=states,
        lanes=lanes,
        padded=padded(lanes),
        reals=scratch.reals[to_cache_line:],
        block=size,
        total=2 * size,
        by_state=3 * size,
        by_lane=3 * size + padded(states),
    )


@inline
def advance(walk: Walk) -> None:
    """Move to the next outer configuration, as an odometer does, and move every cursor with it."""
    for axis in range(walk.outer - 1, -1, -1):
        wraps = walk.axes[CURRENT, axis] + 1 == walk.axes[HIGH, axis]
        jump = walk.axes[LOW, axis] - walk.axes[CURRENT, axis] if wraps else 1
        walk.axes[CURRENT, axis] += jump
        for j in range(len(walk.operands) + 1):
            walk.cursors[j, START] += jump * walk.cursors[j, STRIDES + axis]
        if not wraps:
            break
