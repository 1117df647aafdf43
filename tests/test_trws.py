import time

import networkx as nx
import numpy as np
import pytest
from helpers import Parity, image, potts

import msrf_graph as mg
from msrf_graph.backends.trws.parts import parts_of
from msrf_graph.backends.trws.wavefront import in_wavefront
from msrf_graph.testing import check_backend, random_model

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
    monkeypatch.setattr("msrf_graph.backends.trws.sweeper._LARGE", 0 if single else 10**9)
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
    found = mg.most_probable(image((50, 50), mg.Grid(mg.Potts(0.4)), 3), rng=0)
    assert found.backend == "trws"
    assert found.energy == pytest.approx(found.lower_bound)


def test_it_gives_only_the_map():
    with pytest.raises(mg.Unsupported, match="loopy-bp"):
        mg.marginals(potts(nx.path_graph(3), 1), "trws")


def alone(factor, count, states=2):
    graph = potts(nx.empty_graph(count), 0, states, noise=1)
    mg.add_factor(graph, factor, range(count))
    return graph


@pytest.mark.parametrize(
    "graph",
    [
        alone(Parity(3), 5),
        alone(mg.Table(np.where(rng.random((3,) * 4) < 0.8, np.inf, rng.normal(size=(3,) * 4))), 4, 3),
        alone(mg.Count(rng.normal(0, 3, 41)), 40),
        alone(mg.Parity(), 40),
        alone(mg.Parity(odd=True), 40),
        alone(mg.NoisyOr(rng.random(10), 0.1), 11),
    ],
)
def test_it_is_exact_on_one_large_factor(graph):
    found, least = mg.most_probable(graph, "trws"), mg.most_probable(graph, "junction-tree").energy
    assert (found.lower_bound, found.energy) == pytest.approx((least, least), abs=1e-6)


@pytest.mark.usefixtures("unconverged_is_fine")
def test_it_bounds_loopy_models_of_any_arity():
    check_backend("trws", [random_model(seed, 8, forbidden=0.3 * (seed % 2)) for seed in range(20)])
    graph = image((3, 4), mg.Each(Parity(1.0), [[0, 1, 4], [1, 2, 5], [4, 5, 9], [2, 9, 0]], [2, -1, 1, -3]))
    check_backend("trws", [graph])


def test_a_large_noisy_or_gets_an_assignment_and_no_bound():
    graph = alone(mg.NoisyOr([0.9] + [0.01] * 199), 201)
    for cause in range(200):
        graph.nodes[cause]["cost"] = [0, 2]
    found = mg.most_probable(graph, "trws", evidence={200: 1})
    assert found.lower_bound is None
    assert found.energy == pytest.approx(2 - np.log(0.9) + graph.nodes[200]["cost"][1])


def test_too_many_hidden_states_are_refused_with_advice():
    windows = np.arange(5000)[:, None] + np.arange(14)
    graph = image((1, 5013), mg.Each(Parity(1.0), windows))
    with pytest.raises(mg.TooLarge, match=r"each allowed entry.*use '"):
        mg.most_probable(graph, "trws")


def sparse_graph(count):
    edges = np.random.default_rng(0).integers(count, size=(2 * count, 2))
    return image((1, count), mg.Each(mg.Potts(0.5), edges[edges[:, 0] != edges[:, 1]]), 8)


LARGE = {
    "grid": lambda: image((121, 110), mg.Grid(mg.Potts(0.7)), 16),
    "diagonals": lambda: image((121, 110), mg.Grid(mg.Potts(0.4), diagonal=True), 16),
    "volume": lambda: image((25, 24, 23), mg.Grid(mg.Potts(0.5)), 16),
    "sparse": lambda: sparse_graph(26_000),
}


@pytest.mark.usefixtures("unconverged_is_fine")
@pytest.mark.parametrize("name", LARGE)
def test_a_large_model_is_in_many_parts_that_change_no_digit(name, monkeypatch):
    monkeypatch.setattr("msrf_graph.backends.trws.parts._PART_WORK", 50_000)
    field = mg.compile(LARGE[name]())
    variables = np.arange(len(field.cardinalities), dtype=np.uint32)
    parts, touch = parts_of(field, variables)
    assert len(parts) >= 16
    assert np.array_equal(np.sort(np.concatenate(parts)), variables)
    ends = np.zeros(len(parts))
    for index, part in enumerate(parts):
        ends[index] = ends[touch[index]].max(initial=0) + len(part)
    assert ends.max() < len(variables) / 2
    answers = []
    for threads in ("1", "7"):
        monkeypatch.setenv("MSRF_THREADS", threads)
        answers.append(mg.most_probable(field, mg.TRWS(7, 0)))
    assert answers[0].trace == pytest.approx(answers[1].trace, rel=0, abs=0)
    assert np.array_equal(answers[0]["x"], answers[1]["x"])


def test_an_error_in_one_part_frees_those_that_wait_for_it(monkeypatch):
    monkeypatch.setenv("MSRF_THREADS", "4")
    with pytest.raises(ZeroDivisionError):
        in_wavefront(lambda part: time.sleep(0.02) or 1 / part, [[1, 2], [3], [3], []])
