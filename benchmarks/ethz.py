"""`group` or `detect` on the ETHZ Shape Classes. Prints a row of a Markdown table.

Every drawing is sought in every image. A detection is right at a box IoU of 0.5, once for each true box.
The figure is the detection rate at 0.4 false positives an image, and its mean over the classes.
"""

import argparse
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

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
DATA_HELP = "its ethz/ holds models/ and a folder a class, with N.jpg, N_edges.tif and N_class.groundtruth"


class Picture(NamedTuple):
    path: Path
    name: str  # of its class
    boxes: np.ndarray

    def scene(self, photograph: bool) -> Scene:
        return (
            Scene.of(self.path)
            if photograph
            else Scene.of(self.path.with_name(f"{self.path.stem}_edges.tif"), True)
        )

    def truth(self, name: str) -> np.ndarray:
        return self.boxes if name == self.name else np.empty((0, 4))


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help=DATA_HELP)
    parser.add_argument("--photographs", action="store_true", help="use our edge detector, not the edge maps")
    parser.add_argument("--detect", action="store_true", help="use the curve model, not `group`")
    parser.add_argument("--method", default="default")
    parser.add_argument("--levels", type=int, default=2)
    parser.add_argument("--backend")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mg.ConvergenceWarning)
    models, pictures = load(options.data, options.levels)

    def search(model: ShapeModel, scene: Scene) -> list[Detection]:
        if options.detect:
            return detect(model.template, scene, backend=options.backend, min_score=0)
        return group(model, scene, method=options.method, backend=options.backend, min_score=0)

    search(models["Mugs"], pictures[0].scene(options.photographs))  # loads the kernels
    found: dict[str, list[list[tuple[float, np.ndarray]]]] = {name: [] for name in models}
    seconds = []
    for picture in pictures:
        start = time.perf_counter()
        scene = picture.scene(options.photographs)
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
    print(f"| {' | '.join(models)} | mean | seconds | rate at default threshold | its false positives |")
    cells = [*(f"{rate:.2f}" for rate in rates), f"{np.mean(rates):.3f}", f"{np.mean(seconds):.2f}"]
    print(f"| {' | '.join(cells)} | {np.mean(reported):.2f} | {np.mean(false):.3f} |")


if __name__ == "__main__":
    main()
