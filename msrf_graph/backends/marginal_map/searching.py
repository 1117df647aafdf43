"""Marginal MAP by search, with a bound on how much better the optimum can be.

The search needs F(q) many times. If one sum is too dear for that, a *cutset* of summed variables joins the
query, so that the search minimises an upper bound on F. That leans towards narrow modes, as belief
propagation leans towards wide ones. So the answers of both are summed as `auto` would, and the better wins.
"""

import math
from contextlib import suppress

import attrs
import numpy as np

from msrf_graph.backends.auto import Auto
from msrf_graph.backends.auto.budget import MORE_TIME, REFUSALS, WORK, Budget
from msrf_graph.backends.auto.exact import Limits
from msrf_graph.backends.junction_tree import order as ordering
from msrf_graph.backends.junction_tree.regions import region
from msrf_graph.backends.marginal_map.blocks import Blocks
from msrf_graph.backends.marginal_map.elimination import pinned
from msrf_graph.backends.marginal_map.rounds import Rounds
from msrf_graph.backends.marginal_map.starts import Starts
from msrf_graph.backends.mini_bucket import bounds
from msrf_graph.backends.search import Search
from msrf_graph.backends.shared.backend import Backend, Solution
from msrf_graph.backends.shared.feasibility import allowed_states, prune
from msrf_graph.errors import TooLarge
from msrf_graph.kernels.threads import Late
from msrf_graph.model.evidence import starting_weights
from msrf_graph.model.field import Field

_WORK_A_SECOND = 1e9  # work is counted in nanoseconds
_FEWEST_SUMS = 100  # that the budget must allow, or else there is a cutset,
_CUT_SUMS = 3000  # which leaves room for so many
_DEAREST_MOVE = 10  # a move may take so many times the entries that a sum may
_LEAST_ENTRIES = 1e6  # are allowed for a sum however small the limits are,
_LEAST_BUCKET = 64  # and so many for each of its variables
_BYTES_AN_ENTRY = 4  # if the variables are binary

# Shares of the budget.
_FIRST_SHARE = 0.15  # for the first start, since a move costs far more than a step towards the MAP
_BOUNDING_SHARE = 0.05  # for an upper bound on ln Z
_SEARCH_SHARE = 0.4  # for a search with a cutset, which must leave time to sum its answer,
_FINALISTS_SHARE = 0.5  # and for that search and belief propagation together

_CLEAR_LEAD = 2  # times their estimated errors, by which the second finalist must beat the first
_ROUNDING = 1e-9  # nats


def searched(
    backend: Backend,
    field: Field,
    query: np.ndarray,
    limits: Limits,
    budget: Budget,
    rng: np.random.Generator,
) -> Solution:
    """Marginal MAP by way 4. The backend is `Auto` or `Search`."""
    work = backend.max_work if isinstance(backend, Search) else WORK
    if budget.seconds is not None:
        work = _WORK_A_SECOND * max(budget.seconds_left, 0)
    field = prune(field)
    search = _Searching(field, query & (field.allowed() > 1), limits, work, budget, rng)
    if isinstance(backend, Search) and backend.init is not None:
        search.sources.insert(0, iter([allowed_states(field, -starting_weights(field, backend.init))]))
    return search.solution()


class _Searching:
    def __init__(
        self,
        field: Field,
        query: np.ndarray,
        limits: Limits,
        work: float,
        budget: Budget,
        rng: np.random.Generator,
    ) -> None:
        self._field = field
        self._query = query
        self._limits = limits
        self._work = work
        self._budget = budget
        self._rng = rng
        self._starts = starts = Starts(field, query, budget, rng)
        self.sources = [
            starts.most_probable(lambda: not self._has_spent(_FIRST_SHARE)),
            starts.satisfying(),
            starts.perturbed(),
        ]
        self._most_log_z = math.inf  # an upper bound on ln Z
        is_summed = ~query[: field.declared]
        self._log_terms = float(np.log(field.allowed()[: field.declared][is_summed]).sum())  # of one sum

    def solution(self) -> Solution:
        first = next(self.sources[0])  # it is waited for, as a late answer is better than none
        assert first is not None
        blocks = None
        if self._query.any():
            with suppress(Late, TooLarge), self._budget.until(_SEARCH_SHARE):  # a family may have no tables
                blocks = self._blocks()
        if blocks is None:
            return self._judged(Solution(first))

        has_cutset = np.count_nonzero(blocks.query) > np.count_nonzero(self._query)
        if has_cutset:
            rounds = self._rounds(blocks, first, _SEARCH_SHARE)
            return self._judged(Solution(rounds.best.states, trace=rounds.trace))

        self.sources.append(self._starts.believed())
        rounds = self._rounds(blocks, first, 1.0)
        found = Solution(
            rounds.best.states,
            exact=rounds.exact,
            converged=rounds.settled or self._budget.work > 2 * rounds.improved_at,
            log_z=-rounds.best.energy,
            log_z_error=0.0,
            trace=rounds.trace,
            advice=f"the search was still finding lower energies; {MORE_TIME}",
        )
        return self._with_bound(found)

    def _has_spent(self, share: float) -> bool:
        budget = self._budget
        if budget.seconds is None:
            return budget.work >= share * self._work
        return budget.seconds_left <= (1 - share) * budget.seconds

    def _blocks(self) -> Blocks:
        """The moves. If one sum would be too dear, their query has a cutset of the summed variables too."""
        tables = self._field.tabulated()
        query = np.zeros(len(tables.cardinalities), bool)
        query[: tables.shown] = self._query[: tables.shown]
        summed = (tables.allowed() > 1) & ~query
        by_memory = self._limits.memory / _BYTES_AN_ENTRY / _DEAREST_MOVE
        least = max(_LEAST_ENTRIES, _LEAST_BUCKET * len(query))
        dearest = max(min(self._work / _FEWEST_SUMS, by_memory), least)
        search = ordering.OrderSearch(tables.cliques, summed, np.zeros_like(summed), tables.shown)
        order = search.finished(most_annealing=dearest)
        if not order.complete or order.work > dearest:
            entries = max(min(self._work / _CUT_SUMS, dearest), least)
            order = region(tables.cliques, summed, entries / np.count_nonzero(summed), self._rng)
            summed[order.variables] = False
            query |= summed
        return Blocks(tables, query, order, _DEAREST_MOVE * dearest, self._budget)

    def _rounds(self, blocks: Blocks, first: np.ndarray, share: float) -> Rounds:
        """Search for a share of the budget. Counted work also ends when the search has settled."""
        field = self._field
        tables = blocks.field

        def extended(states: np.ndarray) -> np.ndarray:
            if tables.declared == field.declared:
                return tables.completed(states)
            shown = np.arange(len(tables.cardinalities)) < field.shown  # the latent variables need states
            return allowed_states(pinned(tables, shown, states), tables.unary)

        budget = self._budget
        rounds = Rounds(blocks, first, extended, budget, self._rng)
        with suppress(Late), budget.until(share):
            self._bound_log_z()
            for _ in rounds.steps(self.sources):
                budget.show(Search.name)
                if rounds.exact or self._is_least(rounds.best.energy):
                    break
                if self._has_spent(share) or (rounds.settled and budget.seconds is None):
                    break
        return rounds

    def _judged(self, searched: Solution) -> Solution:
        """The search's answer or belief propagation's, with ln Z given it."""
        finalists = [searched]
        with suppress(Late, *REFUSALS), self._budget.until(_FINALISTS_SHARE):
            self._bound_log_z()
            believed = next(self._starts.believed())
            assert believed is not None
            shown = self._field.shown
            if (believed[:shown] != searched.values[:shown])[self._query[:shown]].any():
                finalists.append(attrs.evolve(searched, values=believed))
        if self._starts.beliefs_converged:
            finalists.reverse()

        best, *rivals = [self._summed(each, len(finalists) - at) for at, each in enumerate(finalists)]
        for rival in rivals:
            doubt = (best.log_z_error or 0) + (rival.log_z_error or 0)
            if rival.log_z - best.log_z > _CLEAR_LEAD * doubt:  # type: ignore[operator]
                best = rival
        return self._with_bound(best)

    def _summed(self, found: Solution, sums_left: int) -> Solution:
        """The solution with its -F, as `auto` finds it in an even share of the time for the sums left."""
        budget = self._budget
        seconds = None if budget.seconds is None else max(budget.seconds_left, 0) / sums_left
        auto = Auto(self._limits.memory, self._limits.work, seconds, self._limits.solvers)
        given = pinned(self._field, self._query, found.values)
        total = auto.log_partition(given, self._rng)
        error = 0.0 if total.exact else total.log_z_error
        return attrs.evolve(
            found,
            exact=total.exact and not self._query.any(),
            converged=total.converged,
            advice=total.advice,
            log_z=total.log_z,
            log_z_error=math.inf if error is None else error,
        )

    def _bound_log_z(self) -> None:
        if self._most_log_z == math.inf:
            work = _BOUNDING_SHARE * min(self._work, WORK)
            self._budget.work += work
            self._most_log_z = bounds(self._field, work, self._rng)[1]

    @property
    def _bound(self) -> float:
        """A lower bound on F. No q outweighs Z, nor its number of terms times the heaviest of all terms."""
        return max(-self._most_log_z, self._starts.least_energy - self._log_terms)

    def _is_least(self, energy: float) -> bool:
        """Whether an exact F(q) is at the bound, or q has over half of all the weight."""
        return energy <= self._bound + _ROUNDING or energy + _ROUNDING < math.log(2) - self._most_log_z

    def _with_bound(self, found: Solution) -> Solution:
        assert found.log_z is not None
        exact = found.exact or (found.log_z_error == 0 and self._is_least(-found.log_z))
        return attrs.evolve(found, exact=exact, lower_bound=self._bound, backend=Search.name)
