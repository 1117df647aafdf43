"""Linear filters on one part of an image, by the Fourier transform, read off at chosen pixels.

A filter is given by its gain at each frequency (u, v). Lengths are in units of `scale` pixels.
"""

import itertools
import math

import numpy as np
from scipy import fft

_TILE = 384  # pixels at scale 1. A tile's features take about 60 MB
_MARGIN = 48  # beyond which the longest filter has little weight
_NEGLIGIBLE = -30.0  # an exponent. Smaller ones would give denormal numbers, which are slow

Tile = tuple[slice, slice]


def tiles(shape: tuple[int, ...]) -> list[Tile]:
    """Parts of nearly equal size that cover an image."""
    cuts = [np.linspace(0, side, math.ceil(side / _TILE) + 1).astype(int) for side in shape]
    rows, columns = ([slice(*ends) for ends in itertools.pairwise(own)] for own in cuts)
    return list(itertools.product(rows, columns))


def with_margin(planes: np.ndarray, tile: Tile, scale: float) -> np.ndarray:
    """A tile of planes (..., H, W) with what is around it. The image is mirrored at its borders."""
    margin = math.ceil(_MARGIN * scale)
    indices = []
    for part, side in zip(tile, planes.shape[-2:]):
        length = fft.next_fast_len(part.stop - part.start + 2 * margin, real=True)
        unfolded = (part.start - margin + np.arange(length)) % (2 * side)
        indices.append(np.minimum(unfolded, 2 * side - 1 - unfolded))
    return planes[..., indices[0][:, None], indices[1]]


class Window:
    """A plane that `with_margin` cut, and the n pixels of its tile that `chosen` (h, w) marks."""

    def __init__(self, plane: np.ndarray, chosen: np.ndarray, scale: float) -> None:
        height, self._width = self._shape = plane.shape
        self._scale = scale
        self._spectrum = fft.rfft2(plane)
        rows, columns = np.add(np.nonzero(chosen), math.ceil(_MARGIN * scale))
        self.pixels = rows * self._width + columns
        """(n,) indices into what `everywhere` gives."""
        self.u = (2 * np.pi * scale * fft.rfftfreq(self._width)).astype(np.float32)
        self.v = (2 * np.pi * scale * fft.fftfreq(height)).astype(np.float32)[:, None]

    def everywhere(self, gain: np.ndarray) -> np.ndarray:
        """The whole filtered plane, row after row."""
        return fft.irfft2(self._spectrum * gain, self._shape, overwrite_x=True).ravel()

    def filtered(self, gain: np.ndarray) -> np.ndarray:
        """(n,) responses."""
        return self.everywhere(gain).take(self.pixels)

    def gaussian(self, sigma: float) -> np.ndarray:
        return bell(sigma * self.u, sigma * self.v)

    def steps(self, angles: np.ndarray, along: float, across: float) -> np.ndarray:
        """For each angle, what to add to `pixels` to move so far along that direction, and across it."""
        rows = np.rint(self._scale * (along * np.sin(angles) + across * np.cos(angles)))
        columns = np.rint(self._scale * (along * np.cos(angles) - across * np.sin(angles)))
        return (rows * self._width + columns).astype(int)


def bell(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.exp(np.maximum(-(first**2 + second**2) / 2, _NEGLIGIBLE))
