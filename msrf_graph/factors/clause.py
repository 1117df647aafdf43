"""A clause of a logical formula."""

from functools import cache

import attrs
import numpy as np
from numpy.typing import ArrayLike

from msrf_graph.errors import ModelError
from msrf_graph.factors.shared import firing
from msrf_graph.factors.shared.costs import eliminated, finite, posterior_from
from msrf_graph.factors.shared.flat import OnAList
from msrf_graph.factors.shared.rows import add_small, chain_order, is_small
from msrf_graph.factors.table import Table
from msrf_graph.model.builder import Builder
from msrf_graph.model.family import Costs, Family, Posterior, Sums

_MET = Table([np.inf, 0.0])  # on whether a clause is met: no is forbidden, and yes is free


def _indices(states: ArrayLike) -> np.ndarray:
    array = np.array(states)
    if array.ndim != 1 or array.dtype.kind not in "biu" or min(array.tolist(), default=0) < 0:
        raise ModelError(f"a Clause takes a state index for each of its variables, not {states!r}")
    array = array.astype(np.int64)
    array.setflags(write=False)
    return array


def _cost(states: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.where((states == wanted).any(axis=-1), 0.0, np.inf)


@attrs.frozen(eq=False)
class Clause(OnAList):
    """At least one variable must be in the state whose index is given for it.

    Examples
    --------
    >>> Clause([1, 0]).tabulate((2, 2))  # a or not b
    array([ 0., inf,  0.,  0.])
    """

    states: np.ndarray = attrs.field(converter=_indices)

    def cost(self, states: np.ndarray) -> np.ndarray:
        return _cost(states, self.states)

    def check(self, shape: tuple[int, ...]) -> None:
        if len(shape) != len(self.states):
            raise ModelError(f"it has {len(self.states)} states, for {len(shape)} variables")
        for state, count in zip(self.states.tolist(), shape):
            if state >= count:
                raise ModelError(f"it wants state {state} of a variable that has {count} states")

    def family(self, variables: np.ndarray, shape: tuple[int, ...]) -> Family:
        family_type = _Clauses if is_small(shape) else _LongClauses
        return family_type(variables, self.states[None].repeat(len(variables), axis=0), shape)


@attrs.frozen(eq=False)
class _Clauses(Family):
    wanted: np.ndarray  # (n, arity)
    shape: tuple[int, ...]

    def cost(self, states: np.ndarray) -> np.ndarray:
        return _cost(states, self.wanted)

    def weighted(self, weights: np.ndarray) -> Family | None:
        return self if weights.min() > 0 else None  # a positive weight leaves 0 and inf as they are

    def expand(self, builder: Builder, minimise: bool) -> None:
        add_small(builder, self)

    def sums(self) -> Sums:
        """One total, of the variables that are in their wanted states."""
        terms = self._is_wanted().astype(np.int64)
        return Sums(np.zeros_like(terms), terms, np.broadcast_to(_MET.costs, (len(self), 1, 2)))

    def _is_wanted(self) -> np.ndarray:
        """(n, arity, K): whether this state of this variable meets its clause."""
        return self.wanted[..., None] == np.arange(max(self.shape))


class _LongClauses(_Clauses):
    """Too long for a table. A variable *fires* if it is in its wanted state."""

    def expand(self, builder: Builder, minimise: bool) -> None:
        """A chain of variables that say whether the clause is met so far."""
        met = np.empty((len(self), 0), np.int32)
        order = chain_order(builder, self.variables)
        for variables, wanted in zip(self.variables[order].T, self.wanted[order].T):
            inputs = np.column_stack([met, variables])
            met = np.empty((len(self), 1), np.int32)
            for state in np.unique(wanted).tolist():
                met[wanted == state, 0] = builder.derive(_met_by(state), inputs[wanted == state], 2)
        builder.add(_MET, met)

    def messages(self, incoming: np.ndarray, minimise: bool) -> np.ndarray:
        """A variable that meets the clause leaves the others free. If it does not, one of them must."""
        fires, misses = (eliminated(costs, minimise) for costs in self._split(incoming))
        others = firing.others(fires, misses, minimise)
        return np.where(self._is_wanted(), others.free[..., None], others.some[..., None])

    def least(self, costs: Costs) -> np.ndarray:
        """Each takes its best state, but for the one that loses least by meeting the clause."""
        wanted_costs, _ = self._split(costs.singles)
        losses = wanted_costs.min(axis=-1) - finite(costs.singles.min(axis=-1))
        cheapest = np.arange(len(self)), losses.argmin(axis=1)
        states = costs.singles.argmin(axis=-1)
        states[cheapest] = self.wanted[cheapest]
        return states

    def posterior(self, costs: Costs) -> Posterior:
        return posterior_from(self.messages(costs.singles, minimise=False), costs.singles)

    def draw(self, costs: Costs, count: int, rng: np.random.Generator) -> np.ndarray:
        outcomes = np.broadcast_to(_MET.costs, (len(self), 2))
        states, _ = firing.draw(*self._split(costs.singles), outcomes, count, rng)
        return states

    def _split(self, singles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The costs (n, arity, K) with only the wanted states allowed, and with only the others."""
        singles = np.asarray(singles, float)
        is_wanted = self._is_wanted()
        return np.where(is_wanted, singles, np.inf), np.where(is_wanted, np.inf, singles)


@attrs.frozen
class _MetBy:
    """Whether the last input is in this state, or the one before it, if any, says that the clause is met."""

    state: int

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return (inputs[..., :-1].any(axis=-1) | (inputs[..., -1] == self.state)).astype(np.int64)


_met_by = cache(_MetBy)  # one object for each state, so that its links share a table
