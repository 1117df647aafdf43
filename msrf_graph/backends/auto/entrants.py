"""A method that takes turns with others."""

from collections.abc import Callable

import attrs

from msrf_graph.backends.auto.budget import REFUSALS, Budget
from msrf_graph.backends.shared.backend import Run, Solution


@attrs.define(eq=False)
class Entrant:
    """A method that is started at its first turn, and drops out if it ends or refuses the model."""

    name: str
    start: Callable[[], Run]
    run: Run | None = None
    latest: Solution | None = None
    refusal: Exception | None = None

    @property
    def work(self) -> float:
        return self.run.work if self.run else 0.0

    @property
    def is_running(self) -> bool:
        return self.refusal is None and not (self.run and self.run.done)

    def step(self, budget: Budget) -> Solution | None:
        """Its solution after one more step, or None if it refuses."""
        try:
            self.run = self.run or self.start()
            budget.step(self.run, self.name)
            self.latest = attrs.evolve(self.run.solution(), backend=self.name)
        except REFUSALS as refusal:
            self.refusal = refusal
            return None
        return self.latest
