"""Restoration of large images, against exact answers.

Enumeration cannot take an image of thousands of pixels. So here the evidence pins all but a few small holes,
which lie too far apart to affect each other, and each hole is enumerated on its own.
"""

import itertools

import numpy as np
import pytest

import msrf_graph as mg
from msrf_patterns import Gaussian, PatternModel, Patterns, complete, restoration_graph, restore

LEVELS = 3
PERIOD = 2 ** (LEVELS - 1)  # a shift by one coarsest pixel gives the same pyramid
REACH = 3 * PERIOD  # pixels this far apart share no window, at any level
KEPT = 0.25  # the documented share of the one-level model, in what a large image is sampled under
NOISE = Gaussian(off=0, on=255, sigma=25)  # black and white are sure, by 52 nats
UNSURE = (124, 132)  # grey values that give under 1.5 nats of evidence
FILLINGS = np.array(list(itertools.product([False, True], repeat=6))).reshape(-1, 2, 3)  # of one hole

TOLERANCE = 0.05  # of a Monte Carlo estimate

# Seeds of models, chosen by their exact answers. Annealing may miss a best filling that wins by a hair.
TELLING = 1  # the blend and the coarse levels each change the posterior clearly
NO_TIES = 0  # the best filling of each of HOLES wins by 0.6 nats
NO_TIES_AT_SEAMS = 138  # and so does that of each hole in the tiled images


def random_model(seed):
    """Its two sets of costs are unrelated, so that the way in which they are blended shows."""
    rng = np.random.default_rng(seed)
    return PatternModel(costs=rng.normal(0, 0.3, (LEVELS, 512)), single_costs=rng.normal(0, 0.6, 512))


def blended(model):
    costs = (1 - KEPT) * model.costs
    costs[0] += KEPT * model.single_costs
    return costs


def holes_at(corners):
    return [np.s_[row : row + 2, column : column + 3] for row, column in corners]


def grey_image(shape, holes):
    """White specks on black, with grey holes."""
    rng = np.random.default_rng(0)
    image = np.where(rng.random(shape) < 0.06, 255, 0).astype(np.uint8)  # sparse, or every OR would be on
    for hole in holes:
        image[hole] = rng.integers(*UNSURE, size=(2, 3))
    return image


def energies(costs, image, hole, noise=NOISE):
    """The energy of each filling of a hole."""
    filled = np.repeat([image == 255], len(FILLINGS), axis=0)
    filled[:, *hole] = FILLINGS
    top, left = ((side.start - REACH) // PERIOD * PERIOD for side in hole)
    around = filled[:, top : top + 3 * REACH, left : left + 3 * REACH]  # the rest only adds a constant
    prior = Patterns(costs).cost(around)
    if noise is None:
        return prior
    means = np.where(FILLINGS, noise.on, noise.off)
    return prior + ((image[hole] - means) ** 2).sum(axis=(1, 2)) / (2 * noise.sigma**2)


def exact_posterior(costs, image, holes, noise=NOISE):
    result = (image == 255).astype(float)
    for hole in holes:
        energy = energies(costs, image, hole, noise)
        result[hole] = np.average(FILLINGS, axis=0, weights=np.exp(energy.min() - energy))
    return result


def exact_best(costs, image, holes):
    result = image == 255
    for hole in holes:
        result[hole] = FILLINGS[energies(costs, image, hole).argmin()]
    return result


def distance(first, second):
    return np.abs(np.asarray(first) - second).max()


# The sides differ, so that rows cannot be mistaken for columns. The holes are out of the border's reach.
HOLES = holes_at([(12, 12), (13, 27), (27, 13), (28, 30)])
IMAGE = grey_image((42, 45), HOLES)


def test_a_large_image_is_sampled_under_the_blend():
    model = random_model(TELLING)
    exact = exact_posterior(blended(model), IMAGE, HOLES)
    assert distance(restore(IMAGE, NOISE, model=model, sweeps=6000), exact) < TOLERANCE

    not_blended = exact_posterior(model.costs, IMAGE, HOLES)
    without_coarse_levels = exact_posterior(blended(model)[:1], IMAGE, HOLES)
    without_prior = exact_posterior(0 * model.costs, IMAGE, HOLES)
    without_greys = exact_posterior(blended(model), IMAGE, HOLES, noise=None)
    for wrong in (not_blended, without_coarse_levels, without_prior, without_greys):
        assert distance(wrong, exact) > 2 * TOLERANCE  # no estimate can be close to both


def test_every_backend_gets_one_model():
    model = random_model(TELLING)
    by_name = restore(IMAGE, NOISE, model=model, backend="gibbs", sweeps=20)
    by_object = restore(IMAGE, NOISE, model=model, backend=mg.Gibbs(20))
    assert np.array_equal(by_name, by_object)

    class Spy(mg.Backend):
        name = "spy"

        def marginals(self, field, rng):
            fields.append(field)
            return mg.Solution(np.full(len(field.unary), 0.5), error=0.5)

    fields = []
    assert restore(IMAGE, NOISE, model=model, backend=Spy()).error == 0.5
    graph = restoration_graph(IMAGE, NOISE, model=model)
    for filled in (IMAGE == 255, IMAGE > 0):
        against_the_greys = np.abs(NOISE.gaps(IMAGE))[filled != (IMAGE > 127)].sum()
        expected = Patterns(blended(model)).cost(filled) + against_the_greys
        assert mg.energy(graph, {"x": filled}) == pytest.approx(expected, abs=1e-3)
        assert mg.energy(fields[0], {"x": filled}) == pytest.approx(expected, abs=1e-3)


def test_the_error_is_about_the_true_one():
    model = random_model(TELLING)
    estimate = restore(IMAGE, NOISE, model=model, sweeps=100)
    true_error = np.abs(estimate.image - exact_posterior(blended(model), IMAGE, HOLES)).mean()
    assert estimate.converged
    assert true_error / 3 < estimate.error < 3 * true_error


def fine_model(levels):
    """Only level 0 has costs, and they are its one-level model's. A blend changes nothing."""
    costs = np.zeros((levels, 512))
    costs[0] = np.random.default_rng(0).normal(0, 0.3, 512)
    return PatternModel(costs, single_costs=costs[0])


@pytest.mark.parametrize("levels", [1, LEVELS])
def test_a_large_image_gets_the_true_posterior_where_the_blend_changes_nothing(levels):
    model = fine_model(levels)
    exact = exact_posterior(model.costs, IMAGE, HOLES)
    assert distance(restore(IMAGE, NOISE, model=model, sweeps=1000), exact) < TOLERANCE
    assert distance(exact_posterior(0 * model.costs, IMAGE, HOLES), exact) > 2 * TOLERANCE


def test_completion_of_a_large_image():
    model = fine_model(LEVELS)
    unknown = (IMAGE > 0) & (IMAGE < 255)
    exact = exact_posterior(model.costs, IMAGE, HOLES, noise=None)
    assert distance(complete(IMAGE == 255, unknown, model=model, sweeps=1000), exact) < TOLERANCE
    assert distance(exact[unknown], 0.5) > 2 * TOLERANCE


def test_the_best_large_image_is_that_of_the_blend():
    model = random_model(NO_TIES)
    exact = exact_best(blended(model), IMAGE, HOLES)
    assert np.array_equal(restore(IMAGE, NOISE, model=model, best=True, sweeps=200), exact)

    for wrong_costs in (model.costs, blended(model)[:1], 0 * model.costs):
        assert not np.array_equal(exact_best(wrong_costs, IMAGE, HOLES), exact)


# Tiles of 32 pixels meet at row 32 and column 32. Holes lie across each seam, and where the two cross.
SEAM_HOLES = holes_at([(31, 31), (31, 13), (14, 30), (49, 48)])
TILED_IMAGE = grey_image((64, 63), SEAM_HOLES)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr("msrf_patterns.restoration._TILE", 32)
    monkeypatch.setattr("msrf_patterns.restoration._MARGIN", REACH)


@pytest.mark.usefixtures("small_tiles")
def test_tiles_leave_no_seam_in_the_posterior():
    model = fine_model(LEVELS)
    exact = exact_posterior(model.costs, TILED_IMAGE, SEAM_HOLES)
    assert distance(restore(TILED_IMAGE, NOISE, model=model, sweeps=1000), exact) < TOLERANCE


@pytest.mark.usefixtures("small_tiles")
def test_tiles_share_the_pyramid_of_the_whole_image():
    model = random_model(NO_TIES_AT_SEAMS)
    exact = exact_best(blended(model), TILED_IMAGE, SEAM_HOLES)
    runs = [restore(TILED_IMAGE, NOISE, model=model, best=True, sweeps=200, rng=seed) for seed in range(3)]
    assert np.array_equal(np.median(runs, axis=0), exact)  # a vote, as one run in ten sticks in some tile


def test_the_best_image_across_a_seam_of_full_sized_tiles():
    """An image over 1,280 pixels long is cut at pixel 1,024."""
    model = random_model(NO_TIES_AT_SEAMS)
    holes = holes_at([(15, 1023), (15, 1270)])
    image = grey_image((32, 1290), holes)
    exact = exact_best(blended(model), image, holes)
    assert np.array_equal(restore(image, NOISE, model=model, best=True, sweeps=100), exact)
