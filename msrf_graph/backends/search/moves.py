"""The moves, each of which is the exact solution of a narrow model, and so never raises the energy."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree import kernels
from msrf_graph.backends.junction_tree.buckets import State
from msrf_graph.backends.junction_tree.draft import plain_tree
from msrf_graph.backends.junction_tree.graph import breadth_first, interaction_graph
from msrf_graph.backends.junction_tree.order import Order
from msrf_graph.backends.junction_tree.regions import region
from msrf_graph.backends.junction_tree.vectors import WIDTH
from msrf_graph.backends.junction_tree.walk import LARGE_BLOCK, ScratchSizes, scratch_sizes
from msrf_graph.backends.search.contraction import clusters_of, contracted
from msrf_graph.backends.shared.conditionals import slow_variables
from msrf_graph.backends.shared.descent import descend
from msrf_graph.backends.shared.feasibility import allowed_states
from msrf_graph.backends.shared.scale import typical_cost
from msrf_graph.errors import NoSolutionFound
from msrf_graph.model.field import Field

# The entries of a bucket.
_FEWEST_ENTRIES = 256  # these take about as long as its overhead
_CLUSTER_ENTRIES = 1024  # more make a child better, but no sooner than further children do

# Limits that keep a region to a fraction of a second.
_MOST_ENTRIES = 4e8
_MOST_VARIABLES = 120_000
_OVERLAP = 0.15  # of one part of a larger model with the next

_MENDING_EFFORT = 1e6  # of the search among hard constraints

# Two energies are alike if they are within the sum of these.
_NEGLIGIBLE = 1e-9  # typical costs
_ROUNDING = 1e-13  # of a long sum

# Work, in nanoseconds.
_CALL_WORK = 60_000  # Python's share of a pass over the model
_SCOPE_WORK = 15  # for each variable of each clique, in a pass over the model
_ORDERING_WORK = 80  # for each variable, and bit of a bucket
_BUCKET_WORK = 500
_ENTRY_WORK = 2
_PARENT_WORK = 6  # for each variable
_SLOW_WORK = 200_000  # a descent, for each variable of an opaque family
_EFFORT_WORK = 20  # for each unit of the effort of a search

# Work, in passes over the model.
_ENERGY_PASSES = 0.25  # to measure an energy
_SOLVING_PASSES = 0.5  # to lay out the buckets of a region
_MENDING_PASSES = 30  # to find allowed states,
_FAILING_PASSES = 400  # or to fail to

_ZEROS = np.zeros(LARGE_BLOCK + WIDTH)
_ZEROS.setflags(write=False)


class Found(NamedTuple):
    """An assignment (V,), and the work that it took."""

    states: np.ndarray
    energy: float
    work: float


class Moves:
    """Those on the tables of `field`, an expansion of `declared`. They fix the variables of its families."""

    def __init__(self, declared: Field, field: Field) -> None:
        self._declared = declared
        self._field = field
        self._free = field.allowed() > 1
        self._undecided = np.count_nonzero(self._free)  # with those of the families, which are not free
        for family in field.structured:
            self._free[family.variables] = False
        self._graph = interaction_graph(field.cliques, self._free)
        self._parts = self._parts_by_turns()
        self._sweeping = itertools.cycle([False, True])  # each rule finds regions that the other does not
        self._pair_entries = float(np.median(field.cardinalities)) ** 2 if self._undecided else 1.0
        self._slow = np.count_nonzero(slow_variables(field))
        self._negligible = _NEGLIGIBLE * typical_cost(field)
        self._energy_work = _ENERGY_PASSES * _pass_work(field)
        for family in field.structured:
            self._energy_work += _CALL_WORK + _SCOPE_WORK * family.variables.size

    def is_lower(self, energy: float, other: float) -> bool:
        """Whether it is so by more than rounding."""
        return energy + self._negligible + _ROUNDING * abs(energy) < other

    def measured(self, states: np.ndarray, work: float = 0.0) -> Found:
        """The states with their energy. `work` is what finding them took."""
        return Found(states, self._field.energy(states), work + self._energy_work)

    def mended(self, states: np.ndarray) -> Found:
        """Allowed states near to these, if they are soon found. Otherwise the energy is `inf`."""
        found = self.measured(states)
        if found.energy < np.inf:
            return found
        declared = self._declared  # its families may know better ways than their tables do
        preferences = declared.unary.copy()
        preferences[declared.offsets[: declared.declared] + states[: declared.declared]] = -np.inf
        pass_work = _pass_work(self._field)
        try:
            allowed = allowed_states(declared, preferences, _MENDING_EFFORT)
        except NoSolutionFound:
            return found._replace(work=_FAILING_PASSES * pass_work + _EFFORT_WORK * _MENDING_EFFORT)
        return self.measured(self._field.completed(allowed), _MENDING_PASSES * pass_work)

    def region(self, entries: float, rng: np.random.Generator) -> tuple[Order, float]:
        """A region whose buckets have up to so many `entries` in all, and the work of finding it.

        However few those are, each bucket may be large enough for a typical pair.
        """
        part = next(self._parts)
        count = max(int(np.count_nonzero(part)), 1)
        bucket_entries = max(entries / count, self._pair_entries, _FEWEST_ENTRIES)
        bucket_entries = min(bucket_entries, _MOST_ENTRIES / count)
        order = region(self._field.cliques, part, bucket_entries, rng, next(self._sweeping))
        return order, _finding_work(self._field, count, bucket_entries)

    def _parts_by_turns(self) -> Iterator[np.ndarray]:
        """The variables (V,) among which each next region lies: all, or the next layers of a huge model."""
        variables = np.flatnonzero(self._free)
        if len(variables) <= _MOST_VARIABLES:
            yield from itertools.repeat(self._free)  # for ever
        variables = variables[np.argsort(breadth_first(self._graph)[variables])]
        for first in itertools.count(0, int((1 - _OVERLAP) * _MOST_VARIABLES)):
            part = np.zeros_like(self._free)
            part[variables[np.arange(first, first + _MOST_VARIABLES) % len(variables)]] = True
            yield part

    def is_whole(self, order: Order) -> bool:
        """Whether the region has every variable with a choice, so that its solution is the model's."""
        return len(order.variables) == self._undecided

    def resolved(self, order: Order, start: Found) -> Found:
        """The assignment with the region at its best, given all other variables."""
        states = _solved(self._field, start.states, order)
        if self._slow:  # nothing else changes these
            states = descend(self._field, states)
        return self.measured(states, _solving_work(self._field, order) + _SLOW_WORK * self._slow)

    def recombined(self, parents: list[Found], rng: np.random.Generator) -> Found:
        """The best mixture of the parents that a region of each kind finds, starting from the first."""
        field = self._field
        states = np.array([parent.states for parent in parents])
        clusters = clusters_of(field.cardinalities, self._graph, self._free, states)
        small = contracted(field, clusters)
        work = _PARENT_WORK * states.size + _pass_work(field) + _SCOPE_WORK * len(small.cliques.costs)
        count = len(clusters.sizes)
        chosen = np.zeros(count, np.int32)
        for sweeping in (False, True):
            order = region(small.cliques, np.ones(count, bool), _CLUSTER_ENTRIES, rng, sweeping)
            chosen = _solved(small, chosen, order)
            work += _finding_work(small, count, _CLUSTER_ENTRIES) + _solving_work(small, order)
            if len(order.variables) == count:
                break
        return self.measured(clusters.states(chosen), work)


def _solved(field: Field, states: np.ndarray, order: Order) -> np.ndarray:
    """The junction tree's two passes, with all other variables fixed at the allowed `states`."""
    count = len(order.variables)
    if not count:
        return states
    cliques = field.cliques
    tree = plain_tree(order, cliques)
    messages = np.empty(tree.messages[-1] + WIDTH)
    state = State(field.unary, states, messages, np.zeros(0), np.zeros(count), _ZEROS)
    scratch = ScratchSizes(*scratch_sizes(cliques.cardinalities, tree)).allocate()
    kernels.collect(cliques, tree, state, np.arange(count), 0, True, scratch)
    best = states[None].copy()
    kernels.backtrack(cliques, tree, state, 0, count, True, 0, scratch.reals, best)
    return best[0]


def _pass_work(field: Field) -> float:
    return _CALL_WORK + _SCOPE_WORK * (len(field.cardinalities) + len(field.cliques.variables))


def _finding_work(field: Field, count: int, most_entries: float) -> float:
    return _pass_work(field) + _ORDERING_WORK * count * math.log2(most_entries)


def _solving_work(field: Field, order: Order) -> float:
    laying_out = _SOLVING_PASSES * _pass_work(field)
    return laying_out + _BUCKET_WORK * len(order.variables) + _ENTRY_WORK * order.work
