"""Sums a bucket's operands into the costs of a block (see `walk`)."""

from typing import Any, NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.buckets import State, Tree
from msrf_graph.backends.junction_tree.vectors import WIDTH, gather
from msrf_graph.backends.junction_tree.walk import (
    CONTIGUOUS,
    FLAT,
    MOVES,
    PATTERN,
    START,
    STEP,
    STRIDES,
    Scratch,
    Walk,
    walk_of,
)
from msrf_graph.kernels import inline
from msrf_graph.kernels.arithmetic import multiply_add
from msrf_graph.model.cliques import Cliques
from msrf_graph.simd import load, splat, store


@inline
def start_walk(
    cliques: Cliques, tree: Tree, state: State, bucket: int, part: int, tile: int, scratch: Scratch
) -> Walk:
    """The walk, with the costs summed that are the same in every block."""
    walk = walk_of(cliques, tree, state, bucket, part, tile, scratch)
    unary = cliques.offsets[tree.variables[bucket]]
    reals = walk.reals
    floor = 0.0
    for operand in walk.operands:
        if operand < 0:
            floor += state.floors[~operand]

    # First the costs that depend on x alone.
    for x in range(walk.states):
        reals[walk.by_state + x] = state.unary[unary + x] - floor
    for j in range(len(walk.operands)):
        if walk.cursors[j, PATTERN] == FLAT and not walk.cursors[j, MOVES]:
            _add_flat(walk, j)

    # Spread those costs (K,) along the lanes, with inf in the lanes of padding.
    last = walk.padded - WIDTH
    for i in range(last, walk.padded):
        reals[walk.by_lane + i] = 0.0 if i < walk.lanes else np.inf
    padding = load(reals, walk.by_lane + last)
    for x in range(walk.states):
        cost = splat(reals, reals[walk.by_state + x])
        for i in range(0, last, WIDTH):
            store(reals, x * walk.padded + i, cost)
        store(reals, x * walk.padded + last, cost + padding)

    # Then the operands that depend on the lanes, but on no outer variable.
    for j in range(len(walk.operands)):
        if walk.cursors[j, PATTERN] != FLAT and not walk.cursors[j, MOVES]:
            _add(walk, j, np.int64(0), np.int64(0))
    return walk


@inline
def _source(walk: Walk, j: int) -> tuple[np.ndarray, float]:
    """The array that holds operand j, and its weight."""
    operand = walk.operands[j]
    if operand >= 0:
        return walk.costs, walk.weights[operand]
    return walk.messages, 1.0


@inline
def _add_flat(walk: Walk, j: int) -> None:
    """Add an operand that is the same in every lane to `by_state`."""
    source, weight = _source(walk, j)
    start = walk.cursors[j, START]
    step = walk.cursors[j, STEP]
    for x in range(walk.states):
        at = np.uint64(walk.by_state + x)
        walk.reals[at] = multiply_add(weight, source[np.uint64(start + x * step)], walk.reals[at])


@inline
def _loadable(walk: Walk, j: int, source: np.ndarray) -> bool:
    """Whether an operand can be read by whole vectors. They run past its lanes, but not past its array."""
    end = walk.cursors[j, START] + (walk.states - 1) * walk.cursors[j, STEP] + walk.padded
    return walk.cursors[j, PATTERN] == CONTIGUOUS and end <= len(source)


@inline
def _add(walk: Walk, j: int, old: int, new: int) -> None:
    """The block of `reals` at `new` becomes that at `old`, plus operand j."""
    source, weight = _source(walk, j)
    reals = walk.reals
    weights = splat(reals, weight)
    offsets = j * walk.padded
    loadable = _loadable(walk, j, source)
    if walk.cursors[j, PATTERN] == CONTIGUOUS and not loadable:
        for i in range(walk.padded):
            walk.offsets[offsets + i] = min(i, walk.lanes - 1)
    start = walk.cursors[j, START]
    step = walk.cursors[j, STEP]
    for row in range(0, walk.states * walk.padded, walk.padded):
        if loadable:
            for i in range(0, walk.padded, WIDTH):
                costs = load(source, start + i)
                store(reals, new + row + i, multiply_add(weights, costs, load(reals, old + row + i)))
        else:
            for i in range(0, walk.padded, WIDTH):
                costs = gather(source, start, walk.offsets, offsets + i)
                store(reals, new + row + i, multiply_add(weights, costs, load(reals, old + row + i)))
        start += step


class Block(NamedTuple):
    """c(x, i) = reals[summed + x * P + i] + reals[by_state + x] + weight * source[start + x * step + i].

    So the largest table of a bucket is, as a rule, read where it lies, in the loop that uses it.
    """

    summed: int
    source: np.ndarray
    weight: float
    start: int
    step: int
    ahead: int  # where in `source` the next block probably starts


@inline
def block_at(walk: Walk) -> Block:
    """The costs at the current outer configuration."""
    for x in range(walk.states):
        walk.reals[np.uint64(walk.by_state + x)] = 0.0
    summed: Any = np.int64(0)
    direct = -1  # the operand that is read where it lies
    for j in range(len(walk.operands)):
        if not walk.cursors[j, MOVES]:
            continue
        if walk.cursors[j, PATTERN] == FLAT:
            _add_flat(walk, j)
        elif direct < 0 and _loadable(walk, j, _source(walk, j)[0]):
            direct = j
        else:
            _add(walk, j, summed, walk.block)
            summed = walk.block
    if direct < 0:
        return Block(summed, walk.zeros, 0.0, 0, 0, 0)
    source, weight = _source(walk, direct)
    cursor = walk.cursors[direct]
    ahead = cursor[START] + cursor[STRIDES + walk.outer - 1]
    return Block(summed, source, weight, cursor[START], cursor[STEP], ahead)


@inline
def costs_at(walk: Walk, block: Block, x: int, i: int) -> Any:
    """The vector c(x, i : i + WIDTH). Lanes of padding are inf or NaN."""
    reals = walk.reals
    rest = load(reals, block.summed + x * walk.padded + i) + splat(reals, reals[np.uint64(walk.by_state + x)])
    costs = load(block.source, block.start + x * block.step + i)
    return multiply_add(splat(reals, block.weight), costs, rest)
