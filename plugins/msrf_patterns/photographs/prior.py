"""Fit pattern costs on top of the detector's held-out log-odds.

They are fitted by maximum likelihood, so the field's samples come to hold each pattern as often as the labels
do: as few ends, specks and holes. Curves are rare, so it learns on small crops around them.

The weight of the log-odds is not learned with the costs. The likeliest weight is about 0.4, since
neighbouring pixels repeat each other's evidence. But the samples of that model wander about each curve, and
their mean, cut at 0.5, is in no fewer pieces than the detector's own map and has a lower F1. Under a large
weight the outlines stay where the detector drew them, and the patterns decide only what it left in doubt.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

import msrf_graph as mg
from msrf_patterns.factor import Patterns, graph_of
from msrf_patterns.photographs.examples import Example

WEIGHT = 3.0
_SIDE = 64  # of a crop, in pixels
_CROPS = 96
_FRAME = 3  # pixels at a crop's edge that are held to their labels, as curves do not end there
_SWEEPS = 2
_L2 = 0.3

Crop = tuple[np.ndarray, np.ma.MaskedArray]
"""Log-odds, and their labels."""


def crops_of(examples: Sequence[Example], rng: np.random.Generator) -> list[Crop]:
    """Squares around pixels that are labelled on, or that the detector takes to be."""
    interest = [(own.on + special.expit(own.seen.planes, dtype=float)) * own.known for own in examples]
    totals = np.array([own.sum() for own in interest])
    enough = math.ceil(sum(own.size for own in interest) / _SIDE**2)
    counts = rng.multinomial(min(_CROPS, enough), totals / totals.sum())
    crops = []
    for example, weights, count in zip(examples, interest, counts):
        if not count:
            continue
        for pixel in rng.choice(weights.size, count, p=weights.ravel() / weights.sum()):
            corner = np.unravel_index(pixel, weights.shape) - rng.integers(_SIDE, size=2)
            top, left = np.minimum(corner, np.subtract(weights.shape, _SIDE)).clip(0)
            square = np.s_[top : top + _SIDE, left : left + _SIDE]
            crops.append((example.seen.planes[square], example.labels[square]))
    return crops


def learner(crops: Sequence[Crop], start: Patterns, threshold: float, steps: int, seed: int) -> mg.Learner:
    """Of the patterns, given each crop's log-odds less the `threshold`. Masked labels are hidden nodes."""
    graphs = {labels.shape: graph_of(start, labels.shape) for _, labels in crops}
    return mg.Learner(
        [graphs[labels.shape] for _, labels in crops],
        [{"x": labels} for _, labels in crops],
        costs=[{"x": _costs(WEIGHT * (threshold - log_odds), labels)} for log_odds, labels in crops],
        l2=_L2,
        steps=steps,
        sweeps=_SWEEPS,
        rng=seed,
    )


def _costs(gaps: np.ndarray, labels: np.ma.MaskedArray) -> np.ndarray:
    """(H, W, 2), which in the frame forbid the state that a pixel's label rules out."""
    costs = np.stack([np.zeros_like(gaps), gaps], axis=-1)
    held = ~np.ma.getmaskarray(labels)
    held[_FRAME:-_FRAME, _FRAME:-_FRAME] = False
    costs[held & labels.data, 0] = np.inf
    costs[held & ~labels.data, 1] = np.inf
    return costs
