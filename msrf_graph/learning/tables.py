"""A network's parameters, as one vector: the costs of all its conditional tables, end to end.

With n examples of an entry, and a imaginary ones from the prior, the M-step makes each row of a table
proportional to n + a. That maximises the log-likelihood plus the sum of a ln p, the log of a Dirichlet prior.
An entry whose probability is 0 stays so. A noisy-OR takes part as the small tables of its `links`.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.factors.noisy_or import NoisyOr, links
from msrf_graph.learning.choices import Choices
from msrf_graph.model.assembly import starts_of
from msrf_graph.model.factor import Factor
from msrf_graph.model.family import overrides
from msrf_graph.model.network import sums_to_one


class TiedTable(NamedTuple):
    """One table, however often it is used."""

    owner: Factor | Hashable  # a factor, or the name of the root whose own costs these are
    costs: np.ndarray  # the last axis is the child's
    learned: bool


def has_own_step(owner: Any) -> bool:
    """Whether it is a factor that brings its own M-step, `refitted`."""
    return isinstance(owner, Factor) and overrides(type(owner), Factor, "refitted")


class Tables:
    """Where each table lies in the vector, and the M-step. It is the `Parameters` that `em` works with."""

    def __init__(self, tied: Sequence[TiedTable], choices: Choices) -> None:
        self.tied = tied
        self.starts = starts_of(np.array([table.costs.size for table in tied], int))
        self.given = np.concatenate([table.costs.ravel() for table in tied])
        self._widths = np.concatenate(
            [np.full(own.size // own.shape[-1], own.shape[-1]) for _, own, _ in tied]
        )
        self._rows = starts_of(self._widths)[:-1]
        self._learned = np.repeat([table.learned for table in tied], np.diff(self.starts))
        self._free = self._learned & (self.given < np.inf)
        self._prior = np.zeros(len(self.given))
        for number, (owner, costs, learned) in enumerate(tied):
            if learned:
                shape = () if isinstance(owner, NoisyOr) else costs.shape
                self.view(number, self._prior)[...] = choices.prior(owner, shape)
        self._prior[~self._free] = 0
        self._smoothed = np.flatnonzero(self._prior)
        self._with_own_step = [
            n for n, table in enumerate(tied) if table.learned and has_own_step(table.owner)
        ]

    def view(self, number: int, vector: np.ndarray) -> np.ndarray:
        """One table's view of a vector."""
        return vector[self.starts[number] : self.starts[number + 1]].reshape(self.tied[number].costs.shape)

    def maximised(self, counts: np.ndarray, old: np.ndarray) -> np.ndarray:
        counts = counts + self._prior
        costs = self._proportional_to(counts, old)
        for number in self._with_own_step:
            own = self.view(number, costs)
            own[...] = self._refitted(number, counts).tabulate(own.shape).reshape(own.shape)
        return costs

    def log_prior(self, parameters: np.ndarray) -> float:
        return -float(self._prior[self._smoothed] @ parameters[self._smoothed])

    def coordinates(self, parameters: np.ndarray) -> np.ndarray:
        """Square roots of probabilities: their squares are never negative, and small ones weigh little."""
        return np.exp(-parameters / 2, where=self._free, out=np.zeros(len(parameters)))

    def at(self, coordinates: np.ndarray) -> np.ndarray:
        return self._proportional_to(coordinates**2, self.given)

    def factor(self, number: int, parameters: np.ndarray, counts: np.ndarray) -> Factor:
        """The new factor of a table. `counts` are those from which the M-step made these parameters."""
        owner: Any = self.tied[number].owner
        if has_own_step(owner):
            return self._refitted(number, counts + self._prior)
        if isinstance(owner, NoisyOr):
            return links.noisy_or_with(owner, self.view(number, parameters))
        return owner.with_parameters(self.view(number, parameters).ravel())

    def _proportional_to(self, weights: np.ndarray, old: np.ndarray) -> np.ndarray:
        """Costs whose rows sum to 1. A row that has no weight, or is not learned, keeps its `old` costs."""
        weights = np.where(self._free, weights, 0)
        totals = np.add.reduceat(weights, self._rows).repeat(self._widths)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(totals > 0, np.log(totals) - np.log(weights), old)

    def _refitted(self, number: int, counts: np.ndarray) -> Factor:
        owner: Any = self.tied[number].owner
        counts = self.view(number, counts)
        factor = owner.refitted(counts.copy())
        if not (
            isinstance(factor, Factor)
            and sums_to_one(np.exp(-factor.tabulate(counts.shape)).reshape(counts.shape)).all()
        ):
            raise ModelError(f"{type(owner).__name__}.refitted must give a factor whose last axis sums to 1")
        return factor
