"""An outline at several levels of detail.

A small picture of a leaf has no fine teeth, and has a staircase of pixels in their place. So outlines are
compared at a level of detail that both have: a length in pixels, to which each is blurred. A training example
is described at every level, once as it is and once bent a little and drawn on pixels of that size. The copy
teaches the classifier which differences mean nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from msrf_curve.classification.features import describe
from msrf_curve.simplify import without_stalks
from msrf_imaging.geometry import length_of, resample
from msrf_imaging.reading.objects import POINTS_A_PIXEL
from msrf_imaging.reading.outlines import Shape, read_outline

DETAILS = (128, 256, 512, 1024, 1448)
"""Each level's length of an outline, in pixels. The last step is short, so that more scans reach it."""

_FEWEST_POINTS = 256  # that the features' scales need
_KEPT_POINTS = 4096  # of an example: enough for the finest level
_BLUR = 0.7  # pixels: takes off the staircase
_OVERSAMPLING = 4
_BENDING = 0.05  # how far a copy's points move, in radii
_COPY_PIXELS = (1, 1.5)  # the length of a copy, over its level's: what that level is usually given
_FINE = 1024  # pixels. From here a copy's losses are mostly the finest teeth, which tell species apart
_FINE_DISTORTION = 0.25  # so only this share of its difference is kept


class Versions(NamedTuple):
    """A closed line, and the same without its stalks, whose length is an accident."""

    lines: list[np.ndarray]
    detail: float  # its length in pixels. A list of points counts as a traced outline with as many

    @classmethod
    def of(cls, shape: Shape) -> "Versions":
        line = read_outline(shape, closed=True).line
        line = (line - line[0]) / length_of(line)
        return cls([line, without_stalks(line)], len(line) / POINTS_A_PIXEL)

    def features(self, level: int) -> np.ndarray:
        return _features(self.lines, DETAILS[level]).ravel()

    def redrawn(self, detail: float) -> "Versions":
        """As if traced from a picture in which it is this many pixels long."""
        return Versions([_on_pixels(max(detail, DETAILS[0]) * line) for line in self.lines], detail)


class Example(NamedTuple):
    """A shape to train on."""

    copies: list[np.ndarray]  # for each level (2, F): its own features, and those of its distorted copy
    versions: Versions  # for cross-validation to label

    @classmethod
    def of(cls, shape: Shape) -> "Example":
        versions = Versions.of(shape)
        centre = resample(versions.lines[0], _FEWEST_POINTS + 1)[:-1].mean()
        lines = [line - centre for line in versions.lines]
        radius = np.abs(lines[0]).max()
        rng = np.random.default_rng(round(1e5 * radius))  # the shape alone decides its copies
        copies = []
        for detail in DETAILS:
            bends = _BENDING * (rng.normal(size=4) + 1j * rng.normal(size=4))
            scale = detail * rng.uniform(*_COPY_PIXELS) * np.exp(2j * np.pi * rng.random())
            distorted = [_on_pixels(scale * _bent(line, bends, radius)) for line in lines]
            own, copy = _features([*lines, *distorted], detail).reshape(2, -1)
            if detail >= _FINE:
                copy = own + _FINE_DISTORTION * (copy - own)
            copies.append(np.array([own, copy]))
        if versions.detail > _KEPT_POINTS / POINTS_A_PIXEL:
            lines = [resample(line, _KEPT_POINTS) for line in lines]
        return cls(copies, Versions([line.astype(np.complex64) for line in lines], versions.detail))


def level_of(detail: float) -> int:
    """The finest level that has no more than this detail, or else the coarsest."""
    return sum(detail >= needed for needed in DETAILS[1:])


def _features(lines: list[np.ndarray], detail: int) -> np.ndarray:
    points = max(2 ** math.ceil(math.log2(detail)), _FEWEST_POINTS)
    blurred = [_blurred(line, detail) for line in lines]
    rings = np.array([resample(line, points + 1)[:-1] for line in blurred])
    return describe(rings, np.array([length_of(line) for line in blurred])).astype(np.float32)


def _blurred(line: np.ndarray, pixels: int) -> np.ndarray:
    """As smooth as it would be if it were traced at this length."""
    ring = resample(line, _OVERSAMPLING * pixels + 1)[:-1]
    ring = ndimage.gaussian_filter1d(ring, _OVERSAMPLING * _BLUR, mode="wrap")
    return np.append(ring, ring[0])


def _bent(line: np.ndarray, bends: np.ndarray, radius: float) -> np.ndarray:
    """Stretched, and warped by a quadratic."""
    quadratic = bends[1] * line**2 + bends[2] * np.abs(line) ** 2 + bends[3] * line.conj() ** 2
    return line + bends[0] * line.conj() + quadratic / (2 * radius)


def _on_pixels(line: np.ndarray) -> np.ndarray:
    """What tracing its silhouette would give: a point between each two pixels that it passes through."""
    dense = resample(line, round(_OVERSAMPLING * length_of(line)) + 2)
    pixels = dense.round()
    moves = np.flatnonzero(np.diff(pixels))
    if len(moves) < 8:  # a scribble, within a pixel or two
        return line
    ring = (pixels[moves] + pixels[moves + 1]) / 2
    return _blurred(np.append(ring, ring[0]), round(length_of(line)))
