"""What a model that was learned from pairs knows of its inputs."""

from typing import ClassVar, Protocol, Self

import numpy as np

from msrf_imaging.reading.files import Source


class Evidence(Protocol):
    """Turns an input image into a cost for each pixel. The pattern costs were learned on top of it."""

    kind: ClassVar[str]
    """Its name in a model's file."""
    sweeps: ClassVar[int]
    """How many `restore` needs by default: strong evidence leaves a chain little to explore."""

    def gaps(self, image: Source) -> np.ndarray:
        """How much more each pixel (H, W) costs on than off."""

    def one_level(self) -> Self:
        """The evidence that goes with the one-level model."""

    def arrays(self) -> dict[str, np.ndarray]:
        """What a model's file keeps of it."""

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        """The reverse of `arrays`."""
