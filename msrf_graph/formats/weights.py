"""A field as other tools want it: a list of tables, of weights."""

import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.model.field import Field

LARGEST_COST = 700  # exp(+-700) is a normal float64


def terms_of(field: Field) -> list[tuple[list[int], np.ndarray]]:
    """(scope, flat costs) of each variable, then of each table. The first variable's has the constant."""
    unaries = np.split(field.unary, field.offsets[1:])[:-1]
    if field.constant and not unaries:
        raise ModelError("a model with no nodes has nowhere to keep its constant cost")
    if unaries:
        unaries[0] = unaries[0] + field.constant
    terms = [([variable], costs) for variable, costs in enumerate(unaries)]
    for clique in range(len(field.cliques.kinds)):
        terms.append((field.scope(clique).tolist(), field.table(clique)))
    return terms


def weights_of(costs: np.ndarray) -> np.ndarray:
    if (largest := np.abs(costs[costs < np.inf]).max(initial=0)) > LARGEST_COST:
        raise ModelError(
            f"a cost of size {largest:g} has no weight in floating point; only a .LG file can hold it"
        )
    return np.exp(-costs)
