"""The default backend: exact where that is affordable, and otherwise an approximation with its error.

`Auto._solve` tries the exact backends in turn. Past those it runs several methods in steps, and goes by what
they measure on the model in hand. The steps are chosen by counted work, never by the clock. So a seed
repeats, and a longer run is a shorter one continued.

    exact, constraint_search   the exact backends that are worth a try
    networks                   pruning and ancestral sampling, for Bayesian networks
    budget                     counted work or time, and the progress bar
    least                      the most probable assignment, between a bound and a search
    sums                       marginals and ln Z, from whichever method is measured to be best
    draws                      samples
    estimates                  one answer and its error, from several methods' estimates
    chains                     Gibbs sampling with no end
    entrants                   a method that takes turns with others
    background                 toulbar2 or Ganak, in a process of its own
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import ClassVar

import attrs
import numpy as np

from msrf_graph.backends.auto import networks
from msrf_graph.backends.auto.budget import REFUSALS, Budget
from msrf_graph.backends.auto.constraint_search import ConstraintSearch
from msrf_graph.backends.auto.exact import Limits, exact_backends
from msrf_graph.backends.enumeration import Enumerate
from msrf_graph.backends.junction_tree import MAX_MEMORY, JunctionTree
from msrf_graph.backends.shared.backend import Backend, Solution, setting
from msrf_graph.kernels import thread_count
from msrf_graph.kernels.threads import Late
from msrf_graph.model.field import Field
from msrf_graph.model.pruning import pruned

_MAX_WORK = 4e10  # table entries, which take about a minute
_WORK_A_SECOND = 4e8  # table entries that the junction tree is sure to visit, there and back, on one thread
_MOST_THREADS = 8  # past which it is not sure to gain
_EXACT_SHARE = 0.75  # of the time. If exact inference has not ended by then, the rest is for approximations
_SECOND_OPINION_WORK = 4e9  # exact inference that takes no longer than the approximations would
_QUICK_WORK = 1e7  # exact inference that is sooner done than anything else, and the most for a row of a batch


@attrs.frozen
class Auto(Backend):
    """Exact where that takes at most `max_memory` bytes and `max_work` table entries (by default 4e10).

    Otherwise it approximates, and stops when the answer is good or after about 10 s of counted work.
    With `seconds` it gives the best answer that this time allows, for each row of evidence.
    `solvers=False` does without toulbar2 and Ganak, even if they are installed.
    """

    name: ClassVar[str] = "auto"
    takes_families: ClassVar[bool] = True

    max_memory: float = setting(MAX_MEMORY, 0.0)
    max_work: float | None = setting(None, 0.0)
    seconds: float | None = setting(None, 0.0, below=1e9)
    solvers: bool = True

    def marginals(self, field: Field, rng: np.random.Generator) -> Solution:
        return self._solve(field, "marginals", rng)

    def most_probable(self, field: Field, rng: np.random.Generator) -> Solution:
        return self._solve(field, "most_probable", rng)

    def sample(self, field: Field, n: int, rng: np.random.Generator) -> Solution:
        return self._solve(field, "sample", rng, n)

    def log_partition(self, field: Field, rng: np.random.Generator) -> Solution:
        return self._solve(networks.without_barren(field, self.max_memory), "log_partition", rng)

    def rows(self, field: Field, unaries: np.ndarray, query: str) -> list[Solution] | None:
        if self.limits(query).work < _QUICK_WORK:
            return None
        return JunctionTree(self.max_memory).rows(field, unaries, query)

    def limits(self, query: str) -> Limits:
        """What exact inference may take for this query."""
        work = _MAX_WORK if self.max_work is None else self.max_work
        if self.seconds is not None:
            in_time = _EXACT_SHARE * self.seconds * _WORK_A_SECOND * min(thread_count(), _MOST_THREADS)
            if query != "marginals":  # the other queries have no distribute pass
                in_time *= 2
            work = min(max(in_time, _QUICK_WORK), math.inf if self.max_work is None else self.max_work)
        return Limits(self.max_memory, work, self.solvers)

    def _solve(self, field: Field, query: str, rng: np.random.Generator, n: int = 0) -> Solution:
        """The first exact answer, or else the best approximation. `n` is the number of draws."""

        def ask(backend: Backend) -> Solution:
            arguments = (field, n, rng) if query == "sample" else (field, rng)
            solution = getattr(backend, query)(*arguments)
            return attrs.evolve(solution, backend=backend.name)

        limits = self.limits(query)
        budget = Budget(self.seconds)
        with budget.timing():
            with suppress(Late), budget.until(_EXACT_SHARE):
                for backend in exact_backends(field, query, limits, budget):
                    is_quick = isinstance(backend, JunctionTree) and limits.exact_work <= _QUICK_WORK
                    with suppress(*REFUSALS), budget.until(math.inf if is_quick else _EXACT_SHARE):
                        return ask(backend)
            try:
                return budget.last_of(_approximations(field, query, n, limits, budget, rng))
            except REFUSALS:  # a slow answer is better than none
                for backend in (Enumerate(), JunctionTree(self.max_memory)):
                    with suppress(*REFUSALS):
                        return ask(backend)
                raise

    def candidates(self, field: Field, query: str) -> tuple[str, ...]:
        """The names of the backends that it runs for a query, in order, unless an answer is good before."""
        from msrf_graph.backends.ancestral import Ancestral
        from msrf_graph.backends.auto import draws, least, sums

        limits = self.limits(query)
        if query == "log_partition":
            field = networks.without_barren(field, self.max_memory)
        tried: tuple[str, ...] = ()
        for backend in exact_backends(field, query, limits, Budget(None)):
            if isinstance(backend, Ancestral) and not backend.eliminates(pruned(field).field):
                tried = (backend.name,)  # by rejection, if the evidence is likely enough
            elif not isinstance(backend, ConstraintSearch) or backend.settles(field, query):
                return *tried, backend.name
        if query == "most_probable":
            return least.names(field, limits)
        if query == "sample":
            return *tried, *draws.NAMES
        if not networks.can_be_drawn(field):
            return sums.names(field, query, limits)
        if Ancestral(limits.memory, limits.work).eliminates(pruned(field).field, give_up=limits.work):
            return (Ancestral.name,)
        return Ancestral.name, *sums.names(field, query, limits)


def _approximations(
    field: Field, query: str, n: int, limits: Limits, budget: Budget, rng: np.random.Generator
) -> Iterator[Solution]:
    """Ever better solutions."""
    # Only now, since the approximate backends take as long to import as the rest of the package does.
    from msrf_graph.backends.auto import draws, least, sums

    if query == "most_probable":
        return least.solutions(field, limits, budget, rng)
    if query == "sample":
        return draws.solutions(field, n, budget, rng)
    return sums.solutions(field, query, limits, budget, rng)


def second_opinion(field: Field, query: str, rng: np.random.Generator) -> Solution:
    """A solution with an error or a bound, to hold another against. For draws it has marginals."""
    from msrf_graph.backends.auto import least, sums

    query = "marginals" if query == "sample" else query
    if query == "log_partition":
        field = networks.without_barren(field, MAX_MEMORY)
    limits = Limits(MAX_MEMORY, _SECOND_OPINION_WORK, solvers=False)
    budget = Budget(None)
    with budget.timing():
        for backend in exact_backends(field, query, limits, budget):
            with suppress(*REFUSALS):
                return getattr(backend, query)(field, rng)
        if query == "most_probable":
            return budget.last_of(least.solutions(field, limits, budget, rng))
        return budget.last_of(sums.solutions(field, query, limits, budget, rng, measure=True))
