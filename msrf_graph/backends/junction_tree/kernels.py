"""The three passes through buckets, block by block.

A block is the costs c(x, s) of every state x, for a run of configurations s, the *lanes* (see `walk`). So
`for x` below is the textbook's sum over the eliminated variable, and `for i` takes `WIDTH` of the s at once.

`_reduce` has the formula of the collect pass, and `_exponentiate` that of the distribute pass. The shortest
way in is `costs_given` and `backtrack`, at the end, which work on one s at a time.
"""

import numpy as np

from msrf_graph.backends.junction_tree.blocks import Block, block_at, costs_at, start_walk
from msrf_graph.backends.junction_tree.buckets import State, Tree, locate, message_size
from msrf_graph.backends.junction_tree.vectors import WIDTH, exp, log, prefetch, store_some
from msrf_graph.backends.junction_tree.walk import (
    CONTIGUOUS,
    FLAT,
    MOVES,
    PATTERN,
    START,
    STEP,
    STRIDES,
    SUMS,
    Scratch,
    Walk,
    advance,
)
from msrf_graph.backends.shared.arrays import first_least, pick, to_weights
from msrf_graph.kernels import inline, loop, uniform
from msrf_graph.kernels.arithmetic import multiply_add
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.cliques import Cliques
from msrf_graph.simd import least, load, minimum, splat, store, summed

# Collect


@interpretable
@loop
def collect(
    cliques: Cliques,
    tree: Tree,
    state: State,
    buckets: np.ndarray,
    part: int,
    minimise: bool,
    scratch: Scratch,
) -> float:
    """Write these buckets' messages, or one part of one. Returns the last's floor, or inf if any is."""
    floor = np.inf
    for bucket in buckets:
        floors = splat(scratch.reals, np.inf)
        tile = np.int64(0)
        more_tiles = True
        while more_tiles:
            walk = start_walk(cliques, tree, state, bucket, part, tile, scratch)
            for _ in range(walk.blocks):
                _reduce(walk, block_at(walk), minimise)
                start = walk.cursors[len(walk.operands), START]
                for i in range(0, walk.lanes, WIDTH):  # m(s) = least cost - ln sum_x exp(least cost - cost)
                    message = load(walk.reals, walk.by_lane + i)
                    if not minimise:
                        message = message - log(load(walk.reals, walk.by_lane + walk.padded + i))
                    store_some(state.messages, start + i, message, walk.lanes - i)
                    floors = minimum(message, floors)
                advance(walk)
            more_tiles = walk.more_tiles
            tile += 1
        floor = least(floors)
        state.floors[bucket] = floor
        if floor == np.inf:
            break
    return floor


@inline
def _reduce(walk: Walk, block: Block, minimise: bool) -> None:
    """Fill `by_lane` with each lane's least cost and, unless `minimise`, its sum of exp(least - cost)."""
    reals = walk.reals
    column = walk.total
    for i in range(0, walk.padded, WIDTH):
        lowest = splat(reals, np.inf)
        for x in range(walk.states):
            costs = costs_at(walk, block, x, i)
            store(reals, column + x * WIDTH, costs)
            lowest = minimum(costs, lowest)
        store(reals, walk.by_lane + i, lowest)
        if not minimise:
            weight = splat(reals, 0.0)
            for x in range(walk.states):
                prefetch(block.source, block.ahead + x * block.step + i)
                weight = weight + exp(lowest - load(reals, column + x * WIDTH))
            store(reals, walk.by_lane + walk.padded + i, weight)


# Distribute


@interpretable
@loop
def distribute(
    cliques: Cliques,
    tree: Tree,
    state: State,
    buckets: np.ndarray,
    part: int,
    whole: bool,
    sums: np.ndarray,
    marginals: np.ndarray,
    scratch: Scratch,
) -> None:
    """Add p(x, s) to the flat `marginals`, and give the children their p(s), from the last bucket back.

    Unless the buckets are `whole`, this is one part of one. `marginals` is then (K,), and the children's
    p(s) stays in `sums`, which starts as zeros, until all parts are ready to `settle`.
    """
    for at in range(len(buckets) - 1, -1, -1):
        bucket = buckets[at]
        marginal = marginals[cliques.offsets[tree.variables[bucket]] if whole else 0 :]
        tile = np.int64(0)
        more_tiles = True
        while more_tiles:
            walk = start_walk(cliques, tree, state, bucket, part, tile, scratch)
            _point_to_sums(tree, bucket, part, walk)
            _spread(walk, sums, state.entries, marginal)
            more_tiles = walk.more_tiles
            tile += 1
        if whole:
            settle(tree, state, bucket, np.int64(0), np.int64(1), sums)


@inline
def _point_to_sums(tree: Tree, bucket: int, part: int, walk: Walk) -> None:
    """The children's sums lie end to end, with a copy for each piece of the variables that a child lacks."""
    start = 0
    for j in range(len(walk.operands)):
        child = ~walk.operands[j]
        if child < 0:  # it is a clique
            continue
        copy = 0
        if tree.copies[child] > 1:
            rest = part
            for axis in range(tree.starts[bucket + 1] - tree.starts[bucket]):
                pieces = tree.pieces[tree.starts[bucket] + axis]
                if not walk.cursors[j, STRIDES + axis]:
                    copy = copy * pieces + rest % pieces
                rest //= pieces
        walk.cursors[j, SUMS] = start + copy * message_size(tree, child) - tree.messages[child]
        start += tree.copies[child] * message_size(tree, child)


@inline
def _spread(walk: Walk, sums: np.ndarray, entries: np.ndarray, marginal: np.ndarray) -> None:
    """Each block's probabilities go to the operands that move, and the total of all blocks to the others."""
    reals = walk.reals
    for i in range(0, walk.states * walk.padded, WIDTH):
        store(reals, walk.total + i, splat(reals, 0.0))
    for number in range(walk.blocks + 1):  # the last round is for the total
        moving = number < walk.blocks
        if moving and not _possible(walk):
            advance(walk)
            continue
        if moving:
            _exponentiate(walk, block_at(walk))
        else:
            _total_by_state(walk, marginal)
        for j in range(len(walk.operands)):
            operand = walk.operands[j]
            if (operand < 0 or len(entries)) and (walk.cursors[j, MOVES] != 0) == moving:
                target = sums if operand < 0 else entries
                weight = 1.0 if operand < 0 else walk.weights[operand]
                _scatter(walk, walk.block if moving else walk.total, j, weight, target)
        advance(walk)


@inline
def _possible(walk: Walk) -> bool:
    """Whether any lane of the block has p(s) > 0."""
    start = walk.cursors[len(walk.operands), START]
    for i in range(walk.lanes):  # noqa: SIM110
        if walk.messages[start + i] > -np.inf:
            return True
    return False


@inline
def _exponentiate(walk: Walk, block: Block) -> None:
    """The block becomes p(x, s), and is added to the total. Its rows' sums replace `by_state`."""
    reals = walk.reals
    start = walk.cursors[len(walk.operands), START]
    for x in range(walk.states):
        row = x * walk.padded
        mass = splat(reals, 0.0)
        for i in range(0, walk.padded, WIDTH):
            prefetch(block.source, block.ahead + x * block.step + i)
            probabilities = exp(load(walk.messages, start + i) - costs_at(walk, block, x, i))
            store(reals, walk.block + row + i, probabilities)
            store(reals, walk.total + row + i, load(reals, walk.total + row + i) + probabilities)
            mass = mass + probabilities
        reals[np.uint64(walk.by_state + x)] = summed(mass)


@inline
def _total_by_state(walk: Walk, marginal: np.ndarray) -> None:
    """Sum each row of the total into `by_state`, and add that to the `marginal` (K,)."""
    for x in range(walk.states):
        mass = splat(walk.reals, 0.0)
        for i in range(0, walk.padded, WIDTH):
            mass = mass + load(walk.reals, walk.total + x * walk.padded + i)
        walk.reals[walk.by_state + x] = summed(mass)
        marginal[x] += summed(mass)


@inline
def _scatter(walk: Walk, block: int, j: int, weight: float, target: np.ndarray) -> None:
    """Add the probabilities at reals[block:], or their rows' sums, to operand j's place in `target`."""
    reals = walk.reals
    pattern = walk.cursors[j, PATTERN]
    start = walk.cursors[j, SUMS] + walk.cursors[j, START]
    step = walk.cursors[j, STEP]
    for x in range(walk.states):
        row = block + x * walk.padded
        if pattern == FLAT:
            at = np.uint64(start)
            target[at] = multiply_add(weight, reals[np.uint64(walk.by_state + x)], target[at])
        elif pattern == CONTIGUOUS:
            for i in range(0, walk.lanes, WIDTH):
                added = multiply_add(splat(reals, weight), load(reals, row + i), load(target, start + i))
                store_some(target, start + i, added, walk.lanes - i)
        else:
            for i in range(walk.lanes):
                at = np.uint64(start + walk.offsets[np.uint64(j * walk.padded + i)])
                target[at] = multiply_add(weight, reals[np.uint64(row + i)], target[at])
        start += step


@interpretable
@loop
def settle(tree: Tree, state: State, bucket: int, part: int, parts: int, sums: np.ndarray) -> None:
    """Add ln p(s) to one part of each child's message, and leave `sums` as zeros.

    Where p(s) is 0 the message becomes -inf or NaN, both of which `exp` turns into 0.
    """
    start = 0
    zeros = splat(sums, 0.0)
    for operand in tree.operands[tree.operand_starts[bucket] : tree.operand_starts[bucket + 1]]:
        if operand >= 0:
            continue
        size = message_size(tree, ~operand)
        end = start + tree.copies[~operand] * size
        first = 0
        last = size
        if parts > 1:
            first = size * part // parts
            last = size * (part + 1) // parts
        for i in range(first, last, WIDTH):
            mass = zeros
            copy = start
            while copy < end:
                mass = mass + load(sums, copy + i)
                store_some(sums, copy + i, zeros, last - i)
                copy += size
            at = tree.messages[~operand] + i
            store_some(state.messages, at, load(state.messages, at) + log(mass), last - i)
        start = end


# Backtrack


@inline
def costs_given(
    cliques: Cliques, tree: Tree, state: State, bucket: int, chosen: np.ndarray, costs: np.ndarray
) -> None:
    """costs[x] becomes the bucket's c(x, s), with its separator s as in `chosen` (V,)."""
    variable = tree.variables[bucket]
    states = cliques.cardinalities[variable]
    for x in range(states):
        costs[x] = state.unary[cliques.offsets[variable] + x]
    for operand in tree.operands[tree.operand_starts[bucket] : tree.operand_starts[bucket + 1]]:
        entry, step, _ = locate(cliques, tree, operand, chosen, variable, np.int64(-1))
        source = cliques.costs if operand >= 0 else state.messages
        weight = cliques.weights[operand] if operand >= 0 else 1.0
        for x in range(states):
            costs[x] = multiply_add(weight, source[entry + x * step], costs[x])


@interpretable
@loop
def backtrack(
    cliques: Cliques,
    tree: Tree,
    state: State,
    first: int,
    last: int,
    minimise: bool,
    position: int,
    costs: np.ndarray,
    draws: np.ndarray,
) -> None:
    """Choose the variables of buckets last-1..first in each row of `draws` (n, V).

    Row n takes B random numbers, from `position + n * B` on. `costs` is scratch.
    """
    for n, draw in enumerate(draws):
        for bucket in range(last - 1, first - 1, -1):
            variable = tree.variables[bucket]
            states = cliques.cardinalities[variable]
            costs_given(cliques, tree, state, bucket, draw, costs)
            if minimise:
                draw[variable] = first_least(costs, states, 0)
            else:
                chance = uniform(position + n * len(tree.variables) + bucket)
                draw[variable] = pick(costs, states, chance * to_weights(costs, states, 1.0))
