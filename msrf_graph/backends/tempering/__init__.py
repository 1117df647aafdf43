"""Parallel tempering: marginals, draws and ln Z, from a ladder of replicas between an easy model and this.

The rung at inverse temperature beta has

    p(x) proportional to q(x)^(1 - beta) exp(-beta E(x) - penalty(beta) violations(x))

The *reference* q, at beta = 0, is a product whose Z is 1. The penalty grows without bound, so beta = 1 is the
model with its hard constraints.

In a *scan*, every replica is moved on its own rung by exact draws of blocks, and then neighbours may swap.
With c_k(x) the cost of x on rung k, and d_k = c_(k+1) - c_k, the replicas x on rung k and y on rung k + 1
swap with probability

    min(1, exp(d_k(y) - d_k(x)))

Even and odd k take turns, so a replica keeps its direction until a swap is refused (Syed, Bouchard-Cote,
Deligiannidis and Doucet, 2022). Replicas thus carry fresh states from the reference to the model, and the
ratios of neighbours' Z multiply to its Z.

Several ladders run independently, and their differences give the errors. Half have a uniform reference, which
favours no mode. The others fit theirs to the model, from a state of low energy (Surjanovic and others, 2022).
That is a much shorter way where one mode has the weight, and it passes by a first-order transition.

    rungs             the steps of a scan
    ladder, tuning    a ladder's rounds, and what is chosen between them; `starts` has its first states
    estimates         from the ladders to an answer and its errors
    sampler, moves    the blocks that are redrawn; `planning` lays them out
    packs, energies   the draws of 16 replicas side by side, and their energies
    costs, totals     the model as those read it; `vectors` has their arithmetic
"""

import math
from functools import partial
from typing import ClassVar

import attrs
import numpy as np

from msrf_graph import batches
from msrf_graph.backends.junction_tree.expansion import own_part
from msrf_graph.backends.shared.backend import Iterative, Run, Solution, setting
from msrf_graph.backends.shared.feasibility import prune
from msrf_graph.backends.tempering.costs import StoredCosts, is_kept
from msrf_graph.backends.tempering.estimates import Estimate, Estimates, compared, pooled, summed_over_modes
from msrf_graph.backends.tempering.ladder import Ladder
from msrf_graph.backends.tempering.moves import JoinedMoves
from msrf_graph.backends.tempering.packs import Path, Scratch
from msrf_graph.backends.tempering.rungs import (
    Record,
    Rungs,
    cost_difference,
    move_pack,
    record_draw,
    record_pair,
    swap,
)
from msrf_graph.backends.tempering.sampler import Sampler
from msrf_graph.backends.tempering.starts import cold_start, random_starts, starting_work
from msrf_graph.errors import Unsupported
from msrf_graph.kernels import loop, uniform
from msrf_graph.model.field import Field

# Amounts of work.
_FIRST_STEP = 5e6
_LONGEST_STEP = 3.5e8
_WORTH_THREADS = 2e7  # in a step
_POOLING_WORK = 1e6  # after each step,
_STATE_WORK = 600.0  # and for each state

# Shares of work.
_STEP_GROWTH = 0.5  # of a step, beside all before it
_PLANNING_SHARE = 0.3  # at most, for making larger blocks
_DRAWING_SHARE = 0.3  # for the scans from which draws are taken
_MINOR_SHARE = 0.2  # for the ladders whose reference is doing worse,
_LEAST_SHARE = 0.05  # or for fitted ones, which are less of a check,
_FAR_WORSE = 4.0  # if their error is so many times as large

_NATS = 3.0  # of ln Z, that are as bad as a total variation of 1
_GOOD = 0.03  # an error that is called converged, whatever the tolerance

# An error that has just come out small is likely to be too small.
_PROBATION = 2  # so the run goes on, to so many times its work by then,
_RELAPSE = 2  # and starts to wait again if the error rises to so many tolerances


@loop
def scan(
    costs: StoredCosts,
    path: Path,
    moves: JoinedMoves,
    rungs: Rungs,
    scratch: Scratch,
    record: Record,
    first: int,
    count: int,
    position: int,
) -> int:
    """Take `count` scans of one ladder. Returns how many replicas came to the top from the reference."""
    arrivals = 0
    for turn in range(first, first + count):
        # Every replica is moved, 16 at a time, and its energy is measured.
        for pack in range(len(rungs.states)):
            move_pack(costs, path, moves, rungs, scratch, record, pack, turn, position)
            position += len(costs.cliques.cardinalities)

        # Neighbours are compared, and every other pair may swap.
        for rung in range(rungs.top):
            lower = cost_difference(rungs, rung, rung)  # d_k(x)
            upper = cost_difference(rungs, rung, rung + 1)  # d_k(y)
            record_pair(record, rung, lower, upper)
            if rung % 2 == turn % 2 and uniform(position + rung) < math.exp(upper - lower):
                swap(rungs, rung)
        position += len(rungs.betas)
        for rung in range(rungs.top, len(rungs.betas) - 1):  # these are all the model, so none refuses
            if rung % 2 == turn % 2:
                swap(rungs, rung)

        if rungs.rising[rungs.top]:
            arrivals += 1
        rungs.rising[rungs.top] = False
        rungs.rising[0] = True
        if len(record.draws):
            record_draw(record, rungs, turn - first, count)
    return arrivals


@attrs.frozen
class Tempering(Iterative):
    """Marginals, draws and ln Z, with errors from independent ladders. Its trace is the error.

    It stops after `max_work`, counted in about nanoseconds, or some time after the error is below
    `tolerance`. That is a mean total variation, or for ln Z a third of the nats. It runs so many `ladders`
    from each of its two references.
    """

    name: ClassVar[str] = "tempering"
    takes_families: ClassVar[bool] = True

    max_work: float = setting(1e10, 0.0)
    tolerance: float = setting(0.005, 0.0)
    ladders: int = setting(4, 2)

    @classmethod
    def answers(cls, query: str) -> bool:
        return query != "most_probable"

    def start(self, field: Field, query: str, rng: np.random.Generator) -> "Ladders":
        if not self.answers(query):
            raise Unsupported("tempering does not give the most probable assignment")
        return Ladders(self, field, query, rng)

    def log_partition(self, field: Field, rng: np.random.Generator) -> Solution:
        return self.start(field, "log_partition", rng).finish()

    def sample(self, field: Field, n: int, rng: np.random.Generator) -> Solution:
        run = self.start(field, "sample", rng)
        run.finish()
        return run.draws(n)


class Ladders(Run):
    """A run. Whatever the query, its solution has marginals, ln Z and the errors of both."""

    def __init__(self, settings: Tempering, field: Field, query: str, rng: np.random.Generator) -> None:
        self.settings = settings
        self.query = query
        self.rng = rng
        self.given = field
        self.field = prune(field.expanded(is_kept))
        most_work = _LONGEST_STEP / (2 * settings.ladders)  # for one scan
        sampler = Sampler(self.field, most_work)
        self.sampler = sampler

        self.uniform: list[Ladder] = []
        self.fitted: list[Ladder] = []
        self.least_log_z = -math.inf  # Z is at least the weight of any one assignment
        for number, start in enumerate(random_starts(self.field, settings.ladders, rng)):
            cold = cold_start(self.field, sampler, start, number, rng)
            self.uniform.append(Ladder(sampler, start, most_work, rng, fitted=False))
            self.fitted.append(Ladder(sampler, cold, most_work, rng, fitted=True))
            self.least_log_z = max(self.least_log_z, -self.field.energy(cold))

        self.estimates: Estimates  # from the first step on
        self.fitted_share = 0.5  # of the next step's work
        self.trace: list[float] = []
        self.own_work = settings.ladders * starting_work(self.field, sampler)  # beside ladders and sampler
        self.budget = settings.max_work * (1 - _DRAWING_SHARE if query == "sample" else 1)
        self.good_since = math.inf  # the work by which the error fell below the tolerance
        self._count_work()

    def step(self) -> None:
        """Every ladder goes on for a while. Then their estimates are compared."""
        sampler = self.sampler
        work = min(max(_STEP_GROWTH * self.work, _FIRST_STEP), _LONGEST_STEP)
        if self._wants_larger_blocks():
            work -= sampler.growing_work()
            sampler.grow(self.rng)
        self._advance(max(work, 0))

        of_uniform = pooled(self.field, [ladder.kept(sampler) for ladder in self.uniform])
        of_fitted = summed_over_modes(self.field, [ladder.kept(sampler) for ladder in self.fitted])
        self.estimates = compared(self.field, of_uniform, of_fitted)
        self.fitted_share = self._fitted_share()
        self.own_work += _POOLING_WORK + _STATE_WORK * len(self.field.unary)
        self._count_work()

        self.trace.append(min(self._error(estimate.doubted()) for estimate in self.estimates))
        if self.trace[-1] < self.settings.tolerance:
            self.good_since = min(self.good_since, self.work)
        elif self.trace[-1] > _RELAPSE * self.settings.tolerance:
            self.good_since = math.inf
        self.done = self.work >= min(self.budget, _PROBATION * self.good_since)

    def _wants_larger_blocks(self) -> bool:
        """Whether it can afford them, and one of the last two levels is in use."""
        sampler = self.sampler
        if sampler.work + sampler.growing_work() > _PLANNING_SHARE * self.work:
            return False
        return any(ladder.levels.max() >= len(sampler.levels) - 2 for ladder in self.uniform + self.fitted)

    def _advance(self, work: float) -> None:
        count = self.settings.ladders
        tasks = [(ladder, work * (1 - self.fitted_share) / count) for ladder in self.uniform]
        tasks += [(ladder, work * self.fitted_share / count) for ladder in self.fitted]
        advance = partial(_advanced, self.sampler)
        ladders = batches.together(advance, tasks) if work > _WORTH_THREADS else list(map(advance, tasks))
        self.uniform = ladders[:count]
        self.fitted = ladders[count:]

    def _count_work(self) -> None:
        of_ladders = sum(ladder.work for ladder in self.uniform + self.fitted)
        self.work = self.own_work + self.sampler.work + of_ladders

    def _error(self, estimate: Estimate) -> float:
        """In what was asked for."""
        return estimate.log_z_error / _NATS if self.query == "log_partition" else estimate.error

    def _fitted_share(self) -> float:
        """Most work goes to the reference that would have the smaller error, had both had the same."""
        uniform_error = self._error(self.estimates.uniform) * math.sqrt(self.uniform[0].work)
        fitted_error = self._error(self.estimates.fitted) * math.sqrt(self.fitted[0].work)
        if fitted_error < uniform_error and self.estimates.fitted.trusted:
            return 1 - _MINOR_SHARE
        return _MINOR_SHARE if fitted_error < _FAR_WORSE * uniform_error else _LEAST_SHARE

    def _fitted_is_better(self) -> bool:
        """For marginals. Ladders that are stuck tell more by their ln Z than by their marginals."""
        of_uniform = self.estimates.uniform.doubted()
        of_fitted = self.estimates.fitted.doubted()
        if of_uniform.trusted or of_fitted.trusted:
            return of_fitted.error < of_uniform.error
        return of_fitted.log_z_error < of_uniform.log_z_error

    def solution(self) -> Solution:
        floor = self.sampler.costs.floor
        reported = Estimates(*(estimate.doubted().rounded(floor) for estimate in self.estimates))
        for_marginals = reported.fitted if self._fitted_is_better() else reported.uniform
        for_log_z = min(reported, key=lambda estimate: estimate.log_z_error)
        asked = for_log_z if self.query == "log_partition" else for_marginals
        advice = "independent ladders disagree" if asked.trusted else "replicas are stuck on their ladders"
        return Solution(
            own_part(self.given, self.field, for_marginals.marginals),
            converged=asked.trusted and self._error(asked) <= max(self.settings.tolerance, _GOOD),
            log_z=max(for_log_z.log_z, self.least_log_z),
            trace=tuple(self.trace),
            advice=f"{advice}; raise max_work",
            error=for_marginals.error,
            log_z_error=for_log_z.log_z_error,
        )

    def draws(self, n: int) -> Solution:
        """After any step, n draws. For them the better ladders run on, for nearly half the work so far."""
        if self._fitted_is_better():
            ladders, estimate = self.fitted, self.estimates.fitted
        else:
            ladders, estimate = self.uniform, self.estimates.uniform
        work = self.work * _DRAWING_SHARE / (1 - _DRAWING_SHARE) / len(ladders)
        tasks = list(zip(ladders, self.rng.multinomial(n, estimate.shares)))
        advanced, found = zip(*batches.together(partial(_drawn, self.sampler, work), tasks))
        ladders[:] = advanced  # workers give back copies
        self._count_work()

        declared = self.given.declared
        draws = np.zeros((n, len(self.given.cardinalities)), np.int32)
        draws[self.rng.permutation(n), :declared] = np.concatenate(found)[:, :declared]
        return attrs.evolve(self.solution(), values=self.given.derive(draws))


def _advanced(sampler: Sampler, task: tuple[Ladder, float]) -> Ladder:
    ladder, work = task
    ladder.advance(scan, sampler, work)
    return ladder


def _drawn(sampler: Sampler, work: float, task: tuple[Ladder, int]) -> tuple[Ladder, np.ndarray]:
    ladder, count = task
    return ladder, ladder.draws(scan, sampler, count, work)
