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
    allowed = rng.integers(counts)

    def costs(scope: list[int]) -> np.ndarray:
        table = rng.normal(0, scale, counts[scope])
        banned = rng.random(table.shape) < forbidden
        banned[tuple(allowed[scope])] = False
        return np.where(banned, np.inf, table)

    graph = nx.Graph()
    graph.add_nodes_from(
        (node, {"states": int(counts[node]), "cost": costs([node])}) for node in range(nodes)
    )
    scopes, joined = [], 1
    while joined < nodes:
        new = list(range(joined, min(joined + int(rng.integers(1, 3)), nodes)))
        scopes.append([int(rng.integers(joined)), *new])
        joined += len(new)
    if not tree and nodes > 1:
        scopes += [rng.permutation(nodes)[: rng.integers(2, 4)].tolist() for _ in range(nodes // 2)]
    for scope in scopes:
        shuffled = rng.permutation(scope).tolist()
        mg.add_factor(graph, mg.Table(costs(shuffled)), shuffled)
    return graph
