"""Expectation-maximisation (Dempster, Laird and Rubin, 1977), with longer steps and several starts.

    E-step    how often each table entry is expected to occur in the examples, given what they show
    M-step    the parameters that would be the likeliest if those counts had been observed

No step lowers the *objective*, which is the log-likelihood plus the log of the prior. But where much is
hidden the steps are short. SQUAREM (Varadhan and Roland, 2008) extends the curve through three successive
points, takes one more step from there, and keeps the result only if the objective has not fallen.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

import numpy as np

from msrf_graph.errors import ImpossibleEvidence

_CYCLE = 3  # steps: a plain one, a leap, and a plain one after it
_REACH_GROWTH = 4  # by which the longest leap grows when it succeeds, and shrinks when one fails
_FIRST_ROUND = 3  # cycles that every start is given. Each later round is twice as long, for half the starts

Expect = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""The E-step: parameters -> the log-likelihood, and the expected counts."""


class Parameters(Protocol):
    """What EM needs to know about a vector of parameters."""

    def maximised(self, counts: np.ndarray, old: np.ndarray) -> np.ndarray:
        """The M-step. What the counts say nothing about keeps its `old` value."""

    def log_prior(self, parameters: np.ndarray) -> float: ...

    def coordinates(self, parameters: np.ndarray) -> np.ndarray:
        """The parameters in a form in which any vector stands for valid ones."""

    def at(self, coordinates: np.ndarray) -> np.ndarray:
        """The way back from `coordinates`."""


class Point(NamedTuple):
    """Some parameters, with all that one E-step and one M-step find out about them."""

    parameters: np.ndarray
    log_likelihood: float
    objective: float
    counts: np.ndarray
    successor: np.ndarray  # the parameters that the M-step makes of those counts


class Ascent:
    """EM from one start. It has converged when a cycle gains no more than `tolerance`."""

    def __init__(
        self, expect: Expect, space: Parameters, start: np.ndarray, most_steps: int, tolerance: float
    ) -> None:
        self._expect = expect
        self._space = space
        self._most_steps = most_steps
        self._tolerance = tolerance
        self._reach = float(_REACH_GROWTH)  # the longest leap that may be tried
        self.point = self._evaluated(start)
        self.source = self.point
        """The point whose successor `point` is."""
        self.steps = 0
        self.gain = np.inf

    @property
    def converged(self) -> bool:
        return self.gain <= self._tolerance

    @property
    def done(self) -> bool:
        return self.converged or self.steps >= self._most_steps

    def cycle(self) -> None:
        """One plain step of EM and then, if there are steps to spare, a leap."""
        before = self.point
        self.source = before
        self.point = self._evaluated(before.successor)
        if self.steps + _CYCLE <= self._most_steps:
            self._leap(before)
            self.steps += _CYCLE
        else:
            self.steps += 1
        self.gain = abs(self.point.objective - before.objective)

    def _evaluated(self, parameters: np.ndarray) -> Point:
        log_likelihood, counts = self._expect(parameters)
        successor = self._space.maximised(counts, parameters)
        objective = log_likelihood + self._space.log_prior(parameters)
        return Point(parameters, log_likelihood, objective, counts, successor)

    def _leap(self, before: Point) -> None:
        """Follow the parabola through the last point, this one and the next. A length of 1 gives the next."""
        path = before.parameters, self.point.parameters, self.point.successor
        first, second, third = map(self._space.coordinates, path)
        velocity = second - first
        bend = third - second - velocity
        length = self._reach
        if np.linalg.norm(velocity) < self._reach * np.linalg.norm(bend):
            length = max(float(np.linalg.norm(velocity) / np.linalg.norm(bend)), 1)
        with suppress(ImpossibleEvidence):  # the leap may land on a probability of 0
            leap = self._evaluated(self._space.at(first + 2 * length * velocity + length**2 * bend))
            landing = self._evaluated(leap.successor)
            if landing.objective >= self.point.objective:
                self.source = leap
                self.point = landing
                self._reach = max(self._reach, length * _REACH_GROWTH)
                return
        self._reach = max(length / _REACH_GROWTH, 1)


def best_of(ascents: Sequence[Ascent], watch: Callable[[Ascent], None]) -> Ascent:
    """Run them side by side, and drop the worse half after each round. The last one runs to its end."""
    cycles = _FIRST_ROUND
    while len(ascents) > 1:
        for ascent in ascents:
            for _ in range(cycles):
                if not ascent.done:
                    ascent.cycle()
                    watch(ascent)
        ascents = sorted(ascents, key=lambda ascent: -ascent.point.objective)[: (len(ascents) + 1) // 2]
        cycles *= 2
    (best,) = ascents
    while not best.done:
        best.cycle()
        watch(best)
    return best
