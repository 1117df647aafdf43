"""What a graph must pass to be written, and again when it is read.

It is the part of `compile` that allocates nothing, as a few bytes can declare an image of a billion pixels.
What needs tables or cliques, such as whether a `Grid`'s weights fit its node, is left to `compile`.
"""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import networkx as nx
import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.factors import Table
from msrf_graph.model.compiler import MAX_STATES, is_one_clique
from msrf_graph.model.configurations import Shape
from msrf_graph.model.factor import Factor, describe, evaluate
from msrf_graph.model.graph import ARITY, FACTOR, declared_factors, not_a_factor
from msrf_graph.model.nodes import Node, read_node

_SMALL = 1024  # costs of a node, up to which they are checked together with all others
_MOST_ARITY = 1024  # a factor node may claim this many nodes even in a smaller graph, and no more


def check_declarations(graph: nx.Graph) -> None:
    nodes = read_nodes(graph)
    checked = set()
    for factor, scope, _ in declared_factors(graph):
        own = [nodes[name] for name in scope]
        shape = tuple([node.states for node in own])
        if (id(factor), shape) in checked or (len(own) == 1 and own[0].shape):
            continue
        checked.add((id(factor), shape))
        try:
            _check_factor(factor, shape, is_plain=not any(node.shape for node in own))
        except ModelError as error:
            raise ModelError(f"{describe(factor, scope)}: {error}") from error


def read_nodes(graph: nx.Graph) -> dict[Hashable, Node]:
    nodes = {}
    small = {}
    states = 0
    for name, data in graph.nodes(data=True):
        if FACTOR in data:
            _check_factor_node(name, data, len(graph))
            continue
        node = nodes[name] = _read_node(name, data)
        states += node.states
        if states > MAX_STATES:
            raise ModelError(f"the model's nodes have more than the limit of {MAX_STATES:,} states")
        if data.get("cost") is not None:
            costs = node.numbers(data["cost"], "cost")
            if costs.ndim == 1 and len(costs) <= _SMALL:
                small[name] = costs
            else:
                _check_costs(name, costs)
    if small and not np.concatenate(list(small.values())).min() > -np.inf:
        for name, costs in small.items():
            _check_costs(name, costs)
    return nodes


def _read_node(name: Hashable, data: dict[str, Any]) -> Node:
    """A side that is None, which each example gives a length, stays None."""
    shape = data.get("shape")
    if not isinstance(shape, tuple | list) or None not in shape:
        return read_node(name, data, 0, 0)
    node = read_node(name, {**data, "shape": [1 if side is None else side for side in shape]}, 0, 0)
    return node._replace(shape=tuple(shape))


def _check_costs(name: Hashable, costs: np.ndarray) -> None:
    if not costs.min() > -np.inf:
        raise ModelError(f"the cost of node {name!r} holds NaN or -inf; a cost is a number or inf")


def _check_factor_node(name: Hashable, data: dict[str, Any], nodes: int) -> None:
    if not isinstance(data[FACTOR], Factor):
        raise ModelError(f"node {name!r}: {not_a_factor(data[FACTOR])}")
    arity = data.get(ARITY)
    if not isinstance(arity, int) or not 0 <= arity <= max(nodes, _MOST_ARITY):
        raise ModelError(f"factor node {name!r} was not made by mg.add_factor")


def _check_factor(factor: Factor, shape: Shape, is_plain: bool) -> None:
    """Across array nodes, a factor's `cost` may need all the positions at once."""
    if isinstance(factor, Table) or (is_one_clique(factor) and not is_plain):
        factor.check(shape)
    elif is_one_clique(factor):
        factor.check(shape)
        # Two costs show a field of the wrong type or size. A ModelError can wait for `compile`.
        with suppress(ModelError), np.errstate(all="ignore"):
            last = [states - 1 for states in shape]
            first = [0] * len(shape)
            evaluate(factor, np.array([last, first], np.int64))
