"""Seeded random models that are small enough to enumerate."""

import networkx as nx
import numpy as np

import msrf_graph as mg


def random_model(
    rng: int | np.random.Generator | None = None,
    nodes: int = 6,
    *,
    tree: bool = False,
    scale: float = 1.0,
    forbidden: float = 0.0,
) -> nx.Graph:
    """Nodes 0..nodes-1 with 1 to 4 states, and tables on 2 or 3 of them, in no order.

    Costs are normal with deviation `scale`, and each is `inf` with probability `forbidden`. One
    configuration is always allowed. With `tree`, the factor graph has no loop.
    """
    rng = np.random.default_rng(rng)
    counts = rng.choice([1, 2, 2, 2, 3, 3, 4], nodes)
    allowed = rng.integers(counts)  # the configuration that no table forbids

    def costs(scope: list[int]) -> np.ndarray:
        table = rng.normal(0, scale, counts[scope])
        banned = rng.random(table.shape) < forbidden
        banned[tuple(allowed[scope])] = False
        return np.where(banned, np.inf, table)

    graph = nx.Graph()
    for node in range(nodes):
        graph.add_node(node, states=int(counts[node]), cost=costs([node]))

    # A tree first. Each scope has one node that is joined already, and one or two new ones.
    scopes = []
    joined = 1
    while joined < nodes:
        new = list(range(joined, min(joined + int(rng.integers(1, 3)), nodes)))
        scopes.append([int(rng.integers(joined)), *new])
        joined += len(new)
    if not tree and nodes > 1:
        for _ in range(nodes // 2):  # then scopes of any two or three nodes, which close loops
            scopes.append(rng.permutation(nodes)[: rng.integers(2, 4)].tolist())
    for scope in scopes:
        shuffled = rng.permutation(scope).tolist()
        mg.add_factor(graph, mg.Table(costs(shuffled)), shuffled)
    return graph


_BOND = 4.0  # nats by which a clique prefers its hub's leaves to follow the hub
_LURE = 1.5  # nats by which a leaf's own costs prefer another state
_ANCHOR = 20.0  # nats by which a hub's own costs prefer one state: more than four leaves' bonds


def clear_cut_model(rng: int | np.random.Generator | None = None, *, arity: int = 2) -> nx.Graph:
    """A model that any method should get right, and that none can which ignores or misreads a clique.

    It is two stars of 3-state nodes. A hub's own costs all but fix it. A leaf's own costs favour one state,
    and the table that joins it to its hub, with `arity - 2` other leaves, favours another by more.
    """
    rng = np.random.default_rng(rng)
    states = np.arange(3)
    graph = nx.Graph()
    for hub in ("a", "b"):
        chosen = rng.integers(3)
        graph.add_node(hub, states=3, cost=np.where(states == chosen, 0.0, _ANCHOR))
        for spoke in range(2):
            scope = [hub]
            table = np.full(3, rng.normal(0, 2))  # a constant, which ln Z must count
            for place in range(1, arity):
                follows = (states + rng.integers(1, 3)) % 3  # not its own inverse, so the axes' order counts
                lure = (follows[chosen] + 1) % 3
                leaf = f"{hub}{spoke}{place}"
                scope.append(leaf)
                graph.add_node(leaf, states=3, cost=np.where(states == lure, 0.0, _LURE))
                bond = np.where(follows[:, None] == states, 0.0, _BOND)  # (hub's states, leaf's states)
                table = table[..., None] + bond.reshape(3, *[1] * (place - 1), 3)
            axes = rng.permutation(arity)
            mg.add_factor(graph, mg.Table(table.transpose(axes)), [scope[axis] for axis in axes])
    mg.add_factor(graph, mg.Table(5.0), [])  # a constant on no node, which ln Z must count too
    return graph
