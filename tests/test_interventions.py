"""`mg.do`: a network after an intervention."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
from example_networks import COIN, KINDS, STEP, declared, hmm, random_network
from helpers import potts

import msrf_graph as mg


@pytest.mark.parametrize("seed", range(3))
def test_do_is_the_truncated_product(seed):
    graph = random_network(6, 2, seed, (3,))
    before = mg.factors_of(graph)
    expected = np.zeros((3,) * 6)
    for states in itertools.product(range(3), repeat=6):
        tables = [
            own.probabilities[tuple(states[at] for at in scope)]
            for own, scope in before
            if scope[-1] not in (2, 4)
        ]
        expected[states] = math.prod(tables) * (states[2] == 1) * [0.2, 0, 0.8][states[4]]
    after = mg.do(graph, {2: 1, 4: {0: 0.2, 2: 0.8}})
    assert np.allclose(mg.joint(after, range(6)), expected)
    assert mg.conditional(after, 4).parents == ()
    assert mg.factors_of(graph) == before
    assert "cost" not in graph.nodes[2]


def test_do_agrees_with_pgmpy():
    from pgmpy.inference import CausalInference

    graph = nx.relabel_nodes(random_network(5, 2, 1), dict(enumerate("abcde")))
    theirs = mg.to_pgmpy(graph)
    assert {type(factor) for factor, _ in mg.factors_of(mg.from_pgmpy(theirs))} == {mg.CPT}
    expected = CausalInference(theirs).query(["e"], do={"c": 1}, show_progress=False).values
    assert np.allclose(mg.marginals(mg.do(graph, {"c": 1}))["e"], expected)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiDiGraph])
def test_do_on_edges_keeps_the_other_uses_of_a_table(kind):
    graph = nx.path_graph(4, kind)
    step = mg.CPT([[0.9, 0.1], [0.1, 0.9]])
    nx.set_node_attributes(graph, [(0,), (1,)], "states")
    nx.set_edge_attributes(graph, step, "factor")
    graph.nodes[0]["cost"] = COIN.costs
    after = mg.do(mg.do(graph, {2: [0.5, 0.5]}), {2: (0,)})
    assert mg.factors_of(after) == [(step, (0, 1)), (step, (2, 3))]
    assert [mg.marginals(after)[node][0] for node in range(4)] == pytest.approx([0.3, 0.34, 1, 0.9])


@pytest.mark.parametrize("name", ["noisy-or", "derived"])
def test_do_on_an_effect_says_nothing_of_its_causes(name):
    answer = mg.marginals(mg.do(KINDS[name], {"effect": 1, 1: 0}))
    assert np.allclose([answer[0], answer[1], answer["sign"]], [[0.3, 0.7], [1, 0], [0.3, 0.7]])


def test_do_on_a_part_of_a_chain():
    graph = hmm(4)
    after = mg.do(graph, {"x": np.ma.masked_equal([1, -1, 0, -1], -1)})
    assert np.allclose(mg.marginals(after)["x"][:, 0], [0, 0.3, 1, 0.9])
    assert mg.factors_of(after)[0][0].factor is STEP
    assert np.allclose(mg.marginals(mg.do(graph, {"y": [0, 0, 0, 0]}))["x"], mg.marginals(graph)["x"])
    with pytest.raises(mg.ModelError, match="cannot be split"):
        mg.do(graph, {"y": np.ma.masked_equal([1, -1, 0, -1], -1)})


@pytest.mark.parametrize(("setting", "expected"), [(1, [0, 1]), ([0.3, 0.7], [0.3, 0.7])])
@pytest.mark.parametrize("shown", [[0, 1, 2, 3], [0, 1, 3]], ids=["counting", "em"])
def test_fitting_leaves_an_intervention_alone(setting, expected, shown):
    graph = mg.do(random_network(4), {2: setting})
    fitted = mg.fit(graph, mg.sample(graph, n=200, rng=0).to_frame()[shown])
    assert mg.conditional(fitted, 2).probabilities == pytest.approx(expected, abs=1e-12)


def test_an_intervention_on_the_command_line(cli):
    mg.write(declared({"rain": 2, "wet": 2}, (COIN, ["rain"]), (STEP, ["rain", "wet"])), "m.msrf")
    assert cli("solve m.msrf --do wet=1")[1] == "MAR\n2 2 0.3 0.7 2 0 1\n"
    assert cli("solve m.msrf --do rain=0")[1] == cli("solve m.msrf --observe rain=0")[1]
    assert "--do wet=2: the states" in cli("solve m.msrf --do wet=2")[2]
    assert "another state" in cli("solve m.msrf --do wet=0 --do wet=1")[2]
    assert cli("solve m.msrf --do wet=0 --observe wet=1")[0] == 2
    mg.write(potts(nx.cycle_graph(3), 1.0), "field.msrf")
    assert "Bayesian network" in cli("solve field.msrf --do 0=1")[2]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({9: 0}, "no node 9"),
        ({0: 5}, "no state 5"),
        ({0: [0.5, 0.6]}, "sum to 1"),
        ({0: [1]}, "shape"),
        ([0], "map"),
    ],
)
def test_bad_interventions(setting, cause):
    with pytest.raises(mg.ModelError, match=cause):
        mg.do(random_network(2), setting)
