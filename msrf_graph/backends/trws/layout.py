"""Lays a model of pairs out as a `Graph`.

Every term has its least cost taken off, and is measured in the model's `cost_unit`.
"""

import numpy as np

from msrf_graph.backends.shared.arrays import radius
from msrf_graph.backends.trws.messages import PADDING, TABLE, Graph, link_type
from msrf_graph.errors import TooLarge
from msrf_graph.kernels import kernel, loop
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import group
from msrf_graph.simd import BYTES, aligned

_MOST_ENTRIES = 1 << 31  # of all messages, which links number in 32 bits


def graph_of(field: Field, order: np.ndarray, floors: np.ndarray, unit: float, real: np.dtype) -> Graph:
    """With the variables in `order` (V,), and messages of 0. `floors` (V,) are the least unary costs."""
    cliques = field.cliques
    low, high, hard = field.ranges()
    cardinalities = field.cardinalities[order]
    padded = _whole_vectors(cardinalities, BYTES // real.itemsize)
    ranks = np.empty(len(order), np.int32)  # the graph's number for each variable of the model
    ranks[order] = np.arange(len(order))

    # Weights are brought near 1 by a power of two, and the tables make up for it.
    sizes = np.abs(cliques.weights)
    scale = 2.0 ** round(np.log2(sizes.max(initial=0) or 1.0))
    edge_count = len(cliques.variables) - len(cliques.kinds)  # the other cliques have one variable
    links = np.empty(2 * edge_count, link_type(real))
    starts, entries = _link(cliques, ranks, padded, scale, links)
    starts = starts.view(np.uint64)
    if entries > _MOST_ENTRIES:
        raise TooLarge(f"trws would need {entries:,} message entries, and the limit is {_MOST_ENTRIES:,}")

    places = starts_of(padded)
    unary = aligned(places[-1], real)
    unary[:] = PADDING
    _fill_unary(cliques, field.unary, floors, low, unit, places[ranks], unary)

    penalty = 0.0  # what a table adds for `inf`: at any weight, more than any allowed assignment costs
    if hard.any():
        most = float((high - low).sum() / unit + unary[unary < PADDING].sum())
        penalty = (1 + 2 * most) * scale / sizes.min()
    tables, values = _tables(field, scale / unit, penalty, real)
    messages = aligned(entries, real)
    widest = int(padded.max(initial=0))
    return Graph(cardinalities, places, unary, starts, links, tables, values, messages, widest)


def _whole_vectors(counts: np.ndarray, lanes: int) -> np.ndarray:
    """Each count, rounded up to a multiple of `lanes`."""
    return (counts.astype(np.int64) + lanes - 1) // lanes * lanes


@kernel
def _link(
    cliques: Cliques, ranks: np.ndarray, padded: np.ndarray, scale: float, links: np.ndarray
) -> tuple[np.ndarray, int]:
    """Fill `Graph.links` in. Returns `Graph.starts`, and the entries of all messages.

    Edge e has the *ends* 2e and 2e + 1. Variable v has two *lists* of links: 2v to earlier variables, and
    2v + 1 to later ones. So `>> 1` gives an end's edge or a list's variable, and `& 1` an end's side.
    """
    edges = np.empty(len(links) // 2, np.int32)  # their cliques
    lists = np.empty(len(links), np.int32)  # for each end, the list that it is in
    edge = 0
    for clique in range(len(cliques.kinds)):
        if cliques.starts[clique + 1] - cliques.starts[clique] == 2:
            a = ranks[cliques.variables[cliques.starts[clique]]]
            b = ranks[cliques.variables[cliques.starts[clique] + 1]]
            lists[2 * edge] = 2 * a + 1 if b > a else 2 * a
            lists[2 * edge + 1] = 2 * b + 1 if a > b else 2 * b
            edges[edge] = clique
            edge += 1
    starts, ends = group(lists, 2 * len(ranks))
    for at in range(len(links)):
        edge = ends[at] >> 1
        side = ends[at] & 1
        link = links[at]
        link.other = lists[2 * edge + 1 - side] >> 1
        link.table = 2 * cliques.kinds[edges[edge]] + side
        link.weight = cliques.weights[edges[edge]] / scale

    # Messages to the very next variable lie apart from the rest. A grid's sweep then reads each kind as one
    # stream, which the processor can fetch ahead in either direction.
    messages = np.empty(len(edges), np.uint32)
    entries = 0
    for to_next in (False, True):
        for variable in range(len(ranks)):
            for at in range(starts[2 * variable + 1], starts[2 * variable + 2]):
                if (links[at].other == variable + 1) == to_next:
                    messages[ends[at] >> 1] = entries
                    entries += max(padded[variable], padded[links[at].other])
    for at in range(len(links)):
        links[at].message = messages[ends[at] >> 1]
    return starts, entries


@loop
def _fill_unary(
    cliques: Cliques,
    costs: np.ndarray,
    floors: np.ndarray,
    low: np.ndarray,
    unit: float,
    places: np.ndarray,
    unary: np.ndarray,
) -> None:
    """From the variables' own `costs`, and the cliques of one variable. `places` is in the model's order."""
    for variable in range(len(floors)):
        own = costs[cliques.offsets[variable] : cliques.offsets[variable + 1]]
        padded = unary[places[variable] :]
        for x in range(len(own)):
            padded[x] = min((own[x] - floors[variable]) / unit, PADDING)
    for clique in range(len(cliques.kinds)):
        if cliques.starts[clique + 1] - cliques.starts[clique] == 1:
            variable = cliques.variables[cliques.starts[clique]]
            table = cliques.costs[cliques.tables[cliques.kinds[clique]] :]
            padded = unary[places[variable] :]
            for x in range(cliques.cardinalities[variable]):
                cost = cliques.weights[clique] * table[x] - low[clique]
                padded[x] = min(padded[x] + cost / unit, PADDING)


def _tables(field: Field, scale: float, penalty: float, real: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """`Graph.tables` and `Graph.values`, of the kinds that are in use on pairs."""
    cliques = field.cliques
    uses = np.bincount(cliques.kinds, minlength=len(field.kinds))
    shapes = np.array([kind.shape if len(kind.shape) == 2 else (0, 0) for kind in field.kinds], np.int64)
    shapes = shapes.reshape(-1, 2)  # (kinds, 2), with (0, 0) for a kind that is left out
    shapes[uses == 0] = 0
    tables = np.zeros(shapes.shape, TABLE)
    may_be_banded = (uses > 1) & (shapes[:, 0] == shapes[:, 1]) & (shapes[:, 0] > 0)  # worth the test
    may_be_banded[cliques.kinds[cliques.weights < 0]] = False
    for kind in np.flatnonzero(may_be_banded):
        start = cliques.tables[kind]
        table = cliques.costs[start : start + shapes[kind].prod()].reshape(shapes[kind])
        tables["radius"][kind] = _radius_by_distance(table)

    # A banded table is one row, by distance, which runs from its start to the left as well.
    banded = tables["radius"] > 0
    rows = np.where(banded, 1, shapes)
    columns = _whole_vectors(shapes[:, ::-1], BYTES // real.itemsize)
    left = np.where(banded, columns, 0)
    starts = starts_of((left + rows * columns).ravel())
    tables["start"] = starts[:-1].reshape(-1, 2) + left
    tables["step"] = np.where(banded, -1, columns)
    values = aligned(starts[-1], real)
    _fill_values(cliques, shapes, rows, left, columns, scale, penalty, values)
    return tables.ravel(), values


def _radius_by_distance(table: np.ndarray) -> int:
    """Its `radius`, if its costs depend only on the distance between the states and are least at 0; or 0."""
    reach = radius(table)
    if reach and table[0, 0] == table.min():
        states = np.arange(len(table))
        if np.array_equal(table, table[0, np.abs(states[:, None] - states)]):
            return reach
    return 0


@loop
def _fill_values(
    cliques: Cliques,
    shapes: np.ndarray,
    rows: np.ndarray,
    left: np.ndarray,
    columns: np.ndarray,
    scale: float,
    penalty: float,
    values: np.ndarray,
) -> None:
    """Each table and its transpose, as `rows` from -`left` to `columns`. All four are (kinds, 2)."""
    at = 0
    for kind in range(len(shapes)):
        width = shapes[kind, 1]
        table = cliques.costs[cliques.tables[kind] : cliques.tables[kind] + shapes[kind, 0] * width]
        low = np.inf
        high = -np.inf
        for cost in table:
            if cost < np.inf:
                low = min(low, cost)
                high = max(high, cost)
        for side in range(2):
            for x in range(rows[kind, side]):
                for column in range(-left[kind, side], columns[kind, side]):
                    y = min(abs(column), shapes[kind, 1 - side] - 1)  # padding repeats the last
                    cost = table[y * width + x] if side else table[x * width + y]
                    values[at] = (cost - low) * scale if cost < np.inf else (high - low) * scale + penalty
                    at += 1
