"""The evidence in files of format 1: a pixel that is on pays for the grey value around it, at four scales.

Level l of the input's mean pyramid is its mean over 2^l + 1 pixels square, kept at full resolution.
"""

from typing import ClassVar, Self

import attrs
import numpy as np
from scipy import ndimage

import msrf_graph as mg
from msrf_imaging.reading.files import Source, grey, read_photograph

SCALES = 4


def mean_pyramid(source: Source) -> np.ndarray:
    """Grey values (scales, H, W) from 0 to 255."""
    image = grey(read_photograph(source)) * 255
    means = [image, *(ndimage.uniform_filter(image, 2**level + 1) for level in range(1, SCALES))]
    return np.round(means).astype(np.uint8)


def _costs(costs: np.ndarray) -> np.ndarray:
    return mg.frozen_array(costs, "the data costs").reshape(SCALES, 256)


@attrs.frozen(eq=False)
class GreyLevels:
    """The cost (scales, 256) of each grey value, under the whole model and under its one-level version."""

    kind: ClassVar[str] = "grey levels"
    sweeps: ClassVar[int] = 2000

    data: np.ndarray = attrs.field(converter=_costs)
    single_data: np.ndarray = attrs.field(converter=_costs)

    def gaps(self, image: Source) -> np.ndarray:
        return np.sum([costs.take(greys) for costs, greys in zip(self.data, mean_pyramid(image))], axis=0)

    def one_level(self) -> Self:
        return attrs.evolve(self, data=self.single_data)

    def arrays(self) -> dict[str, np.ndarray]:
        return attrs.asdict(self)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        return cls(arrays["data"], arrays["single_data"])
