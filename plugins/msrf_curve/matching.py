"""Exact elastic matching. One outline is the template, and the other's points are its candidates."""

import itertools
import math
from typing import TYPE_CHECKING

import attrs
import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_curve.curve import MultiscaleCurve
from msrf_curve.tree import misses
from msrf_curve.views import View, stack, view_of
from msrf_graph.kernels import in_parallel, loop
from msrf_imaging.geometry import to_xy
from msrf_imaging.reading.outlines import Outline, Shape, read_outline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 256
_STIFFNESS = 0.6  # the weight of the triangles, beside that of the features
_STRETCH = 0.05  # and of uneven steps along the second outline
_CAP = 1.0  # on the difference between two points' features
_TIE = 1e-6  # costs this close are equal, as the features are float32
_PAIRS_A_PART = 16

_GAP = 0.25  # between the drawn outlines, whose size is 1
_LINES_DRAWN = 12


@attrs.frozen(eq=False)
class Match:
    """`source[i]`, on the first outline, corresponds to `target[i]`, on the second. Both are (n, 2).

    `source` is the same whatever the second outline is, so index i is one landmark in all its matches.
    """

    cost: float
    """0 for the same shape."""
    mirrored: bool
    source: np.ndarray = attrs.field(repr=False)
    target: np.ndarray = attrs.field(repr=False)
    outlines: tuple[Outline, Outline] = attrs.field(repr=False)

    def draw(self, axes: "Axes | None" = None) -> "Axes":
        """The outlines side by side, with corresponding points in one colour."""
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.figure(figsize=(9, 4.5), layout="constrained").add_subplot()
        placed = []
        left = 0.0
        for outline, points in zip(self.outlines, (self.source, self.target)):
            low, high = outline.points.min(axis=0), outline.points.max(axis=0)
            origin = np.array([low[0], (low[1] + high[1]) / 2])
            size = (high - low).max()
            line = (to_xy(outline.line) - origin) / size + [left, 0]
            dots = (points - origin) / size + [left, 0]
            axes.plot(*line.T, color="0.3", linewidth=1)
            axes.scatter(dots[:, 0], dots[:, 1], c=range(len(dots)), cmap="hsv", s=22, zorder=3)
            placed.append(dots)
            left += (high - low)[0] / size + _GAP
        joined = np.stack(placed)[:, :: math.ceil(len(self.source) / _LINES_DRAWN)]
        axes.plot(joined[..., 0], joined[..., 1], color="0.75", linewidth=0.6, zorder=1)
        title = f"Cost {self.cost:.3f}"
        axes.set(aspect="equal", title=f"{title}, mirrored" if self.mirrored else title)
        axes.yaxis.set_inverted(True)
        axes.set_axis_off()
        return axes


def match(
    first: Shape,
    second: Shape,
    *,
    closed: bool | None = None,
    mirror: bool = True,
    points: int = 64,
    slack: float = 0.2,
) -> Match:
    """The best correspondence between two shapes, whatever their position, scale, rotation and start.

    Parameters
    ----------
    first, second : anything that `read_outline` takes
    closed : whether they are closed curves. By default they are, unless both look open
    mirror : whether one may be the other's mirror image
    points : how many lie on the first. They choose among twice as many on the second
    slack : the share of the length by which any stretch may grow or shrink, as where a part is missing

    Examples
    --------
    >>> boot = np.array([[0, 0], [1, 0], [1, 2], [3, 2.5], [3, 3], [0, 3], [0, 0]])
    >>> found = match(boot, 5 * boot[:, ::-1] + 2)
    >>> round(found.cost, 3), found.mirrored
    (0.0, True)
    """
    if not 3 <= points <= MAX_POINTS:
        raise mg.ModelError(f"points must be from 3 to {MAX_POINTS}, not {points}")
    outlines = read_outline(first, closed), read_outline(second, closed)
    if outlines[0].closed != outlines[1].closed:
        outlines = read_outline(outlines[0], True), read_outline(outlines[1], True)
    closed = outlines[0].closed
    count = candidates_for(points, closed)
    templates = templates_of(outlines[0], count, mirror)
    target = view_of(outlines[1], count)
    (costs,), (states,) = match_views(stack([templates]), stack([target]), closed, slack)
    best = int((costs <= costs.min() + _TIE).argmax())  # the first, so that a symmetric shape is not mirrored
    mirrored, backwards = ways_of(closed, mirror)[best]
    chosen = states[best]
    if closed and mirrored:  # that template runs the other way round, from the same first point
        chosen = np.roll(chosen[::-1], 1)
    elif backwards:
        chosen = chosen[::-1]
    return Match(
        cost=float(costs[best]),
        mirrored=mirrored,
        source=to_xy(templates.points[0]),
        target=to_xy(target.points[chosen]),
        outlines=outlines,
    )


def candidates_for(points: int, closed: bool) -> int:
    """As many as the points, and one more between each two."""
    return 2 * points if closed else 2 * points - 1


def ways_of(closed: bool, mirror: bool) -> list[tuple[bool, bool]]:
    """Each way to lay an outline down: whether it is mirrored, and whether it starts from its other end."""
    mirrored = (False, True) if mirror else (False,)
    backwards = (False,) if closed else (False, True)
    return list(itertools.product(mirrored, backwards))


def templates_of(outline: Outline, count: int, mirror: bool) -> View:
    """Every other one of `count` points, for each way to lay the outline down."""
    views = stack([view_of(outline, count, *way) for way in ways_of(outline.closed, mirror)])
    return View(*(array[:, ::2].copy() for array in views))


def match_views(
    templates: View, targets: View, closed: bool, slack: float, starts: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Lay templates (P, W, n) on targets (P, K), in one query. Gives costs (P, W) and choices (P, W, n).

    `starts` (P, K) are further costs, for where a template's first point falls.
    """
    pairs, ways, points = templates.points.shape
    count = targets.points.shape[1]
    singles = _feature_costs(templates, targets)
    if starts is not None:
        singles[:, :, 0] += starts[:, None]
    singles = singles.reshape(-1, points, count)
    candidates = to_xy(targets.rounded)
    candidates /= np.abs(candidates).max(axis=(1, 2), keepdims=True)  # so no digit depends on the other pairs
    curves = MultiscaleCurve(
        to_xy(templates.rounded.reshape(-1, points)),
        candidates.repeat(ways, axis=0),
        closed,
        stiffness=_STIFFNESS,
        slack=slack,
        stretch=_STRETCH,
    )
    graph = nx.Graph()
    graph.add_node("points", states=count, shape=singles.shape[:2], cost=singles)
    mg.add_factor(graph, curves, ["points"])
    states = mg.most_probable(graph, "junction-tree")["points"]
    chosen = np.take_along_axis(singles, states[..., None], axis=2)
    costs = curves.costs(states) + chosen.sum(axis=(1, 2))
    return costs.reshape(pairs, ways), states.reshape(pairs, ways, points)


def lower_bounds(templates: View, targets: View, closed: bool, slack: float) -> np.ndarray:
    """(P, W), never above the costs of `match_views`: without its triangles, a curve is only a chain."""
    singles = _feature_costs(templates, targets)
    points, count = singles.shape[2:]
    step_misses = misses(points, closed, count, slack)[-1]  # the last span is a single step
    longest_step = np.flatnonzero(step_misses < np.inf)[-1]
    stretching = _STRETCH * step_misses[: longest_step + 1]
    _sweep_chains(singles.reshape(-1, points, count), stretching, np.empty(2 * count), np.empty(count))
    return singles[:, :, -1].min(axis=2)


@loop
def _sweep_chains(costs: np.ndarray, stretching: np.ndarray, twice: np.ndarray, least: np.ndarray) -> None:
    """Viterbi: add to costs (B, n, K) the least of the points before. A step of d costs stretching[d]."""
    count = len(least)
    for chain in costs:
        for point in range(1, len(chain)):
            for k in range(count):
                twice[k] = twice[count + k] = chain[point - 1, k]
                least[k] = np.inf
            for step in range(len(stretching)):
                before = twice[count - step :]
                for k in range(count):
                    cost = before[k] + stretching[step]
                    least[k] = cost if cost < least[k] else least[k]
            for k in range(count):
                chain[point, k] += least[k]


def _feature_costs(templates: View, targets: View) -> np.ndarray:
    """(P, W, n, K): how unlike the shape around each template's point is that around each of its target's."""
    count = targets.points.shape[1]
    costs = np.empty((*templates.points.shape, count))

    def fill(first: int) -> None:
        squares = np.empty(count, np.float32)
        for pair in range(first, min(first + _PAIRS_A_PART, len(costs))):
            _differences(templates.features[pair], targets.features[pair].T.copy(), squares, costs[pair])

    in_parallel(fill, range(0, len(costs), _PAIRS_A_PART))
    return costs


@loop
def _differences(ours: np.ndarray, theirs: np.ndarray, squares: np.ndarray, costs: np.ndarray) -> None:
    """costs (B, n, K): the capped distance between features (B, n, F) and (F, K), over n."""
    share = 1 / ours.shape[1]
    for curve in range(len(ours)):
        for point in range(ours.shape[1]):
            squares[:] = 0
            for feature in range(len(theirs)):
                value = ours[curve, point, feature]
                row = theirs[feature]
                for k in range(len(squares)):
                    squares[k] += (value - row[k]) * (value - row[k])
            own = costs[curve, point]
            for k in range(len(squares)):
                distance = np.sqrt(squares[k])
                own[k] = (distance if distance < _CAP else _CAP) * share
