"""How well found curves agree with labelled ones: pixel by pixel, and in how many pieces they are."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special


class Score(NamedTuple):
    f1: float
    """Twice the pixels that are both found and labelled, over the found ones and the labelled ones."""
    pieces: int
    """The connected pieces that were found. Breaks and specks add to them."""
    true_pieces: int


def score(found: Iterable[np.ndarray], labels: Iterable[np.ndarray]) -> Score:
    """Of boolean images, all pooled, with no tolerance. Where the labels are masked, nothing counts.

    >>> score([np.array([[1, 0, 1, 0]], bool)], [np.array([[1, 1, 1, 0]], bool)])
    Score(f1=0.8, pieces=2, true_pieces=1)
    """
    both = total = pieces = true_pieces = 0
    for image, own in zip(found, labels, strict=True):
        on = image & ~np.ma.getmaskarray(own)
        truth = np.ma.filled(own, False)
        both += int(np.sum(on & truth))
        total += int(on.sum() + truth.sum())
        pieces += _pieces(on)
        true_pieces += _pieces(truth)
    return Score(2 * both / total if total else 1.0, pieces, true_pieces)


def _pieces(on: np.ndarray) -> int:
    return ndimage.label(on, np.ones((3, 3)))[1]


def best_threshold(values: np.ndarray, on: np.ndarray) -> float:
    """Above which of the `values` (n,) pixels should be called on, for the highest F1."""
    order = np.argsort(-values, kind="stable")
    f1 = 2 * np.cumsum(on[order]) / (np.arange(1, len(on) + 1) + on.sum())
    last = f1.argmax()
    return float(values[order[last : last + 2]].mean())


def steady_threshold(log_odds: np.ndarray, on: np.ndarray) -> float:
    """The mean of two estimates of the threshold that will be best for F1 on new images.

    F1 has a flat top, so the threshold that is best on a few examples is much a matter of chance. If the
    log-odds were calibrated, the best would be where the probability is half of that F1.
    """
    observed = best_threshold(log_odds, on)
    found = log_odds >= observed
    half_f1 = np.sum(found & on) / (found.sum() + on.sum())
    return float(observed + special.logit(half_f1)) / 2
