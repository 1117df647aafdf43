"""`restore` finds the kind, the level and the polarity of noise, and refuses a stated one that is wrong."""

import io

import numpy as np
import pytest
from PIL import Image
from scenes import BOOT, STAR, sketch
from skimage import data

import msrf_graph as mg
from msrf_patterns import Flip, Gaussian, PatternModel, complete, restore
from msrf_patterns.sightings import sight

TRUTH = sketch([BOOT * 0.7 + 12 + 6j], (97, 101)) == 0
SOLID = sketch([(STAR - 60 - 60j) * 0.7 + 48 + 48j], (96, 96), fill=True) == 0


def noisy(noise, truth=TRUTH):
    image = noise.corrupt(truth, np.random.default_rng(1))
    return image if image.dtype == bool else image.round().clip(0, 255).astype(np.uint8)


def seen(image, noise=None, model=None, dark=None):
    return sight(image, noise, model or PatternModel.shipped("posterior"), dark)


def ising():
    """A model of solid shapes, with no context network. Black and white are alike to it."""
    windows = (np.arange(512)[:, None] >> np.arange(9) & 1).reshape(512, 3, 3)
    costs = 1.2 * (windows[:, 1, 1] != windows[:, 1, 2]) + 1.2 * (windows[:, 1, 1] != windows[:, 2, 1])
    return PatternModel(costs[None], costs)


@pytest.mark.parametrize("dark", [False, True])
@pytest.mark.parametrize("rate", [0.01, 0.1, 0.25])
def test_flips(rate, dark):
    image = noisy(Flip(rate))
    sighting = seen(image ^ dark)
    assert sighting.dark == dark
    assert sighting.noise.rate == pytest.approx(np.mean(image != TRUTH), rel=0.1)
    assert np.array_equal(sighting.values, image)


@pytest.mark.parametrize(
    "noise",
    [Gaussian(150, 100, 30), Gaussian(60, 120, 20), Gaussian(230, 30, 8), Gaussian(0, 255, 100)],
    ids=["faint and dark", "light", "nearly clean", "cut off at black"],
)
def test_gaussian_noise(noise):
    sighting = seen(noisy(noise))
    assert sighting.dark == (noise.on < noise.off)
    assert sighting.noise.off == pytest.approx(noise.off, abs=0.1 * noise.sigma)
    assert sighting.noise.on == pytest.approx(noise.on, abs=0.35 * noise.sigma)
    assert sighting.noise.sigma == pytest.approx(noise.sigma, rel=0.06)
    assert seen(noisy(noise), noise).noise == noise


def test_numbers_keep_their_scale():
    found = seen(Gaussian(-3, -1, 0.8).corrupt(TRUTH, np.random.default_rng(0))).noise
    assert (found.off, found.on, found.sigma) == pytest.approx((-3, -1, 0.8), abs=0.15)


def test_flips_that_were_saved_as_jpeg():
    buffer = io.BytesIO()
    Image.fromarray(noisy(Flip(0.1))).convert("L").save(buffer, "jpeg", quality=90)
    assert seen(Image.open(buffer)).noise.rate == pytest.approx(0.1, abs=0.01)


def test_solid_shapes_under_a_model_without_a_context():
    flips = seen(~noisy(Flip(0.2), SOLID), model=ising())
    assert flips.dark
    assert flips.noise.rate == pytest.approx(0.2, abs=0.015)
    found = seen(noisy(Gaussian(140, 100, 30), SOLID), model=ising()).noise
    assert (found.off, found.on, found.sigma) == pytest.approx((140, 100, 30), abs=3)


def test_a_model_of_mostly_white_maps_keeps_white_on():
    costs = ising().single_costs - 0.5 * (np.arange(512) == 511)
    assert not seen(~noisy(Flip(0.1), SOLID), model=PatternModel(costs[None], costs)).dark
    assert not seen(~noisy(Flip(0.1), SOLID), model=ising(), dark=False).dark


@pytest.mark.parametrize(
    ("true", "stated", "likely"),
    [
        (Flip(0.1), Flip(0.3), r"flips at a rate of 0\.(1|09)"),
        (Flip(0.2), Flip(0.03), r"flips at a rate of 0\.2"),
        (Gaussian(150, 100, 25), Gaussian(100, 150, 25), "Gaussian noise with off 1(49|50)"),
        (Gaussian(150, 100, 25), Gaussian(150, 200, 25), r".*on (9\d|10\d)"),
        (Gaussian(150, 100, 25), Gaussian(150, 100, 60), ".*sigma 2[45]"),
    ],
)
def test_a_contradicted_noise_is_an_error_that_names_the_likely_one(true, stated, likely):
    with pytest.raises(mg.ModelError, match="most likely " + likely):
        restore(noisy(true), stated)


@pytest.mark.parametrize(
    ("image", "stated"),
    [
        (noisy(Flip(0.16)), Flip(0.2)),
        (TRUTH, Flip(0.1)),
        (noisy(Gaussian(150, 100, 40), TRUTH & False), Gaussian(150, 100, 40)),
    ],
    ids=["roughly right", "cleaner", "no lines"],
)
def test_a_harmless_difference_is_no_error(image, stated):
    assert seen(image, stated).noise == stated


@pytest.mark.parametrize("noise", [Flip(0.001), Flip(0.2), Gaussian(150, 100, 25)])
def test_a_model_of_lines_refuses_solid_shapes(noise):
    for stated in (None, noise):
        with pytest.raises(mg.ModelError, match=r"solid shapes.*learn a model"):
            restore(noisy(noise, SOLID), stated)


def test_a_dense_mesh_of_thin_lines_is_no_solid_shape():
    mesh = np.zeros((64, 64), bool)
    mesh[6::12] = mesh[:, 6::12] = True
    assert seen(noisy(Flip(0.1), mesh)).noise.rate == pytest.approx(0.1, abs=0.02)
    assert seen(noisy(Gaussian(150, 100, 15), mesh)).noise.on == pytest.approx(100, abs=5)


def test_a_photograph_is_not_taken_for_noise():
    with pytest.raises(mg.ModelError, match="for photographs, learn a model"):
        restore(data.camera()[:150, 150:300])


def test_the_estimate_restores_as_the_true_noise_does_and_says_what_it_found(cli):
    image = noisy(Flip(0.1))
    known = restore(image, Flip(0.1), sweeps=60)
    Image.fromarray(~image).save("dark.png")
    code, _, err = cli("restore dark.png --sweeps 60 -o out")
    assert code == 0
    assert "flips at a rate of 0." in err
    assert "dark on light; solved by gibbs, approximate, error" in " ".join(err.split())
    found = np.asarray(Image.open("out/dark.png")) / 65535
    assert np.count_nonzero((found > 0.5) != (known.image > 0.5)) < 0.1 * TRUTH.sum()


def test_completion_of_dark_lines():
    line = np.zeros((31, 50), bool)
    line[15] = True
    unknown = np.zeros_like(line)
    unknown[5:26, 22:28] = True
    light, dark = (complete(image, unknown, sweeps=50) for image in (line, ~line))
    assert (light.dark, dark.dark) == (False, True)
    assert np.array_equal(light, dark)
