"""What further views cost, and how well `--negatives` holds its rate, on INRIA Horses. Prints two tables.

The views are scikit-image's horse and the first two of MPEG-7, sought both ways round. A threshold is tuned
on a random draw of the images without horses, and false positives are counted in the rest of them.
"""

import argparse
from pathlib import Path

import numpy as np
from report import finish, goal, row, table
from skimage import data

from msrf_append import ShapeModel, group
from msrf_append.grouping import MIN_SCORES
from msrf_imaging import Scene, iou
from msrf_imaging.detections.thresholds import FALSE_POSITIVES, thresholds_from

DRAWS = 1000
LEEWAY = 1.25  # the goal: the mean rate in new images is at most this many times the one asked for


def best_scores(found: list, truth: np.ndarray) -> list[float]:
    """For each true box, the best score of a detection that overlaps it by half."""
    return [
        max((each.score for each in found if iou(np.array(each.box), box) >= 0.5), default=0) for box in truth
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds horses/ and mpeg7/")
    folder = parser.parse_args().data
    drawings = [data.horse(), *(folder / f"mpeg7/horse/horse-{number}.png" for number in (1, 2))]
    models = [ShapeModel.from_drawing(drawing) for drawing in drawings]
    true: dict[int, list[float]] = {1: [], 3: []}
    false: dict[int, list[list[float]]] = {1: [], 3: []}
    for path in sorted(folder.glob("horses/with*/*.jpg")):
        scene = Scene.of(path)
        for views in true:
            found = group(models[:views], scene, mirror=True, min_score=0)
            if path.parent.name == "with":
                true[views] += best_scores(found, np.loadtxt(path.with_suffix(".groundtruth"), ndmin=2))
            else:
                false[views].append([each.score for each in found])

    def rates(views: int, least: float, images: np.ndarray) -> tuple[float, float]:
        """The share of the horses that is found, and the false positives in each of these negative images."""
        passed = [np.count_nonzero(np.array(false[views][image]) >= least) for image in images]
        return np.mean(np.array(true[views]) >= least), np.mean(passed)

    default, count = MIN_SCORES["default"], len(false[1])
    table("Views", "Horses found at the default threshold", "False positives an image")
    for views in true:
        recall, rate = rates(views, default, np.arange(count))
        row(views, f"{recall:.2f}", f"{rate:.3f}")

    table("Views", "Negatives", "Horses found", "False positives an image", "In 9 draws of 10")
    rng = np.random.default_rng(0)
    for views, size in [(1, 3), (1, 10), (1, 20), (1, 40), (3, 40)]:
        results = []
        for _ in range(DRAWS):
            tuning, others = np.split(rng.permutation(count), [size])
            scores = [{"horse": false[views][image]} for image in tuning]
            threshold = thresholds_from(scores, {"horse": default}, FALSE_POSITIVES)["horse"]
            results.append(rates(views, threshold.min_score, others))
        recall, rate = np.mean(results, axis=0)
        low, high = np.percentile(np.array(results)[:, 1], [5, 95])
        row(views, size, f"{recall:.2f}", f"{rate:.3f}", f"{low:.2f} to {high:.2f}")
        goal("the rate that was asked for", rate <= LEEWAY * FALSE_POSITIVES)
    finish()


if __name__ == "__main__":
    main()
