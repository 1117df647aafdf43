"""What rows of evidence say about one variable, as far as can be told from its surroundings.

Walk from the variable x through cliques, and stop at what is observed. By the Markov property, the
observations that the walk meets are all that matter, so rows that agree on them have one answer:

    p(x | row) is proportional to the sum over h of exp(-the costs that the walk met)

where h are the other unobserved variables that it met. If x's Markov blanket is observed there are none, and
if they are few the sum is taken term by term.

This holds only for a possible row. So each is completed greedily to a configuration that the model allows.
If its observations break a clique by themselves it is impossible. If the completion fails, inference decides.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.shared.arrays import incidence
from msrf_graph.kernels import in_parallel, inline, loop
from msrf_graph.model.cliques import Cliques, entry_of
from msrf_graph.model.field import Field
from msrf_graph.model.network import is_network, network_of
from msrf_graph.model.nodes import UNOBSERVED
from msrf_graph.model.observations import Observations

# What becomes of a row.
IMPOSSIBLE = 0  # its observations break a constraint
ANSWERED = 1  # its sum has been taken
POSSIBLE = 2  # the model allows it, but its sum has too many terms
UNDECIDED = 3  # the greedy completion failed

_MOST_LOOKUPS = 4096  # table entries in one row's sum: about what the junction tree takes on a small model
_STATES_AT_ONCE = 1 << 18  # rows times variables, for one thread: a few milliseconds


class Screened(NamedTuple):
    """R rows, after a first look."""

    probabilities: np.ndarray  # (R, K): those of the variable's states. NaN if impossible, or left
    is_left: np.ndarray  # (R,): whether the row is left for inference to answer
    relevant: np.ndarray  # (R, C): which of a row's observations its answer depends on


class _Model(NamedTuple):
    cliques: Cliques
    unary: np.ndarray
    starts: np.ndarray  # variable v is in the cliques cliques_at[starts[v]:starts[v + 1]]
    cliques_at: np.ndarray
    is_hard: np.ndarray  # (cliques,): whether it forbids anything
    order: np.ndarray  # (V,): the order in which variables are completed. Empty if the model forbids nothing
    most_lookups: int


class _Walk(NamedTuple):
    """Scratch arrays for what one walk meets."""

    hidden: np.ndarray  # (V,): the unobserved variables, from the target on
    cliques: np.ndarray  # (cliques,)
    is_listed: np.ndarray  # (cliques,): whether it is among those. All False between walks


def screened(field: Field, rows: Observations, target: int) -> Screened:
    """Answer the rows that need no inference. The field has only tables, and no row observes the `target`."""
    count = len(field.cardinalities)
    is_hard = field.ranges().hard.copy()
    if not is_hard.any() and field.unary.max() < np.inf:
        order = np.arange(0)
    elif is_network(field, evidence=True):  # a variable always has a state that its parents allow
        order = network_of(field, evidence=True).order.astype(np.int64)
    else:
        order = np.arange(count)
    incident = incidence(field)
    model = _Model(
        field.cliques, field.unary, incident.starts, incident.cliques, is_hard, order, _MOST_LOOKUPS
    )
    outcomes = np.empty(len(rows), np.int8)
    costs = np.full((len(rows), field.cardinalities[target]), np.inf)  # -ln of the sum, for each state
    relevant = np.empty(rows.states.shape, bool)
    size = max(_STATES_AT_ONCE // count, 1)

    def screen(first: int) -> None:
        part = slice(first, first + size)
        states = np.full((len(rows[part]), count), UNOBSERVED, np.int32)
        states[:, rows.variables] = rows.states[part]
        met = np.zeros(states.shape, bool)
        walk = _Walk(np.empty(count, np.int32), np.empty(len(is_hard), np.int64), np.zeros_like(is_hard))
        _screen(model, target, states, met, walk, outcomes[part], costs[part])
        relevant[part] = met[:, rows.variables]

    in_parallel(screen, range(0, len(rows), size))
    relevant[outcomes == UNDECIDED] = True
    with np.errstate(invalid="ignore"):  # a row that was not summed becomes NaN
        weights = np.exp(costs.min(axis=1, keepdims=True) - costs)
    is_left = (outcomes == POSSIBLE) | (outcomes == UNDECIDED)
    return Screened(weights / weights.sum(axis=1, keepdims=True), is_left, relevant)


@loop
def _screen(
    model: _Model,
    target: int,
    states: np.ndarray,
    met: np.ndarray,
    walk: _Walk,
    outcomes: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Fill `met` (R, V), `outcomes` (R,) and `costs` (R, K). The rows of `states` (R, V) are overwritten."""
    for row in range(len(states)):
        hidden_count, clique_count = _walk(model, target, states[row], met[row], walk)
        outcomes[row] = _complete(model, states[row]) if len(model.order) else POSSIBLE
        hidden = walk.hidden[:hidden_count]
        lookups = float(clique_count + hidden_count)
        for variable in hidden:
            lookups *= model.cliques.cardinalities[variable]
        if outcomes[row] == POSSIBLE and (hidden_count == 1 or lookups <= model.most_lookups):
            outcomes[row] = ANSWERED
            _sum_out(model, hidden, walk.cliques[:clique_count], states[row], costs[row])


@inline
def _walk(model: _Model, target: int, states: np.ndarray, met: np.ndarray, walk: _Walk) -> tuple[int, int]:
    """Mark the variables that a walk from the target meets. Count the hidden ones, and the cliques."""
    cliques = model.cliques
    met[target] = True
    walk.hidden[0] = target
    hidden_count = 1
    clique_count = 0
    done = 0
    while done < hidden_count:  # breadth first
        variable = walk.hidden[done]
        done += 1
        for clique in model.cliques_at[model.starts[variable] : model.starts[variable + 1]]:
            if walk.is_listed[clique]:
                continue
            walk.is_listed[clique] = True
            walk.cliques[clique_count] = clique
            clique_count += 1
            for other in cliques.variables[cliques.starts[clique] : cliques.starts[clique + 1]]:
                if not met[other] and states[other] == UNOBSERVED:
                    walk.hidden[hidden_count] = other
                    hidden_count += 1
                met[other] = True
    for clique in walk.cliques[:clique_count]:
        walk.is_listed[clique] = False
    return hidden_count, clique_count


@inline
def _complete(model: _Model, states: np.ndarray) -> int:
    """Give each unobserved variable the first state that is allowed beside those set so far."""
    offsets = model.cliques.offsets
    for variable in range(len(states)):
        if states[variable] != UNOBSERVED and model.unary[offsets[variable] + states[variable]] == np.inf:
            return IMPOSSIBLE
    for clique in range(len(model.is_hard)):
        if _forbids(model, clique, states):
            return IMPOSSIBLE
    for variable in model.order:
        if states[variable] == UNOBSERVED:
            states[variable] = 0
            while not _is_allowed(model, variable, states):
                states[variable] += 1
                if states[variable] == model.cliques.cardinalities[variable]:
                    return UNDECIDED
    return POSSIBLE


@inline
def _is_allowed(model: _Model, variable: int, states: np.ndarray) -> bool:
    for clique in model.cliques_at[model.starts[variable] : model.starts[variable + 1]]:
        if _forbids(model, clique, states):
            return False
    return model.unary[model.cliques.offsets[variable] + states[variable]] < np.inf


@inline
def _forbids(model: _Model, clique: int, states: np.ndarray) -> bool:
    """Whether all of the clique's variables have states, and it forbids those."""
    cliques = model.cliques
    if not model.is_hard[clique]:
        return False
    for variable in cliques.variables[cliques.starts[clique] : cliques.starts[clique + 1]]:
        if states[variable] == UNOBSERVED:
            return False
    return cliques.costs[entry_of(cliques, clique, states)] == np.inf


@inline
def _sum_out(
    model: _Model, hidden: np.ndarray, cliques_met: np.ndarray, states: np.ndarray, costs: np.ndarray
) -> None:
    """Add the weight of each configuration of the `hidden` variables to that of the first one's state."""
    cliques = model.cliques
    for variable in hidden:
        states[variable] = 0
    while True:
        energy = 0.0
        for variable in hidden:
            energy += model.unary[cliques.offsets[variable] + states[variable]]
        for clique in cliques_met:
            energy += cliques.weights[clique] * cliques.costs[entry_of(cliques, clique, states)]
        if energy < np.inf:
            costs[states[hidden[0]]] = -np.logaddexp(-costs[states[hidden[0]]], -energy)
        for variable in hidden:  # on to the next configuration, as an odometer turns
            states[variable] += 1
            if states[variable] < cliques.cardinalities[variable]:
                break
            states[variable] = 0
        else:
            return
