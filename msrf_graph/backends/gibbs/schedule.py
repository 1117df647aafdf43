"""What each sweep of a run is for: its temperature, and whether it is kept or gives a draw."""

from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np

_COOLING = 50.0  # annealing ends so many times colder than it starts, where next to no change is accepted

_QUENCH_SWEEPS = 12  # a dense model orders within a few once it is cold enough
_QUENCH_SHARE = 0.25  # of a short run's sweeps, the most that a quench adds
_QUENCH_BETA = 64.0  # at its end. With K states, disorder can last to about K / (2 ln K) past the transition

_NOT_SAVED = np.zeros(1, bool)


class Stage(NamedTuple):
    """Sweeps that one call of a kernel can make."""

    betas: np.ndarray  # (sweeps,) inverse temperatures
    saved: np.ndarray  # (sweeps,) whether the states after it are a draw
    half: int | None  # 0 or 1: which half of the kept sweeps they are in, for R-hat. None: they are not kept


def one_sweep(beta: float) -> Stage:
    """A stage of a single sweep, which gives no draw."""
    return Stage(np.array([beta]), _NOT_SAVED, None)


@attrs.frozen
class Schedule:
    """`burn_in` sweeps, and then `sweeps` more.

    In sampling, `hot` is None. The later sweeps are kept, and `draws` of them, evenly spaced, give a draw.
    In annealing, the burn-in is at the temperature `hot`, and the later sweeps cool geometrically from it.
    """

    burn_in: int
    sweeps: int
    draws: int = 0
    hot: float | None = None

    @property
    def total(self) -> int:
        return self.burn_in + self.sweeps

    @property
    def quench_sweeps(self) -> int:
        return min(_QUENCH_SWEEPS, int(_QUENCH_SHARE * self.total))

    def kept(self, swept: int) -> tuple[int, int]:
        """How many of the first `swept` sweeps are in each half."""
        kept = max(swept - self.burn_in, 0)
        first = min(kept, self.sweeps // 2)
        return first, kept - first

    def stages(self, first: int, last: int, longest: int) -> Iterator[Stage]:
        """The sweeps first:last, `longest` at a time, and cut where the burn-in and the first half end."""
        phases: list[tuple[int, int | None]]  # where each ends, and its `Stage.half`
        if self.hot is None:
            phases = [(self.burn_in, None), (self.burn_in + self.sweeps // 2, 0), (self.total, 1)]
        else:
            phases = [(self.total, None)]
        for end, half in phases:
            while first < min(end, last):
                stop = min(first + longest, end, last)
                yield Stage(self._betas(first, stop), self._saved(first, stop), half)
                first = stop

    def quench(self, longest: int) -> Iterator[Stage]:
        """The sweeps that take a cold chain to low energy, before its first."""
        betas = np.geomspace(1, _QUENCH_BETA, self.quench_sweeps)
        for first in range(0, len(betas), longest):
            some = betas[first : first + longest]
            yield Stage(some, np.zeros(len(some), bool), None)

    def _betas(self, first: int, stop: int) -> np.ndarray:
        if self.hot is None:
            return np.ones(stop - first)
        cooled = np.maximum(np.arange(first - self.burn_in, stop - self.burn_in), 0)
        return _COOLING ** (cooled / max(self.sweeps - 1, 1)) / self.hot

    def _saved(self, first: int, stop: int) -> np.ndarray:
        if not self.draws or first < self.burn_in:
            return np.zeros(stop - first, bool)
        # A sweep gives a draw if it raises the number of draws that are due.
        due = np.arange(first - self.burn_in, stop - self.burn_in + 1) * self.draws // self.sweeps
        return due[1:] > due[:-1]
