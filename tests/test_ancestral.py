"""Ancestral sampling."""

import math

import networkx as nx
import numpy as np
import pytest
from example_networks import KINDS, SEEN, WIDE, Vote, declared, each_kind, hmm, with_effect
from helpers import potts

import msrf_graph as mg
from msrf_graph.testing import check_backend


@each_kind
@pytest.mark.parametrize("memory", [0, 1e9], ids=["weighted", "eliminated"])
def test_the_backend_conforms(graph, memory):
    check_backend(mg.Ancestral(max_memory=memory, tolerance=0.01), [graph], tolerance=0.05)


def test_it_suits_only_networks():
    assert "ancestral" in mg.compare(KINDS["tables"], "sample", n=5, evidence={0: 0})
    with pytest.raises(mg.Unsupported, match=r"Bayesian network.*junction-tree"):
        mg.sample(potts(nx.cycle_graph(3), 1.0), "ancestral")
    assert not mg.Ancestral.suits(mg.compile(potts(nx.path_graph(3), 1.0)))


@pytest.mark.parametrize(
    ("factor", "on"),
    [(mg.NoisyOr([0.005] * 200), 1 - (1 - 0.7 * 0.005) ** 200), (Vote(), 0.7)],
    ids=["noisy-or", "stranger"],
)
def test_conditionals_with_no_table(factor, on):
    graph = with_effect(factor, 200)
    draws = mg.sample(graph, n=5000, rng=0)
    assert draws.status == "ancestral, exact"
    assert draws["sign"].mean() == pytest.approx(0.1 + 0.6 * on, abs=0.025)
    weighted = mg.log_partition(graph, mg.Ancestral(0, tolerance=0.01), evidence={"effect": 1}, rng=0)
    assert weighted == pytest.approx(math.log(on), abs=0.04)


def test_rejection_is_independent_of_a_first_variable_with_no_table():
    graph = nx.Graph()
    graph.add_node("effect")  # so that it is variable 0
    graph = nx.compose(graph, with_effect(Vote(), 200))
    draws = mg.sample(graph, mg.Ancestral(max_memory=0), n=5000, evidence={"sign": 0}, rng=0)
    assert draws.status == "ancestral, exact"
    assert draws["effect"].mean() == pytest.approx(0.7 * 0.3 / (0.7 * 0.3 + 0.3 * 0.9), abs=0.025)


def test_a_long_chain_is_drawn_by_its_table():
    x = mg.sample(hmm(50_000), rng=0)["x"][0]
    assert [x[1:][x[:-1] == state].mean() for state in (0, 1)] == pytest.approx([0.1, 0.7], abs=0.015)


def test_a_seed_gives_the_same_draws_on_any_number_of_threads(monkeypatch):
    draws = []
    for threads in "13":
        monkeypatch.setenv("MSRF_THREADS", threads)
        draws.append(mg.sample(WIDE, n=2000, evidence={399: 0}, rng=0))
    assert draws[0].exact
    assert np.array_equal(draws[0]._values, draws[1]._values)
    assert len(np.unique(draws[0]._values, axis=0)) == 2000


@pytest.mark.parametrize("evidence", [SEEN, {398: 0, 399: 1, 9: 0}], ids=["narrow", "wide"])
def test_marginals_of_a_hopeless_network_know_their_error(evidence):
    answer, other = (mg.marginals(WIDE, evidence=evidence, rng=seed) for seed in (0, 1))
    assert answer.status == "ancestral, approximate"
    apart = np.mean([abs(answer[node][0] - other[node][0]) for node in answer])
    assert 0.7 < apart / math.sqrt(2) / answer.error < 1.4


def test_unlikely_evidence_is_refused_or_flagged():
    graph = hmm(200)
    evidence = {"y": np.arange(200) % 2 + 1}
    with pytest.raises(mg.TooLarge, match="agree"):
        mg.sample(graph, mg.Ancestral(max_memory=0), n=20, evidence=evidence)
    with pytest.warns(mg.ConvergenceWarning, match="unlikely"):
        mg.log_partition(graph, mg.Ancestral(0, 1e7), evidence=evidence, rng=0)


def test_a_rare_cause_that_no_draw_meets_is_not_overlooked():
    sign = mg.CPT([[0.999, 0.001], [0.1, 0.9]])
    graph = declared(
        dict.fromkeys("cxyz", 2), (mg.CPT([1 - 1e-7, 1e-7]), "c"), *((sign, ["c", s]) for s in "xyz")
    )
    evidence = dict.fromkeys("xyz", 1)
    with pytest.warns(mg.ConvergenceWarning):
        assert mg.marginals(graph, mg.Ancestral(0, 1e7), evidence=evidence, rng=0).error > 0.2
