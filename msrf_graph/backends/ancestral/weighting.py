"""Marginals and ln Z from weighted draws.

Draws with weights w are worth as much as N = (sum of w)^2 / (sum of w^2) exact ones. So a probability p is
off by about sqrt(p (1 - p) / N), and the log of the mean weight by sqrt(1 / N - 1 / draws).

That misses a rare cause which would explain the evidence far better, and which no draw has met. At worst it
has the greatest weight that is possible, so the errors allow for one more such draw.

If the junction tree takes the core, its marginals and ln Z are exact, and all weights are alike.
"""

import math
from functools import partial
from typing import NamedTuple

import attrs
import numpy as np

from msrf_graph.backends.ancestral.forward import Forward
from msrf_graph.backends.ancestral.tables import tally
from msrf_graph.backends.junction_tree import JunctionTree
from msrf_graph.backends.shared.backend import Run, Solution
from msrf_graph.errors import NoSolutionFound
from msrf_graph.kernels import in_parallel
from msrf_graph.model.field import Field
from msrf_graph.model.pruning import Pruned

_FEW_DRAWS = 100  # the effective sample size from which the draws' error is believed,
_FEW_HITS = 10  # if they also weigh as much as so many draws of the greatest possible weight
_FIRST_STEP = 4096  # draws. Each step then takes as many as there have been,
_LONGEST_STEP = 5e8  # but no more nanoseconds than this
_MOST_KNOWN = 1 << 24  # states of a costly core that are drawn at once, so that its pass is repaid
_MEAN_DEVIATION = math.sqrt(2 / math.pi)  # of a standard normal


class Sums(NamedTuple):
    """Sums over some draws. The weights are in units of exp(`log_unit`), which is the largest of them."""

    log_unit: float
    weight: float  # the sum of w
    squares: float  # the sum of w^2
    by_state: np.ndarray  # like `Field.unary`: the sum of w over the draws that have each state

    def plus(self, other: "Sums") -> "Sums":
        if other.log_unit > self.log_unit:
            return other.plus(self)
        if not other.weight:
            return self
        scale = math.exp(other.log_unit - self.log_unit)
        return Sums(
            self.log_unit,
            self.weight + scale * other.weight,
            self.squares + scale**2 * other.squares,
            self.by_state + scale * other.by_state,
        )


_NO_DRAWS = Sums(-math.inf, 0.0, 0.0, np.empty(0))


class ExactCore(NamedTuple):
    """A core that the junction tree can take, with the work of one pass."""

    core: Pruned
    tree: JunctionTree
    work: float


class Weighting(Run):
    """Each step draws more. With no `exact_core`, the core is drawn forward too, and gives the weights."""

    def __init__(
        self,
        field: Field,
        query: str,
        exact_core: ExactCore | None,
        tolerance: float,
        max_work: float,
        rng: np.random.Generator,
    ) -> None:
        self._field = field
        self._query = query
        self._exact_core = exact_core
        self._tolerance = tolerance
        self._max_work = max_work
        self._rng = rng
        self._forward = Forward(field, exact_core.core if exact_core else None)
        self._exact = Solution()  # of the core
        self._is_exact = False
        if exact_core:
            self._exact = getattr(exact_core.tree, query)(exact_core.core.field, rng)
            self._is_exact = bool(exact_core.core.kept.all())
        self._log_ceiling = self._forward.log_ceiling_of_evidence()
        self._sums = _NO_DRAWS
        self.draws = 0

    @property
    def _effective_draws(self) -> float:
        """The effective sample size: the number of exact draws that would be as good."""
        return self._sums.weight**2 / self._sums.squares if self._sums.weight else 0.0

    @property
    def hits(self) -> float:
        """The total weight, in draws of the greatest weight that is possible."""
        scale = math.exp(min(self._sums.log_unit - self._log_ceiling, 0.0))
        return min(scale * self._sums.weight, self._effective_draws)

    @property
    def _is_believed(self) -> bool:
        return self._effective_draws >= _FEW_DRAWS and self.hits >= _FEW_HITS

    def step(self) -> None:
        if self._is_exact:
            self.done = True
            return
        known = self._next_cores()
        tasks = self._forward.tasks(len(known), self._rng)
        for sums in in_parallel(partial(self._sum, known), tasks):
            self._sums = self._sums.plus(sums)
        self.draws += len(known)
        self.work += len(known) * self._forward.work
        self.done = self.work >= self._max_work or (self._is_believed and self.error() <= self._tolerance)

    def _next_cores(self) -> np.ndarray:
        """(draws, variables): the states that are known in each draw of a step."""
        count = min(max(self.draws, _FIRST_STEP), math.ceil(_LONGEST_STEP / self._forward.work))
        if self._exact_core is None:
            return np.empty((count, 0), np.int32)
        core, tree, work = self._exact_core
        self.work += work
        repaid = min(work / self._forward.work, _MOST_KNOWN / (len(core.field.cardinalities) + 1))
        return tree.sample(core.field, max(count, int(repaid)), self._rng).values

    def _sum(self, known: np.ndarray, task: tuple[slice, int]) -> Sums:
        """Draw one block."""
        lanes, position = task
        states, log_weights = self._forward.block(known[lanes], position)
        log_unit = log_weights.max()
        if log_unit == -math.inf:
            return _NO_DRAWS
        weights = np.exp(log_weights - log_unit)
        by_state = np.zeros(0)
        if self._query == "marginals":
            offsets = self._field.offsets[: self._field.declared + 1]
            by_state = np.zeros(len(self._field.unary))
            tally(offsets, states, weights, by_state)
        return Sums(log_unit, weights.sum(), (weights**2).sum(), by_state)

    def error(self, times: float = 1.0) -> float:
        """The error of the query's answer, or what it would be with so many `times` the draws."""
        if self._is_exact:
            return 0.0
        if not self.hits:
            return math.inf
        if self._query == "log_partition":
            return self._log_z_error(times)
        shown = self._field.offsets[self._field.shown]
        shares = self._sums.by_state[:shown] / self._sums.weight
        deviations = np.sqrt(np.abs(shares * (1 - shares)) / (times * self._effective_draws))
        if self._exact_core:
            deviations[self._exact_core.core.entries[:shown]] = 0
        by_chance = _MEAN_DEVIATION * float(deviations.sum()) / 2 / max(self._field.shown, 1)
        return min(math.hypot(by_chance, 1 / (times * self.hits)), 1.0)

    def _log_z_error(self, times: float = 1.0) -> float:
        if self._exact_core:
            return 0.0
        by_chance = math.sqrt(max(1 / self._effective_draws - 1 / self.draws, 0.0) / times)
        return math.hypot(by_chance, math.log1p(1 / (times * self.hits)))

    def solution(self) -> Solution:
        if self._is_exact:
            return attrs.evolve(self._exact, backend="ancestral")
        if not self._effective_draws:
            raise NoSolutionFound(f"none of {self.draws:,} ancestral draws agrees with the evidence")
        sums = self._sums
        values = sums.by_state / sums.weight
        if self._exact_core:
            values[self._exact_core.core.entries] = self._exact.values
            log_z = self._exact.log_z
        else:
            log_z = self._forward.log_scale() + sums.log_unit + math.log(sums.weight / self.draws)
        is_believed = self._is_believed
        return Solution(
            values,
            converged=is_believed,
            log_z=log_z,
            error=self.error() if is_believed and self._query == "marginals" else None,
            log_z_error=self._log_z_error() if is_believed or self._exact_core else None,
            advice=f"the evidence is too unlikely for {self.draws:,} draws; use the backend 'auto'",
            backend="ancestral",
        )
