"""Exact marginal MAP: by a constrained order of elimination, or by a sum for each case of the query."""

import itertools
import math
from typing import NamedTuple

import attrs
import numpy as np

from msrf_graph.backends.auto.exact import Limits
from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.junction_tree.conditioning import cases
from msrf_graph.backends.junction_tree.draft import Schedule
from msrf_graph.backends.junction_tree.order import Order, OrderSearch, concatenated
from msrf_graph.backends.junction_tree.tree import estimate
from msrf_graph.backends.marginal_map.elimination import (
    cost_of,
    eliminated,
    entries_after,
    schedule_of,
    scopes_after,
)
from msrf_graph.backends.shared.arrays import cheapest
from msrf_graph.backends.shared.backend import Solution
from msrf_graph.backends.shared.feasibility import prune
from msrf_graph.errors import ImpossibleEvidence, TooLarge
from msrf_graph.kernels import checkpoint
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field
from msrf_graph.model.memory import remembered_by_scopes

_QUICK_WORK = 1e7  # table entries that are sooner visited than constraints are propagated
_FEW_VARIABLES = 128  # up to which one order is tried before any pruning,
_GLANCE_WORK = 1e5  # and the most table entries for that, which take as long as pruning does
_CASE_WORK = 2e5  # the Python around one sum
_WITHIN_REACH = 1000  # times the work allowed. A better order may be found for one that takes no more


class Plan(NamedTuple):
    """A constrained order, for a `field` in which no family has a summed variable."""

    field: Field
    summing: Order
    tables: float  # the entries of the messages that the sums leave
    schedule: Schedule | None  # of all variables, if that is affordable too

    def solution(self) -> Solution:
        assert self.schedule is not None
        return _solution(*eliminated(self.field, self.schedule))


def at_a_glance(field: Field, query: np.ndarray, limits: Limits) -> Solution | None:
    """For a small model and a few query variables, where pruning and planning would take most of the time."""
    if field.structured or len(query) > _FEW_VARIABLES:
        return None
    free = field.allowed() > 1
    schedule = _first_schedule(field, (free & ~query).tobytes(), (free & query).tobytes())
    if schedule is None or not schedule.estimate.fits(limits.memory, limits.work):
        return None
    return _solution(*eliminated(field, schedule))


@remembered_by_scopes
def _first_schedule(field: Field, summed_bytes: bytes, maximised_bytes: bytes) -> Schedule | None:
    """Min-fill for the sums, and then one table on the whole query."""
    maximised = _mask(maximised_bytes)
    variables = np.flatnonzero(maximised).tolist()
    entries = math.prod(field.cardinalities[variables].tolist())
    if entries > _GLANCE_WORK:
        return None
    summing = OrderSearch(field.cliques, _mask(summed_bytes), maximised, field.shown, _GLANCE_WORK).best
    if not summing.complete:
        return None
    later = [variables[at + 1 :] for at in range(len(variables))]  # each one's separator
    starts = np.array([0, *itertools.accumulate(map(len, later))])
    separators = np.array([*itertools.chain(*later)], np.int32)
    maximising = Order(np.array(variables, np.int32), starts, separators, 2.0 * entries, True)
    return schedule_of(field.cliques, summing, maximising)


def _mask(key: bytes) -> np.ndarray:
    return np.frombuffer(key, bool).copy()  # writable, as the kernels were compiled for


def plan_of(field: Field, query: np.ndarray, limits: Limits) -> Plan | None:
    """The plan for ways 1 and 2, or None if the sums alone would pass the limits."""
    if field.structured:
        settled = (query | (field.allowed() == 1))[: field.declared]
        try:
            field = field.expanded(_Within(settled.tobytes()))
        except TooLarge:
            return None
    plan = _plan(field, query, limits)
    if plan is None or plan.schedule is None or plan.schedule.estimate.work > _QUICK_WORK:
        pruned = prune(field)  # hard constraints may fix variables
        if pruned is not field:
            return _plan(pruned, query, limits)
    return plan


@attrs.frozen
class _Within:
    """Whether a family has only `variables`, the bytes of a mask. Equal ones share a field's expansion."""

    variables: bytes

    def __call__(self, family: Family) -> bool:
        within = np.frombuffer(self.variables, bool)
        return bool(family.variables.max() < len(within) and within[family.variables].all())


def _plan(field: Field, query: np.ndarray, limits: Limits) -> Plan | None:
    free = field.allowed() > 1
    settled = ~free
    settled[: field.shown] |= query[: field.shown]
    for derivation in field.derivations:  # a function of the query has one term in its sum
        settled[derivation.outputs] |= settled[derivation.inputs].all(axis=1)
    orders = _orders(field, (~settled).tobytes(), (free & settled).tobytes(), limits.memory, limits.work)
    return None if orders is None else Plan(field, *orders)


@remembered_by_scopes
def _orders(
    field: Field, summed_bytes: bytes, maximised_bytes: bytes, memory: float, work: float
) -> tuple[Order, float, Schedule | None] | None:
    """The fields of a `Plan` after its first. The variables come as the bytes of masks, to be remembered."""
    cliques = field.cliques
    summed = _mask(summed_bytes)
    maximised = _mask(maximised_bytes)

    def order_of(search: OrderSearch) -> Order:
        return search.finished(most_annealing=0) if search.best.complete else search.best

    reach = _WITHIN_REACH * min(work, memory) + _QUICK_WORK
    summing = order_of(OrderSearch(cliques, summed, maximised, field.shown, reach))
    if not cost_of(cliques, summing).fits(memory, work):
        return None
    tables = entries_after(cliques, summing)
    if field.structured:
        return summing, tables, None
    scopes = scopes_after(cliques, summing)
    maximising = order_of(OrderSearch(scopes, maximised, np.zeros_like(summed), field.shown, reach))
    if not cost_of(cliques, concatenated(summing, maximising)).fits(memory, work):
        return summing, tables, None
    return summing, tables, schedule_of(cliques, summing, maximising)


def by_cases(
    field: Field, query: np.ndarray, limits: Limits, most: int, rng: np.random.Generator
) -> Solution | None:
    """The junction tree's ln Z for every q, if there are at `most` so many. It keeps families whole."""
    allowed = field.allowed()
    variables = np.flatnonzero(query & (allowed > 1))
    count = math.prod(allowed[variables[:most]].tolist())
    if count > most or count * _CASE_WORK > limits.work:
        return None
    best = None
    heaviest = -math.inf
    for case in cases(field, tuple(variables.tolist())):
        checkpoint()
        try:
            cost = estimate(case, limits.memory, "log_partition")  # constraints can make cases differ
            if not cost.fits(limits.memory, limits.work / count):
                return None
            log_z = JunctionTree(limits.memory).log_partition(case, rng).log_z
        except ImpossibleEvidence:
            continue
        if log_z is not None and log_z > heaviest:
            best = case
            heaviest = log_z
    if best is None:
        raise ImpossibleEvidence
    return _solution(cheapest(best.offsets, best.unary), -heaviest)


def _solution(states: np.ndarray, energy: float) -> Solution:
    return Solution(states, exact=True, log_z=-energy, log_z_error=0.0, backend=JunctionTree.name)
