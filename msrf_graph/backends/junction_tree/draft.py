"""From a first order to a finished schedule, with its cost."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree import conditioning
from msrf_graph.backends.junction_tree.buckets import Tree, measure, tree_of
from msrf_graph.backends.junction_tree.forest import Forest
from msrf_graph.backends.junction_tree.graph import MAX_WIDTH, TOO_WIDE_WORK
from msrf_graph.backends.junction_tree.offers import PINNINGS_BY_MESSAGES
from msrf_graph.backends.junction_tree.order import NO_ORDER, Order, OrderSearch, concatenated, selected
from msrf_graph.backends.junction_tree.stages import Stage, stages_of
from msrf_graph.backends.junction_tree.walk import ScratchSizes, scratch_sizes
from msrf_graph.backends.junction_tree.waves import waves_of
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.cliques import Cliques
from msrf_graph.model.family import Family
from msrf_graph.model.field import Field

_HEADROOM = 0.85  # the share of `max_memory` that conditioning tries to get under
_ADDRESSABLE = 2.0**60  # entries of messages, past which a 64-bit count of their bytes would overflow
_BYTES_A_WORK = 4  # if the variables are binary: one float of a message for two entries of its bucket
_OFFER_WIDTH = 2  # a kept clique counts as a chain of partial results, or a tree of triangles


class Estimate(NamedTuple):
    """The cost of exact inference. If not `complete`, the search gave up and these are lower bounds."""

    width: int  # the most variables in a separator
    work: float  # table entries
    memory: float  # bytes
    complete: bool

    def fits(self, max_memory: float, max_work: float = math.inf) -> bool:
        """Whether exact inference is known to stay within these limits."""
        return self.complete and self.memory <= max_memory and self.work <= max_work


class Schedule(NamedTuple):
    """All that the passes need to know beforehand. It has no stages if it is far out of reach."""

    estimate: Estimate
    tree: Tree
    stages: tuple[Stage, ...]
    scratch: ScratchSizes = ScratchSizes(0, 0, 0, 0)
    sums_size: int = 0  # the entries of children's p(s) that a wave holds at most
    flat_size: int = 0  # of the array that `stages` describes; 0 if the field's `unary` will do
    cutset: tuple[int, ...] = ()  # variables to fix at each of their states in turn

    @property
    def variables(self) -> np.ndarray:
        """The order of elimination."""
        return self.tree.variables


class Draft:
    """A plan after one quick look for an order. It knows roughly its work, and can be `finished`.

    `free` (V,) marks the variables with several allowed states. Without a `forest`, the field has only
    tables. The variables of `cutset` are to be fixed at each of their states in turn.
    """

    def __init__(
        self,
        field: Field,
        free: np.ndarray,
        forest: Forest | None,
        minimise: bool,
        cutset: tuple[int, ...] = (),
    ) -> None:
        self._cutset = cutset
        self._cases = 1
        if cutset:
            self._cases = int(field.cardinalities[list(cutset)].prod())
            free = free.copy()
            free[list(cutset)] = False
        self._field = field
        self._free = free
        self._forest = forest
        self._minimise = minimise
        self._cliques = field.cliques  # those that are not set aside for pairs
        self._held = forest.held if forest else np.zeros(len(free), bool)
        self._for_pairs = NO_ORDER  # of the variables that lie between the two of a kept clique's pair
        eliminated = free
        if forest:
            eliminated = free & ~forest.held
            if forest.on_pairs.any():
                aside = _some(field.cliques, forest.on_pairs)
                between = np.zeros(len(free), bool)
                between[aside.variables] = True
                between &= free & ~forest.kept
                self._for_pairs = OrderSearch(aside, between, forest.kept, field.shown).finished()
                self._cliques = _some(field.cliques, ~forest.on_pairs)
                eliminated &= ~between
        self._search = None
        if not forest or eliminated.any():
            self._search = OrderSearch(self._cliques, eliminated, self._held, field.shown)

    @property
    def work(self) -> float:
        """Roughly the work of the whole query, in table entries."""
        return self._work_with(self._field.structured)

    @property
    def prunable_work(self) -> float:
        """The work that fixing variables would save: that of buckets, and of the offers of constraints."""
        return self._work_with([family for family in self._field.structured if family.offers("sums")])

    def _work_with(self, families: Sequence[Family]) -> float:
        work = self._for_pairs.work + (self._search.best.work if self._search else 0.0)
        for family in families:
            work += family.effort(self._minimise).work
        return self._cases * work

    def finished(self, max_memory: float, table_memory: float) -> Schedule:
        """The schedule, with the fewest variables fixed that bring it within memory, if that is affordable.

        `table_memory` is what expansions have taken.
        """
        order = self._search.finished() if self._search else NO_ORDER
        plain = schedule = self._schedule(order, table_memory, self._cutset)
        kept = self._forest.kept if self._forest else self._held
        cases = self._cases
        while schedule.estimate.memory > _HEADROOM * max_memory:
            if not schedule.stages or schedule.estimate.work > conditioning.MAX_WORK:
                return plain
            found = conditioning.cheaper(self._cliques, order, self._held, kept)
            if found is None:
                return plain
            variable, order = found
            cases *= int(self._field.cardinalities[variable])
            schedule = self._schedule(order, table_memory, (*schedule.cutset, variable))
            extra = schedule.estimate.work / plain.estimate.work
            if cases > conditioning.MAX_CASES or extra > conditioning.MOST_EXTRA_WORK:
                return plain
        if schedule is plain:
            return plain
        return schedule._replace(estimate=schedule.estimate._replace(width=plain.estimate.width))

    def _schedule(self, order: Order, table_memory: float, cutset: tuple[int, ...]) -> Schedule:
        """The schedule in this order, with the work of all the cutset's cases."""
        schedule = self._one_case(order, table_memory)
        if not cutset:
            return schedule
        cases = int(self._field.cardinalities[list(cutset)].prod())
        cost = schedule.estimate._replace(work=cases * schedule.estimate.work)
        return schedule._replace(estimate=cost, cutset=cutset)

    def _one_case(self, order: Order, table_memory: float) -> Schedule:
        """The schedule in this order, with the cost of one case."""
        field = self._field
        forest = self._forest
        bucket_stages = np.empty(0, np.int64)
        if forest and len(order.variables):
            bucket_stages = forest.variable_stages[order.variables]
            order = selected(order, np.argsort(bucket_stages, kind="stable"))
        first_other = len(self._for_pairs.variables)
        if self._for_pairs is not NO_ORDER:
            order = concatenated(self._for_pairs, order)

        width, entries, largest = measure(order, field.cardinalities)
        floats = entries + 2 * largest + 2 * len(field.unary)  # `distribute` holds sums beside messages
        cost = Estimate(width, order.work, 8 * floats + table_memory, order.complete)
        if not order.complete or entries > _ADDRESSABLE:
            if order.work >= TOO_WIDE_WORK and not order.complete:
                width = MAX_WIDTH  # every variable left had more neighbours
            cost = cost._replace(width=width, memory=max(cost.memory, _BYTES_A_WORK * order.work))
            return out_of_reach(cost, field.cliques)
        if not forest:
            tree = plain_tree(order, field.cliques)
            waves = waves_of(field.cardinalities, tree, 0, len(order.variables), order.work)
            return scheduled(cost, field.cliques, tree, (Stage(0, len(order.variables), waves),))

        tree = tree_of(order, field.cliques, np.flatnonzero(forest.held), forest.on_pairs, first_other)
        bucket_stages = np.concatenate([np.zeros(first_other, np.int64), np.sort(bucket_stages)])
        stages, flat_size = stages_of(field, forest, tree, bucket_stages, order.work)
        schedule = scheduled(self._with_offers(cost, stages, flat_size), field.cliques, tree, stages)
        all_free = all(self._free[family.variables].all() for family in field.structured)
        if all_free and len(stages) == 1 and not len(stages[0].deliveries):
            return schedule  # the kept cliques need only the unary costs, as they are
        return schedule._replace(flat_size=flat_size)

    def _with_offers(self, cost: Estimate, stages: tuple[Stage, ...], flat_size: int) -> Estimate:
        """The cost of the buckets, with that of the kept cliques added."""
        field = self._field
        width, work, memory, _ = cost
        most_memory = 0.0
        efforts = [family.effort(self._minimise) for family in field.structured]
        for stage in stages:
            for call in stage.calls:
                family = field.structured[call.family]
                effort = efforts[call.family]
                share = 1.0 if call.rows is None else len(call.rows) / len(family)
                times = 1  # that the offer is called
                if call.links is not None:
                    pinnings = int(field.cardinalities[family.variables[0, call.links]].max())
                    if family.offers("messages") and not call.pairs:
                        pinnings = min(pinnings, PINNINGS_BY_MESSAGES)
                    times += pinnings
                width = max(width, min(_OFFER_WIDTH, family.variables.shape[1] - 1))
                work += times * share * effort.work
                most_memory = max(most_memory, effort.memory)
        # The pairs' costs, their posterior, and its copy in the flat array.
        memory += most_memory + 3 * 8 * (flat_size - len(field.unary))
        return Estimate(width, work, memory, True)


def scheduled(cost: Estimate, cliques: Cliques, tree: Tree, stages: tuple[Stage, ...]) -> Schedule:
    """The schedule of these stages, with the sizes of the scratch that they need."""
    sums_size = max([wave[-1].sums.stop for stage in stages for wave in stage.waves], default=0)
    return Schedule(cost, tree, stages, ScratchSizes(*scratch_sizes(cliques.cardinalities, tree)), sums_size)


def out_of_reach(cost: Estimate, cliques: Cliques) -> Schedule:
    """A schedule that only tells its cost."""
    return Schedule(cost, plain_tree(NO_ORDER, cliques), ())


def plain_tree(order: Order, cliques: Cliques, held: tuple[int, ...] = ()) -> Tree:
    """The tree of a field with no kept cliques."""
    return tree_of(order, cliques, np.array(held, np.int64), np.zeros(len(cliques.kinds), bool), 0)


def _some(cliques: Cliques, chosen: np.ndarray) -> Cliques:
    """The cliques that are `chosen` (C,). Like a field's they are read-only, so kernels compile once."""
    arities = np.diff(cliques.starts)
    some = cliques._replace(
        starts=starts_of(arities[chosen]),
        variables=cliques.variables[chosen.repeat(arities)],
        kinds=cliques.kinds[chosen],
        weights=cliques.weights[chosen],
    )
    for array in some:
        array.setflags(write=False)
    return some
