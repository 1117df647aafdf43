"""The interface of a factor type: one method to write, and a few more that are optional."""

import copy
import weakref
from collections.abc import Hashable
from functools import partial
from typing import Any, ClassVar, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from msrf_graph.errors import ModelError
from msrf_graph.model.builder import Builder
from msrf_graph.model.configurations import Shape, tabulated
from msrf_graph.model.family import Family, overrides

_NODES_SHOWN = 6

# What `frozen_array` has copied, by the id of the original. Each entry is two weak references: one to the
# original, which removes the entry when that is freed, and one to its frozen copy.
_copies: dict[int, tuple[weakref.ref, weakref.ref]] = {}


class Factor:
    """A cost on the states of a few nodes. Subclass it and write `cost`.

    The other methods only make things faster. Each must agree with `cost`, which
    `msrf_graph.testing.check_factor` checks.

    Examples
    --------
    >>> import attrs
    >>> @attrs.frozen
    ... class Odd(Factor):
    ...     penalty: float
    ...     def cost(self, states):
    ...         return self.penalty * (states.sum(-1) % 2)
    >>> Odd(3.0).tabulate((2, 2))
    array([0., 3., 3., 0.])
    """

    __slots__ = ()

    symmetric: ClassVar[bool] = False
    """True promises cost(a, b) = cost(b, a), which spares the check on undirected edges."""

    compares: ClassVar[bool] = False
    """True says that `cost` compares its nodes' state indices. A label must then have one index in all."""

    conditional: ClassVar[bool] = False
    """True promises that exp(-cost) sums to 1 over the last variable, where a table is too large to check."""

    learned: ClassVar[tuple[str, ...]] = ()
    """The fields that `mg.fit` learns: numbers, arrays or factors. `cost` must be linear in them."""

    def cost(self, states: np.ndarray) -> np.ndarray:
        """State indices (..., arity) -> costs (...), in nats. `inf` forbids a configuration.

        On one array node the states are shaped (..., *node shape).
        """
        raise ModelError(f"{type(self).__name__} needs a method cost(self, states)")

    def check(self, shape: Shape) -> None:
        """Raise `ModelError` unless the factor fits variables with these numbers of states."""

    def tabulate(self, shape: Shape) -> np.ndarray:
        """The cost of every configuration, flat, with the last variable changing fastest."""
        return tabulated(lambda states: evaluate(self, states), shape)

    def family(self, variables: np.ndarray, shape: Shape) -> Family | None:
        """Its cliques on `variables` (n, arity), as an `mg.Family` with offers. None asks for a table."""
        return None

    def expand(self, variables: np.ndarray, builder: Builder) -> None:
        """Declare the factor as many cliques, in place of one on all its variables.

        `variables` numbers the scope's variables: (arity,), or shaped like the array node.
        """
        clique = variables.reshape(1, -1)
        if variables.ndim > 1 and not self.has_family():
            raise ModelError("it does not take an image; to join neighbouring pixels, wrap it in mg.Grid")
        builder.add(self, clique)

    def on_array(self, shape: tuple[int, ...]) -> "Factor":
        """The factor as it is on an array node of this shape, where `cost` cannot tell that itself."""
        return self

    def has_family(self) -> bool:
        """Whether its class has a `family` method of its own."""
        return overrides(type(self), Factor, "family")

    def parameters(self) -> np.ndarray:
        """The `learned` fields, as one vector."""
        return np.concatenate([[], *map(_parameters_of, learned_fields(self).values())])

    def with_parameters(self, vector: np.ndarray) -> Self:
        """A copy whose `parameters` are these."""
        changes: dict[str, Any] = {}
        for name in self.learned:
            old = getattr(self, name)
            own, vector = np.split(vector, [len(_parameters_of(old))])
            if isinstance(old, Factor):
                changes[name] = old.with_parameters(own)
            elif np.ndim(old):
                changes[name] = own.reshape(np.shape(old))
            else:
                changes[name] = float(own[0])
        return replaced(self, changes)

    def counts(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The features of states (n, ...), summed with weights (n,): the cost's gradient in `parameters`.

        The cost is linear in the parameters, so raising one of them by 1 raises the cost by its feature.
        That is how they are found by default.
        """
        states = states[weights != 0]
        weights = weights[weights != 0]
        parameters = self.parameters()
        before = self.cost(states)
        counts = np.zeros(len(parameters))
        for index in np.flatnonzero(parameters < np.inf):
            raised = parameters.copy()
            raised[index] += 1
            counts[index] = weights @ (self.with_parameters(raised).cost(states) - before)
        return counts

    def refitted(self, counts: np.ndarray) -> "Factor":
        """Optional, for a factor whose weights sum to 1 along its last variable: the M-step of EM.

        `counts` is shaped like its table, and says how often each entry occurs, with the prior's imaginary
        examples. Returns the factor of this type whose costs, summed with those counts, are least.
        """
        raise NotImplementedError


def learned_fields(factor: Factor) -> dict[str, Any]:
    if isinstance(factor.learned, str) or not all(hasattr(factor, name) for name in factor.learned):
        raise ModelError(
            f"{type(factor).__name__}.learned must be a tuple of its fields' names, such as ('penalty',), "
            f"and is {factor.learned!r}"
        )
    return {name: getattr(factor, name) for name in factor.learned}


def _parameters_of(value: Any) -> np.ndarray:
    return value.parameters() if isinstance(value, Factor) else np.ravel(value)


def replaced(factor: Factor, changes: dict[str, Any]) -> Any:
    """A copy with other values in these fields."""
    factor_type: Any = type(factor)
    if attrs.has(factor_type):
        aliases = {field.name: field.alias for field in attrs.fields(factor_type)}
        return attrs.evolve(factor, **{aliases[name]: value for name, value in changes.items()})  # type: ignore[misc]
    other = copy.copy(factor)
    for name, value in changes.items():
        object.__setattr__(other, name, value)
    return other


def evaluate(factor: Factor, states: np.ndarray) -> np.ndarray:
    """`factor.cost` of states (n, ...), checked to be n costs."""
    costs = np.asarray(factor.cost(states), dtype=float)
    if costs.shape != states.shape[:1]:
        raise ModelError(
            f"{type(factor).__name__}.cost gave shape {costs.shape} for states of shape {states.shape}; "
            "it must give one cost for each row of states"
        )
    if not costs.min(initial=0) > -np.inf:
        raise ModelError(f"{type(factor).__name__}.cost gave NaN or -inf; a cost is a number or inf")
    return costs


def describe(factor: Factor, scope: tuple[Hashable, ...]) -> str:
    """Such as "Potts on ['a', 'b']", for messages."""
    return f"{type(factor).__name__} on {scope_text(scope)}"


def scope_text(scope: tuple[Hashable, ...]) -> str:
    """Such as "['a', 'b']". A long scope is cut short."""
    nodes = [repr(node) for node in scope[:_NODES_SHOWN]]
    if len(scope) > _NODES_SHOWN:
        nodes.append("...")
    return f"[{', '.join(nodes)}]"


def frozen_array(
    value: ArrayLike, what: str, *, infinite: bool = False, separate: bool = False
) -> np.ndarray:
    """A read-only float copy of a factor's parameter. Refuses NaN, -inf and, unless `infinite`, inf.

    Factors that are given one numpy array get one copy of it, which `mg.fit` ties, unless it is `separate`.
    """
    try:
        array = np.array(value, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must be numbers, in rows of equal length: {error}") from None
    if infinite:
        if not array.min(initial=0) > -np.inf:
            raise ModelError(f"{what} must be numbers or inf, not NaN or -inf")
    elif not np.isfinite(array).all():
        raise ModelError(f"{what} must be finite")
    array.setflags(write=False)
    if separate or not isinstance(value, np.ndarray):
        return array
    return _one_copy(value, array)


def _one_copy(source: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The copy that was made of this array before, if it is still in use and equal. Else the new one."""
    if id(source) in _copies:
        _, to_copy = _copies[id(source)]
        earlier = to_copy()
        if earlier is not None and np.array_equal(earlier, new):
            return earlier
    for array in (source, new):  # a copy is its own copy, so that `attrs.evolve` keeps it
        key = id(array)
        _copies[key] = weakref.ref(array, partial(_copies.pop, key)), weakref.ref(new)
    return new
