"""Lines of complex points (x + iy), and boxes [x0, y0, x1, y1]."""

import numpy as np


def to_xy(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1)


def length_of(line: np.ndarray) -> float:
    return float(np.abs(np.diff(line)).sum())


def resample(line: np.ndarray, count: int) -> np.ndarray:
    """Points at equal steps along a line, from its first point to its last."""
    along = np.append(0, np.cumsum(np.abs(np.diff(line))))
    return np.interp(np.linspace(0, along[-1], count), along, line)


def box_of(points: np.ndarray) -> np.ndarray:
    """The boxes (..., 4) of points (..., n)."""
    return np.concatenate([to_xy(points).min(axis=-2), to_xy(points).max(axis=-2)], axis=-1)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2] - boxes[..., 0], 0) * np.maximum(boxes[..., 3] - boxes[..., 1], 0)


def _shared(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _areas(np.concatenate([np.maximum(a, b)[..., :2], np.minimum(a, b)[..., 2:]], axis=-1))


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union of boxes, which broadcast.

    Examples
    --------
    >>> float(iou(np.array([0, 0, 2, 2]), np.array([0, 0, 2, 1])))
    0.5
    """
    shared = _shared(a, b)
    return shared / np.maximum(_areas(a) + _areas(b) - shared, 1e-12)


def suppress(boxes: np.ndarray, scores: np.ndarray, overlap: float, most: int | None = None) -> list[int]:
    """The indices, best first, of the boxes whose `iou` with each better kept one is at most `overlap`."""
    waiting, kept = np.argsort(-scores, kind="stable"), list[int]()
    boxes = boxes + np.array([-1, -1, 1, 1])  # so that a straight line has an area
    while len(waiting) and len(kept) != most:
        kept.append(int(waiting[0]))
        waiting = waiting[1:][iou(boxes[waiting[0]], boxes[waiting[1:]]) <= overlap]
    return kept
