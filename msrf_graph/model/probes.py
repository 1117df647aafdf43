"""Notices that a factor has changed since it was compiled, as when its function reads an array that has.

A table is a copy, and cannot change. A factor that is too large for one is called again by each query. So its
costs at some random states are kept, and compared.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from msrf_graph.errors import ModelError

_MOST_STATES = 1 << 16  # rows times arity, which takes a plain cost under a millisecond
_FEWEST_ROWS = 4


class Probe(NamedTuple):
    cost: Callable[[np.ndarray], np.ndarray]
    states: np.ndarray  # (rows, arity)
    costs: np.ndarray  # (rows,): what `cost` gave for them when the model was compiled
    name: str

    @classmethod
    def of(cls, cost: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...], name: str) -> "Probe":
        rows = max(_MOST_STATES // len(shape), _FEWEST_ROWS)
        states = np.random.default_rng(0).integers(shape, size=(rows, len(shape)))
        return cls(cost, states, np.array(cost(states.copy())), name)

    def check(self) -> None:
        if not np.array_equal(self.cost(self.states.copy()), self.costs, equal_nan=True):
            raise ModelError(f"{self.name} has changed its costs since it was compiled; compile it again")
