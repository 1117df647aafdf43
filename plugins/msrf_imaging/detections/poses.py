"""Where a shape might be: a search over position, size, aspect, tilt and mirroring.

At each size the edges are drawn into one map for each orientation, widened by a tolerance, with the
local mean taken off so that clutter earns nothing. A pose scores the mean of these maps under its points.
"""

import itertools
from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import in_parallel, kernel, loop
from msrf_imaging.detections.scene import LARGEST, OVERREACH, SMALLEST, Level
from msrf_imaging.detections.template import Template
from msrf_imaging.geometry import box_of, suppress

_BINS = 16  # of orientation
_CELLS = 36  # along the shape's diagonal
_PAD = _CELLS * 3 // 4  # cells around the maps, so that a pose may run out of the image
_TINY = 20  # pixels: the least diagonal, even in the smallest image

# The steps between the poses that are tried. Bending covers what lies between them.
_SIZE_STEP = 1.13
_ASPECTS = 1.19 ** np.arange(-3, 4)
_TILT = np.radians(13)
_ANGLES = 24  # with `rotate`

# An edge also supports points that are a little off its direction, or its place.
_TURN_REACH = 2.6  # bins, at which its support has fallen to 0
_ONE_CELL_AWAY = 0.72  # the share of its support that is left
_TWO_CELLS_AWAY = 0.25
_LONG_CHAIN = 30  # pixels: a shorter chain gives less support
_CLUTTER = 0.8 / 12**2  # of the sum of the 12 by 12 cells around a cell, this is taken off it

_SQUASHED = 0.2  # times log(aspect) ** 2, this is the share of its support that a pose loses
_TILTED = 0.04  # and this, if it is tilted
_SIZE_POWER = 0.2  # a larger pose is less likely to be an accident, and so ranks higher
_WEAKEST = 0.06  # the least support of a pose

_REGION = 470  # pixels across, about
_POSES = 100  # that are kept in a region
_MIRROR_POSES = 50  # more, with `mirror`
_ROTATE_POSES = 100
_MIRROR_TRIALS = 2.0
_ROTATE_TRIALS = 4.0  # far fewer than the angles, since neighbouring ones meet the same accidents
_SAME_POSE = 0.72  # the intersection over union at which one pose repeats another
_SHORTLIST = 15  # times as many poses as are kept are checked for repeats
_AT_A_TIME = 1024  # positions, whose sums stay in the cache


class Poses(NamedTuple):
    """P placings of a template of M points."""

    outlines: np.ndarray  # (P, M) the template's points in the level
    sizes: np.ndarray  # (P,) diagonals
    supports: np.ndarray  # (P,) the mean of the maps under its points
    regions: np.ndarray  # (P,) ascending
    trials: np.ndarray  # (P,) how many times as many accidents its search meets as an upright one


def _views(template: Template, mirror: bool, rotate: bool) -> tuple[np.ndarray, np.ndarray]:
    """The template's points in each view, and what each view's score is multiplied by."""
    flips = (1, -1) if mirror else (1,)
    angles = np.arange(_ANGLES) * 2 * np.pi / _ANGLES if rotate else np.array([0, -_TILT, _TILT])
    views, priors = [], []
    for flip, angle, aspect in itertools.product(flips, angles, _ASPECTS):
        points = flip * np.sqrt(aspect) * template.points.real + 1j * template.points.imag / np.sqrt(aspect)
        views.append(points / np.hypot(np.ptp(points.real), np.ptp(points.imag)) * np.exp(1j * angle))
        prior = 1 - _SQUASHED * np.log(aspect) ** 2
        if angle != 0 and not rotate:
            prior -= _TILTED
        priors.append(prior)
    return np.array(views), np.array(priors)


def _probes(template: Template, views: np.ndarray) -> np.ndarray:
    """The bin, row and column (views, 4 n, 3) of every other point, with the shape centred on cell (0, 0)."""
    sampled = np.arange(len(template.points) // 8 * 4) * 2
    cells = views[:, sampled] * _CELLS
    angles = np.angle(views[:, template.after] - views[:, template.before])[:, sampled]
    bins = np.round(angles / np.pi * _BINS) % _BINS
    rows, columns = np.round(cells.imag) + _PAD, np.round(cells.real) + _PAD
    return np.stack([bins, rows, columns], axis=-1).astype(np.int64)


def _sizes(level: Level) -> np.ndarray:
    """The diagonals to try. A coarser level begins where the finer one ends, and a small image lower."""
    diagonal = np.hypot(level.height, level.width)
    smallest = min(SMALLEST, max(diagonal / 4, _TINY)) if level.step == 1 else LARGEST / 2
    largest = min(OVERREACH * LARGEST, max(diagonal, _TINY + 1))
    return smallest * _SIZE_STEP ** np.arange(np.log(largest / smallest) / np.log(_SIZE_STEP))


def _regions(level: Level, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The number of the region in which each point lies."""
    rows, columns = (max(1, round(side / _REGION)) for side in (level.height, level.width))
    row = np.minimum(y * rows // level.height, rows - 1)
    column = np.minimum(x * columns // level.width, columns - 1)
    return (row * columns + column).astype(int)


def propose_poses(template: Template, level: Level, mirror: bool = False, rotate: bool = False) -> Poses:
    """The best poses of each region, so that a large image is searched as closely as a small one."""
    views, priors = _views(template, mirror, rotate)
    probes = _probes(template, views)
    chains = level.chains
    weights = level.saliency * np.minimum(np.diff(chains.starts) / _LONG_CHAIN, 1)[chains.owners] ** 0.5
    edge_bins = np.angle(chains.tangents) / np.pi * _BINS

    def search(size: float) -> np.ndarray:
        cell = size / _CELLS
        rows, columns = (int(side / cell) + 2 + 2 * _PAD for side in (level.height, level.width))
        maps = np.zeros((_BINS, rows, columns), np.float32)
        _draw(chains.points / cell, edge_bins, weights, max(1, int(cell / 2)), maps)
        peaks = _peaks(*_correlate(maps, probes, priors.astype(np.float32)))
        return np.column_stack([peaks * [size**_SIZE_POWER, cell, cell, 1], np.full(len(peaks), size)])

    scores, x, y, view, size = np.concatenate([np.empty((0, 5)), *in_parallel(search, _sizes(level))]).T
    view = view.astype(int)
    regions = _regions(level, x, y)

    most = _POSES
    trials = 1.0
    if mirror:
        most += _MIRROR_POSES
        trials *= _MIRROR_TRIALS
    if rotate:
        most += _ROTATE_POSES
        trials *= _ROTATE_TRIALS

    view_boxes = box_of(views)
    order = np.lexsort((-scores, regions))
    kept = []
    for members in np.split(order, np.flatnonzero(np.diff(regions[order])) + 1):
        best = members[: _SHORTLIST * most]
        boxes = view_boxes[view[best]] * size[best, None] + np.column_stack([x[best], y[best]] * 2)
        kept += best[suppress(boxes, scores[best], _SAME_POSE, most)].tolist()
    outlines = (x + 1j * y)[kept, None] + size[kept, None] * views[view[kept]]
    supports = scores[kept] / size[kept] ** _SIZE_POWER
    return Poses(outlines, size[kept], supports, regions[kept], np.full(len(kept), trials))


@kernel
def _draw(points: np.ndarray, bins: np.ndarray, weights: np.ndarray, stride: int, maps: np.ndarray) -> None:
    """Fill the zeroed, padded `maps` (bins, H, W) with the support for a point of each orientation."""
    for i in range(0, len(points), stride):
        y, x = round(points[i].imag) + _PAD, round(points[i].real) + _PAD
        for turn in range(round(bins[i]) - 2, round(bins[i]) + 3):
            value = weights[i] * (1 - ((turn - bins[i]) / _TURN_REACH) ** 2) ** 2
            maps[turn % _BINS, y, x] = max(maps[turn % _BINS, y, x], value)
    width = maps.shape[2]
    size = maps.shape[1] * width
    first = np.zeros(size, np.float32)
    second = np.zeros(size, np.float32)
    for turn in range(_BINS):  # rows run on into each other, which the padding makes harmless
        plane = maps[turn].reshape(size)
        _widen(plane, first, np.int64(1))
        _widen(first, plane, width)
        _sum_around(plane, first, second, np.int64(1))
        _sum_around(second, first, second, width)
        for i in range(size):
            plane[i] -= second[i] * np.float32(_CLUTTER)


@loop
def _widen(source: np.ndarray, target: np.ndarray, step: int) -> None:
    """Each cell takes the best of its neighbours along an axis, less for those further away."""
    a, b, c, d, e = source, source[step:], source[2 * step :], source[3 * step :], source[4 * step :]
    out = target[2 * step :]
    for i in range(len(e)):
        near = np.float32(_ONE_CELL_AWAY) * (b[i] if b[i] > d[i] else d[i])
        far = np.float32(_TWO_CELLS_AWAY) * (a[i] if a[i] > e[i] else e[i])
        near = near if near > far else far
        out[i] = c[i] if c[i] > near else near


@loop
def _sum_around(source: np.ndarray, scratch: np.ndarray, target: np.ndarray, step: int) -> None:
    """The sum of 12 cells along an axis, as 3 sums of 4."""
    a, b, c, d, out = source, source[step:], source[2 * step :], source[3 * step :], scratch[step:]
    for i in range(len(d)):
        out[i] = a[i] + b[i] + c[i] + d[i]
    a, b, c, out = scratch, scratch[4 * step :], scratch[8 * step :], target[4 * step :]
    for i in range(len(c)):
        out[i] = a[i] + b[i] + c[i]


@kernel
def _correlate(maps: np.ndarray, probes: np.ndarray, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best score at each position, and its view. `probes` is (views, 4 n, 3): bin, row, column."""
    height, width = maps.shape[1] - 2 * _PAD, maps.shape[2] - 2 * _PAD
    stride = maps.shape[2]
    best = np.zeros((height, stride), np.float32)
    which = np.zeros((height, stride), np.int32)
    places = np.empty(probes.shape[:2], np.int64)
    for view in range(len(probes)):
        for k in range(probes.shape[1]):
            turn, row, column = probes[view, k]
            places[view, k] = (turn * maps.shape[1] + row) * stride + column
    count = (height - 1) * stride + width
    sums = np.empty(_AT_A_TIME, np.float32)
    _accumulate(maps.ravel(), places, priors, count, sums, best.ravel(), which.ravel())
    return best[:, :width].copy(), which[:, :width].copy()


@loop
def _accumulate(
    flat: np.ndarray,
    places: np.ndarray,
    priors: np.ndarray,
    count: int,
    sums: np.ndarray,
    best: np.ndarray,
    which: np.ndarray,
) -> None:
    """For the first `count` positions, the best mean of `flat` under a view's `places` (views, 4 n)."""
    for start in range(0, count, len(sums)):
        n = min(len(sums), count - start)
        top = best[start:]
        winner = which[start:]
        for view, at in enumerate(places):
            for i in range(n):
                sums[i] = 0
            for k in range(0, len(at), 4):
                a, b = flat[start + at[k] :], flat[start + at[k + 1] :]
                c, d = flat[start + at[k + 2] :], flat[start + at[k + 3] :]
                for i in range(n):
                    sums[i] += (a[i] + b[i]) + (c[i] + d[i])
            scale = priors[view] / np.float32(len(at))
            for i in range(n):
                score = sums[i] * scale
                winner[i] = view if score > top[i] else winner[i]
                top[i] = score if score > top[i] else top[i]


@kernel
def _peaks(best: np.ndarray, which: np.ndarray) -> np.ndarray:
    """(score, x, y, view) of each local maximum."""
    height, width = best.shape
    peaks = np.empty(((height + 1) // 2 * ((width + 1) // 2), 4))
    count = 0
    for y in range(height):
        for x in range(width):
            score = best[y, x]
            if score < _WEAKEST:
                continue
            peak = True
            for v in range(max(y - 1, 0), min(y + 2, height)):
                for u in range(max(x - 1, 0), min(x + 2, width)):
                    is_earlier = v < y or (v == y and u < x)  # of equal scores, the first is the peak
                    if best[v, u] > score or (best[v, u] == score and is_earlier):
                        peak = False
            if peak:
                peaks[count, 0] = score
                peaks[count, 1] = x
                peaks[count, 2] = y
                peaks[count, 3] = which[y, x]
                count += 1
    return peaks[:count]
