"""Vessels (DRIVE) and cracks (CrackForest), learned from five photographs. Prints a Markdown table.

F1 is over all pixels of all test images, at 0.5, with no tolerance; for vessels, inside the camera's view.
Pieces are 8-connected. Times are processor seconds. No setting was tuned on the test images.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from report import finish, goal, row, table
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from msrf_imaging import read_image
from msrf_patterns import learn, restore
from msrf_patterns.photographs.reading import read_labels
from msrf_patterns.photographs.scores import best_threshold, score

GOALS = {"vessels": 0.81, "cracks": 0.70}
EXAMPLES = 5
# Of each folder's images, by name.
PARTS = {
    "test": {"vessels": np.s_[10:], "cracks": np.s_[6::2]},
    "tuning": {"vessels": np.s_[5:10], "cracks": np.s_[5::4]},
}
FOREST_PIXELS = 8000  # of each image

Images = Sequence[np.ndarray]


def read(folder: Path, part: slice) -> tuple[Images, Images]:
    """The photographs and their labels."""
    paths = sorted(folder.glob("images/*"))[part]
    labels = []
    for path in paths:
        view = folder / "view" / f"{path.stem}.png"
        labels.append(read_labels(folder / "labels" / view.name, view if view.exists() else None))
    return [read_image(path) for path in paths], labels


def judge(
    title: str, find: Callable[[np.ndarray], Any], inputs: Images, labels: Images, learning: str
) -> float:
    """Prints the row, and returns its F1."""
    start = time.process_time()
    found = [np.asarray(find(image)) > 0.5 for image in inputs]
    seconds = (time.process_time() - start) / len(inputs)
    f1, pieces, true_pieces = score(found, labels)
    mean = np.mean([score([on], [own]).f1 for on, own in zip(found, labels)])
    row(title, f"{f1:.3f}", f"{mean:.3f}", pieces, true_pieces, learning, f"{seconds:.1f}")
    return f1


def ours(title: str, examples: dict[str, Any], inputs: Images, labels: Images) -> float:
    start = time.process_time()
    model: Any = learn(**examples)
    learning = f"{time.process_time() - start:.0f}"
    judge(f"{title}, evidence alone", model.evidence.probabilities, inputs, labels, "")
    return judge(
        f"{title}, with the prior", lambda image: restore(image, model=model), inputs, labels, learning
    )


def forests(photographs: Images, labels: Images, others: Images) -> tuple[Images, Images]:
    """A random forest's probabilities: for each example from the rest, and for `others` from all."""
    rng = np.random.default_rng(0)
    tables = [multiscale_basic_features(image, channel_axis=-1) for image in photographs]
    chosen = [rng.choice(np.flatnonzero(~np.ma.getmaskarray(own)), FOREST_PIXELS) for own in labels]
    rows = np.array([table.reshape(-1, table.shape[-1])[at] for table, at in zip(tables, chosen)])
    on = np.array([np.ravel(own)[at] for own, at in zip(labels, chosen)])

    def fitted(used: np.ndarray) -> RandomForestClassifier:
        forest = RandomForestClassifier(30, min_samples_leaf=3, random_state=0)
        return forest.fit(np.concatenate(rows[used]), np.concatenate(on[used]))

    def applied(forest: RandomForestClassifier, table: np.ndarray) -> np.ndarray:
        return forest.predict_proba(table.reshape(-1, table.shape[-1]))[:, 1].reshape(table.shape[:2])

    numbers = np.arange(len(tables))
    held_out = [applied(fitted(numbers != number), tables[number]) for number in numbers]
    whole = fitted(numbers >= 0)
    return held_out, [applied(whole, multiscale_basic_features(image, channel_axis=-1)) for image in others]


def threshold_of(probabilities: Images, labels: Images) -> float:
    known = [image[~np.ma.getmaskarray(own)] for image, own in zip(probabilities, labels)]
    return best_threshold(np.concatenate(known), np.concatenate([np.ma.compressed(own) for own in labels]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has vessels/ and cracks/")
    parser.add_argument("--sets", nargs="+", choices=GOALS, default=list(GOALS))
    parser.add_argument("--part", choices=PARTS, default="test")
    parser.add_argument("--forest", action="store_true", help="start from a random forest's probabilities")
    options = parser.parse_args()

    table("Method", "F1", "Mean F1 of an image", "Pieces", "True pieces", "Learning, s", "An image, s")
    for name in options.sets:
        photographs, maps = read(options.data / name, np.s_[:EXAMPLES])
        inputs, labels = read(options.data / name, PARTS[options.part][name])
        if not options.forest:
            f1 = ours(name, {"maps": maps, "inputs": photographs}, inputs, labels)
            goal(f"an F1 of {GOALS[name]} on {name}", f1 >= GOALS[name])
            continue
        held_out, inputs = forests(photographs, maps, inputs)
        best = threshold_of(held_out, maps)
        judge(f"{name}, forest at 0.5", np.asarray, inputs, labels, "")
        own = judge(
            f"{name}, forest at its held-out best, {best:.2f}", partial(np.less, best), inputs, labels, ""
        )
        mended = ours(f"{name}, from the forest", {"maps": maps, "probabilities": held_out}, inputs, labels)
        goal(f"no worse than the forest on {name}", mended >= own)
    finish()


if __name__ == "__main__":
    main()
