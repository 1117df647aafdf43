"""Small operations on arrays that several backends need."""

from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import exp, inline, kernel
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.configurations import Shape
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import group
from msrf_graph.model.memory import remembered_by_scopes

_RUN = 16  # consecutive indices, from which a block copy is quicker than a gather


class Incidence(NamedTuple):
    """Variable v is in cliques[starts[v]:starts[v + 1]], and moves through their tables by `strides`."""

    starts: np.ndarray
    cliques: np.ndarray
    strides: np.ndarray


@remembered_by_scopes
def incidence(field: Field) -> Incidence:
    """For each variable, the cliques with a table that it is in."""
    return _incidence(field.cliques)


@interpretable
@kernel
def _incidence(cliques: Cliques) -> Incidence:
    owners = np.empty(len(cliques.variables), np.uint32)
    strides = np.empty(len(cliques.variables), np.uint32)
    for clique in range(len(cliques.kinds)):
        stride = 1
        for at in range(cliques.starts[clique + 1] - 1, cliques.starts[clique] - 1, -1):
            owners[at] = clique
            strides[at] = stride
            stride *= cliques.cardinalities[cliques.variables[at]]
    starts, places = group(cliques.variables, len(cliques.cardinalities))
    incident = Incidence(starts, np.empty_like(owners), np.empty_like(strides))
    for at, place in enumerate(places):
        incident.cliques[at] = owners[place]
        incident.strides[at] = strides[place]
    return incident


def shape_of(field: Field, scopes: np.ndarray) -> Shape:
    """The numbers of states along the axes of like `scopes` (n, arity), such as a family's."""
    return tuple(field.cardinalities[scopes[0]].tolist())


def table_sizes(field: Field) -> np.ndarray:
    """The number of entries (C,) in each clique's table."""
    return np.diff(field.cliques.tables, append=len(field.cliques.costs))[field.cliques.kinds]


@interpretable
@kernel
def cheapest(offsets: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Each variable's first state of least cost."""
    states = np.zeros(len(offsets) - 1, np.int32)
    for variable in range(len(states)):
        for state in range(1, offsets[variable + 1] - offsets[variable]):
            if costs[offsets[variable] + state] < costs[offsets[variable] + states[variable]]:
                states[variable] = state
    return states


def lowest(field: Field, costs: np.ndarray) -> np.ndarray:
    """Each variable's least cost."""
    return costs[field.offsets[:-1] + cheapest(field.offsets, costs)]


@inline
def to_weights(costs: np.ndarray, count: int, scale: float) -> float:
    """Turn costs[:count] into exp(-scale * cost), the largest being 1, and return their sum."""
    low = np.inf
    weight = 0.0
    for i in range(count):
        low = min(low, costs[i])
    for i in range(count):
        costs[i] = exp(scale * (low - costs[i]))
    for i in range(count):
        weight += costs[i]
    return weight


@inline
def pick(weights: np.ndarray, count: int, target: float) -> int:
    """The index at which the running sum of weights passes `target`. Never one of weight 0."""
    chosen = 0
    for i in range(count):
        if weights[i] > 0 and target >= 0:
            chosen = i
        target -= weights[i]
    return chosen


@inline
def first_least(costs: np.ndarray, count: int, preferred: int) -> int:
    """The index of the least of costs[:count], or `preferred` if it ties with that."""
    for i in range(count):
        if costs[i] < costs[preferred]:
            preferred = i
    return preferred


def stream(rng: np.random.Generator) -> int:
    """A random starting position for `kernels.uniform`."""
    return int(rng.integers(1 << 62))


@interpretable
@kernel
def runs_of(columns: np.ndarray) -> np.ndarray:
    """Beside each index: +n if the next n are consecutive, which beats a gather, and -n if they are not."""
    runs = np.empty(len(columns), np.int32)
    run = scattered = 0
    for at in range(len(columns) - 1, -1, -1):
        run = run + 1 if at + 1 < len(columns) and columns[at + 1] == columns[at] + 1 else 1
        scattered = 0 if run >= _RUN else scattered + 1
        runs[at] = run if run >= _RUN else -scattered
    return runs


def radius(table: np.ndarray) -> int:
    """The least r for which a square table has its largest, finite cost wherever |a - b| >= r. Else 0.

    Such a table, as Potts's and the truncated ones are, has messages that are linear in the labels.
    """
    if table.ndim != 2 or len(table) != table.shape[1]:
        return 0
    top = table[0, -1]
    if top == np.inf or top < table.max():
        return 0
    rows, columns = np.nonzero(table != top)
    reach = int(np.abs(rows - columns).max(initial=0)) + 1
    return reach if reach < len(table) else 0
