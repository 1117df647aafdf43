"""The k shapes that are nearest to a query, without most of the matching.

Every shape gets a cheap lower bound on its distance. Shapes are then matched in the order of their bounds,
until the next bound is above the k-th distance found. So the answer is that of the whole matrix. This is the
multi-step search of Seidl and Kriegel (1998).
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import attrs
import numpy as np

import msrf_graph as mg
from msrf_curve import collection
from msrf_curve.collection import Collection
from msrf_curve.retrieval import Prepared, between, prepare
from msrf_graph import batches
from msrf_imaging.reading.outlines import Outline, Shape

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROUNDING = 1e-9  # by which a bound that is tight may pass its distance
_FIRST_MATCHES = 16  # for each query. Each round then doubles the number done
_QUERIES_AT_ONCE = 32
_BOUNDS_A_TASK = 512
_MATCHES_A_TASK = 64

MOST_QUERIES_DRAWN = 30
MOST_DRAWN = 40  # for a query
_COLUMNS = 10
_CELL = 1.35  # inches


@attrs.frozen(eq=False)
class Neighbours:
    """The shapes most like a query, the nearest first. Of two as near, the earlier comes first."""

    query: str
    names: list[str]
    indices: np.ndarray
    """Their places in the collection."""
    distances: np.ndarray
    matched: int = attrs.field(repr=False)
    """How many shapes had to be matched. The others were ruled out by a bound."""
    sketches: list[Outline] = attrs.field(repr=False)
    """Of the query, and then of each neighbour."""

    def draw(self, figure: "Figure | None" = None) -> "Figure":
        """The query and its neighbours, with their names and distances."""
        return draw_neighbours([self], figure)


class ShapeIndex:
    """Shapes that are traced and prepared once, for many queries. The parameters are those of `nearest`.

    Examples
    --------
    >>> index = ShapeIndex([np.tri(40), np.pad(np.ones((20, 30)), 5)], names=["wedge", "brick"])
    >>> index.nearest([[0, 0], [4, 0], [4, 3], [0, 3]], k=1).names
    ['brick']
    """

    def __init__(
        self, shapes: Collection, *, names: Iterable[object] | None = None, mirror: bool = True
    ) -> None:
        given, self.names = collection.listed(shapes, names)
        if not given:
            raise mg.ModelError("there are no shapes to search")
        self._prepare = partial(prepare, mirror=mirror)
        self._prepared = collection.each_of(self._prepare, given)

    def nearest(self, query: Shape, k: int = 5) -> Neighbours:
        named = collection.name_of(query, "query"), self._prepare(query)
        return next(search([named], list(zip(self.names, self._prepared)), k))


def nearest(
    query: Shape,
    shapes: Collection,
    k: int = 5,
    *,
    names: Iterable[object] | None = None,
    mirror: bool = True,
) -> Neighbours:
    """The `k` shapes with the least `distances` to the query. For several queries, use a `ShapeIndex`.

    Parameters
    ----------
    query : anything that `read_outline` takes
    shapes : a list of such, or a folder
    k : how many to give, or all if there are fewer
    names : one for each shape. By default its path, or else its index
    mirror : whether a mirror image counts as the same shape

    Examples
    --------
    >>> square, triangle = [[0, 0], [1, 0], [1, 1], [0, 1]], [[0, 0], [2, 0], [1, 2]]
    >>> nearest([[0, 0], [5, 1], [2, 4]], [square, triangle]).indices.tolist()
    [1, 0]
    """
    _check(k)
    return ShapeIndex(shapes, names=names, mirror=mirror).nearest(query, k)


def _check(k: int) -> None:
    if not isinstance(k, int | np.integer) or k < 1:
        raise mg.ModelError(f"k must be a whole number of at least 1, not {k!r}")


def search(
    queries: Sequence[tuple[str, Prepared]], shapes: Sequence[tuple[str, Prepared]], k: int
) -> Iterator[Neighbours]:
    """The neighbours of each named query among named shapes."""
    _check(k)
    k = min(k, len(shapes))
    for first in range(0, len(queries), _QUERIES_AT_ONCE):
        group = queries[first : first + _QUERIES_AT_ONCE]
        found = _needed_distances([query for _, query in group], [shape for _, shape in shapes], k)
        for (name, query), row in zip(group, found):
            best = np.argsort(row, kind="stable")[:k]
            yield Neighbours(
                query=name,
                names=[shapes[index][0] for index in best],
                indices=best,
                distances=row[best],
                matched=int((row < np.inf).sum()),
                sketches=[query.sketch, *(shapes[index][1].sketch for index in best)],
            )


def _needed_distances(queries: list[Prepared], shapes: list[Prepared], k: int) -> np.ndarray:
    """(queries, shapes): the distances, or inf where a shape is proved not to be among the k nearest."""
    pairs = [(query, shape) for shape in shapes for query in queries]  # so a task carries few shapes
    bounds = _in_tasks(pairs, _BOUNDS_A_TASK, bound=True).reshape(len(shapes), -1).T
    ranks = bounds.argsort(axis=1, kind="stable").argsort(axis=1)
    found = np.full(bounds.shape, np.inf)
    reach = max(k, _FIRST_MATCHES)
    while True:
        kth = np.partition(found, k - 1, axis=1)[:, k - 1, None]
        rows, columns = np.nonzero((found == np.inf) & (ranks < reach) & (bounds <= kth + _ROUNDING))
        if not len(rows):
            return found
        pairs = [(queries[row], shapes[column]) for row, column in zip(rows, columns)]
        found[rows, columns] = _in_tasks(pairs, _MATCHES_A_TASK, bound=False)
        reach *= 2


def _in_tasks(pairs: list[tuple[Prepared, Prepared]], size: int, bound: bool) -> np.ndarray:
    tasks = [pairs[first : first + size] for first in range(0, len(pairs), size)]
    return np.concatenate(batches.together(partial(between, bound=bound), tasks))


def draw_neighbours(answers: Sequence[Neighbours], figure: "Figure | None" = None) -> "Figure":
    """A row for each query, or several rows if it has many neighbours."""
    count = min(len(answers[0].names), MOST_DRAWN)
    columns = 1 + min(count, _COLUMNS)
    rows_each = math.ceil(count / _COLUMNS)
    row_height = 1.2  # cells, with the caption
    height = len(answers) * rows_each * row_height
    figure = collection.sized(figure, columns * _CELL, height * _CELL)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, columns), ylim=(height, 0), aspect="equal")
    axes.set_axis_off()
    axes.axvline(1, color="0.8", linewidth=0.8)

    def cell(outline: Outline, corner: complex, colour: str, heading: str, label: str) -> None:
        collection.draw_small(axes, outline, corner + 0.5 + 0.47j, 0.76, colour)
        x, y = corner.real + 0.5, corner.imag + 0.89
        axes.text(x, y, heading, ha="center", va="top", fontsize=8)
        folder, _, name = label.replace("\\", "/").rpartition("/")
        lines = "\n".join(collection.shortened(part, 24) for part in (folder, name) if part)
        axes.text(x, y + 0.11, lines, ha="center", va="top", fontsize=6.5, color="0.35", parse_math=False)

    query_labels = collection.labels_of([answer.query for answer in answers])
    labels = iter(collection.labels_of([name for answer in answers for name in answer.names[:count]]))
    for at, answer in enumerate(answers):
        top = 1j * at * rows_each * row_height
        cell(answer.sketches[0], top, "tab:blue", "query", query_labels[at])
        for rank in range(count):
            row, column = divmod(rank, _COLUMNS)
            heading = f"{rank + 1}: {answer.distances[rank]:.3f}"
            corner = top + 1 + column + 1j * row * row_height
            cell(answer.sketches[rank + 1], corner, "0.3", heading, next(labels))
    return figure
