"""The cliques of `Family.sums` in lanes. A pack's `values` (T * LANES,) hold each total in each replica.

A total that is forbidden violates by more the further it is from those allowed. So the penalty leads a
replica towards "exactly 20 of 200", which it would never find by chance.
"""

import numpy as np

from msrf_graph.backends.shared.conditionals.sums import FlatSums
from msrf_graph.backends.tempering.costs import allowed_part, look_up, violation
from msrf_graph.backends.tempering.vectors import LANES, Vector, full, load_states, maximum, where_less
from msrf_graph.kernels import inline, loop
from msrf_graph.simd import load, minimum, store


@loop
def tally(sums: FlatSums, cardinalities: np.ndarray, states: np.ndarray, values: np.ndarray) -> None:
    """Find the totals of a pack."""
    if len(sums.totals):
        for at in range(len(sums.totals) * LANES):
            values[at] = 0
        for variable in range(len(cardinalities)):
            add_terms(sums, variable, cardinalities[variable], states, values, 1.0)


@loop
def add_terms(
    sums: FlatSums, variable: int, count: int, states: np.ndarray, values: np.ndarray, sign: float
) -> None:
    """Put the terms of a variable of `count` states on its totals or, with a `sign` of -1, take them off."""
    current = load_states(states, variable * LANES)
    for member in range(sums.starts[variable], sums.starts[variable + 1]):
        place = sums.places[sums.members[member]]
        for state in range(count):
            at = (place.first_total + sums.slots[place.first_term + state]) * LANES
            term = full(sign * sums.terms[place.first_term + state])
            difference = current - full(state)  # its square is below 1/2 in the lanes that have this state
            added = where_less(difference * difference, full(0.5), term, full(0))
            store(values, at, load(values, at) + added)


@inline
def cost_of(sums: FlatSums, index: int, value: Vector) -> tuple[Vector, Vector]:
    """The allowed cost of a total that has this value, and its violation."""
    total = sums.totals[index]
    entry = look_up(sums.costs, total.table, minimum(value, full(total.last)), total.last)
    outside = maximum(full(total.floor) - value, value - full(total.ceiling))
    return allowed_part(entry), violation(entry) + maximum(outside, full(0))


@loop
def add_costs(
    sums: FlatSums,
    variable: int,
    count: int,
    values: np.ndarray,
    betas: np.ndarray,
    penalties: np.ndarray,
    costs: np.ndarray,
    violations: np.ndarray,
) -> None:
    """Add to `costs` (count * LANES,) what each state would cost in the totals, from which its terms are off.

    `violations` is scratch of that size. They count from their least, so that the penalty rounds nothing.
    """
    fewest = full(np.inf)
    for state in range(count):
        rise = full(0)
        violated = full(0)
        for member in range(sums.starts[variable], sums.starts[variable + 1]):
            place = sums.places[sums.members[member]]
            index = place.first_total + sums.slots[place.first_term + state]
            value = load(values, index * LANES)
            with_term = value + full(sums.terms[place.first_term + state])
            cost_before, violation_before = cost_of(sums, index, value)
            cost_after, violation_after = cost_of(sums, index, with_term)
            rise = rise + (cost_after - cost_before)
            violated = violated + (violation_after - violation_before)
        cost = load(costs, state * LANES) + rise * load(betas, 0)
        store(costs, state * LANES, cost)
        store(violations, state * LANES, violated)
        fewest = minimum(fewest, where_less(cost, full(np.inf), violated, fewest))
    for at in range(0, count * LANES, LANES):
        excess = maximum(load(violations, at) - fewest, full(0))
        store(costs, at, load(costs, at) + excess * load(penalties, 0))
