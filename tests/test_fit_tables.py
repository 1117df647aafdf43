"""Conditional tables in a fit: how they are declared and tied, and the requests that are refused."""

import copy
import pickle

import attrs
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import msrf_graph as mg
from msrf_graph.model.network import is_network
from msrf_graph.testing import check_factor


def test_a_cpt_is_checked_copied_and_shown():
    cpt = mg.CPT.from_weights([[3, 1], [0, 5]])
    check_factor(cpt, (2, 2))
    same = cpt.with_parameters(cpt.parameters())
    for other in (copy.deepcopy(cpt), pickle.loads(pickle.dumps(cpt)), attrs.evolve(cpt), same):
        assert repr(other) == "CPT([[0.75, 0.25], [0.0, 1.0]])"
    assert type(cpt.with_parameters(np.zeros(4))) is mg.Table
    for make, cause in [
        (lambda: mg.CPT([[0.5, 0.5], [0.5, 0.7]]), r"in row \[1\] they sum to 1.2"),
        (lambda: mg.CPT([[0.1, 0.3], [0.9, 0.7]]), "child's axis comes last"),
        (lambda: mg.CPT([[1, 0], [1.5, -0.5]]), r"in row \[1\] one is -0.5"),
        (lambda: mg.CPT.from_weights([[0, 0], [1, 1]]), r"in row \[0\] are all 0"),
        (lambda: mg.CPT(1.0), "an axis"),
        (lambda: attrs.evolve(cpt, costs=np.zeros((2, 2))), "sum to 2"),
    ]:
        with pytest.raises(mg.ModelError, match=cause):
            make()


@pytest.mark.parametrize(("method", "tolerance"), [("exact", 1e-3), ("chains", 0.04)])
def test_a_cpt_beside_other_factors_stays_one_and_weights_count(method, tolerance):
    graph = nx.Graph()
    graph.add_nodes_from("abc", states=2)
    graph.add_edge("a", "b", factor=mg.Potts(0.0))
    mg.add_factor(graph, mg.CPT([[0.5, 0.5], [0.5, 0.5]]), "bc")
    frame = pd.DataFrame({"a": [0, 1, 1, 0, 0], "b": [0, 0, 1, 1, 1], "c": [0, 1, 1, 0, None]})
    fitted = mg.fit(graph, frame, weights=[9, 1, 6, 2, 2], prior=1, l2=0, method=method, steps=150, rng=0)
    cpt = mg.factors_of(fitted)[1][0]
    assert cpt.probabilities.sum(axis=1) == pytest.approx([1, 1], abs=1e-12)
    assert cpt.probabilities[:, 0] == pytest.approx([10 / 12, 3 / 10], abs=tolerance)
    assert fitted.edges["a", "b"]["factor"].penalty == pytest.approx(np.log(3), abs=5 * tolerance)


@pytest.mark.parametrize(
    "converter", [np.asarray, lambda own: mg.frozen_array(own, "weights")], ids=["as is", "frozen"]
)
def test_factors_that_share_an_array_are_tied(converter):
    @attrs.frozen(eq=False)
    class Score(mg.Factor):
        learned = ("weights",)
        weights: np.ndarray = attrs.field(converter=converter)
        features: np.ndarray

        def cost(self, states):
            return states[..., 0] * (self.features @ self.weights)

    rng = np.random.default_rng(0)
    features = rng.normal(size=(40, 2))
    labels = rng.integers(2, size=40)
    shared = np.zeros(2)
    graph = nx.Graph()
    graph.add_nodes_from(range(40), states=2)
    for node, own in enumerate(features):
        mg.add_factor(graph, Score(shared, own), [node])
    first, *others = (factor for factor, _ in mg.factors_of(mg.fit(graph, [dict(enumerate(labels))], l2=0)))
    assert all(other.weights is first.weights for other in others)
    assert (labels - 1 / (1 + np.exp(features @ first.weights))) @ features == pytest.approx([0, 0], abs=1e-3)


def test_two_tables_from_one_array_are_not_tied():
    zeros = np.zeros(2)
    graph = nx.Graph()
    graph.add_nodes_from("ab", states=2)
    for node in "ab":
        mg.add_factor(graph, mg.Table(zeros), node)
    assert dict(mg.most_probable(mg.fit(graph, [{"a": 0, "b": 1}]))) == {"a": 0, "b": 1}


def test_a_blank_network_takes_its_states_from_a_frame():
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["large", None, "small"], ["small", "medium", "large"]),
            "flag": pd.array([True, None, True], "boolean"),
            "count": [3.0, np.nan, 1.0],
            "word": ["None", None, "NA"],
            "mixed": ["x", 2, None],
            "id": [1, 2, 3],
        }
    )
    structure = nx.DiGraph([("z", "size"), ("count", "flag"), ("size", "flag"), ("word", "mixed")])
    structure.add_node("alone", states=1)
    blank = mg.network(structure, frame, states={"z": ["u", "v"]})
    assert repr(nx.get_node_attributes(blank, "states")) == (
        "{'z': ['u', 'v'], 'size': ['small', 'medium', 'large'], 'count': [1, 3], 'flag': [False, True], "
        "'word': ['NA', 'None'], 'mixed': ['x', 2], 'alone': 1}"
    )
    assert ("count", "size", "flag") in [scope for _, scope in mg.factors_of(blank)]
    assert is_network(mg.compile(mg.fit(blank, frame.drop(columns="id"), rng=0)))


def test_bad_requests():
    frame = pd.DataFrame({"a": [0, 1] * 20, "b": 0, "none": None, "real": np.arange(40) + 0.5})
    for structure, cause in [
        ([("a", "b"), ("b", "a")], "cycle: 'a' -> 'b' -> 'a'"),
        ([("a", "z")], "'z' has no column"),
        ([("a", "none")], "has no value"),
        ([("a", "real")], "bins"),
        (nx.Graph([("a", "b")]), "DiGraph"),
        (["ab"], "list of arcs"),
        ("arcs.csv", "nx.read_edgelist"),
        (frame, "nx.from_pandas_edgelist"),
    ]:
        with pytest.raises(mg.ModelError, match=cause):
            mg.network(structure, frame)
    with pytest.raises(mg.TooLarge, match="node 'z'"):
        mg.network([(parent, "z") for parent in range(40)], states=dict.fromkeys([*range(40), "z"], 2))
    blank = mg.network([("a", "b")], frame)
    for arguments, cause in [
        ({"weights": "n"}, "column 'n'"),
        ({"weights": [1, 2]}, "40 examples"),
        ({"weights": [1, -1] * 20}, "row 1"),
        ({"weights": [0] * 40}, "every weight"),
        ({"prior": -1}, "negative"),
        ({"prior": {"a": [1, 2, 3]}}, "shape"),
        ({"fixed": ["z"]}, "neither"),
        ({"fixed": ["a", "b"]}, "nothing to learn"),
        ({"starts": 0}, "starts"),
    ]:
        with pytest.raises(mg.ModelError, match=cause):
            mg.fit(blank, frame, **arguments)
    with pytest.warns(UserWarning, match="l2 do not apply"):
        mg.fit(blank, frame, l2=1)


def test_odd_networks_and_examples():
    graph = nx.DiGraph()
    graph.add_node(("one", 1), states=1)
    graph.add_node(True, states=[(0, 1), "é"], cost=np.log([2, 2]))
    graph.add_node("many", states=2, shape=(3,))
    graph.add_node("apart", states=2, shape=(2,), cost=np.log([2, 2]))
    kept = mg.add_factor(graph, mg.CPT([[[0.6, 0.4], [0.1, 0.9]]]), [("one", 1), True, "many"])
    examples = [
        {},
        {("one", 1): mg.Likelihood([0.5]), "many": [0, np.nan, 1], "apart": [1, 1]},
        {True: "é", "many": mg.Likelihood([[1, 2], [3, 1], [0, 1]]), "apart": np.ma.masked_equal([0, 1], 1)},
    ]
    fitted = mg.fit(graph, examples, prior=1, fixed=[kept])
    assert mg.factors_of(fitted)[0][0] is mg.factors_of(graph)[0][0]
    assert np.exp(-fitted.nodes["apart"]["cost"]) == pytest.approx([0.4, 0.6])
    total = sum(mg.log_partition(fitted, evidence=example) for example in examples)
    assert fitted.graph["log_likelihood"] == pytest.approx(total)
    assert mg.fit(graph, [{}]).graph["log_likelihood"] == 0
