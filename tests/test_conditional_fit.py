"""`fit` with features: conditional random fields on chains, grids and region graphs."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import msrf_graph as mg
from msrf_graph.learning import design, methods
from msrf_graph.templates import chain as packing
from msrf_sequence import HMM

STATES = 3
WIDTH = 4


def chain(rng, scale=0.5):
    g = nx.Graph()
    g.add_node("y", states=STATES, shape=[None])
    learn = np.arange(WIDTH * STATES).reshape(WIDTH, STATES) % 5 > 0
    mg.add_factor(g, mg.Linear(scale * rng.normal(size=(WIDTH, STATES)), learn=learn), ["y"])
    mg.add_factor(g, mg.Linear(scale * rng.normal(size=(2, STATES)), "kind"), ["y"])
    mg.add_factor(g, mg.Grid(mg.Table(scale * rng.normal(size=(STATES, STATES)))), ["y"])
    mg.add_factor(g, mg.Each(mg.CPT([0.2, 0.3, 0.5]), [[0]]), ["y"])

    def features(length):
        rows = rng.normal(size=(length, WIDTH)) * (rng.random((length, WIDTH)) < 0.6)
        return {"y": sparse.csr_array(rows), "kind": rng.integers(2, size=length)}

    return g, [features(length) for length in (3, 1, 5, 3, 2, 4)]


def chain_with_gaps(rng):
    g, features = chain(rng)
    mg.add_factor(g, mg.Grid(mg.Linear(rng.normal(size=(2, STATES, STATES)), "gaps")), ["y"])
    return g, [own | {"gaps": rng.normal(size=(len(own["kind"]) - 1, 2))} for own in features]


def grid(rng):
    g = nx.Graph()
    g.add_node("y", states=STATES, shape=[None, None])
    mg.add_factor(g, mg.Linear(rng.normal(size=(WIDTH, STATES))), ["y"])
    mg.add_factor(g, mg.Grid(mg.Potts(0.5)), ["y"])
    mg.add_factor(g, mg.Grid(mg.Linear(rng.normal(size=(1, STATES, STATES)), "contrast")), ["y"])

    def features(height, width):
        contrast = rng.random((height - 1, width, 1)), rng.random((height, width - 1, 1))
        return {"y": rng.normal(size=(height, width, WIDTH)), "contrast": contrast}

    return g, [features(2, 3), features(3, 2), features(2, 3)]


def regions(rng):
    g = nx.Graph()
    g.add_node("y", states=STATES, shape=[None])
    mg.add_factor(g, mg.Linear(rng.normal(size=(WIDTH, STATES))), ["y"])
    mg.add_factor(g, mg.Each(mg.Potts(0.5), "edges"), ["y"])
    edges = [[[0, 1], [1, 2], [2, 0]], [[0, 3], [1, 3]], np.zeros((0, 2), int)]
    return g, [{"y": rng.normal(size=(n, WIDTH)), "edges": own} for n, own in zip((3, 4, 2), edges)]


def plain(rng):
    g = nx.Graph()
    g.add_nodes_from("ab", states=STATES)
    shared = mg.Linear(rng.normal(size=(WIDTH, STATES)))
    for node in "ab":
        mg.add_factor(g, shared, [node])
    mg.add_factor(g, mg.Table(rng.normal(size=(STATES, STATES))), "ab")
    return g, [{node: rng.normal(size=WIDTH) for node in "ab"} for _ in range(10)]


def drawn(g, features, rng, hidden=0.0):
    examples = []
    for draws in mg.sample(g, features=features, rng=rng):
        examples.append(
            {name: np.where(rng.random(own[0].shape) < hidden, np.nan, own[0]) for name, own in draws.items()}
        )
    return [{name: own if own.ndim else own.item() for name, own in row.items()} for row in examples]


@pytest.fixture
def likelihoods(monkeypatch):
    """Those that `fit` maximises, each with its tying."""
    seen = []
    maximise = methods.maximise
    monkeypatch.setattr(
        methods,
        "maximise",
        lambda own, tying, *rest: seen.append((own, tying)) or maximise(own, tying, *rest),
    )
    monkeypatch.setattr(packing, "_COSTS_A_PART", 16)
    monkeypatch.setattr(design, "_ENTRIES_A_PART", 12)
    return seen


@pytest.mark.parametrize("hidden", [0, 0.2])
@pytest.mark.parametrize("method", ["exact", "pseudo-likelihood"])
@pytest.mark.parametrize("make", [chain, chain_with_gaps, grid, regions, plain])
def test_gradients_agree_with_finite_differences(make, method, hidden, likelihoods):
    rng = np.random.default_rng(0)
    g, features = make(rng)
    examples = drawn(g, features, rng, hidden)
    weights = rng.uniform(0.5, 2, len(examples))
    weights[1] = 0
    fitted = mg.fit(g, examples, features=features, weights=weights, method=method, l2=3, tolerance=1e-4)
    ((likelihood, tying),) = likelihoods
    gradient = likelihood.negative_log(tying.start)[1]
    for step in 1e-5 * rng.normal(size=(3, tying.size)):
        change = (
            likelihood.negative_log(tying.start + step)[0] - likelihood.negative_log(tying.start - step)[0]
        )
        assert change / 2 == pytest.approx(gradient @ step, rel=1e-5)
    assert fitted.graph["fit"] == {"exact": method == "exact", "converged": True}
    if method == "exact":
        held = mg.log_partition(fitted, features=features, evidence=examples)
        free = mg.log_partition(fitted, features=features)
        assert fitted.graph["log_likelihood"] == pytest.approx(weights @ np.subtract(held, free))


def test_pseudo_likelihood_is_the_product_of_the_conditionals(likelihoods):
    rng = np.random.default_rng(1)
    g, features = grid(rng)
    states = np.array([[0, 1, np.nan], [2, 1, 0]])
    mg.fit(g, [{"y": states}], features=features[:1], method="pseudo-likelihood", l2=3, tolerance=1e-4)
    ((likelihood, tying),) = likelihoods
    expected = 0
    for place in (0, 0), (1, 0), (1, 1):  # the others are hidden, or beside one that is
        others = states.copy()
        others[place] = np.nan
        expected -= np.log(
            mg.marginals(g, features=features[0], evidence={"y": others})["y"][place][int(states[place])]
        )
    assert likelihood.negative_log(tying.start)[0] == pytest.approx(expected)


@pytest.mark.parametrize("l1", [0, 4])
def test_one_node_is_logistic_regression_in_any_units(l1):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(300, 6)) * [1, 1, 10, 0.1, 1, 1] + [0, 3, 0, 0, 0, 0]
    y = (x @ rng.normal(size=(6, STATES)) / 3 + rng.gumbel(size=(300, STATES))).argmax(axis=1)
    g = nx.Graph()
    g.add_node("y", states=STATES, shape=[None])
    mg.add_factor(g, mg.Linear(np.zeros((6, STATES))), ["y"])
    ((linear, _),) = mg.factors_of(mg.fit(g, {"y": y}, features={"y": x}, l1=l1, l2=2))
    slope = x.T @ (np.eye(STATES)[y] - softmax(-x @ linear.weights, axis=1)) + 2 * linear.weights
    moved = linear.weights != 0
    assert slope[moved] == pytest.approx(-l1 * np.sign(linear.weights[moved]), abs=0.01)
    assert (np.abs(slope[~moved]) <= l1).all()
    assert moved.all() == (l1 == 0)
    if not l1:
        peer = LogisticRegression(C=1 / 2, fit_intercept=False, solver="newton-cg", tol=1e-10).fit(x, y)
        assert pytest.approx(peer.coef_, abs=1e-3) == -linear.weights.T


def test_a_graph_for_each_example_learns_as_edges_for_each_do():
    rng = np.random.default_rng(5)
    g, features = regions(rng)
    examples = drawn(g, features, rng)
    (linear, _), (each, _) = mg.factors_of(g)
    graphs = []
    for own in features:
        graphs.append(nx.empty_graph(len(own["y"])))
        nx.set_node_attributes(graphs[-1], STATES, "states")
        graphs[-1].add_edges_from(np.reshape(own["edges"], (-1, 2)).tolist(), factor=each.factor)
        for node in range(len(own["y"])):
            mg.add_factor(graphs[-1], linear, [node])
    by_node = [[dict(enumerate(own["y"])) for own in rows] for rows in (examples, features)]
    fitted = mg.fit(graphs, by_node[0], features=by_node[1], l2=1)
    truth = mg.fit(g, examples, features=features, l2=1)
    assert fitted[0].edges[0, 1]["factor"].penalty == pytest.approx(
        mg.factors_of(truth)[1][0].factor.penalty, abs=1e-3
    )
    assert mg.factors_of(fitted[2])[0][0].weights == pytest.approx(
        mg.factors_of(truth)[0][0].weights, abs=1e-3
    )
    answer = mg.marginals(truth, features=features[0])
    assert {"y\nany"} <= {text.get_text() for text in mg.draw(truth, answer).texts}


def test_a_fit_keeps_what_is_fixed_and_what_may_not_be_learned():
    rng = np.random.default_rng(3)
    g, features = chain(rng)
    (linear, _), (kind, _), _, _ = mg.factors_of(g)
    fitted = mg.fit(mg.compile(g), drawn(g, features, rng), features=features, fixed=[kind], l2=1)
    (new, _), (same, _), _, (start, _) = mg.factors_of(fitted)
    assert ((new.weights != linear.weights) == linear.learn).all()
    assert same is kind
    assert start.factor.probabilities.sum() == pytest.approx(1)
    assert fitted.nodes["y"]["shape"] == [None]


@pytest.mark.parametrize(("method", "used"), [("auto", "pseudo-likelihood"), ("chains", "chains")])
def test_images_too_wide_for_exact_gradients_give_back_the_true_weights(method, used):
    def model(weight, penalty):
        g = nx.Graph()
        g.add_node("y", states=2, shape=[None, None])
        mg.add_factor(g, mg.Linear([[0, weight]], learn=[[False, True]]), ["y"])
        mg.add_factor(g, mg.Grid(mg.Potts(penalty)), ["y"])
        return g

    rng = np.random.default_rng(4)
    features = [{"y": rng.normal(size=(side, 40, 1))} for side in (40, 45, 40)]
    draws = mg.sample(model(1.5, 0.5), mg.Gibbs(sweeps=100), features=features, rng=0)
    examples = [{"y": own["y"][0]} for own in draws]
    fitted = mg.fit(model(0, 0), examples, features=features, method=method, steps=120, rng=0)
    (linear, _), (pairs, _) = mg.factors_of(fitted)
    assert fitted.graph["fit_method"] == used
    assert not fitted.graph["fit"]["exact"]
    assert [linear.weights[0, 1], pairs.pair_factor.penalty] == pytest.approx([1.5, 0.5], abs=0.1)


def test_a_network_of_any_length_is_fitted_by_em():
    def markov(start, moves, emissions):
        g = nx.Graph()
        g.add_nodes_from("zx", states=2, shape=[None])
        mg.add_factor(g, mg.Each(mg.CPT(start), [[0]]), ["z"])
        mg.add_factor(g, mg.Grid(mg.CPT(moves)), ["z"])
        mg.add_factor(g, mg.CPT(emissions), ["z", "x"])
        return g

    truth = markov([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], [[0.9, 0.1], [0.2, 0.8]])
    examples = [{"x": draws["x"][0]} for draws in mg.sample(truth, lengths=[300, 200, 300], rng=0)]
    fitted = mg.fit(markov([0.5, 0.5], [[0.6, 0.4], [0.4, 0.6]], [[0.6, 0.4], [0.4, 0.6]]), examples)
    assert fitted.graph["fit_method"] == "em"
    assert fitted.graph["log_likelihood"] == pytest.approx(sum(mg.log_partition(fitted, evidence=examples)))
    assert fitted.graph["log_likelihood"] > sum(mg.log_partition(truth, evidence=examples)) - 1


@pytest.mark.parametrize("method", ["exact", "pseudo-likelihood"])
def test_an_example_that_the_model_forbids_is_named(method):
    g = nx.Graph()
    g.add_node("y", states=2, shape=[None])
    mg.add_factor(g, mg.Linear(np.zeros((1, 2))), ["y"])
    mg.add_factor(g, mg.Grid(mg.Table([[0, np.inf], [0, 0]])), ["y"])
    with pytest.raises(mg.ImpossibleEvidence, match="example 1"):
        mg.fit(g, {"y": [1, 0, 0, 1]}, features={"y": [0, 0, 0, 0]}, lengths=[2, 2], method=method)


def test_a_hidden_markov_network_takes_the_steps_of_the_estimator():
    start = [0.5, 0.3, 0.2]
    moves = [[0.1, 0.8, 0.1], [0.1, 0.2, 0.7], [0.6, 0.1, 0.3]]
    emissions = [[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]]
    hmm = HMM.from_parameters(start, moves, emissions, iterations=2, tolerance=0, prior=0)
    sequences = [hmm.sample(length, rng=length)[0] for length in (30, 7)]
    g = nx.Graph()
    g.add_node("z", states=3, shape=[None])
    g.add_node("x", states=2, shape=[None])
    mg.add_factor(g, mg.Each(mg.CPT(start), [[0]]), ["z"])
    mg.add_factor(g, mg.Grid(mg.CPT(moves)), ["z"])
    mg.add_factor(g, mg.CPT(emissions), ["z", "x"])
    with pytest.warns(mg.ConvergenceWarning):
        fitted = mg.fit(g, [{"x": own} for own in sequences], steps=2, prior=0)
    assert mg.factors_of(fitted)[1][0].pair_factor.probabilities == pytest.approx(
        hmm.fit(sequences).transitions_
    )


def test_a_list_of_models_of_which_only_some_take_features():
    plain = nx.path_graph(2)
    nx.set_node_attributes(plain, 2, "states")
    nx.set_edge_attributes(plain, mg.Potts(0.0), "factor")
    featured = plain.copy()
    mg.add_factor(featured, mg.Linear(np.zeros((1, 2))), [0])
    examples = [{0: 0, 1: 0}, {0: 0, 1: 1}, {0: 1, 1: 1}]
    fitted = mg.fit([featured, plain, plain], examples, features=[{0: [1.0]}, {}, {}])
    assert fitted[1].edges[0, 1]["factor"].penalty == pytest.approx(np.log(2), abs=0.02)  # two of three agree
