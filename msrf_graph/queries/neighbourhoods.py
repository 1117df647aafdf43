"""Good assignments near a given one, where the exact k best are out of reach.

Each round holds most variables at the best assignment so far, leaves as many free as the junction tree can
take, and ranks their configurations exactly. The runners-up mostly differ from the best in a few variables
that are cheap to change, so the first round frees those. Later rounds choose partly at random, to find the
groups that must change together.
"""

from contextlib import suppress

import numpy as np

from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.junction_tree.order import OrderSearch
from msrf_graph.backends.junction_tree.ranking import ranked
from msrf_graph.backends.shared.conditionals import Conditionals, for_conditionals
from msrf_graph.errors import TooLarge
from msrf_graph.model.field import Field

_FEWEST_ROUNDS = 2
_MOST_ROUNDS = 12
_STRETCH_PERIOD = 3  # one round in so many frees a stretch of consecutive variables
_VARIABLES_IN_ALL = 1 << 21  # over all rounds. Each takes some microseconds to order and to rank
_ROUND_WORK = 2e8  # a tenth of a second or so, and too little for a long search of orders
_SHRINKING = 0.75  # of the free variables, when they prove too many
_MOST_FREE = 1 << 18


def best_around(
    field: Field, start: np.ndarray, k: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], bool]:
    """The k best states (V,) that it finds, distinct, allowed and in order. Also whether that is sure."""
    best = [start]
    if k == 1:
        return best, False
    gaps = _gaps(field, start)
    count = min(field.declared, _MOST_FREE)  # of free variables
    rounds = min(max(_VARIABLES_IN_ALL // len(start), _FEWEST_ROUNDS), _MOST_ROUNDS)
    for number in range(rounds):
        order = _by_promise(gaps, number, rng)
        while (found := _ranked_among(field, best[0], order[:count], k)) is None and count:
            count = int(_SHRINKING * count)
        distinct = {states.tobytes(): states for states in (*best, *(found or ()))}
        best = sorted(distinct.values(), key=field.energy)[:k]
        if count == field.declared:
            return best, True
    return best, False


def _gaps(field: Field, states: np.ndarray) -> np.ndarray:
    """For each declared variable, the least that changing it alone adds to the energy."""
    model = for_conditionals(field)
    variables = np.arange(field.declared)
    costs = Conditionals(model, model.completed(states)).of(variables)
    own = variables, states[: field.declared]
    costs -= costs[own][:, None]
    costs[own] = np.inf
    return np.maximum(costs.min(axis=1), 0)


def _by_promise(gaps: np.ndarray, number: int, rng: np.random.Generator) -> np.ndarray:
    """The variables, in the order in which a round would like them to be free."""
    noise = rng.exponential(size=len(gaps))  # it also breaks ties
    if number == 0:
        return np.lexsort((noise, gaps))
    order = np.lexsort((noise, gaps * noise))
    if number % _STRETCH_PERIOD == 1:  # consecutive variables are, as a rule, near each other in the model
        distances = np.abs(np.arange(len(gaps)) - order[0])
        return np.argsort(distances, kind="stable")
    return order


def _ranked_among(field: Field, states: np.ndarray, free: np.ndarray, k: int) -> list[np.ndarray] | None:
    """The k best that differ from `states` only in the `free` variables. None if those are too many."""
    is_free = np.zeros(len(states), bool)
    is_free[free] = True
    is_free[field.declared :] = True  # derived variables follow the others
    allowed = is_free.repeat(field.cardinalities)
    allowed[field.offsets[:-1] + states] = True
    near = field.with_unary(np.where(allowed, field.unary, np.inf))

    # A quick search for an elimination order shows whether the junction tree can take so many.
    is_free[field.declared :] = False
    is_free &= near.allowed() > 1
    order_found = OrderSearch(field.cliques, is_free, np.zeros_like(is_free), field.shown, _ROUND_WORK).best
    if order_found.complete and order_found.work <= _ROUND_WORK:
        with suppress(TooLarge):
            return [field.completed(row) for row in ranked(JunctionTree(), near, k, _ROUND_WORK)]
    return None
