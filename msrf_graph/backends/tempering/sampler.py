"""What all ladders on a model share: its costs, and its moves, in *levels* by the size of their buckets."""

from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree.regions import covering, region
from msrf_graph.backends.shared.arrays import table_sizes
from msrf_graph.backends.tempering.costs import costs_of, unary_costs
from msrf_graph.backends.tempering.moves import Move, joined
from msrf_graph.backends.tempering.packs import Scratch, scratch_for
from msrf_graph.backends.tempering.planning import Plan, look_up_work, plan
from msrf_graph.errors import TooLarge
from msrf_graph.model.field import Field

_FIRST_BUCKET = 16  # entries
_LARGER = 4  # each level's buckets, beside those of the last
_LAST_BUCKET = 1 << 12  # but a model of larger tables has one level with buckets of their size,
_LARGEST_TABLE = 1 << 16  # up to this
_LEAST_COVER = 0.25  # of the variables. A region with fewer is not worth the measuring that follows it
_COVERINGS = 3  # in a level, so that no variable is always near a cut
_REGIONS = 3  # in a covering, as a rule
_LONGEST_GROWTH = 4e8  # work. A large model has fewer coverings, and a huge one none
_MOST_SCRATCH = 1 << 25  # floats, on each thread
_FEWEST_PACKS = 4  # that a scan must have time for. A large model needs more rungs than that

# Nanoseconds for one pack.
_PACK_WORK = 900.0  # of the swaps and the record
_VARIABLE_WORK = 8.0  # of swapping and measuring
_AXIS_WORK = 1.5  # of measuring a clique, for each of its variables
_TERM_WORK = 42.0  # of one state's term in a total
_MOVING = 2.5  # times all that, at least, if every variable is free

# And to make one move.
_PLAN_WORK = 800_000.0
_PLAN_AXIS_WORK = 200.0
_PLAN_VARIABLE_WORK = 3000.0


class Level(NamedTuple):
    """The moves first:end. Together they redraw every free variable."""

    first: int
    end: int
    work: float  # of a scan of one pack, on average


class Sampler:
    """Level 0 has single variables. `grow` adds the next. A scan may take `most_work`."""

    def __init__(self, field: Field, most_work: float) -> None:
        # A first guess at the work refuses a huge model before anything is laid out.
        free = field.allowed() > 1
        sizes = table_sizes(field)
        axes = len(field.cliques.variables)
        self._most_work = most_work
        self._fixed_work = _PACK_WORK + _VARIABLE_WORK * len(free) + _AXIS_WORK * axes
        self._fixed_work += look_up_work(sizes - 1).sum()  # in each scan of a pack, whatever its move
        self._check(self._fixed_work * (1 + _MOVING * free.sum() / max(len(free), 1)))

        self.costs = costs_of(field)
        self.unary = unary_costs(field)
        self.allowed = field.unary < np.inf
        has_totals = np.diff(self.costs.sums.starts) > 0
        self._in_blocks = free & ~has_totals
        self._alone = np.flatnonzero(free & has_totals)
        self._fixed_work += _TERM_WORK * len(self.costs.sums.terms)
        self._plan_work = _PLAN_WORK + _PLAN_AXIS_WORK * axes + _PLAN_VARIABLE_WORK * free.sum()
        self._coverings = min(int(_LONGEST_GROWTH / (_REGIONS * self._plan_work)), _COVERINGS)

        self.levels: list[Level] = []
        self._table_floats = 0
        singles = plan(self.costs, np.flatnonzero(free))
        self._check(singles.work + self._fixed_work)
        self._moves: list[Move] = []
        self._add([singles])
        self.work = self._plan_work  # so far, to make the moves

        self._next_bucket = np.inf  # the entries of the next level's buckets, or inf if there is none
        if len(sizes) and self._in_blocks.any() and self._coverings:
            self._next_bucket = max(_FIRST_BUCKET, np.median(sizes))
        self._last_bucket = min(max(_LAST_BUCKET, self._next_bucket), _LARGEST_TABLE)

    def _check(self, pack_work: float) -> None:
        if _FEWEST_PACKS * pack_work > self._most_work:
            raise TooLarge("the model is too large for ladders of replicas")

    def _add(self, plans: list[Plan]) -> None:
        """Add a level with these moves."""
        first = len(self._moves)
        self._moves += [each.move for each in plans]
        self.moves = joined(self._moves)
        self._table_floats = max(self._table_floats, *(each.table_floats for each in plans))
        work = self._fixed_work + np.mean([each.work for each in plans])
        self.levels.append(Level(first, len(self._moves), float(work)))

    def growing_work(self) -> float:
        """About what `grow` would take, or `inf` if there is no further level."""
        if self._next_bucket > self._last_bucket:
            return np.inf
        return self._coverings * _REGIONS * self._plan_work

    def grow(self, rng: np.random.Generator) -> None:
        """Add the level of the next size, if its regions are large and their moves fit."""
        cliques = self.costs.cliques
        entries = self._next_bucket
        self._next_bucket *= _LARGER
        self.work += self._plan_work
        first = region(cliques, self._in_blocks, entries, rng, sweeping=False)
        cover = len(first.variables) / self._in_blocks.sum()
        if cover < _LEAST_COVER:
            return
        if cover < 1:
            regions = []
            for _ in range(self._coverings):
                regions += covering(cliques, self._in_blocks, entries, rng)
        else:  # no block is larger
            regions = [first]
            self._next_bucket = np.inf

        plans = []
        for order in regions:
            self.work += self._plan_work + order.work
            plans.append(plan(self.costs, self._alone, order))
            if plans[-1].table_floats > _MOST_SCRATCH or plans[-1].work > self._most_work:
                self._next_bucket = np.inf
                return
        self._add(plans)

    def scratch(self) -> Scratch:
        return scratch_for(self.costs, self._table_floats)

    def normalised(self, weights: np.ndarray) -> np.ndarray:
        """Flat weights, scaled to sum to 1 for each variable. One that has none is uniform."""
        cliques = self.costs.cliques
        weights = weights + np.where(self.allowed, np.finfo(float).tiny, 0.0)
        return weights / np.add.reduceat(weights, cliques.offsets[:-1]).repeat(cliques.cardinalities)
