"""Exact elastic matching. One outline is the template, and the other's points are its candidates."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import networkx as nx
import numpy as np

import msrf_graph as mg
from msrf_curve.curve import MultiscaleCurve
from msrf_curve.views import View, view_of
from msrf_graph.kernels import in_parallel, loop
from msrf_imaging.geometry import to_xy
from msrf_imaging.outlines import Outline, Shape, read_outline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 256
_STIFFNESS, _STRETCH = 0.6, 0.05
_CAP = 1.0  # on the difference between two points' features


@attrs.frozen(eq=False)
class Match:
    """`source[i]`, on the first outline, corresponds to `target[i]`, on the second. Both are (n, 2)."""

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
        placed, left = [], 0.0
        for outline, points in zip(self.outlines, (self.source, self.target)):
            low, high = outline.points.min(axis=0), outline.points.max(axis=0)
            origin, size = np.array([low[0], (low[1] + high[1]) / 2]), (high - low).max()
            axes.plot(*((to_xy(outline.line) - origin) / size + [left, 0]).T, color="0.3", linewidth=1)
            placed.append((points - origin) / size + [left, 0])
            axes.scatter(*placed[-1].T, c=range(len(points)), cmap="hsv", s=22, zorder=3)  # type: ignore[misc]
            left += (high - low)[0] / size + 0.25
        x, y = np.stack(placed)[:, :: -(-len(self.source) // 12)].transpose(2, 0, 1)
        axes.plot(x, y, color="0.75", linewidth=0.6, zorder=1)
        axes.set(aspect="equal", title=f"Cost {self.cost:.3f}" + ", mirrored" * self.mirrored)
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
    a, b = read_outline(first, closed), read_outline(second, closed)
    if a.closed != b.closed:
        a, b = read_outline(a, True), read_outline(b, True)
    count = candidates_for(points, a.closed)
    templates, target = templates_of(a, count, mirror), view_of(b, count)
    costs, states = match_views(templates, target, a.closed, slack)
    best = int((costs <= costs.min() + 1e-6).argmax())  # a symmetric shape is not called mirrored
    found = to_xy(templates.points[best]), to_xy(target.points[states[best]])
    return Match(float(costs[best]), best >= len(costs) // 2 and mirror, *found, (a, b))


def candidates_for(points: int, closed: bool) -> int:
    return 2 * points - (not closed)


def templates_of(outline: Outline, count: int, mirror: bool) -> View:
    """Every other point of each way to lay it down: mirrored or not and, if it is open, from either end."""
    ways = [(m, b) for m in (False, True)[: 1 + mirror] for b in (False, True)[: 2 - outline.closed]]
    return View(*(array[:, ::2] for array in stack([view_of(outline, count, *way) for way in ways])))


def stack(views: Sequence[View]) -> View:
    return View(*map(np.stack, zip(*views)))


def match_views(templates: View, target: View, closed: bool, slack: float) -> tuple[np.ndarray, np.ndarray]:
    """The costs (B,) and the target's points (B, n) of B templates, from one query of the junction tree."""
    shape, count = templates.points.shape, len(target.points)
    own, ours, theirs = (
        np.empty((*shape, count)),
        np.ascontiguousarray(templates.features),
        target.features.T.copy(),
    )
    in_parallel(
        lambda part: _differences(ours[part], theirs, np.empty(count, np.float32), own[part]),
        [slice(first, first + 32) for first in range(0, len(own), 32)],
    )
    candidates = np.broadcast_to(to_xy(target.rounded), (len(own), count, 2))
    curves = MultiscaleCurve(
        to_xy(templates.rounded), candidates, closed, stiffness=_STIFFNESS, slack=slack, stretch=_STRETCH
    )
    graph = nx.Graph()
    graph.add_node("points", states=count, shape=shape, cost=own)
    mg.add_factor(graph, curves, ["points"])
    states = mg.most_probable(graph, "junction-tree")["points"]
    return curves.costs(states) + np.take_along_axis(own, states[..., None], 2).sum(axis=(1, 2)), states


@loop
def _differences(ours: np.ndarray, theirs: np.ndarray, squares: np.ndarray, costs: np.ndarray) -> None:
    """costs (B, n, K): the capped distance between features (B, n, F) and (F, K), over n."""
    for curve in range(len(ours)):
        for point in range(ours.shape[1]):
            squares[:] = 0
            for feature in range(len(theirs)):
                value, row = ours[curve, point, feature], theirs[feature]
                for k in range(len(squares)):
                    squares[k] += (value - row[k]) * (value - row[k])
            out, share = costs[curve, point], 1 / ours.shape[1]
            for k in range(len(squares)):
                distance = np.sqrt(squares[k])
                out[k] = (distance if distance < _CAP else _CAP) * share
