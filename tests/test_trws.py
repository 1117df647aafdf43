import networkx as nx
import numpy as np
import pytest
from helpers import Parity, image, potts

import msrf_graph as mg
from msrf_graph.testing import check_backend

rng = np.random.default_rng(0)
PAIRS = [
    mg.Potts(0.8),
    mg.Potts(-0.8),
    mg.TruncatedLinear(0.4, 1.5),
    mg.TruncatedQuadratic(0.1, 2),
    mg.TruncatedLinear(0.2, np.inf),
]


def test_conformance():
    check_backend("trws")


@pytest.mark.parametrize("pair", PAIRS, ids=repr)
@pytest.mark.parametrize("states", [2, 8, 19])
@pytest.mark.parametrize("single", [False, True])
def test_it_is_exact_on_a_chain_and_bounds_a_grid(pair, states, single, monkeypatch):
    monkeypatch.setattr("msrf_graph.backends.trws.edges._LARGE", 0 if single else 10**9)
    for shape in [(1, 30), (3, 8)]:
        weights = rng.uniform(0.5, 2, (shape[0] - 1, shape[1])), rng.uniform(0.5, 2, (shape[0], shape[1] - 1))
        graph = image(shape, mg.Grid(pair, weights), states)
        found, least = mg.most_probable(graph, "trws"), mg.most_probable(graph, "junction-tree").energy
        assert found.lower_bound <= least + 1e-9 <= found.energy + 2e-9
        assert np.diff(found.trace).min(initial=0) > -1e-4
        if shape[0] == 1:
            assert (found.lower_bound, found.energy) == pytest.approx((least, least), abs=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_mixed_sizes_hard_constraints_and_any_order(seed):
    own, graph = np.random.default_rng(seed), nx.Graph()
    graph.add_nodes_from((node, {"states": int(own.choice([2, 3, 11, 20]))}) for node in range(6))
    for _ in range(8):
        scope = own.choice(6, 2, replace=False).tolist()
        costs = own.normal(size=[graph.nodes[node]["states"] for node in scope])
        costs[1:][own.random(costs[1:].shape) < 0.2] = np.inf
        mg.add_factor(graph, mg.Table(costs), scope)
    found, least = mg.most_probable(graph, "trws"), mg.most_probable(graph, "junction-tree").energy
    assert found.lower_bound <= least + 1e-9 <= found.energy + 2e-9 < np.inf


def test_auto_uses_it_where_exact_inference_is_out_of_reach():
    found = mg.most_probable(image((50, 50), mg.Grid(mg.Potts(0.6))), rng=0)
    assert found.backend == "trws"
    assert found.energy == pytest.approx(found.lower_bound)


def test_it_refuses_what_it_cannot_do():
    graph = potts(nx.path_graph(3), 1)
    with pytest.raises(mg.Unsupported, match="loopy-bp"):
        mg.marginals(graph, "trws")
    mg.add_factor(graph, Parity(1), [0, 1, 2])
    with pytest.raises(mg.Unsupported, match="more than two"):
        mg.most_probable(graph, "trws")
