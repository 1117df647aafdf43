"""The matrix of distances between shapes.

A distance is the cost of matching each to the other, over their complexity: two plain shapes must agree
more closely than two intricate ones. A shape with narrow inlets is also tried with them bridged, at a
premium. It depends on the two shapes alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

import msrf_graph as mg
from msrf_curve.matching import candidates_for, match_views, stack, templates_of
from msrf_curve.simplify import without_inlets
from msrf_curve.views import View, view_of
from msrf_graph import batches
from msrf_imaging.geometry import length_of
from msrf_imaging.outlines import Outline, Shape, read_outline

MAX_SHAPES = 20_000
_POINTS, _SLACK = 32, 0.1
_MOUTH, _PREMIUM = 0.45, 1.3
_PLAINEST = 0.17  # added to a shape's complexity, since a circle has none
_TILE = 128  # shapes along the side of a task


class Form(NamedTuple):
    """One form of a shape, ready to be matched."""

    templates: View
    target: View
    complexity: float


class Prepared(NamedTuple):
    whole: Form
    bridged: Form | None  # None if it has no inlets to speak of
    opened: Form | None  # None unless it is an open curve


def _form(outline: Outline, mirror: bool) -> Form:
    count = candidates_for(_POINTS, outline.closed)
    target = view_of(outline, count)
    spread = np.sqrt(target.features.var(axis=0).sum())
    roughness = np.linalg.norm(np.diff(target.features, axis=0), axis=1).mean()
    complexity = _PLAINEST + float(spread + roughness) / 2
    return Form(templates_of(outline, count, mirror), target, complexity)


def prepare(shape: Shape, mirror: bool = True) -> Prepared:
    given = read_outline(shape)
    outline = read_outline(given, closed=True)
    line = without_inlets(outline.line, _MOUTH)
    changed = length_of(line) < 0.96 * length_of(outline.line)
    bridged = _form(read_outline(line, closed=True), mirror) if changed else None
    return Prepared(_form(outline, mirror), bridged, None if given.closed else _form(given, mirror))


def distances(shapes: Iterable[Shape], *, mirror: bool = True) -> np.ndarray:
    """The symmetric matrix (N, N) of distances between anything that `read_outline` takes."""
    given = list(shapes)
    check_count(len(given))
    prepared = [prepare(shape, mirror) for shape in given]
    matrix, tiles = np.zeros((len(prepared), len(prepared))), tiles_of(len(prepared))
    for (rows, columns), block in zip(tiles, blocks(prepared, tiles)):
        matrix[rows, columns], matrix[columns, rows] = block, block.T
    return matrix


def check_count(count: int) -> None:
    if count > MAX_SHAPES:
        raise mg.TooLarge(f"there are {count:,} shapes, and the limit is {MAX_SHAPES:,}")


def tiles_of(count: int) -> list[tuple[slice, slice]]:
    """The tasks: squares on and above the diagonal."""
    side = min(_TILE, max(32, -(-count // 8)))
    sides = [slice(first, min(first + side, count)) for first in range(0, count, side)]
    return [(rows, columns) for at, rows in enumerate(sides) for columns in sides[at:]]


def blocks(prepared: Sequence[Prepared], tiles: Sequence[tuple[slice, slice]]) -> Iterator[np.ndarray]:
    tasks = ((prepared[rows], None if rows == columns else prepared[columns]) for rows, columns in tiles)
    return batches.spread(_block, tasks)


def _block(task: tuple[Sequence[Prepared], Sequence[Prepared] | None]) -> np.ndarray:
    rows, columns = task
    there = _one_way(rows, columns or rows)
    back = _one_way(columns, rows) if columns else there
    whole, bridged, opened = there + back.transpose(0, 2, 1)
    block = np.where(opened < np.inf, opened, np.minimum(whole, _PREMIUM * bridged))
    if not columns:
        np.fill_diagonal(block, 0)
    return block


def _one_way(targets: Sequence[Prepared], others: Sequence[Prepared]) -> np.ndarray:
    """The costs (3, targets, others) of matching their whole, bridged and opened forms, or inf."""
    costs = np.full((3, len(targets), len(others)), np.inf)
    everyone, bridged = np.arange(len(others)), np.flatnonzero([bool(other.bridged) for other in others])
    opened = np.flatnonzero([bool(other.opened) for other in others])
    whole = _Templates([other.whole for other in others])
    plain = _Templates([other.bridged or other.whole for other in others])
    open_ones = _Templates([other.opened for other in others if other.opened])
    for row, target in enumerate(targets):
        costs[0, row] = whole.costs(target.whole, everyone, True)
        if len(differing := everyone if target.bridged else bridged):
            costs[1, row, differing] = plain.costs(target.bridged or target.whole, differing, True)
        if target.opened and len(opened):
            costs[2, row, opened] = open_ones.costs(target.opened, np.arange(len(opened)), False)
    return costs


class _Templates:
    def __init__(self, forms: Sequence[Form]) -> None:
        self.views = stack([form.templates for form in forms]) if forms else ()
        self.complexities = np.array([form.complexity for form in forms])

    def costs(self, form: Form, chosen: np.ndarray, closed: bool) -> np.ndarray:
        templates = View(*(array[chosen].reshape(-1, *array.shape[2:]) for array in self.views))
        costs = match_views(templates, form.target, closed, _SLACK)[0].reshape(len(chosen), -1).min(axis=1)
        return costs / (self.complexities[chosen] + form.complexity)
