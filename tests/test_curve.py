import pickle
import tracemalloc

import networkx as nx
import numpy as np
import pytest
from helpers import image, largest_difference, potts

import msrf_graph as mg
from msrf_curve import MultiscaleCurve, Triangle
from msrf_graph.testing import check_backend, check_factor

rng = np.random.default_rng(0)


def model(template, candidates, noise=0.0, **options):
    graph = potts(nx.empty_graph(len(template)), 0, candidates.shape[-2], noise)
    mg.add_factor(graph, MultiscaleCurve(template, candidates, **options), range(len(template)))
    return graph


def test_a_triangle_costs_its_procrustes_distance():
    template, points = rng.normal(size=(2, 3, 2))
    w, z = ((m - (s + e) / 2) / (e - s) for s, m, e in (template @ [1, 1j], points @ [1, 1j]))
    distance = 0.75 * abs(z - w) ** 2 / ((0.75 + abs(z) ** 2) * (0.75 + abs(w) ** 2))
    a, b = ((p - p.mean(axis=0)) @ [1, 1j] for p in (template, points))
    assert distance == pytest.approx(1 - abs(np.vdot(a, b)) ** 2 / (np.vdot(a, a) * np.vdot(b, b)).real)
    curve = MultiscaleCurve(template, points, stiffness=1, cap=1)
    assert curve.cost(np.arange(3)) == pytest.approx(distance)
    assert 0 < curve.cost(np.array([0, 1, 0])) < 1
    assert MultiscaleCurve(template, points, stiffness=2, cap=0.1).cost(np.array([1, 1, 1])) == pytest.approx(
        0.2
    )


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("n", [3, 4, 11, 32])
def test_it_finds_a_moved_copy_without_a_table(n, closed, monkeypatch):
    monkeypatch.setattr(Triangle, "tabulate", None)
    template = rng.normal(size=(n, 2))
    candidates = np.concatenate([rng.normal(size=(5, 2)), 3 * template @ [[0.6, 0.8], [-0.8, 0.6]] + 7])
    graph = model(template, candidates, closed=closed)
    assert mg.plan(graph).treewidth == 2
    best = mg.most_probable(pickle.loads(pickle.dumps(graph)), evidence={0: 5})
    assert list(best.values()) == list(range(5, 5 + n))
    assert best.energy == pytest.approx(0, abs=1e-9)


def test_memory_is_quadratic_in_the_candidates():
    mg.marginals(model(rng.normal(size=(5, 2)), rng.normal(size=(3, 2))))
    graph = model(rng.normal(size=(5, 2)), rng.normal(size=(300, 2)))
    tracemalloc.start()
    answer = mg.marginals(graph)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert answer.exact
    assert peak < 8 * 300**3 / 10


@pytest.mark.parametrize("scope", [[0, 1], [2, 0, 1], [1, 5], [1, 3, 5], [4, "other"]])
def test_with_other_factors(scope):
    graph = model(rng.normal(size=(7, 2)), rng.normal(size=(3, 2)), noise=1, stiffness=20)
    graph.add_node("other", states=3)
    costs = rng.normal(size=(3,) * len(scope))
    costs.flat[1] = np.inf
    mg.add_factor(graph, mg.Table(costs), scope)
    check_backend("junction-tree", [graph])
    found, truth = (
        mg.marginals(graph, backend, evidence={"other": 1, 2: 0})
        for backend in ("junction-tree", "enumerate")
    )
    assert largest_difference(found, truth) < 1e-10


def test_bp_and_gibbs_without_tables(monkeypatch):
    graph = model(rng.normal(size=(6, 2)), rng.normal(size=(6, 4, 2)), noise=1, stiffness=10)
    with_tables, best = mg.marginals(graph, "loopy-bp", evidence={1: 2}), mg.most_probable(graph, "loopy-bp")
    monkeypatch.setattr("msrf_graph.backends.loopy_bp.messages._SMALL_TABLES", 0)
    monkeypatch.setattr("msrf_graph.backends.gibbs.sampler._TABLE_BUDGET", 0)
    monkeypatch.setattr(Triangle, "tabulate", None)
    without = mg.marginals(graph, "loopy-bp", evidence={1: 2})
    assert largest_difference(with_tables, without) < 1e-8
    assert without.log_z == pytest.approx(with_tables.log_z)
    assert dict(mg.most_probable(graph, "loopy-bp")) == dict(best)
    assert largest_difference(mg.marginals(graph, mg.Gibbs(400, 20), rng=0), mg.marginals(graph)) < 0.03


@pytest.mark.parametrize(
    ("template", "candidates", "cause"),
    [
        (np.eye(2), np.eye(2), "at least 3"),
        (np.zeros((3, 2)), np.eye(2), "no length"),
        (np.eye(3, 2), np.zeros((4, 2, 2)), "candidates are"),
        (np.eye(3, 2), [[0, np.nan]], "finite"),
        (np.eye(4, 2), np.eye(2), "4 points, but its scope has 3"),
        (np.eye(3, 2), np.eye(5, 2), "needs 5 states"),
    ],
)
def test_bad_curves(template, candidates, cause):
    graph = potts(nx.empty_graph(3), 0)
    with pytest.raises(mg.ModelError, match=cause):
        mg.add_factor(graph, MultiscaleCurve(template, candidates), range(3))
        mg.compile(graph)


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(("n", "count", "slack"), [(3, 4, 0.0), (4, 9, 0.3), (5, 8, 0.1), (7, 5, 0.2)])
def test_offers_of_an_ordered_curve(n, count, slack, closed):
    template, candidates = rng.normal(size=(n, 2)), rng.normal(size=(count, 2))
    curve = MultiscaleCurve(template, candidates, closed, stiffness=5, slack=slack, stretch=1)
    check_factor(curve, [count] * n)
    draws = np.array(
        list(mg.sample(model(template, candidates, closed=closed, slack=slack), n=50, rng=0).values())
    )
    steps = (np.roll(draws, -1, axis=0) - draws) % count
    assert (steps.sum(axis=0) == count).all() if closed else (np.diff(draws, axis=0) >= 0).all()


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("slack", [None, 0.2])
@pytest.mark.parametrize(("curves", "n"), [(1, 3), (2, 13), (20, 11)])
def test_a_batch_agrees_with_the_junction_tree_on_each_curve(curves, n, slack, closed):
    templates, candidates = rng.normal(size=(curves, n, 2)), rng.normal(size=(curves, 15, 2))
    graph = image((curves, n), MultiscaleCurve(templates, candidates, closed, slack=slack), states=15)
    energies = []
    for template, own, costs in zip(templates, candidates, graph.nodes["x"]["cost"]):
        single = model(template, own, closed=closed, slack=slack)
        single.add_edge(0, 1, factor=mg.Potts(0.0))  # a second factor, so that nothing is left to `minimise`
        energies.append(mg.most_probable(single, costs=dict(enumerate(costs))).energy)
    assert mg.most_probable(graph).energy == pytest.approx(sum(energies))


def test_evidence_out_of_order_is_impossible():
    graph = model(rng.normal(size=(4, 2)), rng.normal(size=(8, 2)), slack=0.2)
    with pytest.raises(mg.ImpossibleEvidence):
        mg.most_probable(graph, evidence={1: 5, 2: 2})
