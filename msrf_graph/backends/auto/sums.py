"""Marginals and ln Z past exact inference.

Loopy BP answers first. Then Gibbs sampling, tempering and mini-buckets race: each says how far off it is, and
the one that has made the most of its work gets the most. They check BP, each other, and the bounds on ln Z.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import attrs
import numpy as np

from msrf_graph.backends.auto.background import Background, is_wanted
from msrf_graph.backends.auto.budget import MORE_TIME, REFUSALS, Budget
from msrf_graph.backends.auto.chains import EndlessGibbs
from msrf_graph.backends.auto.entrants import Entrant
from msrf_graph.backends.auto.estimates import combined, error_of
from msrf_graph.backends.auto.exact import Limits
from msrf_graph.backends.auto.networks import can_be_drawn, weighted_draws
from msrf_graph.backends.gibbs import Gibbs
from msrf_graph.backends.loopy_bp import LoopyBP
from msrf_graph.backends.mini_bucket import MiniBucket, bounds
from msrf_graph.backends.shared.backend import Solution
from msrf_graph.backends.shared.feasibility import has_constraints
from msrf_graph.backends.solvers.ganak import Ganak
from msrf_graph.backends.tempering import Tempering
from msrf_graph.model.field import Field

LARGE = 4096
"""Variables, from which a model is the size of an image. Its modes then seldom have like weights."""

_BETHE_FROM = 15_000  # variables, from which a ln Z that is good to a nat is out of any method's reach

# Errors at which a query ends. That of ln Z grows with the model.
_GOOD_MARGINALS = 0.003
_GOOD_LARGE_MARGINALS = 0.02
_GOOD_LOG_Z = 0.01  # nats,
_GOOD_LOG_Z_A_VARIABLE = 2e-5  # or so many for each variable,
_GOOD_LOG_Z_AT_MOST = 0.3  # up to this

# The same for an easy model, which is one where BP is right. People expect such a model to be quick.
_GOOD_EASY_LOG_Z = 0.03
_GOOD_EASY_LOG_Z_A_VARIABLE = 1e-4

# The work that Gibbs may spend on showing that BP is right, and the error that shows it.
_CHECK_WORK = 2e8
_CHECK_ERROR = 0.005
_LARGE_CHECK_WORK = 2e9  # for an error of `_GOOD_LARGE_MARGINALS`

_POOR = {"marginals": 0.05, "log_partition": 1.0}  # errors above these are "not converged"
_CONFIRMING = 2  # times a good error, which a method that looks for all modes must have reached
_FAIR_TRY = 1e9  # work, after which chains that mix need no such method to confirm them
_PROBATION = 1.5  # an error that has just come out small may be too small, so the work grows by this first
_BP_SHARE = 0.1  # of the budget; BP that takes longer on a small model is seldom converging
_LARGE_BP_SHARE = 0.6  # which leaves time to measure its error
_LEAST_SHARE = 0.15  # of the leader's work, which the others get so that they can catch up
_BOUNDING_WORK = 1e9  # for rough bounds on ln Z, if the mini-buckets have refused the model
_COUNTING_SECONDS = 10.0  # Ganak cannot count its work


def names(field: Field, query: str, limits: Limits) -> tuple[str, ...]:
    """The backends that `solutions` may run, in order."""
    counter = (Ganak.name,) if _wants_counter(field, query, limits) else ()
    return *counter, LoopyBP.name, Gibbs.name, MiniBucket.name, Tempering.name


def solutions(
    field: Field, query: str, limits: Limits, budget: Budget, rng: np.random.Generator, measure: bool = False
) -> Iterator[Solution]:
    """Ever better solutions. If `measure`, the last has an error even where that outlasts the answer."""
    if can_be_drawn(field):
        drawn = None
        with suppress(*REFUSALS):
            for drawn in weighted_draws(field, query, limits.memory, limits.work, budget, rng):
                yield drawn
        if drawn:
            return
    with Background() as counter:
        if _wants_counter(field, query, limits):
            seconds = _COUNTING_SECONDS if budget.seconds is None else max(budget.seconds_left, 0)
            counter.launch(Ganak(seconds, limits.memory), field, query)
        count = refusal = None
        try:
            for solution in _Race(field, query, limits, budget, rng).solutions(measure):
                yield solution
                if solution.exact:
                    return
                if count := counter.poll():
                    break
        except REFUSALS as error:
            refusal = error
        if count := count or counter.wait():  # also after a good answer, so that a seed repeats
            yield count
        elif refusal:
            raise refusal


def _wants_counter(field: Field, query: str, limits: Limits) -> bool:
    return query == "log_partition" and is_wanted(Ganak, field, limits)


class _Race:
    """Loopy BP, and then turns of the other methods, until their combined answer is good."""

    def __init__(
        self, field: Field, query: str, limits: Limits, budget: Budget, rng: np.random.Generator
    ) -> None:
        self.field = field
        self.query = query
        self.budget = budget
        self.rng, for_chains, for_buckets, for_tempering = rng.spawn(4)
        self.is_large = field.shown >= LARGE
        self.beliefs: Solution | None = None  # loopy BP's
        self.is_easy = False  # whether Gibbs sampling has shown those to be right
        buckets = MiniBucket(max_work=math.inf, max_pass=limits.mini_bucket_pass, tolerance=0)
        tempering = Tempering(max_work=math.inf, tolerance=0)
        self.chains = Entrant(Gibbs.name, lambda: EndlessGibbs(field, for_chains))
        self.explorers = [
            Entrant(buckets.name, lambda: buckets.start(field, query, for_buckets)),
            Entrant(tempering.name, lambda: tempering.start(field, query, for_tempering)),
        ]
        """Those that look for all modes, where BP and chains may share one and miss another."""
        self.entrants = [self.chains, *self.explorers] if query == "marginals" else self.explorers

    def solutions(self, measure: bool) -> Iterator[Solution]:
        with suppress(*REFUSALS):
            run = LoopyBP().start(self.field, self.query, self.rng)
            beliefs = self.budget.finish(run, LoopyBP.name, self._share_of_bp)
            self.beliefs = attrs.evolve(beliefs, backend=LoopyBP.name)
        if self.beliefs is not None:
            yield self.beliefs
            checked = self._checked(self.beliefs)
            self.is_easy = checked is not None
            if checked is not None and self.query == "marginals":
                yield checked
                return
            if self.is_easy and self.field.shown >= _BETHE_FROM and not measure:
                return

        good_since = math.inf  # the work from which the answer has been good
        while running := [entrant for entrant in self.entrants if entrant.is_running]:
            entrant = self._furthest_behind(running)
            if self._estimates() and not self.budget.allows(entrant.run):
                break
            if entrant.step(self.budget):
                solution = self._solution()
                yield solution
                good_since = min(good_since, self.budget.work) if self._is_good(solution) else math.inf
                if self.budget.seconds is None and self.budget.work > _PROBATION * good_since:
                    return
        if not self._estimates():
            raise next(entrant.refusal for entrant in self.entrants if entrant.refusal)

        if self.query == "log_partition" and all(own.lower_bound is None for own in self._estimates()):
            lower, upper = bounds(self.field, _BOUNDING_WORK, self.rng)  # too large for mini-buckets
            yield self._solution(Solution(lower_bound=lower, upper_bound=upper))

    @property
    def _share_of_bp(self) -> float:
        """On a large model no other method may get as far, so counted work lets it run to its end."""
        if not self.is_large:
            return _BP_SHARE
        return math.inf if self.budget.seconds is None else _LARGE_BP_SHARE

    def _checked(self, beliefs: Solution) -> Solution | None:
        """BP's marginals with their error, if Gibbs sampling soon shows that it is small."""
        if not beliefs.converged or self.budget.seconds is not None:
            return None
        if not self.is_large and has_constraints(self.field):  # they can hide a mode from every chain
            return None
        most_work = _LARGE_CHECK_WORK if self.is_large else _CHECK_WORK
        good = _GOOD_LARGE_MARGINALS if self.is_large else _CHECK_ERROR
        while self.chains.work < most_work and (sampled := self.chains.step(self.budget)):
            checked = combined(self.field, "marginals", [beliefs, sampled])
            if checked.backend == beliefs.backend and error_of(checked, "marginals") <= good:
                return checked
        return None

    def _furthest_behind(self, running: list[Entrant]) -> Entrant:
        """The entrant that has had the least of its share. Cheaper accuracy earns a larger share."""
        costs = [self._cost_of_accuracy(entrant) for entrant in running]
        least = min(costs)
        shares = [1.0 if cost == least else max(least / cost, _LEAST_SHARE) for cost in costs]
        had = [entrant.work / share for entrant, share in zip(running, shares)]
        return running[had.index(min(had))]

    def _cost_of_accuracy(self, entrant: Entrant) -> float:
        """A sampler's error falls with the root of its work, so this is the work for an error of 1."""
        if entrant.latest is None:
            return math.inf
        return error_of(entrant.latest, self.query) ** 2 * entrant.work

    def _estimates(self) -> list[Solution]:
        found = [self.beliefs, *(entrant.latest for entrant in self.entrants)]
        return [estimate for estimate in found if estimate is not None]

    def _solution(self, *more: Solution) -> Solution:
        best = combined(self.field, self.query, [*self._estimates(), *more])
        error = error_of(best, self.query)
        if best.exact or error == math.inf:
            return best
        advice = f"its error may be {error:.2g}; {MORE_TIME}"
        return attrs.evolve(best, converged=error <= max(_POOR[self.query], self._target), advice=advice)

    @property
    def _target(self) -> float:
        """The error at which the query ends."""
        if self.query != "log_partition":
            return _GOOD_LARGE_MARGINALS if self.is_large else _GOOD_MARGINALS
        least = _GOOD_EASY_LOG_Z if self.is_easy else _GOOD_LOG_Z
        a_variable = _GOOD_EASY_LOG_Z_A_VARIABLE if self.is_easy else _GOOD_LOG_Z_A_VARIABLE
        return min(max(least, a_variable * self.field.shown), _GOOD_LOG_Z_AT_MOST)

    def _is_good(self, solution: Solution) -> bool:
        """Whether its error is on target and, on a small model, no mode is likely to have been missed."""
        if error_of(solution, self.query) > self._target:
            return False
        if self.is_large:
            return True
        explored = [entrant.latest for entrant in self.explorers if entrant.latest]
        if any(error_of(own, self.query) <= _CONFIRMING * self._target for own in explored):
            return True
        chains_mix = self.chains.latest is not None and self.chains.latest.converged
        return chains_mix and self.budget.work > _FAIR_TRY and not has_constraints(self.field)
