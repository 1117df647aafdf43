"""The most probable assignment, past exact inference.

Message passing answers first. Then a search brings the energy down, and mini-buckets bring a bound up. They
stop when the two meet, or when the search has settled.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import attrs
import numpy as np

from msrf_graph.backends.auto.background import Background, is_wanted
from msrf_graph.backends.auto.budget import MORE_TIME, REFUSALS, Budget
from msrf_graph.backends.auto.entrants import Entrant
from msrf_graph.backends.auto.exact import Limits, any_will_do
from msrf_graph.backends.auto.sums import LARGE
from msrf_graph.backends.loopy_bp import LoopyBP
from msrf_graph.backends.mini_bucket import Bounding, MiniBucket
from msrf_graph.backends.search import Search
from msrf_graph.backends.shared.backend import Iterative, Solution
from msrf_graph.backends.shared.scale import excess, meets, typical_cost
from msrf_graph.backends.solvers.toulbar2 import Toulbar2
from msrf_graph.backends.trws import TRWS
from msrf_graph.model.field import Field

_MAX_PRODUCT = LoopyBP(iterations=200)
_NEAR = 0.01  # a gap, as a share of the energy's excess, that is good enough on a large model
_PROVABLE = 0.1  # a gap that better bounds may yet close
_BOUNDING_SHARE = 0.05  # of the search's work, which the mini-buckets get,
_PROVING_SHARE = 0.5  # and what they get once the gap is provable
_PATIENCE = 1e9  # work, after which an answer from message passing that the search cannot beat stands
_SOLVER_AFTER = 4e9  # work, after which toulbar2 gets the best so far even if the search has not settled

# What toulbar2 may spend. It proves most of what it can in the first seconds.
_SOLVER_SHARE = 0.2  # of the time, if one is given. Otherwise:
_SOLVER_SECONDS = 5.0
_BACKTRACKS = 2000


def names(field: Field, limits: Limits) -> tuple[str, ...]:
    """The backends that `solutions` may run, in order."""
    prover = (Toulbar2.name,) if is_wanted(Toulbar2, field, limits) else ()
    return _message_passing(field).name, Search.name, MiniBucket.name, *prover


def _message_passing(field: Field) -> Iterative:
    """TRW-S for a model of pairs, and else max-product BP."""
    arities = [len(kind.shape) for kind in field.kinds]
    arities += [family.variables.shape[1] for family in field.structured]
    return TRWS() if max(arities, default=0) <= 2 else _MAX_PRODUCT


class _Best:
    """The least energy and the highest bound so far."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.unit = typical_cost(field)
        self.found = Solution()
        self.states = np.empty(0, np.int32)
        self.energy = math.inf
        self.bound: float | None = None
        self.exact = False

    def take(self, solution: Solution, backend: str) -> bool:
        """Keep a solution's assignment and bound, where they are better. Returns whether its energy was."""
        field = self.field
        states = field.completed(solution.values)
        energy = field.energy(states)
        is_lower = energy < self.energy
        if is_lower:
            self.found = attrs.evolve(solution, backend=backend)
            self.states = states
            self.energy = energy
        if solution.lower_bound is not None:
            self.bound = max(solution.lower_bound, -math.inf if self.bound is None else self.bound)
        if self.energy < math.inf and not self.exact:
            is_proved = solution.exact or meets(field, self.states, self.energy, self.bound)
            self.exact = is_proved or any_will_do(field, "most_probable")
        return is_lower

    def is_within(self, share: float) -> bool:
        """Whether the gap is at most this share of the energy's excess."""
        if self.bound is None or self.energy == math.inf:
            return False
        return self.energy - self.bound <= share * excess(self.field, self.states, self.unit)

    def solution(self, converged: bool) -> Solution:
        return attrs.evolve(
            self.found,
            exact=self.exact,
            converged=converged or self.exact,
            lower_bound=None if self.bound is None else min(self.bound, self.energy),
            advice=f"the search was still finding lower energies; {MORE_TIME}",
        )


def solutions(field: Field, limits: Limits, budget: Budget, rng: np.random.Generator) -> Iterator[Solution]:
    """Ever better solutions."""
    best = _Best(field)
    passing = _message_passing(field)
    with suppress(*REFUSALS):
        best.take(budget.finish(passing.start(field, "most_probable", rng), passing.name), passing.name)
    if best.energy < math.inf:
        yield best.solution(best.found.converged)
        if best.exact or (budget.seconds is None and field.shown >= LARGE and best.is_within(_NEAR)):
            return
    with Background() as prover:
        yield from _Turns(best, prover, limits, budget, rng).solutions()
        if not best.exact and (proof := prover.wait()):
            best.take(proof, proof.backend)
            yield best.solution(converged=True)


class _Turns:
    """The search and the mini-buckets take turns, and each gets the other's best assignment."""

    def __init__(
        self, best: _Best, prover: Background, limits: Limits, budget: Budget, rng: np.random.Generator
    ) -> None:
        self.best = best
        self.prover = prover
        self.limits = limits
        self.budget = budget
        self.rng = rng
        self.search = Search(max_work=math.inf).start(best.field, "most_probable", rng.spawn(1)[0])
        if best.states.size:
            self.search.offer(best.states)
        self.bounding = Entrant(MiniBucket.name, self._start_bounding)
        self.wants_prover = is_wanted(Toulbar2, best.field, limits)
        self.first_energy = best.energy
        self.improved_at = 0.0  # the work by which the energy last fell

    def _start_bounding(self) -> Bounding:
        buckets = MiniBucket(max_work=math.inf, max_pass=self.limits.mini_bucket_pass)
        run = buckets.start(self.best.field, "most_probable", self.rng.spawn(1)[0])
        run.offer(self.best.states)
        return run

    def solutions(self) -> Iterator[Solution]:
        best = self.best
        budget = self.budget
        if not best.states.size:  # the search starts with an allowed assignment, or refuses
            self._search()
            yield best.solution(converged=False)

        while not best.exact:
            is_provable = best.bound is None or best.is_within(_PROVABLE)
            has_searched = self._has_settled() or self.search.work > _SOLVER_AFTER
            if self.wants_prover and is_provable and has_searched:
                self._launch_prover()

            share = _PROVING_SHARE if is_provable else _BOUNDING_SHARE
            if self.bounding.is_running and self.bounding.work < share * self.search.work:
                if not budget.allows(self.bounding.run):
                    return
                self._bound()
            else:
                if not budget.allows(self.search) or (self._has_settled() and budget.seconds is None):
                    return
                self._search()

            # Counted work waits for the proof at its end, so that the clock has no say in the steps.
            if budget.seconds is not None and (proof := self.prover.poll()):
                best.take(proof, proof.backend)
            has_stalled = budget.work > 2 * self.improved_at  # the latter half of the work found nothing
            yield best.solution(converged=self._has_settled() or has_stalled)

    def _search(self) -> None:
        self.budget.step(self.search, Search.name)
        if self.best.take(self.search.solution(), Search.name):
            self.improved_at = self.budget.work
            if isinstance(self.bounding.run, Bounding):
                self.bounding.run.offer(self.best.states)

    def _bound(self) -> None:
        found = self.bounding.step(self.budget)
        if found is not None and self.best.take(found, MiniBucket.name):
            self.improved_at = self.budget.work
            self.search.offer(self.best.states)

    def _has_settled(self) -> bool:
        is_unbeaten = self.best.energy == self.first_energy and self.best.found.converged
        return self.search.settled or (is_unbeaten and self.search.work > _PATIENCE)

    def _launch_prover(self) -> None:
        budget = self.budget
        solver = Toulbar2(_SOLVER_SECONDS, _BACKTRACKS, self.limits.memory, self.best.states)
        if budget.seconds is not None:
            seconds = min(_SOLVER_SHARE * budget.seconds, max(budget.seconds_left, 0))
            solver = attrs.evolve(solver, seconds=seconds, backtracks=None)
        self.prover.launch(solver, self.best.field, "most_probable")
        self.wants_prover = False
