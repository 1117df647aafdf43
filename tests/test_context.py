"""The network that reads a pixel's surroundings in a noisy image."""

import attrs
import numpy as np
import pytest
from scenes import BOOT, sketch

import msrf_graph as mg
from msrf_patterns import Flip, Gaussian, PatternModel, learn
from msrf_patterns.context import Context, ContextLearner, network, training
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


def test_each_view_of_the_shipped_network_finds_the_curve():
    context = PatternModel.shipped("posterior").context
    filters = network.filters_of(context.weights.astype(np.float32))
    best_constant = cross_entropy(-np.log(TRUTH.mean()))
    for view in range(8):
        assert cross_entropy(network._view(GAPS, filters, view)) < 0.65 * best_constant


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
        return Training([TRUTH[:24, :32]], 2, Flip(0.2), None, 4, 0, context=3)

    whole = learn([TRUTH[:24, :32]], 2, noise=Flip(0.2), context=3, steps=4)
    for stop in (2, 5):  # in the network's stage, and in the last
        run = begin().run(tmp_path / "partial")
        for _ in range(stop):
            next(run)
        run.close()
        resumed = begin()
        resumed.resume(tmp_path / "partial")
        list(resumed.run())
        assert resumed.model.fingerprint() == whole.fingerprint()

    whole.save(tmp_path / "model.npz")
    loaded = PatternModel.load(tmp_path / "model.npz")
    assert np.array_equal(loaded.in_context(GAPS), whole.in_context(GAPS))
    assert not np.array_equal(loaded.in_context(GAPS), attrs.evolve(loaded, context=None).in_context(GAPS))
    assert loaded.blend == whole.blend


def test_misuse():
    with pytest.raises(mg.ModelError, match="needs a noise"):
        learn([TRUTH], context=10)
    with pytest.raises(mg.ModelError, match="weights"):
        Context(np.zeros(5))
