"""The most probable state of a binary submodular model, as a minimum cut (Greig, Porteous, Seheult, 1989).

If every pair has cost(0, 0) + cost(1, 1) <= cost(0, 1) + cost(1, 0), the energy is a constant plus the
capacity of a cut: that between the variables in state 0, with a source, and those in state 1, with a sink.
The least cut is as large as the greatest flow, which Boykov and Kolmogorov (2004) find so:

    grow      trees from the source and from the sink, along arcs that are not full, until two meet
    augment   the flow along the path through both. That fills an arc, and the node below it is an orphan
    adopt     each orphan into a tree of its side, or set it free and make orphans of its children

When no tree can grow, the sink's trees are the variables in state 1. A large network is first solved in
parts, on threads. Then the parts are joined in twos, and keep their trees (Liu and Sun, 2010).

    binary    turns a model into one of submodular pairs, or says why it cannot
    pairs     the tables of 2x2 costs, for that
    network   the arcs and their capacities
    trees     the three steps above
    preflow   push-relabel, which takes over if the paths become too long
    queues    of nodes, for both
"""

from functools import partial
from itertools import pairwise
from typing import ClassVar

import attrs
import numpy as np

from msrf_graph.backends.graph_cut import preflow, trees
from msrf_graph.backends.graph_cut.binary import as_binary, has_hard_tables, suits
from msrf_graph.backends.graph_cut.network import STEPS_PER_CALL, Network, network_of, places
from msrf_graph.backends.graph_cut.queues import is_empty, take
from msrf_graph.backends.graph_cut.trees import FREE, IDLE, SINK, Forest, Part
from msrf_graph.backends.shared.backend import Backend, Solution
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.kernels import checkpoint, in_parallel, loop
from msrf_graph.model.field import Field

__all__ = ["GraphCut", "suits"]

_PATIENCE = 30  # steps for each arc, which take about as long as push-relabel does on a hard network
_PART_ARCS = 60_000  # arcs, beside which it costs little to hand a part to a thread
_MOST_PARTS = 16
_LAST_TICK = 1 << 31  # of the clock, which is stamped in 32 bits


@loop
def search(network: Network, forest: Forest, part: Part, clock: int, steps: int) -> tuple[int, bool]:
    """Take about so many steps. Returns the `clock`, which counts paths, and whether no tree can grow."""
    while not is_empty(part.active):
        node = take(part.active)
        forest.status[node] = IDLE
        tree = forest.trees[node]
        if tree == FREE:
            continue
        for at in places(network, node):
            steps -= 1
            neighbour = network.heads[at]
            arc = trees.outward(network.arcs[at], tree)
            if not trees.is_in(part, neighbour):
                trees.postpone(forest, node)
                continue
            if forest.trees[neighbour] == tree:
                trees.shorten(network, forest, node, neighbour, arc)
                continue
            while trees.are_opposed(forest, node, neighbour) and network.residual[arc] > 0 and steps > 0:
                clock += 1
                steps -= trees.augment(network, forest, part, node, neighbour, arc, clock)
                while not is_empty(part.orphans):
                    steps -= trees.adopt(network, forest, part, take(part.orphans), clock)
            if forest.trees[node] == FREE:
                break
            trees.grow(network, forest, part, node, neighbour, arc)
        if steps <= 0:
            trees.activate(forest, part, node)
            return clock, False
    return clock, True


@attrs.frozen
class GraphCut(Backend):
    """The exact MAP of a model whose variables have two states left, and whose pairs are submodular.

    It swaps some variables' states if that makes them so, and otherwise raises `Unsupported`.
    """

    name: ClassVar[str] = "graph-cut"
    takes_families: ClassVar[bool] = True

    @classmethod
    def suits(cls, field: Field) -> bool:
        return suits(field)

    def most_probable(self, field: Field, rng: np.random.Generator) -> Solution:
        binary = as_binary(field)
        states = minimum_cut(network_of(binary.field)).astype(np.int32)
        if has_hard_tables(binary.field) and binary.field.energy(states) == np.inf:
            raise ImpossibleEvidence
        if binary.states is not None:  # from the states 0 and 1 to those that they stand for
            states = field.completed(binary.states[np.arange(len(states)), states])
        return Solution(states, exact=True)


def minimum_cut(network: Network) -> np.ndarray:
    """For each node, whether it is on the sink's side. Of the least cuts, this has the fewest there."""
    count = len(network.excess)
    forest = Forest.empty(count)
    clock = 0
    parts = _count_parts(network)
    while True:
        bounds = pairwise(count * at // parts for at in range(parts + 1))
        clocks, finished = zip(*in_parallel(partial(_solve_part, network, forest, clock), bounds))
        clock = max(clocks)
        if parts == 1:
            break
        parts //= 2
        if np.count_nonzero(forest.status) > count / 2:  # most nodes are on a border, so parts gain nothing
            parts = 1
    if all(finished):
        return forest.trees == SINK
    return preflow.sink_side(network)


def _count_parts(network: Network) -> int:
    """A power of two, so that they can be joined in twos."""
    parts = 1
    while parts < _MOST_PARTS and len(network.arcs) >= 2 * parts * _PART_ARCS:
        parts *= 2
    return parts


def _solve_part(network: Network, forest: Forest, clock: int, bounds: tuple[int, int]) -> tuple[int, bool]:
    """Returns the clock, and whether the part's flow is the greatest. At clock 0, there are no trees yet."""
    part = Part.of(*bounds)
    if clock == 0:
        trees.plant(network, forest, part)
        clock = 1
    trees.gather_active(forest, part)
    arcs = int(network.starts[part.last] - network.starts[part.first])
    steps = _PATIENCE * arcs + 1
    finished = False
    while not finished and steps > 0 and clock < _LAST_TICK:
        checkpoint()
        clock, finished = search(network, forest, part, clock, min(steps, STEPS_PER_CALL))
        steps -= STEPS_PER_CALL
    return clock, finished
