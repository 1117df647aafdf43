"""A layered layout of a directed acyclic graph (Sugiyama and others, 1981; Gansner and others, 1993).

1. Each node gets a layer below its parents', so that arrows are short. An arrow gets a *bend* in each layer
   that it passes.
2. Within the layers, nodes and bends are ordered so that few arrows cross.
3. They are moved sideways, in that order, so that arrows are upright.

The first and the last are linear programs. *Vertices* are the nodes, numbered from 0, and then the bends.
Lengths are in points, and y grows downwards.
"""

import bisect
import itertools
import math
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy import optimize, sparse

from msrf_graph.errors import TooLarge

_MOST_BENDS = 200_000  # which take about a minute
_GAP = 14.0  # between two nodes of a layer
_BEND_WIDTH = -6.0  # so that arrows may run closer than nodes do
_PORT_GAP = 13.0  # between the ends of the arrows at one node
_LAYER_GAPS = 28.0, 120.0  # the least and the most
_STEEPNESS = 0.15  # a gap is at least this share of the longest way that an arrow goes sideways in it
_SINKING = 1e-4  # the cost of each layer that a node goes down, which only breaks ties
_WIDEST = 10  # nodes in a layer, or
_WIDEST_BY_ROOT = 2.0  # times the root of their count, if that is more
_ORDERING_WORK = 150_000  # visits of an edge, about a second
_SWEEPS = 6
_MOST_STARTS = 100
_MOST_STRAIGHTENED = 12_000  # edges, whose linear program takes some seconds
_PULL = 1.0, 2.0, 8.0  # of a piece of an arrow with 0, 1 or 2 bends as its ends: long arrows run straight


class Layers(NamedTuple):
    centres: np.ndarray
    """(nodes, 2). The nodes of a layer have their tops in line."""
    passes: dict[tuple[int, int], np.ndarray]
    """For each arrow, (layers, 3): its x, and the layer's top and bottom, from its tail's to its head's."""


class _Graph(NamedTuple):
    """Every edge joins one layer to the next."""

    layers: list[list[int]]
    above: list[list[int]]
    below: list[list[int]]
    nodes: int
    """How many of the vertices are nodes."""

    def is_bend(self, vertex: int) -> bool:
        return vertex >= self.nodes


_Ports = dict[tuple[int, int], float]
"""For each vertex and neighbour, how far from the vertex's middle their edge meets it."""


def layered(dag: nx.DiGraph, sizes: np.ndarray) -> Layers:
    """For nodes with these widths and heights (nodes, 2)."""
    graph, paths = _with_bends(dag, _ranks(dag))
    graph = graph._replace(layers=_ordered(graph))
    widths = np.full(len(graph.above), _BEND_WIDTH)
    widths[: graph.nodes] = sizes[:, 0]
    ports = _ports(graph, widths)
    x = _placed(graph, widths, ports)
    spans = _spans(graph, x, sizes[:, 1])

    centres = np.column_stack([x[: graph.nodes], spans[: graph.nodes, 0] + sizes[:, 1] / 2])
    passes = {}
    for arrow, path in paths.items():
        along = x[path]
        along[0] += ports[path[0], path[1]]
        along[-1] += ports[path[-1], path[-2]]
        passes[arrow] = np.column_stack([along, spans[path]])
    return Layers(centres, passes)


def _spans(graph: _Graph, x: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """(vertices, 2): the top and the bottom of each one's layer."""
    spans = np.zeros((len(x), 2))
    top = 0.0
    for layer in graph.layers:
        bottom = top + max((heights[own] for own in layer if not graph.is_bend(own)), default=0.0)
        spans[layer] = top, bottom
        sideways = max((abs(x[own] - x[other]) for own in layer for other in graph.below[own]), default=0.0)
        top = bottom + np.clip(_STEEPNESS * sideways, *_LAYER_GAPS)
    return spans


def _differences(pairs: list[tuple[int, int]], count: int) -> sparse.csr_array:
    """The matrix that takes x (count,) to x[first] - x[second], for each pair."""
    rows = np.arange(len(pairs)).repeat(2)
    columns = np.ravel(pairs).astype(int)
    signs = np.tile([1.0, -1.0], len(pairs))
    return sparse.csr_array((signs, (rows, columns)), (len(pairs), count))


def _ranks(dag: nx.DiGraph) -> dict[int, int]:
    """Layers with the least total length of arrows, from which nodes move down if one is very wide."""
    arrows = _differences(list(dag.edges), len(dag))
    lengths = _SINKING - arrows.sum(axis=0)
    best = optimize.linprog(lengths, A_ub=arrows, b_ub=np.full(len(dag.edges), -1)).x
    ranks = dict(enumerate(best.round().astype(int).tolist()))

    widest = max(_WIDEST, _WIDEST_BY_ROOT * math.sqrt(len(dag)))
    counts = [0] * (2 * len(dag))
    for node in sorted(dag, key=lambda node: (ranks[node], -dag.out_degree(node), not dag.degree(node))):
        rank = max([ranks[node], *(ranks[parent] + 1 for parent in dag.pred[node])])
        while counts[rank] >= widest:
            rank += 1
        ranks[node] = rank
        counts[rank] += 1
    used = {rank: place for place, rank in enumerate(sorted(set(ranks.values())))}
    return {node: used[rank] for node, rank in ranks.items()}


def _with_bends(dag: nx.DiGraph, ranks: dict[int, int]) -> tuple[_Graph, dict[tuple[int, int], list[int]]]:
    """Also each arrow's path, from its tail through its bends to its head."""
    if (bends := sum(ranks[head] - ranks[tail] - 1 for tail, head in dag.edges)) > _MOST_BENDS:
        raise TooLarge(
            f"the network's arrows would pass a layer {bends:,} times, and draw takes {_MOST_BENDS:,}; "
            "cut it with mg.submodel, or place its nodes with pos="
        )
    layer_of = [ranks[node] for node in range(len(dag))]
    paths = {}
    for tail, head in dag.edges:
        passed = range(ranks[tail] + 1, ranks[head])
        paths[tail, head] = [tail, *range(len(layer_of), len(layer_of) + len(passed)), head]
        layer_of.extend(passed)
    graph = _Graph(
        layers=[[] for _ in range(max(layer_of) + 1)],
        above=[[] for _ in layer_of],
        below=[[] for _ in layer_of],
        nodes=len(dag),
    )
    for vertex, layer in enumerate(layer_of):
        graph.layers[layer].append(vertex)
    for path in paths.values():
        for upper, lower in itertools.pairwise(path):
            graph.below[upper].append(lower)
            graph.above[lower].append(upper)
    return graph, paths


def _ordered(graph: _Graph) -> list[list[int]]:
    """The order with the fewest crossings, among sweeps down and up from several starts."""
    rng = np.random.default_rng(0)
    best = graph.layers
    fewest = math.inf
    edges = sum(map(len, graph.below))
    affordable = _ORDERING_WORK // (_SWEEPS * (edges + 1))
    useful = min(2 * edges, _MOST_STARTS)
    for _ in range(max(min(affordable, useful), 1)):
        layers = _by_depth_first(graph, rng)
        place = [0] * len(graph.above)
        for layer in layers:
            _number(layer, place)
        for sweep in range(_SWEEPS):
            _sweep(graph, layers, place, down=sweep % 2 == 0)
            if (crossings := _crossings(graph, layers, place)) < fewest:
                fewest = crossings
                best = [list(layer) for layer in layers]
        if not fewest:
            break
    return best


def _by_depth_first(graph: _Graph, rng: np.random.Generator) -> list[list[int]]:
    """Each layer in the order in which a random walk finds it, which keeps connected parts together."""
    found: dict[int, int] = {}
    waiting = rng.permutation(len(graph.above)).tolist()
    while waiting:
        vertex = waiting.pop()
        if vertex not in found:
            found[vertex] = len(found)
            neighbours = graph.above[vertex] + graph.below[vertex]
            rng.shuffle(neighbours)
            waiting += neighbours
    return [sorted(layer, key=found.__getitem__) for layer in graph.layers]


def _number(layer: list[int], place: list[int]) -> None:
    for at, vertex in enumerate(layer):
        place[vertex] = at


def _sweep(graph: _Graph, layers: list[list[int]], place: list[int], down: bool) -> None:
    """Sort each layer by the mean place of its neighbours in the last, and then try swaps."""
    fixed = graph.above if down else graph.below
    for layer in layers if down else reversed(layers):
        means = {
            own: sum(place[other] for other in fixed[own]) / len(fixed[own]) for own in layer if fixed[own]
        }
        moved = iter(sorted(means, key=means.__getitem__))
        layer[:] = [next(moved) if own in means else own for own in layer]
        _number(layer, place)
    for layer in layers:
        for at in [*range(len(layer) - 1), *reversed(range(len(layer) - 1))]:
            left, right = layer[at : at + 2]
            if _gain_of_swap(graph, place, left, right) > 0:
                layer[at : at + 2] = right, left
                place[left] += 1
                place[right] -= 1


def _gain_of_swap(graph: _Graph, place: list[int], left: int, right: int) -> int:
    gain = 0
    for side in (graph.above, graph.below):
        for first, second in itertools.product(side[left], side[right]):
            if first != second:
                gain += 1 if place[first] > place[second] else -1
    return gain


def _crossings(graph: _Graph, layers: list[list[int]], place: list[int]) -> int:
    count = 0
    for layer in layers:
        ends: list[int] = []  # of the edges so far, sorted
        for upper in layer:
            own = [place[lower] for lower in graph.below[upper]]
            count += sum(len(ends) - bisect.bisect(ends, end) for end in own)
            for end in own:
                bisect.insort(ends, end)
    return count


def _ports(graph: _Graph, widths: np.ndarray) -> _Ports:
    place = {vertex: at for layer in graph.layers for at, vertex in enumerate(layer)}
    ports = {}
    for side in (graph.above, graph.below):
        for vertex, neighbours in enumerate(side):
            for at, other in enumerate(sorted(neighbours, key=place.__getitem__)):
                gap = min(_PORT_GAP, widths[vertex] / (len(neighbours) + 1))
                ports[vertex, other] = gap * (at - (len(neighbours) - 1) / 2)
    return ports


def _placed(graph: _Graph, widths: np.ndarray, ports: _Ports) -> np.ndarray:
    """The x of each vertex, for which the edges go least far sideways in all."""
    x = np.zeros(len(widths))
    for layer in graph.layers:
        packed = np.cumsum(widths[layer] + _GAP) - widths[layer] / 2
        x[layer] = packed - packed.mean()
    edges = [(upper, lower) for upper, own in enumerate(graph.below) for lower in own]
    if not 0 < len(edges) <= _MOST_STRAIGHTENED:
        return x

    # The unknowns are x, and how far each edge goes to the left and to the right.
    neighbours = [pair for layer in graph.layers for pair in itertools.pairwise(layer)]
    pulls = [_PULL[sum(map(graph.is_bend, edge))] for edge in edges]
    each = sparse.eye_array(len(edges))
    x = optimize.linprog(
        np.concatenate([np.full(len(x), _SINKING), pulls, pulls]),
        A_ub=_differences(neighbours, len(x) + 2 * len(edges)),
        b_ub=np.array([-(widths[left] + widths[right]) / 2 - _GAP for left, right in neighbours]),
        A_eq=sparse.hstack([_differences(edges, len(x)), each, -each]),
        b_eq=[ports[lower, upper] - ports[upper, lower] for upper, lower in edges],
    ).x[: len(x)]
    for layer in graph.layers:
        _centre(graph, layer, widths, ports, x)
    return x


def _centre(graph: _Graph, layer: list[int], widths: np.ndarray, ports: _Ports, x: np.ndarray) -> None:
    """A root or a leaf whose edges are as short anywhere between two neighbours goes midway, if it can."""
    for at, own in enumerate(layer):
        others = graph.above[own] + graph.below[own]
        is_root_or_leaf = bool(graph.above[own]) != bool(graph.below[own])
        if not is_root_or_leaf or any(map(graph.is_bend, others)):
            continue
        wanted = np.median([x[other] + ports[other, own] - ports[own, other] for other in others])
        if at > 0:
            left = layer[at - 1]
            wanted = max(wanted, x[left] + (widths[left] + widths[own]) / 2 + _GAP)
        if at + 1 < len(layer):
            right = layer[at + 1]
            wanted = min(wanted, x[right] - (widths[right] + widths[own]) / 2 - _GAP)
        x[own] = wanted
