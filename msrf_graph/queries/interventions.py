"""`do`: a Bayesian network after an intervention (Pearl, 2009).

Setting a node is not the same as seeing it. Evidence on x also tells about its causes, but an intervention
replaces p(x | parents) and leaves every other table alone:

    p(the others | do(x = s)) = product over v other than x of p(x_v | parents), with x = s
"""

from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.factors import CPT, Each, Grid
from msrf_graph.model.compiler import compile, compile_nodes, extended, is_one_clique
from msrf_graph.model.conditionals import scopes_of, with_costs
from msrf_graph.model.factor import Factor, describe
from msrf_graph.model.field import Field
from msrf_graph.model.graph import AXIS, FACTOR, Scope, declared_factors
from msrf_graph.model.network import network_of, sums_to_one
from msrf_graph.model.nodes import UNOBSERVED, Node

INTERVENED = "intervened"
"""The attribute that marks a node which `do` has set."""


def do(network: nx.Graph, interventions: Mapping[Any, Any]) -> nx.Graph:
    """A copy of the network in which these nodes have lost their parents, and have the states given.

    In place of a state, a node may get a distribution: a list, a mapping from state to probability, or a
    `CPT` with one axis. An array node takes an array of states, masked where it is left alone, or such a
    `CPT` for all its variables. What is set becomes the node's `cost`.

    Examples
    --------
    >>> import msrf_graph as mg
    >>> g = nx.Graph()
    >>> g.add_nodes_from(["rain", "wet"], states=["no", "yes"])
    >>> _ = mg.add_factor(g, mg.CPT([0.8, 0.2]), ["rain"])
    >>> _ = mg.add_factor(g, mg.CPT([[1, 0], [0.1, 0.9]]), ["rain", "wet"])
    >>> mg.marginals(g, evidence={"wet": "yes"})["rain"]
    array([0., 1.])
    >>> mg.marginals(do(g, {"wet": "yes"}))["rain"]
    array([0.8, 0.2])
    """
    if not isinstance(network, nx.Graph):
        raise ModelError(f"do needs the network's graph, and not a {type(network).__name__}")
    if not isinstance(interventions, Mapping):
        raise ModelError(f"interventions map nodes to states, and these are a {type(interventions).__name__}")
    field = network_of(compile(network)).field
    graph = network.copy()
    is_set = np.zeros(field.shown, bool)
    for name, value in interventions.items():
        node = field.node(name)
        where, costs = _setting(node, value)
        node.per_variable(is_set)[...] = where
        own = graph.nodes[name].get("cost")
        graph.nodes[name]["cost"] = np.where(where[..., None], costs, 0.0 if own is None else own)
        if where.any():
            graph.nodes[name][INTERVENED] = True
    _cut_edges(graph, field, is_set)
    _cut_factor_nodes(graph, field, is_set)
    return graph


def _setting(node: Node, value: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which of a node's variables (*shape) are set, and their new costs, with the states on the last axis."""
    if isinstance(value, CPT) or (not node.shape and _is_distribution(value)):
        with np.errstate(divide="ignore"):
            return np.ones(node.shape, bool), 0.0 - np.log(_probabilities(node, value))
    states = node.observed_array(value) if node.shape else np.array(node.state(value))
    costs = np.where(states[..., None] == np.arange(node.states), 0.0, np.inf)
    return np.asarray(states != UNOBSERVED), costs


def _is_distribution(value: Any) -> bool:
    """A tuple does not count as one, since it may be a label."""
    return isinstance(value, list | Mapping) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _probabilities(node: Node, value: Any) -> np.ndarray:
    if isinstance(value, CPT):
        value = value.probabilities
    elif isinstance(value, Mapping):
        by_state = {node.state(label): probability for label, probability in value.items()}
        value = [by_state.get(state, 0.0) for state in range(node.states)]
    probabilities = node.numbers(value, "distribution")
    if not ((probabilities >= 0).all() and sums_to_one(probabilities).all()):
        raise ModelError(f"the distribution of node {node.name!r} must sum to 1, and not be negative")
    return probabilities


def _cut_edges(graph: nx.Graph, field: Field, is_set: np.ndarray) -> None:
    """Remove the edges whose factors are the tables of set variables, and the bare arrows into them."""
    cut = []
    for factor, scope, on_edge in declared_factors(graph):
        if on_edge and _what_is_left(factor, scope, field, is_set) is None:
            cut.append(scope)
    if graph.is_directed():
        for tail, head, data in graph.edges(data=True):
            is_bare = AXIS not in data and data.get("factor") is None
            if is_bare and field.nodes[head].per_variable(is_set).all():
                cut.append((tail, head))
    for tail, head in cut:
        while graph.has_edge(tail, head):  # a multigraph may have several
            graph.remove_edge(tail, head)


def _cut_factor_nodes(graph: nx.Graph, field: Field, is_set: np.ndarray) -> None:
    """Remove the factor nodes that hold the tables of set variables, or take those tables out of them."""
    names = [name for name, data in graph.nodes(data=True) if FACTOR in data]
    declared = [(factor, scope) for factor, scope, on_edge in declared_factors(graph) if not on_edge]
    for name, (factor, scope) in zip(names, declared):
        left = _what_is_left(factor, scope, field, is_set)
        if left is None:
            graph.remove_node(name)
        else:
            graph.nodes[name][FACTOR] = left


def _what_is_left(factor: Factor, scope: Scope, field: Field, is_set: np.ndarray) -> Factor | None:
    """The factor without its cliques that end in a set variable, or None if it has no others."""
    nodes = [field.nodes[name] for name in scope]
    if not any(node.per_variable(is_set).any() for node in nodes):
        return factor
    if is_one_clique(factor) and not any(node.shape for node in nodes):
        return None if is_set[nodes[-1].first] else factor

    # It may be many cliques. To see in which variables they end, compile it in a model of its own.
    alone = _compiled_alone(factor, nodes)
    was_set = np.concatenate([node.per_variable(is_set).ravel() for node in nodes])
    lasts = scopes_of(alone).lasts
    children = np.union1d(lasts, np.flatnonzero(with_costs(alone)))
    is_cut = was_set[children[children < alone.shown]]
    if not is_cut.any():
        return factor
    if is_cut.all():
        return None
    if isinstance(factor, Each | Grid) and _is_unweighted(factor):
        cliques = scopes_of(alone).variables.reshape(len(lasts), -1)
        inner = factor.factor if isinstance(factor, Each) else factor.pair_factor
        return Each(inner, cliques[~was_set[lasts]])
    raise ModelError(
        f"{describe(factor, scope)} holds the tables of some variables that are set and of some that are "
        "not, and cannot be split; set all of them, or make those that you set a node of their own"
    )


def _is_unweighted(factor: Each | Grid) -> bool:
    """A weight of 0 only removes a clique."""
    if factor.weights is None:
        return True
    arrays = factor.weights if isinstance(factor, Grid) else [factor.weights]
    return all(np.isin(weights, (0, 1)).all() for weights in arrays)


def _compiled_alone(factor: Factor, nodes: list[Node]) -> Field:
    graph = nx.Graph()
    for node in nodes:
        graph.add_node(node.name, states=node.labels or node.states, shape=node.shape)
    return extended(compile_nodes(graph), [(factor, tuple(graph))])
