"""Thresholds from images that do not hold the object, where every detection is false.

Put the threshold just above the k-th best score in n such images. If false positives arise independently,
then their rate in new images of that kind is Gamma(k) / n, whatever the scores' distribution: k / n on
average. So k is the rate that is wanted times n, rounded down.

With k = 0 there are too few images to show that rate. They may then raise the default threshold to above
their best score, but may not lower it.
"""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs

import msrf_graph as mg
from msrf_imaging.detections.results import Detections
from msrf_imaging.reading.files import Source, image_paths

FALSE_POSITIVES = 0.1
"""For each class, in each image."""
_SURE = 0.95


@attrs.frozen
class Threshold:
    """What `tune_thresholds` chose for a class. It serves as a `min_score`, and prints as a sentence."""

    min_score: float
    images: int
    """How many negative images it rests on."""
    passed: int
    """How many of their candidates reach it."""
    enough: bool
    """Whether they had enough images and candidates to set it. If not, it is no lower than the default."""

    @property
    def expected(self) -> float:
        """The false positives to expect in a new image like those; fewer if they were not `enough`."""
        return (self.passed + 1) / self.images

    @property
    def at_most(self) -> float:
        """What that rate is below, with 95% confidence, if false positives do not come in clusters."""
        from scipy.special import gammaincinv

        return float(gammaincinv(self.passed + 1, _SURE)) / self.images

    def __float__(self) -> float:
        return self.min_score

    def __str__(self) -> str:
        rate = f"under {self.at_most:.2g}"
        if self.enough:
            rate = f"about {self.expected:.2g}, and {rate}"
        return (
            f"threshold {self.min_score}, from {self.images} negative images. "
            f"False positives in a new image: {rate} with {_SURE:.0%} confidence"
        )


def tune_thresholds(
    find: Callable[[Any], Detections],
    negatives: Source | Iterable[Any],
    false_positives: float = FALSE_POSITIVES,
) -> dict[str, Threshold]:
    """For each class, the `min_score` that gives so many false positives an image.

    Parameters
    ----------
    find : searches one image, as `functools.partial(group, drawings, mirror=True)` does
    negatives : images that hold none of the classes: a folder, or a list of what `find` takes
    false_positives : the rate to allow each class. To show it takes 1 / rate images at the very least

    Examples
    --------
    >>> import numpy as np
    >>> from skimage import data
    >>> from msrf_append import group
    >>> disc = np.hypot(*np.mgrid[-50:51, -50:51]) < 40
    >>> tuned = tune_thresholds(lambda image: group({"coin": disc}, image), [data.text(), data.page()])
    >>> tuned["coin"].images, tuned["coin"].passed, tuned["coin"].enough
    (2, 0, False)
    """
    check_rate(false_positives)
    if isinstance(negatives, str | os.PathLike):
        negatives = image_paths([os.fspath(negatives)])
    elif hasattr(negatives, "shape") or not isinstance(negatives, Iterable):
        raise mg.ModelError("the negatives are a folder or a list of images; put a single image in a list")
    scores, defaults = [], {}
    for image in negatives:
        found = find(image)
        scores.append(found.scores)
        defaults = found.min_scores
    return thresholds_from(scores, defaults, false_positives)


def check_rate(false_positives: float) -> None:
    if not 0 <= false_positives < math.inf:
        raise mg.ModelError(f"the false positives an image must be 0 or more, not {false_positives}")


def thresholds_from(
    scores: Sequence[Mapping[str, Sequence[float]]], defaults: Mapping[str, float], false_positives: float
) -> dict[str, Threshold]:
    """`scores` has those of each class's candidates, for each negative image."""
    if not scores:
        raise mg.ModelError("there is no negative image to tune the threshold on")
    k = math.floor(round(false_positives * len(scores), 9))
    thresholds = {}
    for label, default in defaults.items():
        ranked = sorted((score for image in scores for score in image[label]), reverse=True)
        enough = 1 <= k <= len(ranked)
        if enough:
            least = just_above(ranked[k - 1])
        elif k == 0 and ranked:
            least = max(default, just_above(ranked[0]))
        else:  # the images are too plain to say how clutter scores
            least = default
        thresholds[label] = Threshold(least, len(scores), sum(score >= least for score in ranked), enough)
    return thresholds


def just_above(score: float) -> float:
    """A short number that drops this score, and hardly any other. No threshold drops a score of 1."""
    scale = _scale(score)
    return min((math.floor(round(score * scale, 6)) + 1) / scale, 1.0)


def just_below(score: float) -> float:
    """A short number that keeps this score, and hardly any other."""
    scale = _scale(score)
    return math.floor(score * scale) / scale


def _scale(score: float) -> int:
    """The power of ten that keeps three digits of a score's distance from 0 or 1, as scores crowd at both."""
    return 10 ** (2 - math.floor(math.log10(max(min(score, 1 - score), 1e-12))))
