"""A dendrogram of shapes, by average linkage (UPGMA): two groups join at the mean of their distances."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

import attrs
import numpy as np
from numpy.typing import ArrayLike

import msrf_graph as mg
from msrf_curve import collection
from msrf_curve.collection import Collection
from msrf_curve.retrieval import distances
from msrf_imaging.reading.outlines import Outline, read_outline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LEAVES = 1500  # the picture is then ten metres long

# In inches. The rows share a page, until they would be too low to read.
_PAGE = 10
_LOWEST_ROW = 0.26
_HIGHEST_ROW = 0.7
_TREE_WIDTH = 4.5
_MARGIN = 0.55
_LETTER = 0.0095  # the width of a wide letter, for each point of the font's size


@attrs.frozen(eq=False)
class Dendrogram:
    names: list[str]
    linkage: np.ndarray = attrs.field(repr=False)
    """(N - 1, 4), as `scipy.cluster.hierarchy` has it, so its `fcluster` cuts the tree into groups."""
    sketches: list[Outline] = attrs.field(repr=False)

    def draw(self, figure: "Figure | None" = None) -> "Figure":
        """The tree, with each leaf's outline and name. Shapes from one folder share a colour."""
        from matplotlib.collections import LineCollection
        from scipy.cluster.hierarchy import leaves_list

        count = len(self.names)
        labels = collection.labels_of(self.names)
        row = float(np.clip(_PAGE / count, _LOWEST_ROW, _HIGHEST_ROW))
        font = 10 if row > 0.4 else 8
        beside = 1.3 * row + _LETTER * font * max(map(len, labels)) + 0.1
        width = _MARGIN + _TREE_WIDTH + beside
        height = count * row + 2 * _MARGIN
        figure = collection.sized(figure, width, height)
        bottom = _MARGIN / height
        tall = count * row / height
        tree = figure.add_axes((_MARGIN / width, bottom, _TREE_WIDTH / width, tall))
        leaves = figure.add_axes((1 - beside / width, bottom, beside / width, tall))

        order = leaves_list(self.linkage)
        tree.add_collection(LineCollection(self._forks(order), colors="0.2", linewidths=0.9, clip_on=False))
        tree.set(
            xlim=(1.03 * self.linkage[-1, 2] or 1, 0), ylim=(count - 0.5, -0.5), yticks=[], xlabel="Distance"
        )
        tree.spines[["left", "right", "top"]].set_visible(False)
        tree.grid(axis="x", color="0.92")
        tree.set_axisbelow(True)
        if count * row > _PAGE:
            tree.tick_params(top=True, labeltop=True)

        leaves.set(xlim=(0, beside / row), ylim=tree.get_ylim())
        leaves.set_axis_off()
        folders = {folder: at for at, folder in enumerate(dict.fromkeys(map(os.path.dirname, self.names)))}
        for place, index in enumerate(order):
            colour = f"C{folders[os.path.dirname(self.names[index])]}" if len(folders) > 1 else "0.3"
            collection.draw_small(leaves, self.sketches[index], 0.65 + 1j * place, 0.88, colour)
            leaves.text(1.3, place, labels[index], va="center", fontsize=font, parse_math=False)
        return figure

    def _forks(self, order: np.ndarray) -> list[list[tuple[float, float]]]:
        """For each join, the line from one child up to their distance and down to the other."""
        nodes = [(0.0, float(place)) for place in np.argsort(order)]
        forks = []
        for first, second, distance, _ in self.linkage:
            a, b = nodes[int(first)], nodes[int(second)]
            forks.append([a, (distance, a[1]), (distance, b[1]), b])
            nodes.append((distance, (a[1] + b[1]) / 2))
        return forks


def dendrogram(
    shapes: Collection,
    matrix: ArrayLike | None = None,
    *,
    names: Iterable[object] | None = None,
    mirror: bool = True,
) -> Dendrogram:
    """Group shapes into a tree by their `distances`.

    Parameters
    ----------
    shapes : a list of anything that `read_outline` takes, or a folder
    matrix : their distances, if you have them already
    names : one for each shape. By default its path, or else its index
    mirror : whether a mirror image counts as the same shape

    Examples
    --------
    >>> square, brick = [[0, 0], [4, 0], [4, 4], [0, 4]], [[0, 0], [5, 0], [5, 4], [0, 4]]
    >>> tree = dendrogram([square, np.tri(40), brick])
    >>> sorted(tree.linkage[0, :2].tolist())  # the first to join
    [0.0, 2.0]
    """
    from scipy.cluster.hierarchy import linkage

    given, texts = collection.listed(shapes, names)
    check_leaves(len(given))
    outlines = collection.each_of(read_outline, given)
    table = distances(outlines, mirror=mirror) if matrix is None else mg.frozen_array(matrix, "the distances")
    if table.shape != (len(given), len(given)) or not np.allclose(table, table.T) or (table < 0).any():
        raise mg.ModelError(
            f"the distances must be a symmetric {len(given)} x {len(given)} matrix, none below 0"
        )
    joins = linkage(table[np.triu_indices(len(given), 1)], "average", optimal_ordering=True)
    return Dendrogram(texts, joins, list(map(collection.sketch_of, outlines)))


def check_leaves(count: int) -> None:
    if count < 2:
        raise mg.ModelError(f"a tree needs 2 or more shapes, and has {count}")
    if count > MAX_LEAVES:
        raise mg.TooLarge(f"a tree of {count:,} shapes could not be read; the limit is {MAX_LEAVES:,}")
