"""The interaction graph, in which two variables are neighbours if they share a clique."""

from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import inline, kernel
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.grouping import group

MAX_WIDTH = 62
"""A variable with more neighbours is never eliminated: its bucket would have 2^64 configurations."""

TOO_WIDE_WORK = 2.0 ** (MAX_WIDTH + 2)
"""The least work of such a bucket."""

_WALKS = 3  # each starts where the last one ended, and so further out


class Graph(NamedTuple):
    """Variable v meets neighbours[starts[v]:starts[v + 1]], each once."""

    starts: np.ndarray
    neighbours: np.ndarray


@interpretable
@kernel
def interaction_graph(cliques: Cliques, present: np.ndarray) -> Graph:
    """The graph of the variables that are `present` (V,)."""
    owners = np.empty(len(cliques.variables), np.int64)
    members = np.empty(len(owners), np.int32)  # a copy that is not read-only, so that `group` compiles once
    most = 0
    for clique in range(len(cliques.starts) - 1):
        arity = cliques.starts[clique + 1] - cliques.starts[clique]
        most += arity * (arity - 1)
        for at in range(cliques.starts[clique], cliques.starts[clique + 1]):
            owners[at] = clique
            members[at] = cliques.variables[at]
    uses, places = group(members, len(present))
    graph = Graph(np.zeros(len(present) + 1, np.int64), np.empty(most, np.int32))
    met_by = np.zeros(len(present), np.int64)  # 1 + the last variable that met each
    end = 0
    for variable in range(len(present)):
        if present[variable]:
            met_by[variable] = variable + 1
            for use in range(uses[variable], uses[variable + 1]):
                clique = owners[places[use]]
                for at in range(cliques.starts[clique], cliques.starts[clique + 1]):
                    other = cliques.variables[at]
                    if present[other] and met_by[other] != variable + 1:
                        met_by[other] = variable + 1
                        graph.neighbours[end] = other
                        end += 1
        graph.starts[variable + 1] = end
    return Graph(graph.starts, graph.neighbours[:end])


@interpretable
@kernel
def breadth_first(graph: Graph) -> np.ndarray:
    """Each variable's place in a breadth-first walk that starts at a far end of its component."""
    count = len(graph.starts) - 1
    rank = np.zeros(count)
    queue = np.empty(count, np.int64)
    visits = np.zeros(count, np.int64)
    done = 0
    for root in range(count):
        if visits[root]:
            continue
        last = root
        tail = done
        for walk in range(1, _WALKS + 1):
            queue[done] = last
            visits[last] = walk
            head = done
            tail = done + 1
            while head < tail:
                last = queue[head]
                rank[last] = head
                head += 1
                for at in range(graph.starts[last], graph.starts[last + 1]):
                    other = graph.neighbours[at]
                    if visits[other] < walk:
                        visits[other] = walk
                        queue[tail] = other
                        tail += 1
        done = tail
    return rank


@inline
def _root(parents: np.ndarray, vertex: int) -> int:
    while parents[vertex] != vertex:
        parents[vertex] = parents[parents[vertex]]
        vertex = parents[vertex]
    return vertex


@interpretable
@kernel
def components(count: int, tails: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """For each of `count` vertices, the lowest that the edges tails[e] - heads[e] connect it to.

    This is union-find, in which the lower of two roots becomes the parent.
    """
    parents = np.arange(count)
    for edge in range(len(tails)):
        a = _root(parents, tails[edge])
        b = _root(parents, heads[edge])
        parents[max(a, b)] = min(a, b)
    for vertex in range(count):
        parents[vertex] = parents[parents[vertex]]
    return parents
