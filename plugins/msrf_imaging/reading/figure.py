"""Tells a figure (ink, a silhouette, an object) from the plain ground that it lies on."""

import math

import numpy as np
from scipy import ndimage

_LEAST_CONTRAST = 0.08  # or less if there is no noise, as in a mask of zeros and ones
_CLEAR_OF_NOISE = 8  # standard deviations, by which a fainter figure must differ from its ground
_EVEN_PAPER = 0.01  # of white: paper whose usual deviation is less needs no correction
_SAME_PAPER = 0.04  # of white: a pixel this near to the fitted brightness is paper
_FITTING_ROUNDS = 3
_TONE_SAMPLES = 100  # pixels across a picture, that are enough to tell the ground's tone
_COLOUR_SAMPLES = 400  # and to tell the colour of a thin line


def figure_of(image: np.ndarray, within: np.ndarray | None = None) -> np.ndarray | None:
    """A map that is above 0 on the figure, and crosses 0 at its edge. None if the image is blank.

    The figure may be dark, light or only of another colour: the ground is what covers most of the border.
    With the mask `within`, only that part is looked at, and the rest is given as ground.
    """
    from skimage.filters import threshold_otsu

    image = _evenly_lit(main_colour(image, within), within)
    values = image if within is None else image[within]
    if not np.ptp(values):
        return None
    threshold = threshold_otsu(values)
    dark = values <= threshold
    if dark.all():
        return None
    darks, lights = values[dark], values[~dark]
    contrast = lights.mean() - darks.mean()
    noise = max(darks.std(), lights.std(), 1e-6)
    if contrast < _LEAST_CONTRAST and contrast < _CLEAR_OF_NOISE * noise:
        return None
    if within is None:
        border = np.concatenate([dark[0], dark[-1], dark[:, 0], dark[:, -1]])
        corners = dark[[0, 0, -1, -1], [0, -1, 0, -1]]
        # A shape that is cropped tightly may cover much of the border, but seldom its corners.
        on_dark = border.mean() + corners.mean() > 1
    else:
        samples, kept = _thinned(image, within, _TONE_SAMPLES)
        on_dark = np.median(samples[_rim(kept)]) <= threshold
    halfway = (darks.mean() + lights.mean()) / 2
    figure = (image - halfway) / (contrast if on_dark else -contrast)
    return figure if within is None else np.where(within, figure, -0.5)


def main_colour(image: np.ndarray, within: np.ndarray | None = None) -> np.ndarray:
    """A grey image: a colour one is projected on the direction in which it varies most."""
    if image.ndim == 2:
        return image
    samples, kept = _thinned(image, within, _COLOUR_SAMPLES)
    samples = samples.reshape(-1, 3) if within is None else samples[kept]
    centred = samples - samples.mean(axis=0)
    direction = np.linalg.eigh(centred.T @ centred + 1e-6)[1][:, -1]
    return image @ (direction / np.copysign(np.abs(direction).sum(), direction.sum())).astype(np.float32)


def _evenly_lit(image: np.ndarray, within: np.ndarray | None) -> np.ndarray:
    """The image without a smooth change in the paper's brightness, such as a photograph of it has."""
    height, width = image.shape
    side = max(height, width)
    samples, kept = _thinned(image, within, _TONE_SAMPLES)
    paper = _rim(kept)
    if np.median(np.abs(samples[paper] - np.median(samples[paper]))) < _EVEN_PAPER:
        return image

    # Fit a quadratic in x and y: to the border at first, and then to all that agrees with the fit.
    y, x = (_thinned(axis, None, _TONE_SAMPLES)[0] / side for axis in _coordinates(height, width))
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
    for _ in range(_FITTING_ROUNDS):
        c = np.linalg.lstsq(terms[paper], samples[paper], rcond=None)[0].astype(np.float32)
        misses = np.abs(terms @ c - samples)
        paper = kept & (misses <= max(_SAME_PAPER, 2 * np.median(misses[paper])))
    y, x = (np.float32(axis / side) for axis in np.ogrid[:height, :width])
    brightness = c[0] + (c[1] + c[3] * x) * x + (c[2] + c[4] * x + c[5] * y) * y
    return image - brightness


def _coordinates(height: int, width: int) -> tuple[np.ndarray, ...]:
    """Each pixel's row and column, in arrays (H, W) that take no memory."""
    return np.broadcast_arrays(*np.ogrid[:height, :width])


def _thinned(image: np.ndarray, within: np.ndarray | None, across: int) -> tuple[np.ndarray, np.ndarray]:
    """An even grid of at most so many pixels across, and which of them are `within`."""
    step = math.ceil(max(image.shape) / across)
    samples = image[::step, ::step]
    return samples, np.ones(samples.shape[:2], bool) if within is None else within[::step, ::step]


def _rim(mask: np.ndarray) -> np.ndarray:
    return mask & ~ndimage.binary_erosion(mask)
