"""What `auto` may spend on a query: counted work, or time."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Any

from numba.core import event

from msrf_graph.backends.shared.backend import Run, Solution
from msrf_graph.display.bar import Bar
from msrf_graph.errors import NoSolutionFound, TooLarge
from msrf_graph.kernels.interpreting import stop_interpreting
from msrf_graph.kernels.threads import Late, deadline

REFUSALS = TooLarge, NoSolutionFound
"""The errors by which one method gives up, and leaves the query to the others."""

WORK = 2e10
"""The budget if no time is given, in the units of `Run.work`: about ten seconds on two cores."""

MORE_TIME = "allow more time with Auto(seconds=) or --seconds"

_MARGIN = 0.02  # of the time, for checking the answer and keying it by node
_GROWTH = 1.5  # a run's next step may take so many times as long as its last
_QUIET_SECONDS = 1.0  # no bar flashes up for a query that ends before
_COMPILE = "numba:compile"


class Budget(event.Listener):
    """So many `seconds` or, if that is None, `WORK` of counted work.

    Its clock stands still while numba compiles, which happens once on a machine. numba calls `on_start` and
    `on_end` around each compilation.
    """

    def __init__(self, seconds: float | None) -> None:
        if seconds is not None:
            stop_interpreting()  # or it would be paid for out of these seconds
        self.seconds = seconds
        self.work = 0.0
        self._started = time.monotonic()
        self._compiling_since = math.inf
        self._depth = 0  # of nested compilations
        self._last_steps: dict[Run | None, float] = {}  # the seconds that each run's last step took
        self._bar = Bar()

    @contextmanager
    def timing(self) -> Iterator[None]:
        """The block in which the query is answered."""
        with (
            closing(self._bar),
            nullcontext() if self.seconds is None else event.install_listener(_COMPILE, self),
        ):
            yield

    def on_start(self, _: Any) -> None:
        self._depth += 1
        self._compiling_since = min(self._compiling_since, time.monotonic())

    def on_end(self, _: Any) -> None:
        if self._depth == 1:
            self._started += time.monotonic() - self._compiling_since
            self._compiling_since = math.inf
        self._depth = max(self._depth - 1, 0)  # another thread may have begun before we listened

    @property
    def elapsed(self) -> float:
        return min(time.monotonic(), self._compiling_since) - self._started

    @property
    def seconds_left(self) -> float:
        return math.inf if self.seconds is None else (1 - _MARGIN) * self.seconds - self.elapsed

    @property
    def share(self) -> float:
        """How much has been spent, from 0 to 1."""
        if self.seconds is None:
            return min(self.work / WORK, 1.0)
        return min(self.elapsed / self.seconds, 1.0) if self.seconds else 1.0

    def until(self, share: float) -> Any:
        """A context in which work raises `Late` past this share of the time. Counted work never does."""
        if self.seconds is None or share == math.inf:
            return deadline(None)
        spare = (1 - share) * self.seconds
        return deadline(lambda: self.seconds_left < spare)

    def allows(self, run: Run | None) -> bool:
        """Whether there is enough left for another step."""
        return self.work < WORK if self.seconds is None else self._has_time_for(run)

    def _has_time_for(self, run: Run | None) -> bool:
        return self.seconds_left > _GROWTH * self._last_steps.get(run, 0.0)

    def step(self, run: Run, title: str) -> None:
        """Take one step of a run, and charge for it. `title` is for the progress bar."""
        began = self.elapsed
        work = run.work if run in self._last_steps else 0.0  # the first step pays for the start
        run.step()
        self.work += run.work - work
        self._last_steps[run] = self.elapsed - began
        self.show(title)

    def show(self, title: str) -> None:
        if self.elapsed > _QUIET_SECONDS:
            self._bar.show(self.share, title)

    def finish(self, run: Run, title: str, share: float = math.inf) -> Solution:
        """Step a run at least once, and then until it ends, or the time or a `share` of the budget does."""
        self.step(run, title)
        while not run.done and self._has_time_for(run) and self.share < share:
            self.step(run, title)
        return run.solution()

    def last_of(self, solutions: Iterator[Solution]) -> Solution:
        """The last solution that comes in time. The first is waited for, as it is better late than never."""
        last = next(solutions)
        with suppress(Late, *REFUSALS), self.until(1.0):
            for solution in solutions:
                last = solution
        return last
