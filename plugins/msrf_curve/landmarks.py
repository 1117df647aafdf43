"""Points that correspond on many outlines, from matching each of them to their mean.

    mean = the most ordinary of the shapes
    until the mean stays put:
        match the mean to each shape, which carries its points onto that shape
        move, scale and turn each shape's points to fit the mean's (Procrustes)
        mean = their average

A match sees lobes but not teeth, so it may lay a tip on a base. Finer details then check which way each shape
faces (`ends.py`). If they turn any round, the loop is run again with every shape held the right way up.

A *place* is a share of the way along an outline, as `views.py` spaces it.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from msrf_curve import ends
from msrf_curve.matching import candidates_for, match_views, templates_of, ways_of
from msrf_curve.views import View, points_of, stack, view_of
from msrf_graph import batches
from msrf_imaging.reading.outlines import Outline, read_outline

FINE = 1024  # steps along each outline, that are carried between the matched points
_MATCHED = 64  # points
_SLACK = 0.12
_SMOOTHING = 1.0  # of a match, in matched points
_MIRROR_PREMIUM = 1.4  # a shape that is nearly symmetric keeps its hand, or the mean would be made lopsided
_RIGIDITY = 1.0  # the weight of the Procrustes distance in choosing which way round a shape goes
_TURNING = 10.0  # the cost of turning an upright shape round, which is more than that of any match
_OVERRULED = 2.0  # details may turn a shape round if its match then costs less than this many times as much
_ROUND = 0.05  # a mean that is less elongated has no long axis to speak of
_SETTLED = 0.03  # of the spread: the standard error of a mean of 1,000
_UNSETTLED = 0.15  # and of a mean of 50: a last round that moves it more is reported
_NOISE = 0.001  # the Procrustes distance by which matching and resampling keep a mean astir
_MOST_ROUNDS = 10
_PROCRUSTES_ROUNDS = 10  # each gains a few digits
_SHAPES_A_TASK = 16
_WAVES = 12  # of the radius, by which a shape is judged ordinary


class Specimen(NamedTuple):
    """An outline, laid down in each of W ways."""

    views: View  # (W, K)
    lines: np.ndarray  # (W, FINE + 1) points at even places
    mirrored: list[bool]  # (W,)


class Correspondence(NamedTuple):
    lines: np.ndarray  # (N, FINE + 1): column j is one point of each shape, in its own pose but for mirroring
    mirrored: np.ndarray  # (N,)
    converged: bool
    sure: np.ndarray  # (N,): whose details confirm the way that they face


def correspond(outlines: Sequence[Outline], mirror: bool, upright: bool) -> Correspondence:
    """The outlines are all closed, or all open. If they are `upright`, none is turned round or over."""
    found = _settle(outlines, mirror and not upright, upright)
    if upright or not outlines[0].closed:
        return found
    return _with_ends_checked(found, outlines, mirror)


def _settle(outlines: Sequence[Outline], mirror: bool, upright: bool) -> Correspondence:
    """The loop at the top of this file."""
    closed = outlines[0].closed
    specimens = list(batches.spread(partial(_specimen, mirror=mirror), outlines))
    tasks = [specimens[first : first + _SHAPES_A_TASK] for first in range(0, len(specimens), _SHAPES_A_TASK)]
    mean = normalised(specimens[_most_ordinary(specimens)].lines[0])
    for _ in batches.progress(range(_MOST_ROUNDS), _MOST_ROUNDS, "Aligning"):
        outline = Outline(mean, closed)
        carried = [each for part in batches.spread(partial(_carry, outline, upright), tasks) for each in part]
        lines = np.array([line for line, _ in carried])
        before = mean
        aligned = fitted(lines, before)
        mean = normalised(aligned.mean(axis=0))
        moved = _moved(before, mean, aligned)
        if moved < _SETTLED:
            break
    mirrored = np.array([is_mirrored for _, is_mirrored in carried])
    return Correspondence(lines, mirrored, converged=moved < _UNSETTLED, sure=np.zeros(len(lines), bool))


def _with_ends_checked(found: Correspondence, outlines: Sequence[Outline], mirror: bool) -> Correspondence:
    """Turn round the shapes whose details face backwards, unless their match clearly forbids it."""
    mean = normalised(procrustes(found.lines).mean(axis=0))
    axis = long_axis(mean)
    if axis is None:
        return found
    mean = mean / axis

    # A shape's heading is where the mean's long axis points in its picture. Dividing by it lays it level.
    headings = turns_from(mean, found.lines)
    headings = np.where(found.mirrored, headings.conj(), headings)
    level = [outline.line / heading for outline, heading in zip(outlines, headings)]
    backwards, sure = ends.judge(np.array(list(batches.spread(ends.contrasts_of, level))))

    suspects = np.flatnonzero(backwards)
    as_matched = (level[index].conj() if found.mirrored[index] else level[index] for index in suspects)
    backwards[suspects] = list(batches.spread(partial(_may_turn_round, mean), as_matched))
    if not backwards.any():
        return found._replace(sure=sure)

    headings[backwards] *= -1
    upright = [Outline(outline.line / heading, True) for outline, heading in zip(outlines, headings)]
    found = _settle(upright, mirror, upright=True)
    headings = np.where(found.mirrored, headings.conj(), headings)
    return found._replace(lines=found.lines * headings[:, None], sure=sure)


def _may_turn_round(mean: np.ndarray, line: np.ndarray) -> bool:
    """Whether a closed line, which lies as the mean does, matches it nearly as well after half a turn."""
    both_ways = [_specimen(read_outline(each, True), mirror=False) for each in (line, -line)]
    (as_it_lies, turned), _, _ = _match(Outline(mean, True), True, both_ways)
    return bool(turned < _OVERRULED * as_it_lies)


def _moved(before: np.ndarray, mean: np.ndarray, aligned: np.ndarray) -> float:
    """How far the mean moved, over the shapes' spread. Points that slid along it did not move it."""
    directions = np.exp(1j * np.angle(np.gradient(mean)))
    moved = np.linalg.norm(((mean - before) / directions).imag)
    spread = np.linalg.norm(aligned - mean) / np.sqrt(len(aligned))
    return float(max(moved - _NOISE, 0) / (spread + _NOISE))


def normalised(points: np.ndarray) -> np.ndarray:
    """Complex points (..., n) with their centroid at 0, and a sum of squares of 1."""
    centred = points - points.mean(axis=-1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=-1, keepdims=True)


def fitted(points: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Complex points (..., n), normalised, and turned to lie as near as they can to the mean's (n,)."""
    points = normalised(points)
    return points * np.exp(1j * np.angle((points.conj() * mean).sum(axis=-1, keepdims=True)))


def procrustes(points: np.ndarray) -> np.ndarray:
    """Generalised Procrustes analysis: complex points (N, n), each `fitted` to the mean of them all."""
    aligned = normalised(points)
    mean = aligned[0]
    for _ in range(_PROCRUSTES_ROUNDS):
        aligned = fitted(aligned, mean)
        mean = aligned.mean(axis=0)
    return aligned


def turns_from(mean: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The rotations (N,), as complex numbers of length 1, that lay the mean (n,) on points (N, n)."""
    return np.exp(1j * np.angle(normalised(points) @ mean.conj()))


def long_axis(points: np.ndarray) -> complex | None:
    """Its direction, as a complex number of length 1. None if the points (n,) are too round to have one."""
    tilt = (normalised(points) ** 2).sum()  # it points to twice the long axis' angle
    return np.sqrt(tilt / abs(tilt)) if abs(tilt) > _ROUND else None


def _specimen(outline: Outline, mirror: bool) -> Specimen:
    ways = ways_of(outline.closed, mirror)
    laid = []
    for mirrored, backwards in ways:
        line = outline.line.conj() if mirrored else outline.line
        laid.append(read_outline(line[::-1] if backwards else line, outline.closed))
    count = candidates_for(_MATCHED, outline.closed)
    views = stack([view_of(each, count) for each in laid])
    return Specimen(views, np.array(list(map(_fine_line, laid))), [mirrored for mirrored, _ in ways])


def _fine_line(outline: Outline) -> np.ndarray:
    if not outline.closed:
        return points_of(outline, FINE + 1)
    ring = points_of(outline, FINE)
    return np.append(ring, ring[0])


def _most_ordinary(specimens: Sequence[Specimen]) -> int:
    """The shape nearest to the average, by measures that need no alignment. So the order does not matter."""
    radii = np.abs(normalised(np.array([each.lines[0, :-1] for each in specimens])))
    waves = np.abs(np.fft.rfft(radii)[:, :_WAVES])
    lengths = [np.abs(np.diff(normalised(each.lines[0]))).sum() for each in specimens]
    measures = np.column_stack([waves, lengths])
    # Two shapes are equally far from their average, so it is shaded a little towards the plainer.
    return int(np.linalg.norm(measures - 0.999 * measures.mean(axis=0), axis=1).argmin())


def _carry(mean: Outline, upright: bool, specimens: Sequence[Specimen]) -> list[tuple[np.ndarray, bool]]:
    """For each shape, where the mean's fine points fall on it, and whether it had to be mirrored."""
    closed = mean.closed
    costs, start_costs, states = _match(mean, upright, specimens)
    if closed:  # the hand is judged by the match alone, or a stalk that bends one way would be turned over
        costs -= start_costs
    matched = points_of(mean, candidates_for(_MATCHED, closed))[::2]
    costs = costs.reshape(len(specimens), -1)
    states = states.reshape(*costs.shape, _MATCHED)
    carried = []
    for specimen, own_costs, own_states in zip(specimens, costs, states):
        way = (own_costs * np.where(specimen.mirrored, _MIRROR_PREMIUM, 1)).argmin()
        line = specimen.lines[way]
        places = _places(own_states[way], line, matched, closed)
        carried.append((_at(places, line, closed), specimen.mirrored[way]))
    return carried


def _match(
    mean: Outline, upright: bool, specimens: Sequence[Specimen]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Match the mean to P views, which are each way of each specimen.

    It gives the costs (P,), the part of them that is from `_start_costs`, and the chosen candidates (P, n).
    """
    closed = mean.closed
    template = View(*(array[:1] for array in templates_of(mean, candidates_for(_MATCHED, closed), False)))
    targets = View(*map(np.concatenate, zip(*(each.views for each in specimens))))
    starts = _start_costs(template.points[0], targets.points, closed, upright)
    costs, states = match_views(stack([template] * len(starts)), targets, closed, _SLACK, starts)
    return costs[:, 0], starts[np.arange(len(starts)), states[:, 0, 0]], states[:, 0]


def _start_costs(mean: np.ndarray, targets: np.ndarray, closed: bool, upright: bool) -> np.ndarray:
    """(P, K): how ill the mean (n,) fits the targets (P, K) as a whole, when laid evenly from each point."""
    count = targets.shape[1]
    firsts = np.arange(count) if closed else np.zeros(count, int)
    laid = targets[:, (firsts[:, None] + 2 * np.arange(len(mean))) % count]  # (P, K, n)
    agreement = (normalised(laid) * normalised(mean).conj()).sum(axis=2)  # its angle is the turn
    costs = _RIGIDITY * np.sqrt(np.maximum(1 - np.abs(agreement) ** 2, 0))
    if upright:
        costs[agreement.real < 0] += _TURNING
    return costs


def _at(places: np.ndarray, line: np.ndarray, closed: bool) -> np.ndarray:
    return np.interp(places % 1 if closed else places, np.linspace(0, 1, len(line)), line)


def _places(states: np.ndarray, line: np.ndarray, mean: np.ndarray, closed: bool) -> np.ndarray:
    """The places (FINE + 1,) on a line, from the candidates (n,) that the mean's points (n,) chose."""
    count = candidates_for(_MATCHED, closed)
    gap = 1 / count if closed else 1 / (count - 1)
    places = gap * (states[0] + np.append(0, np.cumsum(np.diff(states) % count)))

    # A candidate stands for half a gap on either side. Within that, a point slides towards the mean's.
    points = _at(places, line, closed)
    size = np.linalg.norm(points - points.mean())
    wanted = points.mean() + size * fitted(mean, points)
    tangents = _at(places + gap / 2, line, closed) - _at(places - gap / 2, line, closed)
    slides = ((wanted - points) * tangents.conj()).real / np.maximum(np.abs(tangents), 1e-9 * size) ** 2
    places = _in_order(places + gap * slides.clip(-0.5, 0.5))

    even = np.linspace(0, 1, _MATCHED, endpoint=not closed)
    if closed:
        shifts = ndimage.gaussian_filter1d(places - even, _SMOOTHING, mode="wrap")
    else:
        shifts = ndimage.gaussian_filter1d(places - even, _SMOOTHING, mode="nearest")
        shifts[[0, -1]] = 0  # the ends correspond
    fine = np.linspace(0, 1, FINE + 1)
    return _in_order(fine + np.interp(fine, even, shifts, period=1 if closed else None))


def _in_order(places: np.ndarray) -> np.ndarray:
    """Where places step back, they are held level. Neither direction is favoured."""
    return (np.maximum.accumulate(places) + np.minimum.accumulate(places[::-1])[::-1]) / 2
