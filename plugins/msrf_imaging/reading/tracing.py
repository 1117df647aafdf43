"""From a drawing or a silhouette to strokes.

A line drawn with a pen gives its middle, and a filled shape gives its outline. The two are told apart by the
ink's *radii*: the distances to the paper from the points along its middle. A pen's are small and all alike.
"""

import math

import numpy as np
from scipy import ndimage

import msrf_graph as mg
from msrf_imaging.geometry import length_of
from msrf_imaging.reading.chains import link_edges
from msrf_imaging.reading.figure import figure_of
from msrf_imaging.reading.files import Source, named, read_contrast

_LARGEST = 600  # pixels across which ink is traced; more is reduced
_PAD = 2  # pixels of paper that are put around the ink
_SPECK = 0.03  # of the largest mark's extent

# Each limit is a number of pixels, which serves a small drawing, or a share of the ink's diagonal.
_WIDEST_PEN = (2.5, 0.07)  # its radius
_FINE_PEN = (3.5, 0.025)  # the radius up to which a drawing that encloses paper may vary as it likes
_FINEST_SHAPE = (2.5, 0.015)  # and the same for one that encloses none
_WIDEST_GAP = (5, 0.02)  # across which a line is followed
_SHORTEST_STROKE = (8, 0.06)

_PRESSURE = 2.2  # how many times wider a pen may be in its widest places than in its narrow ones
_UNEVEN = 0.11  # the mean share by which radii differ from their median, above which they are no pen's
_PIXEL_ERROR = 0.25  # what the grid of pixels adds to that difference
_ENCLOSED = 0.25  # paper, over ink: more than the eyes and slots of a silhouette come to
_SOLID = 0.7  # the share of its convex hull that ink may cover: a drawing is mostly paper


def trace_drawing(drawing: Source) -> list[np.ndarray]:
    """The strokes of a drawing, as complex points x + iy. A closed stroke ends at its first point.

    The ink may be dark or light: the paper is whichever covers most of the border. Lines of any width
    give their middle, and run on through junctions. A filled shape gives its outline and its holes.
    """
    image = read_contrast(drawing)
    with named(drawing):
        return _strokes(image)


def _strokes(image: np.ndarray) -> list[np.ndarray]:
    from skimage.measure import block_reduce
    from skimage.morphology import skeletonize

    figure = figure_of(image)
    if figure is None:
        raise mg.ModelError("the drawing is blank; it needs a line or a shape that stands out")
    ink = _without_specks(figure > 0)
    rows, columns = ndimage.find_objects(ink.view(np.uint8))[0]
    step = math.ceil(max(ink[rows, columns].shape) / _LARGEST)
    ink = np.pad(block_reduce(ink[rows, columns], step, np.max), _PAD)

    middle = skeletonize(ink)
    radii = ndimage.distance_transform_edt(ink)[middle]
    lines = _outlines(ink) if _is_filled(ink, radii) else _pen_lines(middle, float(np.median(radii)))
    lines = [line for line in lines if length_of(line) > _pixels(_SHORTEST_STROKE, ink)]
    if not lines:
        raise mg.ModelError("the drawing holds only specks; it needs a line or a shape of 10 pixels or more")
    origin = complex(columns.start, rows.start) + (step - 1) / 2 * (1 + 1j)
    return [origin + step * (line - _PAD * (1 + 1j)) for line in sorted(lines, key=length_of, reverse=True)]


def _pixels(limit: tuple[float, float], ink: np.ndarray) -> float:
    pixels, share = limit
    return max(pixels, share * np.hypot(*ink.shape))


def _is_filled(ink: np.ndarray, radii: np.ndarray) -> bool:
    """Whether the ink is a silhouette, and not the track of a pen."""
    from skimage.morphology import convex_hull_image

    narrow, usual, wide = np.percentile(radii, [25, 50, 95])
    if wide > _pixels(_WIDEST_PEN, ink) or wide > max(_pixels(_FINE_PEN, ink), _PRESSURE * narrow):
        return True
    if wide <= _pixels(_FINEST_SHAPE, ink) or _encloses_paper(ink):
        return False

    # Thick ink that encloses nothing may be a bone or a fork, so here a pen must keep closely to one width.
    is_uneven = np.abs(radii - usual).mean() > _UNEVEN * usual + _PIXEL_ERROR
    return bool(is_uneven or ink.sum() > _SOLID * convex_hull_image(ink).sum())


def _encloses_paper(ink: np.ndarray) -> bool:
    return bool((ndimage.binary_fill_holes(ink) & ~ink).sum() > _ENCLOSED * ink.sum())


def _outlines(ink: np.ndarray) -> list[np.ndarray]:
    from skimage.measure import find_contours

    smooth = ndimage.gaussian_filter(ink.astype(float), sigma=1.0, mode="constant")
    return [contour[:, 1] + 1j * contour[:, 0] for contour in find_contours(smooth, 0.5)]


def _pen_lines(middle: np.ndarray, radius: float) -> list[np.ndarray]:
    """The lines along a skeleton. A thick pen leaves wider gaps in it, and longer spurs at its corners."""
    gap = max(_pixels(_WIDEST_GAP, middle), 4 * radius)
    lines = link_edges(middle, gap=gap, shortest=3, spur=round(2 + 1.5 * radius)).lines()
    return [np.append(line, line[0]) if _is_loop(line) else line for line in lines]


def _is_loop(line: np.ndarray) -> bool:
    """Whether it goes round more than one pixel, and ends within two of its start."""
    return len(line) > 8 and abs(line[0] - line[-1]) < 2.5


def _without_specks(ink: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(ink, np.ones((3, 3)))
    extents = [max(side.stop - side.start for side in box) for box in ndimage.find_objects(labels)]
    is_kept = np.array([0, *extents]) > _SPECK * max(extents)  # label 0 is the paper
    return is_kept[labels]
