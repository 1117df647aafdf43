"""The parity check of an error-correcting code."""

import attrs
import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.factors.parity_messages import min_sum, sum_product
from msrf_graph.factors.shared.flat import OnAList
from msrf_graph.factors.table import Table
from msrf_graph.model.builder import Builder
from msrf_graph.model.configurations import Shape
from msrf_graph.model.family import Family, Sums

_DIRECT = 4  # bits up to which a table is smaller than a chain of partial sums


def _cost(states: np.ndarray, odd: bool | np.ndarray) -> np.ndarray:
    ones = np.einsum("...i->...", states.astype(np.int64, copy=False))  # quicker than `sum` on short rows
    return np.where((ones & 1) == odd, 0.0, np.inf)


@attrs.frozen
class Parity(OnAList):
    """On binary variables: the number of ones must be even or, if `odd`, odd.

    Examples
    --------
    >>> Parity().tabulate((2, 2))
    array([ 0., inf, inf,  0.])
    """

    symmetric = True

    odd: bool = attrs.field(default=False, converter=bool)

    def cost(self, states: np.ndarray) -> np.ndarray:
        return _cost(states, self.odd)

    def check(self, shape: Shape) -> None:
        if wrong := set(shape) - {2}:
            raise ModelError(f"its variables need 2 states, and one has {wrong.pop()}")

    def family(self, variables: np.ndarray, shape: Shape) -> Family:
        return _Checks(variables, np.full(len(variables), self.odd))


def _xor(states: np.ndarray) -> np.ndarray:
    return states[..., 0] ^ states[..., 1]


_EVEN = Parity()
_ODD = Parity(odd=True)


@attrs.frozen(eq=False)
class _Checks(Family):
    odd: np.ndarray  # (n,)

    def cost(self, states: np.ndarray) -> np.ndarray:
        return _cost(states, self.odd)

    def weighted(self, weights: np.ndarray) -> Family | None:
        return self if weights.min() > 0 else None  # a positive weight leaves 0 and inf as they are

    def expand(self, builder: Builder, minimise: bool) -> None:
        """A chain of partial sums, and a table on its end and the last bits."""
        first, *bits = self.variables.T
        while len(bits) >= _DIRECT:
            first = builder.derive(_xor, np.column_stack([first, bits.pop(0)]), 2)
        ends = np.column_stack([first, *bits])
        shape = (2,) * ends.shape[1]
        builder.add(Table(_EVEN.tabulate(shape).reshape(shape)), ends[~self.odd])
        builder.add(Table(_ODD.tabulate(shape).reshape(shape)), ends[self.odd])

    def messages(self, incoming: np.ndarray, minimise: bool) -> np.ndarray:
        send = min_sum if minimise else sum_product
        outgoing = np.empty(incoming.shape)
        send(incoming.astype(float, copy=False).ravel(), self.odd.ravel(), outgoing.ravel())
        return outgoing

    def sums(self) -> Sums:
        """One total, of the bits that are on."""
        count, arity = self.variables.shape
        terms = np.broadcast_to([0, 1], (count, arity, 2))
        costs = np.where(np.arange(arity + 1) % 2 == self.odd[:, None, None], 0.0, np.inf)
        return Sums(np.zeros_like(terms), terms, costs)
