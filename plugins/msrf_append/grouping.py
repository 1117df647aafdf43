"""Contour grouping: find a drawn shape in an image, and the edges that form it."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

import msrf_graph as mg
from msrf_append import paper
from msrf_append.grouping_field import match_parts
from msrf_append.parts import Part, ShapeModel
from msrf_imaging.detections import search
from msrf_imaging.detections.drawings import Drawings, MinScore, Shapes
from msrf_imaging.detections.poses import Poses
from msrf_imaging.detections.results import Detection, Detections, distinct
from msrf_imaging.detections.rivals import on_own_edges
from msrf_imaging.detections.scene import Level, Scene
from msrf_imaging.detections.warping import Fits
from msrf_imaging.detections.weights import GROUP
from msrf_imaging.reading.files import Source

MIN_SCORES = {"default": search.MIN_SCORE, "paper": 0.5}
_PAPER_TURN = 30  # degrees between the views that the paper's method tries


def group(
    shape: Shapes[ShapeModel],
    image: Source | Scene,
    *,
    edges: bool = False,
    method: str = "default",
    backend: str | mg.Backend | None = None,
    min_score: MinScore = None,
    mirror: bool = False,
    rotate: bool = False,
    rng: int | np.random.Generator | None = 0,
) -> Detections:
    """Every instance of a shape in an image, the best first.

    Parameters
    ----------
    shape : a drawing or a silhouette (a path or an array), or a `ShapeModel`. Or several: a list of views
        of one thing, a mapping from each class to its views, or a folder of views or of classes
    image : a photograph (a path or an array), or a `Scene`
    edges : whether the image is a map of edge strength
    method : "default", or "paper" for the method of Latecki et al. as published, which finds far fewer
    backend : solves the field; "junction-tree" for the default method and "relaxation" for the paper's
    min_score : the least score reported, or a mapping from each class to its own. 0 keeps every candidate
    mirror, rotate : also look for the mirror image, and at every angle
    """
    if method not in MIN_SCORES:
        raise mg.ModelError(f"there is no method {method!r}; the methods are {', '.join(MIN_SCORES)}")
    drawings = Drawings.of(shape, _model_of)
    of_level = _default_instances if method == "default" else _paper_instances
    levels = Scene.of(image, edges).levels

    def find(model: ShapeModel) -> list[Detection]:
        generator = np.random.default_rng(rng)
        found: list[Detection] = []
        for level in levels:
            found += of_level(model, level, mirror, rotate, backend, generator)
        found = distinct(found, levels[0].width, levels[0].height)
        return on_own_edges(found) if method == "default" else found

    return drawings.search(find, min_score, MIN_SCORES[method])


def _model_of(shape: Source | ShapeModel) -> ShapeModel:
    return shape if isinstance(shape, ShapeModel) else ShapeModel.from_drawing(shape)


def _default_instances(
    model: ShapeModel,
    level: Level,
    mirror: bool,
    rotate: bool,
    backend: str | mg.Backend | None,
    rng: np.random.Generator,
) -> Iterator[Detection]:
    for poses, fits in candidates(model, level, mirror, rotate, backend, rng):
        yield from search.detections(model.template, level, poses, fits, GROUP, partial(_runs_of, model))


def _paper_instances(
    model: ShapeModel,
    level: Level,
    mirror: bool,
    rotate: bool,
    backend: str | mg.Backend | None,
    rng: np.random.Generator,
) -> Iterator[Detection]:
    """The paper's method has no poses, so each mirroring and angle is a search of its own."""
    points = model.template.points
    views = [points, -points.conj()] if mirror else [points]
    angles = np.radians(range(0, 360, _PAPER_TURN)) if rotate else [0.0]
    for view, angle in itertools.product(views, angles):
        yield from paper.instances(model, level, view * np.exp(1j * angle), MIN_SCORES["paper"], backend, rng)


def candidates(
    model: ShapeModel,
    level: Level,
    mirror: bool = False,
    rotate: bool = False,
    backend: str | mg.Backend | None = None,
    rng: np.random.Generator | None = None,
) -> Iterator[tuple[Poses, Fits]]:
    """The poses, and their outlines bent onto the edges that the field chose."""
    choose = partial(match_parts, model, backend=backend or "junction-tree", rng=rng)
    return search.candidates(model.template, level, choose, mirror, rotate)


def _runs_of(model: ShapeModel, joined: np.ndarray) -> list[tuple[int, list[int]]]:
    return [run for root in model.roots for run in _runs(root, joined)]


def _runs(part: Part, joined: np.ndarray) -> Iterator[tuple[int, list[int]]]:
    """The stretches of a tree that follow one chain, each named for the largest part that it covers whole."""
    if part.children and not joined[list(part.indices[:-1])].all():
        for child in part.children:
            yield from _runs(child, joined)
        return
    yield from ((part.number, run) for run in search.runs_along(list(part.indices), joined))
