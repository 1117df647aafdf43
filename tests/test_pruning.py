"""Queries leave out the barren nodes of a network, and give the same answers."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from example_networks import COIN, SEEN, STEP, WIDE, declared, each_kind, hmm, random_network
from helpers import largest_difference, potts

import msrf_graph as mg
from msrf_graph.model.pruning import pruned
from msrf_graph.queries import pruning


def ancestry(graph, nodes):
    dag = mg.dag(graph)
    return set(nodes).union(*(nx.ancestors(dag, node) for node in nodes))


@each_kind
def test_chosen_marginals_and_their_ln_z_are_those_of_the_whole(graph):
    best = mg.most_probable(graph)
    for wanted, seen in itertools.permutations(list(best)[:2] + list(best)[2:][-2:], 2):
        evidence = {seen: best[seen]}
        answer = mg.marginals(graph, evidence=evidence, nodes=[wanted])
        truth = mg.marginals(graph, "enumerate", evidence=evidence)
        assert list(answer) == [wanted]
        assert np.allclose(answer[wanted], truth[wanted], atol=1e-12)
        assert answer.log_z == pytest.approx(truth.log_z, abs=1e-12)


@pytest.mark.parametrize("digits", [7, 16])
def test_what_is_left_is_the_ancestors(digits):
    graph = random_network(300, 2, states=(3,), change=lambda table: table.round(digits))
    field = mg.compile(graph)
    part = pruned(field, [field.nodes[40].first], [field.nodes[30].first]).field
    assert set(part.nodes) == ancestry(graph, [30, 40])
    assert pruned(field, [field.nodes[40].first, field.nodes[30].first]).field.memory is part.memory


def test_small_errors_of_a_tied_table_add_up():
    graph = hmm(3000)
    mg.add_factor(
        graph,
        mg.CPT([[0.5, 0.5], [0.5, 0.499999]]),
        [graph.add_node("z", states=2, shape=(3000,)) or "x", "z"],
    )
    assert mg.log_partition(graph) == pytest.approx(mg.log_partition(graph, "junction-tree"), abs=1e-9)


def test_any_field_loses_its_leaves():
    graph = potts(nx.cycle_graph(3), 1.0, noise=1.0)
    graph.add_nodes_from("abc", states=2)
    for factor, scope in ((STEP, [0, "a"]), (mg.Potts(2.0), "ab"), (mg.Table([1, 2]), "c")):
        mg.add_factor(graph, factor, scope)
    part = pruned(mg.compile(graph)).field
    assert list(part.nodes) == [0, 1, 2]
    assert mg.log_partition(part, "enumerate") == pytest.approx(mg.log_partition(graph, "enumerate"))


def test_what_evidence_cuts_off_may_still_be_impossible(monkeypatch):
    monkeypatch.setattr(pruning, "_QUICK_WORK", 0)
    same = mg.CPT(np.eye(2))
    graph = declared(
        dict.fromkeys("abcde", 2), (COIN, "a"), (same, "ab"), (same, "ac"), (STEP, "cd"), (STEP, "de")
    )
    answer = mg.marginals(graph, evidence={"b": 1, "c": 1, "e": 0}, nodes=["d"])
    assert answer["d"] == pytest.approx([0.27 / 0.48, 0.21 / 0.48])
    assert answer.log_z is None
    with pytest.raises(mg.ImpossibleEvidence):
        mg.marginals(graph, evidence={"b": 0, "c": 1}, nodes=["d"])


def test_a_hopeless_network_has_exact_answers_near_its_roots():
    small = mg.submodel(random_network(400, 3), range(15))
    truth = mg.marginals(small, "enumerate", evidence=SEEN)
    assert repr(mg.log_partition(WIDE)) == "0.0"
    assert mg.log_partition(WIDE, evidence=SEEN).exact
    assert mg.log_partition(WIDE, evidence=SEEN) == pytest.approx(truth.log_z)
    for rows in ([SEEN, {}], iter([SEEN, {}]), pd.DataFrame([SEEN, {}])):
        first, second = mg.marginals(WIDE, evidence=rows, nodes=[12, 3])
        assert first.exact
        assert largest_difference(first, truth) < 1e-12
        assert largest_difference(second, mg.marginals(small)) < 1e-12
    plan = mg.plan(WIDE, evidence=SEEN)
    assert not plan.exact
    assert [plan.backends[query] for query in ("marginals", "sample", "log_partition")] == [
        ("ancestral",),
        ("ancestral",),
        ("junction-tree",),
    ]
    assert plan.variables - plan.barren == len(ancestry(small, SEEN))
    assert mg.plan(WIDE, evidence=SEEN, nodes=[12]).exact


@pytest.mark.parametrize("nodes", ["ab", 3, [99]])
def test_bad_nodes(nodes):
    with pytest.raises(mg.ModelError, match=r"list|no node"):
        mg.marginals(random_network(2), nodes=nodes)


def test_narrow_ancestries_give_exact_marginals_by_parts():
    field = mg.compile(random_network(160, 2))
    answer = mg.marginals(field, evidence=SEEN)
    assert answer.status == "junction-tree by parts, exact"
    assert mg.plan(field, evidence=SEEN).backend == answer.backend
    for node in (3, 80, 159):
        own = mg.marginals(field, "junction-tree", evidence=SEEN, nodes=[node])
        assert answer[node] == pytest.approx(own[node])
        assert answer.log_z == pytest.approx(own.log_z)
