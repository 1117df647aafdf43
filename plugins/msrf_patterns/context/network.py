"""A U-Net, from the gaps of an image to the context of each pixel.

The sizes below are part of the pattern model's file format.
"""

from functools import partial

import attrs
import numpy as np

import msrf_graph as mg
from msrf_graph.kernels import in_parallel, one_blas_thread
from msrf_patterns.context.layers import Back
from msrf_patterns.context.unet import Filters, UNet
from msrf_patterns.tiles import tiles_of

# The inputs are the evidence, and ones that mark what is inside the image.
UNET = UNet(inputs=2, levels=((40, 2), (64, 2), (64, 1)))
PERIOD = UNET.period
SHAPES = UNET.shapes
SIZE = UNET.size
filters_of = UNET.filters_of

# A pixel's gap gets this share of its context, and the patterns keep this share of their costs. Both are
# under 1, as each knows much of what the other does. Stronger patterns mix too slowly for short chains.
CONTEXT_SHARE = 0.6
PATTERNS_SHARE = 0.65

_SATURATION = 4.0  # nats: beyond them a pixel is as good as known, and tells its neighbours no more
_INPUT_RANGE = 3.0  # gives the evidence of heavy noise a size of about 1
_BLANK = 5.0  # the context before learning, in nats: about one pixel in 150 is on
_VIEWS = 8  # the rotations and mirror images of a square
_REACH = 56  # pixels: no input from further away affects an output
_TILE = 384  # with its margins it takes about 200 MB on each thread


def run(gaps: np.ndarray, filters: Filters, shift: tuple[int, int] = (0, 0)) -> tuple[np.ndarray, Back]:
    """The context (H, W) of an image that lies `shift` pixels into the grid of the coarsest level."""
    padding = [(before, -(before + size) % PERIOD) for before, size in zip(shift, gaps.shape)]
    rows, columns = (slice(before, before + size) for before, size in zip(shift, gaps.shape))
    evidence = -_INPUT_RANGE * np.tanh(gaps / _SATURATION)
    inputs = np.stack([evidence, np.ones_like(evidence)], axis=-1, dtype=np.float32)
    outputs, back = UNET.run(np.pad(inputs, [*padding, (0, 0)]), filters)
    return _BLANK + outputs[rows, columns, 0], lambda gradient: back(np.pad(gradient, padding)[..., None])


def _weights(weights: np.ndarray) -> np.ndarray:
    """They are kept as 16-bit floats, which halves a model's file and changes no answer visibly."""
    if np.shape(weights) != (SIZE,):
        raise mg.ModelError(f"a context network has {SIZE:,} weights, not {np.shape(weights)}")
    return mg.frozen_array(weights, "the context network's weights").astype(np.float16)


@attrs.frozen(eq=False, repr=False)
class Context:
    """A learned network."""

    weights: np.ndarray = attrs.field(converter=_weights)

    def of(self, gaps: np.ndarray, views: int = _VIEWS) -> np.ndarray:
        """The context (H, W), as the mean over turned, mirrored and shifted views of the image."""
        filters = filters_of(self.weights.astype(np.float32))
        context = np.empty(gaps.shape, np.float32)
        with one_blas_thread():
            for tile in tiles_of(gaps.shape, _TILE, _REACH):
                seen = in_parallel(partial(_view, gaps[tile.padded], filters), range(views))
                context[tile.place] = np.mean(seen, axis=0)[tile.inner]
        return context


def _view(gaps: np.ndarray, filters: list[np.ndarray], view: int) -> np.ndarray:
    mirrored, turns = divmod(view, 4)
    shift = (3 * view % PERIOD, (5 * view + view // 2) % PERIOD)  # every parity, at every level
    seen = np.rot90(gaps.T if mirrored else gaps, turns)
    context, _ = run(seen, ((own, None) for own in filters), shift)
    context = np.rot90(context, -turns)
    return context.T if mirrored else context
