"""`dag` and `conditional`: a Bayesian network's arrows and tables, however its factors were declared."""

import itertools
from collections.abc import Hashable

import attrs
import networkx as nx
import numpy as np

from msrf_graph.display.text import Rows, Tabular
from msrf_graph.errors import ModelError
from msrf_graph.model.compiler import Model, compile
from msrf_graph.model.network import Network, network_of
from msrf_graph.model.nodes import Node
from msrf_graph.model.pruning import nodes_in_order

_ROWS_SHOWN = 32
_STATES_SHOWN = 12


@attrs.frozen(eq=False, repr=False)
class Conditional(Tabular):
    """A node's distribution given its parents. It prints as a table."""

    _nodes: tuple[Node, ...]
    probabilities: np.ndarray
    """With an axis for each parent, and the node's own last."""

    @property
    def parents(self) -> tuple[Hashable, ...]:
        return tuple(node.name for node in self._nodes[:-1])

    def _table(self) -> tuple[str, Rows]:
        *parents, child = self._nodes
        names = [str(parent.name) for parent in parents]
        states = range(min(child.states, _STATES_SHOWN))
        more = ["..."] if child.states > _STATES_SHOWN else []
        rows = [[*names, *(str(child.label(state)) for state in states), *more]]
        for given in itertools.islice(np.ndindex(self.probabilities.shape[:-1]), _ROWS_SHOWN):
            labels = [str(parent.label(state)) for parent, state in zip(parents, given)]
            rows.append([*labels, *(f"{self.probabilities[given][state]:.4g}" for state in states), *more])
        if self.probabilities.size > _ROWS_SHOWN * child.states:
            rows.append(["..."] * len(rows[0]))
        return f"P({child.name} | {', '.join(names)})" if parents else f"P({child.name})", rows


def conditional(network: Model, node: Hashable) -> Conditional:
    """The table of one node of a Bayesian network, with its `parents` and `probabilities`.

    Examples
    --------
    >>> import msrf_graph as mg
    >>> g = nx.Graph()
    >>> g.add_nodes_from(["rain", "wet"], states=["no", "yes"])
    >>> _ = mg.add_factor(g, mg.CPT([0.8, 0.2]), ["rain"])
    >>> _ = mg.add_factor(g, mg.NoisyOr([0.9]), ["rain", "wet"])
    >>> conditional(g, "wet")
    P(wet | rain)
    rain  no   yes
    no    1    0
    yes   0.1  0.9
    """
    field = compile(network)
    child = field.node(node)
    if child.shape:
        raise ModelError(f"node {node!r} is an array, with a table for each variable; see mg.factors_of")
    found = network_of(field)
    nodes, firsts = nodes_in_order(field)
    parents = found.parents(child.first)
    if (parents >= field.shown).any():
        raise ModelError(f"node {node!r} depends on a factor's derived variables, so it has no one table")
    parent_nodes = [nodes[at] for at in np.searchsorted(firsts, parents, "right") - 1]
    return Conditional((*parent_nodes, child), np.exp(-found.costs(child.first)))


def dag(network: Model) -> nx.DiGraph:
    """The nodes of a Bayesian network with their `states`, and an arrow from each parent to its child.

    A node's `predecessors` are in the order of its table's axes. An array node is one node, so the arrows
    among its own variables are left out.
    """
    field = compile(network)
    graph = nx.DiGraph()
    for node in field.nodes.values():
        graph.add_node(node.name, states=node.states if node.labels is None else list(node.labels))
        if node.shape:
            graph.nodes[node.name]["shape"] = node.shape
    names = list(graph)
    graph.add_edges_from((names[parent], names[child]) for parent, child in _arrows(network_of(field)))
    return graph


def _arrows(network: Network) -> list[tuple[int, int]]:
    """Between nodes, by their places in the graph. Paths through derived variables become arrows."""
    field = network.field
    scopes = network.conditionals.scopes
    _, firsts = nodes_in_order(field)
    count = len(field.nodes)

    # A variable's vertex is its node's place. Derived variables get their own, from `count` on.
    of_nodes = np.arange(count).repeat(np.diff(firsts))
    vertex_of = np.concatenate([of_nodes, count + np.arange(len(network.order) - field.shown)])

    # An arrow leads from each variable of a scope to its last. Array nodes repeat theirs many times.
    tails = vertex_of[scopes.variables]
    heads = vertex_of[scopes.lasts].repeat(np.diff(scopes.starts))
    _, distinct = np.unique(tails * len(vertex_of) + heads, return_index=True)
    distinct.sort()  # back into the order of the tables' axes
    graph = nx.DiGraph()
    graph.add_edges_from(zip(tails[distinct].tolist(), heads[distinct].tolist()))

    for derived in [vertex for vertex in graph if vertex >= count]:
        graph.add_edges_from(list(itertools.product(graph.pred[derived], graph.succ[derived])))
        graph.remove_node(derived)
    return [(parent, child) for child in sorted(graph) for parent in graph.pred[child] if parent != child]
