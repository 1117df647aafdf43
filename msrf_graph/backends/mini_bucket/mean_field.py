"""Mean field: for any distribution q, -ln Z is at most its mean energy less its entropy.

Here q is a product, with flat `chances` for each variable. Each in turn gets the best, given the others:
q(x) is proportional to exp(-the mean cost of x). So a q that starts at an allowed assignment stays allowed.
"""

import numpy as np

from msrf_graph.backends.mini_bucket.elimination import SLICE, Steps
from msrf_graph.backends.mini_bucket.tables import Entries, add_average, room_for_entries
from msrf_graph.backends.shared.arrays import Incidence, incidence, table_sizes, to_weights
from msrf_graph.kernels import loop
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.field import Field

_LEAST_CHANCE = 1e-9  # smaller ones become 0, so that no product of them underflows beside an infinite cost
_SETTLED = 1e-3  # the mean change of a variable's chances in a sweep
_MOST_SWEEPS = 30  # in one call of `settle`
_CLIQUE_WORK = 50  # to average one clique, beside one for each entry,
_STATE_WORK = 4  # and so much for each state of the variable


def certain(field: Field, states: np.ndarray) -> np.ndarray:
    """The flat chances that are 1 at these states (V,), and 0 elsewhere."""
    chances = np.zeros(len(field.unary))
    chances[field.offsets[:-1] + states] = 1
    return chances


def entries_of_a_sweep(field: Field) -> float:
    """The table entries that a sweep reads, if every state has a chance."""
    return float(table_sizes(field) @ np.diff(field.cliques.starts))


def settle(field: Field, chances: np.ndarray, variables: np.ndarray, work: float) -> Steps:
    """Improve these variables' chances in place, by one sweep and as many more as begin within `work`."""
    is_kept = np.zeros(len(field.cardinalities), bool)
    scratch = np.empty((2, field.cardinalities.max(initial=0)))
    rooms = room_for_entries(field), room_for_entries(field)
    for _ in range(_MOST_SWEEPS):
        left = variables
        change = 0.0
        while len(left):
            done, changed, spent = _sweep(
                field.cliques, incidence(field), field.unary, chances, left, is_kept, scratch, *rooms
            )
            left = left[done:]
            change += changed
            work -= spent
            yield spent
        if work <= 0 or change <= _SETTLED * len(variables):
            return


@loop
def _sweep(
    cliques: Cliques,
    incident: Incidence,
    unary: np.ndarray,
    chances: np.ndarray,
    variables: np.ndarray,
    is_kept: np.ndarray,
    scratch: np.ndarray,
    kept: Entries,
    others: Entries,
) -> tuple[int, float, float]:
    """Update variables for a slice of work. Returns how many, the change in their chances, and the work."""
    costs = scratch[0]
    before = scratch[1]
    change = 0.0
    work = 0.0
    for done, variable in enumerate(variables):
        if work > SLICE:
            return done, change, work
        own = chances[cliques.offsets[variable] : cliques.offsets[variable + 1]]
        for state in range(len(own)):
            costs[state] = unary[cliques.offsets[variable] + state]
            before[state] = own[state]
            own[state] = 1.0  # so that every state is listed

        # Each state's mean cost, over the other variables' chances.
        is_kept[variable] = True
        for clique in incident.cliques[incident.starts[variable] : incident.starts[variable + 1]]:
            read = add_average(cliques, np.int64(clique), is_kept, chances, costs, kept, others)
            work += _CLIQUE_WORK + read + _STATE_WORK * len(own)
        is_kept[variable] = False

        to_weights(costs, len(own), 1.0)
        whole = 0.0
        for state in range(len(own)):
            own[state] = costs[state] if costs[state] > _LEAST_CHANCE else 0.0
            whole += own[state]
        for state in range(len(own)):
            own[state] /= whole
            change += abs(own[state] - before[state])
        work += _CLIQUE_WORK
    return len(variables), change, work
