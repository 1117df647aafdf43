"""A photograph without its light and its exposure.

Light multiplies what a surface reflects, and changes slowly. So the logarithm of a channel, less its local
mean, depends only on the surface. A camera's gamma and contrast scale that difference, so it is then divided
by its own median size.
"""

import numpy as np
from scipy import ndimage

_BLACK = 0.05  # of the bright level. It is added before the logarithm, which would magnify noise in the dark
_SURROUND = 0.2  # of the bright level: what is darker may be outside the camera's view
_WIDEST_CURVE = 25  # pixels at scale 1. The local mean is taken over more, and a surround is wider
_RIM = 7  # pixels across: the edge of the view is blurred, and would look like a curve
_LEAST_CONTRAST = 0.002  # about the rounding of 8 bits, so that a blank image stays blank


def bright_level(image: np.ndarray) -> float:
    """The brightness of the well-lit parts or, if nearly all is black, a share of the brightest."""
    return max(float(np.percentile(image[::3, ::3], 90)), _BLACK * float(image.max())) or 1.0


def surround(image: np.ndarray, scale: float) -> np.ndarray:
    """Which pixels (H, W) belong to a wide black region that touches the border, as around a lens's view."""
    brightest = image if image.ndim == 2 else image.max(axis=2)
    dark = ndimage.uniform_filter(brightest, 3) < _SURROUND * bright_level(brightest)
    if not dark.any():
        return dark
    side = _side(scale)
    dark = np.pad(dark, side, constant_values=True)
    wide = ndimage.maximum_filter(ndimage.minimum_filter(dark, side), side)
    regions, _ = ndimage.label(wide)
    return (regions == regions[0, 0])[side:-side, side:-side]


def flatten(image: np.ndarray, outside: np.ndarray, scale: float) -> np.ndarray:
    """Channels (1 or 3, H, W) whose local mean is 0 and whose median size is 1. They are 0 `outside`."""
    channels = np.moveaxis(np.atleast_3d(image), 2, 0)
    flat = np.zeros(channels.shape, np.float32)
    outside = ndimage.maximum_filter(outside, _RIM)
    if outside.all():
        return flat
    inside = ~outside
    share_inside = _blurred(inside.astype(np.float32), scale)
    share_inside[outside] = 1
    black = _BLACK * bright_level(image)
    for plane, channel in zip(flat, channels):
        np.log(channel + black, out=plane, where=inside)
        plane -= _blurred(plane, scale) / share_inside
        plane[outside] = 0
        sizes = np.abs(ndimage.gaussian_filter(plane, scale)[inside])
        plane /= max(np.median(sizes, overwrite_input=True), _LEAST_CONTRAST)
    return flat


def _side(scale: float) -> int:
    return round(_WIDEST_CURVE * scale) // 2 * 2 + 1


def _blurred(plane: np.ndarray, scale: float) -> np.ndarray:
    """Three box filters are nearly a Gaussian, and take the same time at any size."""
    for _ in range(3):
        plane = ndimage.uniform_filter(plane, _side(scale))
    return plane
