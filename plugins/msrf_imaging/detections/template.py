"""A shape to look for: evenly spaced points on its strokes, and the ways in which it may bend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import msrf_graph as mg
from msrf_imaging.geometry import box_of, length_of, resample

POINTS = 128
_SPARSEST = 25  # points to a diagonal, however long the drawing's lines are
_LONGEST = 40  # in diagonals: more line than this is a photograph's, not a drawing's
_TOUCHING = 0.04  # in diagonals: an end this near another stroke is not loose
_SHIFT, _STRETCH = 0.1, 0.12  # the deviations of the affine modes
_MODES, _BEND, _BEND_REACH = 13, 0.025, 0.22  # smooth bends: how many, how far, over what distance


class Template(NamedTuple):
    """Points are complex, centred on the shape's box and in units of its diagonal."""

    points: np.ndarray  # (M,)
    before: np.ndarray  # (M,) each point's neighbours on its stroke; itself at a loose end
    after: np.ndarray
    starts: np.ndarray  # of each stroke
    basis: np.ndarray  # (M, B) displacements, whose coefficients have deviation 1
    centre: complex  # in the drawing
    size: float

    @property
    def turns(self) -> np.ndarray:
        """The angle by which the stroke turns around each point."""
        ahead = self.points[self.after[self.after]] - self.points
        behind = self.points - self.points[self.before[self.before]]
        return np.abs(np.angle(ahead * behind.conj() + 1e-12))

    @property
    def loose(self) -> np.ndarray:
        """The ends of strokes that touch no other stroke."""
        index = np.arange(len(self.points))
        ends = index[(self.before == index) | (self.after == index)]
        stroke = np.searchsorted(self.starts, index, "right")
        near = np.abs(self.points[ends, None] - self.points) < _TOUCHING
        touching = near & (stroke[ends, None] != stroke)
        return ends[~touching.any(axis=1)]

    def headings(self, outlines: np.ndarray) -> np.ndarray:
        """The unit direction of the stroke at each point of outlines (..., M)."""
        return unit(outlines[..., self.after] - outlines[..., self.before])

    def in_drawing(self) -> np.ndarray:
        return self.centre + self.size * self.points


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.abs(vectors), 1e-12)


def make_template(strokes: Sequence[np.ndarray]) -> Template:
    """From lines of complex points. One that ends at its first point is closed."""
    strokes = [stroke for stroke in strokes if length_of(stroke) > 0]
    if not strokes:
        raise mg.ModelError("the shape has no stroke of any length")
    x0, y0, x1, y1 = box_of(np.concatenate(strokes))
    centre = complex(x0 + x1, y0 + y1) / 2
    size = float(np.hypot(x1 - x0, y1 - y0))
    length = sum(map(length_of, strokes))
    if length > _LONGEST * size:
        raise mg.TooLarge(
            f"the drawing's lines are over {_LONGEST} times its size in all; "
            "give an outline, not a photograph"
        )
    spacing = min(length / POINTS, size / _SPARSEST)
    lines, before, after, starts = [], [], [], [0]
    for stroke in strokes:
        count = max(round(length_of(stroke) / spacing), 4)
        index = starts[-1] + np.arange(count)
        if stroke[0] == stroke[-1]:
            lines.append(resample(stroke, count + 1)[:-1])
            before.append(np.roll(index, 1))
            after.append(np.roll(index, -1))
        else:
            lines.append(resample(stroke, count))
            before.append(np.maximum(index - 1, index[0]))
            after.append(np.minimum(index + 1, index[-1]))
        starts.append(starts[-1] + count)
    points = (np.concatenate(lines) - centre) / size
    return Template(
        points, np.concatenate(before), np.concatenate(after), np.array(starts), _modes(points), centre, size
    )


def _modes(points: np.ndarray) -> np.ndarray:
    """The three affine modes, and then the leading modes of a Gaussian process."""
    values, vectors = np.linalg.eigh(np.exp(-0.5 * np.abs((points[:, None] - points) / _BEND_REACH) ** 2))
    bends = _BEND * vectors[:, -_MODES:] * np.sqrt(np.maximum(values[-_MODES:], 0))
    shift = np.full(len(points), _SHIFT)
    return np.column_stack([shift, _STRETCH * points.real, _STRETCH * points.imag, bends])
