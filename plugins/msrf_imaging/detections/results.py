"""What a detector reports, as JSON and as a picture."""

import colorsys
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from msrf_imaging.detections.outlining import Boundary, Loop
from msrf_imaging.detections.template import Template, unit
from msrf_imaging.geometry import suppress, to_xy
from msrf_imaging.reading.files import Source, read_contrast

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

OVERLAP = 0.4  # the intersection over union at which two boxes are one object
UNNAMED = "shape"  # the class of drawings that came with no name
_LARGEST_PICTURE = 1600  # pixels; a larger image is thinned for drawing
_GOLDEN_TURN = 0.382  # of the colour wheel, from one part to the next, so that no two near ones look alike
_NUMBERED = 1 / 15  # of the image's side: a contour that spans less is too small to bear its number
_HEADROOM = 0.025  # of the image's side: with so much room above a box, its title stands outside it
_BESIDE = 10  # typographic points from a contour to its number, which would otherwise hide a narrow object


@attrs.frozen(eq=False)
class Detection:
    """One instance of a shape. Coordinates are pixels [x, y] of the image."""

    score: float
    """From 0 to 1. Higher is better, and it compares across images."""
    box: tuple[float, float, float, float]
    """x0, y0, x1, y1. It holds as much of the bent drawing as is in the image."""
    contours: tuple[np.ndarray, ...] = attrs.field(repr=False)
    """The stretches of image edge that form it, each (n, 2)."""
    parts: tuple[int, ...]
    """For each contour, the number of the part of the drawing that it matched."""
    drawn: tuple[np.ndarray, ...] = attrs.field(repr=False)
    """For each contour, the points (m, 2) of the drawing that it matched."""
    strokes: tuple[np.ndarray, ...] = attrs.field(default=(), repr=False)
    """The whole drawing, bent onto the image: each stroke (n, 2). A closed one ends at its first point."""
    outline: tuple[np.ndarray, ...] = attrs.field(default=(), repr=False)
    """A closed line (n, 2) around each piece, cut to the image. Empty if the drawing encloses nothing."""
    holes: tuple[np.ndarray, ...] = attrs.field(default=(), repr=False)
    """A closed line (n, 2) around each hole."""
    label: str = UNNAMED
    """Its class."""
    drawing: str | int = 0
    """The drawing that found it: its path or, if it has none, its place among its class's views."""

    @property
    def rounded_score(self) -> float:
        """The score as files give it."""
        return float(f"{self.score:.8g}")

    def of_drawing(self, label: str, drawing: str | int, boundary: Boundary) -> "Detection":
        """With its names, and with the drawing's boundary bent as the strokes were."""
        points = np.concatenate(self.strokes) @ np.array([1, 1j])

        def placed(loops: Sequence[Loop]) -> tuple[np.ndarray, ...]:
            rings = [_cut_to(self.box, to_xy(loop.on(points))) for loop in loops]
            return tuple(ring for ring in rings if len(ring))

        outline, holes = placed(boundary.outline), placed(boundary.holes)
        return attrs.evolve(self, outline=outline, holes=holes, label=label, drawing=drawing)

    def as_json(self) -> dict[str, Any]:
        return {
            "label": self.label,
            "drawing": self.drawing,
            "score": self.rounded_score,
            "box": np.round(self.box, 1).tolist(),
            "outline": _listed(self.outline),
            "holes": _listed(self.holes),
            "strokes": _listed(self.strokes),
            "contours": _listed(self.contours),
            "parts": list(self.parts),
            "drawn": _listed(self.drawn),
        }


class Detections(list[Detection]):
    """A list of what was found in an image, the best first, which also knows what was left out."""

    def __init__(self, min_scores: Mapping[str, float]) -> None:
        self.min_scores = dict(min_scores)
        """The threshold of each class that was sought."""
        self.scores: dict[str, list[float]] = {label: [] for label in min_scores}
        """For each class, the scores of all its candidates, kept or not, from the highest."""
        self.best_dropped: Detection | None = None
        """The best candidate that scored below its threshold."""


def _listed(lines: Sequence[np.ndarray]) -> list[list[list[float]]]:
    return [line.round(1).tolist() for line in lines]


def _cut_to(box: Sequence[float], ring: np.ndarray) -> np.ndarray:
    """What a box holds of a closed line (n, 2), closed along its sides (Sutherland and Hodgman, 1974)."""
    for axis, side, outward in zip((0, 1, 0, 1), box, (-1, -1, 1, 1)):
        past = (ring[:, axis] - side) * outward
        outside = past > 0
        if outside.all():
            return ring[:0]
        if outside.any():
            steps = np.flatnonzero(outside[:-1] != outside[1:])
            shares = past[steps] / (past[steps] - past[steps + 1])
            crossings = ring[steps] + shares[:, None] * (ring[steps + 1] - ring[steps])
            kept = np.insert(~outside[:-1], steps + 1, True)
            ring = np.insert(ring[:-1], steps + 1, crossings, axis=0)[kept]
            ring = np.vstack([ring, ring[:1]])
    return ring.clip(box[:2], box[2:])  # against rounding


def strokes_of(template: Template, points: np.ndarray) -> tuple[np.ndarray, ...]:
    """`Detection.strokes`, from where each of a template's points (M,) lies in the image."""
    strokes = []
    for start, stop in itertools.pairwise(template.starts.tolist()):
        indices = list(range(start, stop))
        if template.after[stop - 1] == start:
            indices.append(start)
        strokes.append(to_xy(points[indices]))
    return tuple(strokes)


def best_apart(boxes: np.ndarray, scores: np.ndarray) -> list[int]:
    """The candidates, best first, without those that repeat a better one."""
    return suppress(boxes, scores, OVERLAP)


def distinct(detections: Sequence[Detection], width: int, height: int) -> list[Detection]:
    """`best_apart` for detections, with their boxes cut to the image."""
    boxes = np.reshape([each.box for each in detections], (-1, 4)).clip(0, [width - 1, height - 1] * 2)
    kept = best_apart(boxes, np.array([each.score for each in detections]))
    return [attrs.evolve(detections[index], box=tuple(boxes[index].tolist())) for index in kept]


def draw_part(axes: "Axes", points: np.ndarray, number: int) -> None:
    """A line in the colour of a part's number, with that number on it."""
    _draw_line(axes, points, number)
    _draw_number(axes, points, number, offset=0j)


def _colour(number: int) -> tuple[float, float, float]:
    return colorsys.hsv_to_rgb(number * _GOLDEN_TURN % 1, 0.95, 0.95)


def _draw_line(axes: "Axes", points: np.ndarray, number: int) -> None:
    axes.plot(points[:, 0], points[:, 1], color=_colour(number), linewidth=2.5, solid_capstyle="round")


def _draw_number(axes: "Axes", points: np.ndarray, number: int, offset: complex) -> None:
    """At an offset from the line's middle, in typographic points with y downwards."""
    axes.annotate(
        str(number),
        tuple(points[len(points) // 2]),
        (offset.real, -offset.imag),
        textcoords="offset points",
        fontsize=7,
        ha="center",
        va="center",
        bbox={"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": _colour(number)},
    )


def _outwards(contour: np.ndarray, detection: Detection) -> complex:
    """The unit normal at a contour's middle, on the side where the detection's contours leave more room."""
    line = contour @ [1, 1j]
    middle = line[len(line) // 2]
    normal = 1j * unit(line[len(line) * 3 // 4] - line[len(line) // 4])
    others = np.concatenate(detection.contours) @ [1, 1j]
    crowding = (unit(others - middle) * normal.conjugate()).real.sum()
    return complex(-normal if crowding > 0 else normal)


def draw_detections(axes: "Axes", image: Source, detections: Sequence[Detection]) -> None:
    """The image, faded, with each detection's box, class, score and outline, and its contours by part."""
    from matplotlib.patches import Rectangle

    pixels = read_contrast(image)
    height, width = pixels.shape[:2]
    step = math.ceil(max(height, width) / _LARGEST_PICTURE)
    extent = (-0.5, width - 0.5, height - 0.5, -0.5)
    axes.imshow(0.3 + 0.6 * pixels[::step, ::step], cmap="gray", vmin=0, vmax=1, extent=extent)
    for detection in detections:
        x0, y0, x1, y1 = detection.box
        axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, edgecolor="black", linewidth=0.8))
        frame = {"facecolor": "black", "pad": 1.5}
        title = f"{detection.score:.2f}"
        if detection.label != UNNAMED:
            title = f"{_printable(detection.label)} {title}"
        side = "bottom" if y0 > _HEADROOM * max(height, width) else "top"
        axes.text(x0, y0, title, color="white", fontsize=8, va=side, bbox=frame, parse_math=False, zorder=4)
        _draw_outline(axes, detection)
        for contour, part in zip(detection.contours, detection.parts):
            _draw_line(axes, contour, part)
            if np.ptp(contour, axis=0).max() > _NUMBERED * max(height, width):
                _draw_number(axes, contour, part, _BESIDE * _outwards(contour, detection))
    axes.set(xlim=extent[:2], ylim=extent[2:], xticks=[], yticks=[])


def _printable(label: object) -> str:
    """A file's name need not be valid Unicode."""
    return str(label).encode(errors="replace").decode()


def _draw_outline(axes: "Axes", detection: Detection) -> None:
    """White with a dark rim, so that it shows on any ground and on both sides of the contours."""
    for colour, width in (("black", 6.0), ("white", 4.6)):
        for line in (*detection.outline, *detection.holes) or detection.strokes:
            axes.plot(line[:, 0], line[:, 1], color=colour, linewidth=width, solid_capstyle="round")


def overlay(image: Source, detections: Sequence[Detection]) -> "Figure":
    """`draw_detections` in a figure of the image's shape."""
    from matplotlib.figure import Figure

    pixels = read_contrast(image)
    figure = Figure(figsize=tuple(np.maximum(9 * np.array(pixels.shape[1::-1]) / max(pixels.shape[:2]), 1)))
    draw_detections(figure.add_axes((0, 0, 1, 1)), pixels, detections)
    return figure
