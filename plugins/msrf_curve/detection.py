"""Find a template in clutter: candidate poses, candidate points for each control point, exact inference."""

import itertools
from functools import partial

import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_curve.curve import MultiscaleCurve
from msrf_graph.kernels import in_parallel, inline, kernel
from msrf_imaging.detections import search
from msrf_imaging.detections.drawings import Drawings, MinScore, Shapes
from msrf_imaging.detections.poses import Poses
from msrf_imaging.detections.results import Detection, Detections, distinct
from msrf_imaging.detections.rivals import on_own_edges
from msrf_imaging.detections.scene import Level, Scene
from msrf_imaging.detections.template import Template, make_template
from msrf_imaging.detections.warping import Choice, direction, nearby
from msrf_imaging.detections.weights import DETECT
from msrf_imaging.geometry import to_xy
from msrf_imaging.reading.files import Source
from msrf_imaging.reading.outlines import lists_points, read_outline
from msrf_imaging.reading.tracing import trace_drawing

_CONTROLS = 40
_CANDIDATES = 16  # of a control point; the last is always to be missing
_STIFFNESS = 2500.0
_CAP = 0.05
_POSES_A_PART = 8

# How far a control point looks, and how far apart its candidates are: in diagonals, plus so many pixels.
_REACH, _REACH_PIXELS = 0.07, 1
_APART, _APART_PIXELS = 0.016, 0.7

# A candidate costs 1 for lying a whole reach across the outline, and for being turned by `_ANGLE`.
_ANGLE = 0.45  # radians
_SLIDING = 2  # for lying a reach along the outline
_FAINT = 2.5  # for having no saliency
_MISSING = 3.0  # the cost of staying where the pose put it, with no edge


def template_of(shape: Source | Template) -> Template:
    """From a drawing, a silhouette or a list of points."""
    if isinstance(shape, Template):
        return shape
    return make_template([read_outline(shape).line] if lists_points(shape) else trace_drawing(shape))


def detect(
    shape: Shapes[Template],
    image: Source | Scene,
    *,
    edges: bool = False,
    min_score: MinScore = None,
    mirror: bool = False,
    rotate: bool = False,
    backend: str | mg.Backend | None = None,
    rng: int | np.random.Generator | None = 0,
) -> Detections:
    """Every instance of a shape in an image, the best first. A contour's part is the number of its stroke.

    Parameters
    ----------
    shape : a drawing, a silhouette or points (a path or an array), or what `template_of` made of one. Or
        several: a list of views of one thing, a mapping from each class to its views, or a folder of either
    image : a photograph (a path or an array), or a `Scene`
    edges : whether the image is a map of edge strength
    min_score : the least score reported, or a mapping from each class to its own. 0 keeps every candidate
    mirror, rotate : also look for the mirror image, and at every angle
    backend : solves the poses' curves. By default it is the junction tree
    """
    drawings = Drawings.of(shape, template_of)
    find = partial(_instances, Scene.of(image, edges), backend, mirror, rotate, rng)
    return drawings.search(find, min_score, search.MIN_SCORE)


def _instances(
    scene: Scene,
    backend: str | mg.Backend | None,
    mirror: bool,
    rotate: bool,
    rng: int | np.random.Generator | None,
    template: Template,
) -> list[Detection]:
    """The candidates of one drawing, the best first."""
    levels = scene.levels
    choose = partial(choose_points, template, backend, np.random.default_rng(rng))
    found: list[Detection] = []
    for level in levels:
        for fitted in search.candidates(template, level, choose, mirror, rotate):
            found += search.detections(template, level, *fitted, DETECT, partial(_runs, template))
    return on_own_edges(distinct(found, levels[0].width, levels[0].height))


def _runs(template: Template, joined: np.ndarray) -> list[tuple[int, list[int]]]:
    """The runs of joined points along each stroke, with the stroke's number."""
    strokes = [list(range(*ends)) for ends in itertools.pairwise(template.starts)]
    return [(at, run) for at, stroke in enumerate(strokes, 1) for run in search.runs_along(stroke, joined)]


def choose_points(
    template: Template, backend: str | mg.Backend | None, rng: np.random.Generator, level: Level, poses: Poses
) -> Choice:
    """Each pose is the template of a curve, whose control points choose among the edges near them."""
    controls = np.unique(np.linspace(0, len(template.points) - 1, _CONTROLS).round().astype(int))
    count = len(poses.sizes)
    found = np.full((count, len(controls), _CANDIDATES), -1)
    costs = np.full(found.shape, _MISSING)

    def look(first: int) -> None:
        part = slice(first, first + _POSES_A_PART)
        _candidates(
            template, level, poses.outlines[part], poses.sizes[part], controls, found[part], costs[part]
        )

    in_parallel(look, range(0, count, _POSES_A_PART))
    posed = poses.outlines[:, controls]
    points = np.where(found >= 0, level.chains.points[found], posed[..., None])

    graph = nx.Graph()
    graph.add_node("controls", states=_CANDIDATES, shape=posed.shape, cost=costs)
    curves = MultiscaleCurve(to_xy(posed), to_xy(points), stiffness=_STIFFNESS, cap=_CAP)
    mg.add_factor(graph, curves, ["controls"])
    states = mg.most_probable(graph, backend or "junction-tree", rng=rng)["controls"]

    anchors = np.full(poses.outlines.shape, -1)
    anchors[:, controls] = np.take_along_axis(found, states[..., None], axis=2)[..., 0]
    earned = _MISSING - np.take_along_axis(costs, states[..., None], axis=2)[..., 0]
    return Choice(anchors, curves.costs(states) - earned.sum(axis=1))


@kernel
def _candidates(
    template: Template,
    level: Level,
    outlines: np.ndarray,
    sizes: np.ndarray,
    controls: np.ndarray,
    found: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Fill (poses, controls, K) with the cheapest chain points that are apart. The rest stay missing."""
    points = level.chains.points
    near = np.empty(len(level.members), np.int64)
    prices = np.empty(len(level.members))
    for pose in range(len(sizes)):
        reach = _REACH * sizes[pose] + _REACH_PIXELS
        apart = _APART * sizes[pose] + _APART_PIXELS
        for control, point in enumerate(controls):
            tangent = direction(template, outlines[pose], point)
            count = _list_near(level, outlines[pose, point], tangent, reach, near, prices)
            for state in range(found.shape[2] - 1):
                if not count:
                    break
                best = prices[:count].argmin()
                found[pose, control, state] = near[best]
                costs[pose, control, state] = prices[best]
                count = _drop_around(points, points[near[best]], apart, near[:count], prices)


@inline
def _list_near(
    level: Level, centre: complex, tangent: complex, reach: float, near: np.ndarray, prices: np.ndarray
) -> int:
    """List the chain points that cost less than to be missing, and return how many they are."""
    to_frame = tangent.conjugate()
    count = 0
    first, last, stride, span = nearby(level, centre, reach)
    for row in range(first, last, stride):
        for member in level.members[level.cells[row] : level.cells[row + span]]:
            miss = (level.chains.points[member] - centre) * to_frame * (1 / reach)
            turn = (level.chains.tangents[member] * to_frame).imag / _ANGLE
            price = miss.imag**2 + _SLIDING * miss.real**2 + turn**2 + _FAINT * (1 - level.saliency[member])
            near[count] = member
            prices[count] = price
            if price < _MISSING:  # tested last, as a branch around the stores would often be mispredicted
                count += 1
    return count


@inline
def _drop_around(
    points: np.ndarray, centre: complex, radius: float, near: np.ndarray, prices: np.ndarray
) -> int:
    """Take the points within a radius off the list, and return how many are left."""
    kept = 0
    for at in range(len(near)):
        gap = points[near[at]] - centre
        near[kept] = near[at]
        prices[kept] = prices[at]
        if gap.real**2 + gap.imag**2 > radius**2:
            kept += 1
    return kept
