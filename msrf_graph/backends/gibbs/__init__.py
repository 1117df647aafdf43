"""Gibbs sampling: redraw each variable in turn from its distribution given all the others.

    p(x_v = x | the rest) is proportional to exp(-(unary_v(x) + sum of v's cliques' costs) / T)

Marginals average these conditional distributions, which is less noisy than counting draws. MAP lowers
the temperature T towards 0. Variables that hard constraints tie together are also redrawn as blocks,
and so are those of a factor that offers a move.
"""

from collections.abc import Sequence
from typing import ClassVar

import attrs
import numpy as np

from msrf_graph.backends.base import Iterative, Run, Solution, setting
from msrf_graph.backends.gibbs.chains import Chain, Sampler
from msrf_graph.backends.gibbs.mixing import Moments
from msrf_graph.kernels import in_parallel
from msrf_graph.model.evidence import ByNode
from msrf_graph.model.field import Field


@attrs.frozen
class Gibbs(Iterative):
    """Marginals with R-hat, samples, and MAP by annealing. Its trace is the chains' mean energy.

    Each chain keeps `sweeps` sweeps, after `burn_in`. `sample` spaces its draws evenly over them, and
    runs more if it needs more. Annealing cools during `sweeps`, after `burn_in` at its top temperature
    `hot`, which by default follows the costs. `moves=False` declines the block moves that factors offer.
    `init` may also be a list with a whole assignment for each chain.
    """

    name: ClassVar[str] = "gibbs"

    sweeps: int = setting(2000, 1)
    burn_in: int = setting(200, 0)
    chains: int = setting(4, 1)
    init: ByNode | Sequence[ByNode] | None = attrs.field(default=None, eq=False, repr=False)
    moves: bool = True
    hot: float | None = setting(None, 1e-9)

    def start(self, field: Field, query: str, rng: np.random.Generator) -> Run:
        return _Annealing(self, field, rng) if query == "most_probable" else _Sampling(self, field, rng, 0)

    def sample(self, field: Field, n: int, rng: np.random.Generator) -> Solution:
        each = -(-n // self.chains)
        run = _Sampling(attrs.evolve(self, sweeps=max(self.sweeps, each)), field, rng, each)
        solution = run.finish()
        draws = np.stack([chain.draws for chain in run.chains], axis=1)
        return attrs.evolve(solution, values=draws.reshape(each * self.chains, -1)[:n])


class _Chains(Run):
    def __init__(self, settings: Gibbs, field: Field, rng: np.random.Generator, draws: int) -> None:
        self.sampler = Sampler(field, settings.moves)
        self.chains = self.sampler.start(settings.chains, settings.init, draws, rng)
        self.burn_in, self.total, self.swept = settings.burn_in, settings.burn_in + settings.sweeps, 0
        self.trace: list[float] = []

    def step(self) -> None:
        self.advance(1)

    def finish(self) -> Solution:
        while not self.done:  # in batches, to spare Python calls
            self.advance(self.sampler.batch(self.total))
        return self.solution()

    def advance(self, sweeps: int) -> None:
        raise NotImplementedError

    def sweep(self, temperatures: np.ndarray, slots: np.ndarray, keep: bool) -> list[float]:
        """One sweep of every chain at each temperature. Returns their energies."""

        def run(chain: Chain) -> float:
            chain.sweep(1 / temperatures, slots, keep)
            return self.sampler.field.energy(chain.states)

        energies = in_parallel(run, self.chains) if self.sampler.threaded else list(map(run, self.chains))
        self.trace.append(sum(energies) / len(energies))
        self.swept += len(temperatures)
        self.done = self.swept == self.total
        return energies


class _Sampling(_Chains):
    def __init__(self, settings: Gibbs, field: Field, rng: np.random.Generator, draws: int) -> None:
        super().__init__(settings, field, rng, draws)
        self.stops = [self.burn_in, self.burn_in + settings.sweeps // 2, self.total]  # R-hat compares halves
        self.moments, self.pending = Moments(self.sampler), 0
        self.slots = np.full(self.total, -1)  # the draw that each sweep gives
        self.slots[self.burn_in + np.arange(1, draws + 1) * settings.sweeps // max(draws, 1) - 1] = range(
            draws
        )

    def advance(self, sweeps: int) -> None:
        stop = min(self.swept + sweeps, *(stop for stop in self.stops if stop > self.swept))
        slots, keep = self.slots[self.swept : stop], self.swept >= self.burn_in
        self.sweep(np.ones(len(slots)), slots, keep)
        self.pending += keep * len(slots)
        if self.pending and stop in self.stops:
            for chain in self.chains:
                self.moments.add(chain.sums(self.pending), self.pending)
                chain.forget()
            self.pending = 0

    def solution(self) -> Solution:
        moments = self.moments if self.done else self.moments.so_far(self.chains, self.pending)
        r_hat, advice = moments.diagnose()
        return Solution(
            moments.mean(),
            converged=not advice,
            ends=np.array([chain.states for chain in self.chains]),
            r_hat=r_hat,
            trace=tuple(self.trace),
            advice=advice,
        )


class _Annealing(_Chains):
    def __init__(self, settings: Gibbs, field: Field, rng: np.random.Generator) -> None:
        super().__init__(settings, field, rng, 0)
        hot = settings.hot or 2 * self.sampler.typical_cost()
        self.temperatures = np.append(
            np.full(self.burn_in, hot), np.geomspace(hot, hot / 50, settings.sweeps)
        )
        starts = [(self.sampler.field.energy(chain.states), chain.states.copy()) for chain in self.chains]
        self.lowest, self.best = min(starts, key=lambda start: start[0])

    def advance(self, sweeps: int) -> None:
        temperatures = self.temperatures[self.swept : self.swept + sweeps]
        energies = self.sweep(temperatures, np.full(len(temperatures), -1), keep=False)
        if min(energies) < self.lowest:
            self.lowest, self.best = min(energies), self.chains[int(np.argmin(energies))].states.copy()

    def solution(self) -> Solution:
        best = self.best
        if self.done:
            ends = [best, *(chain.states for chain in self.chains)]
            best = min(map(self.sampler.descend, ends), key=self.sampler.field.energy)
        return Solution(best, converged=self.done, trace=tuple(self.trace))
