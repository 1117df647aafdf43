"""The search trees of Boykov and Kolmogorov, and what an augmenting path does to them.

Each node with an excess is the root of a source tree, and each with a deficit is that of a sink tree. Flow
can go down a source tree and up a sink tree. The two sides mirror each other: on the side `tree`, a node
can take the head of its arc as a child if `outward(arc, tree)` has a residual.

A node's depth goes stale when a node above it is adopted. So it has a *stamp*: the clock at which it was
last known to be right. Stamps never fall on the way up a tree, and where they are equal, depths do.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.graph_cut.network import Network, places, reverse, send
from msrf_graph.backends.graph_cut.queues import put, queue
from msrf_graph.kernels import inline, loop

SOURCE, FREE, SINK = 1, 0, -1  # the sign of the root's excess
IDLE, QUEUED, WAITING = 0, 1, 2  # a node *waits* to look at its neighbours in other parts

_ROOT = 0xFFFFFFFF  # in place of a parent
_ORPHAN = _ROOT - 1
_UNROOTED = 1 << 31  # in place of a depth

# `link` is the outward arc that joins the node to its parent.
_NODE = np.dtype([(name, np.uint32) for name in ("parent", "link", "stamp", "depth")])


class Forest(NamedTuple):
    """All (V,)."""

    trees: np.ndarray  # int8: SOURCE, FREE or SINK
    status: np.ndarray  # uint8: IDLE, QUEUED or WAITING
    nodes: np.ndarray  # _NODE

    @classmethod
    def empty(cls, count: int) -> "Forest":
        return cls(np.empty(count, np.int8), np.empty(count, np.uint8), np.empty(count, _NODE))


class Part(NamedTuple):
    """The nodes first:last, which one thread searches as if there were no others."""

    first: int
    last: int
    active: np.ndarray  # a queue of the nodes that may grow their tree
    orphans: np.ndarray  # a queue of those that have lost their parent
    paths: np.ndarray  # (2, last - first) room for the two halves of an augmenting path

    @classmethod
    def of(cls, first: int, last: int) -> "Part":
        count = last - first
        return cls(first, last, queue(count), queue(count), np.empty((2, count), np.uint32))


@inline
def is_in(part: Part, node: int) -> bool:
    return part.first <= node < part.last


@inline
def outward(arc: int, tree: int) -> np.uint32:
    """For an arc from a parent to its child on the side `tree`, the arc along which their flow goes."""
    return reverse(arc) if tree == SINK else np.uint32(arc)


@inline
def _side(excess: float) -> int:
    """Its sign. On a noisy image a branch on that cannot be predicted, so there is none."""
    return (excess > 0) - (excess < 0)


@inline
def are_opposed(forest: Forest, node: int, neighbour: int) -> bool:
    return forest.trees[node] * forest.trees[neighbour] == SOURCE * SINK


@loop
def plant(network: Network, forest: Forest, part: Part) -> None:
    """Make the roots, once each node has passed what it can of its excess to later neighbours that have one.

    Noise then cancels, and what is left lies in few nodes. That saves most of the augmenting paths.
    """
    for node in range(np.uint32(part.first), np.uint32(part.last)):
        excess = network.excess[node]
        # Even if it is about to pass all on: it will then be scanned in order, when it has joined a tree.
        forest.status[node] = QUEUED if excess != 0 else IDLE
        for at in places(network, node):
            neighbour = network.heads[at]
            if node < neighbour < part.last and network.excess[neighbour] != 0:
                arc = network.arcs[at]
                flow = max(min(excess, network.residual[arc]), -network.residual[reverse(arc)])
                send(network, arc, flow)
                excess -= flow
                network.excess[neighbour] += flow
        network.excess[node] = excess
        forest.trees[node] = _side(excess)
        forest.nodes[node].parent = _ROOT
        forest.nodes[node].stamp = 0
        forest.nodes[node].depth = 1


@loop
def gather_active(forest: Forest, part: Part) -> None:
    """Queue all the nodes of a new part that are not idle: the last first, as `plant` left roots late."""
    for node in range(part.last - 1, part.first - 1, -1):
        if forest.status[np.uint32(node)] != IDLE:
            forest.status[np.uint32(node)] = QUEUED
            put(part.active, node)


@inline
def activate(forest: Forest, part: Part, node: int) -> None:
    if forest.status[node] != QUEUED:
        forest.status[node] = QUEUED
        put(part.active, node)


@inline
def postpone(forest: Forest, node: int) -> None:
    """Let a node be active again once its part has been joined to another."""
    if forest.status[node] == IDLE:
        forest.status[node] = WAITING


@inline
def grow(network: Network, forest: Forest, part: Part, node: int, neighbour: int, arc: int) -> None:
    """Take a neighbour as a child, if it is free."""
    if forest.trees[neighbour] == FREE and network.residual[arc] > 0:
        _attach(forest, neighbour, node, arc)
        activate(forest, part, neighbour)


@inline
def shorten(network: Network, forest: Forest, node: int, neighbour: int, arc: int) -> None:
    """Take a neighbour on the same side as a child, if that is known to bring it nearer to a root."""
    own = forest.nodes[node]
    other = forest.nodes[neighbour]
    if own.stamp == 0:  # no path has been here, and the first trees need no mending
        return
    if own.stamp >= other.stamp and own.depth + 1 < other.depth and network.residual[arc] > 0:
        _attach(forest, neighbour, node, arc)


@inline
def _attach(forest: Forest, child: int, parent: int, link: int) -> None:
    forest.trees[child] = forest.trees[parent]
    forest.nodes[child].parent = parent
    forest.nodes[child].link = link
    forest.nodes[child].stamp = forest.nodes[parent].stamp
    forest.nodes[child].depth = forest.nodes[parent].depth + 1


@inline
def augment(
    network: Network, forest: Forest, part: Part, node: int, neighbour: int, arc: int, clock: int
) -> int:
    """Send all that can flow between the roots of two nodes, which an arc joins. Returns the steps."""
    flow = network.residual[arc]
    own = other = 0  # the lengths of the two halves of the path
    while node != _ROOT or neighbour != _ROOT:  # both climb at once, so that their waits for memory overlap
        if node != _ROOT:
            flow = min(flow, _supply(network, forest, node))
            part.paths[0, np.uint32(own)] = node
            own += 1
            node = forest.nodes[node].parent
        if neighbour != _ROOT:
            flow = min(flow, _supply(network, forest, neighbour))
            part.paths[1, np.uint32(other)] = neighbour
            other += 1
            neighbour = forest.nodes[neighbour].parent
    send(network, arc, flow)
    for path in (part.paths[0, :own], part.paths[1, :other]):
        _descend(network, forest, part, path, flow, clock)
    return own + other


@inline
def _supply(network: Network, forest: Forest, node: int) -> float:
    """The most that can flow between a node and what is above it."""
    if forest.nodes[node].parent == _ROOT:
        return abs(network.excess[node])
    return network.residual[forest.nodes[node].link]


@inline
def _descend(network: Network, forest: Forest, part: Part, path: np.ndarray, flow: float, clock: int) -> None:
    """Send flow along a path, whose root is last. A spent root or a full link makes an orphan."""
    rooted = True
    for depth in range(1, len(path) + 1):
        node = path[np.uint32(len(path) - depth)]
        if depth == 1:
            network.excess[node] -= forest.trees[node] * flow
        else:
            send(network, forest.nodes[node].link, flow)
        if _supply(network, forest, node) == 0:
            _orphan(forest, part, node)
            rooted = False
        if rooted:
            forest.nodes[node].stamp = clock
            forest.nodes[node].depth = depth


@inline
def _orphan(forest: Forest, part: Part, node: int) -> None:
    forest.nodes[node].parent = _ORPHAN
    put(part.orphans, node)


@inline
def adopt(network: Network, forest: Forest, part: Part, orphan: int, clock: int) -> int:
    """Give an orphan the rooted parent of least depth, or else set it free. Returns the steps."""
    tree = forest.trees[orphan]
    least = _UNROOTED
    parent = link = np.uint32(0)
    steps = len(places(network, orphan))
    for at in places(network, orphan):
        neighbour = network.heads[at]
        inward = outward(network.arcs[at], -tree)
        if is_in(part, neighbour) and forest.trees[neighbour] == tree and network.residual[inward] > 0:
            depth, climbed = _depth(forest, neighbour, clock)
            steps += climbed
            if depth < least:
                least = depth
                parent = neighbour
                link = inward
    if least < _UNROOTED:
        _attach(forest, orphan, parent, link)
        return steps

    forest.trees[orphan] = FREE
    for at in places(network, orphan):
        neighbour = network.heads[at]
        if is_in(part, neighbour) and forest.trees[neighbour] == tree:
            if network.residual[outward(network.arcs[at], -tree)] > 0:  # it may yet take the node back
                activate(forest, part, neighbour)
            if forest.nodes[neighbour].parent == orphan:
                _orphan(forest, part, neighbour)
    return steps


@inline
def _depth(forest: Forest, start: int, clock: int) -> tuple[int, int]:
    """A node's depth, or _UNROOTED if it is below an orphan; and the steps. Stamps the nodes above it."""
    nodes = forest.nodes
    node = start
    steps = 0
    while nodes[node].stamp != clock and nodes[node].parent < _ORPHAN:  # neither an orphan nor a root
        node = nodes[node].parent
        steps += 1
    if nodes[node].parent == _ORPHAN:
        return _UNROOTED, steps
    nodes[node].stamp = clock
    depth = nodes[node].depth + steps
    node = start
    for step in range(steps):
        nodes[node].stamp = clock
        nodes[node].depth = depth - step
        node = nodes[node].parent
    return depth, steps
