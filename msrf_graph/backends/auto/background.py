"""An optional solver, at work in the background while `auto` goes on with its own methods."""

import math
from contextlib import ExitStack, suppress

import attrs

from msrf_graph.backends.auto.budget import REFUSALS
from msrf_graph.backends.auto.exact import Limits
from msrf_graph.backends.shared.backend import Solution
from msrf_graph.backends.solvers.job import External, Job
from msrf_graph.errors import Unsupported
from msrf_graph.kernels.threads import sparing_a_core
from msrf_graph.model.field import Field

_LEAST_WORK = 1e9  # a solver in a process of its own cannot be held to a lower `max_work`


def is_wanted(solver: type[External], field: Field, limits: Limits) -> bool:
    """Whether the user allows an optional solver, and it suits the model."""
    return limits.solvers and limits.work >= _LEAST_WORK and solver.suits(field)


class Background(ExitStack):
    """A solver that has a core until it ends, or the `with` block does. If it gives up, it has no answer."""

    _job: Job | None = None
    _name = ""

    def launch(self, solver: External, field: Field, query: str) -> None:
        with suppress(*REFUSALS, Unsupported):
            self._job = self.enter_context(solver.launch(field, query))
            self._name = solver.name
            self.enter_context(sparing_a_core())

    def poll(self) -> Solution | None:
        """Its answer, if it has one by now. That is given only once."""
        return self.wait(0)

    def wait(self, seconds: float = math.inf) -> Solution | None:
        """Wait so long for its answer. By default, wait until its own limit."""
        if self._job is None:
            return None
        try:
            solution = self._job.wait(seconds)
        except (*REFUSALS, Unsupported):
            self._end()
            return None
        if solution is None:
            return None
        self._end()
        return attrs.evolve(solution, backend=self._name)

    def _end(self) -> None:
        self._job = None
        self.close()
