"""Push-relabel (Goldberg and Tarjan, 1988), for a network whose augmenting paths have become long.

A node's *label* is at most its distance from a deficit. A node with an excess pushes it to neighbours with
lower labels, and raises its own label if some is left. Excesses merge on their way, so one push stands for
many paths. Each round starts from the exact distances.

A push fills an arc or empties a node, with no rounding in either. So the number of steps is polynomial in the
size of the network whatever its capacities, which is not known of the search trees.
"""

import numpy as np

from msrf_graph.backends.graph_cut.network import STEPS_PER_CALL, Network, places, reverse, send
from msrf_graph.backends.graph_cut.queues import is_empty, put, queue, take
from msrf_graph.kernels import checkpoint, inline, loop

_CUT_OFF = 1 << 30  # the label of a node that can reach no deficit


def sink_side(network: Network) -> np.ndarray:
    """Complete the flow, and return for each node whether it can still reach a deficit."""
    count = len(network.excess)
    while True:
        labels = np.where(network.excess < 0, np.int32(0), np.int32(_CUT_OFF))
        frontier = queue(count, np.flatnonzero(labels == 0))
        steps = 0  # a round pushes for as long as it has searched
        while searched := _search_back(network, labels, frontier, STEPS_PER_CALL):
            checkpoint()
            steps += searched

        sources = np.flatnonzero((labels < _CUT_OFF) & (network.excess > 0))
        if not len(sources):
            return labels < _CUT_OFF
        active = queue(count, sources[np.argsort(-labels[sources], kind="stable")])
        for left in range(steps, 0, -STEPS_PER_CALL):
            checkpoint()
            _push(network, labels, active, min(left, STEPS_PER_CALL))


@loop
def _search_back(network: Network, labels: np.ndarray, frontier: np.ndarray, most: int) -> int:
    """Carry on a breadth-first search, for about so many steps. Returns how many it took."""
    steps = 0
    while steps < most and not is_empty(frontier):
        node = take(frontier)
        steps += len(places(network, node))
        for at in places(network, node):
            neighbour = network.heads[at]
            if labels[neighbour] == _CUT_OFF and network.residual[reverse(network.arcs[at])] > 0:
                labels[neighbour] = labels[node] + 1
                put(frontier, neighbour)
    return steps


@loop
def _push(network: Network, labels: np.ndarray, active: np.ndarray, steps: int) -> None:
    while steps > 0 and not is_empty(active):
        node = take(active)
        steps -= len(places(network, node))
        _discharge(network, labels, active, node)


@inline
def _discharge(network: Network, labels: np.ndarray, active: np.ndarray, node: int) -> None:
    """Push a node's excess downhill. If some is left, raise its label to just above its lowest neighbour."""
    lowest = _CUT_OFF
    for at in places(network, node):
        neighbour = network.heads[at]
        arc = network.arcs[at]
        if network.residual[arc] == 0:
            continue
        if labels[neighbour] >= labels[node]:
            lowest = min(lowest, labels[neighbour])
            continue
        flow = min(network.excess[node], network.residual[arc])
        send(network, arc, flow)
        if network.excess[neighbour] <= 0 < network.excess[neighbour] + flow:
            put(active, neighbour)
        network.excess[neighbour] += flow
        network.excess[node] -= flow
        if network.excess[node] == 0:
            return
    labels[node] = min(lowest + 1, _CUT_OFF)
    if labels[node] < _CUT_OFF:
        put(active, node)
