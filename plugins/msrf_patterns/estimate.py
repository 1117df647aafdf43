"""What `restore` and `complete` return."""

from typing import Self, TypeAlias

import attrs
import numpy as np

import msrf_graph as mg
from msrf_patterns.observations import Noise

Answer: TypeAlias = mg.Marginals | mg.Assignment


@attrs.frozen(eq=False)
class Estimate:
    """An image that inference gave. numpy and matplotlib take it as an array."""

    image: np.ndarray = attrs.field(repr=False)
    """p(pixel on), or the best binary image that was found."""
    backend: str
    exact: bool
    converged: bool
    _error: float | Answer = attrs.field(repr=False)  # or the answer, which measures it when it is asked
    noise: Noise | None = None
    """The noise that was given, or estimated."""
    dark: bool = False
    """Whether on was taken to be darker than off. In `image`, on is 1 either way."""

    @classmethod
    def of(cls, image: np.ndarray, answer: Answer) -> Self:
        return cls(image, answer.backend, answer.exact, answer.converged, answer)

    @property
    def error(self) -> float:
        """How far a pixel's probability may be from its true one under the model, on average over the image.

        For the best image, it is how far the energy may be above the least. The Gibbs sampler knows the error
        of its probabilities; any other is measured when it is first read, which can take many seconds.
        """
        return self._error if isinstance(self._error, float) else self._error.error

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.image, dtype, copy=copy)

    def __str__(self) -> str:
        """Such as "flips at a rate of 0.2; dark on light; solved by gibbs, approximate, error 0.001"."""
        parts = [self.noise.describe()] if self.noise else []
        if self.dark:
            parts.append("dark on light")
        return "; ".join([*parts, f"solved by {self._verdict()}"])

    def _verdict(self) -> str:
        if not isinstance(self._error, float):
            return self._error.verdict
        status = "approximate" if self.converged else "approximate, not converged"
        return f"{self.backend} in tiles, {status}, error {self._error:.2g}"
