"""How factors are written on a networkx graph.

A pair factor may sit on an edge. Any factor may be a *factor node*, joined to its scope. A factor node
is known by its attributes and each scope edge holds its own axis number, so that copying, relabelling
and composing keep the model: a stored list of names would go stale, and neighbour order changes on copy.
"""

import secrets
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import attrs
import networkx as nx

from msrf_graph.errors import ModelError
from msrf_graph.model.factor import Factor

# The attribute that makes a factor node. Not "factor", which `nx.set_node_attributes` may put on every node.
FACTOR = "msrf_factor"
ARITY = "msrf_arity"  # also of a factor node: the length of its scope
AXIS = "msrf_axis"  # of an edge from a factor node: the place of its other end in the scope

Scope = tuple[Hashable, ...]


@attrs.frozen(repr=False, cache_hash=True)
class FactorNode:
    """The name of a factor node. Its random key keeps the factors of two graphs apart."""

    kind: str
    key: bytes = attrs.field(factory=lambda: secrets.token_bytes(10))

    def __repr__(self) -> str:
        return f"<{self.kind} {self.key.hex()}>"  # whole, so that relabelling with `str` merges no factors


def add_factor(graph: nx.Graph, factor: Factor, scope: Iterable[Hashable]) -> Hashable:
    """Add a factor on any number of nodes, and return its factor node. Its axes follow the scope.

    Examples
    --------
    >>> import msrf_graph as mg
    >>> g = nx.Graph()
    >>> g.add_nodes_from("ab", states=2)
    >>> _ = add_factor(g, mg.Table([[0, 1], [2, 3]]), ["b", "a"])
    >>> mg.energy(g, {"a": 0, "b": 1})
    2.0
    """
    if not isinstance(factor, Factor):
        raise ModelError(not_a_factor(factor))
    if isinstance(scope, set | frozenset) or not isinstance(scope, Iterable):
        raise ModelError(f"the scope must be a list of nodes, in the order of the axes, not {scope!r}")
    nodes = list(scope)
    for node in nodes:
        if node not in graph or FACTOR in graph.nodes[node]:
            raise ModelError(f"the scope names {node!r}, which is not a variable of the graph; add it first")
    if len(set(nodes)) < len(nodes):
        raise ModelError(f"the scope {nodes!r} names a node twice")
    name = FactorNode(type(factor).__name__)
    graph.add_node(name, **{FACTOR: factor, ARITY: len(nodes)})
    for axis, node in enumerate(nodes):
        graph.add_edge(name, node, **{AXIS: axis})
    return name


def variables(graph: nx.Graph) -> list[Hashable]:
    """The nodes of a model that are not factor nodes, in the graph's order."""
    return [node for node, data in graph.nodes(data=True) if FACTOR not in data]


def factors_of(graph: nx.Graph) -> list[tuple[Factor, Scope]]:
    """Each factor of a model with its scope, whether it sits on an edge or is a factor node."""
    return [(factor, scope) for factor, scope, _ in declared_factors(graph)]


def submodel(graph: nx.Graph, nodes: Iterable[Hashable]) -> nx.Graph:
    """A copy of the model on these nodes, with every factor whose scope lies among them."""
    keep = set(nodes)
    if missing := keep.difference(graph):
        raise ModelError(f"the model has no node {missing.pop()!r}")
    keep.intersection_update(variables(graph))
    factor_nodes = [node for node, data in graph.nodes(data=True) if FACTOR in data]
    keep.update([node for node in factor_nodes if keep.issuperset(nx.all_neighbors(graph, node))])
    # A filter, since `subgraph` may list nodes in a set's order, which changes from run to run.
    return nx.subgraph_view(graph, filter_node=keep.__contains__).copy()


def not_a_factor(value: object) -> str:
    if isinstance(value, type) and issubclass(value, Factor):
        return f"the factor is the class {value.__name__}; call it to make an instance"
    return f"a factor must be an mg.Factor, not {type(value).__name__}; wrap costs in mg.Table"


def declared_factors(graph: nx.Graph) -> Iterator[tuple[Factor, Scope, bool]]:
    """Each factor with its scope, and whether it sits on an edge."""
    attributes = dict(graph.nodes(data=True))
    directed = graph.is_directed()
    multiple = graph.is_multigraph()
    seen = set()  # an undirected edge is listed at both of its ends, and counts at the first
    for node, neighbours in graph.adjacency():
        data = attributes[node]
        if FACTOR in data:
            joined = {**graph.pred[node], **neighbours} if directed else neighbours
            edges = _parallel_edges(joined) if multiple else joined.items()
            yield data[FACTOR], _scope(node, data[ARITY], edges), False
            continue
        for other, edge in _parallel_edges(neighbours) if multiple else neighbours.items():
            if AXIS in edge or other in seen:
                continue
            factor = edge.get("factor")
            if factor is None:
                _check_bare_edge(node, other, edge)
            elif not isinstance(factor, Factor):
                raise ModelError(f"edge ({node!r}, {other!r}): {not_a_factor(factor)}")
            else:
                yield factor, (node, other), True
        if not directed:
            seen.add(node)


def _parallel_edges(neighbours: Mapping[Hashable, Any]) -> list[tuple[Hashable, Any]]:
    """In a multigraph: a neighbour and the edge's attributes, for each of the edges that lead to it."""
    return [(other, edge) for other, parallel in neighbours.items() for edge in parallel.values()]


def _scope(name: Hashable, arity: int, edges: Iterable[tuple[Hashable, Any]]) -> Scope:
    scope: list[Hashable] = [None] * arity  # networkx allows no node to be None
    for node, edge in edges:
        axis = edge.get(AXIS)
        if axis is None or axis >= arity:
            raise ModelError(f"factor node {name!r} has an edge to {node!r} that mg.add_factor did not make")
        if scope[axis] is not None:
            raise ModelError(
                f"factor node {name!r} has both {scope[axis]!r} and {node!r} on axis {axis}; "
                "to join relabelled copies of one graph, rename their factor nodes too"
            )
        scope[axis] = node
    if None in scope:
        raise ModelError(
            f"factor node {name!r} has lost axis {scope.index(None)} of its scope; "
            "remove the factor node too, or cut models with mg.submodel"
        )
    return tuple(scope)


def _check_bare_edge(tail: Hashable, head: Hashable, edge: Mapping[str, Any]) -> None:
    """An edge with no factor costs nothing, unless its attributes show that a cost was meant."""
    for key, value in edge.items():
        if key in ("cost", "costs") or isinstance(value, Factor):
            raise ModelError(
                f"edge ({tail!r}, {head!r}) has {key!r} but no 'factor'; "
                "an edge's costs go in factor=mg.Table(...) or another factor"
            )
