"""A factor from a function, for when a class is too much."""

import inspect
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.model.configurations import Shape
from msrf_graph.model.factor import Factor


@attrs.frozen
class Function(Factor):
    """Costs from a vectorised function of the scope's state indices.

    A function of one argument gets the states as `Factor.cost` does, (..., arity). A function of
    several gets one array for each node.

    Examples
    --------
    >>> Function(lambda states: states.sum(-1) % 2).tabulate((2, 2))
    array([0., 1., 1., 0.])
    >>> Function(lambda a, b: a > b).tabulate((2, 2))
    array([0., 0., 1., 0.])
    """

    f: Callable[..., Any]
    _arguments: int = attrs.field(init=False, repr=False)

    @_arguments.default
    def _count_arguments(self) -> int:
        if not callable(self.f):
            raise ModelError(f"mg.Function needs a function, not {type(self.f).__name__}")
        count = 0
        for parameter in inspect.signature(self.f).parameters.values():
            is_positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
            if is_positional and parameter.default is parameter.empty:
                count += 1
        return count

    def cost(self, states: np.ndarray) -> np.ndarray:
        costs = np.asarray(self.f(states) if self._arguments == 1 else self.f(*np.moveaxis(states, -1, 0)))
        if costs.shape == states.shape and states.shape[-1] == 1:  # as `lambda x: 2 * x` gives, on one node
            return costs[..., 0]
        return costs

    def check(self, shape: Shape) -> None:
        if self._arguments > 1 and self._arguments != len(shape):
            raise ModelError(f"its function takes {self._arguments} arguments, for {len(shape)} variables")
