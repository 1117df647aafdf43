"""The network that reads a pixel's surroundings in a noisy image."""

import numpy as np
import pytest
from scenes import BOOT, sketch
from sklearn.metrics import average_precision_score

import msrf_graph as mg
from msrf_patterns import Flip, Gaussian, PatternModel, Patterns, learn, restoration_graph, restore
from msrf_patterns.context import Context, ContextLearner, network, training
from msrf_patterns.factor import graph_of
from msrf_patterns.observations import with_gaps
from msrf_patterns.training import Training

TRUTH = sketch([BOOT * 0.35 + 6 + 3j], (49, 51)) == 0
GAPS = Flip(0.2).gaps(Flip(0.2).corrupt(TRUTH, np.random.default_rng(0)))


def cross_entropy(context):
    log_odds = GAPS + context
    return np.logaddexp(0, np.where(TRUTH, log_odds, -log_odds)).sum()


def test_the_gradient_of_every_layer_agrees_with_finite_differences():
    weights = ContextLearner([TRUTH], [Flip(0.2)], 1, seed=0).weights.astype(float)
    gradient = training.gradient_of(weights, GAPS, TRUTH)

    def loss(weights):
        return cross_entropy(network.run(GAPS, ((own, None) for own in network.filters_of(weights)))[0])

    rng = np.random.default_rng(0)
    for layer, shape in enumerate(network.SHAPES):
        step = np.zeros_like(weights)
        network.filters_of(step)[layer][:] = rng.normal(0, 1e-8, shape)
        assert (loss(weights + step) - loss(weights - step)) / 2 == pytest.approx(gradient @ step, rel=0.01)


def test_beside_patterns_the_gradient_is_that_of_the_fields_likelihood(monkeypatch):
    monkeypatch.setattr(training, "_SWEEPS", 1500)
    truth, gaps = TRUTH[12:16, 12:20], GAPS[12:16, 12:20] - 3
    patterns = Patterns(np.random.default_rng(0).normal(0, 0.2, (1, 512)))
    weights = ContextLearner([truth], [Flip(0.2)], 1, seed=0).weights.astype(float)
    gradient = training.gradient_of(weights, gaps, truth, patterns, np.random.default_rng(0))

    def loss(weights):
        context, _ = network.run(gaps, ((own, None) for own in network.filters_of(weights)))
        graph = graph_of(patterns, gaps.shape, with_gaps(gaps + network.CONTEXT_SHARE * context))
        return mg.energy(graph, {"x": truth}) + mg.log_partition(graph, "junction-tree")

    step = 1e-7 * gradient
    assert (loss(weights + step) - loss(weights - step)) / 2 == pytest.approx(gradient @ step, rel=0.05)


def test_each_view_of_the_shipped_network_finds_the_curve():
    context = PatternModel.shipped("posterior").context
    filters = network.filters_of(context.weights.astype(np.float32))
    for view in range(8):
        assert average_precision_score(TRUTH.ravel(), -network._view(GAPS, filters, view).ravel()) > 0.5


def test_tiles_leave_no_seam(monkeypatch):
    context = PatternModel.shipped("posterior").context
    gaps = np.tile(GAPS[:24], (1, 5))
    whole = context.of(gaps, views=1)
    monkeypatch.setattr(network, "_TILE", 64)
    assert np.allclose(context.of(gaps, views=1), whole, atol=1e-3)


def test_learning_lowers_the_loss(monkeypatch):
    monkeypatch.setattr(training, "_CROPS", 2)
    learner = ContextLearner([TRUTH], [Flip(0.2), Gaussian(150, 100, 40)], 50, seed=0)
    while not learner.done:
        learner.step()
    assert cross_entropy(learner.context.of(GAPS, views=1)) < 0.9 * cross_entropy(-np.log(TRUTH.mean()))


def test_a_run_resumes_exactly_and_its_model_is_saved_whole(tmp_path):
    def begin():
        return Training([TRUTH[:24, :32]], 2, Flip(0.2), None, 4, 0, context=4)

    whole = learn([TRUTH[:24, :32]], 2, noise=Flip(0.2), context=4, steps=4)
    for stop in (2, 6, 8):  # among the patterns' stages, and in each of the network's
        run = begin().run(tmp_path / "partial")
        for _ in range(stop):
            next(run)
        run.close()
        resumed = begin()
        resumed.resume(tmp_path / "partial")
        list(resumed.run())
        assert resumed.model.fingerprint() == whole.fingerprint()
        assert 0 < resumed.mismatch() < np.inf

    whole.save(tmp_path / "model.npz")
    loaded = PatternModel.load(tmp_path / "model.npz")
    assert np.array_equal(loaded.field_of(GAPS)[1], whole.field_of(GAPS)[1])
    assert not np.array_equal(loaded.field_of(GAPS)[1], GAPS)


def test_the_context_is_in_the_graph_and_restores_better_than_the_patterns_alone():
    noise = Flip(0.2)
    truth = sketch([BOOT * 0.7 + 12 + 6j], (97, 101)) == 0
    noisy = noise.corrupt(truth, np.random.default_rng(0))
    model = PatternModel.shipped("posterior")
    graph = restoration_graph(noisy, noise)
    by_graph = mg.marginals(graph, mg.Gibbs(200, 20, 2, tolerance=1), rng=0)["x"][..., 1]
    with_context = restore(noisy, noise, sweeps=200).image
    alone = restore(noisy, noise, model=model.without_context(), sweeps=400).image
    assert np.abs(by_graph - with_context).mean() < 0.3 * np.abs(by_graph - alone).mean()
    with_context, alone = (average_precision_score(truth.ravel(), p.ravel()) for p in (with_context, alone))
    assert with_context > alone


def test_misuse():
    with pytest.raises(mg.ModelError, match="needs a noise"):
        learn([TRUTH], context=10)
    with pytest.raises(mg.ModelError, match="weights"):
        Context(np.zeros(5))
