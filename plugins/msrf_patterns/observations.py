"""What is seen of a binary image, as a cost for each pixel: binary maps, and the kinds of noise."""

import math
from typing import TypeAlias

import attrs
import numpy as np

import msrf_graph as mg
from msrf_imaging.reading.files import Source, grey, named, read_contrast, read_samples, scaled
from msrf_imaging.reading.samples import WHITE_8_BITS, WHITE_16_BITS, Samples

_OTHER_SCALE = 16  # the scales in use are 256 times apart, and this factor is half way to the next
_GREY_BAND = (
    0.2  # of an image's range, on either side of its middle: a pixel there is neither black nor white
)
_AT_ENDS = 0.25  # of a black and white image, JPEG leaves about half at exactly those values
_ARTEFACTS = 0.05  # grey pixels that JPEG may leave, for each pixel of the rarer colour


def read_binary(source: Source, ignoring: np.ndarray | None = None) -> np.ndarray:
    """A boolean image, in which white is on. JPEG artefacts are rounded away; a grey image is refused."""
    image = grey(read_contrast(source))
    if ignoring is not None:  # whatever was painted there
        if ignoring.shape != image.shape:
            raise mg.ModelError(f"its shape is {image.shape}, and the mask's is {ignoring.shape}")
        image = np.where(ignoring, image[~ignoring].min(initial=1), image)
    white, greys = _split(image)
    if greys:
        with named(source):
            raise mg.ModelError(
                f"it must be black and white, and {greys:,} of its pixels are grey; threshold it, or for "
                "a noisy grey image give Gaussian noise"
            )
    return white


def read_binary_or_grey(source: Source) -> np.ndarray:
    """Booleans if the image is black and white. Otherwise its own values: to 255, or 65535 in 16 bits."""
    stored = read_samples(source)
    with named(source):
        values = _grey_values(
            source, stored, WHITE_16_BITS if stored.white == WHITE_16_BITS else WHITE_8_BITS
        )
    white, greys = _split(values)
    if greys or share_at_ends(values) < _AT_ENDS:
        return values
    return white


def share_at_ends(values: np.ndarray) -> float:
    """The share of the pixels that have the darkest or the lightest value."""
    return float(np.mean((values == values.min()) | (values == values.max())))


def _split(image: np.ndarray) -> tuple[np.ndarray, int]:
    """Which pixels are nearer to white, and how many are grey, if they are too many to be artefacts."""
    low = image.min()
    high = image.max()
    if low == high:
        return image > 0.5, 0
    middle = (low + high) / 2
    white = image > middle
    greys = np.count_nonzero(np.abs(image - middle) < _GREY_BAND * (high - low))
    if greys <= _ARTEFACTS * min(white.sum(), (~white).sum()):
        return white, 0
    return white, int(greys)


def _grey_values(source: Source, stored: Samples, white: int) -> np.ndarray:
    """Numbers are taken as they are. An image with a white of its own is scaled, so that this is `white`."""
    is_grey_array = isinstance(source, np.ndarray) and source.ndim == 2
    is_numbers = is_grey_array or (stored.white is None and not stored.has_opacity)
    if is_numbers and stored.values.dtype != bool:
        return stored.values.mean(axis=2, dtype=float)
    return grey(scaled(stored, stored.white or 1)) * np.float32(white)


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

    def read(self, image: Source) -> np.ndarray:
        """The values (H, W) that were seen."""
        return read_binary(image)

    def gaps_of(self, values: np.ndarray) -> np.ndarray:
        """How much more each pixel costs on than off, given its value alone."""
        odds = np.float32(math.log((1 - self.rate) / self.rate))
        return np.where(values, -odds, odds)

    def gaps(self, image: Source) -> np.ndarray:
        return self.gaps_of(self.read(image))

    def with_evidence_times(self, factor: float) -> "Flip":
        """The flips under which a pixel's gap is so many times as large."""
        return Flip(1 / (1 + (1 / self.rate - 1) ** factor))

    def describe(self) -> str:
        return f"flips at a rate of {self.rate:g}"


@attrs.frozen
class Gaussian:
    """A pixel's grey value has mean `off` or `on`, and deviation `sigma`.

    Floats, and any grey array of numbers, are taken at their values. Other images have a white of their own,
    which counts as 255, or as 65535 if a mean is above 255, or as 1 if the means and `sigma` are within 1.
    An image whose values are plainly on another scale than the means is an error.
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

    def read(self, image: Source) -> np.ndarray:
        """The values (H, W) that were seen, in the units of the means."""
        stored = read_samples(image)
        with named(image):
            values = _grey_values(image, stored, self._white(stored))
            self._check_scale(values, stored)
        return values

    def gaps_of(self, values: np.ndarray) -> np.ndarray:
        """How much more each pixel costs on than off, given its value alone."""
        middle = (self.on + self.off) / 2
        return ((middle - values) * (self.on - self.off) / self.sigma**2).astype(np.float32)

    def gaps(self, image: Source) -> np.ndarray:
        return self.gaps_of(self.read(image))

    def with_evidence_times(self, factor: float) -> "Gaussian":
        """The noise under which the means are so many times as many deviations apart."""
        return Gaussian(self.off, self.on, self.sigma / factor)

    def describe(self) -> str:
        return f"Gaussian noise with off {self.off:g}, on {self.on:g} and sigma {self.sigma:g}"

    def _white(self, stored: Samples) -> int:
        top = max(self.off, self.on)
        if top <= 1 and (self.sigma < 1 or stored.values.dtype == bool):
            return 1
        if top <= WHITE_8_BITS:
            return WHITE_8_BITS
        return WHITE_16_BITS

    def _check_scale(self, values: np.ndarray, stored: Samples) -> None:
        """Means on another scale than the image's would turn every pixel the same way."""
        expected = max(abs(self.off), abs(self.on)) + self.sigma
        sizes = np.abs(values)
        too_large = np.median(sizes) > _OTHER_SCALE * expected
        too_small = 0 < sizes.max() < expected / _OTHER_SCALE
        if stored.white == WHITE_8_BITS:  # its scale is not in doubt: it is only dark
            too_small = False
        if not (too_large or too_small):
            return
        advice = "give the image and the noise on one scale"
        if stored.white == WHITE_16_BITS and too_small:
            advice = "its white is 65,535, so to use its values as they are, save it with 8 bits or as floats"
        raise mg.ModelError(
            f"its grey values count as {values.min():.4g} to {values.max():.4g}, which is another scale than "
            f"that of the means, {self.off:g} and {self.on:g}; {advice}"
        )


Noise: TypeAlias = Flip | Gaussian
