"""Fits the weights in `msrf_imaging.detections.weights`, and compares the fields on drawings left out.

1. Rank: logistic regression of each object's best candidate against the clearly wrong ones. The images are
   ETHZ's edge maps, whole and partly hidden, its photographs, and INRIA Horses.
2. Scale: false detections thin out exponentially with the sum above chance, which is scaled to say how many
   there are. As a check, a disc and twelve MPEG-7 silhouettes should then meet equally good accidents.

It prints the detection rates with each drawing scored by weights from the other five. Every field gets
the same poses, and weights of its own. To save time, an ETHZ image is
searched for its own drawing and for one other, whose false positives count four times.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ethz import DATA_HELP, DRAWINGS, HORSES, NO_BOXES, Picture, hidden_scene, judge, load, load_horses
from sklearn.linear_model import LogisticRegression

from msrf_append import ShapeModel
from msrf_append.grouping_field import match_parts
from msrf_curve.detection import choose_points
from msrf_imaging import Scene, iou
from msrf_imaging.detections.measurements import measure
from msrf_imaging.detections.poses import Poses, propose_poses
from msrf_imaging.detections.results import best_apart
from msrf_imaging.detections.scene import Level
from msrf_imaging.detections.verification import ACCIDENTS, above_chance, boxes_of
from msrf_imaging.detections.warping import Choice, fit_outlines

_SHRINKAGE = 3.0
_BANDS_SEEDS = 11, 12, 13  # not the benchmark's
_ERASED = [f"erased {seed}" for seed in _BANDS_SEEDS]
# An object's weight beside a wrong candidate's: the hardest objects matter. A horse is seen only once.
_IMPORTANCE = {"edge maps": 12, "photographs": 12, "horses": 24, "occluded": 4} | dict.fromkeys(_ERASED, 2)
_HARDEST = 12_000  # of the wrong candidates
_WRONG = 0.35  # the IoU below which a candidate is clearly wrong
_TAIL = 0.05, 1.0  # the false positives an image between which the scale is fitted
_EMPTIEST = 2  # percent of the searches, whose median sums are below the floor
_BEST = 12  # the detections of a search that can matter
_COLUMNS = {
    "Edge maps": ["edge maps"],
    "Photographs": ["photographs"],
    "Band erased": _ERASED,
    "Band with an occluder's edges": ["occluded"],
    "Horses": ["horses"],
}

Field = Callable[[ShapeModel, Level, Poses], Choice]
Trial = tuple[str, str, Scene, np.ndarray]  # a search's set of images, drawing, scene and true boxes


def _no_field(model: ShapeModel, level: Level, poses: Poses) -> Choice:
    return Choice(np.full(poses.outlines.shape, -1), np.zeros(len(poses.sizes)))


_parts = partial(match_parts, backend="junction-tree", rng=None)
FIELDS: dict[str, Field] = {
    "none": _no_field,
    "one-level": lambda model, *rest: _parts(ShapeModel(model.template, tuple(model.pieces)), *rest),
    "append": _parts,
    "curve": lambda model, *rest: choose_points(model.template, None, np.random.default_rng(0), *rest),
}
SHIPPED = {"append": "GROUP", "curve": "DETECT"}
# The energy of append nodes already says how much of each chain is explained. The other fields need telling.
_UNUSED = {"append": ("explained", "one chain")}


class Rank(NamedTuple):
    weights: np.ndarray
    floor: float
    ceiling: float


class Search(NamedTuple):
    images: str  # which set
    name: str  # of the drawing
    truth: np.ndarray
    names: list[str]  # of the measurements
    measurements: np.ndarray  # (candidates, names)
    boxes: np.ndarray
    overlaps: np.ndarray  # (true boxes, candidates)
    regions: np.ndarray

    @property
    def copies(self) -> int:
        """How many searches it stands for."""
        return 1 if len(self.truth) or self.name == HORSES else len(DRAWINGS) - 1

    def judged(self, rank: Rank) -> tuple[np.ndarray, np.ndarray]:
        """The sums of its detections that are right, and of those that are false."""
        sums = above_chance(self.measurements @ rank.weights, self.regions, rank.floor, rank.ceiling)
        found = [(sums[at], self.boxes[at]) for at in best_apart(self.boxes, sums)[:_BEST]]
        sums, right = judge([self.truth], [found])
        return sums[right], np.repeat(sums[~right], self.copies)


def all_trials(pictures: list[Picture], horses: list[Picture]) -> Iterator[Trial]:
    names = list(DRAWINGS)
    for images, photograph in (("edge maps", False), ("photographs", True)):
        for at, picture in enumerate(pictures):
            scene = picture.scene(photograph)
            other = names[(names.index(picture.name) + 1 + (at + 2 * photograph) % 4) % len(names)]
            yield images, picture.name, scene, picture.boxes
            yield images, other, scene, NO_BOXES
    for images, seed in (*zip(_ERASED, _BANDS_SEEDS), ("occluded", _BANDS_SEEDS[-1] + 1)):
        rng = np.random.default_rng(seed)
        for at, picture in enumerate(pictures):
            scene = hidden_scene(pictures, at, rng, "either", occluder=images == "occluded")
            yield images, picture.name, scene, picture.boxes
    for picture in horses:
        yield "horses", HORSES, picture.scene(True), picture.boxes


def other_drawings(data: Path) -> dict[str, ShapeModel]:
    files = [min(folder.iterdir()) for folder in sorted((data / "mpeg7").iterdir())[::2]]
    disc = np.hypot(*np.mgrid[-50:51, -50:51]) < 40
    return {"disc": ShapeModel.from_drawing(disc)} | {
        file.parent.name: ShapeModel.from_drawing(file) for file in files
    }


def few_trials(names: Iterable[str], pictures: list[Picture], horses: list[Picture]) -> Iterator[Trial]:
    """Every drawing in the same few images."""
    scenes = [(picture, picture.scene(False)) for picture in pictures[::16]]
    scenes += [(picture, picture.scene(True)) for picture in horses if not picture.name][::11]
    for name in names:
        for picture, scene in scenes:
            yield "few", name, scene, picture.truth(name)


def search_all(
    trials: Iterable[Trial], fields: list[str], models: dict[str, ShapeModel]
) -> dict[str, list[Search]]:
    """Each field's searches."""
    searches: dict[str, list[Search]] = {field: [] for field in fields}
    for images, name, scene, truth in trials:
        model, template = models[name], models[name].template
        posed = [(level, propose_poses(template, level, name == HORSES, False)) for level in scene.levels]
        posed = [(level, poses) for level, poses in posed if len(poses.sizes)]
        regions = np.concatenate([poses.regions + 1j * level.step for level, poses in posed])  # by level
        corner = [scene.levels[0].width - 1, scene.levels[0].height - 1]
        for field in fields:
            fitted = [(*each, fit_outlines(template, *each, FIELDS[field](model, *each))) for each in posed]
            measured = [measure(template, *each) for each in fitted]
            names = [each for each in measured[0] if each not in _UNUSED.get(field, ())]
            rows = np.concatenate([np.column_stack([values[each] for each in names]) for values in measured])
            boxes = np.concatenate([boxes_of(template, *each) for each in fitted]).clip(0, corner * 2)
            overlaps = iou(boxes, truth[:, None])
            searches[field].append(Search(images, name, truth, names, rows, boxes, overlaps, regions))
    return searches


def fit_rank(searches: list[Search]) -> Rank:
    wrong = np.concatenate([s.measurements[s.overlaps.max(axis=0, initial=0) < _WRONG] for s in searches])
    objects, importance = [], []
    for each in searches:
        for overlaps in each.overlaps:
            if overlaps.max() >= 0.5:
                objects.append(each.measurements[overlaps >= 0.5])
                importance.append(_IMPORTANCE[each.images])
    mean, deviation = wrong.mean(axis=0), wrong.std(axis=0) + 1e-9
    weights = np.array([float(name == "pose") for name in searches[0].names])
    regression = LogisticRegression(C=1 / _SHRINKAGE, solver="newton-cholesky")
    for _ in range(4):  # which candidates are the best, and the hardest, depends on the weights
        right = [rows[(rows @ weights).argmax()] for rows in objects]
        hardest = wrong[np.argsort(-wrong @ weights)[:_HARDEST]]
        rows = (np.vstack([right, hardest]) - mean) / deviation
        is_right = np.arange(len(rows)) < len(right)
        regression.fit(rows, is_right, np.append(importance, np.ones(len(hardest))))
        weights = regression.coef_[0] / deviation
    medians = [np.median(each.measurements @ weights) for each in searches]
    return Rank(weights, np.percentile(medians, _EMPTIEST), max(medians))


def credits(searches: list[Search], images: str, name: str, rank: Rank) -> np.ndarray:
    """What each image of a class adds to the class's detection rate, at 0.4 false positives an image.

    The partly hidden maps take the other classes' images from the whole ones.
    """
    others = "photographs" if images == "photographs" else "edge maps"
    own = [s for s in searches if s.name == name and s.images == (images if s.copies == 1 else others)]
    right, false = zip(*(each.judged(rank) for each in own))
    threshold = np.sort(np.concatenate(false))[::-1][int(0.4 * sum(each.copies for each in own))]
    found = [np.sum(sums > threshold) for sums, each in zip(right, own) if len(each.truth)]
    return np.array(found) / sum(len(each.truth) for each in own)


def held_out_credits(searches: list[Search]) -> dict[str, np.ndarray]:
    """For each column, what each image adds to the mean rate over the classes and the draws of the bands."""
    ranks = {name: fit_rank([s for s in searches if s.name != name]) for name in (*DRAWINGS, HORSES)}
    columns = {}
    for column, draws in _COLUMNS.items():
        names = [HORSES] if column == "Horses" else DRAWINGS
        by_draw = [[credits(searches, images, name, ranks[name]) for name in names] for images in draws]
        columns[column] = np.mean([np.concatenate(classes) for classes in by_draw], axis=0) / len(names)
    return columns


def print_ablation(searches: dict[str, list[Search]]) -> None:
    """The last column pairs the images with a band erased, and gives the standard error over them."""
    results = {field: held_out_credits(own) for field, own in searches.items()}
    print("| Field |", *(f"{column} |" for column in _COLUMNS), "Lead of `append`, band erased |")
    print("|---" * (len(_COLUMNS) + 2) + "|")
    for field, columns in results.items():
        lead = ""
        if "append" in results and field != "append":
            gains = results["append"]["Band erased"] - columns["Band erased"]
            lead = f"{gains.sum():.3f} ± {gains.std(ddof=1) * np.sqrt(len(gains)):.3f}"
        print(f"| `{field}` |", *(f"{each.sum():.3f} |" for each in columns.values()), lead, "|")


def fit_scale(searches: list[Search], rank: Rank) -> tuple[float, float]:
    """(a, b), such that ACCIDENTS * exp(-a * sum - b) false detections an image pass a sum."""
    whole = [each for each in searches if each.images in ("edge maps", "photographs")]
    sums = np.sort(np.concatenate([each.judged(rank)[1] for each in whole]))[::-1]
    counts = np.arange(1, len(sums) + 1) / sum(each.copies for each in whole)
    tail = (counts > _TAIL[0]) & (counts < _TAIL[1])
    return tuple(np.polyfit(sums[tail], -np.log(counts[tail] / ACCIDENTS), 1, w=1 / counts[tail]))


def print_weights(constant: str, searches: list[Search], few: list[Search]) -> None:
    rank = fit_rank(searches)
    scale, bias = fit_scale(searches, rank)
    values = dict(zip(searches[0].names, scale * rank.weights))
    values |= {"floor": scale * rank.floor, "ceiling": scale * rank.ceiling, "bias": bias}
    print(
        f"\n{constant} = {{",
        *(f'    "{name}": {value:.4g},' for name, value in values.items()),
        "}",
        sep="\n",
    )
    drawings = len({each.name for each in few})
    best = np.reshape([scale * each.judged(rank)[1].max() for each in few], (drawings, -1))
    print(f"Among drawings, the best accident deviates by {best.mean(axis=1).std():.2f} nats.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help=DATA_HELP)
    parser.add_argument("--fields", nargs="+", choices=FIELDS, default=list(FIELDS), help="by default, all")
    parser.add_argument("--weights", action="store_true", help="also print the weights to ship")
    options = parser.parse_args()
    models, pictures = load(options.data)
    horse, horses = load_horses(options.data)
    models |= horse
    searches = search_all(all_trials(pictures, horses), options.fields, models)
    print_ablation(searches)
    if not options.weights:
        return
    models |= other_drawings(options.data)
    shipped = [field for field in SHIPPED if field in searches]
    for field, few in search_all(few_trials(models, pictures, horses), shipped, models).items():
        print_weights(SHIPPED[field], searches[field], few)


if __name__ == "__main__":
    main()
