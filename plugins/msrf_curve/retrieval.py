"""The matrix of distances between shapes.

A distance is the cost of matching each to the other, over their complexity: two plain shapes must agree
more closely than two intricate ones. A shape with narrow inlets is also tried with them bridged, at a
premium. It depends on the two shapes alone.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from msrf_curve.collection import Collection, each_of, listed, sketch_of
from msrf_curve.matching import candidates_for, lower_bounds, match_views, templates_of
from msrf_curve.simplify import without_inlets
from msrf_curve.views import View, stack, view_of
from msrf_graph import batches
from msrf_imaging.geometry import length_of
from msrf_imaging.reading.outlines import Outline, Shape, read_outline

_POINTS = 32  # half of `match`'s, since the time is cubic in them
_SLACK = 0.1
_MOUTH = 0.45  # the widest inlet that is bridged, in radii
_SHORTENED = 0.96  # bridges that leave more of the length than this change nothing worth a second match
_PREMIUM = 1.3  # on the distance between bridged shapes
_PLAINEST = 0.17  # added to a shape's complexity, since a circle has none

# A task is a square of the matrix. A larger one repays its queries better, and a smaller one shares better.
_TILES_A_SIDE = 8
_LEAST_TILE = 32
_MOST_TILE = 128
_PAIRS_A_QUERY = 64  # enough to repay a query, in a few MB


class Form(NamedTuple):
    """A shape, or a simplified copy of it, ready to be matched."""

    templates: View
    target: View
    complexity: float


class Prepared(NamedTuple):
    whole: Form
    bridged: Form | None  # None if it has no inlets to speak of
    opened: Form | None  # None unless it is an open curve
    sketch: Outline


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
    has_inlets = length_of(line) < _SHORTENED * length_of(outline.line)
    return Prepared(
        whole=_form(outline, mirror),
        bridged=_form(read_outline(line, closed=True), mirror) if has_inlets else None,
        opened=None if given.closed else _form(given, mirror),
        sketch=sketch_of(given),
    )


def distances(shapes: Collection, *, mirror: bool = True) -> np.ndarray:
    """The symmetric matrix (N, N) of distances between a list of shapes, or those in a folder."""
    given, _ = listed(shapes)
    prepared = each_of(partial(prepare, mirror=mirror), given)
    matrix = np.zeros((len(prepared), len(prepared)))
    tiles = tiles_of(len(prepared))
    for (rows, columns), block in zip(tiles, blocks(prepared, tiles)):
        matrix[rows, columns] = block
        matrix[columns, rows] = block.T
    return matrix


def tiles_of(count: int) -> list[tuple[slice, slice]]:
    """The tasks: squares on and above the diagonal."""
    side = min(_MOST_TILE, max(_LEAST_TILE, math.ceil(count / _TILES_A_SIDE)))
    sides = [slice(first, min(first + side, count)) for first in range(0, count, side)]
    return [(rows, columns) for at, rows in enumerate(sides) for columns in sides[at:]]


def blocks(prepared: Sequence[Prepared], tiles: Sequence[tuple[slice, slice]]) -> Iterator[np.ndarray]:
    """The distances in each tile. A task on the diagonal has None for its columns."""
    tasks = ((prepared[rows], None if rows == columns else prepared[columns]) for rows, columns in tiles)
    return batches.spread(_block, tasks)


def _block(task: tuple[Sequence[Prepared], Sequence[Prepared] | None]) -> np.ndarray:
    rows, columns = task
    if columns:
        return between(list(itertools.product(rows, columns))).reshape(len(rows), -1)
    block = np.zeros((len(rows), len(rows)))
    block[np.triu_indices(len(rows), 1)] = between(list(itertools.combinations(rows, 2)))
    return block + block.T


def between(pairs: Sequence[tuple[Prepared, Prepared]], bound: bool = False) -> np.ndarray:
    """The distance of each pair. With `bound`, a number that is not above it, in a tenth of the time."""
    opened = {at: (a.opened, b.opened) for at, (a, b) in enumerate(pairs) if a.opened and b.opened}
    whole = {at: (a.whole, b.whole) for at, (a, b) in enumerate(pairs) if at not in opened}
    bridged = {
        at: (a.bridged or a.whole, b.bridged or b.whole)
        for at, (a, b) in enumerate(pairs)
        if at in whole and (a.bridged or b.bridged)
    }
    found = np.full(len(pairs), np.inf)
    for forms, closed, premium in ((opened, False, 1), (whole, True, 1), (bridged, True, _PREMIUM)):
        indices = list(forms)
        for first in range(0, len(indices), _PAIRS_A_QUERY):
            part = indices[first : first + _PAIRS_A_QUERY]
            costs = _both_ways([forms[at] for at in part], closed, bound)
            found[part] = np.minimum(found[part], premium * costs)
    return found


def _both_ways(pairs: list[tuple[Form, Form]], closed: bool, bound: bool) -> np.ndarray:
    """The cost of laying each of a pair on the other in its best way, over their complexity."""
    templates = stack([form.templates for pair in pairs for form in pair])
    targets = stack([form.target for pair in pairs for form in reversed(pair)])
    if bound:
        costs = lower_bounds(templates, targets, closed, _SLACK)
    else:
        costs, _ = match_views(templates, targets, closed, _SLACK)
    complexities = np.array([[a.complexity + b.complexity] for a, b in pairs])
    return (costs.min(axis=1).reshape(-1, 2) / complexities).sum(axis=1)
