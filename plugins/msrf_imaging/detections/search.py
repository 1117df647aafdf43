"""The steps that every detector shares. A detector supplies the field that chooses edges for each pose."""

import itertools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from msrf_imaging.detections.measurements import follows
from msrf_imaging.detections.poses import Poses, propose_poses
from msrf_imaging.detections.results import Detection, best_apart, strokes_of
from msrf_imaging.detections.scene import Level
from msrf_imaging.detections.template import Template
from msrf_imaging.detections.verification import boxes_of, scores_of
from msrf_imaging.detections.warping import Choice, Fits, fit_outlines
from msrf_imaging.geometry import to_xy

MIN_SCORE = 0.3
_REGIONS_AT_ONCE = 12

Choose = Callable[[Level, Poses], Choice]
"""Solves a detector's field."""
Runs = Callable[[np.ndarray], list[tuple[int, list[int]]]]
"""From whether each template point is joined to the next: (part, template points) of each contour."""


def candidates(
    template: Template, level: Level, choose: Choose, mirror: bool, rotate: bool
) -> Iterator[tuple[Poses, Fits]]:
    """Propose poses, let the field choose their edges, and bend each outline onto them.

    All poses are solved together, except that a large image goes a few regions at a time, to bound memory.
    """
    proposed = propose_poses(template, level, mirror, rotate)
    batches = proposed.regions // _REGIONS_AT_ONCE
    for batch in np.unique(batches):
        poses = Poses(*(array[batches == batch] for array in proposed))
        yield poses, fit_outlines(template, level, poses, choose(level, poses))


def detections(
    template: Template,
    level: Level,
    poses: Poses,
    fits: Fits,
    weights: Mapping[str, float],
    runs_of: Runs,
) -> Iterator[Detection]:
    """The fitted outlines that repeat no better one and follow some edge, the best first."""
    scores = scores_of(template, level, poses, fits, weights)
    boxes = boxes_of(template, level, poses, fits)
    joined = follows(template, level, fits)
    drawing = to_xy(template.in_drawing())
    for pose in best_apart(boxes, scores):
        if not (runs := runs_of(joined[pose])):
            continue
        contours = []
        for _, indices in runs:
            first, last = fits.matches[pose, [indices[0], indices[-1]]]
            along = np.linspace(first, last, abs(last - first) + 1).round().astype(int)
            contours.append(to_xy(level.to_image(level.chains.points[along])))
        yield Detection(
            score=float(scores[pose]),
            box=tuple(boxes[pose].tolist()),
            contours=tuple(contours),
            parts=tuple(number for number, _ in runs),
            drawn=tuple(drawing[indices] for _, indices in runs),
            strokes=strokes_of(template, level.to_image(fits.outlines[pose])),
        )


def runs_along(indices: list[int], joined: np.ndarray) -> Iterator[list[int]]:
    """The stretches of consecutive template points that follow one chain."""
    start = 0
    for linked, steps in itertools.groupby(joined[indices[:-1]].tolist()):
        stop = start + len(list(steps))
        if linked:
            yield indices[start : stop + 1]
        start = stop
