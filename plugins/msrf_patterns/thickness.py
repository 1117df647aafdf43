"""Refuse solid shapes and thick strokes under a model of thin lines, which would turn them into hatching.

If a model suits an image, then the *residuals*, the values seen less those that the posterior expects, are
only noise. Where it has taken a solid shape for noise, whole windows of them lean towards on.
"""

import numpy as np
from scipy import ndimage

import msrf_graph as mg
from msrf_patterns.model import PatternModel
from msrf_patterns.observations import Flip, Noise
from msrf_patterns.sampling import rough_posterior

_ALL_ON = 511  # the pattern inside a solid shape
_DEAR = 0.5  # nats a pixel. A model that charges more than this for the inside of a shape is one of lines
_WINDOW = 7  # pixels across
_UNLIKELY = 4.0  # standard deviations of a window's mean
_MOST_LOST = 0.2  # as a share of the pixels that are found to be on
_FEWEST_LOST = 50  # pixels: a smaller blot may be a tangle of lines


def check_thickness(values: np.ndarray, noise: Noise, model: PatternModel) -> None:
    """`noise` is the one that was fitted to these `values`."""
    if model.single_costs[_ALL_ON] - model.single_costs[0] < _DEAR:
        return
    posterior = rough_posterior(model, noise.gaps_of(values))
    if _lost_pixels(values, noise, posterior) > max(_MOST_LOST * posterior.sum(), _FEWEST_LOST):
        raise mg.ModelError(
            "it has solid shapes or thick strokes, and the model knows only thin lines; "
            "learn a model from a few clean images like it, with `learn`"
        )


def _lost_pixels(values: np.ndarray, noise: Noise, posterior: np.ndarray) -> float:
    """About how many pixels are plainly on, by their surroundings, and off in the posterior."""
    if isinstance(noise, Flip):
        off = noise.rate
        on = 1 - noise.rate
    else:
        off = noise.off
        on = noise.on
    residuals = (values - off) / (on - off) - posterior
    means = ndimage.uniform_filter(residuals, _WINDOW)
    means -= np.median(means)  # a fit that was misled is off in the background too
    return float(means[means > _UNLIKELY * residuals.std() / _WINDOW].sum())
