"""What the tools for many shapes share: how they take them, name them and draw them small."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

import msrf_graph as mg
from msrf_graph import batches
from msrf_graph.files import PathLike
from msrf_imaging.geometry import box_of, resample
from msrf_imaging.reading.files import File
from msrf_imaging.reading.outlines import Outline, Shape, shape_paths

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Result = TypeVar("Result")
Collection: TypeAlias = Iterable[Shape] | PathLike
"""Shapes, or a folder of them."""

MAX_SHAPES = 20_000
SKETCH_POINTS = 400
_LONGEST_LABEL = 60  # characters


def check_count(count: int) -> None:
    if count > MAX_SHAPES:
        raise mg.TooLarge(f"there are {count:,} shapes, and the limit is {MAX_SHAPES:,}")


def listed(shapes: Collection, names: Iterable[object] | None = None) -> tuple[list[Shape], list[str]]:
    """The shapes and their names, which by default are their paths or else their indices."""
    given = list(shape_paths([os.fspath(shapes)]) if isinstance(shapes, str | os.PathLike) else shapes)
    check_count(len(given))
    if names is None:
        names = [name_of(shape, str(index)) for index, shape in enumerate(given)]
    texts = list(map(str, names))
    if len(texts) != len(given):
        raise mg.ModelError(f"each shape needs one name; there are {len(given)} and {len(texts)}")
    return given, texts


def name_of(shape: Shape, otherwise: str) -> str:
    return os.fspath(shape) if isinstance(shape, str | os.PathLike) else otherwise


def each_of(function: Callable[[Shape], Result], shapes: Iterable[Shape]) -> list[Result]:
    """The function of each shape, on the `workers`. Files are read here, as those may share no disk."""
    read = (File.read(shape) if isinstance(shape, str | os.PathLike) else shape for shape in shapes)
    return list(batches.spread(function, read))


def sketch_of(outline: Outline) -> Outline:
    """With only the points that a small picture needs."""
    return Outline(resample(outline.line, SKETCH_POINTS), outline.closed)


def labels_of(names: Sequence[str]) -> list[str]:
    """Names for a picture: without the folder that all share, or an object's place."""
    folders = zip(*(name.split(os.sep)[:-1] for name in names))
    common = itertools.takewhile(lambda level: len(set(level)) == 1, folders)
    shared = sum(len(level[0] + os.sep) for level in common)  # characters
    labels = [re.sub(r"(#\d+) x=\S+ y=\S+$", r"\1", name[shared:]) for name in names]
    return [shortened(label.encode(errors="replace").decode(), _LONGEST_LABEL) for label in labels]


def shortened(label: str, length: int) -> str:
    return label if len(label) <= length else "\N{HORIZONTAL ELLIPSIS}" + label[1 - length :]


def sized(figure: "Figure | None", width: float, height: float) -> "Figure":
    """The figure, or a new one of pyplot's, at this size in inches."""
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    figure.set_size_inches(width, height)
    return figure


def draw_small(axes: "Axes", outline: Outline, centre: complex, size: float, colour: object) -> None:
    """An outline as it lies in its image, fitted into a square. The axes' y must point down."""
    from matplotlib.patches import Polygon

    x0, y0, x1, y1 = box_of(outline.line)
    line = centre + (outline.line - complex(*outline.centre)) * size / max(x1 - x0, y1 - y0)
    points = np.column_stack([line.real, line.imag])
    width = 0.3 if outline.closed else 1.0
    axes.add_artist(
        Polygon(points, closed=outline.closed, fill=outline.closed, color=colour, linewidth=width)
    )
