"""The small model in which some assignments, the *parents*, differ (Houdayer and Martin, 1999).

Neighbours that split the parents into the same groups make up a *cluster*, which becomes one variable with a
state for each group. Every parent is an assignment of that model, so its minimum is as good as any of them.

Where all parents agree nothing is left to choose, but a cluster of binary variables may still flip as one.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.graph import Graph
from msrf_graph.kernels import inline, kernel
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import group

_SCATTER = 0x9E3779B97F4A7C15  # odd. Two splits with one hash would only make a cluster too large


class Clusters(NamedTuple):
    """N clusters, of a model with V variables."""

    of: np.ndarray  # (V,) each variable's cluster, or N if it is fixed
    sizes: np.ndarray  # (N,) their numbers of states
    options: np.ndarray  # (V, parents) a variable's state at each of its cluster's; at 0, the first parent's

    def states(self, chosen: np.ndarray) -> np.ndarray:
        """The model's states (V,), from those of the clusters (N,)."""
        with_fixed = np.append(chosen, 0)
        return self.options[np.arange(len(self.of)), with_fixed[self.of]]


@kernel
def clusters_of(cardinalities: np.ndarray, graph: Graph, free: np.ndarray, parents: np.ndarray) -> Clusters:
    """Those of two or more parents (P, V), on the graph of the `free` (V,) variables."""
    # How each variable splits the parents. A binary one on which they agree gets its other state too.
    options = np.empty((len(free), len(parents)), np.int32)
    counts = np.empty(len(free), np.int32)
    splits = np.empty(len(free), np.uint64)
    for v in range(len(free)):
        counts[v], splits[v] = _split(parents, v, options)
        if counts[v] == 1 and cardinalities[v] == 2:
            counts[v] = 2
            options[v, 1] = 1 - options[v, 0]

    # A cluster grows from each root, depth first, over the neighbours that split them alike.
    of = np.empty(len(free), np.int32)
    for v in range(len(free)):
        of[v] = -1
    sizes = np.empty(len(free), np.int32)
    stack = np.empty(len(free), np.int32)
    found = 0
    for root in range(len(free)):
        if of[root] >= 0 or counts[root] == 1 or not free[root]:
            continue
        sizes[found] = counts[root]
        of[root] = found
        stack[0] = root
        waiting = 1
        while waiting:
            waiting -= 1
            v = stack[waiting]
            for at in range(graph.starts[v], graph.starts[v + 1]):
                other = graph.neighbours[at]
                if splits[other] == splits[v] and counts[other] == counts[v] and of[other] < 0:
                    of[other] = found
                    stack[waiting] = other
                    waiting += 1
        found += 1
    for v in range(len(free)):
        if of[v] < 0:
            of[v] = found
    return Clusters(of, sizes[:found], options)


@inline
def _split(parents: np.ndarray, v: int, options: np.ndarray) -> tuple[int, np.uint64]:
    """List the states that the parents give v. Returns their number, and a hash of who gives which."""
    count = 0
    split = np.uint64(0)
    for parent in range(len(parents)):
        state = parents[parent, v]
        # The state is listed on trial, and stays if it is its own first match. That needs no branch.
        options[v, count] = state
        option = 0
        for other in range(count, -1, -1):
            if options[v, other] == state:
                option = other
        count = max(count, option + 1)
        split = (split + np.uint64(option)) * np.uint64(_SCATTER)
    return count, split


def contracted(field: Field, clusters: Clusters) -> Field:
    """The tables of the field as a model of the clusters, less a constant. It has no nodes."""
    offsets = np.append(0, np.cumsum(clusters.sizes, dtype=np.int64))
    homes, starts, variables, tables = _scopes(field.cliques, clusters)
    count = len(tables) - 1
    cliques = Cliques(
        cardinalities=clusters.sizes,
        offsets=offsets,
        starts=starts,
        variables=variables,
        kinds=np.arange(count, dtype=np.int32),
        weights=np.ones(count),
        tables=tables[:-1],
        costs=np.zeros(tables[-1]),
    )
    unary = np.zeros(offsets[-1])
    _add_costs(field.cliques, field.unary, clusters, homes, cliques, unary)
    return Field({}, unary, 0.0, cliques, ())


@kernel
def _scopes(cliques: Cliques, clusters: Clusters) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each clique's *home*, and the starts, variables and tables of the new cliques.

    A home is where the clique's cost goes. It is the number of a new clique or, if it is negative, ~c for the
    unary costs of cluster c. That c is N if the cost is a constant. Cliques on the same two clusters share a
    home.
    """
    fixed = len(clusters.sizes)
    homes = np.empty(len(cliques.kinds), np.int64)
    firsts = np.empty(len(homes), np.int32)  # each clique's first cluster, or `fixed` if it joins none
    for clique in range(len(homes)):
        first = fixed
        last = -1
        for at in range(cliques.starts[clique], cliques.starts[clique + 1]):
            cluster = clusters.of[cliques.variables[at]]
            if cluster < fixed:
                first = min(first, cluster)
                last = max(last, cluster)
        homes[clique] = ~first
        firsts[clique] = first if first < last else fixed
    cuts, by_first = group(firsts, fixed + 1)

    starts = np.zeros(cuts[fixed] + 1, np.int64)
    tables = np.zeros(cuts[fixed] + 1, np.int64)
    variables = np.empty(len(cliques.variables), np.int32)
    latest = np.zeros(fixed, np.int64)  # 1 + the last pair that each cluster was the second of, or 0
    count = 0
    for clique in by_first[: cuts[fixed]]:
        # Its distinct clusters are written as the next scope.
        start = starts[count]
        variables[start] = firsts[clique]
        end = start + 1
        size = np.int64(clusters.sizes[firsts[clique]])
        for at in range(cliques.starts[clique], cliques.starts[clique + 1]):
            cluster = clusters.of[cliques.variables[at]]
            is_new = cluster < fixed
            for earlier in range(start, end):
                is_new &= variables[earlier] != cluster
            if is_new:
                variables[end] = cluster
                end += 1
                size *= clusters.sizes[cluster]
        # Cliques come by their first cluster, so an earlier pair on the same two is the second's latest.
        if end - start == 2:
            pair = latest[variables[start + 1]] - 1
            if pair >= 0 and variables[starts[pair]] == variables[start]:
                homes[clique] = pair
                continue
            latest[variables[start + 1]] = count + 1
        homes[clique] = count
        count += 1
        starts[count] = end
        tables[count] = tables[count - 1] + size
    return homes, starts[: count + 1], variables[: starts[count]], tables[: count + 1]


@kernel
def _add_costs(
    cliques: Cliques,
    unary: np.ndarray,
    clusters: Clusters,
    homes: np.ndarray,
    new: Cliques,
    new_unary: np.ndarray,
) -> None:
    """Add the old model's `unary` costs and `cliques` to those of the new one."""
    fixed = len(clusters.sizes)
    for v, cluster in enumerate(clusters.of):
        if cluster < fixed:
            for state in range(clusters.sizes[cluster]):
                cost = unary[cliques.offsets[v] + clusters.options[v, state]]
                new_unary[new.offsets[cluster] + state] += cost

    chosen = np.zeros(fixed + 1, np.int64)  # the clusters' states, which count through a table and back to 0
    for clique, home in enumerate(homes):
        if home >= 0:
            entry = new.tables[home]
            has_next = True
            while has_next:
                new.costs[entry] += _cost(cliques, clusters, clique, chosen)
                entry += 1
                has_next = _advance(new, home, chosen)
        elif ~home < fixed:
            cluster = ~home
            for state in range(clusters.sizes[cluster]):
                chosen[cluster] = state
                new_unary[new.offsets[cluster] + state] += _cost(cliques, clusters, clique, chosen)
            chosen[cluster] = 0


@inline
def _advance(new: Cliques, clique: int, chosen: np.ndarray) -> bool:
    """Step `chosen` to the next configuration of a new clique. Returns whether there is one."""
    at = new.starts[clique + 1] - 1
    while at >= new.starts[clique]:
        cluster = new.variables[at]
        chosen[cluster] += 1
        if chosen[cluster] < new.cardinalities[cluster]:
            return True
        chosen[cluster] = 0
        at -= 1
    return False


@inline
def _cost(cliques: Cliques, clusters: Clusters, clique: int, chosen: np.ndarray) -> float:
    """That of a clique, when the clusters are in the `chosen` states."""
    entry = 0
    for at in range(cliques.starts[clique], cliques.starts[clique + 1]):
        v = np.uint32(cliques.variables[np.uint64(at)])
        state = chosen[np.uint32(clusters.of[v])]
        entry = entry * cliques.cardinalities[v] + clusters.options[v, np.uint64(state)]
    return cliques.weights[clique] * cliques.costs[np.uint64(cliques.tables[cliques.kinds[clique]] + entry)]
