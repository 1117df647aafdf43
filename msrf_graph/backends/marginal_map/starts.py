"""Where the search starts from. Each source gives allowed assignments (V,) of the declared model.

They err in different ways. The most probable assignment ignores how many others lie near it, beliefs can
settle in the wrong mode, and both can be stuck with a nearly hard constraint broken.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress

import attrs
import numpy as np

from msrf_graph.backends.auto.budget import REFUSALS, Budget
from msrf_graph.backends.loopy_bp import LoopyBP
from msrf_graph.backends.search import Search
from msrf_graph.backends.shared.feasibility import allowed_states
from msrf_graph.backends.trws import TRWS
from msrf_graph.errors import ImpossibleEvidence, NoSolutionFound
from msrf_graph.model.field import Field
from msrf_graph.model.memory import Memory

Source = Iterator[np.ndarray | None]
"""None is a try that failed."""

_LONGER = 1.5  # the work of the MAP search grows by this factor from one start to the next
_LEAST_WORK = 3e7  # of a search for one start
_SHARE = 0.03  # of all the work so far, for the same
_NOISES = 1.0, 0.5  # scales of Gumbel noise, which are taken by turns

_SHARPENINGS = 8  # each squares the query's beliefs, at the least
_BELIEF_PROPAGATION = LoopyBP(iterations=30, tolerance=1e-4)
_LEAST_BELIEF = 1e-30  # so that no belief forbids a state
_TIE_BREAK = 1e-3  # nats of noise, in the first try

_STIFF = 4.0  # nats above a table's least cost, from which an entry is all but forbidden
_FIRST_EFFORT = 1e6  # of the search among hard constraints
_EFFORT_WORK = 20  # nanoseconds for each unit of that effort,
_ENTRY_WORK = 50  # and for each entry of the tables


class Starts:
    """The sources for one `query` (V,). They add their work to the budget's."""

    def __init__(self, field: Field, query: np.ndarray, budget: Budget, rng: np.random.Generator) -> None:
        self.least_energy = -math.inf
        """A lower bound on the energy of any full assignment."""
        self.beliefs_converged = False
        self._field = field
        self._of_query = query.repeat(field.cardinalities)  # laid out like `unary`
        self._budget = budget
        self._rng = rng

    def most_probable(self, goes_on: Callable[[], bool]) -> Source:
        """Ever better answers to the plain MAP query.

        The first takes as long as the search `goes_on`, and each later one half as much work again.
        """
        field = self._field
        budget = self._budget
        search = Search(max_work=math.inf).start(field, "most_probable", self._rng)
        budget.step(search, Search.name)
        if not field.structured and np.diff(field.cliques.starts).max(initial=0) <= 2:
            with suppress(*REFUSALS):  # on images, message passing is ahead of the search
                passing = TRWS().start(field, "most_probable", self._rng)
                budget.step(passing, TRWS.name)
                while not passing.done and goes_on():
                    budget.step(passing, TRWS.name)
                    if search.work < passing.work and not search.settled:
                        budget.step(search, Search.name)
                solution = passing.solution()
                search.offer(solution.values)
                if solution.lower_bound is not None:
                    self.least_energy = solution.lower_bound
        while goes_on() and not search.settled:
            budget.step(search, Search.name)
        yield search.solution().values
        while not search.exact:
            enough = _LONGER * search.work
            while search.work < enough and not search.exact:
                budget.step(search, Search.name)
            yield search.solution().values

    def perturbed(self) -> Source:
        """The MAP with Gumbel noise on the summed variables' costs, which favours wide modes."""
        field = self._field
        for scale in itertools.cycle(_NOISES):
            noise = np.where(self._of_query, 0, self._rng.gumbel(0, scale, len(field.unary)))
            search = Search(max_work=max(_SHARE * self._budget.work, _LEAST_WORK))
            run = search.start(field.with_unary(field.unary - noise), "most_probable", self._rng)
            yield self._budget.finish(run, search.name).values

    def believed(self) -> Source:
        """Belief propagation, again and again, with the query's last beliefs as evidence.

        That raises its distribution to ever higher powers, so one variable ends at its likeliest state.
        """
        field = self._field
        for scale in itertools.chain([_TIE_BREAK], _NOISES):
            unary = field.unary - self._rng.gumbel(0, scale, len(field.unary))
            for _ in range(_SHARPENINGS):
                run = _BELIEF_PROPAGATION.start(field.with_unary(unary), "marginals", self._rng)
                solution = self._budget.finish(run, LoopyBP.name)
                costs = -np.log(np.maximum(solution.values[: len(unary)], _LEAST_BELIEF))
                unary = unary + np.where(self._of_query, costs, 0)
            self.beliefs_converged = solution.converged
            yield allowed_states(field, costs)

    def satisfying(self) -> Source:
        """Random assignments that pay none of the greatest costs, if there are such."""
        field = _hardened(self._field)
        effort = _FIRST_EFFORT
        with suppress(ImpossibleEvidence):
            while field is not None:
                self._budget.work += _EFFORT_WORK * effort + _ENTRY_WORK * len(field.cliques.costs)
                try:
                    yield allowed_states(field, field.unary - self._rng.gumbel(size=len(field.unary)), effort)
                except NoSolutionFound:
                    effort *= 2
                    yield None


def _hardened(field: Field) -> Field | None:
    """The field without the entries that cost over half as much as the dearest, if that one is stiff."""
    cliques = field.cliques
    if not len(cliques.kinds):
        return None
    weights = np.full(len(cliques.tables), np.inf)  # each table's least
    np.minimum.at(weights, cliques.kinds, cliques.weights)
    sizes = np.diff(cliques.tables, append=len(cliques.costs))
    with np.errstate(invalid="ignore"):
        excess = cliques.costs - np.minimum.reduceat(cliques.costs, cliques.tables).repeat(sizes)
        excess *= weights.repeat(sizes)
    dearest = excess.max(initial=0, where=np.isfinite(excess))
    if dearest < _STIFF:
        return None
    costs = np.where(excess > dearest / 2, np.inf, cliques.costs)
    return attrs.evolve(field, cliques=cliques._replace(costs=costs), memory=Memory.empty())
