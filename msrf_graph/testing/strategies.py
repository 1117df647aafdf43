"""Hypothesis strategies for costs, distributions, models and evidence."""

from collections.abc import Hashable
from typing import Any

import networkx as nx
import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import msrf_graph as mg


def costs(
    shape: int | tuple[int, ...], *, limit: float = 5.0, hard: bool = False
) -> st.SearchStrategy[np.ndarray]:
    """Arrays of costs within +-`limit`. With `hard`, some may be `inf`."""
    finite = st.floats(-limit, limit, allow_subnormal=False)
    return arrays(float, shape, elements=st.one_of(finite, finite, st.just(np.inf)) if hard else finite)


def distributions(min_size: int = 1, max_size: int = 6) -> st.SearchStrategy[np.ndarray]:
    """Probability vectors, which may hold zeros."""
    weights = arrays(float, st.integers(min_size, max_size), elements=st.just(0.0) | st.floats(1e-3, 1))
    return weights.filter(np.any).map(lambda vector: vector / vector.sum())


@st.composite
def models(
    draw: st.DrawFn,
    *,
    max_nodes: int = 6,
    max_states: int = 3,
    max_arity: int = 3,
    limit: float = 5.0,
    hard: bool = False,
    tree: bool = False,
) -> nx.Graph:
    """Models of tables, with mixed node names, some labelled states, and repeated and unsorted scopes.

    With `hard`, a model may forbid every configuration. With `tree`, the factor graph has no loop.
    """
    names: list[Hashable] = []
    for node in range(draw(st.integers(1, max_nodes))):
        spellings = [node, f"n{node}", (node, 0)]  # a number, a text and a tuple, in turn
        names.append(spellings[node % len(spellings)])
    counts = {name: draw(st.integers(1, max_states)) for name in names}
    graph = nx.Graph()
    for name, count in counts.items():
        backwards = list(range(count))[::-1]  # labels that look like indices, and are not
        texts = [f"s{state}" for state in range(count)]
        states = draw(st.sampled_from([count, backwards, texts]))
        graph.add_node(name, states=states, cost=draw(costs(count, limit=limit, hard=hard)))
    joined = nx.utils.UnionFind(names)
    scopes = st.lists(st.sampled_from(names), min_size=1, max_size=max_arity, unique=True)
    for scope in draw(st.lists(scopes, max_size=2 * len(names))):
        closes_a_loop = len({joined[name] for name in scope}) < len(scope)
        if not (tree and closes_a_loop):
            joined.union(*scope)
            table = draw(costs(tuple(counts[name] for name in scope), limit=limit, hard=hard))
            mg.add_factor(graph, mg.Table(table), scope)
    return graph


@st.composite
def evidence(draw: st.DrawFn, model: nx.Graph) -> dict[Hashable, Any]:
    """Labels and likelihoods for up to three of a model's plain nodes."""
    found: dict[Hashable, Any] = {}
    plain = [node for node in mg.compile(model).nodes.values() if not node.shape]
    if not plain:
        return found
    for node in draw(st.lists(st.sampled_from(plain), max_size=3, unique=True)):
        label = st.integers(0, node.states - 1).map(node.label)
        found[node.name] = draw(label | distributions(node.states, node.states).map(mg.Likelihood))
    return found
