"""Finds the sheet that objects lie on, so that neither it nor what surrounds it is taken for one of them.

A sheet is a large region of one tone, whose convex hull is bounded by up to four straight sides, nearly at
right angles, and elsewhere by the picture's border. Around it may be a table, a scanner's lid or a drawn
box. It must hold an object: a rectangle that is empty, or only has holes, is a shape in its own right.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from msrf_imaging.geometry import resample, to_xy
from msrf_imaging.reading.figure import figure_of, main_colour

_THUMBNAIL = 200  # pixels across the reduced picture, in which sheets are looked for
_LEAST_SIDE = 24  # pixels: in less, anything looks straight
_LEAST_SHEET = 0.08  # of the picture
_SAMPLES = 200  # along a hull
_STRAIGHT = 0.02  # how far a side may bow, over the root of the area
_ON_SIDES = 0.8  # of a hull: the rest may be round corners, or an object that hangs over the edge
_SKEW = np.radians(20)  # by which perspective may turn a side
_SHARP = 0.95  # of a sheet's edge, where the tone must jump as it does not in shading
_SEEN = 0.15  # of a sheet's edge: if the figure has less of it, the figure is not misled
_MARGIN = 2  # pixels of the thumbnail, inside the edge, that may be blurred or shaded
_FRINGE = 10  # likewise: what comes in from the edge, and no further than this, is a shadow or the table
_OTHER_SPLIT = 0.01  # of the picture: a mask that differs less from the figure is not worth trying

_SAME_TONE = 0.05  # of white
_LEAST_OBJECT = 0.001  # of the sheet
_LEAST_CUTOUT = 0.005  # the same, where it could as well be a flaw in a silhouette or a drawing
_RECTANGLE = 0.95  # the share of its hull that lies on four sides, if a hole is a rectangle
_ELLIPSE = 0.01  # the share of its area by which an ellipse may miss a drilled hole


class _Found(NamedTuple):
    figure: np.ndarray
    is_cut: bool  # whether its largest object reaches the sheet's edge


def figure_on_sheet(image: np.ndarray) -> np.ndarray | None:
    """`figure_of` the sheet in the image if there is one, and otherwise of the whole."""
    grey = main_colour(image)
    whole = figure_of(grey)
    step = math.ceil(max(grey.shape) / _THUMBNAIL)
    if whole is None or min(grey.shape) < _LEAST_SIDE * step:
        return whole
    tones = _reduced(grey, step)
    cover = _reduced(whole > 0, step)
    masks = [_sheets_in(split, tones, cover) for split in _splits(tones, cover)]
    overhanging = []
    for mask in sorted(filter(np.any, masks), key=lambda mask: -tones[mask].mean()):  # paper is mostly light
        found = _on_sheet(image, mask, step)
        if found and found.is_cut:  # the edge may be a shadow's, so another sheet is better
            overhanging.append(found.figure)
        elif found:
            return found.figure
    return overhanging[0] if overhanging else whole


def _reduced(values: np.ndarray, step: int) -> np.ndarray:
    """The means of squares of pixels."""
    return np.asarray(Image.fromarray(values.astype(np.float32, copy=False)).reduce(step))


def _splits(tones: np.ndarray, cover: np.ndarray) -> Iterator[np.ndarray]:
    """Masks of which a sheet may be a connected part."""
    from skimage.filters import threshold_otsu

    yield cover == 0
    yield cover > 0
    # A table that has a grain, or takes up part of the border, can spoil the figure. Then tone must tell.
    light = tones > threshold_otsu(tones)
    disagreement = min((light != (cover > 0.5)).mean(), (light != (cover < 0.5)).mean())
    if light.any() and disagreement > _OTHER_SPLIT:
        yield light
        yield ~light
    if light.any() and np.ptp(tones[light]):
        yield tones > threshold_otsu(tones[light])


def _sheets_in(split: np.ndarray, tones: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """The hulls, as one mask, of those parts that are shaped like sheets and whose edges the figure has."""
    labels, _ = ndimage.label(split)
    areas = np.bincount(labels.ravel())
    canvas = Image.new("1", split.shape[::-1])
    for label in np.flatnonzero(areas[1:] >= _LEAST_SHEET * split.size) + 1:
        region = labels == label
        if region[[0, 0, -1, -1], [0, -1, 0, -1]].all():
            continue
        hull = _hull(region)
        edge = _straight_edge(hull, region)
        if not len(edge):
            continue
        is_sharp = (np.ptp(_around(tones, edge), axis=1) > _SAME_TONE).mean() >= _SHARP
        is_seen = (np.ptp(_around(cover, edge), axis=1) > 0).mean() >= _SEEN
        if is_sharp and is_seen:
            ImageDraw.Draw(canvas).polygon(to_xy(hull).ravel().tolist(), fill=1)
    return np.array(canvas)


def _hull(region: np.ndarray) -> np.ndarray:
    """The convex hull of a mask, as a closed line."""
    rows = np.flatnonzero(region.any(axis=1))
    firsts = region[rows].argmax(axis=1)
    lasts = region.shape[1] - 1 - region[rows, ::-1].argmax(axis=1)
    ends = np.concatenate([firsts + 1j * rows, lasts + 1j * rows])
    corners = ends[ConvexHull(to_xy(ends), qhull_options="QJ").vertices]  # QJ lets a straight line through
    return np.append(corners, corners[0])


def _around(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(n, 25): the values within two pixels of each point."""
    down, across = np.mgrid[-2:3, -2:3].reshape(2, -1)
    rows = (points.imag.round().astype(int)[:, None] + down).clip(0, len(values) - 1)
    columns = (points.real.round().astype(int)[:, None] + across).clip(0, values.shape[1] - 1)
    return values[rows, columns]


def _straight_edge(hull: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Points along the sides of a rectangle, which the mask's border may cut. No points if it is none."""
    height, width = region.shape
    points = resample(hull, _SAMPLES)
    from_border = np.min(
        [points.real, points.imag, width - 1 - points.real, height - 1 - points.imag], axis=0
    )
    points = points[from_border > 0.01]
    sides = np.diff(hull)
    directions = np.exp(1j * np.angle(sides))
    area = (hull[:-1].conj() * sides).imag.sum() / 2
    gaps = np.abs(((points - hull[:-1, None]) / directions[:, None]).imag)  # (sides, points)
    near = (gaps <= _STRAIGHT * np.sqrt(abs(area))) & _around(region, points).any(axis=1)

    on_sides = np.zeros(len(points), bool)
    longest = directions[near.sum(axis=1).argmax()]
    for quarter in (1, 1j, -1, -1j):
        facing = near[np.abs(np.angle(directions / (longest * quarter))) <= _SKEW]
        if len(facing):
            on_sides |= facing[facing.sum(axis=1).argmax()]
    return points[on_sides] if on_sides.sum() >= _ON_SIDES * len(points) else points[:0]


def _on_sheet(image: np.ndarray, sheet: np.ndarray, step: int) -> _Found | None:
    """What lies on a sheet. None if the largest thing there is a speck, a notch or a hole."""

    def inside(margin: int) -> np.ndarray:
        inner = ndimage.binary_erosion(sheet, iterations=margin, border_value=1)
        return inner.repeat(step, axis=0).repeat(step, axis=1)[: image.shape[0], : image.shape[1]]

    within = inside(_MARGIN)
    figure = figure_of(image, within) if 0 < within.mean() < 1 else None
    if figure is None:
        return None
    labels, count = ndimage.label(figure > 0, np.ones((3, 3)))
    areas = np.bincount(labels.ravel())
    is_cut = np.bincount(labels[~inside(_MARGIN + 1)], minlength=count + 1) > 0
    is_fringe = is_cut & (np.bincount(labels[inside(_FRINGE)], minlength=count + 1) == 0)
    is_fringe[0] = False
    figure[is_fringe[labels]] = -0.5
    areas[is_fringe] = 0
    areas[0] = 0  # the ground
    if not areas.any():
        return None

    largest = areas.argmax()
    box = ndimage.find_objects(labels)[largest - 1]
    own = labels[box] == largest
    filled = ndimage.binary_fill_holes(own)
    share = filled.sum() / within.sum()
    purest = own & (figure[box] >= np.median(figure[box][own]))  # since a narrow hole is blurred
    thinned = image[::step, ::step]
    table = np.median(thinned[~sheet], axis=0)

    def is_like_table(pixels: np.ndarray) -> bool:
        return bool(np.abs(np.median(pixels, axis=0) - table).max() <= _SAME_TONE)

    if is_like_table(image[box][purest]):  # it may be a hole, through which the table shows
        is_object = share >= _LEAST_CUTOUT and not is_cut[largest] and not _is_regular(filled)
    elif is_like_table(thinned[sheet]):  # the sheet is only a drawn box, and this may be a frame's inner line
        is_object = share >= _LEAST_CUTOUT and not _is_regular(filled)
    else:
        is_object = share >= _LEAST_OBJECT
    return _Found(figure, is_cut[largest]) if is_object else None


def _is_regular(filled: np.ndarray) -> bool:
    """Whether a mask is a rectangle or an ellipse, as the holes of frames, plates and washers are."""
    filled = np.pad(filled, 1)
    if len(_straight_edge(_hull(filled), filled)) >= _RECTANGLE * _SAMPLES:
        return True
    points = np.argwhere(filled)
    centred = points - points.mean(axis=0)
    radii = (centred @ np.linalg.pinv(np.cov(centred.T)) * centred).sum(axis=1)  # squared, and 4 at its edge
    pixel_error = 0.25 / np.sqrt(len(points))
    return (radii > 4).mean() < _ELLIPSE / 2 + pixel_error
