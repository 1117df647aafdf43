"""An outline as matching sees it: evenly spaced points, each with a description of the shape around it."""

from typing import NamedTuple

import numpy as np

from msrf_curve.triangle import shape_of
from msrf_imaging.geometry import resample
from msrf_imaging.outlines import Outline

_REACHES = 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 0.4  # of the triangles around a point, in outlines
_STRETCHES = 16  # of the outline, whose place is seen from each point
_ROUNDING = 0.4  # how much of a shape's elongation is undone, as a power


class View(NamedTuple):
    """K points of an outline. With leading axes, of several."""

    points: np.ndarray  # (K,) complex, in the outline's own coordinates
    rounded: np.ndarray  # (K,) the same, with part of the elongation undone
    features: np.ndarray  # (K, F) float32


def view_of(outline: Outline, count: int, mirrored: bool = False, backwards: bool = False) -> View:
    line, closed = outline.line, outline.closed
    line = line[::-1] if (mirrored if closed else backwards) else line  # a closed one stays clockwise
    rounded = line - line.mean()
    rounded = (rounded.conj() if mirrored else rounded) / np.abs(rounded).max()
    rounded = _rounded(rounded) if closed else rounded
    along = np.append(0, np.cumsum(np.abs(np.diff(rounded))))
    places = np.linspace(0, along[-1], count + closed)[:count]
    z = np.interp(places, along, rounded)
    features = _triangles(z, closed) + (_bearings(rounded, z) if closed else [])
    return View(np.interp(places, along, line), z, np.concatenate(features, axis=1, dtype=np.float32))


def _rounded(line: np.ndarray) -> np.ndarray:
    """Squeezed along the long axis of its area, so that proportions count for less than parts do."""
    areas = (line[:-1].conj() * line[1:]).imag
    if areas.sum() < 1e-6:
        return line
    line = line - (areas * (line[:-1] + line[1:])).sum() / (3 * areas.sum())
    a, b = line[:-1], line[1:]
    areas = (a.conj() * b).imag
    tilt = (areas * (a * a + a * b + b * b)).sum() / (
        areas * (a * a.conj() + a * b.conj() + b * b.conj()).real
    ).sum()
    length = min(abs(tilt), 0.999)
    line = line * np.exp(-0.5j * np.angle(tilt))
    return line.real * ((1 - length) / (1 + length)) ** (_ROUNDING / 2) + 1j * line.imag


def _triangles(z: np.ndarray, closed: bool) -> list[np.ndarray]:
    """The shapes of the triangles that have the point in the middle."""
    index, mode = np.arange(len(z)), "wrap" if closed else "clip"
    steps = [max(1, round(reach * len(z))) for reach in _REACHES]
    shapes = [shape_of(z.take(index - step, mode=mode), z, z.take(index + step, mode=mode)) for step in steps]  # type: ignore[call-overload]
    return [(0.7 if closed else 1.4) / np.sqrt(len(shapes)) * shape for shape in shapes]


def _bearings(line: np.ndarray, z: np.ndarray) -> list[np.ndarray]:
    """How far above and along the point's tangent each stretch lies: after the height functions of Wang,
    Bai, You, Liu and Latecki (2012)."""
    count, step = len(z), max(1, round(len(z) / 64))
    tangents = np.roll(z, -step) - np.roll(z, step)
    fine = resample(line, count * _STRETCHES + 1)
    sums = np.append(0, np.cumsum(np.tile(fine[:-1] + fine[1:], 2))) / (2 * count)
    ends = np.arange(count)[:, None] * _STRETCHES + np.arange(_STRETCHES + 1) * count
    seen = (np.diff(sums[ends]) - z[:, None]) * (tangents.conj() / (np.abs(tangents) + 1e-9))[:, None]
    return [
        weight * values / (1.5 * np.sqrt(_STRETCHES * (values**2).mean(axis=0)) + 1e-6)
        for weight, values in ((1.0, seen.imag), (0.5, seen.real))
    ]
