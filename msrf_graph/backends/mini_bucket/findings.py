"""What is proved about a model so far, and the ways to prove more from an allowed assignment.

All is in costs: the *target* is -ln Z, or the least energy. It lies between a *floor* and a *ceiling*.
Mini-buckets raise the floor. Any allowed assignment gives a ceiling, and for -ln Z so do mean field and an
exact sum over a part of the model. A *look* is the work of reading the whole model once.
"""

import math
from contextlib import suppress

import numpy as np

from msrf_graph.backends.junction_tree.regions import region
from msrf_graph.backends.mini_bucket import mean_field, rough
from msrf_graph.backends.mini_bucket.elimination import Elimination, Steps
from msrf_graph.backends.mini_bucket.ordering import pruned_cliques
from msrf_graph.backends.mini_bucket.partition import partitioned
from msrf_graph.backends.mini_bucket.tables import Reduced, reduced
from msrf_graph.backends.shared.arrays import cheapest, lowest
from msrf_graph.backends.shared.colouring import colours_of
from msrf_graph.backends.shared.descent import descend
from msrf_graph.backends.shared.feasibility import allowed_states, has_constraints
from msrf_graph.backends.shared.scale import typical_cost
from msrf_graph.errors import ImpossibleEvidence, NoSolutionFound
from msrf_graph.model.field import Field

_ROUNDING = 1e-13  # of the sizes of all terms
_LONGEST_SEARCH = 8e8  # work, among hard constraints. That search cannot be paused

# The work, in nanoseconds or in looks at the whole model.
_EFFORT_WORK = 10  # of one step of that search
_ENTRY_WORK = 10  # to sum over a region
_SWEEP_LOOKS = 8  # what a sweep of mean field may take, whatever the budget
_FLOOR_LOOKS = 3  # for the rough floor
_DESCENT_LOOKS = 20
_AVERAGING_LOOKS = 5  # for the mean cost of the cliques
_REGION_LOOKS = 100  # to choose a region

# Shares of the work that is allowed.
_FIRST_SHARE = 1 / 4  # for each stage of the first look
_MEAN_FIELD_SHARE = 1 / 8  # for each later run of mean field


class Findings:
    def __init__(self, field: Field, minimise: bool) -> None:
        if not field.allowed().all():
            raise ImpossibleEvidence
        self.field = field
        self.minimise = minimise
        self.floor = -math.inf
        self.ceiling = math.inf
        self.best: np.ndarray | None = None  # the allowed assignment of least energy
        self.energy = math.inf
        self.chances: np.ndarray | None = None  # mean field's best,
        self.mean_field_cost = math.inf  # and the ceiling that they give
        self.look = float(rough.READ_WORK * rough.size_of(field))
        self.unit = typical_cost(field) if minimise else 1.0
        self.trace: list[float] = []  # the floor after each pass
        least = np.abs(lowest(field, field.unary)).sum() + np.abs(field.ranges().low).sum()
        self._terms = float(abs(field.constant) + least + self.unit * rough.size_of(field))
        self._mean_field_start: np.ndarray | None = None

    def rounding(self) -> float:
        """How far rounding may have moved the floor or the ceiling."""
        reached = max((abs(bound) for bound in (self.floor, self.ceiling) if math.isfinite(bound)), default=0)
        return _ROUNDING * (self._terms + reached)

    def raise_floor(self, cost: float) -> None:
        if cost == math.inf:
            raise ImpossibleEvidence
        self.floor = max(self.floor, cost)

    def note_pass(self, cost: float) -> None:
        """Take the bound of a pass through the mini-buckets."""
        self.raise_floor(cost)
        self.trace.append(self.floor)

    def bounds_on_log_z(self) -> tuple[float, float]:
        rounding = self.rounding()
        return -self.ceiling - rounding, -self.floor + rounding

    def lower_ceiling(self, cost: float) -> None:
        self.ceiling = min(self.ceiling, cost)

    def offer(self, states: np.ndarray) -> float:
        """Keep an assignment if it is the best so far. Returns the work."""
        energy = self.field.energy(states)
        if not energy < self.energy:
            return self.look
        if self.minimise:
            states = descend(self.field, states)
            energy = self.field.energy(states)
        self.best = states
        self.energy = energy
        self.lower_ceiling(energy)
        return self.look * (_DESCENT_LOOKS if self.minimise else 1)

    def offer_particle(self, model: Reduced, particle: np.ndarray) -> float:
        """`offer` the states (n,) of a model in which all other variables have one allowed state."""
        field = self.field
        states = cheapest(field.offsets, field.unary)
        states[model.order] = model.states_of(particle, field)
        return self.offer(states)

    def look_for_assignment(self, preferences: np.ndarray, work: float) -> float:
        """Search among the hard constraints, favouring low flat `preferences`. Returns the work."""
        work = min(work, _LONGEST_SEARCH)
        with suppress(NoSolutionFound):
            return self.offer(allowed_states(self.field, preferences, work / _EFFORT_WORK))
        return work

    def first_look(self, work: float) -> Steps:
        """The bounds that need no order of elimination, in about so much work, or linear time."""
        field = self.field
        self.raise_floor(rough.floor_of(field, self.minimise, work))
        share = _FIRST_SHARE * work
        yield _FLOOR_LOOKS * self.look + self.look_for_assignment(field.unary, share)
        if self.minimise:
            return
        by_unary_costs = self.best
        for states in rough.phases(field, share):
            yield self.offer(states)
        if self.best is None:
            return
        yield from self._mean_field_from(self.best, share)
        if share < _SWEEP_LOOKS * self.look:
            return
        if by_unary_costs is not None and by_unary_costs is not self.best:
            yield from self._mean_field_from(by_unary_costs, share)
        if not field.ranges().hard.any() and self._affords_a_sweep(share):  # the disordered phase
            tables = rough.with_families_fixed(field, self.best)
            yield from self._mean_field(tables, rough.own_chances(tables)[0], share)

    def try_harder(self, elimination: Elimination, work: float, rng: np.random.Generator) -> Steps:
        """Lower the ceiling with about so much work, and with tables no larger than these mini-buckets."""
        if self.best is None:  # the beliefs guide the search, and noise keeps it from failing as it did
            preferences = self.field.unary + self.unit * rng.random(len(self.field.unary))
            preferences[elimination.model.states] += elimination.beliefs()
            yield self.look_for_assignment(preferences, work)
        if self.best is None or self.minimise:
            return
        if self.chances is not None:
            yield from self._mean_field(self.field, self.chances.copy(), _MEAN_FIELD_SHARE * work)
        if self.best is not self._mean_field_start:
            yield from self._mean_field_from(self.best, _MEAN_FIELD_SHARE * work)
        yield from self._sum_region(self.best, min(elimination.partition.work, work / _ENTRY_WORK), rng)

    def _mean_field_from(self, states: np.ndarray, work: float) -> Steps:
        self._mean_field_start = self.best
        field = rough.with_families_fixed(self.field, states)
        yield from self._mean_field(field, mean_field.certain(field, states), work)

    def _mean_field(self, field: Field, chances: np.ndarray, work: float) -> Steps:
        """Improve flat `chances` in place by mean field, and take the ceiling that they give."""
        is_free = field.allowed() > 1
        entries = mean_field.entries_of_a_sweep(field)
        if not self._affords_a_sweep(work):  # then no clique may have two uncertain variables
            is_free &= colours_of(field) == 0
            entries = 0
        yield from mean_field.settle(field, chances, np.flatnonzero(is_free), work)
        cost = reduced(field, np.empty(0, np.int32), chances).constant
        if cost < self.mean_field_cost:
            self.mean_field_cost = cost
            self.chances = chances
        self.lower_ceiling(cost)
        yield _AVERAGING_LOOKS * self.look + entries

    def _affords_a_sweep(self, work: float) -> bool:
        return mean_field.entries_of_a_sweep(self.field) <= max(work, _SWEEP_LOOKS * self.look)

    def _sum_region(self, states: np.ndarray, entries: float, rng: np.random.Generator) -> Steps:
        """Sum exactly over a part of the model whose buckets have at most so many entries, given the rest.

        The rest follows mean field. But under hard constraints that may leave the part fewer choices than
        an assignment does.
        """
        field = self.field
        free = field.allowed() > 1
        part = region(pruned_cliques(field), free, max(2 * entries / np.count_nonzero(free), 2.0), rng)
        yield _REGION_LOOKS * self.look
        if part.work > entries:
            return
        chances = self.chances
        if chances is None or has_constraints(field):
            chances = mean_field.certain(field, states)
        model = reduced(field, part.variables, chances)
        elimination = Elimination(model, partitioned(model.tables, math.inf), minimise=False)
        yield from elimination.forward()
        self.lower_ceiling(elimination.cost)
        yield 2 * _AVERAGING_LOOKS * self.look + mean_field.entries_of_a_sweep(field)
