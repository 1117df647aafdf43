"""An image made ready to search: its chains, at as many resolutions as its size calls for."""

from typing import NamedTuple

import attrs
import numpy as np
from scipy import ndimage

from msrf_imaging.detections.clutter import summed_edges
from msrf_imaging.reading.chains import Chains, link_edges
from msrf_imaging.reading.edges import detect_edges
from msrf_imaging.reading.files import Source, grey, read_contrast, read_photograph

CELL = 8  # pixels: the side of the cells in which chain points are looked up
SMALLEST, LARGEST = 48.0, 700.0  # the diagonals, in a level's pixels, of the objects that it is searched for
OVERREACH = 1.15  # times LARGEST, so that two levels' sizes overlap
_NARROWEST = 32  # pixels: a narrower level is not halved again
_SOFT, _THICK = 0.2, 0.25  # a map is thinned if this share of its pixels is on, or of those lies in blocks
_FAINT = 0.08  # of the strongest edge: a fainter ridge is noise
_GAP, _GAPS = 2.4, (8, 16)  # the widest gap to link, in mean spacings of the edge pixels; and its limits
_LINES = np.ones((1, 3)), np.ones((3, 1)), np.eye(3), np.eye(3)[::-1]


class Level(NamedTuple):
    """The chains at one resolution. The points in cell (row, column) are members[cells[i]:cells[i + 1]],
    with i = row * columns + column."""

    chains: Chains
    saliency: np.ndarray  # of each point, 0 to 1: its strength beside the image's other edges
    summed: np.ndarray  # see `clutter.summed_edges`
    members: np.ndarray
    cells: np.ndarray
    height: int
    width: int
    step: int  # image pixels to one of its own

    def to_image(self, points: np.ndarray) -> np.ndarray:
        return points * self.step + (self.step - 1) / 2 * (1 + 1j)


@attrs.frozen(eq=False, repr=False)
class Scene:
    """Make one with `Scene.of` to search an image for several shapes, and find its edges only once."""

    levels: tuple[Level, ...]

    @classmethod
    def of(cls, image: "Source | Scene", edges: bool = False) -> "Scene":
        """From a photograph or, with `edges`, from a map of edge strength of either polarity."""
        if isinstance(image, Scene):
            return image
        pixels = _thin_edges(grey(read_contrast(image))) if edges else read_photograph(image)
        levels: list[Level] = []
        while True:
            levels.append(_level(pixels if edges else detect_edges(pixels), 1 << len(levels)))
            if np.hypot(*pixels.shape[:2]) <= OVERREACH * LARGEST or min(pixels.shape[:2]) < _NARROWEST:
                return cls(tuple(levels))
            blocks = [
                pixels[y : len(pixels) // 2 * 2 : 2, x : pixels.shape[1] // 2 * 2 : 2]
                for y in (0, 1)
                for x in (0, 1)
            ]
            pixels = np.max(blocks, axis=0) if edges else np.mean(blocks, axis=0)


def _thin_edges(strength: np.ndarray) -> np.ndarray:
    """Edges bright on 0. Those of a soft or noisy map are cut down to their ridges."""
    background = np.median(strength)
    if strength.mean() < background:  # edges pull the mean their way, so these are dark on light
        strength = np.maximum(background - strength, 0)
    else:
        strength = np.maximum(strength - background, 0)
    on = strength > 0
    if on.mean() < _SOFT and ndimage.binary_erosion(on, np.ones((2, 2))).sum() < _THICK * on.sum():
        return strength
    smooth = ndimage.gaussian_filter(strength, 1.0)
    peaks = sum(
        (smooth >= ndimage.maximum_filter(smooth, footprint=line)).astype(np.uint8) for line in _LINES
    )
    return strength * (peaks >= 2) * (strength > _FAINT * strength.max())


def _level(strength: np.ndarray, step: int) -> Level:
    # The sparser the edges, the less likely it is that two ends are near each other by chance.
    gap = float(np.clip(_GAP / np.sqrt(np.count_nonzero(strength) / strength.size + 1e-9), *_GAPS))
    chains = link_edges(strength, gap)
    height, width = strength.shape
    real = np.flatnonzero(chains.strengths > 0)
    typical = np.median(chains.strengths[real]) if len(real) else 1.0
    columns = width // CELL + 1
    cell = (chains.points[real].imag // CELL * columns + chains.points[real].real // CELL).astype(np.int64)
    cells = np.append(0, np.cumsum(np.bincount(cell, minlength=(height // CELL + 1) * columns)))
    saliency = chains.strengths / (chains.strengths + 0.5 * typical)
    summed = summed_edges(chains, saliency, height, width)
    return Level(chains, saliency, summed, real[np.argsort(cell, kind="stable")], cells, height, width, step)
