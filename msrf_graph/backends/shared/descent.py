"""Iterated conditional modes (Besag, 1986): give each variable its best state, until none changes.

Hard constraints can block every single change. There it also takes the ejection chains that lower the energy.
"""

import numpy as np

from msrf_graph.backends.shared import ejection
from msrf_graph.backends.shared.arrays import first_least
from msrf_graph.backends.shared.conditionals import Conditionals, for_conditionals, slow_variables
from msrf_graph.backends.shared.conditionals.updates import Configuration, Derived, Terms, change, conditional
from msrf_graph.backends.shared.scale import typical_cost
from msrf_graph.kernels import checkpoint, loop
from msrf_graph.model.field import Field

_MOST_SWEEPS = 100  # most descents end within ten
_MOST_ROUNDS = 8  # of ejection chains, which on a large model never cease to find a little
_ATTEMPTS = 512  # in one call, and so the fewest in a round: enough to try a small model's every short walk


def descend(field: Field, states: np.ndarray) -> np.ndarray:
    """From allowed states (V,), others of no higher energy that no single change improves."""
    model = for_conditionals(field)
    own = np.array(states, np.int32) if model is field else model.completed(states)
    conditionals = Conditionals(model, own)
    _take_modes(conditionals)
    _take_ejection_chains(conditionals)
    return own[: len(field.cardinalities)]


def _take_ejection_chains(conditionals: Conditionals) -> None:
    """Rounds of ejection chains that lower the energy, each followed by single changes."""
    field = conditionals.field
    movable = ejection.movable(field)
    if not len(movable):
        return
    walks = ejection.walks_among(field, movable, np.zeros(len(field.unary), bool))
    beta = 1 / typical_cost(field)
    calls = 1 + len(movable) // _ATTEMPTS  # in a round
    for first in range(0, _MOST_ROUNDS * calls, calls):
        accepted = 0
        for position in range(first, first + calls):
            checkpoint()
            accepted += ejection.attempt(
                conditionals.terms, conditionals.now, walks, _ATTEMPTS, beta, True, position
            )
        if not accepted:
            return
        _take_modes(conditionals)


def _take_modes(conditionals: Conditionals) -> None:
    """Sweep until no variable changes. Those of opaque families are slow, since Python asks their costs."""
    field = conditionals.field
    is_slow = slow_variables(field)[: field.declared]
    compiled = np.flatnonzero(~is_slow).astype(np.uint32)
    slow = np.flatnonzero(is_slow).tolist()
    scratch = np.empty(field.cardinalities.max(initial=0))
    for _ in range(_MOST_SWEEPS):
        checkpoint()
        changes = _sweep(conditionals.terms, conditionals.derived, conditionals.now, compiled, scratch)
        for variable in slow:
            costs = conditionals.of(np.array([variable]))[0]
            if costs.min() < costs[conditionals.states[variable]]:
                conditionals.change(variable, costs.argmin())
                changes += 1
        if not changes:
            return


@loop
def _sweep(
    terms: Terms, derived: Derived | None, now: Configuration, variables: np.ndarray, scratch: np.ndarray
) -> int:
    """Give each variable its best state, and return how many changed."""
    changes = 0
    for variable in variables:
        costs = scratch[: terms.cliques.cardinalities[variable]]
        conditional(terms, derived, now, variable, costs)
        best = first_least(costs, len(costs), np.int64(now.states[variable]))
        if best != now.states[variable]:
            change(terms, derived, now, variable, best)
            changes += 1
    return changes
