"""`collapse`: from a forest of parts to a single-level field (Eqs. 8 and 9)."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_append.factor import Appended, Relation


def collapse(graph: nx.Graph, between: Callable[[Any, Any], mg.Factor | None] | None = None) -> nx.Graph:
    """Append each tree of a model whose nodes may name a `parent` into one node.

    The node is named for the tree's root. Its states are pairs (member, label), in the graph's order of
    members, and keep their members' costs as they are, so that a poor match starts weak. Two nodes are
    joined when any of their members share a factor or an edge. A factor costs what it did whenever all
    its members are chosen; one inside a tree never does, as only one member is chosen. A factor that
    expands into cliques counts as those cliques, each on its own.

    Between joined nodes every pair of members interacts, across levels too. Where the graph has no factor
    on a pair (a, b), `between(a, b)` supplies it; without one the pair costs 0. It is asked once for each
    pair, with `a` from the tree whose root comes first in the graph, and may return None.

    Array nodes of one shape are a copy of the forest at each position, and `Tables` gives each copy its own
    pair costs. The result's states are then indices into the node's attribute "pairs".

    Examples
    --------
    >>> g = nx.Graph()
    >>> g.add_node("arc", states=["x", "y"], cost=[2, 3])
    >>> g.add_node("half", states=["x", "y"], cost=[4, 1], parent="arc")
    >>> mg.most_probable(collapse(g))["arc"]
    ('half', 'y')
    """
    field = _compile_parts(graph)
    shape = next((node.shape for node in field.nodes.values()), ())
    names = list(field.nodes)
    roots = _roots(graph, names)
    trees: dict[Hashable, list[Hashable]] = {name: [] for name in names if roots[name] == name}
    place = {}
    for name in names:
        place[name] = len(trees[roots[name]])
        trees[roots[name]].append(name)

    result = nx.Graph()
    for root, members in trees.items():
        nodes = [field.nodes[member] for member in members]
        states = [(node.name, node.label(state)) for node in nodes for state in range(node.states)]
        costs = np.concatenate([node.per_state(field.unary) for node in nodes], axis=-1)
        if shape:
            result.add_node(root, states=len(states), shape=shape, cost=costs, pairs=states)
        else:
            result.add_node(root, states=states, cost=costs)
    if field.constant:
        mg.add_factor(result, mg.Table(field.constant), [])

    relations: dict[tuple[Hashable, ...], list[Relation]] = defaultdict(list)
    related = set()

    def relate(factor: mg.Factor, members: list[Hashable], weight: float) -> None:
        owners = [roots[member] for member in members]
        scope = tuple(sorted(set(owners), key=lambda root: field.nodes[root].first))
        result.add_edges_from(itertools.combinations(scope, 2))
        if len(scope) == len(members):
            related.add(frozenset(members))
            axes = tuple(map(scope.index, owners))
            places = tuple(place[member] for member in members)
            relations[scope].append(Relation(factor, axes, places, weight))

    for clique in _across_arrays(graph) if shape else _cliques(field):
        relate(*clique)
    result.add_edges_from(
        (roots[a], roots[b]) for a, b in graph.edges() if {a, b} <= roots.keys() and roots[a] != roots[b]
    )
    if between is not None:
        # A model of their own, so that these factors are checked and read just as the graph's are.
        supplied = nx.Graph()
        supplied.add_nodes_from((name, {"states": graph.nodes[name]["states"]}) for name in names)
        for first, second in result.edges:
            for a, b in itertools.product(trees[first], trees[second]):
                if frozenset((a, b)) not in related and (factor := between(a, b)) is not None:
                    mg.add_factor(supplied, factor, [a, b])
        for clique in _across_arrays(supplied) if shape else _cliques(_compile_parts(supplied)):
            relate(*clique)
    for scope, its_relations in relations.items():
        sizes = [[field.nodes[member].states for member in trees[root]] for root in scope]
        appended = Appended(sizes, its_relations)
        mg.add_factor(result, appended.at_each(shape) if shape else appended, scope)
    return result


def _compile_parts(graph: nx.Graph) -> mg.Field:
    field = mg.compile(graph)
    if field.derivations:
        raise mg.ModelError("collapse takes no derived variables: a part is one variable")
    if len({node.shape for node in field.nodes.values()}) > 1:
        raise mg.ModelError("collapse takes array nodes only if all nodes have one shape")
    return field


def _across_arrays(graph: nx.Graph) -> Iterator[tuple[mg.Factor, list[Hashable], float]]:
    """As `_cliques`, for array nodes, between which a factor is one clique at each position."""
    for factor, scope in mg.factors_of(graph):
        if len(scope) == 1:
            raise mg.ModelError(
                f"collapse takes no factor on the one array node {scope[0]!r}; use its 'cost'"
            )
        if scope:
            yield factor, list(scope), 1.0


def _cliques(field: mg.Field) -> Iterator[tuple[mg.Factor, list[Hashable], float]]:
    """Each clique's factor, members and weight."""
    names = list(field.nodes)
    for family in field.families():
        for variables, weight in zip(family.variables.tolist(), family.weights.tolist()):
            yield family.factor, [names[variable] for variable in variables], weight


def _roots(graph: nx.Graph, names: list[Hashable]) -> dict[Hashable, Hashable]:
    known = set(names)
    roots: dict[Hashable, Hashable] = {}
    for name in names:
        path = {name: None}  # an ordered set
        while name not in roots and (parent := graph.nodes[name].get("parent")) is not None:
            if not isinstance(parent, Hashable) or parent not in known:
                raise mg.ModelError(
                    f"node {name!r} names the parent {parent!r}, which is not a node of the model"
                )
            if parent in path:
                raise mg.ModelError(f"node {parent!r} is its own ancestor; the parents must form a forest")
            name = parent
            path[name] = None
        roots.update(dict.fromkeys(path, roots.get(name, name)))
    return roots
