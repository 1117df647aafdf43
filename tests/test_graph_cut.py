import networkx as nx
import numpy as np
import pytest
from helpers import image, potts

import msrf_graph as mg
from msrf_graph.backends import graph_cut
from msrf_graph.backends.graph_cut import binary, preflow, suits
from msrf_graph.model.evidence import condition
from msrf_graph.testing import check_backend

INF = np.inf


@pytest.fixture(params=["paths", "in parts and short calls", "push-relabel"])
def way(request, monkeypatch):
    """Small models take the ways of large and hard ones."""
    if request.param != "paths":
        monkeypatch.setattr(graph_cut, "STEPS_PER_CALL", 7)
        monkeypatch.setattr(preflow, "STEPS_PER_CALL", 7)
        monkeypatch.setattr(graph_cut, "_PART_ARCS", 4)
    if request.param == "push-relabel":
        monkeypatch.setattr(graph_cut, "_PATIENCE", 0)


def submodular(rng, forbidden=0.0, hard=INF):
    table = rng.normal(size=(2, 2))
    if table.trace() > table[::-1].trace():
        table = table[::-1].copy()
    table[[0, 1], [1, 0]] += np.where(rng.random(2) < forbidden, hard, 0)
    return table


def random_cut_model(seed, nodes=9, *, forbidden=0.0, hard=INF, swapped=False, split=False, scale=1.0):
    """With `split`, each table is the sum of two, of which one may repel and be the other way round."""
    rng = np.random.default_rng(seed)
    order = [[1, 0] if swapped and rng.random() < 0.5 else [0, 1] for _ in range(nodes)]
    graph = nx.Graph()
    for node in range(nodes):
        graph.add_node(node, states=2, cost=scale * rng.normal(0, 1.5, 2))
    for _ in range(2 * nodes):
        a, b = rng.choice(nodes, 2, replace=False).tolist()
        table = submodular(rng, forbidden, hard)[np.ix_(order[a], order[b])]
        if split:
            other = rng.normal(0, 3, (2, 2))
            mg.add_factor(graph, mg.Table(scale * other.T), [b, a])
            table = table - other
        mg.add_factor(graph, mg.Table(scale * table), [a, b])
    return graph


def assert_least(model, evidence=None, oracle="enumerate"):
    field = mg.compile(model)
    assert suits(condition(field, evidence))
    try:
        truth = mg.most_probable(field, oracle, evidence=evidence)
    except mg.ImpossibleEvidence:
        with pytest.raises(mg.ImpossibleEvidence):
            mg.GraphCut().most_probable(condition(field, evidence), None)
        return
    found = mg.most_probable(field, "graph-cut", evidence=evidence)
    assert found.exact
    assert found.energy == pytest.approx(truth.energy, rel=1e-12, abs=0)


def test_conformance():
    models = [random_cut_model(seed, 6, forbidden=0.2, swapped=seed % 2) for seed in range(4)]
    check_backend("graph-cut", models)


@pytest.mark.parametrize("forbidden", [0, 0.3])
@pytest.mark.parametrize("change", [{}, {"swapped": True}, {"swapped": True, "split": True}], ids=str)
def test_random_models(way, forbidden, change):
    for seed in range(12):
        field = mg.compile(random_cut_model(seed, forbidden=forbidden, **change))
        for evidence in ({}, {0: 0, 1: 1}, {2: 1, 3: 0, 4: seed % 2}):
            assert_least(field, evidence)


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e30, 1e300])
def test_any_unit_of_cost(way, scale):
    for seed in range(6):
        assert_least(random_cut_model(seed, forbidden=0.1, scale=scale), {0: 0, 1: 1})


@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning:msrf_graph.backends.enumeration")
@pytest.mark.parametrize("huge", [1e15, 1e30, np.finfo(float).max])
def test_huge_costs_hide_no_small_ones(way, huge):
    for seed in range(25):
        graph = random_cut_model(seed, forbidden=0.15, hard=huge, swapped=seed % 2)
        graph.nodes[0]["cost"] = [0.3, huge]
        graph.nodes[1]["cost"] = [huge / 3, 0.1]
        assert_least(graph)


@pytest.mark.parametrize("huge", [1e30, INF])
@pytest.mark.parametrize("line", [np.s_[0], np.s_[1], np.s_[:, 0], np.s_[:, 1]])
def test_a_table_that_rules_out_a_state(huge, line):
    for seed in range(10):
        graph = random_cut_model(seed, 4)
        graph.add_node("a", states=2)
        table = np.random.default_rng(seed).normal(0, 3, (2, 2))
        table[line] = huge
        mg.add_factor(graph, mg.Table(table), ["a", 0])
        assert_least(graph)


def test_two_tables_that_rule_out_a_state_together():
    graph = potts(nx.cycle_graph(500), 0.3, noise=1.0)
    for node in range(0, 500, 5):  # too many configurations are left for pruning to list them
        mg.add_factor(graph, mg.Table([[INF, 0], [0, 1]]), [node, node + 1])
        mg.add_factor(graph, mg.Table([[0, 2], [INF, 0]]), [node + 1, node])
    assert_least(graph, oracle="junction-tree")


def test_costs_that_only_rounding_makes_repel():
    graph = potts(nx.complete_graph(7), 0.0, noise=1.0)
    rng = np.random.default_rng(0)
    for edge in list(graph.edges):
        mg.add_factor(graph, mg.Table(rng.normal(size=(2, 1)) + rng.normal(size=2)), edge)
    assert_least(graph)
    for cost in (0.3, -0.1, -0.2):
        for edge in nx.complete_graph(7).edges:
            mg.add_factor(graph, mg.Potts(cost), edge)
    assert_least(graph)


@pytest.mark.parametrize("seed", range(8))
def test_states_and_variables_that_evidence_or_constraints_remove(seed):
    rng = np.random.default_rng(seed)
    graph = random_cut_model(seed, 5, swapped=True)
    graph.add_node("seen", states=["a", "b", "c"])
    graph.add_node("one", states=1)
    graph.add_node("narrowed", states=4, cost=rng.normal(size=4))
    graph.add_node("pruned", states=3, cost=rng.normal(size=3))
    mg.add_factor(graph, mg.Table(rng.normal(0, 2, (4, 3, 2, 1))), ["narrowed", "seen", 0, "one"])
    mg.add_factor(graph, mg.Table(rng.normal(0, 2, (3, 2))), ["seen", 1])
    mg.add_factor(graph, mg.Table(rng.normal(0, 2, (3, 2))), ["pruned", 2])
    mg.add_factor(graph, mg.Table(np.where(np.eye(3), INF, 0)), ["seen", "pruned"])
    assert_least(graph, {"seen": "abc"[seed % 3], "narrowed": mg.Likelihood([0, 1, 0, 2])})


@pytest.mark.parametrize("seed", range(4))
def test_families(seed):
    graph = potts(nx.path_graph(6), 0.5, noise=1.0, seed=seed)
    graph.add_nodes_from("abc", states=2, cost=[0.2, 0])
    mg.add_factor(graph, mg.AllDifferent(), [0, "a"])
    mg.add_factor(graph, mg.Parity(), ["b", "c", 3])
    assert_least(graph, {"c": seed % 2})


@pytest.mark.parametrize("sign", [1, -1])
def test_weighted_grids_of_either_sign(way, sign):
    rng = np.random.default_rng(0)
    weights = sign * rng.uniform(0, 2, (7, 30)), sign * rng.uniform(0, 2, (8, 29))
    assert_least(image((8, 30), mg.Grid(mg.Potts(1.0), weights)), oracle="junction-tree")


@pytest.mark.parametrize(("rows", "cost"), [(2857, 0.7), (2858, 0.7), (2858, 5.0), (23_000, 2.0)])
def test_on_both_sides_of_the_size_where_parts_begin(rows, cost):
    field = mg.compile(image((rows, 6), mg.Grid(mg.Potts(cost), diagonal=True)))
    assert (len(field.cliques.variables) < 2 * graph_cut._PART_ARCS) == (rows == 2857)
    assert_least(field, oracle="junction-tree")


def test_sparse_seeds_and_a_hub(way):
    rng = np.random.default_rng(0)
    graph = image((30, 7), mg.Grid(mg.Potts(1.0), (rng.random((29, 7)), rng.random((30, 6)))), noise=0)
    seeds = np.ma.array(rng.integers(2, size=(30, 7)), mask=rng.random((30, 7)) > 0.05)
    assert_least(graph, {"x": seeds}, "junction-tree")
    graph.add_node("hub", states=2)
    mg.add_factor(graph, mg.Potts(0.02), ["x", "hub"])
    assert_least(graph, {"x": seeds}, "junction-tree")


def test_ties_go_to_the_first_state_on_any_number_of_threads(way, monkeypatch):
    graph = image((40, 8), mg.Grid(mg.Potts(1.0)))
    graph.nodes["x"]["cost"] = graph.nodes["x"]["cost"].round()
    first = mg.most_probable(graph, "junction-tree", costs={"x": [0, 1e-4]})
    for threads in "15":
        monkeypatch.setenv("MSRF_THREADS", threads)
        assert np.array_equal(mg.most_probable(graph, "graph-cut")["x"], first["x"])


def test_models_without_pairs():
    graph = nx.Graph()
    assert suits(mg.compile(graph))
    assert mg.most_probable(graph, "graph-cut").energy == 0
    graph.add_node("a", states=2, cost=[1, 0])
    assert_least(graph)
    graph.add_node("b", states=1, cost=[3])
    assert_least(graph)


def test_new_costs_repeat_no_work_on_the_structure(monkeypatch):
    field = mg.compile(image((5, 5), mg.Grid(mg.Potts(-1.0))))
    assert suits(field)
    monkeypatch.setattr(binary, "restricted", None)
    for seed in range(3):
        assert_least(field.with_unary(np.random.default_rng(seed).normal(size=50)), oracle="junction-tree")


def with_factor(factor, scope):
    graph = potts(nx.path_graph("abcd"), 1.0)
    mg.add_factor(graph, factor, list(scope))
    return graph


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (image((2, 3), mg.Grid(mg.Potts(1.0)), states=3), r"two states, and 'x\[0, 0\]' has 3"),
        (with_factor(mg.Table(np.eye(2)[:, :, None] * [1, 2]), "abd"), r"Table on \['a', 'b', 'd'\] joins"),
        (with_factor(mg.Potts(-1e-9), "da"), r"submodular costs, and Potts on \['d', 'a'\]"),
        (with_factor(mg.Table([[0, 0], [0, INF]]), "ac"), r"submodular costs, and Table on \['a', 'c'\]"),
        (potts(nx.cycle_graph(5), -1.0), "no swapping of states"),
        (with_factor(mg.Parity(), "abc"), r"expansion of Checks of 3 variables: .* on \[.a., .b., .c.\]"),
    ],
)
def test_refusals_name_the_cause(graph, cause):
    assert not suits(mg.compile(graph))
    with pytest.raises(mg.Unsupported, match=cause):
        mg.most_probable(graph, "graph-cut")
