"""Fit the U-Nets to crops of the examples, which are turned, scaled and stained so that a few serve as many.

Each U-Net is fitted without the labels of one fold, and judges that fold. They are slow to fit, so there are
fewer of them than folds, and the other folds then go unjudged.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import ndimage, special

from msrf_graph.kernels import in_parallel, one_blas_thread
from msrf_patterns.context import muon
from msrf_patterns.photographs import unets
from msrf_patterns.photographs.detector import Detector, Seen
from msrf_patterns.photographs.examples import Example
from msrf_patterns.photographs.unets import INSIDE, SHAPE

HELD_OUT = 1, 3  # the fold of each U-Net
FEWEST_STEPS = 300  # After fewer, a U-Net is too poor to be worth asking

_CROPS = 8  # in a step
_SIDE = 64  # of a crop
_PASSES = 100  # over the labelled pixels, at most
_ON_CURVES = 0.6  # the share of crops that are taken around a curve
_RATE = 0.01
_DECAY = 0.05

_WARPED = 0.5  # the share of crops at any angle and size. That blurs them, so the rest get quarter turns
_ZOOM = 0.25  # the largest change in the logarithm of their size,
_GAIN = 0.3  # and of their contrast
_MOST_COLOUR = 1.6
_MOST_NOISE = 0.4  # in units of a photograph's median contrast
_STAINED = 0.4  # the share of crops that get light or dark patches, which are not curves
_STAIN_SIGMAS = 2.0, 6.0  # the range of the patches' size,
_STAIN_LEVELS = 0.5, 2.0  # of their rarity,
_STAIN_EDGES = 2.0, 8.0  # and of their sharpness
_STAIN_CONTRAST = 4.0

_ON, _KNOWN = SHAPE.inputs, SHAPE.inputs + 1  # a sheet's channels, after the U-Net's inputs


def steps_for(examples: Sequence[Example], scale: float, most: int) -> int:
    """0 if the labels are too few for U-Nets."""
    if not all(any(own.on[own.folds == fold].any() for own in examples) for fold in HELD_OUT):
        return 0
    pixels = sum(np.count_nonzero(own.known & ~own.seen.outside) for own in examples) / scale**2
    steps = min(most, int(_PASSES * pixels / (_CROPS * _SIDE**2)))
    return steps if steps >= FEWEST_STEPS else 0


def held_out(detector: Detector, first: Example, last: Example) -> Example:
    """The example after the `last` stage, with each U-Net's say on its fold. Other folds become unknown."""
    log_odds = last.seen.planes.copy()
    for fold, weights in zip(HELD_OUT, detector.unet_weights):
        own = last.folds == fold
        log_odds[own] = detector.with_unets([weights], first.seen, last.seen).planes[own]
    known = last.known & np.isin(last.folds, HELD_OUT)
    return Example(Seen(log_odds, last.seen.outside), last.on & known, known, last.folds)


class Fitting:
    """Of one U-Net, without the labels of `fold`."""

    def __init__(self, detector: Detector, examples: Sequence[Example], fold: int, seed: int) -> None:
        self._seed = seed
        self._sheets = []
        """For each example (h, w, 6): the inputs, where a curve is known to be, and where anything is."""
        for seen, on, known, folds in examples:
            usable = known & ~seen.outside & (folds != fold)
            labels = unets.reduced([on & usable, usable], detector.scale)
            self._sheets.append(np.dstack([detector.unet_inputs(seen), labels]))
        self._known = self._places(_KNOWN)
        self._on = self._places(_ON)
        self.weights = SHAPE.first_weights(np.random.default_rng(seed))

    def _places(self, channel: int) -> np.ndarray:
        """(n, 3): the sheet, row and column of each pixel that the channel marks."""
        found = [np.argwhere(sheet[..., channel] > 0) for sheet in self._sheets]
        return np.concatenate([np.insert(own, 0, index, axis=1) for index, own in enumerate(found)])

    def run(self, steps: int) -> Iterator[None]:
        velocity = np.zeros_like(self.weights)
        for step in range(steps):
            with one_blas_thread():
                gradient = np.sum(in_parallel(partial(self._gradient, step), range(_CROPS)), axis=0)
                direction, velocity = muon.direction(SHAPE, gradient, velocity)
            rate = _RATE * muon.schedule(step, steps)
            self.weights = (1 - rate * _DECAY) * self.weights - rate * direction
            yield

    def _gradient(self, step: int, number: int) -> np.ndarray:
        """Of one crop's cross-entropy. In a pixel's log-odds it is the probability less the label."""
        rng = np.random.default_rng([self._seed, step, number])
        places = self._on if len(self._on) and rng.random() < _ON_CURVES else self._known
        index, *centre = places[rng.integers(len(places))]
        crop = _crop(self._sheets[index], centre + rng.integers(-_SIDE // 3, _SIDE // 3, 2), rng)
        gradient = np.empty_like(self.weights)
        filters = zip(SHAPE.filters_of(self.weights), SHAPE.filters_of(gradient))
        log_odds, back = unets.run(_varied(crop[..., :_ON], rng), filters)
        back(crop[..., [_KNOWN]] * special.expit(log_odds) - crop[..., [_ON]])
        return gradient


def _crop(sheet: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A square around the centre, turned, mirrored and scaled at random. It is 0 outside the sheet."""
    if rng.random() < _WARPED:
        turn = np.exp(rng.uniform(-_ZOOM, _ZOOM) + 2j * math.pi * rng.random())
    else:
        turn = 1j ** int(rng.integers(4))
    offsets = np.arange(_SIDE) - _SIDE // 2
    points = turn * (offsets[:, None] + 1j * rng.choice([-1, 1]) * offsets)
    return _interpolated(sheet, centre[0] + points.real, centre[1] + points.imag)


def _interpolated(sheet: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Bilinear, for all channels at once, which is several times as fast as scipy on each."""
    height, width, channels = sheet.shape
    pixels = sheet.reshape(-1, channels)
    values = np.zeros((*rows.shape, channels), np.float32)
    for row, row_share in _neighbours(rows, height):
        for column, column_share in _neighbours(columns, width):
            values += pixels.take(row * width + column, axis=0) * (row_share * column_share)[..., None]
    return values


def _neighbours(places: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The whole number on each side of the places, with its share."""
    below = np.floor(places).astype(int)
    for index in (below, below + 1):
        share = np.where((index >= 0) & (index < size), 1 - np.abs(places - index), 0)
        yield index.clip(0, size - 1), share.astype(np.float32)


def _varied(inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As another photograph of the same curves might be."""
    planes = inputs[..., :INSIDE].copy()
    if rng.random() < _STAINED:
        planes[..., 0] += _stains(rng)
    planes *= math.exp(rng.uniform(-_GAIN, _GAIN))
    planes[..., 1:] *= rng.uniform(0, _MOST_COLOUR, 2)
    planes += rng.uniform(0, _MOST_NOISE) * rng.standard_normal(planes.shape, np.float32)
    inside = inputs[..., INSIDE:]
    return np.dstack([planes * inside, inside])


def _stains(rng: np.random.Generator) -> np.ndarray:
    """Patches where a smooth random field is high."""
    field = ndimage.gaussian_filter(rng.standard_normal((_SIDE, _SIDE)), rng.uniform(*_STAIN_SIGMAS))
    excess = field / field.std() - rng.uniform(*_STAIN_LEVELS)
    return rng.normal(0, _STAIN_CONTRAST) * special.expit(rng.uniform(*_STAIN_EDGES) * excess)
