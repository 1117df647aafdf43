"""The shape of a U-Net, and a pass through it.

A level halves its input's size, refines it, adds what the next level makes of it, refines it again, and
returns to the size that it was given.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from msrf_patterns.context.layers import Back, convolve, fold, refine, unfold

_FIRST_GAIN = 0.6  # of a layer at the start: under 1, as residual layers add up

Filters = Iterator[tuple[np.ndarray, np.ndarray | None]]
"""Each layer's filters in turn, with the place for their gradient."""


class UNet(NamedTuple):
    """From an image of `inputs` channels to one of a single channel. Its weights are one flat array."""

    inputs: int
    levels: tuple[tuple[int, int], ...]
    """Channels, and residual layers on each side of the next level."""

    @property
    def period(self) -> int:
        """The side of a coarsest pixel. An image's sides must be multiples of it."""
        return 2 ** len(self.levels)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """(side, side, channels in, channels out) of each layer, in the order in which they run."""
        down: list[tuple[int, ...]] = []
        up: list[tuple[int, ...]] = []
        side = 3
        inputs = self.inputs
        outputs = 1
        for channels, layers in self.levels:
            residual = [(3, 3, channels, channels)] * layers
            down += [(side, side, 4 * inputs, channels), *residual]
            up = [*residual, (1, 1, channels, 4 * outputs), *up]
            side = 1  # the finer level has already looked around
            inputs = outputs = channels
        return down + up

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def filters_of(self, weights: np.ndarray) -> list[np.ndarray]:
        """Each layer's filters, as views of all the `weights` (size,)."""
        shapes = self.shapes
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        return [flat.reshape(shape) for flat, shape in zip(np.split(weights, ends[:-1]), shapes)]

    def first_weights(self, rng: np.random.Generator) -> np.ndarray:
        weights = rng.standard_normal(self.size, np.float32)
        for filters in self.filters_of(weights):
            filters *= _FIRST_GAIN / math.sqrt(filters[..., 0].size)
        return weights

    def run(self, image: np.ndarray, filters: Filters, depth: int = 0) -> tuple[np.ndarray, Back]:
        """One level of the U, with all that are coarser."""
        _, layers = self.levels[depth]
        image, back = convolve(fold(image), *next(filters))
        backs = [unfold, back]
        for _ in range(layers):
            image, back = refine(image, *next(filters))
            backs.append(back)
        if depth + 1 < len(self.levels):
            coarser, back_through_coarser = self.run(image, filters, depth + 1)
            image = image + coarser
            backs.append(lambda above: above + back_through_coarser(above))
        for _ in range(layers):
            image, back = refine(image, *next(filters))
            backs.append(back)
        image, back = convolve(image, *next(filters))
        backs += [back, fold]

        def back_through_all(gradient: np.ndarray) -> np.ndarray:
            for back in reversed(backs):
                gradient = back(gradient)
            return gradient

        return unfold(image), back_through_all
