"""Fitting a Bayesian network, by counting and by EM."""

import attrs
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import msrf_graph as mg
from msrf_graph.learning import expectation
from msrf_graph.model.network import is_network

ARCS = ["ab", "ac", "bd", "cd", "de", "ce"]
STATES = {"a": 2, "b": 3, "c": 2, "d": 3, "e": 2}


def random_network(arcs=ARCS, states=STATES, seed=0, concentration=1.0):
    rng = np.random.default_rng(seed)
    graph = nx.Graph()
    graph.add_nodes_from((name, {"states": count}) for name, count in states.items())
    for blank, scope in mg.factors_of(mg.network(map(tuple, arcs), states=states)):
        *parents, count = blank.costs.shape
        mg.add_factor(graph, mg.Table.from_weights(rng.dirichlet([concentration] * count, parents)), scope)
    return graph


def frame_of(graph, rows, missing=0.0, seed=0):
    frame = pd.DataFrame(dict(mg.sample(graph, n=rows, rng=seed, backend="junction-tree")))
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < missing)


def tables(graph):
    return {scope[-1]: np.exp(-factor.costs) for factor, scope in mg.factors_of(graph)}


def assert_same(one, other, tolerance=1e-9):
    assert one.keys() == other.keys()
    for name in one:
        assert one[name] == pytest.approx(other[name], abs=tolerance)


def posteriors(graph, rows):
    """By enumeration: all configurations (n, V), each row's posterior (R, n), and its likelihood (R,)."""
    field = mg.compile(graph)
    states = np.indices(field.cardinalities).reshape(len(field.cardinalities), -1).T
    weights = np.tile(np.exp([-field.energy(own) for own in states]), (len(rows), 1))
    for own, row in zip(weights, rows):
        for name, value in row.items():
            column = states[:, field.node(name).first]
            if isinstance(value, mg.Likelihood):
                own *= np.array(value.weights)[column]
            elif value is not None and not np.isnan(value):
                own *= column == value
    return states, weights / weights.sum(axis=1, keepdims=True), weights.sum(axis=1)


def log_likelihood(graph, rows):
    return np.log(posteriors(graph, rows)[2]).sum()


def test_complete_data_is_counted_with_its_weights_and_prior():
    graph = nx.DiGraph()
    graph.add_node("a", states=["x", "y", "never"], cost=np.log([3, 3, 3]))
    graph.add_node("b", states=3)
    graph.add_edge("a", "b", factor=mg.Table.from_weights([[0.5, 0.5, 0], [0.2, 0.3, 0.5], [0.1, 0.2, 0.7]]))
    frame = pd.DataFrame({"a": ["x", "x", "y", "x"], "b": [0, 1, 2, 2], "n": [3, 1, 2, 0]})

    fitted = mg.fit(graph, frame, weights="n", prior=1)
    expected = np.array([[4 / 6, 2 / 6, 0], [0.2, 0.2, 0.6], [1 / 3] * 3])
    assert tables(fitted)["b"] == pytest.approx(expected)
    assert np.exp(-fitted.nodes["a"]["cost"]) == pytest.approx(np.array([5, 3, 1]) / 9)
    assert fitted.graph["fit_method"] == "counting"
    likelihoods = [5 / 9 * 4 / 6, 5 / 9 * 2 / 6, 3 / 9 * 0.6]
    assert fitted.graph["log_likelihood"] == pytest.approx(np.log(likelihoods) @ [3, 1, 2])

    plain = mg.fit(graph, frame, weights="n", prior=0, fixed=["a"])
    assert tables(plain)["b"] == pytest.approx(np.array([[0.75, 0.25, 0], [0, 0, 1], [0.1, 0.2, 0.7]]))
    assert plain.nodes["a"]["cost"] is graph.nodes["a"]["cost"]
    informed = mg.fit(graph, frame, weights="n", prior={"a": [0, 2, 2]})
    assert np.exp(-informed.nodes["a"]["cost"]) == pytest.approx([0.4, 0.4, 0.2])
    with pytest.raises(mg.ImpossibleEvidence, match="row 3"):
        mg.fit(graph, frame[["a", "b"]])


def test_counting_agrees_with_pgmpy():
    from pgmpy.base import DAG
    from pgmpy.estimators import BayesianEstimator
    from pgmpy.models import DiscreteBayesianNetwork

    arcs = list(map(tuple, ARCS))
    frame = frame_of(random_network(), 300)
    found = tables(mg.fit(mg.network(DAG(arcs), frame), frame, prior=1))
    theirs = BayesianEstimator(DiscreteBayesianNetwork(arcs), frame).estimate_cpd("d", prior_type="K2")
    assert found["d"] == pytest.approx(np.moveaxis(theirs.values, 0, -1))


@pytest.mark.parametrize("size", [4096, 20], ids=["one piece", "many"])
def test_a_step_of_em_agrees_with_enumeration(size, monkeypatch, unconverged_is_fine):
    monkeypatch.setattr(expectation, "_SLICES_A_PIECE", size)
    monkeypatch.setattr(expectation, "_CELLS_AT_ONCE", size)
    monkeypatch.setattr(expectation, "_CHUNKS_AT_ONCE", 3)
    graph = random_network()
    rows = frame_of(graph, 120, missing=0.5).to_dict("records")
    for number, row in enumerate(rows):
        if np.isnan(row["e"]):  # so that no table is left out, which would change the path but not its end
            row["e"] = mg.Likelihood([0.3, 0.1 + number % 3])
    weights = np.random.default_rng(0).uniform(0, 3, len(rows))
    states, posterior, _ = posteriors(graph, rows)
    expected = {}
    for factor, scope in mg.factors_of(graph):
        counts = factor.counts(states[:, list(map("abcde".index, scope))], weights @ posterior)
        expected[scope[-1]] = mg.CPT.from_weights(counts.reshape(factor.costs.shape) + 0.5).probabilities
    fitted = mg.fit(graph, rows, weights=weights, prior=0.5, steps=1)
    assert_same(tables(fitted), expected)
    assert fitted.graph["log_likelihood"] == pytest.approx(weights @ np.log(posteriors(fitted, rows)[2]))


def test_em_ends_where_gradients_do_at_any_size_of_the_data():
    frame = frame_of(random_network(concentration=3), 60, missing=0.3)
    rows = frame.to_dict("records")
    blank = mg.network(map(tuple, ARCS), states=STATES)
    fitted = mg.fit(blank, frame, prior=1)
    assert fitted.graph["fit"] == {"exact": True, "converged": True}
    assert fitted.graph["log_likelihood"] == pytest.approx(log_likelihood(fitted, rows))
    by_gradients = mg.fit(blank, rows, costs=[{}] * len(rows), prior=1)
    assert by_gradients.graph["fit_method"] == "l-bfgs"
    assert_same(tables(fitted), tables(by_gradients), 1e-3)
    assert by_gradients.graph["log_likelihood"] == pytest.approx(log_likelihood(by_gradients, rows))
    larger = mg.fit(blank, frame, weights=np.full(len(frame), 2.0**20), prior=2.0**20)
    assert larger.graph["fit_iterations"] == fitted.graph["fit_iterations"]


def test_an_example_that_only_inference_shows_to_be_impossible_is_named():
    graph = nx.DiGraph()
    graph.add_nodes_from("abc", states=2)
    graph.nodes["a"]["cost"] = np.log([2, 2])
    graph.add_edges_from(["ab", "bc"], factor=mg.CPT(np.eye(2)))
    with pytest.raises(mg.ImpossibleEvidence, match="example 2"):
        mg.fit(graph, [{"a": 0, "c": 0}, {"c": 1}, {"a": 0, "b": None, "c": 1}, {"b": 1}])


def test_latent_classes_are_found_from_a_blank_start():
    arcs = [("z", item) for item in range(8)]
    truth = random_network(arcs, {"z": 3} | dict.fromkeys(range(8), 3), seed=1, concentration=0.7)
    frame = frame_of(truth, 1500, missing=0.1).drop(columns="z")
    blank = mg.network(arcs, frame, states={"z": 3})
    fitted = mg.fit(blank, frame, rng=0)
    informed = mg.fit(truth, frame)
    assert np.abs(tables(informed)[0] - tables(truth)[0]).max() < 0.15  # the classes keep their meaning
    assert fitted.graph["log_likelihood"] == pytest.approx(informed.graph["log_likelihood"], abs=0.1)
    assert_same(tables(fitted), tables(mg.fit(blank, frame, rng=0)), 0)


def hidden_markov(length, first, step, emit):
    graph = nx.Graph()
    graph.add_node("x", states=len(first.costs), shape=(length,))
    graph.add_node("y", states=emit.costs.shape[1], shape=(length,))
    mg.add_factor(graph, mg.Each(first, [[0]]), ["x"])
    mg.add_factor(graph, mg.Grid(step), ["x"])
    mg.add_factor(graph, emit, ["x", "y"])
    return graph


def test_a_hidden_markov_model_on_sequences_of_two_lengths():
    truth = [0.8, 0.2], [[0.9, 0.1], [0.2, 0.8]], [[0.7, 0.25, 0.05], [0.1, 0.2, 0.7]]
    blank = [mg.Table(mg.CPT.from_weights(np.ones(np.shape(own))).costs) for own in truth]
    models = []
    examples = []
    for length in (30, 45):
        draws = mg.sample(hidden_markov(length, *map(mg.CPT, truth)), n=30, rng=0, backend="junction-tree")
        models += [hidden_markov(length, *blank)] * 30
        examples += [{"y": draw} for draw in draws["y"]]
    fitted = mg.fit(models, examples, starts=4, rng=0)
    _, grid, emit = (factor for factor, _ in mg.factors_of(fitted[0]))
    assert emit is mg.factors_of(fitted[-1])[2][0]
    assert is_network(mg.compile(fitted[-1]))
    order = np.argsort(emit.costs[:, 0])
    assert np.exp(-emit.costs[order]) == pytest.approx(np.array(truth[2]), abs=0.06)
    assert np.exp(-grid.pair_factor.costs[order][:, order]) == pytest.approx(np.array(truth[1]), abs=0.06)
    total = sum(mg.log_partition(graph, evidence=example) for graph, example in zip(fitted, examples))
    assert fitted[0].graph["log_likelihood"] == pytest.approx(total)


def noisy_or(strengths, leak, chance=0.3):
    graph = nx.Graph()
    graph.add_nodes_from(range(len(strengths)), states=2, cost=-np.log([1 - chance, chance]))
    graph.add_node("effect", states=2)
    mg.add_factor(graph, mg.NoisyOr(strengths, leak), list(graph))
    return graph


def test_a_noisy_or_is_as_likely_as_it_can_be():
    rows = frame_of(noisy_or([0.8, 0.3, 0.6], 0.1), 200, missing=0.25).to_dict("records")
    fitted = mg.fit(noisy_or([0.5] * 3, 0.5), rows, prior=0, fixed=range(3), tolerance=1e-12)
    found = mg.factors_of(fitted)[0][0]
    best = log_likelihood(fitted, rows)
    assert fitted.graph["log_likelihood"] == pytest.approx(best)
    for change in np.concatenate([np.eye(4), -np.eye(4)]) * 0.002:
        assert log_likelihood(noisy_or(found.strengths + change[:3], found.leak + change[3]), rows) < best


def test_a_wide_noisy_or_inside_each():
    rng = np.random.default_rng(0)
    strengths = rng.uniform(0.1, 0.9, 70)
    causes = rng.random((3000, 2, 70)) < 0.02
    effects = rng.random((3000, 2)) > 0.95 * np.prod(1 - causes * strengths, axis=-1)
    graph = nx.Graph()
    graph.add_node("v", states=2, shape=(2, 71))
    places = np.arange(142).reshape(2, 71)
    mg.add_factor(graph, mg.Each(mg.CPT([0.5, 0.5]), places[:, :-1].reshape(-1, 1)), ["v"])
    mg.add_factor(graph, mg.Each(mg.NoisyOr([0.5] * 70, 0.5), places), ["v"])
    data = np.where(rng.random((3000, 2, 71)) < 0.01, np.nan, np.dstack([causes, effects]))
    found = mg.factors_of(mg.fit(graph, [{"v": own} for own in data]))[1][0].factor
    assert np.abs(found.strengths - strengths).mean() < 0.07
    assert found.leak == pytest.approx(0.05, abs=0.02)


@attrs.frozen
class Flip(mg.Factor):
    """A stranger's conditional: the child is its parent, or with some chance the other state."""

    chance: float

    def cost(self, states):
        return -np.log(np.where(states[..., 0] == states[..., 1], 1 - self.chance, self.chance))

    def refitted(self, counts):
        return Flip(1 - np.trace(counts) / counts.sum())


def test_a_stranger_offers_its_own_m_step():
    def chain(chance):
        graph = nx.path_graph(4, nx.DiGraph)
        nx.set_node_attributes(graph, 2, "states")
        nx.set_edge_attributes(graph, Flip(chance), "factor")
        graph.nodes[0]["cost"] = np.log([2, 2])
        return graph

    rows = frame_of(chain(0.15), 400, missing=0.4).to_dict("records")
    fitted = mg.fit(chain(0.4), rows)
    assert fitted.edges[0, 1]["factor"].chance == pytest.approx(0.15, abs=0.04)
    assert fitted.graph["log_likelihood"] == pytest.approx(log_likelihood(fitted, rows))


def test_what_is_too_wide_is_approximated_and_says_so(monkeypatch):
    graph = random_network(concentration=3)
    frame = frame_of(graph, 150, missing=0.35)
    exact = mg.fit(graph, frame)
    monkeypatch.setattr(expectation, "_MOST_MEMORY", 200)
    rough = mg.fit(graph, frame, tolerance=1e-6)
    assert rough.graph["fit"] == {"exact": False, "converged": True}
    assert_same(tables(rough), tables(exact), 0.05)
    assert rough.graph["log_likelihood"] == pytest.approx(exact.graph["log_likelihood"], abs=0.5)
    with pytest.raises(mg.TooLarge, match="too wide"):
        mg.fit(graph, frame, method="exact")


def test_what_cannot_be_learned_or_kept_is_said():
    graph = noisy_or([0.5, 0.5], 0.1)
    rows = [{0: 0, 1: 1, "effect": 1}, {0: 1, 1: 1, "effect": 0}]
    graph.add_edge(0, 1, factor=mg.Potts(0.0))
    with pytest.warns(UserWarning, match="NoisyOr is learned only in a Bayesian network"):
        mg.fit(graph, rows)
    graph.edges[0, 1]["factor"] = mg.CPT(np.full((2, 2), 0.5))
    with pytest.raises(mg.ModelError, match="undirected edge"):
        mg.fit(graph, rows)
    split = nx.Graph()
    split.add_node(0, states=2, cost=[0.5, 0.5])
    mg.add_factor(split, mg.Table(np.log([2, 2]) - 0.5), [0])
    with pytest.warns(UserWarning, match="no longer a Bayesian network"):
        mg.fit(split, [{0: 0}, {0: 0}, {0: 1}])
