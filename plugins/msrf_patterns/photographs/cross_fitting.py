"""Fit a stage of the detector, so that what comes after it can learn how far to trust it.

A classifier is too sure of the pixels that it was fitted to. So the examples are divided into folds, one
network is fitted without each fold, and that network draws the fold's map. Those maps have the mistakes that
new photographs will have. The next stage, and at last the prior, are learned on them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import ndimage

from msrf_graph import batches
from msrf_graph.kernels import in_parallel
from msrf_patterns.photographs.detector import Detector
from msrf_patterns.photographs.examples import FOLDS, Example
from msrf_patterns.photographs.features import COLOURS
from msrf_patterns.photographs.network import Network, fit_network
from msrf_patterns.photographs.window import Tile, tiles

_PIXELS = 200_000  # that a stage is fitted to
_NEAR = 3  # pixels at scale 1. Most mistakes are made this near to a curve,
_NEAR_SHARE = 0.6  # so this share of the pixels is drawn there
_PHOTOGRAPH_DECAY, _MAP_DECAY = 0.03, 0.15  # of the networks' weights
_MOST_COLOUR = 1.6  # Colour is scaled at random up to this. It differs more between photographs than within
_LEAST_COLOUR = 0.05  # Less is only a tint. A network would magnify it, and then be misled by real colour


def fit_stage(
    detector: Detector, examples: Sequence[Example], rng: np.random.Generator
) -> tuple[Network, ...]:
    """A network for each fold, which has not seen that fold."""
    reads_photographs = examples[0].seen.planes.ndim == 3
    jobs = [
        (detector, example, tile, chosen[tile])
        for example, chosen in zip(examples, _choose(examples, detector.scale, rng))
        for tile in tiles(chosen.shape)
    ]
    table, on, folds = map(np.concatenate, zip(*in_parallel(lambda job: _measure(*job), jobs)))
    if reads_photographs:
        colours = table[:, :COLOURS]
        colours[:, colours.std(axis=0) < _LEAST_COLOUR] = 0
        colours *= rng.uniform(0, _MOST_COLOUR, (len(table), 1))
    decay = _PHOTOGRAPH_DECAY if reads_photographs else _MAP_DECAY
    seeds = rng.integers(1 << 31, size=FOLDS).tolist()
    return tuple(batches.together(partial(_fit_without, table, on, folds, decay, seeds), range(FOLDS)))


def _measure(detector: Detector, example: Example, tile: Tile, chosen: np.ndarray) -> tuple[np.ndarray, ...]:
    """The features (n, F), labels (n,) and folds (n,) of the chosen pixels."""
    table = np.ascontiguousarray(detector.features(example.seen, tile, chosen))
    return table, example.on[tile][chosen], example.folds[tile][chosen]


def _fit_without(
    table: np.ndarray, on: np.ndarray, folds: np.ndarray, decay: float, seeds: list[int], fold: int
) -> Network:
    return fit_network(table[folds != fold], on[folds != fold], decay, seeds[fold])


def held_out(detector: Detector, networks: Sequence[Network], examples: Sequence[Example]) -> list[Example]:
    """The examples as the next stage sees them."""
    return in_parallel(lambda own: own._replace(seen=detector.apply(networks, own.seen, own.folds)), examples)


def _choose(examples: Sequence[Example], scale: float, rng: np.random.Generator) -> list[np.ndarray]:
    """Which pixels of each example are fitted to."""
    usable = [example.known & ~example.seen.outside for example in examples]
    near = [ndimage.binary_dilation(example.on, iterations=round(_NEAR * scale)) for example in examples]
    near_count = sum(np.count_nonzero(own & close) for own, close in zip(usable, near))
    far_count = sum(map(np.count_nonzero, usable)) - near_count
    near_chance = _NEAR_SHARE * _PIXELS / max(near_count, 1)
    far_chance = (1 - _NEAR_SHARE) * _PIXELS / max(far_count, 1)
    return [
        own & (rng.random(own.shape) < np.where(close, near_chance, far_chance))
        for own, close in zip(usable, near)
    ]
