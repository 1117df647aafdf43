"""The search for a good elimination order.

Greedy rules are tried in turn, later ones with noise, for as long as the search costs a small part of
the best order's work. Where the work is great, annealing goes on from there.

*Work* is in table entries. *Effort* is what the search itself spends, in units that take about as long.
It is counted, never timed, so the order is the same on every machine.
"""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from msrf_graph.backends.junction_tree import annealing
from msrf_graph.backends.junction_tree.graph import Graph, breadth_first, interaction_graph
from msrf_graph.backends.junction_tree.greedy import Rule, eliminate
from msrf_graph.kernels import in_parallel
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.cliques import Cliques

_SEARCH_SHARE = 0.1  # of the best order's work
_CALL_EFFORT = 10_000  # the Python around one try of a rule
_MOST_GREEDY_EFFORT = 1e8  # further noisy tries seldom help
_NOISES = 0.1, 0.6  # of a score: the first breaks near ties, and the second leaves min-fill's path

_HOPELESS = 2.0**40  # work that no machine does
_HUGE_GRAPH = 8_000  # variables, from which a hopeless order is not followed to its end only to report a size

# Of a far larger graph, a sample is ordered first. If that is hopeless, so is the whole.
_SAMPLE = 4_000  # variables: a binary grid of so many is hopeless
_LEAST_SAMPLE = 400  # with more states, a narrower grid is hopeless too
_FAR_LARGER = 10  # times the sample, so that ordering the sample adds little

# When annealing is tried.
_WORTH_ANNEALING = 3e8  # below this work, its share does not pay for one run
_PAST_ANNEALING = 1e15  # above it, no gain that annealing has shown brings the work within reach
_PAST_ANY_RULE = 10 * _PAST_ANNEALING  # a sweep that leaves this much shows a large grid, where it is best
_LEAST_SWEEP_EFFORT = 1000  # on a smaller graph, greedy rules are as good
_MOST_SWEEP_EFFORT = 2e6  # a larger graph would get too few sweeps

# Its runs.
_MOST_ANNEALING_EFFORT = 4e9
_FIRST_RUN = 3e7  # effort
_LONGER = 3  # each run is so many times as long as the last
_JOIN_EFFORT = 10  # of one rotation, beside that of its sets of variables
_VARIABLES_AN_EFFORT = 32  # in those sets
_HOTS = 1.0, 4.0  # inverse temperatures: a run that forgets the order so far, and one that refines it
_SEEDS = 4096  # a run's seed is its number of sweeps, modulo this

# When it stops: after a run of little gain and a fair try, unless it has gained much on a borderline model.
_LITTLE_GAIN = 0.7  # the share of the work that the run has left
_FAIR_TRY = 1e8  # effort
_MUCH_GAIN = 0.5  # the share of the greedy rules' work that all runs have left
_LEAST_BORDERLINE = 3e9  # work, from which a little more gain saves seconds,
_MOST_BORDERLINE = 1e12  # and up to which it may bring the model within reach


class Order(NamedTuple):
    """Bucket b eliminates variables[b], with separator separators[starts[b]:starts[b + 1]]."""

    variables: np.ndarray
    starts: np.ndarray
    separators: np.ndarray
    work: float  # configurations, summed over buckets
    complete: bool  # False: it was given up, and `work` is what it had come to


NO_ORDER = Order(np.empty(0, np.int32), np.zeros(1, np.int64), np.empty(0, np.int32), 0.0, True)


class OrderSearch:
    """Orders the `eliminated` variables (V,). The `held` ones stay in separators, and the rest are fixed.

    `best` is at first the order of one quick look, and `finished` improves it. Variables from `shown` on are
    helpers, which expansions have added. An order is given up when its work passes `limit`.
    """

    def __init__(
        self, cliques: Cliques, eliminated: np.ndarray, held: np.ndarray, shown: int, limit: float = math.inf
    ) -> None:
        self._cliques = cliques
        self._eliminated = eliminated
        self._graph = interaction_graph(cliques, eliminated | held)
        self._shown = shown
        count = int(np.count_nonzero(eliminated))
        self._limit = _HOPELESS if count > _HUGE_GRAPH else limit
        self._effort = math.inf  # of the last try; inf if no other order is worth one
        self.spent = 0.0  # the effort of all tries and runs
        size = _sample_size(cliques.cardinalities, count)
        if count > _FAR_LARGER * size and (sample := self._order_of_a_sample(size)).work > _HOPELESS:
            self.best = sample._replace(complete=False)
        else:
            ones = np.ones(len(eliminated))
            min_fill = Rule(weights=ones, scale=ones, rank=np.zeros(len(eliminated)))
            self.best = self._order_by(min_fill, self._limit)

    def finished(self, most_annealing: float = _MOST_ANNEALING_EFFORT) -> Order:
        """The order with the least work that the search finds, with at most so much effort in annealing."""
        if not self._affords(math.inf):
            return self.best
        zeros = np.zeros(len(self._eliminated))
        if self._shown < len(zeros):  # there are helpers
            self._try(Rule(zeros, zeros, _trellis_rank(self._graph, self._shown)))
        swept = self._try(Rule(zeros, zeros, breadth_first(self._graph)))  # from one end, which suits grids
        if swept and self.best.work > _PAST_ANY_RULE:
            return self.best
        if not self.best.complete:
            return self.best  # no other rule is so much better that it would get to the end
        for rule in _further_rules(self._cliques.cardinalities):
            if not self._affords(_MOST_GREEDY_EFFORT):
                break
            self._try(rule)
        if self._effort < math.inf:
            self._anneal(most_annealing)
        return self.best

    def _affords(self, budget: float) -> bool:
        """Whether another try, as long as the last, is worth it."""
        return self.spent + self._effort < min(_SEARCH_SHARE * self.best.work, budget)

    def _try(self, rule: Rule) -> bool:
        """Order by this rule, and say whether that has become the best."""
        limit = self.best.work if self.best.complete else self._limit
        order = self._order_by(rule, limit)
        if order.complete and order.work < limit:
            self.best = order
        return self.best is order

    def _order_by(self, rule: Rule, limit: float) -> Order:
        cardinalities = self._cliques.cardinalities
        *order, self._effort = eliminate(cardinalities, self._eliminated, self._graph, rule, limit)
        self.spent += self._effort + _CALL_EFFORT
        return Order(*order)

    def _order_of_a_sample(self, size: int) -> Order:
        """A graph is hopeless if a part of it is, which is quicker to learn."""
        rank = np.where(self._eliminated, breadth_first(self._graph), np.inf)
        sample = rank <= np.partition(rank, size)[size]
        return OrderSearch(self._cliques, sample, np.zeros_like(sample), self._shown, _HOPELESS).finished()

    def _anneal(self, most_effort: float) -> None:
        """Ever longer runs, side by side, for as long as the last one helped or much is still to be saved."""
        greedy_work = self.best.work
        if not (self.best.complete and _WORTH_ANNEALING < greedy_work < _PAST_ANNEALING):
            return
        sweep = len(self._cliques.kinds) * (_JOIN_EFFORT + len(self.best.variables) / _VARIABLES_AN_EFFORT)
        if not _LEAST_SWEEP_EFFORT < sweep < _MOST_SWEEP_EFFORT:
            return
        sweeps = int(_FIRST_RUN / sweep) + 1
        spent = sweeps * sweep
        while spent < min(_SEARCH_SHARE * self.best.work, most_effort):
            before = self.best.work
            joins = annealing.joins_of(self._cliques, self._eliminated, self.best.variables)
            ranks = in_parallel(partial(annealing.anneal, joins, sweeps, seed=sweeps % _SEEDS), _HOTS)
            self.spent += len(_HOTS) * sweeps * sweep
            orders = [
                following(self._cliques.cardinalities, self._eliminated, self._graph, rank) for rank in ranks
            ]
            self.best = min(self.best, *orders, key=lambda order: order.work)
            work = self.best.work
            promising = work < _MUCH_GAIN * greedy_work and _LEAST_BORDERLINE < work < _MOST_BORDERLINE
            if work > _LITTLE_GAIN * before and spent > _FAIR_TRY and not promising:
                return
            sweeps *= _LONGER
            spent += sweeps * sweep


def _sample_size(cardinalities: np.ndarray, count: int) -> int:
    """The variables of the smallest hopeless grid. One of side w has buckets of 2^(w * bits) entries."""
    if count <= _FAR_LARGER * _LEAST_SAMPLE:  # no sample will be taken
        return _SAMPLE
    bits = math.log2(max(cardinalities.min(), 2))
    return max(int(_SAMPLE / bits**2), _LEAST_SAMPLE)


def following(cardinalities: np.ndarray, eliminated: np.ndarray, graph: Graph, rank: np.ndarray) -> Order:
    """The order that goes by ascending `rank`, and takes the smaller bucket where ranks tie."""
    zeros = np.zeros(len(rank))
    rule = Rule(weights=zeros, scale=zeros + 0.5, rank=rank)  # so that size adds less than one rank
    *order, _ = eliminate(cardinalities, eliminated, graph, rule, math.inf)
    return Order(*order)


def _trellis_rank(graph: Graph, shown: int) -> np.ndarray:
    """The nodes' variables in their own order, and each helper just before the second of them that it meets.

    Where many cliques have become chains of partial results, this advances along all those chains together.
    """
    count = len(graph.starts) - 1
    variables = np.repeat(np.arange(count), np.diff(graph.starts))
    meetings = (variables >= shown) & (graph.neighbours < shown)
    helpers = variables[meetings]
    met = graph.neighbours[meetings].astype(float)
    first = np.full(count, float(shown))
    np.minimum.at(first, helpers, met)
    rank = np.minimum(np.arange(count, dtype=float), shown)  # a helper is last, unless it meets two
    just_before = met - 0.5
    np.minimum.at(rank, helpers, np.where(met > first[helpers], just_before, shown))
    return rank


def _further_rules(cardinalities: np.ndarray) -> Iterator[Rule]:
    """Two more of the textbook's rules, and then min-fill with noise, for ever."""
    ones = np.ones(len(cardinalities))
    zeros = np.zeros(len(cardinalities))
    sizes = cardinalities.astype(float)
    yield Rule(sizes, ones, zeros)  # weighted min-fill
    yield Rule(zeros, ones, zeros)  # smallest bucket
    rng = np.random.default_rng(0)
    for weights, noise in itertools.cycle(itertools.product((ones, sizes, np.log2(sizes + 1)), _NOISES)):
        yield Rule(weights, 1 + noise * rng.random(len(ones)), zeros)


def concatenated(first: Order, second: Order) -> Order:
    """The buckets of one order, and then those of another."""
    return Order(
        np.concatenate([first.variables, second.variables]),
        np.concatenate([first.starts[:-1], first.starts[-1] + second.starts]),
        np.concatenate([first.separators, second.separators]),
        first.work + second.work,
        first.complete and second.complete,
    )


def selected(order: Order, buckets: np.ndarray) -> Order:
    """These buckets, in this sequence. Children must still come before their parents."""
    widths = np.diff(order.starts)[buckets]
    starts = starts_of(widths)
    places = np.arange(starts[-1]) + np.repeat(order.starts[buckets] - starts[:-1], widths)
    return Order(order.variables[buckets], starts, order.separators[places], order.work, order.complete)
