"""Gibbs sampling for as long as it is stepped: ever longer runs, each from new starts."""

import attrs
import numpy as np

from msrf_graph.backends.gibbs import Gibbs
from msrf_graph.backends.shared.backend import Run, Solution
from msrf_graph.model.field import Field

_FIRST = Gibbs(sweeps=24, burn_in=12)  # about as long as loopy BP takes
_GROWTH = 4  # so that the earlier runs, which are dropped, are a quarter of the work
_STEP_WORK = 1e8  # about a tenth of a second, after which the other methods have their turn


class EndlessGibbs(Run):
    def __init__(self, field: Field, rng: np.random.Generator) -> None:
        self._field = field
        self._rng = rng
        self._settings = _FIRST
        self._run = _FIRST.start(field, "marginals", rng)
        self._earlier_work = 0.0
        self._earlier: Solution | None = None
        self._sweeps_a_step = _FIRST.burn_in

    def step(self) -> None:
        if self._run.done:
            self._start_a_longer_run()
        run = self._run
        work_before = run.work
        swept_before = run.swept
        run.run_until(min(run.swept + self._sweeps_a_step, self._settings.burn_in + self._settings.sweeps))
        work_a_sweep = (run.work - work_before) / (run.swept - swept_before)
        self._sweeps_a_step = max(1, int(_STEP_WORK / work_a_sweep))
        self.work = self._earlier_work + run.work

    def _start_a_longer_run(self) -> None:
        self._earlier = self.solution()
        self._earlier_work = self.work
        last = self._settings
        self._settings = attrs.evolve(last, sweeps=_GROWTH * last.sweeps, burn_in=_GROWTH * last.burn_in)
        self._run = self._settings.start(self._field, "marginals", self._rng)

    def solution(self) -> Solution:
        """The answer of whichever run has kept more sweeps: this one, or the one before."""
        kept = self._run.swept - self._settings.burn_in
        if self._earlier is not None and _GROWTH * kept < self._settings.sweeps:
            return self._earlier
        return self._run.solution()
