"""The separate objects in an image, and the line around each."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

import msrf_graph as mg
from msrf_imaging.geometry import length_of, resample
from msrf_imaging.reading.sheets import figure_on_sheet

MAX_OBJECTS = 20_000
POINTS_A_PIXEL = 2  # along a traced outline
_SPARE_POINTS = 8  # so that the smallest outline is still a curve
_LEAST_ACROSS = 5  # pixels
_LARGEST = 1500  # pixels across which an object is traced; more is reduced
_SMOOTHING = 0.7  # pixels: takes off the staircase, and keeps a line one pixel wide
_PAD = 3  # pixels of ground that are put around an object


class Objects:
    """The connected parts of an image's figure, each known by its index."""

    def __init__(self, image: np.ndarray) -> None:
        figure = figure_on_sheet(image)
        if figure is None:
            raise mg.ModelError("the image is blank; it needs an object that stands out from the background")
        self._figure = figure
        self._labels, _ = ndimage.label(figure > 0, np.ones((3, 3)))
        self._boxes = ndimage.find_objects(self._labels)
        self._sides = np.array([[side.stop - side.start for side in box] for box in self._boxes])
        self._pixels = np.bincount(self._labels.ravel())[1:]
        # A closed line has few pixels of its own, so an object's size is that of its box as well.
        self.largest = int(np.argmax(self._pixels * self._sides.prod(axis=1)))
        if self._sides[self.largest].max() < _LEAST_ACROSS:
            raise mg.ModelError(
                f"the image holds only specks; it needs an object of {_LEAST_ACROSS} pixels across or more"
            )

    def sizes(self, least: float) -> dict[int, float]:
        """Index -> the area within its outline over the largest's, for those with at least that share.

        What lies within the outline of a heavier object is a detail of that one, and is left out.
        """
        boxed = self._sides.prod(axis=1)
        wide = self._sides.max(axis=1) >= _LEAST_ACROSS
        possible = np.flatnonzero(wide & (boxed >= least * self._pixels[self.largest]))
        if len(possible) == 1:
            return {self.largest: 1.0}
        if len(possible) > MAX_OBJECTS:
            raise mg.TooLarge(f"it holds {len(possible):,} objects, and the limit is {MAX_OBJECTS:,}")
        areas = {}
        is_detail = np.zeros(len(boxed), bool)
        for index in possible[np.argsort(-boxed[possible], kind="stable")].tolist():
            if is_detail[index] and index != self.largest:
                continue
            labels = np.pad(self._labels[self._boxes[index]], 1)
            own = labels == index + 1
            filled = ~_outside(own)
            areas[index] = filled.sum()
            enclosed = labels[filled & ~own & (labels > 0)] - 1
            is_detail[enclosed[self._pixels[enclosed] < self._pixels[index]]] = True
        shares = {index: float(area / areas[self.largest]) for index, area in areas.items()}
        return {index: share for index, share in shares.items() if share >= least}

    def in_reading_order(self, indices: Sequence[int]) -> list[int]:
        """Row by row, from the left. A row is the object that ends highest, and those level with it."""
        waiting = np.array(indices)
        tops, lefts = np.array([[side.start for side in box] for box in self._boxes]).T
        bottoms = tops + self._sides[:, 0]
        middles = (tops + bottoms) / 2
        centres = lefts + self._sides[:, 1] / 2
        ordered = []
        while len(waiting):
            first = waiting[bottoms[waiting].argmin()]
            level = (middles[waiting] < bottoms[first]) | (tops[waiting] < middles[first])
            row = waiting[level]
            ordered += row[np.lexsort([middles[row], centres[row]])].tolist()
            waiting = waiting[~level]
        return ordered

    def line(self, index: int) -> np.ndarray:
        """Its outer boundary, to a fraction of a pixel, as complex points."""
        from skimage.measure import block_reduce, find_contours

        box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in self._boxes[index])
        own = np.pad(self._labels[box] == index + 1, _PAD)
        levels = np.pad(self._figure[box].clip(-0.5, 0.5), _PAD, constant_values=-0.5)
        outside = _outside(own)
        levels[outside & (levels > 0)] = -0.5  # other objects become ground
        levels[~outside & ~own] = 0.5  # and holes are filled
        step = math.ceil(max(own.shape) / _LARGEST)
        if step > 1:
            levels = np.pad(block_reduce(levels, step, np.mean, -0.5), (0, 1), constant_values=-0.5)
            levels[0] = levels[:, 0] = -0.5
        contours = find_contours(levels, 0, fully_connected="high")
        if not contours:
            raise mg.ModelError("its object is too thin for its size to be traced")
        line = max((contour[:, 1] + 1j * contour[:, 0] for contour in contours), key=length_of)
        ring = resample(line, round(POINTS_A_PIXEL * length_of(line)) + _SPARE_POINTS)[:-1]
        ring = ndimage.gaussian_filter1d(ring, POINTS_A_PIXEL * _SMOOTHING, mode="wrap")
        origin = complex(box[1].start - _PAD, box[0].start - _PAD) + (step - 1) / 2 * (1 + 1j)
        return origin + step * ring


def _outside(own: np.ndarray) -> np.ndarray:
    """What is neither an object nor a hole in it. Its mask must have a margin."""
    return ndimage.label(~own)[0] == 1
