"""The detector's second opinion: U-Nets, which learn their own filters from the flattened photograph.

Alone they do about as well as the stages, whose filters are fixed. Their mistakes are other ones, so the mean
of the two is better than either. Wide curves are first reduced to the usual width.

Saved U-Nets depend on every number in this file. A change needs a new kind of evidence.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import ndimage

from msrf_graph.kernels import in_parallel, one_blas_thread
from msrf_patterns.context.layers import Back
from msrf_patterns.context.unet import Filters, UNet
from msrf_patterns.photographs.features import contrast_and_colours
from msrf_patterns.tiles import tiles_of

SHAPE = UNet(inputs=4, levels=((32, 1), (48, 1), (48, 1)))
INSIDE = 3  # the last input, which marks the view. The contrast and two colours come before it

_LINEAR = 2.0  # contrasts up to this are nearly kept as they are, and larger ones are tamed
_BLANK = -2.0  # the log-odds before learning
_TILE = 384
_REACH = 40  # pixels: no input from further away affects an output


def inputs_of(channels: np.ndarray, outside: np.ndarray, mix: np.ndarray, scale: float) -> np.ndarray:
    """(h, w, 4) from a photograph's flattened channels."""
    return reduced([*contrast_and_colours(channels, mix), ~outside], scale)


def reduced(planes: Sequence[np.ndarray], scale: float) -> np.ndarray:
    """The planes as the channels of an image that is `scale` times smaller."""
    shape = tuple(max(round(side / scale), 1) for side in planes[0].shape)
    sigma = (scale - 1) / 2  # averages the pixels that would be skipped
    smooth = (ndimage.gaussian_filter(plane.astype(np.float32), sigma) for plane in planes)
    return np.dstack([_resized(plane, shape) for plane in smooth])


def _resized(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if plane.shape == shape:
        return plane
    return ndimage.zoom(plane, np.divide(shape, plane.shape), order=1, mode="nearest", grid_mode=True)


def run(inputs: np.ndarray, filters: Filters) -> tuple[np.ndarray, Back]:
    """Log-odds (h, w, 1), for inputs whose sides are multiples of the period."""
    tamed = inputs.copy()
    tamed[..., :INSIDE] = np.arcsinh(inputs[..., :INSIDE] / _LINEAR)
    outputs, back = SHAPE.run(tamed, filters)
    return _BLANK + outputs, back


def log_odds(weights: np.ndarray, inputs: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """One U-Net's, enlarged to `shape`. It is the mean over the four quarter turns of the image."""
    filters = SHAPE.filters_of(weights.astype(np.float32))
    found = np.empty(inputs.shape[:2], np.float32)
    with one_blas_thread():
        for tile in tiles_of(found.shape, _TILE, _REACH):
            views = in_parallel(partial(_turned, inputs[tile.padded], filters), range(4))
            found[tile.place] = np.mean(views, axis=0)[tile.inner]
    return _resized(found, shape)


def _turned(inputs: np.ndarray, filters: list[np.ndarray], turns: int) -> np.ndarray:
    view = np.rot90(inputs, turns)
    height, width = view.shape[:2]
    padded = np.pad(view, [(0, -height % SHAPE.period), (0, -width % SHAPE.period), (0, 0)])
    found, _ = run(padded, ((own, None) for own in filters))
    return np.rot90(found[:height, :width, 0], -turns)
