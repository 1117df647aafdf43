"""What `fixed=` and `prior=` say about each factor, and about each root's own costs."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from msrf_graph.errors import ModelError
from msrf_graph.model.factor import Factor, frozen_array, learned_fields, replaced
from msrf_graph.model.graph import FACTOR, factors_of

PRIOR = 0.25
"""Imaginary examples for each entry of a conditional table."""

Prior: TypeAlias = float | Mapping[Any, ArrayLike]


def members_of(factor: Factor) -> dict[str, Factor]:
    """The factors in its `learned` fields, as a `Grid` has one."""
    return {name: own for name, own in learned_fields(factor).items() if isinstance(own, Factor)}


def with_members(factor: Factor) -> Iterator[Factor]:
    """It, the factors that it holds, and those that they hold."""
    yield factor
    for member in members_of(factor).values():
        yield from with_members(member)


def graph_with(graph: nx.Graph, made: dict[int, Factor]) -> nx.Graph:
    """A copy in which factors, known by their ids, are replaced. What was one object stays one."""

    def renewed(factor: Factor) -> Factor:
        if id(factor) not in made:
            old = members_of(factor)
            changes = {name: new for name in old if (new := renewed(old[name])) is not old[name]}
            made[id(factor)] = replaced(factor, changes) if changes else factor
        return made[id(factor)]

    copy = graph.copy()
    for key, holders in ((FACTOR, copy.nodes(data=True)), ("factor", copy.edges(data=True))):
        for *_, attributes in holders:
            if isinstance(attributes.get(key), Factor):
                attributes[key] = renewed(attributes[key])
    return copy


class Choices:
    """The user's `fixed` and `prior`, looked up by the *owner* of some parameters.

    An owner is a factor object, or the name of a node for that node's own costs. A node that the user names
    also stands for the factors whose scope ends in it.
    """

    factors: dict[int, Factor]
    """All of the models', and those that they hold, by their ids."""

    def __init__(self, graphs: Sequence[nx.Graph], fixed: Iterable[Factor | Hashable], prior: Prior) -> None:
        self.factors = {}
        self._ending_in: dict[Hashable, list[Factor]] = {node: [] for graph in graphs for node in graph}
        for graph in graphs:
            for node, factor in nx.get_node_attributes(graph, FACTOR).items():
                self._ending_in[node].append(factor)  # as `add_factor` returns it
            for factor, scope in factors_of(graph):
                self.factors |= {id(own): own for own in with_members(factor)}
                if scope:
                    self._ending_in[scope[-1]].append(factor)
        if isinstance(fixed, str) or not isinstance(fixed, Iterable):
            raise ModelError(f"`fixed` is a list of factors or nodes, not {fixed!r}")
        self._fixed = {key for item in fixed for key in self._keys_of(item, "fixed")}
        self._priors: dict[Hashable, np.ndarray] = {}
        self._default = _pseudo_counts(PRIOR if isinstance(prior, Mapping) else prior)
        if self._default.ndim:
            raise ModelError("the prior is a number, or a mapping from nodes to numbers or arrays")
        if isinstance(prior, Mapping):
            for item, counts in prior.items():
                self._priors |= dict.fromkeys(self._keys_of(item, "prior"), _pseudo_counts(counts))

    def is_fixed(self, owner: Factor | Hashable) -> bool:
        return _key(owner) in self._fixed

    def prior(self, owner: Factor | Hashable, shape: tuple[int, ...]) -> np.ndarray:
        """The imaginary examples for each entry of its table."""
        counts = self._priors.get(_key(owner), self._default)
        try:
            return np.broadcast_to(counts, shape)
        except ValueError:
            raise ModelError(f"the prior of {owner!r} has shape {counts.shape}, and needs {shape}") from None

    def _keys_of(self, item: Any, argument: str) -> list[Hashable]:
        if isinstance(item, Factor):
            if id(item) not in self.factors:
                raise ModelError(f"`{argument}` holds a factor object that is not in the model")
            return [id(own) for own in with_members(item)]
        if not isinstance(item, Hashable) or item not in self._ending_in:
            raise ModelError(
                f"`{argument}` holds {item!r}, which is neither a factor nor a node of the model"
            )
        return [_key(item), *(id(own) for factor in self._ending_in[item] for own in with_members(factor))]


def _key(owner: Factor | Hashable) -> Hashable:
    """A node's name goes in a tuple, so that a name which is a number is never taken for a factor's id."""
    return id(owner) if isinstance(owner, Factor) else (owner,)


def _pseudo_counts(counts: Any) -> np.ndarray:
    array = frozen_array(counts, "the prior")
    if array.min(initial=0) < 0:
        raise ModelError("the prior counts imaginary examples, and must not be negative")
    return array
