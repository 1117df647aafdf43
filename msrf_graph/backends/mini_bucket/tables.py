"""A model as the passes want it: only some variables, in their order, with only their allowed states.

Every other variable has a distribution of its own, over which the costs are averaged. If it has one allowed
state, that changes nothing. Otherwise the sum over what is left is a lower bound on Z, by Jensen's
inequality.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.arrays import table_sizes
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.kernels import inline, loop
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field


class Tables(NamedTuple):
    """T tables on n variables, numbered in the order of elimination. Table v < n is v's own costs."""

    cardinalities: np.ndarray  # (n,)
    starts: np.ndarray  # (T + 1,) where each scope starts in `variables`
    variables: np.ndarray  # int32
    places: np.ndarray  # (T + 1,) where each table starts in `costs`
    costs: np.ndarray  # each table with its last variable changing fastest, and 0 as its least cost


class Reduced(NamedTuple):
    """The tables, and the way back to the field."""

    tables: Tables
    constant: float
    order: np.ndarray  # (n,) the field's number for each variable
    states: np.ndarray  # beside the first n tables' costs: where each state is in `Field.unary`

    def states_of(self, particles: np.ndarray, field: Field) -> np.ndarray:
        """The field's states of the variables of `order`, from their states (..., n) here."""
        return self.states[self.tables.places[: len(self.order)] + particles] - field.offsets[self.order]


class Entries(NamedTuple):
    """Scratch for a list of entries of one table."""

    places: np.ndarray  # from the table's start
    chances: np.ndarray  # the product of the chances of the entry's states


def room_for_entries(field: Field) -> Entries:
    size = table_sizes(field).max(initial=1)
    return Entries(np.empty(size, np.int64), np.empty(size))


def own_cost(field: Field, chances: np.ndarray) -> float:
    """The mean unary cost under flat `chances`, less their entropy."""
    some = chances > 0
    return float(chances[some] @ (field.unary[some] + np.log(chances[some])))


def reduced(field: Field, order: np.ndarray, chances: np.ndarray) -> Reduced:
    """The tables on the variables of `order`, with the others averaged by their flat `chances`."""
    cliques = field.cliques
    numbers = np.full(len(field.cardinalities), -1, np.int32)  # each variable's place in the order
    numbers[order] = np.arange(len(order))
    is_kept = numbers >= 0
    owners = numbers.repeat(field.cardinalities)
    states = np.flatnonzero((owners >= 0) & (field.unary < np.inf))
    states = states[np.argsort(owners[states], kind="stable")]
    chances = np.where(owners >= 0, 0.0, chances)
    constant = field.constant + own_cost(field, chances)
    chances[states] = 1  # so that `list_entries` lists every allowed state of a kept variable

    # A clique that keeps one variable joins that one's own costs, and one that keeps none is a constant.
    counts = np.where(is_kept, field.allowed(), 1).astype(np.int64)
    arities = np.add.reduceat(is_kept[cliques.variables], cliques.starts[:-1], dtype=np.int64)
    sizes = np.multiply.reduceat(counts[cliques.variables], cliques.starts[:-1])
    stays = arities > 1
    targets = np.maximum.reduceat(numbers[cliques.variables], cliques.starts[:-1])  # each one's new table
    targets[stays] = len(order) + np.arange(np.count_nonzero(stays))
    scopes = numbers[cliques.variables[stays.repeat(np.diff(cliques.starts))]]
    starts = starts_of(np.append(np.ones(len(order), np.int64), arities[stays]))
    variables = np.append(numbers[order], scopes[scopes >= 0])
    places = starts_of(np.append(counts[order], sizes[stays]))
    costs = np.zeros(places[-1] + 1)  # the last is for the constants, whose target is -1
    costs[: len(states)] = field.unary[states]
    rooms = room_for_entries(field), room_for_entries(field)
    _average(cliques, is_kept, chances, places[targets], costs, *rooms)

    # Each table's least cost goes into the constant.
    least = np.minimum.reduceat(costs, places)
    constant += float(least.sum())
    if constant == np.inf:
        raise ImpossibleEvidence
    costs = costs[:-1] - least[:-1].repeat(np.diff(places))
    return Reduced(Tables(counts[order], starts, variables, places, costs), constant, order, states)


@inline
def list_entries(
    cliques: Cliques, clique: int, is_kept: np.ndarray, kept: np.bool_, chances: np.ndarray, into: Entries
) -> int:
    """List the configurations that have a chance, of the clique's `kept` variables or of the others.

    They come in the order of a table, each with its place from the table's start. Returns their number.
    """
    into.places[0] = 0
    into.chances[0] = 1.0
    count = 1
    stride = 1
    for at in range(cliques.starts[clique + 1] - 1, cliques.starts[clique] - 1, -1):
        variable = cliques.variables[at]
        if is_kept[variable] == kept:
            own = chances[cliques.offsets[variable] : cliques.offsets[variable + 1]]
            end = 0
            for chance in own:
                if chance > 0:
                    end += count
            longer = end
            for state in range(len(own) - 1, -1, -1):  # backwards, so that the old list is overwritten last
                if own[state] > 0:
                    end -= count
                    for i in range(count):
                        into.places[end + i] = into.places[i] + state * stride
                        into.chances[end + i] = into.chances[i] * own[state]
            count = longer
        stride *= cliques.cardinalities[variable]
    return count


@loop
def add_average(
    cliques: Cliques,
    clique: int,
    is_kept: np.ndarray,
    chances: np.ndarray,
    costs: np.ndarray,
    kept: Entries,
    others: Entries,
) -> int:
    """Add to `costs` the clique's mean cost at each configuration of its kept variables.

    Returns the number of entries that it has read.
    """
    rows = list_entries(cliques, clique, is_kept, np.bool_(True), chances, kept)
    columns = list_entries(cliques, clique, is_kept, np.bool_(False), chances, others)
    table = cliques.costs[cliques.tables[cliques.kinds[clique]] :]
    for row in range(rows):
        mean = 0.0
        for column in range(columns):
            mean += others.chances[column] * table[np.uint64(kept.places[row] + others.places[column])]
        costs[row] += cliques.weights[clique] * mean
    return rows * columns


@loop
def _average(
    cliques: Cliques,
    is_kept: np.ndarray,
    chances: np.ndarray,
    targets: np.ndarray,
    costs: np.ndarray,
    kept: Entries,
    others: Entries,
) -> None:
    for clique in range(len(targets)):
        add_average(cliques, clique, is_kept, chances, costs[targets[clique] :], kept, others)
