"""From an elimination order to a tree of buckets.

An *operand* of a bucket is one of the tables that it sums: clique c, or the message of bucket b, written ~b.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.order import Order
from msrf_graph.kernels import inline, kernel
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.grouping import group

# A variable that no bucket eliminates has one of these, plus B, in place of its bucket.
HELD = 0  # it stays in separators, for a family to eliminate
FIXED = 1  # it has one allowed state

_LARGE_MESSAGE = 1024  # entries; a smaller one stays in the cache in any order


class Tree(NamedTuple):
    """B buckets, children before parents."""

    variables: np.ndarray  # (B,) the variable that each eliminates
    bucket_of: np.ndarray  # (V,) the reverse; or B + HELD, or B + FIXED
    starts: np.ndarray  # (B + 1,) into `separators`
    separators: np.ndarray  # each in the order of its message's axes, which is mostly that of elimination
    messages: np.ndarray  # (B + 1,) where each message starts
    operand_starts: np.ndarray  # (B + 3,) into `operands`, for each value of `bucket_of`
    operands: np.ndarray  # each bucket's cliques, and then its children
    pieces: np.ndarray  # beside `separators`: the ranges into which threads cut that variable's states
    copies: np.ndarray  # (B,) how many threads sum each message's p(s) apart


class State(NamedTuple):
    """The arrays of one query. `messages` and `entries` are padded, as vectors read past their ends."""

    unary: np.ndarray
    fixed: np.ndarray  # (V,) the state of each fixed variable
    messages: np.ndarray  # m(s) after the collect pass; m(s) + ln p(s) once the parent has distributed
    entries: np.ndarray  # beside `Cliques.costs`: how often each is expected to count. Empty if not wanted
    floors: np.ndarray  # (B,) each message's least entry, which its parent takes off to keep precision
    zeros: np.ndarray  # a row of a block, in place of an operand


@inline
def message_size(tree: Tree, bucket: int) -> int:
    return tree.messages[bucket + 1] - tree.messages[bucket]


@inline
def scope_of(cliques: Cliques, tree: Tree, operand: int) -> tuple[int, int, int]:
    """Where an operand's costs start, and the range of its variables for `variable_of`."""
    if operand >= 0:
        return cliques.tables[cliques.kinds[operand]], cliques.starts[operand], cliques.starts[operand + 1]
    return tree.messages[~operand], tree.starts[~operand], tree.starts[~operand + 1]


@inline
def variable_of(cliques: Cliques, tree: Tree, operand: int, at: int) -> int:
    return cliques.variables[at] if operand >= 0 else tree.separators[at]


@inline
def locate(
    cliques: Cliques, tree: Tree, operand: int, states: np.ndarray, a: int, b: int
) -> tuple[int, int, int]:
    """An operand's entry at `states` (V,) but with variables a and b at 0, and the strides of those two."""
    entry, start, stop = scope_of(cliques, tree, operand)
    stride = 1
    stride_a = 0
    stride_b = 0
    for at in range(stop - 1, start - 1, -1):
        variable = variable_of(cliques, tree, operand, at)
        if variable == a:
            stride_a = stride
        elif variable == b:
            stride_b = stride
        else:
            entry += stride * states[variable]
        stride *= cliques.cardinalities[variable]
    return entry, stride_a, stride_b


@interpretable
@kernel
def measure(order: Order, cardinalities: np.ndarray) -> tuple[int, float, float]:
    """The width of an order, the entries of all its messages, and those of the largest."""
    width = 0
    entries = 0.0
    largest = 0.0
    for bucket in range(len(order.variables)):
        size = 1.0
        for at in range(order.starts[bucket], order.starts[bucket + 1]):
            size *= cardinalities[order.separators[at]]
        width = max(width, order.starts[bucket + 1] - order.starts[bucket])
        entries += size
        largest = max(largest, size)
    return width, entries, largest


@interpretable
@kernel
def tree_of(order: Order, cliques: Cliques, held: np.ndarray, on_pairs: np.ndarray, first_other: int) -> Tree:
    """The tree in which each operand goes to the bucket of its first variable. `held` lists variables.

    The cliques that are `on_pairs` (C,), and the buckets before `first_other`, are for a family's pairs (see
    `forest`). Their operands go to no later bucket, and are held for that family instead.
    """
    count = len(order.variables)
    bucket_of = np.empty(len(cliques.cardinalities), np.int64)
    for variable in range(len(bucket_of)):
        bucket_of[variable] = count + FIXED
    for variable in held:
        bucket_of[variable] = count + HELD
    for bucket in range(count):
        bucket_of[order.variables[bucket]] = bucket

    separators = order.separators.copy()
    messages = np.zeros(count + 1, np.int64)
    for bucket in range(count):
        separator = separators[order.starts[bucket] : order.starts[bucket + 1]]
        _sort(separator, bucket_of)
        size = 1
        for variable in separator:
            size *= cliques.cardinalities[variable]
        messages[bucket + 1] = messages[bucket] + size

    homes = np.empty(len(on_pairs) + count, np.int32)  # of each clique, and then of each message
    for item in range(len(homes)):
        home = count + FIXED
        if item < len(on_pairs):
            for_pair = on_pairs[item]
            for at in range(cliques.starts[item], cliques.starts[item + 1]):
                home = min(home, bucket_of[cliques.variables[at]])
        else:
            bucket = item - len(on_pairs)
            for_pair = bucket < first_other
            if order.starts[bucket] < order.starts[bucket + 1]:
                home = bucket_of[separators[order.starts[bucket]]]
        homes[item] = count + HELD if for_pair and home >= first_other else home
    operand_starts, operands = group(homes, count + 2)
    for at in range(len(operands)):
        if operands[at] >= len(on_pairs):
            operands[at] = ~(operands[at] - len(on_pairs))

    pieces = np.ones(len(separators), np.int64)  # until `waves` cuts the large buckets
    copies = np.ones(count, np.int64)
    tree = Tree(
        order.variables,
        bucket_of,
        order.starts,
        separators,
        messages,
        operand_starts,
        operands,
        pieces,
        copies,
    )
    for clique in range(len(on_pairs)):
        spanned = np.int64(homes[clique])
        if spanned < count and message_size(tree, spanned) >= _LARGE_MESSAGE:
            _follow(tree, spanned, cliques.variables[cliques.starts[clique] : cliques.starts[clique + 1]])
    return tree


@inline
def _sort(variables: np.ndarray, bucket_of: np.ndarray) -> None:
    """Into the order of elimination, by insertion."""
    for at in range(1, len(variables)):
        variable = variables[at]
        place = at
        while place > 0 and bucket_of[variables[place - 1]] > bucket_of[variable]:
            variables[place] = variables[place - 1]
            place -= 1
        variables[place] = variable


@inline
def _follow(tree: Tree, bucket: int, scope: np.ndarray) -> None:
    """If a table spans its bucket, give the separator its order of axes, so that it is read in sequence."""
    separator = tree.separators[tree.starts[bucket] : tree.starts[bucket + 1]]
    fixed = len(tree.variables) + FIXED
    spanned = 0
    for variable in scope:
        if bucket < tree.bucket_of[variable] < fixed:
            spanned += 1
    if spanned == len(separator):
        at = 0
        for variable in scope:
            if bucket < tree.bucket_of[variable] < fixed:
                separator[at] = variable
                at += 1
