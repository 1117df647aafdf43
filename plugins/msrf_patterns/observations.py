"""What is seen of a binary image, as a cost for each pixel: binary maps, and the kinds of noise."""

import math
from typing import TypeAlias

import attrs
import numpy as np

import msrf_graph as mg
from msrf_imaging.files import Source, grey, named, read_image


def read_binary(source: Source, ignoring: np.ndarray | None = None) -> np.ndarray:
    """A boolean image, in which white is on. JPEG artefacts are rounded away; a grey image is refused."""
    image = grey(read_image(source))
    if ignoring is not None:  # whatever was painted there
        if ignoring.shape != image.shape:
            raise mg.ModelError(f"its shape is {image.shape}, and the mask's is {ignoring.shape}")
        image = np.where(ignoring, image[~ignoring].min(initial=1), image)
    low, high = image.min(), image.max()
    if high - low < 0.25 and ((image == low) | (image == high)).all() and low in (0, high):
        return image > (0 if low < high else 0.5)  # blank, or zeros and ones in 8 bits
    on = image > (low + high) / 2
    between = np.count_nonzero(np.abs(image - (low + high) / 2) < 0.2 * (high - low))
    if between > 0.05 * min(on.sum(), (~on).sum()):
        with named(source):
            raise mg.ModelError(
                f"it must be black and white, and {between:,} of its pixels are grey; threshold it, or for "
                "a noisy grey image give Gaussian noise"
            )
    return on


def with_gaps(gaps: np.ndarray) -> np.ndarray:
    """Costs (H, W, 2), from how much more each pixel costs on than off."""
    return np.stack([np.zeros_like(gaps), gaps], axis=-1)


@attrs.frozen
class Flip:
    """Each pixel is flipped with probability `rate`. White is on."""

    rate: float = attrs.field(converter=float)

    @rate.validator
    def _check(self, *_: object) -> None:
        if not 0 < self.rate < 0.5:
            raise mg.ModelError(f"the rate of flips must be above 0 and below 0.5, not {self.rate:g}")

    def corrupt(self, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return truth ^ (rng.random(truth.shape) < self.rate)

    def gaps(self, image: Source) -> np.ndarray:
        odds = np.float32(math.log((1 - self.rate) / self.rate))
        return np.where(read_binary(image), -odds, odds)


@attrs.frozen
class Gaussian:
    """A pixel's grey value has mean `off` or `on`, and deviation `sigma`.

    A file's white is 255, or 65535 if a mean is above 255. So is that of booleans, and of an array of floats
    that are all from 0 to 1, unless the means are too. Any other array is taken at its values.
    """

    off: float = attrs.field(converter=float)
    on: float = attrs.field(converter=float)
    sigma: float = attrs.field(converter=float)

    @sigma.validator
    def _check(self, *_: object) -> None:
        if not (0 < self.sigma < math.inf and 0 < abs(self.on - self.off) < math.inf):
            raise mg.ModelError("Gaussian noise needs two different means, and a deviation above 0")

    def corrupt(self, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(np.where(truth, self.on, self.off), self.sigma)

    def gaps(self, image: Source) -> np.ndarray:
        top = max(self.off, self.on)
        white = 1 if top <= 1 and self.sigma < 1 else 255 if top <= 255 else 65535
        if (
            isinstance(image, np.ndarray)
            and image.ndim == 2
            and image.size
            and (top <= 1 or not 0 <= image.min() <= image.max() <= 1)
        ):
            values = mg.frozen_array(image, "the image")
        else:
            values = grey(read_image(image)) * np.float32(white)
        return (((self.on + self.off) / 2 - values) * (self.on - self.off) / self.sigma**2).astype(np.float32)


Noise: TypeAlias = Flip | Gaussian
