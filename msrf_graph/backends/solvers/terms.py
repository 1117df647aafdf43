"""A model as the solvers' programs read it: a sum of terms, each a table whose least cost is 0."""

import math
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.arrays import table_sizes
from msrf_graph.errors import ImpossibleEvidence
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.field import Field


class Terms(NamedTuple):
    """T terms: first each variable's unary costs, and then the cliques."""

    cardinalities: np.ndarray  # (V,)
    scope_starts: np.ndarray  # (T + 1,) in `variables`
    variables: np.ndarray
    table_starts: np.ndarray  # (T + 1,) in `costs`
    costs: np.ndarray  # all tables end to end, each with its last variable changing fastest


def total_arity(field: Field) -> int:
    """The sum of all cliques' arities."""
    return len(field.cliques.variables) + sum(family.variables.size for family in field.structured)


def terms_of(field: Field) -> tuple[Terms, float]:
    """The terms of a field with no families, and the constant that makes their sum its energy."""
    cliques = field.cliques
    count = len(field.cardinalities)
    sizes = table_sizes(field)
    shifts = cliques.tables[cliques.kinds] - starts_of(sizes)[:-1]  # from each clique's copy to its table
    entries = np.arange(sizes.sum()) + shifts.repeat(sizes)
    costs = np.concatenate([field.unary, cliques.costs[entries] * cliques.weights.repeat(sizes)])

    sizes = np.concatenate([field.cardinalities, sizes])
    table_starts = starts_of(sizes)
    lows = np.minimum.reduceat(costs, table_starts[:-1])
    constant = field.constant + math.fsum(lows)
    if constant == np.inf:
        raise ImpossibleEvidence
    costs -= lows.repeat(sizes)

    scope_starts = np.concatenate([np.arange(count), count + cliques.starts])
    variables = np.concatenate([np.arange(count), cliques.variables])
    return Terms(field.cardinalities, scope_starts, variables, table_starts, costs), constant
