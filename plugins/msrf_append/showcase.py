"""A rough sketch of a cup on a saucer, found in scikit-image's photograph of one (Rachel Michetti, CC0)."""

from typing import TYPE_CHECKING

import numpy as np

import msrf_graph as mg
from msrf_append.grouping import group
from msrf_append.parts import ShapeModel
from msrf_imaging.detections.results import draw_detections, draw_part
from msrf_imaging.geometry import to_xy

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _arc(centre: complex, width: float, height: float, start: float, stop: float) -> np.ndarray:
    angles = np.radians(np.linspace(start, stop, 60))
    return to_xy(centre + width * np.cos(angles) + 1j * height * np.sin(angles)).round(6)


def _run(figure: "Figure") -> str:
    from skimage import data

    rim, cup, saucer = _arc(0, 60, 45, 0, 360), _arc(0, 60, 80, 20, 160), _arc(50j, 100, 80, -50, 230)
    model = ShapeModel.from_strokes([rim, cup, saucer])
    photograph = data.coffee()
    found = group(model, photograph)
    left, right = figure.subplots(1, 2, width_ratios=[1, 2.3])
    for root in model.roots:
        draw_part(left, model.points(root), root.number)
    left.set(aspect="equal", xticks=[], yticks=[], title="The sketch, and its largest parts")
    left.invert_yaxis()
    draw_detections(right, photograph, found)
    right.set_title("The edges that form it, by the part or sub-part that they matched")
    lines = [
        f"score {each.score:.2f}, box {[round(side) for side in each.box]}, {len(each.contours)} contours"
        for each in found
    ]
    return "\n".join([f"Found {len(found)} in the photograph, with no training:", *lines])


def showcase() -> mg.Showcase:
    return mg.Showcase("Contour grouping: find a sketch in a photograph", _run)
