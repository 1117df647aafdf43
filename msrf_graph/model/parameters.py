"""The defaults of `Factor.parameters`, `with_parameters` and `counts`, from `Factor.learned`."""

import copy
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

if TYPE_CHECKING:
    from msrf_graph.model.factor import Factor


def gather(factor: "Factor") -> np.ndarray:
    values = [getattr(factor, name) for name in factor.learned]
    return np.concatenate([[], *(v.parameters() if hasattr(v, "learned") else np.ravel(v) for v in values)])


def scatter(factor: "Factor", parameters: np.ndarray) -> Any:
    changes = {}
    for name in factor.learned:
        old = getattr(factor, name)
        own, parameters = np.split(
            parameters, [len(old.parameters()) if hasattr(old, "learned") else np.size(old)]
        )
        if hasattr(old, "learned"):
            changes[name] = old.with_parameters(own)
        else:
            changes[name] = own.reshape(np.shape(old)) if np.ndim(old) else float(own[0])
    return replaced(factor, changes)


def replaced(factor: "Factor", changes: dict[str, Any]) -> Any:
    """A copy with other values in these fields."""
    kind: Any = type(factor)
    if attrs.has(kind):
        aliases = {field.name: field.alias for field in attrs.fields(kind)}
        return attrs.evolve(factor, **{aliases[name]: value for name, value in changes.items()})  # type: ignore[misc]
    other = copy.copy(factor)
    for name, value in changes.items():
        object.__setattr__(other, name, value)
    return other


def differences(factor: "Factor", states: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A cost that is linear in its parameters gives its features away: raise each by 1 in turn."""
    states, weights = states[weights != 0], weights[weights != 0]
    parameters, before = factor.parameters(), factor.cost(states)
    counts = np.zeros(len(parameters))
    for index in np.flatnonzero(parameters < np.inf):
        raised = factor.with_parameters(parameters + (np.arange(len(parameters)) == index))
        counts[index] = weights @ (raised.cost(states) - before)
    return counts
