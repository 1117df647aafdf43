"""The pixels that learning looks at, and what is settled from them before any network is fitted."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np
from scipy import ndimage, optimize

import msrf_graph as mg
from msrf_patterns.photographs import lighting
from msrf_patterns.photographs.detector import MAX_SCALE, Detector, Seen
from msrf_patterns.photographs.window import Tile, tiles

FOLDS = 5
_PIXELS = 2_500_000  # Past this many, learning looks at a choice of tiles, so its time is bounded
_USUAL_WIDTH = 5.0  # pixels: the mean width of curves up to which the filters have their own size
_STRAY = 0.02  # the share of the curves' pixels that may lie in a surround
_CHANNEL_NOISE = 0.01  # of the channels' variance. It makes the mix even where they are alike


class Example(NamedTuple):
    """A labelled image, or a part of one. All are (H, W)."""

    seen: Seen
    on: np.ndarray
    known: np.ndarray
    folds: np.ndarray
    """Each pixel's fold. It is judged by the network of that number, which is fitted to the other folds."""

    @property
    def labels(self) -> np.ma.MaskedArray:
        return np.ma.array(self.on, mask=~self.known)


def prepare(
    labels: Sequence[np.ma.MaskedArray],
    images: Sequence[np.ndarray],
    are_photographs: bool,
    rng: np.random.Generator,
) -> tuple[Detector, list[Example]]:
    """A detector that has no stages yet, and the examples as it sees them."""
    curves = [own.filled(False) for own in labels]
    known = [~np.ma.getmaskarray(own) for own in labels]
    if not any(on.any() for on in curves) or not any((~on & own).any() for on, own in zip(curves, known)):
        raise mg.ModelError(
            "there is nothing to learn: the labels need both white pixels, on curves, and black ones, off "
            "them. Grey and transparent pixels count as unknown"
        )
    scale = float(np.clip(_mean_width(curves) / _USUAL_WIDTH, 1, MAX_SCALE))
    has_surround = are_photographs and _avoid_the_surround(curves, images, scale)
    detector = Detector(scale, np.zeros(3) if are_photographs else None, has_surround)
    examples = []
    for index, parts in enumerate(_parts(curves, known, rng)):
        if not parts:
            continue
        planes, outside = detector.look(images[index])
        folds = _folds(curves[index], first=index)
        for part in parts:
            seen = Seen(planes[..., *part].copy(), outside[part].copy())
            examples.append(Example(seen, curves[index][part], known[index][part], folds[part]))
    if are_photographs:
        detector = attrs.evolve(detector, mix=_clearest_mix(examples, scale))
    return detector, examples


def _mean_width(curves: list[np.ndarray]) -> float:
    """A curve's area over its length, which is half of its outline."""
    area = sum(map(np.count_nonzero, curves))
    sides = sum(np.count_nonzero(np.diff(on, axis=axis)) for on in curves for axis in (0, 1))
    outline = sides * math.pi / 4  # a staircase is longer than the line that it follows
    return 2 * area / max(outline, 1)


def _avoid_the_surround(curves: list[np.ndarray], images: Sequence[np.ndarray], scale: float) -> bool:
    """They do not if the ground itself is black, as behind glowing curves."""
    stray = sum(np.count_nonzero(on & lighting.surround(image, scale)) for on, image in zip(curves, images))
    return bool(stray <= _STRAY * sum(map(np.count_nonzero, curves)))


def _folds(on: np.ndarray, first: int) -> np.ndarray:
    """Strips that hold equal shares of the curves, so that every network sees most of every photograph.

    Holding out whole photographs needs several, and with five it gave worse networks.
    """
    counts = [on.sum(axis=axis, keepdims=True) for axis in (0, 1)]
    by_line = max(counts, key=np.count_nonzero)  # cut across the way in which the curves extend
    if not by_line.any():
        by_line = np.ones_like(by_line)
    before = np.cumsum(by_line).reshape(by_line.shape) - by_line
    strips = np.minimum(FOLDS * before // by_line.sum(), FOLDS - 1)
    return np.broadcast_to(((first + strips) % FOLDS).astype(np.uint8), on.shape)


def _parts(curves: list[np.ndarray], known: list[np.ndarray], rng: np.random.Generator) -> list[list[Tile]]:
    """Each image whole or, if they are too many or too large, tiles: above all those with curves."""
    if sum(on.size for on in curves) <= _PIXELS:
        return [[np.s_[:, :]] if own.any() else [] for own in known]
    candidates = [
        (index, tile) for index, own in enumerate(known) for tile in tiles(own.shape) if own[tile].any()
    ]
    counts = np.array([np.count_nonzero(curves[index][tile]) for index, tile in candidates])
    waits = rng.exponential(1 / (counts + counts.mean()))  # the first to arrive are a weighted draw
    waits[counts.argmax()] = 0
    parts: list[list[Tile]] = [[] for _ in curves]
    taken = 0
    for choice in np.argsort(waits):
        index, tile = candidates[choice]
        parts[index].append(tile)
        taken += curves[index][tile].size
        if taken > _PIXELS:
            break
    return parts


def _clearest_mix(examples: list[Example], scale: float) -> np.ndarray:
    """Fisher's discriminant of the channels, with weights of one sign, which makes the curves bright.

    Differences between channels would tell the examples' curves apart better, and fail under another light.
    """
    covariance = np.zeros((3, 3))
    difference = np.zeros(3)
    for seen, on, known, _ in examples:
        smooth = ndimage.gaussian_filter(seen.planes, (0, scale, scale))
        colours = np.broadcast_to(smooth, (3, *on.shape))
        ground = colours[:, known & ~on].astype(float)
        covariance += ground @ ground.T
        difference += colours[:, on].sum(axis=1)  # the ground's mean is about 0
    covariance += (_CHANNEL_NOISE * np.trace(covariance) + 1) * np.eye(3)
    root = np.linalg.cholesky(covariance)
    sign = 1 if difference[np.abs(difference).argmax()] > 0 else -1
    weights, _ = optimize.nnls(root.T, np.linalg.solve(root, sign * difference))
    if not weights.any():
        weights = np.ones(3)
    return (sign * weights / weights.sum()).astype(np.float32)
