"""The distribution of how many of m independent variables are on, by a binary tree of convolutions.

Nodes 0 to m - 1 are the variables, node m + j joins the nodes 2j and 2j + 1, and the last is the root. Each
keeps only its *window*: the counts, among the variables below it, whose probability is not lost in rounding.
A window grows as the square root of those variables, so each level of the tree takes linear time.
"""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import inline, kernel, loop, uniform

TRUSTED = 1e-20
"""A probability at the root that is at least this large has all its digits."""

_DROPPED = 1e-16 * TRUSTED  # a smaller probability cannot change the last digit of one that is trusted


class Tree(NamedTuple):
    lowest: np.ndarray  # (nodes,) the first count of each window
    starts: np.ndarray  # (nodes + 1,) where each window starts in `probabilities`
    probabilities: np.ndarray
    weights: np.ndarray  # those of `pass_down`, which has one more for each node


@kernel
def new_tree(variables: int) -> Tree:
    """Empty arrays that are large enough for any tree on up to this many variables."""
    nodes = 2 * variables
    entries = int(variables * (math.log2(variables) + 2)) + nodes
    return Tree(
        np.empty(nodes, np.int64), np.empty(nodes, np.int64), np.empty(entries), np.empty(entries + nodes)
    )


@inline
def window(tree: Tree, node: int) -> slice:
    """Where in `probabilities` a node's are, for the counts from `tree.lowest[node]` on."""
    return slice(tree.starts[node], tree.starts[node + 1])


@inline
def wide_window(tree: Tree, node: int) -> slice:
    """The same in `weights`. It starts one count lower, as leaving a variable out can lower a count."""
    return slice(tree.starts[node] + node, tree.starts[node + 1] + node + 1)


@inline
def _add_multiple(into: np.ndarray, scale: float, values: np.ndarray) -> None:
    for at in range(len(values)):
        into[at] += scale * values[at]


@loop
def pass_up(tree: Tree, variables: int) -> None:
    """Fill every window. `tree.probabilities` must start with each variable's, of being off and on."""
    for leaf in range(variables):
        tree.lowest[leaf] = 0
        tree.starts[leaf] = 2 * leaf
    tree.starts[variables] = 2 * variables
    for node in range(variables, 2 * variables - 1):
        child = 2 * (node - variables)
        left = tree.probabilities[window(tree, child)]
        right = tree.probabilities[window(tree, child + 1)]
        start = tree.starts[node]
        joined = tree.probabilities[start : start + len(left) + len(right) - 1]
        for at in range(len(joined)):
            joined[at] = 0
        for at in range(len(left)):
            _add_multiple(joined[at:], left[at], right)

        first = 0
        while joined[first] < _DROPPED:
            first += 1
        end = len(joined)
        while joined[end - 1] < _DROPPED:
            end -= 1
        if first:
            for at in range(first, end):
                joined[at - first] = joined[at]
        tree.lowest[node] = tree.lowest[child] + tree.lowest[child + 1] + first
        tree.starts[node + 1] = start + end - first


@loop
def pass_down(tree: Tree, variables: int) -> None:
    """From the root's weights, each at most 1, find for each node the mean weight given each of its counts.

    A variable's weight for the count 0 is then the mean weight of the count of all the other variables.
    """
    for child in range(2 * variables - 3, -1, -1):
        parent = variables + child // 2
        sibling = child ^ 1
        above = tree.weights[wide_window(tree, parent)]
        beside = tree.probabilities[window(tree, sibling)]
        own = tree.weights[wide_window(tree, child)]
        for at in range(len(own)):
            own[at] = 0
        offset = tree.lowest[child] + tree.lowest[sibling] - tree.lowest[parent]
        for at in range(len(beside)):
            shift = offset + at  # own[j] and beside[at] make the count of above[j + shift]
            first = max(0, -shift)
            end = min(len(own), len(above) - shift)
            if first < end:
                _add_multiple(own[first:end], beside[at], above[first + shift : end + shift])
        for at in range(len(own)):
            if own[at] < _DROPPED:  # arithmetic on the smallest floats is slow
                own[at] = 0


@loop
def draw_down(tree: Tree, variables: int, counts: np.ndarray, position: int) -> None:
    """Given the root's count in `counts` (nodes,), draw all others, from the random numbers at `position`."""
    for node in range(2 * variables - 2, variables - 1, -1):
        child = 2 * (node - variables)
        left = tree.probabilities[window(tree, child)]
        right = tree.probabilities[window(tree, child + 1)]
        shared = counts[node] - tree.lowest[child] - tree.lowest[child + 1]
        first = max(0, shared - len(right) + 1)
        last = min(len(left) - 1, shared)
        total = 0.0
        for at in range(first, last + 1):
            total += left[at] * right[shared - at]
        threshold = total * uniform(position + node)
        chosen = first
        so_far = 0.0
        for at in range(first, last):
            so_far += left[at] * right[shared - at]
            if so_far <= threshold:
                chosen = at + 1
        counts[child] = tree.lowest[child] + chosen
        counts[child + 1] = counts[node] - counts[child]
