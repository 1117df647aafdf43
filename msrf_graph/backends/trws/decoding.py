"""From messages to an assignment, and from two assignments to a better one."""

import numpy as np

from msrf_graph.backends.trws.messages import Graph, gather_belief, links_of, new_scratch, padded_size
from msrf_graph.backends.trws.sweeper import Sweeper
from msrf_graph.kernels import inline, kernel, loop
from msrf_graph.model.cliques import Cliques, entry_of
from msrf_graph.model.field import Field
from msrf_graph.simd import BYTES, least, load, minimum, splat, store


def decode(sweeper: Sweeper, forward: bool) -> np.ndarray:
    """After a sweep the other way: each variable's best state, given those that were chosen before it."""
    in_order = np.empty(len(sweeper.order), np.int32)
    sweeper.visit(_decode, in_order, forward=forward)
    states = np.empty_like(in_order)
    states[sweeper.order] = in_order
    return states


@loop
def _decode(
    graph: Graph, variables: np.ndarray, forward: bool, scratch: np.ndarray, states: np.ndarray
) -> None:
    """A variable's costs are its own, the messages from those ahead, and its pairs' with those behind."""
    for variable in variables:
        behind, ahead = links_of(graph, variable, forward)
        lowest = splat(scratch, np.inf)
        for x in range(0, padded_size(graph, variable), BYTES // scratch.itemsize):
            costs = load(graph.unary, graph.places[variable] + x)
            for index in ahead:
                costs = costs + load(graph.messages, graph.links[index].message + x)
            for index in behind:
                link = graph.links[index]
                table = graph.tables[link.table ^ np.uint32(1)]  # as the other end sees it
                row = np.int64(table.start) + states[link.other] * table.step
                costs = costs + splat(scratch, link.weight) * load(graph.values, row + x)
            store(scratch, x, costs)
            lowest = minimum(costs, lowest)
        low = least(lowest)
        best = 0
        while best + 1 < graph.cardinalities[variable] and scratch[np.uint64(best)] > low:
            best += 1
        states[variable] = best


def beliefs(sweeper: Sweeper, field: Field) -> np.ndarray:
    """Laid out like the `unary` of the declared model. Its derived variables have only their own costs."""
    costs = field.unary.copy()
    offsets = field.offsets[: field.declared + 1]
    _beliefs(sweeper.graph, sweeper.order, offsets, new_scratch(sweeper.graph), costs)
    return costs


@loop
def _beliefs(
    graph: Graph, order: np.ndarray, offsets: np.ndarray, scratch: np.ndarray, costs: np.ndarray
) -> None:
    for variable in range(len(order)):
        if order[variable] < len(offsets) - 1:  # it is declared
            gather_belief(graph, np.uint32(variable), scratch)
            own = costs[offsets[order[variable]] :]
            for x in range(graph.cardinalities[variable]):
                if own[x] < np.inf:
                    own[x] = scratch[x]


def fuse(field: Field, best: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The best of two assignments. They differ in separate regions, each of which picks its side."""
    return _fused(field.cliques, field.unary, best, other)


@kernel
def _fused(cliques: Cliques, unary: np.ndarray, best: np.ndarray, other: np.ndarray) -> np.ndarray:
    # Union-find: each region is a tree of `parents`, whose root has the change in energy that `other` brings.
    parents = np.empty(len(best), np.int32)
    changes = np.empty(len(best))
    for variable in range(len(best)):
        if best[variable] != other[variable]:
            offset = cliques.offsets[variable]
            parents[variable] = variable
            changes[variable] = unary[offset + other[variable]] - unary[offset + best[variable]]
    for clique in range(len(cliques.kinds)):
        region = -1  # the root that the clique's differing variables share, once there is one
        for at in range(np.uint64(cliques.starts[clique]), np.uint64(cliques.starts[clique + 1])):
            member = np.uint32(cliques.variables[at])
            if best[member] != other[member]:
                root = _root(parents, cliques.variables[at])
                if region < 0:
                    region = root
                elif root != region:
                    parents[root] = region
                    changes[region] += changes[root]
        if region >= 0:
            new = cliques.costs[entry_of(cliques, clique, other)]
            old = cliques.costs[entry_of(cliques, clique, best)]
            changes[region] += cliques.weights[clique] * (new - old)
    fused = np.empty(len(best), np.int32)
    for variable in range(len(best)):
        improves = best[variable] != other[variable] and changes[_root(parents, variable)] <= 0
        fused[variable] = other[variable] if improves else best[variable]
    return fused


@inline
def _root(parents: np.ndarray, variable: int) -> int:
    while parents[variable] != variable:
        parents[variable] = parents[parents[variable]]  # halves the path, for the next time
        variable = parents[variable]
    return variable
