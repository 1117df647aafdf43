"""The cliques of every family that offers `sums`, end to end, and what one change does to one of them.

Such a clique has some running *totals*, one for each of its *slots*. Each variable adds a *term* to one of
them, both chosen by its state. The cost is a table's entry for each total, or a compiled function of them
all, the clique's *link*. A *place* is one axis of one clique.
"""

from typing import Any, NamedTuple

import numpy as np

from msrf_graph.backends.shared.feasibility.network import record
from msrf_graph.kernels import inline
from msrf_graph.kernels.callbacks import address_of, call
from msrf_graph.model.family import Family, Sums
from msrf_graph.model.field import Field
from msrf_graph.model.grouping import group
from msrf_graph.model.memory import remembered

_UNBOUNDED = 1 << 62  # the ceiling of a total that may be as high as it likes

# `first_total` is its clique's, and `first_term` is where its state 0 is in `slots` and `terms`.
PLACE = record("variable", "first_total", "first_term")

TOTAL = np.dtype(
    [
        ("start", np.int64),  # its clique has the places start:stop
        ("stop", np.int64),
        ("slots", np.int64),  # how many totals its clique has
        ("link", np.int64),  # the address of its clique's link, or 0
        ("table", np.int64),  # where its costs start
        ("last", np.int64),  # the last value that has a cost of its own
        ("floor", np.int64),  # the least and the largest value that is allowed
        ("ceiling", np.int64),
        ("low", np.float64),  # its least cost
        ("hard", np.bool_),  # whether it may forbid anything, as a link may
    ],
    align=True,
)


class FlatSums(NamedTuple):
    """Variable v has the places members[starts[v]:starts[v + 1]]."""

    starts: np.ndarray
    members: np.ndarray
    places: np.ndarray  # PLACE records
    totals: np.ndarray  # TOTAL records
    slots: np.ndarray  # int32, for each state of each place: its total, counted from the clique's first
    terms: np.ndarray  # and what it adds to that
    costs: np.ndarray  # the totals' tables


@remembered
def flat_sums(field: Field) -> FlatSums | None:
    """None if no family offers sums, so that kernels are compiled without them."""
    families = [family for family in field.structured if family.offers("sums")]
    if not families:
        return None
    offered = [family.sums() for family in families]
    places = [_places(family, sums) for family, sums in zip(families, offered)]
    totals = [_totals(sums) for sums in offered]

    # Move each family's indices past those of the families before it.
    before = np.zeros(4, np.int64)
    for own_places, own_totals, sums in zip(places, totals, offered):
        first_place, first_total, first_term, first_cost = before
        own_places["first_total"] += first_total
        own_places["first_term"] += first_term
        own_totals["start"] += first_place
        own_totals["stop"] += first_place
        own_totals["table"] += first_cost
        before += len(own_places), len(own_totals), sums.terms.size, sums.costs.size

    all_places = np.concatenate(places, dtype=PLACE)
    starts, members = group(all_places["variable"].astype(np.int32), len(field.cardinalities))
    return FlatSums(
        starts,
        members,
        all_places,
        np.concatenate(totals, dtype=TOTAL),
        _end_to_end([sums.slots for sums in offered], np.int32),
        _end_to_end([sums.terms for sums in offered], np.float64),
        _end_to_end([sums.costs for sums in offered], np.float64),
    )


def _end_to_end(arrays: list[np.ndarray], dtype: type) -> np.ndarray:
    return np.concatenate([array.astype(dtype, order="C").ravel() for array in arrays])


def _places(family: Family, sums: Sums) -> np.ndarray:
    count, arity, states = sums.terms.shape
    places = np.empty(count * arity, PLACE)
    places["variable"] = family.variables.ravel()
    places["first_total"] = np.arange(count).repeat(arity) * sums.costs.shape[1]
    places["first_term"] = np.arange(len(places)) * states
    return places


def _totals(sums: Sums) -> np.ndarray:
    count, slots, length = sums.costs.shape
    arity = sums.terms.shape[1]
    totals = np.zeros(count * slots, TOTAL)
    totals["start"] = np.arange(count).repeat(slots) * arity
    totals["stop"] = totals["start"] + arity
    totals["slots"] = slots
    totals["table"] = np.arange(len(totals)) * length
    if sums.link is not None:
        totals["link"] = address_of(sums.link)
        totals["hard"] = True
        return totals
    costs = sums.costs.reshape(-1, length)
    allowed = costs < np.inf
    totals["last"] = length - 1
    totals["floor"] = allowed.argmax(axis=1)
    totals["ceiling"] = np.where(allowed[:, -1], _UNBOUNDED, length - 1 - allowed[:, ::-1].argmax(axis=1))
    totals["low"] = costs.min(axis=1)
    totals["hard"] = ~allowed.all(axis=1)
    return totals


def values_at(sums: FlatSums | None, states: np.ndarray) -> np.ndarray:
    """The value of each total, at these states."""
    if sums is None:
        return np.empty(0)
    chosen = sums.places["first_term"] + states[sums.places["variable"]]
    return np.bincount(sums.places["first_total"] + sums.slots[chosen], sums.terms[chosen], len(sums.totals))


@inline
def difference(before: float, after: float, stand_in: float) -> tuple[float, int]:
    """The rise of a cost, with `stand_in` for `inf`, and the rise in the number of violated constraints."""
    violations = 0
    if before == np.inf:
        before = stand_in
        violations -= 1
    if after == np.inf:
        after = stand_in
        violations += 1
    return after - before, violations


@inline
def cost_of(sums: FlatSums, values: np.ndarray, index: int) -> float:
    """The cost of a total. A clique with a link has its whole cost at its first total."""
    total = sums.totals[index]
    if total.link:
        return call(total.link, values[index:], sums.costs[total.table :])
    return sums.costs[total.table + min(np.int64(values[index]), total.last)]


@inline
def retally(sums: FlatSums, values: np.ndarray, place: Any, old: int, new: int) -> None:
    """Take one state's term off its total, and add another's to its own."""
    values[place.first_total + sums.slots[place.first_term + old]] -= sums.terms[place.first_term + old]
    values[place.first_total + sums.slots[place.first_term + new]] += sums.terms[place.first_term + new]


@inline
def _adding(sums: FlatSums, values: np.ndarray, index: int, amount: float) -> tuple[float, int]:
    total = sums.totals[index]
    before = sums.costs[total.table + min(np.int64(values[index]), total.last)]
    after = sums.costs[total.table + min(np.int64(values[index] + amount), total.last)]
    return difference(before, after, total.low)


@inline
def effect_on_clique(sums: FlatSums, values: np.ndarray, place: Any, old: int, new: int) -> tuple[float, int]:
    """The `difference` that a change of state at one place would make."""
    if sums.totals[place.first_total].link:
        before = cost_of(sums, values, place.first_total)
        retally(sums, values, place, old, new)
        after = cost_of(sums, values, place.first_total)
        retally(sums, values, place, new, old)
        return difference(before, after, 0.0)
    left = place.first_total + sums.slots[place.first_term + old]
    joined = place.first_total + sums.slots[place.first_term + new]
    taken = sums.terms[place.first_term + old]
    added = sums.terms[place.first_term + new]
    if left == joined:
        return _adding(sums, values, left, added - taken)
    rise, violations = _adding(sums, values, left, -taken)
    further_rise, further_violations = _adding(sums, values, joined, added)
    return rise + further_rise, violations + further_violations
