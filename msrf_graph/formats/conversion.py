"""To and from pgmpy's models. pgmpy takes seconds to import, so that happens on use."""

from collections.abc import Hashable
from typing import Any

import networkx as nx
import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.factors import CPT, Table
from msrf_graph.formats.weights import terms_of, weights_of
from msrf_graph.model.compiler import Model, compile
from msrf_graph.model.field import Field
from msrf_graph.model.graph import add_factor
from msrf_graph.model.network import Network, is_network, network_of, sums_to_one


def from_pgmpy(model: Any) -> nx.Graph:
    """The graph of a pgmpy Bayesian network, Markov network or factor graph, with its names and labels."""
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork, FactorGraph

    bayesian = isinstance(model, DiscreteBayesianNetwork)
    if not bayesian and not isinstance(model, DiscreteMarkovNetwork | FactorGraph):
        raise ModelError(
            f"from_pgmpy takes a discrete pgmpy network or factor graph, not {type(model).__name__}"
        )
    factors = model.cpds if bayesian else model.factors
    if not all(isinstance(factor, DiscreteFactor) for factor in factors):
        raise ModelError("from_pgmpy takes only tables: TabularCPD and DiscreteFactor")
    states: dict[Hashable, list[Hashable]] = {}
    for factor in factors:
        declared_here = factor.variables[:1] if bayesian else factor.variables  # a CPD's child comes first
        for name in declared_here:
            states.setdefault(name, list(factor.state_names[name]))
    graph = nx.Graph()
    for name in model.nodes():
        if not isinstance(name, DiscreteFactor):
            if name not in states:
                raise ModelError(
                    f"node {name!r} has no {'CPD' if bayesian else 'factor'}, so its states are unknown"
                )
            graph.add_node(name, states=states[name])
    for factor in factors:
        weights = np.asarray(factor.values)
        scope = list(factor.variables)
        for axis, name in enumerate(scope):
            labels = list(factor.state_names[name])
            if len(labels) != len(states[name]) or set(labels) != set(states[name]):
                raise ModelError(
                    f"node {name!r} has the states {states[name]} in one table and {labels} in another"
                )
            weights = weights.take([labels.index(label) for label in states[name]], axis)
        if bayesian:  # the child goes last
            weights = np.moveaxis(weights, 0, -1)
            scope = scope[1:] + scope[:1]
        is_conditional = bayesian and sums_to_one(weights).all()  # pgmpy checks that only when asked to
        add_factor(graph, CPT(weights) if is_conditional else Table.from_weights(weights), scope)
    return graph


def to_pgmpy(model: Model) -> Any:
    """A `DiscreteBayesianNetwork` if the model is one, and otherwise a `DiscreteMarkovNetwork`.

    A model is a Bayesian network if each node is last in the scope of one table, whose weights sum to 1
    along that axis (within 0.01, as in a file), with no cycle. An array node x becomes nodes
    (x, row, column), and derived variables become ("derived", number). Factors on the same nodes are
    multiplied, as pgmpy may drop a repeat.
    """
    field = compile(model).tabulated()
    return _bayesian_network(network_of(field)) if is_network(field) else _markov_network(field)


def _markov_network(field: Field) -> Any:
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteMarkovNetwork

    names, labels = _names(field)
    merged: dict[tuple[int, ...], np.ndarray] = {}
    for scope, flat_costs in terms_of(field):
        key = tuple(sorted(scope))
        costs = flat_costs.reshape(field.cardinalities[scope]).transpose(np.argsort(scope))
        merged[key] = merged.get(key, 0) + costs
    network = DiscreteMarkovNetwork(
        [(names[a], names[b]) for scope in merged for a in scope for b in scope if a < b]
    )
    network.add_nodes_from(names)
    for key, costs in merged.items():
        states = {names[variable]: labels[variable] for variable in key}
        network.add_factors(DiscreteFactor(list(states), costs.shape, weights_of(costs), states))
    return network


def _bayesian_network(ours: Network) -> Any:
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    names, labels = _names(ours.field)
    network = DiscreteBayesianNetwork()
    network.add_nodes_from(names)
    for number in range(len(names)):
        scope = [*ours.parents(number).tolist(), number]
        weights = weights_of(ours.costs(number))
        *parents, child = (names[variable] for variable in scope)
        columns = weights.reshape(-1, weights.shape[-1]).T  # pgmpy has a row for each of the child's states
        states = {names[variable]: labels[variable] for variable in scope}
        network.add_edges_from([(parent, child) for parent in parents])
        network.add_cpds(
            TabularCPD(child, len(columns), columns, parents or None, weights.shape[:-1] or None, states)
        )
    return network


def _names(field: Field) -> tuple[list[Hashable], list[list[Hashable]]]:
    names: list[Hashable] = []
    labels = []
    for node in field.nodes.values():
        names += [(node.name, *index) for index in np.ndindex(node.shape)] if node.shape else [node.name]
        labels += [list(node.labels or range(node.states))] * node.size
    derived = field.cardinalities[field.shown :]
    names += [("derived", number) for number in range(len(derived))]
    if len(set(names)) < len(names):
        raise ModelError(
            "a node has the name that a pixel or a derived variable would get in pgmpy; rename it"
        )
    return names, labels + [list(range(count)) for count in derived]
