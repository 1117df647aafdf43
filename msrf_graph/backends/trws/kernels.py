"""The kernels of TRW-S. Vectors run along the labels.

An edge holds the message to whichever end is visited next. Each variable's costs are padded to whole vectors
with a cost that is never chosen. That cost also stands for `inf`, which keeps any bound a valid one.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import inline, loop
from msrf_graph.simd import BYTES, least, load, minimum, splat, store

PADDING = 1e30
# The columns of `Graph.links`, and of `Graph.tables`.
OTHER, MESSAGE, TABLE, CLIQUE = range(4)
START, RADIUS = range(2)


class Graph(NamedTuple):
    cardinalities: np.ndarray
    places: np.ndarray  # (V + 1,) where each variable's padded costs start
    starts: np.ndarray  # (2 V + 1,) each variable's links to earlier variables, and then to later ones
    links: np.ndarray  # (2 E, 4) uint32
    tables: np.ndarray  # (2 kinds, 2): for messages from a kind's first variable, and from its second
    values: np.ndarray  # padded rows, one for each of the sender's states; or, with a radius, by distance
    weights: np.ndarray  # (C,)


@inline
def _send(
    graph: Graph, link: int, count: int, work: np.ndarray, at: int, low: float, out: np.ndarray
) -> float:
    """Write a message from the sender's costs, which are at work[at] with their minimum `low`.

    Returns the minimum that was taken off it.
    """
    about, lanes = graph.links[link], BYTES // work.itemsize
    other, message, weight = about[OTHER], about[MESSAGE], work.dtype.type(graph.weights[about[CLIQUE]])
    values, reach = (
        graph.values[np.uint64(graph.tables[about[TABLE], START]) :],
        graph.tables[about[TABLE], RADIUS],
    )
    if reach:  # the table is least on its diagonal, so the message's minimum is known beforehand
        scale, lowest = splat(work, weight), splat(work, low)
        for y in range(0, count, lanes):
            best = minimum(load(work, at + y) - lowest, scale * splat(work, values[np.uint64(reach)]))
            for d in range(1, reach):
                near = minimum(load(work, at + y - d), load(work, at + y + d)) - lowest
                best = minimum(near + scale * splat(work, values[np.uint64(d)]), best)
            store(out, message + y, best)
        return low
    size, lowest = graph.places[other + np.uint64(1)] - graph.places[other], splat(work, PADDING)
    for y in range(0, size, lanes):
        best = splat(work, PADDING)
        for x in range(count):
            best = minimum(
                load(values, x * size + y) * splat(work, weight) + splat(work, work[np.uint64(at + x)]), best
            )
        store(out, message + y, best)
        lowest = minimum(best, lowest)
    taken = least(lowest)
    for y in range(0, size, lanes):
        store(out, message + y, load(out, message + y) - splat(work, taken))
    return taken


@loop
def sweep(
    graph: Graph,
    unary: np.ndarray,
    messages: np.ndarray,
    room: int,
    forward: bool,
    variables: np.ndarray,
    work: np.ndarray,
) -> float:
    """`work` holds a variable's belief, and from 2 * room on the costs that it sends, with padding around."""
    lanes, bound, at = BYTES // work.itemsize, 0.0, 2 * room
    work[room:] = PADDING
    for variable in variables:
        place, size = graph.places[variable], graph.places[variable + np.uint64(1)] - graph.places[variable]
        own = np.uint64(2) * variable
        first, middle, last = (
            graph.starts[own],
            graph.starts[own + np.uint64(1)],
            graph.starts[own + np.uint64(2)],
        )
        lowest = splat(work, PADDING)
        for x in range(0, size, lanes):
            belief = load(unary, place + x)
            for link in range(np.uint64(first), np.uint64(last)):
                belief = belief + load(messages, graph.links[link, MESSAGE] + x)
            store(work, x, belief)
            lowest = minimum(belief, lowest)
        chains, sent = max(middle - first, last - middle, 1), last - middle if forward else middle - first
        if sent < chains:  # chains end here
            bound += least(lowest) * (1 - sent / chains)
        share = splat(work, 1 / chains)
        for link in range(np.uint64(middle if forward else first), np.uint64(last if forward else middle)):
            lowest = splat(work, PADDING)
            for x in range(0, size, lanes):
                costs = share * load(work, x) - load(messages, graph.links[link, MESSAGE] + x)
                store(work, at + x, costs)
                lowest = minimum(costs, lowest)
            for x in range(size, min(2 * size, room), lanes):  # what a larger variable left
                store(work, at + x, splat(work, PADDING))
            bound += _send(graph, link, graph.cardinalities[variable], work, at, least(lowest), messages)
    return bound


@loop
def decode(
    graph: Graph,
    unary: np.ndarray,
    messages: np.ndarray,
    states: np.ndarray,
    forward: bool,
    variables: np.ndarray,
    work: np.ndarray,
) -> None:
    for variable in variables:
        behind, ahead = 2 * np.int64(variable) + 1 - forward, 2 * np.int64(variable) + forward
        place, count = graph.places[variable], graph.cardinalities[variable]
        size = graph.places[variable + 1] - place
        for x in range(0, size, BYTES // work.itemsize):
            belief = load(unary, place + x)
            for link in range(graph.starts[ahead], graph.starts[ahead + 1]):
                belief = belief + load(messages, graph.links[link, MESSAGE] + x)
            store(work, x, belief)
        for link in range(graph.starts[behind], graph.starts[behind + 1]):
            table, given = graph.links[link, TABLE] ^ 1, states[graph.links[link, OTHER]]
            row, weight = (
                graph.values[graph.tables[table, START] :],
                work.dtype.type(graph.weights[graph.links[link, CLIQUE]]),
            )
            reach = graph.tables[table, RADIUS]
            if reach:  # beyond it, all states pay the same
                for x in range(max(given - reach + 1, 0), min(given + reach, count)):
                    work[np.uint64(x)] += weight * (row[np.uint64(abs(x - given))] - row[reach])
            else:
                for x in range(count):
                    work[x] += weight * row[given * size + x]
        lowest = splat(work, np.inf)
        for x in range(0, size, BYTES // work.itemsize):
            lowest = minimum(load(work, x), lowest)
        low, best = least(lowest), 0
        while best + 1 < count and work[np.uint64(best)] > low:
            best += 1
        states[variable] = best
