"""A model of binary pairs as a flow network.

State 0 is the source's side of a cut, and state 1 the sink's. Up to a constant, the energy is

    sum over nodes of excess[v] x_v  +  sum over arcs u -> v of residual[arc] [x_u = 0 and x_v = 1]

Clique c gives the arc 2c, from its first variable to its second, and the arc 2c + 1 back. So `arc ^ 1` is
an arc's reverse, and `cliques.variables[arc]` is its tail. Sending flow along an arc changes the residuals
and the excesses, but not the sum.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.graph_cut.binary import has_hard_tables
from msrf_graph.errors import TooLarge
from msrf_graph.kernels import in_parallel, inline, loop
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered_by_scopes

STEPS_PER_CALL = 5_000_000
"""A step looks at one arc. So many take well under a second, even if each misses the cache."""

_MOST_ARCS = (1 << 32) - 1
_SCALE = 2.0**-32  # of all costs. It rounds none above 1e-298, and leaves room for sums of the largest floats


class Network(NamedTuple):
    """V nodes and A arcs. Node v is the tail of arcs[starts[v]:starts[v + 1]], which lead to `heads`."""

    starts: np.ndarray  # (V + 1,) uint32
    arcs: np.ndarray  # (A,) uint32
    heads: np.ndarray  # (A,) uint32, beside `arcs`
    residual: np.ndarray  # (A,) by arc: what more it can carry
    excess: np.ndarray  # (V,) what more the source can send to a node or, if negative, the node to the sink


def network_of(field: Field) -> Network:
    """For a field whose variables have two states, and whose cliques are submodular pairs."""
    arcs = len(field.cliques.variables)
    if arcs > _MOST_ARCS:
        raise TooLarge(f"graph-cut needs {arcs:,} arcs, and the limit is {_MOST_ARCS:,}")
    adjacency, capacities = in_parallel(lambda half: half(field), [_adjacency, _capacities])
    return Network(*adjacency, *capacities)


@inline
def places(network: Network, node: int) -> range:
    """Where in `arcs` and `heads` a node's own are."""
    return range(np.int64(network.starts[node]), np.int64(network.starts[node + 1]))


@inline
def reverse(arc: int) -> np.uint32:
    return np.uint32(arc ^ 1)


@inline
def send(network: Network, arc: int, flow: float) -> None:
    network.residual[arc] -= flow
    network.residual[reverse(arc)] += flow


@remembered_by_scopes
def _adjacency(field: Field) -> tuple[np.ndarray, ...]:
    """`Network.starts`, `arcs` and `heads`."""
    tails = field.cliques.variables.view(np.uint32)
    starts = np.zeros(len(field.cardinalities) + 2, np.uint32)
    arcs = np.empty(len(tails), np.uint32)
    heads = np.empty(len(tails), np.uint32)
    _sort_by_tail(tails, starts, arcs, heads)
    return starts[:-1], arcs, heads


@loop
def _sort_by_tail(tails: np.ndarray, starts: np.ndarray, arcs: np.ndarray, heads: np.ndarray) -> None:
    """A counting sort, as `group` is, but in 32 bits and with the heads. `starts` (V + 2,) begins as 0."""
    for tail in tails:
        starts[tail + 2] += 1
    total = 0
    for at in range(len(starts)):
        total += starts[at]
        starts[at] = total
    free = starts[1:]  # each node's next place. In the end, that is where the next node starts
    for arc in range(len(tails)):
        tail = tails[arc]
        at = free[tail]
        free[tail] = at + 1
        arcs[at] = arc
        heads[at] = tails[arc ^ 1]


def _capacities(field: Field) -> tuple[np.ndarray, ...]:
    """`Network.residual` and `excess`, before any flow."""
    excess = np.empty(len(field.cardinalities))
    residual = np.empty(len(field.cliques.variables))
    _fill(field.cliques, field.unary, residual, excess)
    if has_hard_tables(field):  # a flow could be infinite, and leave inf - inf
        finite = residual.sum(where=residual < np.inf) + np.abs(excess).sum(where=np.isfinite(excess))
        excess.clip(-2 * finite - 1, 2 * finite + 1, out=excess)  # which is still more than any allowed cut
    return residual, excess


@loop
def _fill(cliques: Cliques, unary: np.ndarray, residual: np.ndarray, excess: np.ndarray) -> None:
    """Write each table [[a, b], [c, d]] as a constant, costs of single variables, and two capacities.

    Of the ways to do so, it takes one that keeps a huge b or c out of the excesses, where it would round
    away the small costs.
    """
    for node in range(len(excess)):
        excess[node] = _SCALE * unary[2 * node + 1] - _SCALE * unary[2 * node]
    for clique in range(len(cliques.kinds)):
        first = np.uint32(cliques.variables[2 * clique])
        second = np.uint32(cliques.variables[2 * clique + 1])
        table = 4 * np.int64(np.uint32(cliques.kinds[clique]))
        weight = cliques.weights[clique]
        a = weight * (_SCALE * cliques.costs[table])
        b = weight * (_SCALE * cliques.costs[table + 1])
        c = weight * (_SCALE * cliques.costs[table + 2])
        d = weight * (_SCALE * cliques.costs[table + 3])
        forward = 0.0
        backward = 0.0
        if b >= a and c >= d:
            forward = b - a
            backward = c - d
            if a != d:
                excess[first] += d - a
        elif b >= c:
            forward = _attraction(a, b, c, d)
            excess[first] += c - a
            excess[second] += d - c
        else:
            backward = _attraction(a, b, c, d)
            excess[first] += d - b
            excess[second] += b - a
        residual[2 * clique] = forward
        residual[2 * clique + 1] = backward


@inline
def _attraction(a: float, b: float, c: float, d: float) -> float:
    """b + c - a - d, with like sizes subtracted first. Only rounding can make it negative."""
    return max((max(b, c) - max(a, d)) + (min(b, c) - min(a, d)), 0.0)
