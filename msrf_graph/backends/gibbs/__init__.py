"""Gibbs sampling: redraw each variable in turn from its distribution given all the others.

    p(x_v = x | the rest) is proportional to exp(-beta * (unary_v(x) + sum of v's cliques' costs))

A chain begins at `init`, and `step` takes it one sweep on. Marginals average the conditional distributions,
which is less noisy than counting draws. MAP raises the inverse temperature beta until the chain freezes.

    state, guesses   a chain, and where it starts
    schedule         each sweep's temperature and purpose; `temperature` finds where annealing starts
    sampler          what the chains share
    effort           what a run takes
    sites, kernels   redraws of single variables; `spins` has quicker ones for binary pairwise models
    moves            the moves that families offer
    mixing           R-hat and the error
    stiffness        soft constraints that annealing must treat as hard ones
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import ClassVar

import attrs
import numpy as np

from msrf_graph import batches
from msrf_graph.backends.gibbs import stiffness
from msrf_graph.backends.gibbs.guesses import cold_starts, guesses
from msrf_graph.backends.gibbs.mixing import pool
from msrf_graph.backends.gibbs.sampler import Sampler
from msrf_graph.backends.gibbs.schedule import Schedule, Stage
from msrf_graph.backends.gibbs.sites import Sites, Turns, in_one_part, in_parts
from msrf_graph.backends.gibbs.state import Chain, Cold, init, starts
from msrf_graph.backends.gibbs.temperature import top_temperature, unit_near
from msrf_graph.backends.shared.backend import Iterative, Run, Solution, setting
from msrf_graph.backends.shared.descent import descend
from msrf_graph.kernels import checkpoint, in_parallel, thread_count
from msrf_graph.model.evidence import ByNode
from msrf_graph.model.field import Field

_NOT_KEPT = np.empty(0)  # in place of a chain's sums, for sweeps that do not count towards the marginals
_WORTH_THREADS = 2000  # reads in a sweep, below which chains spend their time in Python, one at a time

# The second annealing, for stiff terms, takes up to the work of the first, or this if it is more.
_SECOND_WORK = 5e8
_FEWEST_SECOND_SWEEPS = 20  # if it cannot afford so many, it is left out


def step(sampler: Sampler, sites: Sites, turns: Turns, beta: float, sums: np.ndarray) -> None:
    """One sweep of `sites.chain`, at the inverse temperature `beta`.

    `sums` is laid out like `Field.unary`. Unless it is empty, each conditional distribution is added to it.
    """
    chain = sites.chain

    # Some families offer a move, which changes many variables at once.
    if sampler.moves:
        for move in sampler.moves:
            move.apply(chain.states, 1 / beta, chain.rng)
        sites.load()

    # Each variable is drawn from its conditional distribution: here, those that need Python for it.
    for variable in sites.slow:
        costs = sites.conditionals.of(np.array([variable]))[0]
        weights = np.exp(-beta * (costs - costs.min()))
        probabilities = weights / weights.sum()
        sites.conditionals.change(variable, chain.rng.choice(len(costs), p=probabilities))
        if len(sums):
            first = sampler.field.offsets[variable]
            sums[first : first + len(costs)] += probabilities

    # Kernels do the same for the others. Variables of one colour share no clique, so threads can share them.
    for parts in turns:
        in_parallel(partial(sites.redraw, beta, sums), parts)

    # Ejection chains cross the hard constraints that single variables cannot.
    sites.end_sweep(beta, sums)
    chain.position += sites.random_numbers


@attrs.frozen
class Gibbs(Iterative):
    """Marginals with R-hat, samples, and MAP by annealing. Its trace is the chains' mean energy.

    Each chain keeps `sweeps` sweeps, after `burn_in`. `sample` spaces its draws evenly over them, and
    runs more if it needs more. Annealing cools during `sweeps`, after `burn_in` at its top temperature
    `hot`, which by default follows the costs. `moves=False` declines the moves that factors offer.
    Without `init`, half of the chains start at random and half at low energy.
    `init` may also be a list with a whole assignment for each chain: `init=answer.ends` resumes a run.

    A run has converged if no variable's R-hat is above 1.05. Among the pixels of a large image some always
    are, so it has also converged if its `.error`, a mean over the variables, is within `tolerance`.
    """

    name: ClassVar[str] = "gibbs"
    takes_families: ClassVar[bool] = True

    sweeps: int = setting(2000, 1)
    burn_in: int = setting(200, 0)
    chains: int = setting(4, 1)
    init: ByNode | Sequence[ByNode] | None = attrs.field(default=None, eq=False, repr=False)
    moves: bool = True
    hot: float | None = setting(None, 1e-9, below=1e300)  # `unit_near` needs a finite power of two
    tolerance: float | None = setting(None, 0.0)

    def start(self, field: Field, query: str, rng: np.random.Generator) -> "ChainsRun":
        if query == "most_probable":
            return _Annealing(self, field, rng)
        return _Sampling(self, Schedule(self.burn_in, self.sweeps), field, rng)

    def sample(self, field: Field, n: int, rng: np.random.Generator) -> Solution:
        per_chain = math.ceil(n / self.chains)
        schedule = Schedule(self.burn_in, max(self.sweeps, per_chain), draws=per_chain)
        run = _Sampling(self, schedule, field, rng)
        solution = run.finish()
        draws = np.stack([np.concatenate(chain.draws) for chain in run.chains], axis=1)  # (draws, chains, V)
        return attrs.evolve(solution, values=draws.reshape(per_chain * self.chains, -1)[:n])


def advance(field: Field, states: np.ndarray, sweeps: int, rng: np.random.Generator) -> np.ndarray:
    """Where one chain is, so many sweeps after the allowed `states`. Both are (field.declared,)."""
    sampler = Sampler(field, quick=True)
    chain = init(sampler.field, sampler.field.completed(states), rng)
    sites = sampler.sites(chain)
    for stage in Schedule(burn_in=sweeps, sweeps=0).stages(0, sweeps, sampler.longest_stage()):
        _run_stage(sampler, sites, in_one_part(sites), stage)
    return chain.states[: field.declared]


def check_start(field: Field) -> None:
    """Raise the error that would keep a chain on this field from starting, if there is one."""
    starts(Sampler(field).field, 1, None, np.random.default_rng(0))


def _run_stage(sampler: Sampler, sites: Sites, turns: Turns, stage: Stage) -> None:
    """A stage's sweeps. If `step` would only call kernels, on one thread, a kernel runs the whole loop."""
    checkpoint()
    chain = sites.chain
    sums = _NOT_KEPT if stage.half is None else chain.sums[stage.half]
    draws = np.empty((np.count_nonzero(stage.saved), len(chain.states)), np.int32)
    if sampler.moves or len(sites.slow) or any(len(parts) > 1 for parts in turns):
        rows = iter(draws)
        for beta, saved in zip(stage.betas, stage.saved):
            step(sampler, sites, turns, beta, sums)
            if saved:
                sites.store()
                next(rows)[:] = chain.states
    else:
        sites.sweeps(stage, sums, draws)
        chain.position += len(stage.betas) * sites.random_numbers
    sites.store()
    sites.end_stage(len(stage.betas), sums)
    if len(draws):
        chain.draws.append(draws)


def _quench(sampler: Sampler, schedule: Schedule, chain: Chain, cold: Cold) -> None:
    """Take the chain to a state of low energy: by quick cooling, or to its guess if that is lower."""
    sites = sampler.sites(chain)
    for stage in schedule.quench(sampler.longest_stage()):
        _run_stage(sampler, sites, in_one_part(sites), stage)
    energy = sampler.field.energy
    if cold.guess is not None and energy(cold.guess) < energy(chain.states) + cold.margin:
        chain.states[:] = cold.guess


def _run_chain(
    sampler: Sampler, schedule: Schedule, first: int, last: int, chain_count: int, chain: Chain
) -> Chain:
    """The chain, after the sweeps first:last. Cutting a sweep into parts changes none of its draws."""
    if first == 0 and chain.cold is not None:
        _quench(sampler, schedule, chain, chain.cold)
    sites = sampler.sites(chain)
    has_spare_threads = sampler.sweep_reads > _WORTH_THREADS and thread_count() > chain_count
    turns = in_parts(sites) if has_spare_threads else in_one_part(sites)
    for stage in schedule.stages(first, last, sampler.traced_stage(schedule.total)):
        _run_stage(sampler, sites, turns, stage)
        chain.energies.append(sampler.field.energy(chain.states))
        if schedule.hot is not None and chain.energies[-1] < chain.best_energy:
            chain.best_energy = chain.energies[-1]
            chain.best = chain.states.copy()
    return chain


class ChainsRun(Run):
    """Chains side by side: on threads or, where there are any, on workers."""

    def __init__(
        self, sampler: Sampler, schedule: Schedule, first_states: list[np.ndarray], rng: np.random.Generator
    ) -> None:
        self.schedule = schedule
        self.sampler = sampler
        self.field = sampler.field
        self.chains = [init(self.field, states, rng) for states in first_states]
        self.swept = 0
        self.work = sampler.effort.start

    def step(self) -> None:
        self.run_until(self.swept + 1)

    def finish(self) -> Solution:
        if not self.done:
            self.run_until(self.schedule.total)
        return self.solution()

    def run_until(self, last: int) -> None:
        """Take every chain on, until it has made `last` sweeps in all."""
        run = partial(_run_chain, self.sampler, self.schedule, self.swept, last, len(self.chains))
        if batches.elsewhere() and last > self.swept + 1:
            self.chains = batches.together(run, self.chains)
        elif self.sampler.sweep_reads > _WORTH_THREADS:
            self.chains = in_parallel(run, self.chains)
        else:
            self.chains = [run(chain) for chain in self.chains]
        sweeps = last - self.swept
        self.work += len(self.chains) * self.sampler.effort_for(sweeps, self.schedule.total)
        self.swept = last
        self.done = last == self.schedule.total

    def trace(self) -> tuple[float, ...]:
        """The chains' mean energy after each stage."""
        by_stage = zip(*(chain.energies for chain in self.chains))
        return tuple(sum(energies) / len(energies) for energies in by_stage)


class _Sampling(ChainsRun):
    """Chains at the model's own temperature, for marginals and draws."""

    def __init__(self, settings: Gibbs, schedule: Schedule, field: Field, rng: np.random.Generator) -> None:
        sampler = Sampler(field, settings.moves)
        super().__init__(sampler, schedule, starts(sampler.field, settings.chains, settings.init, rng), rng)
        if settings.init is None and settings.chains > 1:
            count = settings.chains // 2
            for chain, cold in zip(self.chains[-count:], cold_starts(self.field, count)):
                chain.cold = cold
            self.work += count * sampler.effort_for(schedule.quench_sweeps, schedule.total)
        self.tolerance = settings.tolerance

    def solution(self) -> Solution:
        marginals, r_hat, error, advice = pool(self.sampler, self.chains, self.schedule.kept(self.swept))
        worst_error = 1.0 if error is None else error  # no total variation is larger
        if self.tolerance is not None and worst_error <= self.tolerance:
            advice = ""
        ends = np.array([chain.states for chain in self.chains])
        return Solution(
            marginals,
            converged=not advice,
            r_hat=r_hat,
            trace=self.trace(),
            advice=advice,
            ends=ends,
            error=error,
        )


class _Annealing(ChainsRun):
    """Cooling and descent. Where terms are stiff, it does both again at the scale of the small costs."""

    def __init__(self, settings: Gibbs, field: Field, rng: np.random.Generator) -> None:
        hot = settings.hot or top_temperature(field)
        sampler = Sampler(field, settings.moves, unit_near(hot))
        schedule = Schedule(settings.burn_in, settings.sweeps, hot=hot)
        super().__init__(sampler, schedule, starts(sampler.field, settings.chains, settings.init, rng), rng)
        self.settings = settings
        for chain in self.chains:
            chain.best = chain.states.copy()
            chain.best_energy = self.field.energy(chain.states)

    def solution(self) -> Solution:
        if self.done:
            return self._final
        return Solution(self._best_seen(), converged=False, trace=self.trace())

    def _best_seen(self) -> np.ndarray:
        return min(self.chains, key=lambda chain: chain.best_energy).best

    @cached_property
    def _final(self) -> Solution:
        ends = [descend(self.field, chain.states) for chain in self.chains]
        advice = ""
        if self.settings.hot is None and not self.sampler.moves:
            ends, advice = stiffness.cross(self.field, ends, self._anneal_again, self.schedule.total)
        best = min(ends, key=self.field.energy)
        others = [self._best_seen()]
        if self.settings.init is None:
            others += guesses(self.field, 1)
        for states in others:
            if self.field.energy(states) < self.field.energy(best):
                best = descend(self.field, states)
        return Solution(best, converged=not advice, trace=self.trace(), advice=advice)

    def _anneal_again(self, hard: Field, ends: list[np.ndarray], hot: float) -> list[np.ndarray]:
        """Where chains end on the `hard` model, after as many sweeps as are affordable."""
        sampler = Sampler(hard, moves=False, unit=unit_near(hot), quick=True)
        affordable = max(self.work, _SECOND_WORK) / len(ends) / sampler.effort.sweep
        schedule = Schedule(burn_in=0, sweeps=int(min(affordable, self.schedule.sweeps)), hot=hot)
        if schedule.sweeps < min(_FEWEST_SECOND_SWEEPS, self.schedule.sweeps):
            return ends
        again = ChainsRun(sampler, schedule, ends, self.chains[0].rng)
        again.run_until(schedule.total)
        self.work += again.work
        return [descend(hard, chain.states) for chain in again.chains]
