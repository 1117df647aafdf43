"""An outline as matching sees it: evenly spaced points, each with a description of the shape around it.

Two words are this file's own. An outline is *rounded* by squeezing it along its long axis, which undoes part
of its elongation. A point's *bearings* say where the rest of the outline lies, as seen from its tangent.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from msrf_curve.triangle import shape_of
from msrf_imaging.geometry import resample
from msrf_imaging.reading.outlines import Outline

_REACHES = 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 0.4  # of the triangles around a point, in outlines
_STRETCHES = 16  # of the outline, whose place is seen from each point
_ROUNDING = 0.4  # how much of a shape's elongation is undone, as a power
_LEAST_AREA = 1e-6  # of an outline of radius 1; a thinner one has no axes to speak of
_MOST_ELONGATION = 0.999
_TANGENT_REACH = 1 / 64  # in outlines

# The weights of the features. An open curve has no bearings, so its triangles count double.
_CLOSED_TRIANGLES = 0.7
_OPEN_TRIANGLES = 1.4
_HEIGHTS = 1.0
_ADVANCES = 0.5
_SPREADS = 1.5  # bearings are measured in this many times their root mean square


class View(NamedTuple):
    """K points of an outline. With leading axes, of several."""

    points: np.ndarray  # (K,) complex, in the outline's own coordinates
    rounded: np.ndarray  # (K,) the same, with part of the elongation undone
    features: np.ndarray  # (K, F) float32


def stack(views: Sequence[View]) -> View:
    return View(*map(np.stack, zip(*views)))


def view_of(outline: Outline, count: int, mirrored: bool = False, backwards: bool = False) -> View:
    own, points, rounded = _spaced(outline, count, mirrored, backwards)
    features = _triangles(points, outline.closed)
    if outline.closed:
        features += _bearings(rounded, points)
    return View(own, points, np.concatenate(features, axis=1, dtype=np.float32))


def points_of(outline: Outline, count: int) -> np.ndarray:
    """The `points` of its view alone."""
    return _spaced(outline, count, False, False)[0]


def _spaced(outline: Outline, count: int, mirrored: bool, backwards: bool) -> tuple[np.ndarray, ...]:
    """Points that are evenly spaced once it is rounded: on it, and on its rounded line. And that line."""
    closed = outline.closed
    line = outline.line
    is_reversed = mirrored if closed else backwards  # so that a closed one stays clockwise
    if is_reversed:
        line = line[::-1]
    rounded = line - line.mean()
    if mirrored:
        rounded = rounded.conj()
    rounded = rounded / np.abs(rounded).max()
    if closed:
        rounded = _rounded(rounded)

    along = np.append(0, np.cumsum(np.abs(np.diff(rounded))))
    places = np.linspace(0, along[-1], count, endpoint=not closed)
    return np.interp(places, along, line), np.interp(places, along, rounded), rounded


def _rounded(line: np.ndarray) -> np.ndarray:
    """Squeezed along the long axis of its area, so that proportions count for less than parts do."""
    areas = _areas(line)
    if areas.sum() < _LEAST_AREA:
        return line
    centroid = (areas * (line[:-1] + line[1:])).sum() / (3 * areas.sum())
    line = line - centroid

    # The integral of z^2 over the area points to twice the long axis' angle, and is that of |z|^2 on a line.
    areas = _areas(line)
    a, b = line[:-1], line[1:]
    squares = (areas * (a * a + a * b + b * b)).sum()
    norms = (areas * (a * a.conj() + a * b.conj() + b * b.conj()).real).sum()
    tilt = squares / norms
    elongation = min(abs(tilt), _MOST_ELONGATION)
    level = line * np.exp(-0.5j * np.angle(tilt))
    squeeze = ((1 - elongation) / (1 + elongation)) ** (_ROUNDING / 2)
    return level.real * squeeze + 1j * level.imag


def _areas(line: np.ndarray) -> np.ndarray:
    """Twice the signed area between each step and the origin."""
    return (line[:-1].conj() * line[1:]).imag


def _triangles(points: np.ndarray, closed: bool) -> list[np.ndarray]:
    """For each reach, the shapes (K, 3) of the triangles that have the point in the middle."""
    index = np.arange(len(points))
    mode: Literal["wrap", "clip"] = "wrap" if closed else "clip"
    weight = (_CLOSED_TRIANGLES if closed else _OPEN_TRIANGLES) / np.sqrt(len(_REACHES))
    shapes = []
    for reach in _REACHES:
        step = max(1, round(reach * len(points)))
        before = points.take(index - step, mode=mode)
        after = points.take(index + step, mode=mode)
        shapes.append(weight * shape_of(before, points, after))
    return shapes


def _bearings(line: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
    """How far above, and how far along, each point's tangent each stretch lies: two arrays (K, stretches).

    After the height functions of Wang, Bai, You, Liu and Latecki (2012).
    """
    count = len(points)
    step = max(1, round(_TANGENT_REACH * count))
    tangents = np.roll(points, -step) - np.roll(points, step)
    to_frame = tangents.conj() / (np.abs(tangents) + 1e-9)

    # A stretch is `count` fine steps, so its centre is a difference of running sums, twice round the outline.
    fine = resample(line, count * _STRETCHES + 1)
    sums = np.append(0, np.cumsum(np.tile(fine[:-1] + fine[1:], 2))) / (2 * count)
    ends = np.arange(count)[:, None] * _STRETCHES + np.arange(_STRETCHES + 1) * count
    centres = np.diff(sums[ends])
    seen = (centres - points[:, None]) * to_frame[:, None]
    return [_HEIGHTS * _normalised(seen.imag), _ADVANCES * _normalised(seen.real)]


def _normalised(bearings: np.ndarray) -> np.ndarray:
    spread = np.sqrt(_STRETCHES * (bearings**2).mean(axis=0))
    return bearings / (_SPREADS * spread + 1e-6)
