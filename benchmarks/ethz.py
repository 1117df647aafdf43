"""`group` or `detect` on the ETHZ Shape Classes, or on INRIA Horses. Prints a Markdown table of one row.

Every drawing is sought in every image. A detection is right at a box IoU of 0.5, once for each true box.
The figure is the detection rate at 0.4 false positives an image, and its mean over the classes.
Horses are sought with scikit-image's silhouette and its mirror image, in the photographs with and without.
"""

import argparse
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from occlusion import DIRECTIONS, hide
from PIL import Image
from report import finish, goal, row, table
from skimage.data import horse

import msrf_graph as mg
from msrf_append import ShapeModel, group
from msrf_append.grouping import MIN_SCORES
from msrf_curve import detect
from msrf_imaging import Detection, Scene, iou

DRAWINGS = {
    "Applelogos": "applelogo",
    "Bottles": "bottle",
    "Giraffes": "giraffe",
    "Mugs": "mug",
    "Swans": "swan",
}
HORSES = "Horses"
DATA_HELP = (
    "its ethz/ holds models/ and a folder a class, with N.jpg, N_edges.tif and N_class.groundtruth; "
    "its horses/ holds with/ (N.jpg, N.groundtruth) and without/"
)
# The least rate at 0.4 false positives an image, and at the default threshold; then the most false positives.
GOALS = {"ethz": (0.95, 0.90, 0.1), "horses": (0.90, 0.70, 0.1), "hidden": (0.85, 0.0, 0.1)}
NO_BOXES = np.empty((0, 4))


class Picture(NamedTuple):
    path: Path
    name: str  # of its class
    boxes: np.ndarray

    def edges(self) -> np.ndarray:
        return np.asarray(Image.open(self.path.with_name(f"{self.path.stem}_edges.tif")))

    def scene(self, photograph: bool) -> Scene:
        return Scene.of(self.path) if photograph else Scene.of(self.edges(), edges=True)

    def truth(self, name: str) -> np.ndarray:
        return self.boxes if name == self.name else NO_BOXES


def load(data: Path, levels: int = 2) -> tuple[dict[str, ShapeModel], list[Picture]]:
    models = {
        name: ShapeModel.from_drawing(data / f"ethz/models/{stem}.tif", levels)
        for name, stem in DRAWINGS.items()
    }
    return models, [
        Picture(path, name, np.loadtxt(path.with_name(f"{path.stem}_{name.lower()}.groundtruth"), ndmin=2))
        for name in DRAWINGS
        for path in sorted(data.glob(f"ethz/{name}/*.jpg"))
    ]


def load_horses(data: Path, levels: int = 2) -> tuple[dict[str, ShapeModel], list[Picture]]:
    pictures = [
        Picture(path, HORSES, np.loadtxt(path.with_suffix(".groundtruth"), ndmin=2))
        for path in sorted(data.glob("horses/with/*.jpg"))
    ]
    pictures += [Picture(path, "", NO_BOXES) for path in sorted(data.glob("horses/without/*.jpg"))]
    return {HORSES: ShapeModel.from_drawing(horse(), levels)}, pictures


def hidden_scene(
    pictures: Sequence[Picture], at: int, rng: np.random.Generator, direction: str, occluder: bool
) -> Scene:
    """An edge map with its objects partly hidden. An occluder takes its edges from another class's image."""
    clutter = pictures[(at + len(pictures) // 2) % len(pictures)].edges() if occluder else None
    return Scene.of(hide(pictures[at].edges(), pictures[at].boxes, rng, direction, clutter), edges=True)


def judge(
    truths: Sequence[np.ndarray], found: Sequence[list[tuple[float, np.ndarray]]]
) -> tuple[np.ndarray, np.ndarray]:
    """The scores, descending, and which are right. `found` has each image's (score, box), best first."""
    rows = []
    for truth, detections in zip(truths, found):
        waiting = np.ones(len(truth), bool)
        for score, box in detections:
            overlaps = iou(box, truth) * waiting
            if right := overlaps.max(initial=0) >= 0.5:
                waiting[overlaps.argmax()] = False
            rows.append((-score, right))  # ties count against us
    scores, right = np.reshape(sorted(rows), (-1, 2)).T
    return -scores, right.astype(bool)


def detection_rate(truths: Sequence[np.ndarray], right: np.ndarray) -> float:
    return right[np.cumsum(~right) <= 0.4 * len(truths)].sum() / sum(map(len, truths))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help=DATA_HELP)
    images = parser.add_mutually_exclusive_group()
    images.add_argument("--photographs", action="store_true", help="use our edge detector, not the edge maps")
    images.add_argument("--horses", action="store_true", help="use INRIA Horses")
    images.add_argument("--hide", choices=DIRECTIONS, help="erase a band across 35%% of each true box")
    parser.add_argument("--occluder", action="store_true", help="give that band an outline and edges")
    parser.add_argument("--seed", type=int, default=0, help="of the bands")
    parser.add_argument("--detect", action="store_true", help="use the curve model, not `group`")
    parser.add_argument("--method", default="default")
    parser.add_argument("--levels", type=int, default=2)
    parser.add_argument("--backend")
    return parser.parse_args()


def main() -> None:
    options = _options()
    warnings.simplefilter("ignore", mg.ConvergenceWarning)
    models, pictures = (load_horses if options.horses else load)(options.data, options.levels)
    settings = {"backend": options.backend, "mirror": options.horses, "min_score": 0}
    rng = np.random.default_rng(options.seed)

    def search(model: ShapeModel, scene: Scene) -> list[Detection]:
        if options.detect:
            return detect(model.template, scene, **settings)
        return group(model, scene, method=options.method, **settings)

    photograph = options.photographs or options.horses
    search(next(iter(models.values())), pictures[0].scene(photograph))  # loads the kernels
    found: dict[str, list[list[tuple[float, np.ndarray]]]] = {name: [] for name in models}
    seconds = []
    for at, picture in enumerate(pictures):
        start = time.perf_counter()
        if options.hide:
            scene = hidden_scene(pictures, at, rng, options.hide, options.occluder)
        else:
            scene = picture.scene(photograph)
        preparing = time.perf_counter() - start
        for name, model in models.items():
            start = time.perf_counter()
            found[name].append([(each.score, np.array(each.box)) for each in search(model, scene)])
            seconds.append(preparing + time.perf_counter() - start)  # as if each search read the image anew
    rates, reported, false = [], [], []
    for name in models:
        truths = [picture.truth(name) for picture in pictures]
        scores, right = judge(truths, found[name])
        passing = scores >= MIN_SCORES[options.method]
        rates.append(detection_rate(truths, right))
        reported.append(right[passing].sum() / sum(map(len, truths)))
        false.append((~right[passing]).sum() / len(pictures))
    table(*models, "mean", "at the default threshold", "its false positives (by class)", "seconds")
    row(
        *(f"{rate:.2f}" for rate in rates),
        f"{np.mean(rates):.3f}",
        f"{np.mean(reported):.3f}",
        f"{np.mean(false):.3f} ({min(false):.2f} to {max(false):.2f})",
        f"{np.mean(seconds):.2f}",
    )
    if task := _task_with_goals(options):
        rate, kept, most = GOALS[task]
        goal(f"a rate of {rate}", np.mean(rates) >= rate)
        goal(f"{kept} at the default threshold", np.mean(reported) >= kept)
        goal(f"at most {most} false positives", np.mean(false) <= most)
    finish()


def _task_with_goals(options: argparse.Namespace) -> str | None:
    """The goals are for `group` as it comes."""
    if options.detect or options.method != "default" or options.levels != 2 or options.occluder:
        return None
    if options.horses:
        return "horses"
    return "hidden" if options.hide else "ethz"


if __name__ == "__main__":
    main()
