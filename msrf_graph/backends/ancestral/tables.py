"""Drawing a variable from a row of its table, in all lanes of a block at once."""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import inline, kernel, loop, uniform
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.conditionals import NONE
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered
from msrf_graph.model.network import Network

_LEAST_TRUSTED = 1e-300  # a smaller sum may have lost its digits


class Tables(NamedTuple):
    """A network as the kernels read it."""

    cliques: Cliques
    unary: np.ndarray
    clique: np.ndarray  # (V,) each variable's conditional, or NONE for a root
    is_weighted: np.ndarray  # (V,) whether a variable adds to the draw's weight, as an observed one does
    cumulative: np.ndarray  # like `cliques.costs`: the probability of each state or an earlier one
    cumulative_unary: np.ndarray  # the same, like `unary`


def tables_of(network: Network, is_weighted: np.ndarray) -> Tables:
    field = network.field
    of_unary = _cumulative(field.unary, field.offsets, field.cardinalities.astype(np.int64))
    return Tables(
        field.cliques, field.unary, network.conditionals.clique, is_weighted, _of_tables(field), of_unary
    )


@remembered
def _of_tables(field: Field) -> np.ndarray:
    cliques = field.cliques
    starts = np.append(cliques.tables, len(cliques.costs))
    starts.setflags(write=False)  # as the offsets are, so that one compiled kernel serves both
    return _cumulative(cliques.costs, starts, np.array([kind.shape[-1] for kind in field.kinds], np.int64))


@kernel
def _cumulative(costs: np.ndarray, starts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Table t is costs[starts[t]:starts[t + 1]], in rows of widths[t]. Each row ends in exactly 1."""
    cumulative = np.empty(len(costs))
    for table, width in enumerate(widths):
        for row in range(starts[table], starts[table + 1], width):
            least = np.inf
            for at in range(row, row + width):
                least = min(least, costs[at])
            total = 0.0
            for at in range(row, row + width):
                total += math.exp(least - costs[at])
                cumulative[at] = total
            for at in range(row, row + width):
                cumulative[at] /= total
    return cumulative


@kernel
def draw_in_turn(
    tables: Tables, order: np.ndarray, states: np.ndarray, log_weights: np.ndarray, position: int
) -> None:
    """Fill in these variables of `states` (V, lanes), and add to `log_weights` (lanes,)."""
    lanes = len(log_weights)
    _draw_in_turn(tables, order, states, log_weights, position, np.empty(lanes, np.int64), np.empty(lanes))


@inline
def _draw_in_turn(
    tables: Tables,
    order: np.ndarray,
    states: np.ndarray,
    log_weights: np.ndarray,
    position: int,
    rows: np.ndarray,
    chances: np.ndarray,
) -> None:
    """The loop of ancestral sampling. `rows` and `chances` (lanes,) are scratch."""
    for variable in order:
        first = position + variable * len(chances)
        for lane in range(len(chances)):
            chances[lane] = uniform(first + lane)
        _find_rows(tables, variable, states, rows)
        if tables.is_weighted[variable]:
            _draw_weighted(tables, variable, rows, chances, states[variable], log_weights)
        else:
            cumulative = tables.cumulative_unary if tables.clique[variable] == NONE else tables.cumulative
            _bisect(cumulative, rows, tables.cliques.cardinalities[variable], chances, states[variable])


@inline
def _find_rows(tables: Tables, variable: int, states: np.ndarray, rows: np.ndarray) -> None:
    """Where each lane's row starts, given the states of the variable's parents."""
    cliques = tables.cliques
    clique = tables.clique[variable]
    start = cliques.offsets[variable] if clique == NONE else cliques.tables[cliques.kinds[clique]]
    for lane in range(len(rows)):
        rows[lane] = start
    if clique == NONE:
        return
    stride = np.int64(cliques.cardinalities[variable])
    for at in range(cliques.starts[clique + 1] - 2, cliques.starts[clique] - 1, -1):
        parent = cliques.variables[at]
        of_parent = states[parent]
        for lane in range(len(rows)):
            rows[lane] += stride * of_parent[lane]
        stride *= cliques.cardinalities[parent]


@inline
def _bisect(
    cumulative: np.ndarray, rows: np.ndarray, count: int, chances: np.ndarray, drawn: np.ndarray
) -> None:
    """In each lane, the first of `count` states whose cumulative probability is above the lane's chance."""
    for lane in range(len(rows)):
        drawn[lane] = 0
    while count > 1:
        half = count // 2
        for lane in range(len(rows)):
            is_later = cumulative[np.uint64(rows[lane] + drawn[lane] + half - 1)] <= chances[lane]
            drawn[lane] += half if is_later else 0
        count -= half


@inline
def _draw_weighted(
    tables: Tables,
    variable: int,
    rows: np.ndarray,
    chances: np.ndarray,
    drawn: np.ndarray,
    log_weights: np.ndarray,
) -> None:
    """Draw from the row times the evidence, whose sum is the weight. Most evidence leaves one state."""
    cliques = tables.cliques
    scale = cliques.weights[tables.clique[variable]]
    own = tables.unary[cliques.offsets[variable] : cliques.offsets[variable + 1]]
    for lane in range(len(rows)):
        costs = cliques.costs[rows[lane] : rows[lane] + len(own)]
        least = np.inf
        allowed = 0
        drawn[lane] = 0
        for state in range(len(own)):
            cost = scale * costs[state] + own[state]
            if cost < np.inf:
                least = min(least, cost)
                allowed += 1
                drawn[lane] = state
        log_weights[lane] -= least
        if allowed < 2:
            continue
        total = 0.0
        for state in range(len(own)):
            total += math.exp(least - scale * costs[state] - own[state])
        log_weights[lane] += math.log(total)
        left = chances[lane] * total
        for state in range(len(own)):
            left -= math.exp(least - scale * costs[state] - own[state])
            if left < 0:
                drawn[lane] = state
                break


@loop
def find_ceilings(tables: Tables, variables: np.ndarray, ceilings: np.ndarray) -> None:
    """Lower the `ceilings` (V,) of these variables to the greatest log weight that a row of a table gives."""
    cliques = tables.cliques
    for variable in variables:
        clique = tables.clique[variable]
        kind = cliques.kinds[clique]
        end = cliques.tables[kind + 1] if kind + 1 < len(cliques.tables) else len(cliques.costs)
        own = tables.unary[cliques.offsets[variable] : cliques.offsets[variable + 1]]
        most = 0.0
        for row in range(cliques.tables[kind], end, len(own)):
            total = 0.0
            for state in range(len(own)):
                cost = cliques.weights[clique] * cliques.costs[row + state] + own[state]
                total += math.exp(-cost - ceilings[variable])
            most = max(most, total)
        if most > _LEAST_TRUSTED:
            ceilings[variable] += math.log(most)


@loop
def tally(offsets: np.ndarray, states: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> None:
    """Add each lane's weight to its states' `totals`, for the variables that `offsets` lays out."""
    for variable in range(len(offsets) - 1):
        own = totals[offsets[variable] : offsets[variable + 1]]
        drawn = states[variable]
        for lane in range(len(weights)):
            own[np.uint32(drawn[lane])] += weights[lane]
