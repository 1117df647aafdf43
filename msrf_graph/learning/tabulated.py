"""A model as nothing but tables, for any parameters, and the way back from its costs to those parameters."""

from typing import NamedTuple

import numpy as np

from msrf_graph.errors import Unsupported
from msrf_graph.learning.parametric import Parametric
from msrf_graph.learning.tying import NOT_LEARNED
from msrf_graph.model.compiler import extended
from msrf_graph.model.configurations import configurations
from msrf_graph.model.field import Field


class _Slope(NamedTuple):
    """How one parameter of an opaque factor moves the unary costs and the tables, laid end to end."""

    parameter: int  # its index in the vector
    places: np.ndarray
    changes: np.ndarray


class Tabulated:
    """The fields that `at` gives differ only in their costs, so the junction tree plans for them once."""

    def __init__(self, model: Parametric) -> None:
        self.model = model
        self.start = model.tying.start
        if model.opaque:  # round numbers, such as all zeros, may expand into less than other parameters do
            self.start = self.start + np.random.default_rng(0).random(model.tying.size)
        self.field = self._expanded(self.start)
        self.costs = _all_costs(self.field)
        indices = {int(index) for factor, _ in model.opaque for index in model.tying.indices(factor)}
        self.slopes = [self._slope(index) for index in sorted(indices - {NOT_LEARNED})]

    def at(self, parameters: np.ndarray) -> Field:
        field = self.field
        if self.slopes:
            costs = self.costs.copy()
            for index, places, changes in self.slopes:
                costs[places] += (parameters[index] - self.start[index]) * changes
            unary, tables = np.split(costs, [len(field.unary)])
            field = field.with_tables(tables).with_unary(unary)
        return self.model.filled(field, parameters)

    def add_counts(self, marginals: np.ndarray, entries: np.ndarray, counts: np.ndarray) -> None:
        """From the expected use of each state and each table entry, the expected counts of the features."""
        model = self.model
        for factor, node in model.unary:
            states = np.arange(node.states)[:, None]
            model.use_of(factor, states).add_counts(states, node.per_state(marginals), counts)
        for kind, start in model.tables:
            states = configurations(kind.shape, np.arange(kind.size))
            model.use_of(kind.factor, states).add_counts(states, entries[start : start + kind.size], counts)
        if self.slopes:
            expected = np.concatenate([marginals, entries])
            for index, places, changes in self.slopes:
                counts[index] += expected[places] @ changes

    def _expanded(self, parameters: np.ndarray) -> Field:
        return extended(self.model.base, self.model.opaque_at(parameters, {})).tabulated()

    def _slope(self, index: int) -> _Slope:
        """Costs are linear in the parameters, so raising one by 1 shows its slope once and for all."""
        raised = self.start.copy()
        raised[index] += 1
        field = self._expanded(raised)
        costs = _all_costs(field)
        same_weights = np.array_equal(field.cliques.weights, self.field.cliques.weights)
        if costs.shape != self.costs.shape or not same_weights:
            raise Unsupported(
                "exact gradients need parameters that change only a factor's tables; use method='chains'"
            )
        places = np.flatnonzero(costs != self.costs)
        return _Slope(index, places, costs[places] - self.costs[places])


def _all_costs(field: Field) -> np.ndarray:
    return np.concatenate([field.unary, field.cliques.costs])
