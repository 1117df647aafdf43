"""A fixed-length description of an outline, for classification.

It holds statistics of the shapes of the triangles (x[i - d], x[i], x[i + d]) at nine scales d, from a
serration to a quarter of the outline. Position, scale, rotation, mirroring and the starting point do not
change it. A saved classifier depends on it: a change here needs a new `class_model.VERSION`.
"""

import numpy as np

from msrf_curve.simplify import without_spurs
from msrf_curve.triangle import shape_of
from msrf_imaging.geometry import length_of, resample
from msrf_imaging.outlines import Shape, read_outline

FEATURES = 730
_POINTS = 2048
_STEPS = 2 ** np.arange(1, 10)
_BANDS = np.unique(np.geomspace(8, 512, 14).astype(int))
_NECK = 0.15


def describe(shape: Shape) -> np.ndarray:
    """The features of the outline, and of the same without its stalks, whose length is an accident."""
    line = read_outline(shape, closed=True).line
    line = (line - line[0]) / length_of(line)
    return np.concatenate([_features(line), _features(without_spurs(line, _NECK))])


def _waves(values: np.ndarray, first: int, last: int) -> np.ndarray:
    """The roots of Fourier magnitudes, which are nearer to Gaussian than the magnitudes are."""
    return np.sqrt(np.abs(np.fft.rfft(values)[..., first:last]) / _POINTS + 1e-7)


def _quantiles(values: np.ndarray, levels: list[float]) -> np.ndarray:
    return np.sort(values)[..., (np.array(levels) * (_POINTS - 1)).round().astype(int)]


def _squashed(values: np.ndarray) -> np.ndarray:
    return np.tanh(values / (_quantiles(np.abs(values), [0.8]) + 1e-4))


def _features(line: np.ndarray) -> np.ndarray:
    z, index = resample(line, _POINTS + 1)[:-1], np.arange(_POINTS)
    shapes = shape_of(z[index - _STEPS[:, None]], z, z[(index + _STEPS[:, None]) % _POINTS])
    bend, lean = np.arctan2(shapes[..., 1], -shapes[..., 2]), shapes[..., 0]  # (scales, points)
    fine, coarse = slice(6), slice(4, None)
    tooth, tilt = _squashed(bend[fine] - _quantiles(bend[fine], [0.5])), _squashed(lean[fine])
    later = tooth[
        np.arange(6)[:, None], (index + np.arange(1, 4)[:, None, None] * _STEPS[fine, None]) % _POINTS
    ]
    spread = _quantiles(bend, [0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99])
    power = np.abs(np.fft.rfft(bend.clip(spread[:, :1], spread[:, -1:])[[1, 3]])) ** 2
    radii = np.abs(z - z.mean())
    parts = [
        _waves(bend[coarse], 1, 9),  # the overall form
        _waves(lean[coarse], 1, 5),
        _waves(radii / radii.mean(), 1, 12),
        _quantiles(radii / radii.mean(), [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]),
        np.log(length_of(line) / radii.mean()),
        spread / (np.abs(spread) + 1e-4) ** 0.5,  # how much it bends, at each scale
        np.log(_quantiles(np.abs(bend), [0.25, 0.5, 0.75]) + 1e-4),
        np.log(_quantiles(np.abs(lean), [0.25, 0.5, 0.75, 0.95]) + 1e-5),
        _waves(np.sqrt(np.abs(bend)), 0, 4),  # and where
        _waves(np.array([tilt**3, tilt * tooth, tilt * tooth**2]), 0, 3),  # the teeth: their slant,
        (tooth**3).mean(axis=1),  # their sharpness,
        (tooth * later).mean(axis=2) / ((tooth**2).mean(axis=1) + 1e-4),  # and their spacing
        np.log(np.add.reduceat(power, _BANDS, axis=1) + 1e-3),
    ]
    return np.concatenate([np.ravel(part) for part in parts])
