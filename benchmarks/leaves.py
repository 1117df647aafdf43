"""How often `msrf classify` and `msrf mean` are right, and whether they know when they are not.

It prints Markdown tables. Shapes are described once, and the splits are trained with what
`ShapeClassifier` calls.
"""

import argparse
import csv
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from report import finish, goal, note, row, table
from shapes import labelled, msrf
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from msrf_curve import distances, landmarks, mean_shape, read_outline
from msrf_curve.classification import confidence, model
from msrf_curve.classification.resolution import DETAILS, Example, Versions
from msrf_curve.landmarks import normalised
from msrf_imaging.geometry import resample
from msrf_imaging.reading.outlines import Shape

KEW = "kew/*/*"
SWEDISH = "leaves/*/*/*"
MPEG = "mpeg7/*/*"
MPEG_REST = "mpeg7-rest/*/*"
STRANGERS = (0.15, 0.1)  # for each known shape, when the weights are learned: of its kind, and of another


class Query:
    """A shape to label, which keeps its features from one split to the next."""

    def __init__(self, versions: Versions) -> None:
        self.detail = versions.detail
        self.features = cache(versions.features)
        self.redrawn = versions.redrawn


def queries(shapes: Iterable[Shape]) -> list[Query]:
    return [Query(Versions.of(shape)) for shape in shapes]


def as_queries(examples: list[Example]) -> list[Query]:
    return [Query(example.versions) for example in examples]


@cache
def examples(data: Path, pattern: str) -> tuple[list[Example], np.ndarray]:
    paths, labels = labelled(data, pattern)
    return [Example.of(path) for path in paths], labels


def reduced(path: Path, factor: int, how: Image.Resampling = Image.Resampling.LANCZOS) -> np.ndarray:
    image = Image.open(path).convert("L")
    return np.asarray(image.resize((image.width // factor, image.height // factor), how))


def untuned(labels: np.ndarray) -> np.ndarray:
    """Marks the three Kew species in ten that no setting was chosen on."""
    return np.unique(labels, return_inverse=True)[1] % 10 >= 7


def splits(labels: np.ndarray, each: int, count: int) -> Iterator[np.ndarray]:
    """Masks of the training examples, with `each` of every class chosen at random."""
    rng = np.random.default_rng(1)
    members = [np.flatnonzero(labels == name) for name in np.unique(labels)]
    for _ in range(count):
        yield np.isin(np.arange(len(labels)), [rng.choice(own, each, replace=False) for own in members])


def picked(shapes: Sequence, mask: np.ndarray) -> list:
    return [shapes[index] for index in np.flatnonzero(mask)]


def answers(classifier: model.ClassModel, shapes: Sequence) -> tuple[np.ndarray, np.ndarray]:
    """The labels, and the confidences."""
    confidences = np.array([np.multiply(*classifier.judge(shape)) for shape in shapes])
    return classifier.classes[confidences.argmax(axis=1)], confidences.max(axis=1)


def auroc(known: Sequence[float], unknown: Sequence[float]) -> float:
    return roc_auc_score([1] * len(known) + [0] * len(unknown), [*known, *unknown])


def resolution(data: Path) -> None:
    """Kew, from 7 leaves a species, over 10 splits."""
    paths, labels = labelled(data, KEW)
    known = {"full": examples(data, KEW)[0], "quarter": [Example.of(reduced(path, 4)) for path in paths]}
    is_small = np.unique(labels, return_inverse=True)[1] % 2
    known["half the species at each"] = [pair[small] for *pair, small in zip(*known.values(), is_small)]
    shapes = {
        "full": as_queries(known["full"]),
        "half": queries(reduced(path, 2) for path in paths),
        "quarter": as_queries(known["quarter"]),
        "half, in black and white": queries(reduced(path, 2, Image.Resampling.NEAREST) for path in paths),
        "100 points": queries(resample(example.versions.lines[0], 101) for example in known["full"]),
    }
    goals = {"full": 0.98, "half": 0.97, "quarter": 0.9}

    table("trained at", "tested at", "right", "mean confidence", "right, on the untuned species")
    for trained, own in known.items():
        masks = list(splits(labels, 7, 10))
        classifiers = [model.train(picked(own, mask), labels[mask]) for mask in masks]
        truths = np.concatenate([labels[~mask] for mask in masks])
        for size in shapes if trained == "full" else ["full"]:
            found = [answers(each, picked(shapes[size], ~mask)) for each, mask in zip(classifiers, masks)]
            said, sure = map(np.concatenate, zip(*found))
            right = said == truths
            row(
                trained,
                size,
                f"{right.mean():.1%}",
                f"{sure.mean():.3f}",
                f"{right[untuned(truths)].mean():.1%}",
            )
            goal(f"confidence at {size}", sure.mean() <= right.mean() + 0.05)
            if trained == "full" and size in goals:
                goal(f"accuracy at {size}", right.mean() >= goals[size])


def strangers(data: Path) -> None:
    """Some classes are left out of training, and shapes of another kind are shown too."""
    far = as_queries(examples(data, MPEG_REST)[0])
    table(
        "known classes",
        "examples a class",
        "right",
        "mean confidence",
        "AUROC, classes left out",
        "of those, pass 0.5",
        "other kinds pass 0.5",
    )
    for name, pattern, others in [
        ("Kew", KEW, far),
        ("Swedish", SWEDISH, far),
        ("MPEG-7", MPEG_REST, as_queries(examples(data, KEW)[0])),
    ]:
        own, labels = examples(data, pattern)
        shapes = as_queries(own)
        classes = np.unique(labels)
        for count, each in [(len(classes) * 9 // 10, 7), (len(classes) * 9 // 10, 1), (2, 7), (2, 1)]:
            rng = np.random.default_rng(2)
            order = rng.permutation(classes)
            right, known, unknown, alien = [], [], [], []
            for turn, mask in enumerate(splits(labels, each, 10 if count > 2 else 30)):
                shift = turn * (len(classes) - count)  # so that each class is left out in its turn
                chosen = np.roll(order, shift)[:count] if count > 2 else rng.permutation(classes)[:2]
                inside = np.isin(labels, chosen)
                classifier = model.train(picked(own, mask & inside), labels[mask & inside])
                said, sure = answers(classifier, picked(shapes, ~mask & inside))
                right += list(said == labels[~mask & inside])
                known += list(sure)
                unknown += list(
                    answers(classifier, picked(shapes, ~inside)[turn % 2 :: 2 if count > 2 else 9])[1]
                )
                alien += list(answers(classifier, others[turn % 5 :: 5])[1])
            area = auroc(known, unknown)
            passing = [np.mean(np.greater(sure, 0.5)) for sure in (unknown, alien)]
            figures = f"{np.mean(right):.1%}", f"{np.mean(known):.3f}", f"{area:.3f}"
            row(f"{count} of {name}", each, *figures, *(f"{share:.1%}" for share in passing))
            if name == "Kew" and count > 2 and each == 7:
                goal("strangers", area >= 0.95 and passing[1] <= 0.02 and np.mean(known) >= 0.85)


def swedish(data: Path) -> None:
    own, labels = examples(data, SWEDISH)
    shapes = as_queries(own)
    table("method", "scans a species", "accuracy", "deviation over splits")
    for each in (25, 5, 1):
        accuracies = []
        for mask in splits(labels, each, 50):
            classifier = model.train(picked(own, mask), labels[mask])
            accuracies.append(100 * np.mean(answers(classifier, picked(shapes, ~mask))[0] == labels[~mask]))
        row("class model", each, f"{np.mean(accuracies):.2f}", f"{np.std(accuracies):.2f}")

    matrix = distances(labelled(data, SWEDISH)[0])
    accuracies = []
    for mask in splits(labels, 25, 50):
        accuracies.append(100 * np.mean(labels[mask][matrix[~mask][:, mask].argmin(axis=1)] == labels[~mask]))
    row("nearest neighbour", 25, f"{np.mean(accuracies):.2f}", f"{np.std(accuracies):.2f}")


def command(data: Path) -> None:
    text, seconds = msrf("classify", data / "leaves/train", *sorted(data.glob("leaves/val/*")))
    rows = list(csv.DictReader(io.StringIO(text)))
    right = np.mean([Path(each["image"]).parent.name == each["label"] for each in rows])
    sure = np.mean([float(each["confidence"]) for each in rows])
    note(
        f"`msrf classify` from `train/` to `val/`: {right:.2%} of {len(rows)} right, "
        f"mean confidence {sure:.2%}, in {seconds:.0f} s."
    )
    goal("Swedish leaves", right >= 0.99)


def ends(data: Path) -> None:
    """Each species is averaged from scans that were turned at random. Which way does each then face?"""
    kew, species = labelled(data, KEW)
    groups = {
        "Kew, tuned on": (picked(kew, ~untuned(species)), species[~untuned(species)]),
        "Kew, held out": (picked(kew, untuned(species)), species[untuned(species)]),
        "Swedish `train/`, tuned on": labelled(data, "leaves/train/*/*"),
        "Swedish `val/`, held out": labelled(data, "leaves/val/*/*"),
    }
    rng = np.random.default_rng(0)
    table(
        "Leaves", "Scans", "Face against their scan", "Without the check", "In species", "Of those, warned of"
    )
    means = 0
    needless = 0
    for name, (paths, labels) in groups.items():
        scans = [
            [read_outline(path).line for path in picked(paths, labels == label)]
            for label in np.unique(labels)
        ]
        turned = [[line * np.exp(2j * np.pi * rng.random()) for line in lines] for lines in scans]
        counts, warned = map(np.array, zip(*map(facing_backwards, scans, turned)))
        with mock.patch.object(landmarks, "_with_ends_checked", lambda found, *_: found):
            unchecked = sum(count for count, _ in map(facing_backwards, scans, turned))
        row(name, len(paths), counts.sum(), unchecked, (counts > 0).sum(), warned[counts > 0].sum())
        means += len(scans)
        needless += warned[counts == 0].sum()
    note(f"{needless} of the {means} means came with a warning with no leaf reversed.")


def facing_backwards(lines: list[np.ndarray], turned: list[np.ndarray]) -> tuple[int, bool]:
    """How many scans `mean_shape` lays against the rest, and whether it warns that some may be."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = mean_shape(turned, points=1024)

    # The landmarks' long axis is level. Find its direction in each scan, by laying them back on it.
    headings = []
    for line, marks, mirrored in zip(lines, found.landmarks @ [1, 1j], found.mirrored):
        ring = normalised(resample(line, 513)[:-1])
        marks = marks.conj()[::-1] if mirrored else marks
        own = normalised(resample(np.append(marks, marks[0]), 513)[:-1])
        fits = np.fft.ifft(np.fft.fft(ring) * np.fft.fft(own).conj())  # from every starting point
        headings.append(np.exp(1j * np.angle(fits[np.abs(fits).argmax()])))
    along = (headings / np.sqrt(np.square(headings).mean())).real  # near 0 for a scan that lies crosswise
    backwards = min((along > 0.5).sum(), (along < -0.5).sum())
    return backwards, any("wrong way round" in str(each.message) for each in caught)


def weights(data: Path) -> None:
    """Learns `confidence.WEIGHTS`, from classifiers of many sizes and the shapes that each has not seen."""
    kew, species = examples(data, KEW)
    leaves = picked(kew, ~untuned(species)), species[~untuned(species)]
    shapes = examples(data, MPEG)
    rng = np.random.default_rng(0)
    groups = []
    for own, other in [(leaves, shapes), (examples(data, "leaves/train/*/*"), shapes), (shapes, leaves)]:
        for level in range(len(DETAILS)):
            features = np.array([example.copies[level] for example in own[0]])
            far = np.array([example.copies[level][0] for example in other[0]])
            for count in (2, 4, 10, len(set(own[1])) * 7 // 8):
                for each in (1, 2, 4, 7) * 4:
                    groups += evidence(features, own[1], far, count, each, rng)
    rows, truths, shares = map(np.concatenate, zip(*groups))
    regression = LogisticRegression(C=100, fit_intercept=False, max_iter=1000, tol=1e-7)
    print(f"\nWEIGHTS = {regression.fit(rows, truths, shares).coef_[0].round(2).tolist()}")


def evidence(
    features: np.ndarray, labels: np.ndarray, far: np.ndarray, count: int, each: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For one classifier's known shapes and two sorts of strangers: evidence, truth and weight."""
    chosen = rng.choice(np.unique(labels), count, replace=False)
    trained = np.concatenate([rng.choice(np.flatnonzero(labels == name), each, False) for name in chosen])
    level = confidence.fit(features[trained], np.repeat(np.arange(count), each))
    inside = np.isin(labels, chosen)
    known = features[np.setdiff1d(np.flatnonzero(inside), trained), 0]
    for shapes, share in zip((known, features[~inside, 0], far), (1, *STRANGERS)):
        rows = level.evidence(shapes[rng.permutation(len(shapes))[:60]])
        yield rows, np.full(len(rows), shapes is known), np.full(len(rows), share / len(rows))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (resolution, strangers, swedish, command, ends, weights)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds kew/, leaves/, mpeg7/, mpeg7-rest/")
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    for name in options.only or parts:
        parts[name](options.data)
    finish()
