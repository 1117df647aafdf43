"""The two passes through the mini-buckets.

A mini-bucket's table c(x, s) is made whole, as (K, S): its own variable x, by the configurations of its
separator s. Its *belief* is b(x, s) = b(s) exp((m(s) - c(x, s)) / w), where b(s) comes from its parent.
Beliefs are kept as costs, -ln b. To minimise, sums become minima, and -ln b becomes the cost above the least.

The forward pass *matches* a bucket's mini-buckets, which is moment matching: it shifts costs among them so
that their beliefs come closer on the variables that they share. Then it sends their messages. The backward
pass finds the beliefs, and tunes the weights. Both make only the share `step` of each change.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.mini_bucket.partition import (
    Partition,
    entries_of,
    message_of,
    operands_of,
    scope_of,
    shift_of,
    span_of,
)
from msrf_graph.kernels import exp, inline, log, loop, total

ROW = 512  # entries of a table that are walked through by one list of places
_LEAST_BELIEF = 1e-200  # stands for any that has underflowed, so that no shift takes it for impossible
_WEIGHT_STEP = 2.0  # the change in a weight's logarithm, for one nat of entropy
_LEAST_WEIGHT = 0.02  # of its even share: below it a mini-bucket's belief is too sharp to be matched

# The work, in nanoseconds.
_ENTRY_WORK = 0.7  # of one entry of a table, for each operand that is added or summed onto
_EXP_WORK = 2.0  # of one exponential or logarithm
_OPERAND_WORK = 60  # of starting on an operand


class Costs(NamedTuple):
    """What the passes change."""

    tables: np.ndarray  # laid out by `Partition.places`
    beliefs: np.ndarray  # likewise: beside a message or a shift, the belief on its scope
    weights: np.ndarray  # (R,) those of a bucket add up to 1
    paces: np.ndarray  # (R,) the shift that changes a belief by at most a factor e
    entropies: np.ndarray  # (R,) of x given s, under each belief


class Scratch(NamedTuple):
    table: np.ndarray  # the largest mini-bucket's
    sums: np.ndarray  # as large
    strides: np.ndarray  # (n,) zeros
    rows: np.ndarray  # where each row of the mini-bucket's table starts in an operand
    columns: np.ndarray  # and where each of a row's entries is from there
    work: np.ndarray  # (1,) what the kernel has done in this call


@loop
def forward(
    partition: Partition, costs: Costs, first: int, step: float, minimise: bool, work: float, scratch: Scratch
) -> int:
    """Match beliefs and write messages, from bucket `first` until `work` is done. Returns the next."""
    for variable in range(first, len(partition.cardinalities)):
        if scratch.work[0] > work:
            return variable
        minis = range(partition.buckets[variable], partition.buckets[variable + 1])
        if len(minis) > 1:
            for mini in minis:
                table = scratch.table[: _assemble(partition, costs, mini, scratch)]
                _believe(partition, costs, mini, table, minimise, scratch)
                _project(partition, costs, mini, table, shift_of(partition, mini), minimise, scratch)
            _match(partition, costs, variable, step)
        for mini in minis:
            table = scratch.table[: _assemble(partition, costs, mini, scratch)]
            message = costs.tables[span_of(partition, message_of(partition, mini))]
            _eliminate(table, costs.weights[mini], minimise, message, scratch)
    return len(partition.cardinalities)


@loop
def backward(
    partition: Partition, costs: Costs, done: int, step: float, minimise: bool, work: float, scratch: Scratch
) -> int:
    """Give the operands their beliefs, from the last bucket that is not `done`. Returns how many are.

    So the first n tables' beliefs become the variables' own.
    """
    count = len(partition.cardinalities)
    for variable in range(count - 1 - done, -1, -1):
        if scratch.work[0] > work:
            return count - 1 - variable
        for mini in range(partition.buckets[variable], partition.buckets[variable + 1]):
            table = scratch.table[: _assemble(partition, costs, mini, scratch)]
            _believe(partition, costs, mini, table, minimise, scratch)
            for operand in partition.operands[operands_of(partition, mini)]:
                if operand < count or operand >= partition.given:  # a variable's own costs, or a message
                    _project(partition, costs, mini, table, operand, minimise, scratch)
        if not minimise:
            _reweigh(partition, costs, variable, step)
        _set_paces(partition, costs, variable)
    return count


@inline
def _match(partition: Partition, costs: Costs, variable: int, step: float) -> None:
    """Shift costs among a bucket's mini-buckets, so that each gets a geometric mean of their beliefs."""
    minis = range(partition.buckets[variable], partition.buckets[variable + 1])
    whole = total(costs.paces[minis.start : minis.stop])
    for i in range(entries_of(partition, shift_of(partition, minis.start))):
        mean = 0.0
        for mini in minis:
            mean += costs.paces[mini] / whole * costs.beliefs[partition.places[shift_of(partition, mini)] + i]
        for mini in minis:
            place = partition.places[shift_of(partition, mini)] + i
            if mean == np.inf:  # one of them has proved it impossible
                costs.tables[place] = np.inf
            else:
                costs.tables[place] += step * costs.paces[mini] * (mean - costs.beliefs[place])


@inline
def _set_paces(partition: Partition, costs: Costs, variable: int) -> None:
    """A belief answers to a shift as sharply as the least weight from its mini-bucket up to the root."""
    for mini in range(partition.buckets[variable], partition.buckets[variable + 1]):
        costs.paces[mini] = min(costs.paces[mini], costs.weights[mini])
        for operand in partition.operands[operands_of(partition, mini)]:
            if operand >= partition.given:
                sender = (operand - partition.given) // 2  # the reverse of `message_of`
                costs.paces[sender] = costs.paces[mini]


@inline
def _reweigh(partition: Partition, costs: Costs, variable: int, step: float) -> None:
    """The bound's slope in a weight is that mini-bucket's entropy, so favour those that have little."""
    weights = costs.weights[partition.buckets[variable] : partition.buckets[variable + 1]]
    entropies = costs.entropies[partition.buckets[variable] :]
    for i in range(len(weights)):
        weights[i] = max(weights[i] * exp(-_WEIGHT_STEP * step * entropies[i]), _LEAST_WEIGHT / len(weights))
    whole = total(weights)
    for i in range(len(weights)):
        weights[i] /= whole


@loop
def _assemble(partition: Partition, costs: Costs, mini: int, scratch: Scratch) -> int:
    """Make the mini-bucket's table, the sum of its operands and its shift. Returns its size."""
    message = message_of(partition, mini)
    states = partition.cardinalities[partition.variables[partition.scopes[message, 0] - 1]]
    table = scratch.table[: states * entries_of(partition, message)]
    table[:] = 0.0
    end = partition.operand_starts[mini + 1]
    for at in range(partition.operand_starts[mini], end + 1):
        operand = partition.operands[at] if at < end else shift_of(partition, mini)
        if entries_of(partition, operand) == 1:  # the shift of a bucket that is not split
            continue
        rows, columns = _align(partition, mini, operand, scratch)
        added = costs.tables[span_of(partition, operand)]
        for number in range(len(rows)):
            row = table[number * len(columns) :]
            source = added[rows[number] :]
            if columns[-1] == 0:  # it is the same all along a row
                cost = source[0]
                for i in range(len(columns)):
                    row[i] += cost
            else:
                for i in range(len(columns)):
                    row[i] += source[columns[i]]
    return len(table)


@loop
def _eliminate(
    table: np.ndarray, weight: float, minimise: bool, message: np.ndarray, scratch: Scratch
) -> None:
    """m(s) = -w ln sum_x exp(-c(x, s) / w), or min_x c(x, s)."""
    size = len(message)
    sums = scratch.sums
    for i in range(size):
        message[i] = np.inf
        sums[i] = 0.0
    for start in range(0, len(table), size):
        row = table[start:]
        for i in range(size):
            message[i] = min(message[i], row[i])
    scratch.work[0] += _ENTRY_WORK * len(table)
    if minimise:
        return
    sharpness = 1 / weight
    for start in range(0, len(table), size):
        row = table[start:]
        for i in range(size):
            sums[i] += exp((message[i] - row[i]) * sharpness)  # 0 where both are inf
    for i in range(size):
        message[i] -= weight * log(sums[i])
    scratch.work[0] += _EXP_WORK * (len(table) + size)


@loop
def _believe(
    partition: Partition, costs: Costs, mini: int, table: np.ndarray, minimise: bool, scratch: Scratch
) -> None:
    """Turn the table into the probabilities b(x, s) or, to minimise, into costs whose least is 0."""
    message = costs.tables[span_of(partition, message_of(partition, mini))]
    outside = costs.beliefs[span_of(partition, message_of(partition, mini))]
    size = len(message)
    sharpness = 1 / costs.weights[mini]
    lowest = scratch.sums[:size]
    lowest[:] = np.inf
    for start in range(0, len(table), size):
        row = table[start:]
        for i in range(size):
            cost = outside[i] + (row[i] - message[i]) * sharpness
            row[i] = cost if message[i] < np.inf else np.inf
            lowest[i] = min(lowest[i], row[i])
    least = np.inf
    for cost in lowest:
        least = min(least, cost)
    scratch.work[0] += 2 * _ENTRY_WORK * len(table)
    if least == np.inf:  # nothing is allowed
        least = 0.0
    if minimise:
        for i in range(len(table)):
            table[i] -= least
        scratch.work[0] += _EXP_WORK * len(table)  # the minima that follow are slower than sums
        return
    entropy = 0.0
    terms = scratch.sums[:size]
    for start in range(0, len(table), size):
        row = table[start:]
        for i in range(size):
            belief = exp(least - row[i])
            terms[i] = belief * (row[i] - outside[i]) if belief > 0 else 0.0
            row[i] = belief
        entropy += total(terms)
    costs.entropies[mini] = entropy / max(total(table), _LEAST_BELIEF)
    scratch.work[0] += _EXP_WORK * len(table)


@loop
def _project(
    partition: Partition,
    costs: Costs,
    mini: int,
    table: np.ndarray,
    operand: int,
    minimise: bool,
    scratch: Scratch,
) -> None:
    """From the mini-bucket's belief, which is in `table`, write that on an operand's scope."""
    rows, columns = _align(partition, mini, operand, scratch)
    belief = costs.beliefs[span_of(partition, operand)]
    belief[:] = np.inf if minimise else 0.0
    for number in range(len(rows)):
        row = table[number * len(columns) : (number + 1) * len(columns)]
        target = belief[rows[number] :]
        if minimise:
            for i in range(len(columns)):
                target[columns[i]] = min(target[columns[i]], row[i])
        elif columns[-1] == 0:
            target[0] += total(row)
        else:
            for i in range(len(columns)):
                target[columns[i]] += row[i]
    if not minimise:
        scale = 1 / max(total(belief), _LEAST_BELIEF)
        for i in range(len(belief)):
            belief[i] = -log(max(belief[i] * scale, _LEAST_BELIEF))
        scratch.work[0] += _EXP_WORK * len(belief)


@loop
def _align(partition: Partition, mini: int, operand: int, scratch: Scratch) -> tuple[np.ndarray, np.ndarray]:
    """Entry (i, j) of the mini-bucket's table, cut into rows, lies at rows[i] + columns[j] in the operand."""
    own = partition.variables[scope_of(partition, operand)]
    stride = 1
    for axis in range(len(own) - 1, -1, -1):
        scratch.strides[own[axis]] = stride
        stride *= partition.cardinalities[own[axis]]
    start, stop = partition.scopes[message_of(partition, mini)]
    scratch.rows[0] = 0
    scratch.columns[0] = 0
    rows = 1
    columns = 1
    for at in range(stop - 1, start - 2, -1):  # the separator, and then the mini-bucket's own variable
        variable = partition.variables[at]
        states = partition.cardinalities[variable]
        if rows == 1 and (columns == 1 or columns * states <= ROW):
            columns = _repeat(scratch.columns, columns, states, scratch.strides[variable])
        else:
            rows = _repeat(scratch.rows, rows, states, scratch.strides[variable])
        scratch.strides[variable] = 0
    scratch.work[0] += _OPERAND_WORK + _ENTRY_WORK * rows * columns
    return scratch.rows[:rows], scratch.columns[:columns]


@inline
def _repeat(places: np.ndarray, count: int, states: int, stride: int) -> int:
    """Put one more variable before those whose `count` configurations have these places."""
    for state in range(1, states):
        copy = places[state * count :]
        for i in range(count):
            copy[i] = places[i] + state * stride
    return count * states
