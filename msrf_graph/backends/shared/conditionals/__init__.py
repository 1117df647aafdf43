"""Conditionals: what each state of one variable would cost, given all the others.

Gibbs sampling draws from them and descent takes their least. Tables and `Family.sums` give them in compiled
code. Any other family is expanded or, if its tables would be too large, is *opaque*: Python asks its `cost`.

    sums      the layout of `Family.sums`
    updates   the kernels
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from msrf_graph.backends.shared.arrays import incidence
from msrf_graph.backends.shared.conditionals import updates
from msrf_graph.backends.shared.conditionals.sums import flat_sums, values_at
from msrf_graph.backends.shared.conditionals.updates import Configuration, Derived, Terms
from msrf_graph.errors import TooLarge
from msrf_graph.model.configurations import table_size
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.model.generic import Definition, GenericFamily
from msrf_graph.model.grouping import Groups, group
from msrf_graph.model.memory import remembered_by_scopes

_TABLE_BUDGET = 1 << 26  # entries for one family: half a gigabyte, and seconds to fill


def for_conditionals(field: Field, moves: bool = False) -> Field:
    """The model with only the families that offer sums or are opaque and, if `moves`, those that can move.

    It has no latent variables, so its energy is the declared one, and its first variables are `field`'s.
    """
    if not field.structured:
        return field
    with suppress(TooLarge):
        field = field.expanded(_keeping(field, moves), minimise=True)
    for family in field.structured:
        if isinstance(family, GenericFamily) and isinstance(family.factor, Definition):
            return field.expanded(minimise=True)  # a derived variable follows its inputs only by a table
    return field


def can_move(family: Family, declared: int) -> bool:
    """Whether it offers a move, and has no derived variable, which only its inputs may change."""
    return family.offers("move") and family.variables.max() < declared


@remembered_by_scopes
def _keeping(field: Field, moves: bool) -> Callable[[Family], bool]:
    """The `keep` for `Field.expanded`. It is remembered, so that the expansion is too."""
    cardinalities = field.cardinalities
    declared = field.declared

    def keep(family: Family) -> bool:
        if family.offers("sums") or (moves and can_move(family, declared)):
            return True
        if isinstance(family, GenericFamily):
            return family.kind.size > _TABLE_BUDGET
        if family.offers("expand") or family.variables[0].max() >= len(cardinalities):
            return False
        return len(family) * table_size(tuple(cardinalities[family.variables[0]].tolist())) > _TABLE_BUDGET

    return keep


@remembered_by_scopes
def feeds(field: Field) -> np.ndarray:
    """For each variable, whether it is an input of a derived one."""
    inputs = np.zeros(len(field.cardinalities), bool)
    for derivation in field.derivations:
        inputs[derivation.inputs] = True
    return inputs


def _opaque(field: Field) -> list[Family]:
    return [family for family in field.structured if not family.offers("sums")]


@remembered_by_scopes
def slow_variables(field: Field) -> np.ndarray:
    """For each variable, whether an opaque family depends on it."""
    slow = np.zeros(len(field.cardinalities), bool)
    for family in _opaque(field):
        slow[family.variables] = True
    for derivation in reversed(field.derivations):
        slow[derivation.inputs[slow[derivation.outputs]]] = True
    return slow


@remembered_by_scopes
def _opaque_places(field: Field) -> list[Groups]:
    """For each opaque family: the places in its flat `variables`, by variable."""
    count = len(field.cardinalities)
    return [group(family.variables.astype(np.int32).ravel(), count) for family in _opaque(field)]


def terms_of(field: Field) -> Terms:
    return Terms(field.cliques, incidence(field), field.ranges().low, flat_sums(field))


class Conditionals:
    """The conditionals of a field `for_conditionals`, at allowed `states` (V,) int32, which it changes."""

    def __init__(self, field: Field, states: np.ndarray) -> None:
        self.field = field
        self.states = states
        self.terms = terms_of(field)
        codes = np.empty(len(field.cliques.kinds), np.int64)
        updates.encode(field.cliques, states, codes)
        self.now = Configuration(field.unary, states, codes, values_at(self.terms.sums, states))
        self.derived = None
        if field.derivations:
            queue = np.empty(len(states), np.int64)
            self.derived = Derived(field.defines(), feeds(field), queue, np.zeros(len(states), bool))

    def of(self, variables: np.ndarray) -> np.ndarray:
        """Costs (n, K) of n variables, each given all the others. A state that one lacks costs `inf`."""
        costs = np.full((len(variables), self.field.cardinalities[variables].max()), np.inf)
        updates.conditionals(self.terms, self.derived, self.now, variables.astype(np.int64), costs)
        for row in np.flatnonzero(slow_variables(self.field)[variables]):
            own = self._opaque_costs(variables[row])
            costs[row, : len(own)] += own
        return costs

    def change(self, variable: int, state: int) -> None:
        """Give a variable another state. Any that are derived from it follow."""
        if state != self.states[variable]:
            updates.change_one(self.terms, self.derived, self.now, int(variable), int(state))

    def _opaque_costs(self, variable: int) -> np.ndarray:
        """What the opaque families cost (K,) at each of a variable's states."""
        field = self.field
        options = np.arange(field.cardinalities[variable])
        costs = np.zeros(len(options))
        if feeds(field)[variable]:
            states = np.tile(self.states.astype(np.int64), (len(options), 1))
            states[:, variable] = options
            field.derive(states)
            for family in _opaque(field):
                costs += family.cost(states[:, family.variables]).sum(axis=1)
            return costs
        for family, (starts, places) in zip(_opaque(field), _opaque_places(field)):
            rows = places[starts[variable] : starts[variable + 1]] // family.variables.shape[1]
            if len(rows):
                own = family if len(rows) == len(family) else family[rows]
                states = np.where(
                    own.variables == variable, options[:, None, None], self.states[own.variables]
                )
                costs += own.cost(states).sum(axis=1)
        return costs
