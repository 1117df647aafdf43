"""What is measured around a pixel. Nothing here changes if the image is turned or mirrored.

- *Blobs and ridges:* the smoothed value, its slope, and the eigenvalues of its Hessian, at several scales.
- *Lines:* long filters in 12 directions, which average a faint curve out of the noise.
- *The neighbourhood:* values at fixed places in a frame that is turned to lie along the strongest line.

Saved networks depend on every number in this file. A change needs a new kind of evidence.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from msrf_patterns.photographs.window import Window, bell

_DIRECTIONS = 12
_ANGLES = np.pi * np.arange(2 * _DIRECTIONS) / _DIRECTIONS  # each direction, and then its reverse
_STEERING = 3  # the finest lines, which choose the frame

# Places in the frame, with the smoothing that suits their distance.
_ACROSS: dict[float, tuple[float, ...]] = {0.5: (1, 2), 1.0: (3, 4.5), 2.0: (7, 11)}
_ALONG: dict[float, list[tuple[float, float]]] = {
    0.5: [(2, 0), (2, -1.5), (2, 1.5)],
    1.0: [(4, 0), (4, -2), (4, 2), (8, 0), (8, -3), (8, 3)],
    2.0: [(14, 0)],
}
_COLOUR_SIGMAS = 0.7, 2.0, 5.0
_TEXTURE_SIGMAS = 3.0, 10.0


class Bank(NamedTuple):
    """The Gaussian deviations of a set of filters."""

    blobs: tuple[float, ...]
    lines: tuple[tuple[float, float], ...]  # across and along


_ON_PHOTOGRAPHS = Bank((0.7, 1.2, 2, 3.5, 6), ((0.8, 2.5), (1, 6), (1.8, 5), (2, 12), (3.5, 9)))
_ON_MAPS = Bank((1, 2, 4, 8), ((1, 3), (1.5, 7), (2, 14), (4, 20)))  # longer, to bridge gaps

COLOURS = 2 * len(_COLOUR_SIGMAS)
"""So many of a photograph's features, the first, are of its colour."""
PHOTOGRAPH_FEATURES = 87
MAP_FEATURES = 69


def of_photograph(channels: np.ndarray, mix: np.ndarray, chosen: np.ndarray, scale: float) -> np.ndarray:
    """Features (n, F) of flattened channels with a margin. Curves are clearest in their `mix` (3,)."""
    plane, red_or_blue, green_or_not = contrast_and_colours(channels, mix)
    grain = plane - ndimage.gaussian_filter(plane, 1.5 * scale)
    features = []
    for other, sigmas in [
        (red_or_blue, _COLOUR_SIGMAS),
        (green_or_not, _COLOUR_SIGMAS),
        (np.abs(plane), _TEXTURE_SIGMAS),
        (np.abs(grain), _TEXTURE_SIGMAS),
    ]:
        window = Window(other, chosen, scale)
        features += [window.filtered(window.gaussian(sigma)) for sigma in sigmas]
    return _table(features + _shapes(Window(plane, chosen, scale), _ON_PHOTOGRAPHS))


def contrast_and_colours(channels: np.ndarray, mix: np.ndarray) -> list[np.ndarray]:
    """The plane in which curves are clearest, and two of colour, which are 0 for a grey photograph."""
    red, green, blue = np.broadcast_to(channels, (3, *channels.shape[1:]))
    return [mix[0] * red + mix[1] * green + mix[2] * blue, red - blue, green - (red + blue) / 2]


def of_map(log_odds: np.ndarray, chosen: np.ndarray, scale: float) -> np.ndarray:
    """Features (n, F) of a detector's log-odds with a margin."""
    window = Window(4 * special.expit(log_odds), chosen, scale)
    return _table([log_odds.take(window.pixels), *_shapes(window, _ON_MAPS)])


def _table(features: list[np.ndarray]) -> np.ndarray:
    """arcsinh keeps small values and tames large ones, such as a highlight gives."""
    table = np.array(features, np.float32)
    return np.arcsinh(table, out=table).T


def _shapes(window: Window, bank: Bank) -> list[np.ndarray]:
    features = []
    for sigma in bank.blobs:
        features += _blobs_and_ridges(window, sigma)

    lines = [_lines(window, *sigmas) for sigmas in bank.lines]
    votes = np.zeros_like(lines[0])
    for responses in lines[:_STEERING]:
        excess = responses - responses.mean(axis=0)
        votes += excess * np.abs(excess)
    direction = votes.argmax(axis=0)
    along_and_across = np.array([direction, (direction + _DIRECTIONS // 2) % _DIRECTIONS])
    for responses in lines:
        features += [responses.max(axis=0), responses.min(axis=0), responses.std(axis=0)]
        features += list(np.take_along_axis(responses, along_and_across, axis=0))

    return features + _neighbourhood(window, direction)


def _blobs_and_ridges(window: Window, sigma: float) -> list[np.ndarray]:
    """A derivative multiplies the gain by i u or i v, and by sigma so that all scales are alike."""
    u, v = sigma * window.u, sigma * window.v
    smooth = window.gaussian(sigma)
    slope = np.hypot(window.filtered(1j * u * smooth), window.filtered(1j * v * smooth))
    trace = window.filtered((u**2 + v**2) * smooth)
    spread = np.hypot(window.filtered((u**2 - v**2) * smooth), window.filtered(2 * u * v * smooth))
    return [window.filtered(smooth), slope, trace + spread, trace - spread]


def _lines(window: Window, width: float, length: float) -> np.ndarray:
    """(directions, n): minus the second derivative across each direction, averaged along it."""
    responses = []
    for angle in _ANGLES[:_DIRECTIONS]:
        along = length * (window.u * math.cos(angle) + window.v * math.sin(angle))
        across = width * (window.v * math.cos(angle) - window.u * math.sin(angle))
        responses.append(window.filtered(across**2 * bell(along, across)))
    return np.array(responses)


def _neighbourhood(window: Window, direction: np.ndarray) -> list[np.ndarray]:
    smoothed = {sigma: window.everywhere(window.gaussian(sigma)) for sigma in _ACROSS}

    def value(sigma: float, along: float, across: float) -> np.ndarray:
        return smoothed[sigma].take(window.pixels + window.steps(_ANGLES, along, across).take(direction))

    # A line has no left and right, so the frame is turned to have the brighter side on its left.
    is_reversed = value(1.0, 0, 1.4) < value(1.0, 0, -1.4)
    direction = np.where(is_reversed, direction + _DIRECTIONS, direction)
    features = []
    for sigma, distances in _ACROSS.items():
        for across in distances:
            features += [value(sigma, 0, across), value(sigma, 0, -across)]
    # Nor has it an ahead and behind, so those two values are sorted.
    for sigma, places in _ALONG.items():
        for along, across in places:
            ahead, behind = value(sigma, along, across), value(sigma, -along, across)
            features += [np.maximum(ahead, behind), np.minimum(ahead, behind)]
    return features
