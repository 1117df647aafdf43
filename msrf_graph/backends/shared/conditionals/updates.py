"""Kernels that read and change one variable at a time, at a cost that no clique's arity affects.

A configuration keeps, for each clique with a table, its *code*: where its current cost is in `Cliques.costs`.
A change of state moves the code by a stride, as it moves the totals of `Family.sums` by a term.

Parts that a model lacks are None, and numba then compiles nothing for them. Indices in the inner loops are
unsigned, since numba tests a signed one for counting from the end.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.arrays import Incidence
from msrf_graph.backends.shared.conditionals.sums import FlatSums, difference, effect_on_clique, retally
from msrf_graph.kernels import inline, loop
from msrf_graph.model.cliques import Cliques, entry_of


class Terms(NamedTuple):
    """The terms of the energy that kernels can read, but for the unary costs."""

    cliques: Cliques
    incident: Incidence
    low: np.ndarray  # (C,) each table's least cost
    sums: FlatSums | None


class Configuration(NamedTuple):
    """A state of every variable, and what follows from those. The kernels call it `now`."""

    unary: np.ndarray  # the field's
    states: np.ndarray  # (V,) int32
    codes: np.ndarray  # (C,) where each clique's cost is in `Cliques.costs`
    values: np.ndarray  # of the totals


class Derived(NamedTuple):
    """What makes derived variables follow their inputs. Each configuration needs a queue of its own."""

    defines: np.ndarray  # (C,) the derived variable that a clique defines, or -1
    feeds: np.ndarray  # (V,) whether a variable is an input of a derived one
    queue: np.ndarray  # (V,) a ring of the changed variables whose outputs have yet to follow
    queued: np.ndarray  # (V,) bool


@loop
def encode(cliques: Cliques, states: np.ndarray, codes: np.ndarray) -> None:
    for clique in range(len(codes)):
        codes[clique] = entry_of(cliques, clique, states)


@inline
def cliques_at(incident: Incidence, variable: int) -> range:
    """Where a variable's cliques are in the incidence."""
    return range(np.uint64(incident.starts[variable]), np.uint64(incident.starts[variable + np.uint32(1)]))


@inline
def _retally_all(sums: FlatSums | None, now: Configuration, variable: int, state: int) -> None:
    if sums is not None:
        for member in range(sums.starts[variable], sums.starts[variable + 1]):
            retally(sums, now.values, sums.places[sums.members[member]], now.states[variable], state)


@inline
def assign(terms: Terms, now: Configuration, variable: int, state: int) -> None:
    """Change one variable, and no other."""
    jump = state - now.states[variable]
    for at in cliques_at(terms.incident, variable):
        now.codes[terms.incident.cliques[at]] += jump * np.int64(terms.incident.strides[at])
    _retally_all(terms.sums, now, variable, state)
    now.states[variable] = state


@inline
def _effect_on_sums(
    sums: FlatSums | None, now: Configuration, variable: int, state: int
) -> tuple[float, int]:
    rise = 0.0
    violations = 0
    if sums is not None:
        for member in range(sums.starts[variable], sums.starts[variable + 1]):
            place = sums.places[sums.members[member]]
            own_rise, own_violations = effect_on_clique(sums, now.values, place, now.states[variable], state)
            rise += own_rise
            violations += own_violations
    return rise, violations


@inline
def effect(terms: Terms, now: Configuration, variable: int, state: int) -> tuple[float, int]:
    """What `assign` would add to the energy, and to the number of violated constraints.

    A violated constraint counts for its least cost, so the first number is finite.
    """
    cliques = terms.cliques
    current = now.states[variable]
    own = cliques.offsets[variable]
    rise, violations = difference(now.unary[own + current], now.unary[own + state], 0.0)
    for at in cliques_at(terms.incident, variable):
        clique = terms.incident.cliques[at]
        code = now.codes[clique]
        moved = code + (state - current) * np.int64(terms.incident.strides[at])
        before = cliques.weights[clique] * cliques.costs[np.uint64(code)]
        after = cliques.weights[clique] * cliques.costs[np.uint64(moved)]
        own_rise, own_violations = difference(before, after, terms.low[clique])
        rise += own_rise
        violations += own_violations
    own_rise, own_violations = _effect_on_sums(terms.sums, now, variable, state)
    return rise + own_rise, violations + own_violations


@loop
def _assign_and_follow(
    terms: Terms, derived: Derived, now: Configuration, variable: int, state: int
) -> float:
    """Change a variable and all that derive from it. Returns the rise in energy, from an allowed start."""
    costs = terms.cliques.costs
    rise, violations = effect(terms, now, variable, state)
    assign(terms, now, variable, state)
    derived.queue[0] = variable
    head = 0
    waiting = 1
    while waiting:
        changed = derived.queue[head]
        derived.queued[changed] = False
        head = head + 1 if head + 1 < len(derived.queue) else 0
        waiting -= 1
        for at in cliques_at(terms.incident, changed):
            clique = terms.incident.cliques[at]
            output = np.int64(derived.defines[clique])
            if output < 0 or costs[now.codes[clique]] == 0:
                continue
            # The definition is broken. Its last axis is the output, whose right value is the one of cost 0.
            row = now.codes[clique] - now.states[output]
            value = 0
            while value + 1 < terms.cliques.cardinalities[output] and costs[row + value] != 0:
                value += 1
            own_rise, own_violations = effect(terms, now, output, value)
            rise += own_rise
            violations += own_violations
            assign(terms, now, output, value)
            if derived.feeds[output] and not derived.queued[output]:
                derived.queued[output] = True
                derived.queue[(head + waiting) % len(derived.queue)] = output
                waiting += 1
    return np.inf if violations > 0 else rise


@inline
def change(terms: Terms, derived: Derived | None, now: Configuration, variable: int, state: int) -> None:
    """Change a variable. Any that are derived from it follow."""
    if derived is not None:  # noqa: SIM102 - numba drops only a test that stands alone
        if derived.feeds[variable]:
            _assign_and_follow(terms, derived, now, np.int64(variable), np.int64(state))
            return
    assign(terms, now, variable, state)


@inline
def _table_costs(terms: Terms, now: Configuration, variable: int, costs: np.ndarray) -> None:
    cliques = terms.cliques
    incident = terms.incident
    current = np.int64(now.states[variable])
    own = np.uint64(cliques.offsets[variable])
    if len(costs) == 2:  # the same sums as below, kept in registers
        off = now.unary[own]
        on = now.unary[own + np.uint64(1)]
        for at in cliques_at(incident, variable):
            clique = incident.cliques[at]
            stride = np.int64(incident.strides[at])
            row = now.codes[clique] - current * stride
            off += cliques.weights[clique] * cliques.costs[np.uint64(row)]
            on += cliques.weights[clique] * cliques.costs[np.uint64(row + stride)]
        costs[0] = off
        costs[1] = on
        return
    for state in range(len(costs)):
        costs[state] = now.unary[own + np.uint64(state)]
    for at in cliques_at(incident, variable):
        clique = incident.cliques[at]
        stride = np.int64(incident.strides[at])
        row = now.codes[clique] - current * stride
        weight = cliques.weights[clique]
        for state in range(len(costs)):
            costs[state] += weight * cliques.costs[np.uint64(row + state * stride)]


@inline
def _add_sum_costs(sums: FlatSums | None, now: Configuration, variable: int, costs: np.ndarray) -> None:
    if sums is not None:
        for state in range(len(costs)):
            if state != now.states[variable] and costs[state] < np.inf:
                rise, violations = _effect_on_sums(sums, now, variable, state)
                costs[state] += np.inf if violations else rise


@inline
def _mend_definitions(
    terms: Terms, derived: Derived | None, now: Configuration, variable: int, costs: np.ndarray
) -> None:
    """A state that breaks a definition is not forbidden, as the derived variable would follow. Try it."""
    if derived is None:
        return
    if not derived.feeds[variable]:
        return
    current = np.int64(now.states[variable])
    for state in range(len(costs)):
        if costs[state] == np.inf and now.unary[terms.cliques.offsets[variable] + state] < np.inf:
            costs[state] = costs[current] + _assign_and_follow(terms, derived, now, np.int64(variable), state)
            _assign_and_follow(terms, derived, now, np.int64(variable), current)


@inline
def conditional(
    terms: Terms, derived: Derived | None, now: Configuration, variable: int, costs: np.ndarray
) -> None:
    """Fill `costs` (K,) with the energy at each of a variable's K states, less a constant."""
    _table_costs(terms, now, variable, costs)
    _add_sum_costs(terms.sums, now, variable, costs)
    _mend_definitions(terms, derived, now, variable, costs)


@loop
def conditionals(
    terms: Terms, derived: Derived | None, now: Configuration, variables: np.ndarray, costs: np.ndarray
) -> None:
    """The `conditional` of each of n variables, in the rows of `costs` (n, most states)."""
    for row in range(len(variables)):
        variable = variables[row]
        conditional(terms, derived, now, variable, costs[row, : terms.cliques.cardinalities[variable]])


@loop
def change_one(terms: Terms, derived: Derived | None, now: Configuration, variable: int, state: int) -> None:
    """`change`, for Python to call."""
    change(terms, derived, now, variable, state)
