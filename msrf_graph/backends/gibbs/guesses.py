"""Ordered states, which a chain from a random start may never find.

Past a first-order transition, a disordered phase can outlast any run though it has next to no weight. Chains
that all start at random then agree, and are all wrong. So half of the chains start *cold*: they are quenched,
and take a guess instead if its energy is lower still. If the two kinds stay apart, R-hat shows it.
"""

from collections.abc import Iterator
from heapq import nsmallest

import numpy as np

from msrf_graph.backends.gibbs.state import Cold
from msrf_graph.backends.shared.arrays import cheapest
from msrf_graph.model.family import Costs
from msrf_graph.model.field import Field

_RIVAL = 5.0  # nats above the lowest energy, within which another mode may have a share of the weight
_MOST_LABELS = 256  # that are tried; each takes a pass over the cliques
_MOST_WORK = 1000  # for each of its variables, that a family may spend on finding its own best states


def cold_starts(field: Field, count: int) -> list[Cold]:
    """For so many chains. The first takes the best guess if that is lower than its own states.

    The next take its rivals even if they are a little higher, so that each mode with weight has a chain.
    """
    found = guesses(field, count)
    best = [Cold(guess) for guess in found[:1]]
    rivals = [Cold(guess, margin=_RIVAL) for guess in found[1:]]
    return best + rivals + [Cold()] * (count - len(found))


def guesses(field: Field, count: int) -> list[np.ndarray]:
    """Up to `count` allowed states (V,): the lowest of the candidates, and those that rival it."""
    scored = ((field.energy(field.derive(states)), states) for states in _candidates(field))
    best = nsmallest(count, scored, key=lambda pair: pair[0])
    return [states for energy, states in best if energy < np.inf and energy <= best[0][0] + _RIVAL]


def _candidates(field: Field) -> Iterator[np.ndarray]:
    """States (V,) that may have a low energy. A variable that a candidate leaves out takes its cheapest."""
    cheapest_states = cheapest(field.offsets, field.unary)
    has_evidence = field.unary.max(initial=0) == np.inf

    # All variables have the same label, as far as they can.
    labels = int(field.cardinalities[: field.declared].max(initial=0))
    for label in range(min(labels, _MOST_LABELS)):
        has_label = field.cardinalities > label
        if has_evidence:
            has_label[has_label] = field.unary[field.offsets[:-1][has_label] + label] < np.inf
        yield np.where(has_label, np.int32(label), cheapest_states)

    # A large clique has its best states, which may lie in a narrow well.
    for family in field.structured:
        if family.offers("least") and family.effort(True).work <= _MOST_WORK * family.variables.size:
            states = cheapest_states.copy()
            states[family.variables] = family.least(Costs(field.gather(field.unary, family.variables)))
            yield states
