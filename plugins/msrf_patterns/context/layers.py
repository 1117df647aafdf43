"""The layers of a convolutional network, on images (H, W, channels) of 32-bit floats.

A layer returns its result, and a function that carries a gradient back through it: from the gradient
of the loss in the result, to that in the layer's input. Calling those in reverse is back-propagation.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Back: TypeAlias = Callable[[np.ndarray], np.ndarray]


def convolve(image: np.ndarray, filters: np.ndarray, gradient: np.ndarray | None) -> tuple[np.ndarray, Back]:
    """Apply `filters` (side, side, channels in, channels out), with zeros outside the image.

    Going back writes the gradient in the filters to `gradient`.
    """
    side, _, inputs, outputs = filters.shape
    height, width = image.shape[:2]
    result = _windows(image, side) @ filters.reshape(-1, outputs)

    def back(above: np.ndarray) -> np.ndarray:
        assert gradient is not None
        windows = _windows(above, side)  # a pixel meets these results, through the filters turned by half
        turned = windows.T @ image.reshape(-1, inputs)
        gradient[::-1, ::-1] = turned.reshape(side, side, outputs, inputs).swapaxes(2, 3)
        below = windows @ filters[::-1, ::-1].swapaxes(2, 3).reshape(-1, inputs)
        return below.reshape(image.shape)

    return result.reshape(height, width, outputs), back


def refine(image: np.ndarray, filters: np.ndarray, gradient: np.ndarray | None) -> tuple[np.ndarray, Back]:
    """A residual layer: the image, plus a convolution of its positive part."""
    change, back_through_filters = convolve(np.maximum(image, 0), filters, gradient)

    def back(above: np.ndarray) -> np.ndarray:
        return above + back_through_filters(above) * (image > 0)

    return image + change, back


def fold(image: np.ndarray) -> np.ndarray:
    """Half the height and width: each 2x2 block becomes one pixel, with four times the channels."""
    height, width, channels = image.shape
    blocks = image.reshape(height // 2, 2, width // 2, 2, channels).swapaxes(1, 2)
    return blocks.reshape(height // 2, width // 2, 4 * channels)


def unfold(image: np.ndarray) -> np.ndarray:
    """The inverse of `fold`. Each of the two carries a gradient back through the other."""
    height, width, channels = image.shape
    blocks = image.reshape(height, width, 2, 2, channels // 4).swapaxes(1, 2)
    return blocks.reshape(2 * height, 2 * width, channels // 4)


def _windows(image: np.ndarray, side: int) -> np.ndarray:
    """The window around each pixel, as a row: (H * W, side * side * channels)."""
    height, width, channels = image.shape
    if side == 1:
        return image.reshape(-1, channels)
    reach = side // 2
    padded = np.zeros((height + 2 * reach, width + 2 * reach, channels), image.dtype)
    padded[reach:-reach, reach:-reach] = image
    return sliding_window_view(padded, (side, side, channels)).reshape(height * width, -1)
