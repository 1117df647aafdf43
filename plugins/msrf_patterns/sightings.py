"""What a noisy image shows: its kind of noise, how much there is, and whether dark or light is on.

A noise that is not stated is guessed from simple statistics and then fitted. One that is stated is fitted
too, from itself, and is an error if the fit leaves it far behind.
"""

import math
from functools import partial

import attrs
import numpy as np
from scipy import ndimage

import msrf_graph as mg
from msrf_imaging.reading.files import Source, named
from msrf_patterns import noise_fitting
from msrf_patterns.model import PatternModel
from msrf_patterns.noise_fitting import LEAST_RATE, LEAST_SIGMA
from msrf_patterns.observations import Flip, Gaussian, Noise, read_binary_or_grey, share_at_ends
from msrf_patterns.sampling import rough_posterior
from msrf_patterns.thickness import check_thickness

_FEWEST_PIXELS = 256  # a smaller image neither contradicts a noise nor has a background
_WINDOW = 512  # pixels across, of the part of a large image to which a noise is fitted
_TRUST_IN_GUESS = 5  # pixels
_TRUST_IN_STATED = 200
_CONTRADICTS = 0.4  # as a true rate of 0.12 or 0.27 does a stated 0.2

_SMOOTHING = 5  # pixels across: a majority in such a window has lost the noise, and keeps solid shapes
_MOST_GUESSED_RATE = 0.3
_FAINT = 1.25  # deviations between the means: the least that is guessed
_EXTREME = 0.999  # the quantile of a smoothed image that is guessed to be on
_MEDIAN_DEVIATION = 0.6745  # of a normal variable's size, in standard deviations
_ONE_DEVIATION = 0.16, 0.5, 0.84  # quantiles of a normal variable
_CUT_OFF = 0.1  # with more of the pixels at black or white, the file has cut off much of the noise
_UNEVEN = 2.5  # a background's spread over that of neighbours, above which it is a picture and no noise


@attrs.frozen(eq=False)
class Sighting:
    """The `values` (H, W) of an image, and their noise. Under flips, True is where on was seen."""

    values: np.ndarray
    noise: Noise
    dark: bool
    """Whether on is darker than off."""

    @property
    def gaps(self) -> np.ndarray:
        return self.noise.gaps_of(self.values)


def sight(image: Source, noise: Noise | None, model: PatternModel, dark: bool | None) -> Sighting:
    """Read an image. What is None is estimated, and a stated noise is checked."""
    values = noise.read(image) if noise else read_binary_or_grey(image)
    if values.dtype == bool:
        if dark is None:
            dark = is_dark_on_light(values, model)
        values = values ^ dark
    with named(image):
        if noise is None:
            noise = _estimate(values, model, dark)
            _check_even(values, noise)
            check_thickness(_busiest_window(values), noise, model)
        else:
            _check_stated(values, noise, model, dark)
    if isinstance(noise, Gaussian):
        dark = noise.on < noise.off
    return Sighting(values, noise, bool(dark))


def is_dark_on_light(white: np.ndarray, model: PatternModel) -> bool:
    """Whether the border of a binary image is mostly white, and the model too takes white for background."""
    if white.size < _FEWEST_PIXELS or _border(white).mean() <= 0.5:
        return False
    solid = ndimage.uniform_filter(white.astype(np.float32), _SMOOTHING) > 0.5
    return bool(model.factor.cost(~solid) < model.factor.cost(solid))


def _estimate(values: np.ndarray, model: PatternModel, dark: bool | None) -> Noise:
    window = _busiest_window(values)
    if values.dtype == bool:
        guesses: list[Noise] = [_guess_flips(window)]
    else:
        guesses = _guess_gaussian(window, float(np.median(_border(values))), dark)
    return noise_fitting.fit(window, guesses, _TRUST_IN_GUESS, partial(rough_posterior, model))


def _check_stated(values: np.ndarray, stated: Noise, model: PatternModel, dark: bool | None) -> None:
    guesses = [stated]
    if isinstance(stated, Gaussian):
        if dark is not None and dark != (stated.on < stated.off):
            raise mg.ModelError("the means already say whether on is dark, and say otherwise")
        if dark is None:
            guesses.append(Gaussian(stated.off, 2 * stated.off - stated.on, stated.sigma))
    if values.size < _FEWEST_PIXELS or values.min() == values.max():
        return
    window = _busiest_window(values)
    fitted = noise_fitting.fit(window, guesses, _TRUST_IN_STATED, partial(rough_posterior, model))
    check_thickness(window, fitted, model)
    if noise_fitting.disagreement(window, stated, fitted) < _CONTRADICTS:
        return
    likely = _estimate(values, model, dark)  # the fit above is held back by what was stated
    if noise_fitting.disagreement(window, stated, likely) >= _CONTRADICTS:
        raise mg.ModelError(
            f"it does not have {stated.describe()}, but most likely {likely.describe()}; "
            "give that, or no noise, which is then estimated"
        )


def _check_even(values: np.ndarray, noise: Noise) -> None:
    """A photograph also has two means that fit best, and they would mean nothing."""
    if isinstance(noise, Flip) or values.size < _FEWEST_PIXELS:
        return
    window = _busiest_window(values)
    nearer = np.minimum(np.abs(window - noise.off), np.abs(window - noise.on))
    if np.median(nearer) / _MEDIAN_DEVIATION > _UNEVEN * _sigma_of_neighbours(window):
        raise mg.ModelError(
            "it is no binary image under noise, as its grey changes smoothly from place to place; "
            "for photographs, learn a model from a few labelled ones, with `learn` and its inputs"
        )


def _guess_flips(values: np.ndarray) -> Flip:
    """Two neighbours that are truly alike differ with probability 2 rate (1 - rate)."""
    differ = _neighbour_differences(values).mean()
    rate = (1 - math.sqrt(max(1 - 2 * differ, 0))) / 2
    return Flip(np.clip(rate, LEAST_RATE, _MOST_GUESSED_RATE))


def _guess_gaussian(values: np.ndarray, background: float, dark: bool | None) -> list[Noise]:
    """A figure that is lighter than the background, and one that is darker."""
    sigma = _sigma_of_neighbours(values)
    if share_at_ends(values) > _CUT_OFF:  # neighbours are then too alike, but one side of the bell is whole
        sigma = max(sigma, np.diff(np.quantile(values, _ONE_DEVIATION)).max())
    smooth = ndimage.uniform_filter(values, 3) - background
    guesses: list[Noise] = []
    for sign in (1, -1):
        figure = background + sign * max(_FAINT * sigma, np.quantile(sign * smooth, _EXTREME))
        if dark is None or dark == (figure < background):
            guesses.append(Gaussian(background, figure, sigma))
    return guesses


def _sigma_of_neighbours(values: np.ndarray) -> float:
    """The deviation of the noise. A median leaves out the few pairs that lie across an edge."""
    sigma = np.median(_neighbour_differences(values)) / _MEDIAN_DEVIATION / math.sqrt(2)
    return float(max(sigma, LEAST_SIGMA * np.ptp(values)))


def _neighbour_differences(values: np.ndarray) -> np.ndarray:
    in_a_row = values.astype(float).ravel()  # the few pairs that wrap around do no harm
    return np.abs(in_a_row - np.roll(in_a_row, 1))


def _border(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def _busiest_window(values: np.ndarray) -> np.ndarray:
    """The part of a large image that varies most once it is smoothed, which has most of the figure."""
    starts = [
        np.linspace(0, max(size - _WINDOW, 0), math.ceil(size / _WINDOW), dtype=int) for size in values.shape
    ]
    windows = [values[top : top + _WINDOW, left : left + _WINDOW] for top in starts[0] for left in starts[1]]
    return max(windows, key=lambda window: ndimage.uniform_filter(window.astype(float), 3).var())
