"""The constraint of assignments, timetables and Sudoku."""

from collections.abc import Callable

import attrs
import numpy as np

from msrf_graph.factors.all_different import bethe, matching, subsets
from msrf_graph.factors.all_different.expansion import add_cliques
from msrf_graph.factors.shared.costs import posterior_from
from msrf_graph.factors.shared.flat import OnAList
from msrf_graph.factors.shared.rows import in_parts
from msrf_graph.model.builder import Builder
from msrf_graph.model.family import Costs, Effort, Family, Posterior, Sums

_MOST_ENTRIES = 1 << 20  # of the table of subsets: 20 variables of 20 states, or 10 of 1,000
_BYTES = 32  # for each variable and state
_SUBSET_BYTES = 16  # for each entry of the table of subsets: a float64 in each of two passes

# Rough nanoseconds.
_MATCHING = 20  # for each variable and state
_MATCHING_CALL = 3000
_SUBSETS = 10  # for each variable and entry of the table


def _cost(states: np.ndarray) -> np.ndarray:
    return np.where(np.diff(np.sort(states, axis=-1), axis=-1).all(axis=-1), 0.0, np.inf)


@attrs.frozen
class AllDifferent(OnAList):
    """No two variables may share a state.

    Examples
    --------
    >>> AllDifferent().tabulate((2, 2))
    array([inf,  0.,  0., inf])
    """

    symmetric = True
    compares = True

    def cost(self, states: np.ndarray) -> np.ndarray:
        return _cost(states)

    def family(self, variables: np.ndarray, shape: tuple[int, ...]) -> Family:
        # Some k variables cannot all differ if none of them has k states.
        if any(states < k for k, states in enumerate(sorted(shape), 1)):
            return _Pigeonholes(variables, shape)
        if subsets.entries(shape) <= _MOST_ENTRIES:
            return _SmallAssignments(variables, shape)
        return _Assignments(variables, shape)


@attrs.frozen(eq=False)
class _Constraints(Family):
    shape: tuple[int, ...]

    def cost(self, states: np.ndarray) -> np.ndarray:
        return _cost(states)

    def weighted(self, weights: np.ndarray) -> Family | None:
        return self if weights.min() > 0 else None  # a positive weight leaves 0 and inf as they are


class _Pigeonholes(_Constraints):
    """Some of the variables have fewer states among them than they number, so nothing is allowed."""

    def expand(self, builder: Builder, minimise: bool) -> None:
        builder.add_tables(np.full((len(self), self.shape[0]), np.inf), self.variables[:, :1])


class _Assignments(_Constraints):
    """Of any size. Minimising is exact, and sum-product messages are approximate."""

    def expand(self, builder: Builder, minimise: bool) -> None:
        add_cliques(builder, self.variables, self.shape)

    def sums(self) -> Sums:
        """A total for each state, of the variables that are in it."""
        most = max(self.shape)
        slots = np.broadcast_to(np.arange(most), (*self.variables.shape, most))
        at_most_one = np.broadcast_to([0.0, 0.0, np.inf], (len(self), most, 3))
        return Sums(slots, np.ones_like(slots), at_most_one)

    def messages(self, incoming: np.ndarray, minimise: bool) -> np.ndarray:
        return _sent(matching.messages if minimise else bethe.messages, incoming, self._matching_time())

    def least(self, costs: Costs) -> np.ndarray:
        states, _ = matching.cheapest(costs.singles)
        return states

    def effort(self, minimise: bool) -> Effort:
        return Effort(len(self) * self._matching_time(), _BYTES * self.variables.size * max(self.shape))

    def _matching_time(self) -> float:
        return _MATCHING_CALL + _MATCHING * len(self.shape) * max(self.shape)


class _SmallAssignments(_Assignments):
    """With few enough subsets for exact sums."""

    def messages(self, incoming: np.ndarray, minimise: bool) -> np.ndarray:
        if minimise:
            return super().messages(incoming, minimise)
        return _sent(subsets.messages, incoming, self._subsets_time())

    def posterior(self, costs: Costs) -> Posterior:
        return posterior_from(self.messages(costs.singles, minimise=False), costs.singles)

    def draw(self, costs: Costs, count: int, rng: np.random.Generator) -> np.ndarray:
        states = np.empty((count, *self.variables.shape), np.int64)
        seed = int(rng.integers(1 << 62))

        def draw_rows(rows: slice) -> None:
            own = np.random.default_rng([seed, rows.start])
            states[:, rows] = subsets.draw(costs.singles[rows], count, own)

        in_parts(draw_rows, len(self), self._subsets_time())
        return states

    def effort(self, minimise: bool) -> Effort:
        matching_effort = super().effort(minimise)
        if minimise:
            return matching_effort
        tables = _SUBSET_BYTES * subsets.entries(self.shape)  # of the one clique that is worked on
        return Effort(len(self) * self._subsets_time(), matching_effort.memory + tables)

    def _subsets_time(self) -> float:
        return _SUBSETS * len(self.shape) * subsets.entries(self.shape)


def _sent(send: Callable[[np.ndarray], np.ndarray], incoming: np.ndarray, nanoseconds: float) -> np.ndarray:
    """`send` on all rows, which take about this long each."""
    messages = np.empty(incoming.shape)

    def send_rows(rows: slice) -> None:
        messages[rows] = send(np.asarray(incoming[rows], float))

    in_parts(send_rows, len(incoming), nanoseconds)
    return messages
