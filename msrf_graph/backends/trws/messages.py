"""A belief and a message, in vectors that run along the states.

An edge holds one message: that to whichever end is visited next. Each variable's costs are padded to whole
vectors with a cost that is never chosen. That cost also stands for `inf`, which keeps any bound a valid one.

`scratch` has four sections, each `Graph.widest` long: a belief, padding, the costs that are being sent, and
padding again. A banded message can therefore read past either end of those costs.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import inline
from msrf_graph.simd import BYTES, aligned, least, load, minimum, splat, store

PADDING = 1e30  # float32 can hold the sum of very many

_EARLIER, _LATER, _END = range(3)

# A table has a padded row for each of the sender's states x, at values[start + x * step]. If its costs depend
# only on the distance between the states, and are all alike from `radius` on, its rows overlap: `step` is -1.
# Else `radius` is 0.
TABLE = np.dtype([("start", np.uint64), ("step", np.int64), ("radius", np.int64)], align=True)


def link_type(real: np.dtype) -> np.dtype:
    """An edge, as one end sees it. Its indices are unsigned, which spares each a test of its sign."""
    indices = [(name, np.uint32) for name in ("other", "message", "table")]
    return np.dtype([*indices, ("weight", real)], align=True)


class Graph(NamedTuple):
    """V variables and E edges. Variables are numbered in the order of a sweep, and memory follows that."""

    cardinalities: np.ndarray  # (V,)
    places: np.ndarray  # (V + 1,) where each variable's padded costs start in `unary`
    unary: np.ndarray
    starts: np.ndarray  # (2 V + 1,) uint64: each variable's links to earlier variables, then to later ones
    links: np.ndarray  # (2 E,) of `link_type`
    tables: np.ndarray  # (2 kinds,) of TABLE: for messages from a kind's first variable, and from its second
    values: np.ndarray  # the tables' rows, end to end
    messages: np.ndarray  # the edges' padded messages, end to end
    widest: int  # the most padded states of any variable


def new_scratch(graph: Graph) -> np.ndarray:
    scratch = aligned(4 * graph.widest + BYTES, graph.unary.dtype)
    scratch[:] = PADDING
    return scratch


@inline
def padded_size(graph: Graph, variable: int) -> int:
    return graph.places[variable + np.uint64(1)] - graph.places[variable]


@inline
def _start(graph: Graph, variable: int, which: int) -> int:
    """Where its links to `_EARLIER` variables start, or those to `_LATER` ones, or where those `_END`."""
    return graph.starts[np.uint64(2) * variable + np.uint64(which)]


@inline
def links_of(graph: Graph, variable: int, forward: bool) -> tuple[range, range]:
    """Those to the variables that a sweep has behind it, and those to the ones ahead."""
    earlier = range(_start(graph, variable, _EARLIER), _start(graph, variable, _LATER))
    later = range(_start(graph, variable, _LATER), _start(graph, variable, _END))
    return (earlier, later) if forward else (later, earlier)


@inline
def gather_belief(graph: Graph, variable: int, scratch: np.ndarray) -> float:
    """Put the variable's belief at the start of `scratch`, and return its least cost."""
    links = range(_start(graph, variable, _EARLIER), _start(graph, variable, _END))
    place = graph.places[variable]
    lowest = splat(scratch, PADDING)
    for x in range(0, padded_size(graph, variable), BYTES // scratch.itemsize):
        belief = load(graph.unary, place + x)
        for link in links:
            belief = belief + load(graph.messages, graph.links[link].message + x)
        store(scratch, x, belief)
        lowest = minimum(belief, lowest)
    return least(lowest)


@inline
def send(graph: Graph, variable: int, link: np.record, share: float, scratch: np.ndarray) -> float:
    """Replace the link's message, from a `share` of the belief. Returns the minimum that was taken off it."""
    lanes = BYTES // scratch.itemsize
    size = padded_size(graph, variable)
    message = link.message
    at = 2 * graph.widest  # where share * belief - message goes, which is what is sent
    lowest = splat(scratch, PADDING)
    for x in range(0, size, lanes):
        costs = splat(scratch, share) * load(scratch, x) - load(graph.messages, message + x)
        store(scratch, at + x, costs)
        lowest = minimum(costs, lowest)
    for x in range(size, min(2 * size, graph.widest), lanes):  # what a larger variable left
        store(scratch, at + x, splat(scratch, PADDING))
    count = graph.cardinalities[variable]
    if graph.tables[link.table].radius:
        low = least(lowest)  # the table is 0 on its diagonal, so that is the message's minimum too
        _send_banded(graph, link, count, scratch, at, low)
        return low
    return _send_dense(graph, link, count, scratch, at)


@inline
def _send_banded(graph: Graph, link: np.record, count: int, scratch: np.ndarray, at: int, low: float) -> None:
    """Each state takes the best of those within the radius, or the best of all at the table's top cost."""
    table = graph.tables[link.table]
    radius = table.radius
    start = table.start
    message = link.message
    weight = splat(scratch, link.weight)
    lowest = splat(scratch, low)
    top = weight * splat(scratch, graph.values[start + np.uint64(radius)])
    for y in range(0, count, BYTES // scratch.itemsize):
        best = minimum(load(scratch, at + y) - lowest, top)
        for distance in range(1, radius):
            near = minimum(load(scratch, at + y - distance), load(scratch, at + y + distance)) - lowest
            best = minimum(near + weight * splat(scratch, graph.values[start + np.uint64(distance)]), best)
        store(graph.messages, message + y, best)


@inline
def _send_dense(graph: Graph, link: np.record, count: int, scratch: np.ndarray, at: int) -> float:
    """Each state y takes the best of all `count` states x. Returns the minimum that was taken off."""
    lanes = BYTES // scratch.itemsize
    start = np.int64(graph.tables[link.table].start)
    message = link.message
    weight = splat(scratch, link.weight)
    size = padded_size(graph, link.other)
    lowest = splat(scratch, PADDING)
    for y in range(0, size, lanes):
        best = splat(scratch, PADDING)
        for x in range(count):
            costs = load(graph.values, start + x * size + y) * weight
            best = minimum(costs + splat(scratch, scratch[np.uint64(at + x)]), best)
        store(graph.messages, message + y, best)
        lowest = minimum(best, lowest)
    taken = least(lowest)
    for y in range(0, size, lanes):
        store(graph.messages, message + y, load(graph.messages, message + y) - splat(scratch, taken))
    return taken
