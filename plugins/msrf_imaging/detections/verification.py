"""Judges fitted outlines as wholes: a score, and a box.

A weighted sum of an outline's measurements ranks it. Most poses of a region are accidents, so their median
sum says what this drawing reaches by accident among these edges:

    z = sum - _USUAL * clip(median sum, floor, ceiling) + bias

It is scaled so that a search of an ordinary photograph makes ACCIDENTS * trials * exp(-z) false detections
that are as good. The score is 1 / (1 + that number / ACCIDENTS), whatever the drawing.

The field's answer is exp(-energy) times as probable as choosing no edge at all, so the score is also
multiplied by 1 - exp(energy). That is 1 for any real match, and 0 for an answer no better than nothing.
"""

from collections.abc import Mapping

import numpy as np

from msrf_imaging.detections.measurements import measure
from msrf_imaging.detections.poses import Poses
from msrf_imaging.detections.scene import Level
from msrf_imaging.detections.template import Template, unit
from msrf_imaging.detections.warping import Fits
from msrf_imaging.geometry import box_of

ACCIDENTS = 0.035  # false detections an image that score 0.5 or more
_USUAL = 0.4  # under 1, since some of the poses lie partly on the object
_CONTINUED = 0.25  # in diagonals: how far a loose end is followed
_STRAIGHT_ON = 0.6  # the least cosine between a loose end and the chain that continues it


def scores_of(
    template: Template, level: Level, poses: Poses, fits: Fits, weights: Mapping[str, float]
) -> np.ndarray:
    """From 0 to 1, for each pose. A detector has weights of its own, as its field has its own energy."""
    measured = measure(template, level, poses, fits)
    weighed = [weights[name] * values for name, values in measured.items() if name in weights]
    sums = np.sum(weighed, axis=0)
    odds = above_chance(sums, poses.regions, weights["floor"], weights["ceiling"])
    odds += weights["bias"] - np.log(poses.trials)
    above_nothing = 1 - np.exp(np.minimum(fits.energies, 0))
    return above_nothing * np.exp(-np.logaddexp(0, -odds))


def above_chance(sums: np.ndarray, regions: np.ndarray, floor: float, ceiling: float) -> np.ndarray:
    """The sums (P,), less a share of their region's median.

    The floor keeps a poor match from shining in an empty image. A median above the ceiling is no accident:
    the region is full of the object.
    """
    by_region = np.split(sums, np.flatnonzero(np.diff(regions)) + 1)
    return np.concatenate([own - _USUAL * np.clip(np.median(own), floor, ceiling) for own in by_region])


def boxes_of(template: Template, level: Level, poses: Poses, fits: Fits) -> np.ndarray:
    """The outlines' boxes (P, 4) in the image.

    A loose end says that the object goes on, as a leg does that was not drawn in full. So the box also
    holds the chain under that end, for as long as it keeps its heading.
    """
    points = [fits.outlines]
    for outward, inward in ((template.before, template.after), (template.after, template.before)):
        for end in template.loose[outward[template.loose] == template.loose]:
            last = [end, inward[end], inward[inward[end]], inward[inward[inward[end]]]]
            points.append(_continuation(level, poses, fits, last))
    return box_of(level.to_image(np.concatenate(points, axis=1)))


def _continuation(level: Level, poses: Poses, fits: Fits, last: list[int]) -> np.ndarray:
    """Points (P, 16) of the chain beyond a loose end. `last` are the stroke's last points, the end first."""
    chains = level.chains
    end = fits.outlines[:, last[:1]]
    back = unit(end - fits.outlines[:, last[-1:]]).conj()
    matches = fits.matches[:, last]
    start = np.take_along_axis(matches, (matches >= 0).argmax(axis=1)[:, None], axis=1)  # nearest the end
    way = np.sign((chains.tangents[start] * back).real).astype(int)
    steps = (np.linspace(0, _CONTINUED, 16) * poses.sizes[:, None]).astype(int)
    ahead = (start + way * steps).clip(0, len(chains.points) - 1)
    same_chain = (start >= 0) & (chains.owners[ahead] == chains.owners[start])
    same_heading = (way * chains.tangents[ahead] * back).real > _STRAIGHT_ON
    onward = np.logical_and.accumulate(same_chain & same_heading, axis=1)
    return np.where(onward, chains.points[ahead], end)
