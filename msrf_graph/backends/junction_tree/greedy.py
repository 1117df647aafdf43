"""One greedy elimination of a graph: take the vertex of least score, join its neighbours, and repeat.

Edges live both in a hash set, to test for one, and in lists that drop eliminated vertices lazily, so
that a hub with many leaves costs linear time. A tournament tree holds the vertex of least score.
"""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.graph import MAX_WIDTH, TOO_WIDE_WORK, Graph
from msrf_graph.backends.shared.tournament import Tournament, empty_tournament, set_score
from msrf_graph.kernels import inline, kernel
from msrf_graph.kernels.arithmetic import multiply_add
from msrf_graph.kernels.interpreting import interpretable

_SIZE_WEIGHT = 1 / 64  # so that a bucket's size, of under 64 bits, only breaks ties in fill
_SCORING_EFFORT = 20  # of giving one vertex a new score, in the units of `order`
_FIBONACCI = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio, whose multiples scatter evenly
_LEAST_REGROWN = 16384  # slots: a hash set that has filled up once will again


class Rule(NamedTuple):
    """score(v) = rank[v] + scale[v] * (fill(v) + log2(bucket size) / 64). Each array is (V,).

    fill(v) sums weights[a] * weights[b] over the pairs of neighbours of v that are not yet joined.
    """

    weights: np.ndarray
    scale: np.ndarray
    rank: np.ndarray


class _Vertices(NamedTuple):
    """Arrays (V,). The neighbours of v are among lists[head[v]:head[v] + length[v]]."""

    head: np.ndarray
    length: np.ndarray  # of its list, in which some may have been eliminated
    capacity: np.ndarray  # the length to which the list can grow where it is
    degree: np.ndarray  # its neighbours that are left
    gone: np.ndarray  # whether it has been eliminated
    fill: np.ndarray
    size: np.ndarray  # of its bucket


@inline
def _key(a: int, b: int) -> int:
    return (a << 32) + b if a < b else (b << 32) + a  # never 0, which marks an empty slot


@inline
def _slot(edges: np.ndarray, key: int) -> np.uint64:
    """Where the key is in the hash set, or would go."""
    mask = np.uint64(len(edges) - 1)
    scattered = np.multiply(np.uint64(key), np.uint64(_FIBONACCI))  # unlike `*`, it wraps round in Python too
    slot = (scattered >> np.uint64(32)) & mask
    while edges[slot] != 0 and edges[slot] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@inline
def _score(rule: Rule, vertices: _Vertices, v: int) -> float:
    if not rule.scale[v]:
        return rule.rank[v]
    harm = vertices.fill[v] + math.log2(vertices.size[v]) * _SIZE_WEIGHT
    return multiply_add(rule.scale[v], harm, rule.rank[v])


@inline
def _measure(
    cardinalities: np.ndarray, rule: Rule, vertices: _Vertices, lists: np.ndarray, edges: np.ndarray, v: int
) -> None:
    """Drop the eliminated neighbours of v from its list, and find its bucket's size and its fill."""
    near = lists[vertices.head[v] :]
    count = 0
    size = float(cardinalities[v])
    for i in range(vertices.length[v]):
        if not vertices.gone[near[i]]:
            near[count] = near[i]
            size *= cardinalities[near[i]]
            count += 1
    fill = 0.0
    if rule.weights[v]:
        for i in range(count):
            for j in range(i):
                if not edges[_slot(edges, _key(np.int64(near[i]), np.int64(near[j])))]:
                    fill = multiply_add(rule.weights[near[i]], rule.weights[near[j]], fill)
    vertices.length[v] = count
    vertices.size[v] = size
    vertices.fill[v] = fill


@inline
def _append(vertices: _Vertices, lists: np.ndarray, used: int, v: int, neighbour: int) -> int:
    """Add to a list, which moves to lists[used:] if it is full. Returns how much is then used."""
    if vertices.length[v] == vertices.capacity[v]:
        for at in range(vertices.length[v]):
            lists[used + at] = lists[vertices.head[v] + at]
        vertices.head[v] = used
        vertices.capacity[v] = 2 * vertices.capacity[v] + 2
        used += vertices.capacity[v]
    lists[vertices.head[v] + vertices.length[v]] = neighbour
    vertices.length[v] += 1
    vertices.degree[v] += 1
    return used


@interpretable
@kernel
def grown(array: np.ndarray, size: int) -> np.ndarray:
    """A copy of the array, with room for twice `size` entries."""
    larger = np.empty(2 * size, array.dtype)
    for i in range(len(array)):
        larger[i] = array[i]
    return larger


@interpretable
@kernel
def _start(graph: Graph) -> tuple[_Vertices, np.ndarray, Tournament]:
    """The vertices, the hash set of edges, and a tournament in which every score is inf."""
    count = len(graph.starts) - 1
    slots = 64
    while slots < 2 * len(graph.neighbours):
        slots *= 2
    edges = np.zeros(slots, np.int64)
    degree = np.empty(count, np.int64)
    for v in range(count):
        degree[v] = graph.starts[v + 1] - graph.starts[v]
        for at in range(graph.starts[v], graph.starts[v + 1]):
            if v < graph.neighbours[at]:
                key = _key(v, np.int64(graph.neighbours[at]))
                edges[_slot(edges, key)] = key
    gone = np.zeros(count, np.bool_)
    vertices = _Vertices(
        graph.starts.copy(), degree.copy(), degree.copy(), degree, gone, np.empty(count), np.empty(count)
    )
    return vertices, edges, empty_tournament(count)


@inline
def _take_leaves(
    cardinalities: np.ndarray,
    eliminated: np.ndarray,
    graph: Graph,
    vertices: _Vertices,
    order: np.ndarray,
    starts: np.ndarray,
    separators: np.ndarray,
) -> tuple[int, float]:
    """Begin the order with the trees that hang from the graph. Returns their vertices' number and work.

    No order is better for them. Leaves queue up, so a chain goes from both ends, which two threads can share.
    """
    queued = 0
    for v in range(len(eliminated)):
        if eliminated[v] and vertices.degree[v] <= 1:
            order[queued] = v
            queued += 1
    step = 0
    work = 0.0
    while step < queued:
        leaf = order[step]
        vertices.gone[leaf] = True
        size = float(cardinalities[leaf])
        starts[step + 1] = starts[step]
        for at in range(graph.starts[leaf], graph.starts[leaf + 1]):
            v = graph.neighbours[at]
            if not vertices.gone[v]:
                separators[starts[step]] = v
                starts[step + 1] += 1
                size *= cardinalities[v]
                vertices.degree[v] -= 1
                if eliminated[v] and vertices.degree[v] == 1:
                    order[queued] = v
                    queued += 1
        work += size
        step += 1
    return step, work


@interpretable
@kernel
def eliminate(
    cardinalities: np.ndarray, eliminated: np.ndarray, graph: Graph, rule: Rule, limit: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, bool, float]:
    """Go on until no vertex that is to be `eliminated` (V,) is left, or the work passes `limit`.

    Returns the fields of an `Order`, and the effort spent, which is inf if no edge was added: no
    other order is then worth a try.
    """
    vertices, edges, tournament = _start(graph)
    edge_count = len(graph.neighbours) // 2
    used = len(graph.neighbours)
    lists = grown(graph.neighbours, used + 1)
    order = np.empty(len(eliminated), np.int32)
    starts = np.zeros(len(eliminated) + 1, np.int64)
    separators = np.empty(used, np.int32)
    leaves, work = _take_leaves(cardinalities, eliminated, graph, vertices, order, starts, separators)
    effort = 2.0 * used + _SCORING_EFFORT * leaves

    stale = np.empty(len(eliminated), np.int64)  # the vertices whose neighbours have changed
    stale_count = 0
    for v in range(len(eliminated)):
        if eliminated[v] and not vertices.gone[v]:
            stale[stale_count] = v
            stale_count += 1
    stale_after = np.zeros(len(eliminated), np.int64)  # 1 + the last step that made each vertex stale
    steps = leaves + stale_count
    for step in range(leaves, steps):
        # Score the stale vertices again.
        for v in stale[:stale_count]:
            score = np.inf
            if eliminated[v] and vertices.degree[v] <= MAX_WIDTH:
                _measure(cardinalities, rule, vertices, lists, edges, v)
                score = _score(rule, vertices, v)
                if rule.weights[v]:
                    effort += vertices.degree[v] * vertices.degree[v]
            set_score(tournament, v, score)
            effort += _SCORING_EFFORT

        # Take the vertex of least score.
        chosen = tournament.winners[1]
        too_wide = tournament.scores[chosen] == np.inf
        work += TOO_WIDE_WORK if too_wide else vertices.size[chosen]
        if too_wide or work > limit:
            return order[:step], starts[: step + 1], separators[: starts[step]], work, False, effort
        order[step] = chosen
        vertices.gone[chosen] = True
        set_score(tournament, chosen, np.inf)

        # Its neighbours are its separator, and become stale.
        stale_count = vertices.length[chosen]
        starts[step + 1] = starts[step] + stale_count
        if starts[step + 1] > len(separators):
            separators = grown(separators, starts[step + 1])
        for i in range(stale_count):
            v = lists[vertices.head[chosen] + i]
            separators[starts[step] + i] = v
            stale[i] = v
            stale_after[v] = step + 1
            vertices.degree[v] -= 1

        # Keep the hash set at most a third full.
        if 3 * (edge_count + stale_count * stale_count // 2) > len(edges):
            old = edges
            edges = np.zeros(max(4 * len(edges), _LEAST_REGROWN), np.int64)
            for key in old:
                if key:
                    edges[_slot(edges, key)] = key

        # Join each two neighbours that are not yet joined.
        effort += stale_count * stale_count
        for i in range(stale_count):
            for j in range(i):
                a, b = stale[i], stale[j]
                slot = _slot(edges, _key(a, b))
                if edges[slot]:
                    continue
                if vertices.length[a] > vertices.length[b]:
                    a, b = b, a
                if rule.weights[a]:  # the new edge lowers the fill of every vertex that meets both ends
                    for at in range(vertices.head[a], vertices.head[a] + vertices.length[a]):
                        near = np.int64(lists[at])
                        scored = stale_after[near] != step + 1 and tournament.scores[near] < np.inf
                        if scored and edges[_slot(edges, _key(near, b))]:
                            fill = vertices.fill[near]
                            vertices.fill[near] = multiply_add(-rule.weights[a], rule.weights[b], fill)
                            set_score(tournament, near, _score(rule, vertices, near))
                    effort += 2 * vertices.length[a]
                edges[slot] = _key(a, b)
                edge_count += 1
                most_used = used + 2 * (vertices.capacity[a] + vertices.capacity[b] + 2)
                if most_used > len(lists):
                    lists = grown(lists, most_used)
                used = _append(vertices, lists, used, a, b)
                used = _append(vertices, lists, used, b, a)
    if 2 * edge_count == len(graph.neighbours):
        effort = np.inf
    return order[:steps], starts[: steps + 1], separators[: starts[steps]], work, True, effort
