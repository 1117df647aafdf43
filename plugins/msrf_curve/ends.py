"""Which end of each shape is which, judged by details that are too fine for a match to see.

An elliptic leaf matches another nearly as well upside down. But its tip is not as sharp as its base, its
teeth lean towards the tip, and they may stop short of the base. Each such detail gives a *contrast*: a number
that changes sign when the ends are exchanged, and stays as it is when the two sides are. Shapes of one kind
that face the same way have similar vectors of contrasts, and shapes that face opposite ways have opposite
ones. So the first principal axis of those vectors sorts the shapes by the way they face.

Every line here is closed, and lies with its long axis along x.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from msrf_curve.classification.features import bends_and_leans, local_means, squashed
from msrf_curve.simplify import without_stalks
from msrf_imaging.geometry import length_of, resample

_POINTS = 1024
_STEPS = 2 ** np.arange(1, 8)  # between the corners of a triangle: from a fine tooth to a lobe
_TEETH = slice(4)  # of those scales
_TOOTH_WINDOW = 48  # points: a tooth stands out from the mean bend of so many
_TANGENT_STEP = 32  # points
_SLICES = [0, 0.02, 0.06, 0.15, 0.3, 0.5, 0.7, 0.85, 0.94, 0.98, 1]  # of the long axis: narrow at the ends
_WIDE_SLICES = [0, 0.2, 0.5, 0.8, 1]  # for the slant of teeth, which takes several teeth to tell
_NO_CONTRAST = 1e-6  # keeps a symmetric shape from a division by 0

# These are cosines between a shape's contrasts and the sum of the others'.
_CONSISTENT = 0.3  # the median, above which the ends differ by design. Chance gave Kew's maples up to 0.21
_SURE = 0.2  # of one shape. Few leaves that had more were sorted wrongly


class Verdict(NamedTuple):
    backwards: np.ndarray  # (N,): whose details face against those of most shapes
    sure: np.ndarray  # (N,): whose details tell clearly, one way or the other


def contrasts_of(line: np.ndarray) -> np.ndarray:
    """How the two ends differ. The stalks are also left out once, since a long one hides the rest."""
    line = line / length_of(line)
    rings = np.array([resample(each, _POINTS + 1)[:-1] for each in (line, without_stalks(line))])
    along = (rings.real - rings.real.min(axis=1, keepdims=True)) / np.ptp(rings.real, axis=1, keepdims=True)
    bend, lean = bends_and_leans(rings, _STEPS)
    teeth = bend[_TEETH] - ndimage.uniform_filter1d(bend[_TEETH], _TOOTH_WINDOW, mode="wrap")

    # How much the outline bends, and how rough it is, at one end less the same at the other.
    profile = local_means(np.concatenate([bend, np.sqrt(np.abs(teeth))]), along, _SLICES)
    differences = (profile - profile[..., ::-1])[..., : len(_SLICES) // 2]

    # A tooth leans along the outline, which runs towards one end on this side and the other on that.
    tangents = np.roll(rings, -_TANGENT_STEP, axis=1) - np.roll(rings, _TANGENT_STEP, axis=1)
    tooth = squashed(teeth)
    tilt = squashed(lean[_TEETH])
    leaning = np.concatenate([tilt * tilt**2, tilt * tooth, tilt * tooth**2]) * np.cos(np.angle(tangents))
    profile = local_means(leaning, along, _WIDE_SLICES)
    slants = (profile + profile[..., ::-1])[..., : len(_WIDE_SLICES) // 2 + 1]
    return np.concatenate([differences.ravel(), slants.ravel()])


def judge(contrasts: np.ndarray) -> Verdict:
    """From the contrasts (N, F) of shapes of which most face the same way."""
    vectors = _unit(contrasts / (np.sqrt((contrasts**2).mean(axis=0)) + _NO_CONTRAST))
    backwards = np.linalg.svd(vectors, full_matrices=False)[0][:, 0] < 0
    if backwards.mean() > 0.5:
        backwards = ~backwards
    vectors[backwards] *= -1
    others = _unit(vectors.sum(axis=0) - vectors)
    agreement = (vectors * others).sum(axis=1)
    if np.median(agreement) < _CONSISTENT:
        nobody = np.zeros(len(vectors), bool)
        return Verdict(backwards=nobody, sure=nobody)
    return Verdict(backwards, sure=agreement > _SURE)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + _NO_CONTRAST)
