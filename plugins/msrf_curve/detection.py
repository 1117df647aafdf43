"""Find a template in clutter: candidate poses, candidate points for each control point, exact inference."""

import itertools
from functools import partial

import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_curve.curve import MultiscaleCurve
from msrf_graph.kernels import in_parallel, kernel
from msrf_imaging import search
from msrf_imaging.detections import Detection, distinct
from msrf_imaging.files import Source
from msrf_imaging.geometry import to_xy
from msrf_imaging.outlines import lists_points, read_outline
from msrf_imaging.poses import Poses
from msrf_imaging.scene import Level, Scene
from msrf_imaging.template import Template, make_template
from msrf_imaging.tracing import trace_drawing
from msrf_imaging.warping import direction, nearby

_CONTROLS, _CANDIDATES = 40, 16
_REACH, _APART = 0.07, 0.016  # in diagonals: how far a control point looks, and between its candidates
_ANGLE = 0.45  # radians
_MISSING = 3.0  # the cost of staying where the pose put it, with no edge
_STIFFNESS, _CAP = 2500.0, 0.05


def template_of(shape: Source | Template) -> Template:
    """From a drawing, a silhouette or a list of points."""
    if isinstance(shape, Template):
        return shape
    return make_template([read_outline(shape).line] if lists_points(shape) else trace_drawing(shape))


def detect(
    shape: Source | Template,
    image: Source | Scene,
    *,
    edges: bool = False,
    min_score: float | None = None,
    mirror: bool = False,
    rotate: bool = False,
    backend: str | mg.Backend | None = None,
    rng: int | np.random.Generator | None = 0,
) -> list[Detection]:
    """Every instance of a shape in an image, the best first. A contour's part is the number of its stroke.

    Parameters
    ----------
    shape : a drawing, a silhouette or points (a path or an array), or what `template_of` made of one
    image : a photograph (a path or an array), or a `Scene`
    edges : whether the image is a map of edge strength
    min_score : the least score reported. 0 keeps every candidate
    mirror, rotate : also look for the mirror image, and at every angle
    backend : solves each pose's curve. By default the junction tree solves all at once, which is far faster
    """
    least, template, levels = search.least_score(min_score), template_of(shape), Scene.of(image, edges).levels
    choose, found = partial(_choose, template, backend, np.random.default_rng(rng)), list[Detection]()
    for level in levels:
        for fitted in search.candidates(template, level, choose, mirror, rotate):
            found += search.detections(template, level, *fitted, least, partial(_runs, template))
    return distinct(found, levels[0].width, levels[0].height)


def _runs(template: Template, joined: np.ndarray) -> list[tuple[int, list[int]]]:
    strokes = [list(range(*ends)) for ends in itertools.pairwise(template.starts)]
    return [(at, run) for at, stroke in enumerate(strokes, 1) for run in search.runs_along(stroke, joined)]


def _choose(
    template: Template, backend: str | mg.Backend | None, rng: np.random.Generator, level: Level, poses: Poses
) -> np.ndarray:
    """Each pose is the template of a curve, whose control points choose among the edges near them."""
    controls = np.unique(np.linspace(0, len(template.points) - 1, _CONTROLS).round().astype(int))
    count = len(poses.sizes)
    found, costs = (
        np.full((count, len(controls), _CANDIDATES), -1),
        np.zeros((count, len(controls), _CANDIDATES)),
    )
    in_parallel(
        lambda p: _candidates(
            template, level, poses.outlines[p], poses.sizes[p], controls, found[p], costs[p]
        ),
        [slice(first, first + 8) for first in range(0, count, 8)],
    )
    posed = poses.outlines[:, controls]
    points = np.where(found >= 0, level.chains.points[found], posed[..., None])
    graph = nx.Graph()
    for first in range(0, count, step := 1 if backend else count):
        part = slice(first, first + step)
        graph.add_node(first, states=_CANDIDATES, shape=posed[part].shape, cost=costs[part])
        curves = MultiscaleCurve(to_xy(posed[part]), to_xy(points[part]), stiffness=_STIFFNESS, cap=_CAP)
        mg.add_factor(graph, curves, [first])
    states = np.concatenate(list(mg.most_probable(graph, backend or "junction-tree", rng=rng).values()))
    anchors = np.full(poses.outlines.shape, -1)
    anchors[:, controls] = np.take_along_axis(found, states[..., None], 2)[..., 0]
    return anchors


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
    """Fill (poses, controls, K) with the best chain points that are apart. The rest stay -1: missing."""
    points, tangents = level.chains.points, level.chains.tangents
    near, prices = np.empty(len(level.members), np.int64), np.empty(len(level.members))
    for pose in range(len(sizes)):
        reach, apart = _REACH * sizes[pose] + 1, (_APART * sizes[pose] + 0.7) ** 2
        for c, i in enumerate(controls):
            centre, back, count = outlines[pose, i], direction(template, outlines[pose], i).conjugate(), 0
            first, last, stride, span = nearby(level, centre, reach)
            for row in range(first, last, stride):
                for j in level.members[level.cells[row] : level.cells[row + span]]:
                    miss = (points[j] - centre) * back * (1 / reach)
                    price = miss.imag**2 + 2 * miss.real**2 + ((tangents[j] * back).imag / _ANGLE) ** 2
                    near[count], prices[count] = j, price + 2.5 * (1 - level.saliency[j])
                    count += prices[count] < _MISSING
            costs[pose, c, :] = _MISSING
            for k in range(found.shape[2] - 1):
                if not count:
                    break
                best, kept = prices[:count].argmin(), 0
                found[pose, c, k], costs[pose, c, k] = near[best], prices[best]
                for at in range(count):
                    gap = points[near[at]] - points[found[pose, c, k]]
                    near[kept], prices[kept] = near[at], prices[at]
                    kept += gap.real**2 + gap.imag**2 > apart
                count = kept
