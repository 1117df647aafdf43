"""The arithmetic of a bucket, without ever holding its whole table.

A separator's last few variables are *inner*, with L configurations; the others are *outer*. For each
outer configuration the operands are summed into a (K, L) block, K being the eliminated variable's
states. The block stays in cache, and its loops run along L.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.arrays import first_least, pick, to_weights
from msrf_graph.backends.junction_tree.tree import Tree
from msrf_graph.kernels import exp, inline, kernel, log, loop, total, uniform
from msrf_graph.model.field import Cliques

# The columns of a bucket's `layout`, which has a row for each operand. Outer strides follow them.
BASE, STEP, PATTERN, MOVES, SUMS, OUTER = range(6)
# How an operand depends on the inner variables.
FLAT, CONTIGUOUS, SCATTERED = range(3)


class State(NamedTuple):
    unary: np.ndarray
    fixed: np.ndarray  # (V,) the state of each fixed variable
    messages: np.ndarray  # m(s) after `collect`; m(s) + ln p(s) once the parent has distributed
    floors: np.ndarray  # (B,) each message's least entry, which its parent takes off to keep precision


@inline
def _scope(cliques: Cliques, tree: Tree, operand: int) -> tuple[int, int, int]:
    """Where an operand's costs start, and the range of its variables for `_variable`."""
    if operand >= 0:
        return cliques.tables[cliques.kinds[operand]], cliques.starts[operand], cliques.starts[operand + 1]
    return tree.messages[~operand], tree.starts[~operand], tree.starts[~operand + 1]


@inline
def _variable(cliques: Cliques, tree: Tree, operand: int, at: int) -> int:
    return cliques.variables[at] if operand >= 0 else tree.separators[at]


@kernel
def _prepare(
    cliques: Cliques, tree: Tree, state: State, bucket: int, parts: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The layout, each operand's offsets (L,) in a block's row, the outer shape, and the constant costs.

    The constant costs (K + 1, L) sum what no outer variable moves, and the last row is scratch.
    """
    separator = tree.separators[tree.starts[bucket] : tree.starts[bucket + 1]]
    operands = tree.operands[tree.operand_starts[bucket] : tree.operand_starts[bucket + 1]]
    variable = tree.variables[bucket]
    states, lanes, outer = cliques.cardinalities[variable], 1, len(separator)
    while outer > (parts > 1):  # threads share out the first variable, so it stays outer
        more = lanes * cliques.cardinalities[separator[outer - 1]]
        if more * states > (2048 if lanes >= 64 else 1 << 16):
            break
        lanes, outer = more, outer - 1
    shape = np.empty(outer, np.int64)
    for axis in range(outer):
        shape[axis] = cliques.cardinalities[separator[axis]]
    layout = np.zeros((len(operands), OUTER + len(separator)), np.int64)
    offsets = np.zeros((len(operands), lanes), np.uint32)
    constant = np.empty((states + 1, lanes))
    floor = 0.0
    for operand in operands:
        floor += state.floors[~operand] if operand < 0 else 0.0
    for x in range(states):
        for i in range(lanes):
            constant[x, i] = state.unary[cliques.offsets[variable] + x] - floor
    for j, operand in enumerate(operands):
        row, stride = layout[j], 1
        row[BASE], first, last = _scope(cliques, tree, operand)
        for at in range(last - 1, first - 1, -1):
            other = _variable(cliques, tree, operand, at)
            if other == variable:
                row[STEP] = stride
            elif tree.bucket_of[other] == len(tree.variables):
                row[BASE] += stride * state.fixed[other]
            else:
                axis = 0
                while separator[axis] != other:
                    axis += 1
                row[OUTER + axis] = stride
                row[MOVES] |= axis < outer
            stride *= cliques.cardinalities[other]
        filled, flat, contiguous = 1, True, True
        for axis in range(len(separator) - 1, outer - 1, -1):
            stride, count = row[OUTER + axis], cliques.cardinalities[separator[axis]]
            flat, contiguous = flat and stride == 0, contiguous and stride == filled
            for k in range(1, count):
                copy = offsets[j, k * filled :]
                for i in range(filled):
                    copy[i] = offsets[j, i] + k * stride
            filled *= count
        row[PATTERN] = FLAT if flat else CONTIGUOUS if contiguous else SCATTERED
        if not row[MOVES]:
            source = cliques.costs if operand >= 0 else state.messages
            weight = cliques.weights[operand] if operand >= 0 else 1.0
            _add(constant, constant, source[row[BASE] :], row[STEP], row[PATTERN], offsets[j], weight)
    return layout, offsets, shape, constant


@loop
def _add(
    block: np.ndarray,
    start: np.ndarray,
    source: np.ndarray,
    step: int,
    pattern: int,
    offsets: np.ndarray,
    weight: float,
) -> None:
    """block = start + weight * an operand."""
    for x in range(len(block) - 1):
        row, first, part = block[x], start[x], source[x * step :]
        if start.ctypes.data != block.ctypes.data:
            for i in range(len(row)):
                row[i] = first[i]
        if pattern == FLAT:
            value = weight * part[0]
            for i in range(len(row)):
                row[i] += value
        elif pattern == CONTIGUOUS:
            for i in range(len(row)):
                row[i] += weight * part[i]
        else:
            for i in range(len(row)):
                row[i] += weight * part[offsets[i]]


@loop
def _fill(
    cliques: Cliques,
    state: State,
    operands: np.ndarray,
    layout: np.ndarray,
    offsets: np.ndarray,
    constant: np.ndarray,
    block: np.ndarray,
) -> None:
    """The block c(x, inner) at the current outer configuration."""
    start = constant
    for j, operand in enumerate(operands):
        if layout[j, MOVES]:
            source = cliques.costs if operand >= 0 else state.messages
            weight = cliques.weights[operand] if operand >= 0 else 1.0
            _add(
                block,
                start,
                source[layout[j, BASE] :],
                layout[j, STEP],
                layout[j, PATTERN],
                offsets[j],
                weight,
            )
            start = block
    if start.ctypes.data != block.ctypes.data:
        for x in range(len(block) - 1):
            for i in range(block.shape[1]):
                block[x, i] = constant[x, i]


@inline
def _share(
    layout: np.ndarray, shape: np.ndarray, position: np.ndarray, part: int, parts: int
) -> tuple[int, int]:
    """Move to the start of a thread's share of the outer configurations, and return their range."""
    if not len(shape):
        return 0, 1
    rest = 1
    for axis in range(1, len(shape)):
        rest *= shape[axis]
    position[0] = shape[0] * part // parts
    for j in range(len(layout)):
        layout[j, BASE] += position[0] * layout[j, OUTER]
    return position[0] * rest, shape[0] * (part + 1) // parts * rest


@inline
def _advance(layout: np.ndarray, shape: np.ndarray, position: np.ndarray) -> None:
    """Move to the next outer configuration."""
    for axis in range(len(shape) - 1, -1, -1):
        jump = 1 if position[axis] + 1 < shape[axis] else -position[axis]
        position[axis] += jump
        for j in range(len(layout)):
            layout[j, BASE] += jump * layout[j, OUTER + axis]
        if position[axis]:
            break


@loop
def _exponentiate(block: np.ndarray, flat: np.ndarray, shift: np.ndarray) -> None:
    """block = exp(shift - block). `flat` is its rows end to end, a loop long enough to vectorise."""
    for x in range(len(block) - 1):
        row = block[x]
        for i in range(len(row)):
            row[i] = shift[i] - row[i]
    for i in range(len(flat)):
        flat[i] = exp(flat[i])  # NaN, from inf - inf, gives 0


@kernel
def collect(
    cliques: Cliques, tree: Tree, state: State, first: int, last: int, minimise: bool, part: int, parts: int
) -> float:
    """Write the messages of buckets first..last-1, or one part of one. Returns the last's least entry."""
    floor = np.inf
    for bucket in range(first, last):
        operands = tree.operands[tree.operand_starts[bucket] : tree.operand_starts[bucket + 1]]
        layout, offsets, shape, constant = _prepare(cliques, tree, state, bucket, parts)
        states, lanes = len(constant) - 1, constant.shape[1]
        block, position = np.empty_like(constant), np.zeros(len(shape), np.int64)
        flat, weight, least = block[:states].ravel(), block[states], constant[states]
        least[:] = np.inf
        start, stop = _share(layout, shape, position, part, parts)
        for outer in range(start, stop):
            _fill(cliques, state, operands, layout, offsets, constant, block)
            _reduce(
                block, flat, weight, minimise, state.messages[tree.messages[bucket] + outer * lanes :], least
            )
            _advance(layout, shape, position)
        floor = np.inf
        for i in range(lanes):
            floor = min(floor, least[i])
        state.floors[bucket] = floor
        if floor == np.inf:
            break
    return floor


@loop
def _reduce(
    block: np.ndarray,
    flat: np.ndarray,
    weight: np.ndarray,
    minimise: bool,
    message: np.ndarray,
    least: np.ndarray,
) -> None:
    """Take the minimum, or the soft minimum, down the block's columns."""
    lanes = block.shape[1]
    for i in range(lanes):
        message[i], weight[i] = block[0, i], 0.0
    for x in range(1, len(block) - 1):
        for i in range(lanes):
            message[i] = block[x, i] if block[x, i] < message[i] else message[i]
    if not minimise:
        _exponentiate(block, flat, message)
        for x in range(len(block) - 1):
            for i in range(lanes):
                weight[i] += block[x, i]
        for i in range(lanes):
            message[i] -= log(weight[i])
    for i in range(lanes):
        least[i] = message[i] if message[i] < least[i] else least[i]


@inline
def _copies(tree: Tree, bucket: int, child: int, parts: int) -> int:
    """How many copies of a child's sums there are: one a thread, unless threads never meet in it."""
    if parts == 1:
        return 1
    second = tree.starts[child] + 1
    apart = (
        second < tree.starts[child + 1] and tree.separators[second] == tree.separators[tree.starts[bucket]]
    )
    return 1 if apart else parts


@loop
def sums_size(tree: Tree, bucket: int, parts: int) -> int:
    """The room that `spread` needs for p(s) of the bucket's children."""
    size = 0
    for operand in tree.operands[tree.operand_starts[bucket] : tree.operand_starts[bucket + 1]]:
        if operand < 0:
            size += _copies(tree, bucket, ~operand, parts) * (
                tree.messages[~operand + 1] - tree.messages[~operand]
            )
    return size


@loop
def _scatter(block: np.ndarray, target: np.ndarray, step: int, pattern: int, offsets: np.ndarray) -> None:
    for x in range(len(block) - 1):
        row, part = block[x], target[x * step :]
        if pattern == FLAT:
            part[0] += total(row)
        elif pattern == CONTIGUOUS:
            for i in range(len(row)):
                part[i] += row[i]
        else:
            for i in range(len(row)):
                part[offsets[i]] += row[i]


@kernel
def spread(
    cliques: Cliques,
    tree: Tree,
    state: State,
    bucket: int,
    sums: np.ndarray,
    marginal: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """Add one part of p(x, s) to the zeroed `marginal` (K,) and to the children's zeroed `sums`."""
    operands = tree.operands[tree.operand_starts[bucket] : tree.operand_starts[bucket + 1]]
    layout, offsets, shape, constant = _prepare(cliques, tree, state, bucket, parts)
    states, lanes = len(constant) - 1, constant.shape[1]
    block, whole = np.empty_like(constant), np.zeros_like(constant)
    flat, flat_whole = block[:states].ravel(), whole[:states].ravel()
    position, at = np.zeros(len(shape), np.int64), 0
    for j, operand in enumerate(operands):
        if operand < 0:
            size = tree.messages[~operand + 1] - tree.messages[~operand]
            copies = _copies(tree, bucket, ~operand, parts)
            layout[j, SUMS] = at + part % copies * size - tree.messages[~operand]
            at += copies * size
    start, stop = _share(layout, shape, position, part, parts)
    for outer in range(start, stop):
        shift, possible = state.messages[tree.messages[bucket] + outer * lanes :], False
        for i in range(lanes):
            possible |= shift[i] > -np.inf
        if possible:
            _fill(cliques, state, operands, layout, offsets, constant, block)
            _exponentiate(block, flat, shift)
            for i in range(len(flat)):
                flat_whole[i] += flat[i]
            for j, operand in enumerate(operands):
                if operand < 0 and layout[j, MOVES]:
                    target = sums[layout[j, SUMS] + layout[j, BASE] :]
                    _scatter(block, target, layout[j, STEP], layout[j, PATTERN], offsets[j])
        _advance(layout, shape, position)
    for j, operand in enumerate(operands):
        if operand < 0 and not layout[j, MOVES]:
            _scatter(
                whole,
                sums[layout[j, SUMS] + layout[j, BASE] :],
                layout[j, STEP],
                layout[j, PATTERN],
                offsets[j],
            )
    for x in range(states):
        marginal[x] += total(whole[x])


@loop
def settle(tree: Tree, state: State, bucket: int, sums: np.ndarray, part: int, parts: int) -> None:
    """Add ln p(s) to one part of each child's message, and leave `sums` zeroed."""
    at = 0
    for operand in tree.operands[tree.operand_starts[bucket] : tree.operand_starts[bucket + 1]]:
        if operand < 0:
            size = tree.messages[~operand + 1] - tree.messages[~operand]
            start, stop = size * part // parts, size * (part + 1) // parts
            message, mass = state.messages[tree.messages[~operand] + start :], sums[at + start : at + stop]
            for _ in range(1, _copies(tree, bucket, ~operand, parts)):
                at += size
                copy = sums[at + start :]
                for i in range(len(mass)):
                    mass[i] += copy[i]
                    copy[i] = 0.0
            at += size
            for i in range(len(mass)):
                message[i] = message[i] + log(mass[i]) if mass[i] > 0 else -np.inf
                mass[i] = 0.0


@kernel
def distribute(
    cliques: Cliques, tree: Tree, state: State, first: int, last: int, marginals: np.ndarray, parts: int
) -> None:
    """`spread` and `settle` buckets last-1..first. `parts` is 1: a constant would compile them twice."""
    for bucket in range(last - 1, first - 1, -1):
        sums = np.zeros(sums_size(tree, bucket, parts))
        spread(
            cliques,
            tree,
            state,
            bucket,
            sums,
            marginals[cliques.offsets[tree.variables[bucket]] :],
            parts - 1,
            parts,
        )
        settle(tree, state, bucket, sums, parts - 1, parts)


@loop
def backtrack(
    cliques: Cliques,
    tree: Tree,
    state: State,
    first: int,
    last: int,
    minimise: bool,
    extra: np.ndarray,
    position: int,
    costs: np.ndarray,
    draws: np.ndarray,
) -> None:
    """Choose the variables of buckets last-1..first in each row of `draws` (n, V).

    `extra` is (n, K) costs of a clique that has no table, or has no rows. `costs` is scratch.
    """
    for n, draw in enumerate(draws):
        for bucket in range(last - 1, first - 1, -1):
            variable = tree.variables[bucket]
            states = cliques.cardinalities[variable]
            for x in range(states):
                costs[x] = state.unary[cliques.offsets[variable] + x] + (extra[n, x] if len(extra) else 0.0)
            for operand in tree.operands[tree.operand_starts[bucket] : tree.operand_starts[bucket + 1]]:
                entry, start, stop = _scope(cliques, tree, operand)
                if entry < 0:
                    continue
                stride, step = 1, 0
                for at in range(stop - 1, start - 1, -1):
                    other = _variable(cliques, tree, operand, at)
                    if other == variable:
                        step = stride
                    else:
                        entry += stride * draw[other]
                    stride *= cliques.cardinalities[other]
                source = cliques.costs if operand >= 0 else state.messages
                weight = cliques.weights[operand] if operand >= 0 else 1.0
                for x in range(states):
                    costs[x] += weight * source[entry + x * step]
            if minimise:
                draw[variable] = first_least(costs, states, 0)
            else:
                chance = uniform(position + n * len(tree.variables) + bucket)
                draw[variable] = pick(costs, states, chance * to_weights(costs, states, 1.0))
