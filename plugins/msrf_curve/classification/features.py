"""A fixed-length description of an outline, for classification.

It holds statistics of the shapes of the triangles (x[i - d], x[i], x[i + d]) on n even points, at the scales
d = 2, 4, ... n / 4: from a serration to a quarter of the outline. Position, scale, rotation, mirroring and
the starting point do not change it. Saved classifiers depend on it: a change needs a new format version.

Rings are complex (R, n). Every other array is (..., R, n) along them, or (..., R, k) for k statistics.
"""

import numpy as np
from scipy import ndimage

from msrf_curve.triangle import shape_of

_FINE = slice(-3)  # the scales of teeth
_COARSE = slice(-5, None)  # and of the overall form
_DIRECTION_SCALES = [-6, -5, -3]
_SPECTRUM_SCALES = [1, 3]
_BANDS = np.unique(np.geomspace(8, 512, 14).astype(int))  # of those spectra, in waves an outline
_BEND_LEVELS = [0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99]
_ZONES = [0, 0.25, 0.5, 0.7, 0.85, 0.95, 1]  # quantiles of the radius: narrow at the tips, which tell most
_SLICES = [0, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 1]  # of the long axis, likewise

# The small numbers added below keep roots, ratios and logarithms smooth where an outline is straight.


def describe(rings: np.ndarray, lengths: np.ndarray, layout: bool = True) -> np.ndarray:
    """The features (R, F) of rings, taken from lines of these `lengths`. Format 1 has no `layout`."""
    rings = rings - rings.mean(axis=-1, keepdims=True)
    steps = 2 ** np.arange(1, rings.shape[-1].bit_length() - 2)
    bend, lean = bends_and_leans(rings, steps)

    size = _mean(np.abs(rings))
    radii = np.abs(rings) / size
    parts = [*_form(radii, bend, lean), np.log(lengths[:, None] / size)]
    parts += [*_bending(bend, lean), *_teeth(bend, lean, steps), _spectra(bend)]
    if layout:
        parts += [*_layout(rings, radii, bend), _correlations(radii, bend), _directions(rings, steps)]
    return np.hstack([_by_ring(part) for part in parts])


def _by_ring(statistics: np.ndarray) -> np.ndarray:
    """(..., R, k) as a row for each ring."""
    rings, count = statistics.shape[-2:]
    return statistics.reshape(-1, rings, count).transpose(1, 0, 2).reshape(rings, -1)


def bends_and_leans(rings: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both (scales, R, n): how far each triangle's middle stands out, and how much nearer it is to an end."""
    bend = np.empty((len(steps), *rings.shape), np.float32)
    lean = np.empty_like(bend)
    for scale, step in enumerate(steps):  # one at a time, so that the arrays stay in the cache
        after = _offsets(rings, step)
        shapes = shape_of(-_rolled(after, step), np.zeros_like(after), after)
        bend[scale] = np.arctan2(shapes[..., 1].copy(), -shapes[..., 2])  # faster on a contiguous copy
        lean[scale] = shapes[..., 0]
    return bend, lean


def _offsets(rings: np.ndarray, step: int) -> np.ndarray:
    """From each point to the one so many steps after it.

    Single precision makes all that follows faster. It is enough for these differences, if not for the points.
    """
    return (_rolled(rings, -step) - rings).astype(np.complex64)


def _rolled(values: np.ndarray, shift: int) -> np.ndarray:
    """`np.roll` along the rings, without its overhead."""
    return np.concatenate([values[..., -shift:], values[..., :-shift]], axis=-1)


def _mean(values: np.ndarray) -> np.ndarray:
    return values.mean(axis=-1, keepdims=True)


def _quantiles(values: np.ndarray, levels: list[float]) -> np.ndarray:
    places = (np.array(levels) * (values.shape[-1] - 1)).round().astype(int)
    return np.sort(values)[..., places]


def _fourier(values: np.ndarray, first: int, last: int) -> np.ndarray:
    return np.fft.rfft(values)[..., first:last] / values.shape[-1]


def _waves(values: np.ndarray, first: int, last: int) -> np.ndarray:
    """The roots of Fourier magnitudes, which are nearer to Gaussian than the magnitudes are."""
    return np.sqrt(np.abs(_fourier(values, first, last)) + 1e-7)


def _signed_root(values: np.ndarray, linear_below: float) -> np.ndarray:
    return values / np.sqrt(np.abs(values) + linear_below)


def squashed(values: np.ndarray) -> np.ndarray:
    """Scaled by a typical size, with corners and other outliers held within 1."""
    return np.tanh(values / (_quantiles(np.abs(values), [0.8]) + 1e-4))


def _form(radii: np.ndarray, bend: np.ndarray, lean: np.ndarray) -> list[np.ndarray]:
    """The overall form."""
    return [
        _waves(bend[_COARSE], 1, 9),
        _waves(lean[_COARSE], 1, 5),
        _waves(radii, 1, 12),
        _quantiles(radii, [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]),
    ]


def _bending(bend: np.ndarray, lean: np.ndarray) -> list[np.ndarray]:
    """How much it bends at each scale, and how evenly."""
    return [
        _signed_root(_quantiles(bend, _BEND_LEVELS), 1e-4),
        np.log(_quantiles(np.abs(bend), [0.25, 0.5, 0.75]) + 1e-4),
        np.log(_quantiles(np.abs(lean), [0.25, 0.5, 0.75, 0.95]) + 1e-5),
        _waves(np.sqrt(np.abs(bend)), 0, 4),
    ]


def _teeth(bend: np.ndarray, lean: np.ndarray, steps: np.ndarray) -> list[np.ndarray]:
    """Their slant, their sharpness and their spacing."""
    tooth = squashed(bend[_FINE] - _quantiles(bend[_FINE], [0.5]))
    tilt = squashed(lean[_FINE])
    slant = _waves(np.array([tilt * tilt**2, tilt * tooth, tilt * tooth**2]), 0, 3)
    sharpness = _mean(tooth * tooth**2)
    later = [[_rolled(own, -lag * step) for own, step in zip(tooth, steps)] for lag in (1, 2, 3)]
    autocorrelation = _mean(tooth * np.array(later)) / (_mean(tooth**2) + 1e-4)
    return [slant, sharpness, autocorrelation]


def _spectra(bend: np.ndarray) -> np.ndarray:
    """The log power of the bends in each band, with the sharpest clipped."""
    bend = bend[_SPECTRUM_SCALES]
    limits = _quantiles(bend, [_BEND_LEVELS[0], _BEND_LEVELS[-1]])
    power = np.abs(np.fft.rfft(bend.clip(limits[..., :1], limits[..., 1:]))) ** 2
    bands = _BANDS[bend.shape[-1] >= 4 * _BANDS]
    return np.log(np.add.reduceat(power, bands, axis=-1) + 1e-3)


def _layout(rings: np.ndarray, radii: np.ndarray, bend: np.ndarray) -> list[np.ndarray]:
    """Where the bends and the teeth are: how far from the centre, and how far along the long axis."""
    fine = bend[:-4]
    roughness = np.abs(fine - ndimage.uniform_filter1d(fine, rings.shape[-1] // 32, mode="wrap"))
    signals = np.concatenate([_signed_root(bend[-6:], 1e-2), np.sqrt(roughness)])

    ranks = np.empty(radii.shape)
    np.put_along_axis(ranks, np.argsort(radii), np.arange(radii.shape[-1]) / radii.shape[-1], axis=-1)
    in_phase = (_fourier(signals, 1, 7) * _fourier(radii, 1, 7).conj()).real

    along = (rings * np.exp(-0.5j * np.angle(_mean(rings**2)))).real
    along = (along - along.min(axis=-1, keepdims=True)) / np.ptp(along, axis=-1, keepdims=True)
    profile = local_means(signals, along, _SLICES)
    backwards = profile[..., ::-1]  # the axis has no direction, so take what does not depend on one
    half = len(_SLICES) // 2
    return [
        local_means(signals, ranks, _ZONES),
        _signed_root(in_phase, 1e-5),
        (profile + backwards)[..., : half + 1],
        np.sqrt(np.abs(profile - backwards)[..., :half] + 1e-3),
    ]


def local_means(signals: np.ndarray, places: np.ndarray, knots: list[float]) -> np.ndarray:
    """The means (S, R, knots) of signals (S, R, n) over the points whose `places` are near each knot."""
    weights = np.array([np.interp(places, knots, peak) for peak in np.eye(len(knots))], signals.dtype)
    sums = signals.transpose(1, 0, 2) @ weights.transpose(1, 2, 0)  # (R, S, knots)
    return sums.transpose(1, 0, 2) / (weights.sum(axis=-1).T + 1e-9)


def _correlations(radii: np.ndarray, bend: np.ndarray) -> np.ndarray:
    """Between the scales: whether teeth sit on lobes, for one."""
    signals = np.concatenate([bend, np.abs(bend[_FINE]), radii[None]], dtype=bend.dtype)
    signals -= _mean(signals)
    signals /= np.sqrt(_mean(signals**2) + 1e-6)
    products = signals.transpose(1, 0, 2) @ signals.transpose(1, 2, 0) / signals.shape[-1]  # (R, S, S)
    first, second = np.triu_indices(len(signals), 1)
    return products[:, first, second]


def _directions(rings: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """How much the sides favour 2, 3, ... 8 evenly spread directions."""
    chords = np.array([_offsets(rings, 2 * step) for step in steps[_DIRECTION_SCALES]])
    tangents = chords * (1 / (np.abs(chords) + 1e-12))
    power = tangents
    means = []
    for _ in range(2, 9):
        power = power * tangents
        means.append(_mean(power))
    return np.sqrt(np.abs(np.concatenate(means, axis=-1)) + 1e-7)
