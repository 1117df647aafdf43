"""Learning curves from photographs and from probabilities, in Python."""

import attrs
import numpy as np
import pytest
from curve_scenes import detector_output, scene, scenes
from scipy import special

import msrf_graph as mg
from msrf_patterns import Flip, PatternModel, learn, restore
from msrf_patterns.photographs import unet_fitting, unets
from msrf_patterns.photographs.examples import prepare
from msrf_patterns.photographs.scores import score
from msrf_patterns.photographs.training import PhotographTraining

PHOTOGRAPHS, LABELS = scenes(3)
PHOTOGRAPH, TRUTH = scene(99)
QUICK = {"levels": 2, "steps": 10}


def f1(probabilities, truth=TRUTH):
    return score([np.asarray(probabilities) > 0.5], [truth]).f1


@pytest.fixture(scope="module")
def model():
    return learn(LABELS, inputs=PHOTOGRAPHS, levels=2, steps=60)


@pytest.fixture
def with_unets(monkeypatch):
    """Small examples would have none."""
    monkeypatch.setattr(unet_fitting, "FEWEST_STEPS", 1)


def test_it_traces_a_new_photograph(model):
    assert f1(restore(PHOTOGRAPH, model=model)) > 0.85


def test_the_prior_mends_curves_and_learning_says_so():
    photographs, labels = scenes(3, grain=0.14)
    model = learn(labels, inputs=photographs, levels=2, steps=100)
    alone, with_prior = model.evidence.without_prior, model.evidence.with_prior
    assert with_prior.pieces < alone.pieces
    assert with_prior.true_pieces == 3
    assert f"held-out F1 {with_prior.f1:.3f} with the prior and {alone.f1:.3f} without" in model.about


def test_the_reported_f1_is_held_out():
    """Networks fit these labels in part, and nothing can predict them."""
    rng = np.random.default_rng(0)
    model = learn([rng.random((32, 32)) < 0.1], inputs=[rng.random((32, 32))], **QUICK)
    assert model.evidence.without_prior.f1 < 0.24  # calling all pixels on has 0.18


@pytest.mark.parametrize("exposure", [0.1, 1.2])
def test_exposure_changes_nothing(model, exposure):
    found = model.evidence.probabilities(exposure * PHOTOGRAPH)
    assert found == pytest.approx(model.evidence.probabilities(PHOTOGRAPH), abs=0.01)


@pytest.mark.parametrize(
    "changed",
    [PHOTOGRAPH**2, PHOTOGRAPH.mean(axis=2), (4095 * PHOTOGRAPH[..., 1]).astype(np.uint16)],
    ids=["gamma", "grey", "12 bits in 16"],
)
def test_another_camera(model, changed):
    assert f1(restore(changed, model=model)) > 0.85


def test_tinted_examples_serve_for_a_photograph_with_real_colour(model):
    speckled = PHOTOGRAPH * np.random.default_rng(0).normal(1, 0.03, PHOTOGRAPH.shape)
    assert f1(restore(speckled, model=model)) > 0.85


@pytest.mark.parametrize("grey", [0.0, 0.5])
def test_a_blank_photograph_has_no_curves(model, grey):
    assert restore(np.full((40, 50), grey), model=model).image.max() < 0.5


def test_a_black_surround_is_no_curve(model):
    framed = np.pad(PHOTOGRAPH, [(30, 30), (30, 30), (0, 0)])
    assert f1(restore(framed, model=model), np.pad(TRUTH, 30)) > 0.8


def test_tiles_leave_no_seam(model):
    long = np.tile(PHOTOGRAPH, (1, 7, 1))  # it is cut in the middle
    found = model.evidence.probabilities(long)
    assert found[:, 192:256] == pytest.approx(found[:, 128:192], abs=0.05)


def test_one_grey_example_of_bright_curves():
    model = learn(LABELS[:1], inputs=[1 - PHOTOGRAPHS[0][..., 0]], **QUICK)
    assert f1(restore(1 - PHOTOGRAPH[..., 0], model=model)) > 0.8


def test_wide_curves():
    photograph, on = scene(0, side=112, width=14, grain=0.15)
    model = learn([on], inputs=[photograph], **QUICK)
    assert model.evidence.detector.scale > 2
    photograph, on = scene(1, side=112, width=14, grain=0.15)
    assert f1(restore(photograph, model=model), on) > 0.9


def test_what_lies_under_a_mask_is_not_learned():
    known = np.ones((64, 64), bool)
    known[:, 40:] = False
    wrong = np.where(known, LABELS[0], ~LABELS[0])
    masked = learn([wrong], inputs=PHOTOGRAPHS[:1], masks=[known], **QUICK)
    painted = learn([np.where(known, LABELS[0], 0.5)], inputs=PHOTOGRAPHS[:1], **QUICK)
    assert masked.fingerprint() == painted.fingerprint()
    assert f1(restore(PHOTOGRAPH, model=masked)) > 0.75


def test_a_detectors_probabilities_are_mended():
    model = learn(LABELS, probabilities=map(detector_output, LABELS, range(3)), **QUICK)
    given = detector_output(TRUTH, 99)
    at_its_best = max(f1(given > threshold) for threshold in np.linspace(0.1, 0.6, 20))
    assert f1(restore(given, model=model)) > at_its_best + 0.1


@pytest.fixture(scope="module")
def prepared():
    return prepare(list(map(np.ma.array, LABELS)), PHOTOGRAPHS, True, np.random.default_rng(0))


def fitted_unet(detector, examples, steps):
    fitting = unet_fitting.Fitting(detector, examples, fold=1, seed=0)
    list(fitting.run(steps))
    return fitting.weights


def test_a_unet_learns_alone_and_serves_wider_curves(prepared):
    detector, examples = prepared
    weights = fitted_unet(detector, examples, 80)
    for scale, (photograph, on) in {1: scene(99), 2: scene(99, side=131, width=5)}.items():
        scaled = attrs.evolve(detector, scale=scale)
        found = unets.log_odds(weights, scaled.unet_inputs(scaled.look(photograph)), on.shape)
        assert f1(special.expit(found), on) > 0.75


def test_a_unet_never_sees_the_labels_of_its_fold(prepared):
    detector, examples = prepared
    weights = fitted_unet(detector, examples, 1)
    for fold in (1, 2):
        changed = [own._replace(on=own.on ^ (own.folds == fold)) for own in examples]
        assert np.array_equal(fitted_unet(detector, changed, 1), weights) == (fold == 1)


def test_unets_are_resumed_saved_and_used(with_unets, tmp_path):
    def training():
        return PhotographTraining(LABELS[:1], PHOTOGRAPHS[:1], levels=1, steps=1)

    whole = training()
    for _ in whole.run(tmp_path / "checkpoint"):
        if len(whole._detector.unet_weights) == 1 and not (tmp_path / "halfway").exists():
            (tmp_path / "checkpoint").rename(tmp_path / "halfway")
    resumed = training()
    resumed.resume(tmp_path / "halfway")
    assert len(list(resumed.run())) == resumed.total
    assert resumed.model.fingerprint() == whole.model.fingerprint()

    whole.model.save(tmp_path / "model.npz")
    detector = PatternModel.load(tmp_path / "model.npz").evidence.detector
    found = detector.log_odds(PHOTOGRAPH)
    assert np.array_equal(found, whole.model.evidence.detector.log_odds(PHOTOGRAPH))
    assert not np.allclose(found, attrs.evolve(detector, unet_weights=()).log_odds(PHOTOGRAPH))


@pytest.mark.parametrize(
    ("maps", "options", "message"),
    [
        (LABELS, {"inputs": PHOTOGRAPHS[:2]}, "each map needs one input"),
        (LABELS, {"inputs": PHOTOGRAPHS, "masks": LABELS[:1]}, "one mask"),
        ([TRUTH], {"inputs": [PHOTOGRAPH[:50]]}, r"shape is \(50, 64\)"),
        ([TRUTH], {"inputs": [PHOTOGRAPH], "masks": [TRUTH[:50]]}, r"its mask is \(50, 64\)"),
        ([TRUTH & False], {"inputs": [PHOTOGRAPH]}, "nothing to learn"),
        ([], {"inputs": []}, "nothing to learn"),
        ([PHOTOGRAPH[..., 0]], {"inputs": [TRUTH]}, "cannot be labels"),
        ([TRUTH], {"probabilities": [8 * PHOTOGRAPH[..., 0] - 4]}, "log-odds"),
        ([TRUTH], {"probabilities": [PHOTOGRAPH]}, "in colour"),
        ([TRUTH], {"inputs": [PHOTOGRAPH], "probabilities": [TRUTH]}, "only one of"),
        ([TRUTH], {"inputs": [PHOTOGRAPH], "levels": 0}, "levels must"),
        ([TRUTH], {"masks": [TRUTH]}, "masks are only"),
    ],
)
def test_bad_examples(maps, options, message):
    with pytest.raises(mg.ModelError, match=message):
        learn(maps, **options)


def test_a_model_of_photographs_takes_no_noise(model):
    with pytest.raises(mg.ModelError, match="give no other"):
        restore(PHOTOGRAPH, Flip(0.1), model=model)


@pytest.mark.parametrize(
    ("name", "value"),
    [("scale", 1e6), ("stages", 3), ("layer_0_1", np.zeros(3)), ("weight", np.nan), ("unets", np.zeros(3))],
)
def test_a_damaged_model(model, tmp_path, name, value):
    model.save(tmp_path / "good.npz")
    with np.load(tmp_path / "good.npz") as good:
        np.savez(tmp_path / "bad.npz", **{**good, name: value})
    with pytest.raises(mg.FormatError, match=r"bad\.npz"):
        PatternModel.load(tmp_path / "bad.npz")
