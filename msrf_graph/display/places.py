"""Where the nodes of a graph go: where the user says, or else where a spring layout puts them."""

import numbers
from collections.abc import Hashable, Mapping
from typing import Any

import networkx as nx
import numpy as np

from msrf_graph.model.graph import FACTOR, variables

_MOST_FOR_KAMADA_KAWAI = 150  # nodes. It is tidier than networkx's springs, and much slower
_ASIDE = 0.35  # of the usual distance between nodes: how far a factor on one node stands from it

Places = dict[Hashable, np.ndarray]


def given_places(model: nx.Graph, pos: Mapping[Hashable, Any] | None) -> Places:
    """From `pos`, or the nodes' attributes, or their names if all are (row, column). It may be empty."""
    names: list[Any] = variables(model)
    given = dict(pos or nx.get_node_attributes(model, "pos"))
    if not given and all(map(_is_cell, names)):
        return {(row, column): np.array([column, -row]) for row, column in names}
    return given


def all_places(model: nx.Graph, given: Places) -> Places:
    """Those that are given, and one for every other node and factor node."""
    graph = undirected(model)
    if given.keys() >= set(variables(model)):
        return _with_factor_nodes(model, given)
    if given:
        return nx.spring_layout(graph, pos=given, fixed=given, seed=0)
    if len(graph) <= _MOST_FOR_KAMADA_KAWAI:
        return nx.kamada_kawai_layout(graph, dist=_distances(graph))
    return nx.spring_layout(graph, seed=0)


def undirected(model: nx.Graph) -> nx.Graph:
    """With no attributes, which networkx would take for weights, and one edge between two nodes."""
    graph = nx.Graph(model.edges())
    graph.add_nodes_from(model)
    return graph


def _distances(graph: nx.Graph) -> dict[Hashable, dict[Hashable, int]]:
    """In edges. Nodes that no path joins count as the furthest apart, so the parts stand side by side."""
    paths = dict(nx.shortest_path_length(graph))
    furthest = max(2, *(max(own.values()) for own in paths.values()))
    return {node: dict.fromkeys(graph, furthest) | own for node, own in paths.items()}


def _with_factor_nodes(model: nx.Graph, given: Places) -> Places:
    """A factor node goes amid its variables, or beside its only one."""
    places = {name: np.asarray(place, float) for name, place in given.items()}
    count = len(variables(model))
    spacing = np.ptp(list(places.values()), axis=0).max() / np.sqrt(count) if count else 0
    graph = undirected(model)
    for name, data in model.nodes(data=True):
        if FACTOR in data and name not in places:
            around = [places[other] for other in graph[name]] or [np.zeros(2)]
            places[name] = np.mean(around, axis=0)
            if len(around) == 1:
                places[name] += _ASIDE * (spacing or 1)
    return places


def _is_cell(name: Hashable) -> bool:
    return isinstance(name, tuple) and len(name) == 2 and all(isinstance(part, numbers.Real) for part in name)
