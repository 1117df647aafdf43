"""Keeps the same edges from being reported twice: as two classes, or as an object and a portion of it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from msrf_imaging.detections.results import OVERLAP, Detection
from msrf_imaging.geometry import iou, length_of

_SHARED = 0.5  # of a detection's contours: with more on a better one's, it is that object under another name
_OWN = 0.4  # of its outline on other edges makes it an object anyway: a window's corner pane has a half
_SAME_EDGE = 0.01  # in diagonals: how far apart an edge may be found at two resolutions


def on_own_edges(detections: Sequence[Detection]) -> list[Detection]:
    """Of one drawing's detections, best first, those that are not made of a better one's edges."""
    boxes = np.reshape([each.box for each in detections], (-1, 4))
    overlapping = iou(boxes, boxes[:, None]) > 0
    kept: list[int] = []
    for at, found in enumerate(detections):
        rivals = [detections[better] for better in kept if overlapping[at, better]]
        if not any(_is_portion(found, rival) for rival in rivals):
            kept.append(at)
    return [detections[at] for at in kept]


def _is_portion(found: Detection, rival: Detection) -> bool:
    shared = _shared(found, rival)
    return shared > _SHARED and (1 - shared) * _length(found.contours) < _OWN * _length(found.strokes)


def _length(lines: Sequence[np.ndarray]) -> float:
    return sum(length_of(line @ [1, 1j]) for line in lines)


class Claims:
    """The detections that have been accepted so far, by class."""

    def __init__(self) -> None:
        self._accepted: dict[str, list[Detection]] = defaultdict(list)
        self._boxes: dict[str, np.ndarray] = defaultdict(lambda: np.empty((0, 4)))

    def add(self, found: Detection, label: str) -> None:
        self._accepted[label].append(found)
        self._boxes[label] = np.vstack([self._boxes[label], found.box])

    def allow(self, found: Detection, label: str) -> bool:
        """Whether no other class has an overlapping box that is made of the same edges."""
        for other in self._accepted.keys() - {label}:
            for index in np.flatnonzero(iou(np.array(found.box), self._boxes[other]) > OVERLAP):
                if _shared(found, self._accepted[other][index]) > _SHARED:
                    return False
        return True


def _shared(found: Detection, rival: Detection) -> float:
    from scipy.spatial import KDTree

    x0, y0, x1, y1 = found.box
    reach = 1 + _SAME_EDGE * np.hypot(x1 - x0, y1 - y0)
    gaps, _ = KDTree(np.vstack(rival.contours)).query(np.vstack(found.contours), distance_upper_bound=reach)
    return float(np.isfinite(gaps).mean())
