"""Bayesian networks for the tests."""

from typing import ClassVar

import attrs
import networkx as nx
import numpy as np
import pytest

import msrf_graph as mg

STEP = mg.CPT([[0.9, 0.1], [0.3, 0.7]])
EMIT = mg.CPT([[0.7, 0.2, 0.1], [0.0, 0.4, 0.6]])
COIN = mg.CPT([0.3, 0.7])


def random_network(count, parents=2, seed=0, states=(2,), zeros=0.0, change=lambda table: table):
    """Each node's parents come before it, and the graph lists the nodes in another order."""
    rng = np.random.default_rng(seed)
    counts = rng.choice(states, count).tolist()
    graph = nx.Graph()
    graph.add_nodes_from((node, {"states": counts[node]}) for node in rng.permutation(count).tolist())
    for node in range(count):
        scope = [*rng.choice(node, min(parents, node), replace=False).tolist(), node]
        table = rng.dirichlet(np.ones(counts[node]), [counts[parent] for parent in scope[:-1]])
        table[(rng.random(table.shape) < zeros) & (table < table.max(-1, keepdims=True))] = 0
        mg.add_factor(graph, mg.CPT(change(table / table.sum(-1, keepdims=True))), scope)
    return graph


def declared(states, *factors):
    graph = nx.Graph()
    graph.add_nodes_from((name, {"states": own}) for name, own in states.items())
    for factor, scope in factors:
        mg.add_factor(graph, factor, scope)
    return graph


def hmm(length):
    graph = nx.Graph()
    graph.add_node("x", states=2, shape=(length,))
    graph.add_node("y", states=3, shape=(length,))
    for factor, scope in ((mg.Each(COIN, [[0]]), "x"), (mg.Grid(STEP), "x"), (EMIT, "xy")):
        mg.add_factor(graph, factor, scope)
    return graph


def with_effect(factor, causes):
    roots = [(COIN, [cause]) for cause in range(causes)]
    states = dict.fromkeys([*range(causes), "effect", "sign"], 2)
    return declared(states, *roots, (factor, [*range(causes), "effect"]), (STEP, ["effect", "sign"]))


@attrs.frozen
class Vote(mg.Factor):
    """The effect copies a cause that is chosen at random."""

    conditional: ClassVar[bool] = True

    def cost(self, states):
        with np.errstate(divide="ignore"):
            return -np.log((states[..., :-1] == states[..., -1:]).mean(axis=-1))


@attrs.frozen
class Any(mg.Factor):
    """The effect depends on a derived variable: whether either cause is on."""

    def cost(self, states):
        return STEP.costs[states[..., :2].max(axis=-1), states[..., 2]]

    def expand(self, variables, builder):
        either = builder.derive(lambda states: states.max(axis=-1), variables[None, :2], 2)
        builder.add(STEP, [[either[0], variables[2]]])


KINDS = {
    "tables": random_network(8, 2, 1, (1, 2, 3)),
    "zeros": random_network(8, 3, 2, (2, 3), zeros=0.4),
    "rounded": random_network(7, 2, 3, (2, 3), change=lambda table: table.round(2)),
    "noisy-or": with_effect(mg.NoisyOr(np.linspace(0.1, 1, 7), 0.05), 7),
    "derived": with_effect(Any(), 2),
    "hmm": hmm(4),
}
each_kind = pytest.mark.parametrize("graph", KINDS.values(), ids=KINDS)
WIDE = mg.compile(random_network(400, 3))
SEEN = {9: 0, 14: 1}
