"""Bends posed outlines onto the edges.

An outline moves by a sum of the template's modes, fitted by regularised least squares: first to the
edges that the field chose, then again and again to the nearest edges, within a shrinking reach, where the
chosen chains keep an advantage. An edge fixes a point across its direction, and hardly along it.
"""

from typing import NamedTuple

import numpy as np

from msrf_graph.kernels import exp, in_parallel, inline, kernel, loop
from msrf_imaging.detections.poses import Poses
from msrf_imaging.detections.scene import CELL, Level
from msrf_imaging.detections.template import Template

_REACHES = (0.03, 0.025, 0.02, 0.015, 0.012)  # in diagonals
_SLIDE = 0.03  # the weight of a miss along an edge, beside one across it
_ANGLE = 0.35  # radians
_LOOKS = 3  # within a reach, a chain is looked at so many times
_DEFECTION = 1.0  # the cost of leaving the chain that the field chose
_ALONG, _FAINT = 2, 3  # the costs of an edge a whole reach along the outline, and of one with no saliency
_WORST = 6.0  # an edge that costs more is no match
_SEARCHED = 2.2  # reaches: hardly any further edge could cost under _WORST
_TRUST = 0.4  # a match weighs exp(-_TRUST * cost) in the fit
_PIXEL = 0.7  # added to a reach, for the pixel grid
_NOISE = 0.35  # the deviation of a match, in reaches
_ANCHOR_NOISE, _ANCHOR_SLIDE = 0.015, 0.2  # the field's anchors also say where along the edge a point lies
_INDEPENDENT = 40  # an outline's matches are trusted as much as so many independent points
_REPEAT = 0.7  # in steps of the outline: two matches this near on a chain share a stretch
_POSES_A_TASK = 8


class Choice(NamedTuple):
    """What a detector's field chose, for P poses of M points."""

    anchors: np.ndarray  # (P, M) the chain point that each template point is drawn to, or -1
    energies: np.ndarray  # (P,) in nats, beside choosing no edge at all


class Fits(NamedTuple):
    """For P poses of M points."""

    outlines: np.ndarray  # (P, M) complex
    matches: np.ndarray  # (P, M) the chain point that each lies on, or -1. No stretch of edge serves two
    energies: np.ndarray  # (P,) of the field's choice


def fit_outlines(template: Template, level: Level, poses: Poses, choice: Choice) -> Fits:
    """Each pose's outline, bent onto the edges that the field chose for it."""
    count = len(poses.sizes)
    fits = Fits(poses.outlines.copy(), choice.anchors.copy(), choice.energies)
    in_parallel(
        lambda first: _fit(template, level, poses.sizes, fits, first, min(first + _POSES_A_TASK, count)),
        range(0, count, _POSES_A_TASK),
    )
    return fits


@inline
def nearby(level: Level, centre: complex, reach: float) -> tuple[int, int, int, int]:
    """(first, last, stride, span), which address the cells around a centre.

    Their points are members[cells[row]:cells[row + span]], for each row in range(first, last, stride).
    """
    rows, columns = level.height // CELL + 1, level.width // CELL + 1
    left = min(max(int((centre.real - reach) / CELL), 0), columns)
    right = min(max(int((centre.real + reach) / CELL) + 1, 0), columns)
    top, bottom = max(int((centre.imag - reach) / CELL), 0), min(int((centre.imag + reach) / CELL) + 1, rows)
    return top * columns + left, bottom * columns + left, columns, right - left


@inline
def direction(template: Template, outline: np.ndarray, i: int) -> complex:
    chord = outline[template.after[i]] - outline[template.before[i]]
    return chord * (1 / (np.sqrt(chord.real**2 + chord.imag**2) + 1e-12))


@loop
def _match(
    template: Template,
    level: Level,
    outline: np.ndarray,
    anchors: np.ndarray,
    reach: float,
    matches: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Each point's best edge by distance, direction, saliency and the field's choice, and how good it is."""
    points, tangents, owners = level.chains.points, level.chains.tangents, level.chains.owners
    skip = max(1, int(reach / _LOOKS))
    for i in range(len(outline)):
        back = direction(template, outline, i).conjugate()
        least = _WORST
        matches[i] = -1
        first, last, stride, span = nearby(level, outline[i], _SEARCHED * reach)
        for row in range(first, last, stride):
            for at in range(level.cells[row], level.cells[row + span], skip):
                j = level.members[at]
                miss = (points[j] - outline[i]) * back
                askew = (tangents[j] * back).imag / _ANGLE
                cost = (miss.imag**2 + _ALONG * miss.real**2) / reach**2 + askew**2
                cost += _FAINT * (1 - level.saliency[j])
                if anchors[i] >= 0 and owners[j] != owners[anchors[i]]:
                    cost += _DEFECTION
                if cost < least:
                    least, matches[i] = cost, j
        weights[i] = exp(-_TRUST * least)


@loop
def _solve(
    template: Template,
    level: Level,
    base: np.ndarray,
    size: float,
    matches: np.ndarray,
    weights: np.ndarray,
    noise: float,
    slide: float,
    system: np.ndarray,
    modes: np.ndarray,
) -> None:
    """The modes' coefficients. `system` (2B, 2B + 1) is scratch for the normal equations."""
    basis, count = template.basis, len(modes)
    system[:] = 0
    for i in range(len(base)):
        if matches[i] < 0:
            continue
        tangent = level.chains.tangents[matches[i]]
        goal = (level.chains.points[matches[i]] - base[i]) * (1 / size)
        weight = weights[i] * _INDEPENDENT / len(base) / noise**2
        free = 1 - slide
        xx = weight * (1 - free * tangent.real**2)
        xy = -weight * free * tangent.real * tangent.imag
        yy = weight * (1 - free * tangent.imag**2)
        row = basis[i]
        for a in range(count):
            upper, mixed, lower = system[a], system[a, count:], system[count + a, count:]
            for b in range(count):
                upper[b] += xx * row[a] * row[b]
                mixed[b] += xy * row[a] * row[b]
                lower[b] += yy * row[a] * row[b]
            mixed[count] += row[a] * (xx * goal.real + xy * goal.imag)
            lower[count] += row[a] * (xy * goal.real + yy * goal.imag)
    for a in range(2 * count):  # the prior: each coefficient has deviation 1
        system[a, a] += 1
    for a in range(2 * count):  # Gaussian elimination, on the upper triangle of a symmetric matrix
        for b in range(a + 1, 2 * count):
            ratio = system[a, b] / system[a, a]
            pivot, target = system[a, b:], system[b, b:]
            for c in range(len(target)):
                target[c] -= ratio * pivot[c]
    for a in range(2 * count - 1, -1, -1):
        for b in range(a + 1, 2 * count):
            system[a, -1] -= system[a, b] * system[b, -1]
        system[a, -1] /= system[a, a]
    for a in range(count):
        modes[a] = complex(system[a, -1], system[count + a, -1])


@loop
def _drop_repeats(template: Template, size: float, matches: np.ndarray, weights: np.ndarray) -> None:
    """Let each stretch of edge explain one point only."""
    spacing = abs(template.points[1] - template.points[0]) * size
    for i in range(len(matches)):
        for j in range(i - 2):
            if (
                min(matches[i], matches[j]) >= 0
                and abs(matches[i] - matches[j]) < _REPEAT * spacing
                and template.after[i] != j
            ):
                matches[i if weights[i] < weights[j] else j] = -1


@kernel
def _fit(template: Template, level: Level, sizes: np.ndarray, fits: Fits, first: int, last: int) -> None:
    count = template.basis.shape[1]
    system = np.empty((2 * count, 2 * count + 1))
    weights = np.empty(len(template.points))
    modes = np.empty(count, np.complex128)
    for pose in range(first, last):
        outline, matches, size = fits.outlines[pose], fits.matches[pose], sizes[pose]
        base = outline.copy()
        noise, slide = _ANCHOR_NOISE, _ANCHOR_SLIDE
        anchors = matches.copy()
        weights[:] = 1
        for reach in _REACHES:
            _solve(template, level, base, size, matches, weights, noise, slide, system, modes)
            for i in range(len(outline)):
                outline[i] = base[i]
                for mode in range(count):
                    outline[i] += size * template.basis[i, mode] * modes[mode]
            _match(template, level, outline, anchors, reach * size + _PIXEL, matches, weights)
            noise, slide = _NOISE * reach, _SLIDE
        _drop_repeats(template, size, matches, weights)
