"""Contour grouping: find a drawn shape in an image, and the edges that form it."""

import itertools
from collections.abc import Iterator

import numpy as np

import msrf_graph as mg
from msrf_append import paper
from msrf_append.grouping_field import match_parts
from msrf_append.parts import Part, ShapeModel
from msrf_imaging.detections import Detection, best_apart, distinct
from msrf_imaging.files import Source
from msrf_imaging.geometry import to_xy
from msrf_imaging.poses import Poses, propose_poses
from msrf_imaging.scene import Level, Scene
from msrf_imaging.verification import boxes_of, follows, scores_of
from msrf_imaging.warping import Fits, fit_outlines

MIN_SCORES = {"default": 0.3, "paper": 0.5}
_REGIONS_AT_ONCE = 12


def group(
    shape: Source | ShapeModel,
    image: Source | Scene,
    *,
    edges: bool = False,
    method: str = "default",
    backend: str | mg.Backend | None = None,
    min_score: float | None = None,
    mirror: bool = False,
    rotate: bool = False,
    rng: int | np.random.Generator | None = 0,
) -> list[Detection]:
    """Every instance of a shape in an image, the best first.

    Parameters
    ----------
    shape : a drawing or a silhouette (a path or an array), or a `ShapeModel`
    image : a photograph (a path or an array), or a `Scene`
    edges : whether the image is a map of edge strength
    method : "default", or "paper" for the method of Latecki et al. as published, which finds far fewer
    backend : solves the field; "junction-tree" for the default method and "relaxation" for the paper's
    min_score : the least score reported. 0 keeps every candidate
    mirror, rotate : also look for the mirror image, and at every angle
    """
    if method not in MIN_SCORES:
        raise mg.ModelError(f"there is no method {method!r}; the methods are {', '.join(MIN_SCORES)}")
    least = MIN_SCORES[method] if min_score is None else min_score
    if not 0 <= least <= 1:
        raise mg.ModelError(f"scores run from 0 to 1, so min_score cannot be {least}")
    model = shape if isinstance(shape, ShapeModel) else ShapeModel.from_drawing(shape)
    levels, generator, found = Scene.of(image, edges).levels, np.random.default_rng(rng), list[Detection]()
    for level in levels:
        if method == "default":
            for fitted in candidates(model, level, mirror, rotate, backend, generator):
                found += _detections(model, level, *fitted, least)
            continue
        points = model.template.points
        for view, turn in itertools.product(
            (points, -points.conj())[: 1 + mirror], range(12 if rotate else 1)
        ):
            view, threshold = view * np.exp(1j * np.pi * turn / 6), max(least, MIN_SCORES[method])
            found += paper.instances(model, level, view, threshold, backend or "relaxation", generator)
    return distinct(
        [detection for detection in found if detection.score >= least], levels[0].width, levels[0].height
    )


def candidates(
    model: ShapeModel,
    level: Level,
    mirror: bool = False,
    rotate: bool = False,
    backend: str | mg.Backend | None = None,
    rng: np.random.Generator | None = None,
) -> Iterator[tuple[Poses, Fits]]:
    """Propose poses, let the field choose their edges, and bend each outline onto them.

    All poses are solved together, except that a large image goes a few regions at a time, to bound memory.
    """
    proposed = propose_poses(model.template, level, mirror, rotate)
    batches = proposed.regions // _REGIONS_AT_ONCE
    for batch in np.unique(batches):
        poses = Poses(*(array[batches == batch] for array in proposed))
        anchors = match_parts(model, level, poses, backend or "junction-tree", rng)
        yield poses, fit_outlines(model.template, level, poses, anchors)


def _detections(
    model: ShapeModel, level: Level, poses: Poses, fits: Fits, least: float
) -> Iterator[Detection]:
    template = model.template
    scores, boxes = scores_of(template, level, poses, fits), boxes_of(template, level, poses, fits)
    joined, drawing = follows(template, level, fits), to_xy(template.in_drawing())
    for pose in best_apart(boxes, scores, least):
        matches = fits.matches[pose]
        runs = [run for root in model.roots for run in _runs(root, joined[pose])]
        contours = []
        for _, indices in runs:
            first, last = matches[indices[0]], matches[indices[-1]]
            along = np.linspace(first, last, abs(last - first) + 1).round().astype(int)
            contours.append(to_xy(level.to_image(level.chains.points[along])))
        if runs:
            numbers, drawn = (
                tuple(part.number for part, _ in runs),
                tuple(drawing[indices] for _, indices in runs),
            )
            yield Detection(float(scores[pose]), tuple(boxes[pose].tolist()), tuple(contours), numbers, drawn)


def _runs(part: Part, joined: np.ndarray) -> Iterator[tuple[Part, list[int]]]:
    """The stretches of a tree that follow one chain, each named for the largest part that it covers whole."""
    links = joined[list(part.indices[:-1])]
    if part.children and not links.all():
        for child in part.children:
            yield from _runs(child, joined)
        return
    start = 0
    for linked, steps in itertools.groupby(links.tolist()):
        stop = start + len(list(steps))
        if linked:
            yield part, list(part.indices[start : stop + 1])
        start = stop
