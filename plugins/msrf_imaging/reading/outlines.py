"""The outlines of objects, from a silhouette, a scan or a list of points."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import attrs
import numpy as np

import msrf_graph as mg
from msrf_graph.batches import note
from msrf_graph.files import decode
from msrf_imaging.geometry import box_of, resample, to_xy
from msrf_imaging.reading import points as point_lists
from msrf_imaging.reading.files import SUFFIXES, File, Source, image_paths, named, read_contrast
from msrf_imaging.reading.objects import Objects
from msrf_imaging.reading.samples import check_unmasked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Shares of the area of an image's largest object.
_COMPARABLE = 0.1  # a third of its size across: it could as well be the one that is meant
_SMALLEST = 0.01  # less is a crumb or a letter
_DUST = 0.001  # less is not worth a word

_STRAIGHT = 0.99  # a line whose ends are this share of its length apart is open, however few its points


@attrs.frozen(eq=False, repr=False)
class Outline:
    """A curve of complex points x + iy. Make one with `read_outline`."""

    line: np.ndarray
    """A closed one runs clockwise on the screen, from its point furthest from the middle back to it."""
    closed: bool

    @property
    def points(self) -> np.ndarray:
        """The points (n, 2), none of them repeated."""
        return to_xy(self.line[:-1] if self.closed else self.line)

    @property
    def centre(self) -> tuple[float, float]:
        """x and y of the middle of its box."""
        x0, y0, x1, y1 = box_of(self.line).tolist()
        return (x0 + x1) / 2, (y0 + y1) / 2

    def sampled(self, count: int) -> np.ndarray:
        """Complex points at equal steps along it."""
        if self.closed:
            return resample(self.line, count + 1)[:-1]
        return resample(self.line, count)

    def __repr__(self) -> str:
        return f"<Outline: {len(self.points)} points, {'closed' if self.closed else 'open'}>"


Shape: TypeAlias = Outline | Source | list


def read_outline(shape: Shape, closed: bool | None = None) -> Outline:
    """From an image of one object on a plain ground, or from points: an (n, 2) array or a text file.

    An image gives the outer boundary of its largest object, dark or light, with a `DataWarning` if another
    is of comparable size. A sheet that it lies on is not an object. Points are taken as `closed` if the step
    from the last to the first is at most twice the longest other step, unless you say otherwise.

    Examples
    --------
    >>> read_outline([[0, 0], [2, 0], [2, 1], [0, 1], [0, 0]])
    <Outline: 4 points, closed>
    """
    if isinstance(shape, Outline):
        return shape if closed in (None, shape.closed) else _from_points(shape.points @ [1, 1j], closed)
    if isinstance(shape, str | os.PathLike):
        shape = File.read(shape)
    if lists_points(shape):
        with named(shape):
            return _from_points(_points_of(shape), closed)
    image = read_contrast(shape)  # type: ignore[arg-type]
    with named(shape):
        objects = Objects(image)
        outline = _from_points(objects.line(objects.largest), closed is not False)
        count = len(objects.sizes(_COMPARABLE))
    if count > 1:
        x, y = outline.centre
        _warn(
            shape,
            f"it holds {count} objects of comparable size; only the one at x={x:.0f} y={y:.0f} is traced. "
            "To take each, use --all, or read_outlines in Python",
        )
    return outline


def read_outlines(shape: Shape) -> list[Outline]:
    """`read_outline` for every object in an image, row by row from the top left.

    An object needs a hundredth of the largest one's area. A list of points is one object.

    Examples
    --------
    >>> sheet = np.zeros((40, 90))
    >>> sheet[11:30, 11:30] = sheet[6:35, 51:80] = 1
    >>> [round(outline.centre[0]) for outline in read_outlines(sheet)]
    [20, 65]
    """
    if isinstance(shape, str | os.PathLike):
        shape = File.read(shape)
    if isinstance(shape, Outline) or lists_points(shape):
        return [read_outline(shape)]
    image = read_contrast(shape)  # type: ignore[arg-type]
    with named(shape):
        objects = Objects(image)
        sizes = objects.sizes(_DUST)
        kept = objects.in_reading_order([index for index, size in sizes.items() if size >= _SMALLEST])
        outlines = [_from_points(objects.line(index), True) for index in kept]
    if left_out := len(sizes) - len(kept):
        _warn(
            shape, f"marks with under {_SMALLEST:.0%} of the largest object's area are left out: {left_out}"
        )
    return outlines


def _warn(shape: object, text: str) -> None:
    name = shape.path if isinstance(shape, File) else "an image"
    warnings.warn(f"{name}: {text}", mg.DataWarning, stacklevel=3)


def shape_paths(given: Iterable[str]) -> list[str]:
    """`image_paths`, with lists of points too. Other text among a folder's images is passed over."""
    paths = []
    for path in given:
        found = image_paths([path], SUFFIXES | point_lists.SUFFIXES, lambda each: bool(_why_stray(each)))
        has_images = not all(lists_points(File(each, b"")) for each in found)
        for each in found:
            if has_images and (cause := _why_stray(each)):
                note(f"{each} is left out, as it is not a list of points: {cause}")
            else:
                paths.append(each)
    return paths


def _why_stray(path: str) -> str | None:
    """Why a text file is no list of points. None for any other file."""
    if not lists_points(File(path, b"")):
        return None
    try:
        _points_of(File.read(path))
    except mg.FormatError as error:
        return str(error)
    except Exception:  # it may be a list of points, so the batch names it as a bad file
        return None
    return None


def lists_points(shape: object) -> bool:
    if isinstance(shape, File):
        return Path(shape.path.lower().removesuffix(".gz")).suffix in point_lists.SUFFIXES
    if isinstance(shape, np.ndarray):
        return shape.ndim < 2 or (shape.shape[1:] == (2,) and shape.dtype != bool)
    return isinstance(shape, list | tuple) and not (len(shape) and np.size(shape[0]) > 2)


def _points_of(shape: object) -> np.ndarray:
    if isinstance(shape, File):
        return point_lists.parse_points(decode(shape.data))
    check_unmasked(shape)
    if np.iscomplexobj(shape):  # type: ignore[arg-type]
        shape = to_xy(np.asarray(shape))
    points = mg.frozen_array(shape, "the points")  # type: ignore[arg-type]
    if points.ndim != 2 or points.shape[1] != 2:
        raise mg.ModelError(f"points are shaped (n, 2), not {points.shape}")
    return points @ [1, 1j]


def _from_points(line: np.ndarray, closed: bool | None) -> Outline:
    is_new = np.ones(len(line), bool)
    is_new[1:] = np.diff(line) != 0
    line = line[is_new]
    if (distinct := len(np.unique(line))) < 3:
        raise mg.ModelError(f"an outline needs at least 3 different points, and this has {distinct}")
    steps = np.abs(np.diff(line))
    gap = abs(line[-1] - line[0])
    if closed is None:
        closed = bool(gap <= 2 * steps.max() and gap < _STRAIGHT * steps.sum())
    if not closed:
        return Outline(line, False)
    ends_at_its_start = gap <= 1e-12 * steps.max()
    return _clockwise(line[:-1] if ends_at_its_start else line)


def _clockwise(ring: np.ndarray) -> Outline:
    """The closed outline through points of which none is repeated, from the one furthest from the middle."""
    steps = np.roll(ring, -1) - ring
    offsets = ring - np.average(ring + steps / 2, weights=np.abs(steps))
    is_clockwise = (offsets.conj() * steps).imag.sum() >= 0  # by the sign of its area, with y down
    ring = np.roll(ring, -int(np.abs(offsets).argmax()))
    line = np.append(ring, ring[0])
    return Outline(line if is_clockwise else line[::-1], True)


def draw_outlines(shape: Shape, outlines: Sequence[Outline], numbered: bool = False) -> "Figure":
    """What was traced, over the image if there is one."""
    from matplotlib.figure import Figure

    from msrf_imaging.detections.results import overlay

    if isinstance(shape, str | os.PathLike):
        shape = File.read(shape)
    if isinstance(shape, Outline) or lists_points(shape):
        figure = Figure(figsize=(6, 6))
        figure.add_subplot(aspect="equal").invert_yaxis()
    else:
        figure = overlay(shape, [])  # type: ignore[arg-type]
    axes = figure.axes[0]
    frame = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "red"}
    size = np.clip(100 / np.sqrt(len(outlines)), 4, 12)
    for number, outline in enumerate(outlines, 1):
        axes.plot(outline.line.real, outline.line.imag, color="red", linewidth=1.2)
        if numbered:
            axes.text(*outline.centre, str(number), fontsize=size, ha="center", va="center", bbox=frame)
    return figure
