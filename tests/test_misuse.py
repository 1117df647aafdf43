"""Slips that would give a wrong answer get an error, and an error's advice can be followed."""

import pickle
import re

import networkx as nx
import numpy as np
import pytest
from helpers import ALL, potts

import msrf_graph as mg
from msrf_graph.testing import check_factor


def pair(first, second, factor):
    graph = nx.Graph()
    graph.add_node("a", states=first)
    graph.add_node("b", states=second)
    graph.add_edge("a", "b", factor=factor)
    return graph


@pytest.mark.parametrize("factor", [mg.Potts(1.0), mg.TruncatedLinear(1, 2), mg.TruncatedQuadratic(1, 2)])
@pytest.mark.parametrize(
    ("first", "second"), [(["hot", "cold"], ["cold", "hot"]), ("xyz", "yz"), ([1, 0], 2), (3, [1, 2, 3])]
)
def test_positions_are_not_compared_where_labels_disagree(factor, first, second):
    states = [list(each) if isinstance(each, str) else each for each in (first, second)]
    with pytest.raises(mg.ModelError, match="list the states in one order"):
        mg.compile(pair(*states, factor))


@pytest.mark.parametrize("second", [["hot", "cold", "mild"], ["red", "blue"], 2])
def test_labels_that_agree_or_are_unrelated_go_by_position(second):
    answer = mg.marginals(pair(["hot", "cold"], second, mg.Potts(3.0)), evidence={"a": "cold"})
    assert answer["b"].argmax() == 1


def test_a_joint_is_an_array_in_full():
    joint = mg.joint(pair(2, 2, mg.Potts(np.log(3))), ["a", "b"])
    assert np.trace(joint) == joint.trace() == pytest.approx(0.75)
    assert not (set(vars(joint)) | {"status"}) & set(dir(np.ndarray))
    again = pickle.loads(pickle.dumps(joint))
    assert (again.status, again.tolist()) == (joint.status, joint.tolist())


@pytest.mark.parametrize("backend", ALL)
def test_a_compiled_model_keeps_the_costs_that_it_had(backend):
    costs = np.array([[0.0, 5.0], [5.0, 5.0]])
    field = mg.compile(pair(2, 2, mg.Function(lambda a, b: costs[a, b])))
    costs[1, 1] = -9
    assert dict(mg.most_probable(field, backend, rng=0)) == {"a": 0, "b": 0}


def test_a_change_to_a_factor_with_no_table_is_noticed():
    weights = np.ones(40)
    graph = potts(nx.empty_graph(40), 0)
    mg.add_factor(graph, mg.Function(lambda states: states @ weights), range(40))
    field = mg.compile(graph)
    weights[17] = -1
    with pytest.raises(mg.ModelError, match="has changed its costs"):
        mg.marginals(field, "gibbs")


class AnyOn(mg.Factor):
    def cost(self, states):
        return 2.0 * states.max(axis=-1)

    def expand(self, variables, builder):
        any_on = builder.derive(lambda states: states.max(axis=-1), variables[None], 2)
        builder.add(mg.Table([0, 2.0]), any_on[None])


def one_factor(factor, count, states):
    graph = potts(nx.empty_graph(count), 0, states)
    mg.add_factor(graph, factor, range(count))
    return graph


def all_different(states):
    return np.where(np.diff(np.sort(states)).all(axis=-1), 0, np.inf)


HARD_TO_TAKE = {
    "derived": (one_factor(AnyOn(), 36, 2), set()),
    "all different": (one_factor(mg.Function(all_different), 20, 20), set()),
    "soft": (one_factor(mg.Function(lambda states: states.sum(-1) % 3), 36, 2), {"gibbs"}),
    "wide": (potts(nx.complete_graph(70), 0.01), {"gibbs", "loopy-bp"}),
}


@pytest.mark.usefixtures("unconverged_is_fine")
@pytest.mark.parametrize("name", HARD_TO_TAKE)
def test_advice_names_what_works_and_nothing_else(name):
    graph, working = HARD_TO_TAKE[name]
    for backend in ["junction-tree", "loopy-bp", mg.Gibbs(2, 0, 1), "relaxation", "enumerate", "pgmpy"]:
        try:
            mg.marginals(graph, backend, rng=0)
        except (mg.TooLarge, mg.NoSolutionFound) as error:
            assert set(re.findall(r"'([a-z-]+)'", str(error))) == working
        else:
            assert getattr(backend, "name", backend) in {*working, "relaxation"}


@pytest.mark.parametrize("points", [128, 129, 256])
def test_match_takes_as_many_points_as_it_says(points):
    from msrf_curve import match

    outline = np.array([[0, 0], [1, 0], [1, 2], [3, 2.5], [3, 3], [0, 3], [0, 0]])
    found = match(outline, outline, mirror=False, points=points, slack=0.02)
    assert (len(found.source), found.cost) == (points, pytest.approx(0, abs=1e-3))


def test_evidence_in_the_place_of_the_backend():
    with pytest.raises(mg.Unsupported, match="evidence="):
        mg.marginals(potts(nx.path_graph(2), 1.0), {0: 1})


@pytest.mark.parametrize("names", ["penalty", ("penality",)], ids=["no comma", "misspelt"])
def test_learned_must_name_fields(names):
    class Slip(mg.Potts):
        learned = names

    with pytest.raises(mg.ModelError, match=r"Slip\.learned must be a tuple"):
        mg.fit(pair(2, 2, Slip(1.0)), [{"a": 0, "b": 0}])


def test_the_kit_is_given_a_class():
    with pytest.raises(AssertionError, match="call it to make an instance"):
        check_factor(mg.Potts, [2, 2])
