"""The evidence in a `PatternModel` that was learned from photographs, or from a detector's probabilities."""

from typing import ClassVar, Self

import attrs
import numpy as np
from scipy import special

import msrf_graph as mg
from msrf_imaging.reading.files import Source
from msrf_patterns.photographs.detector import Detector
from msrf_patterns.photographs.scores import Score

SWEEPS = 40


@attrs.frozen(eq=False, repr=False)
class Curves:
    """A detector of curves, how far it is trusted, and how well it did on the labelled images."""

    kind: ClassVar[str] = "curves"
    sweeps: ClassVar[int] = SWEEPS

    detector: Detector
    threshold: float
    """The log-odds above which a pixel is best called on, for F1."""
    weight: float
    """Of the log-odds, beside the pattern costs."""
    without_prior: Score
    with_prior: Score

    @property
    def takes_probabilities(self) -> bool:
        return self.detector.mix is None

    def probabilities(self, image: Source) -> np.ndarray:
        """What the evidence alone says of each pixel (H, W), with its best threshold moved to 0.5."""
        return special.expit(self.detector.log_odds(image) - self.threshold)

    def gaps(self, image: Source) -> np.ndarray:
        return self.weight * (self.threshold - self.detector.log_odds(image))

    def one_level(self) -> Self:
        return self

    def arrays(self) -> dict[str, np.ndarray]:
        return self.detector.arrays() | {
            "threshold": np.array(self.threshold),
            "weight": np.array(self.weight),
            "scores": np.array([self.without_prior, self.with_prior]),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        threshold, weight = mg.frozen_array([arrays["threshold"], arrays["weight"]], "the evidence's numbers")
        scores = mg.frozen_array(arrays["scores"], "the scores").reshape(2, 3)
        without, with_prior = (Score(float(f1), int(found), int(true)) for f1, found, true in scores)
        return cls(Detector.from_arrays(arrays), float(threshold), float(weight), without, with_prior)

    def __repr__(self) -> str:
        return f"<Curves in {'probabilities' if self.takes_probabilities else 'photographs'}>"
