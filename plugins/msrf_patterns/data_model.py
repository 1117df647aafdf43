"""The learned data model: a pixel that is on pays for the grey value around it, at each of several scales.

Level l of the input's mean pyramid is its mean over 2^l + 1 pixels square, kept at full resolution.
"""

from typing import ClassVar

import attrs
import numpy as np

import msrf_graph as mg
from msrf_patterns.observations import with_gaps

KNOTS = 18
# The 256 costs of a scale are learned at knots, with straight lines between them.
SPREAD = np.maximum(1 - np.abs(np.linspace(0, KNOTS - 1, 256) - np.arange(KNOTS)[:, None]), 0)


def data_gaps(costs: np.ndarray, greys: np.ndarray) -> np.ndarray:
    """How much more each pixel costs on than off, by the `costs` (scales, 256)."""
    return sum((own.take(level) for own, level in zip(costs, greys)), np.zeros(()))


@attrs.frozen(eq=False)
class DataTerm(mg.Factor):
    """What each pixel that is on pays, given one input. Those of all inputs share their `knots`."""

    learned: ClassVar[tuple[str, ...]] = ("knots",)

    knots: mg.Table
    greys: np.ndarray

    def _gaps(self) -> np.ndarray:
        return data_gaps(self.knots.costs @ SPREAD, self.greys)

    def cost(self, states: np.ndarray) -> np.ndarray:
        return (states * self._gaps()).sum(axis=(-2, -1))

    def expand(self, variables: np.ndarray, builder: mg.Builder) -> None:
        builder.add_tables(with_gaps(self._gaps()), variables.reshape(-1, 1))

    def counts(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        on = np.tensordot(weights, states, 1)
        seen = np.array([np.bincount(level[on != 0], on[on != 0], 256) for level in self.greys])
        return np.ravel(seen @ SPREAD.T)
