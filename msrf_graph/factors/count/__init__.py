"""A cost on how many variables are on.

Given the count, only each variable's *extra* matters: its cost of being on, less that of being off. The least
cost of a count k takes the k lowest extras, so minimising is a sort. Summing is in `summing.py`.
"""

from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import ArrayLike

from msrf_graph.errors import ModelError
from msrf_graph.factors.count import summing
from msrf_graph.factors.count.chain import add_chains
from msrf_graph.factors.shared.costs import (
    choose,
    eliminated,
    extra_cost,
    finite,
    probabilities,
    sum_of_others,
    sums_before,
    sums_from,
    thresholds,
)
from msrf_graph.factors.shared.flat import OnAList
from msrf_graph.factors.shared.rows import add_small, in_parts, is_small
from msrf_graph.model.builder import Builder
from msrf_graph.model.factor import frozen_array
from msrf_graph.model.family import Costs, Effort, Family, Posterior, Sums

# Rough nanoseconds, and bytes, for each variable.
_SORTING = 50
_SUMMING = 500
_DRAWING = 30
_BYTES = 400

_DRAWS_TOGETHER = 64  # at least, since each part of the draws finds the bands anew
_STREAM = 1 << 32  # random numbers that are set aside for one draw of one clique


def _costs(costs: ArrayLike) -> np.ndarray:
    array = frozen_array(costs, "a Count's costs", infinite=True, separate=True)
    if array.ndim != 1:
        raise ModelError(f"a Count's costs are a list, with one for each count, not of shape {array.shape}")
    return array


@attrs.frozen(eq=False)
class Count(OnAList):
    """Costs `costs[n]`, where n of its variables are not in their first state.

    Examples
    --------
    >>> Count([np.inf, 0, 2]).tabulate((2, 2))  # at least one, and rather not both
    array([inf,  0.,  0.,  2.])
    """

    symmetric = True
    learned = ("costs",)

    costs: np.ndarray = attrs.field(converter=_costs)

    def cost(self, states: np.ndarray) -> np.ndarray:
        return self.costs[np.count_nonzero(states, axis=-1)]

    def check(self, shape: tuple[int, ...]) -> None:
        if len(self.costs) != len(shape) + 1:
            raise ModelError(
                f"it needs {len(shape) + 1} costs, for 0 to {len(shape)}, and has {len(self.costs)}"
            )

    def counts(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(np.count_nonzero(states, axis=-1), weights, len(self.costs))

    def family(self, variables: np.ndarray, shape: tuple[int, ...]) -> Family:
        family_type = _Counts if is_small(shape) else _LongCounts
        return family_type(variables, np.broadcast_to(self.costs, (len(variables), len(self.costs))), shape)


class _Sorted(NamedTuple):
    """Each clique's variables as off or on, in the order of their extras. All are (n, arity)."""

    bases: np.ndarray  # the cost of the cheaper of the two, in the scope's order
    extras: np.ndarray  # ascending
    ranks: np.ndarray  # each variable's place among the extras

    @classmethod
    def of(cls, singles: np.ndarray, minimise: bool) -> "_Sorted":
        singles = np.asarray(singles, float)
        off = singles[..., 0]
        on = eliminated(singles[..., 1:], minimise)
        extras = extra_cost(on, off)
        rows = np.arange(len(extras))[:, None]
        order = extras.argsort(axis=1)
        ranks = np.empty_like(order)
        ranks[rows, order] = np.arange(order.shape[1])
        return cls(np.minimum(off, on), np.ascontiguousarray(extras[rows, order]), ranks)

    def cheapest(self) -> np.ndarray:
        """The least cost of each count (n, arity + 1), less the bases."""
        return sums_before(np.maximum(self.extras, 0)) + sums_from(np.maximum(-self.extras, 0))

    def unsorted(self, messages: np.ndarray, states: int) -> np.ndarray:
        """Messages (n, arity, K) in the scope's order, from those for off and on (n, 2, arity) in this order.

        The other variables' bases are added back, and every state but the first gets the message for on.
        """
        binary = messages[np.arange(len(messages))[:, None], :, self.ranks]
        binary += sum_of_others(self.bases)[..., None]
        return binary if states == 2 else binary[..., np.minimum(np.arange(states), 1)]


@attrs.frozen(eq=False)
class _Counts(Family):
    costs: np.ndarray  # (n, arity + 1)
    shape: tuple[int, ...]

    def cost(self, states: np.ndarray) -> np.ndarray:
        return self.costs[np.arange(len(self)), np.count_nonzero(states, axis=-1)]

    def weighted(self, weights: np.ndarray) -> Family | None:
        costs = self.costs * weights[:, None]
        return attrs.evolve(self, costs=costs) if costs.min() > -np.inf else None

    def expand(self, builder: Builder, minimise: bool) -> None:
        add_small(builder, self)

    def sums(self) -> Sums:
        """One total, of the variables that are on."""
        most = max(self.shape)
        terms = np.broadcast_to(np.minimum(np.arange(most), 1), (*self.variables.shape, most))
        return Sums(np.zeros_like(terms), terms, self.costs[:, None])


class _LongCounts(_Counts):
    """Too long for a table."""

    def expand(self, builder: Builder, minimise: bool) -> None:
        add_chains(builder, self.variables, self.costs)

    def messages(self, incoming: np.ndarray, minimise: bool) -> np.ndarray:
        variables = _Sorted.of(incoming, minimise)
        if minimise:
            messages = self._minimised(variables)
        else:
            messages, _ = self._summed(variables)
        return variables.unsorted(messages, incoming.shape[-1])

    def least(self, costs: Costs) -> np.ndarray:
        variables = _Sorted.of(costs.singles, minimise=True)
        counts = (variables.cheapest() + self.costs).argmin(axis=1)
        on = variables.ranks < counts[:, None]
        return np.where(on, _only_on(costs.singles).argmin(axis=-1), 0)

    def posterior(self, costs: Costs) -> Posterior:
        variables = _Sorted.of(costs.singles, minimise=False)
        messages, totals = self._summed(variables)
        beliefs = variables.unsorted(messages, costs.singles.shape[-1]) + costs.singles
        return Posterior(-(totals + variables.bases.sum(axis=1)), probabilities(beliefs))

    def draw(self, costs: Costs, count: int, rng: np.random.Generator) -> np.ndarray:
        variables = _Sorted.of(costs.singles, minimise=False)
        cliques, arity = self.variables.shape
        # Each draw reads its own stretch of the stream of `uniform`, so threads cannot change the result.
        positions = rng.integers(1 << 62) + _STREAM * np.arange(cliques * count).reshape(cliques, count)
        states = np.empty((count, cliques, arity), np.int32)

        def draw_rows(rows: slice) -> None:
            def draw_some(numbers: slice) -> None:
                own = positions[rows, numbers].copy()
                on = np.empty((*own.shape, arity), np.int8)
                summing.draw(variables.extras[rows], self.costs[rows].copy(), own, on)
                states[numbers, rows] = np.take_along_axis(on, variables.ranks[rows, None], 2).swapaxes(0, 1)

            in_parts(draw_some, count, (rows.stop - rows.start) * arity * _DRAWING, _DRAWS_TOGETHER)

        in_parts(draw_rows, cliques, arity * (_SUMMING + count * _DRAWING))
        if max(self.shape) > 2:  # a variable that is on, and so is 1, now draws which of its states it takes
            states *= choose(thresholds(_only_on(costs.singles)), rng.random(states.shape))
        return states

    def effort(self, minimise: bool) -> Effort:
        size = self.variables.size
        return Effort(size * (_SORTING if minimise else _SUMMING), size * _BYTES)

    def _minimised(self, variables: _Sorted) -> np.ndarray:
        """The max-product messages (n, 2, arity) for off and on, in the order of the extras.

        Leave out the variable of rank r. The cheapest k others are then the first k if k <= r, and otherwise
        the first k + 1 without it. So two running minima, one from each end, serve all ranks.
        """
        cheapest = variables.cheapest()
        own_off = finite(np.maximum(-variables.extras, 0))
        own_on = finite(np.maximum(variables.extras, 0))
        messages = []
        for costs in (self.costs[:, :-1], self.costs[:, 1:]):  # of the others' count, if it is off, and on
            up_to_rank = np.minimum.accumulate(costs + cheapest[:, :-1], axis=1)
            from_rank = np.minimum.accumulate((costs + cheapest[:, 1:])[:, ::-1], axis=1)[:, ::-1]
            messages.append(np.minimum(up_to_rank - own_off, from_rank - own_on))
        return np.stack(messages, axis=1)

    def _summed(self, variables: _Sorted) -> tuple[np.ndarray, np.ndarray]:
        """The sum-product messages (n, 2, arity), laid out likewise, and -ln Z (n,). Both lack the bases."""
        cliques, arity = self.variables.shape
        messages = np.full((cliques, 2, arity), np.inf)
        totals = np.empty(cliques)

        def send(rows: slice) -> None:
            summing.send(variables.extras[rows], self.costs[rows].copy(), messages[rows], totals[rows])

        in_parts(send, cliques, arity * _SUMMING)
        return messages, totals


def _only_on(singles: np.ndarray) -> np.ndarray:
    """The costs with the first state forbidden."""
    return np.where(np.arange(singles.shape[-1]) == 0, np.inf, singles)
