"""A pair factor between the 4-neighbours of an image."""

from typing import Any, ClassVar

import attrs
import numpy as np

from msrf_graph.errors import ModelError
from msrf_graph.model.builder import Builder
from msrf_graph.model.factor import Factor, frozen_array
from msrf_graph.model.graph import not_a_factor

_UNWEIGHTED = np.ones(()), np.ones(())


def _weights(weights: Any) -> tuple[np.ndarray, ...] | None:
    if weights is None:
        return None
    if not hasattr(weights, "__len__") or len(weights) != 2:
        raise ModelError("a Grid's weights are a pair of arrays: (down, right)")
    return tuple(frozen_array(side, "a Grid's weights") for side in weights)


@attrs.frozen(eq=False)
class Grid(Factor):
    """Puts a pair factor on each (pixel, pixel below) and (pixel, pixel to the right) of an array node.

    `weights=(down, right)`, shaped (H - 1, W) and (H, W - 1), multiply each edge's cost. A weight of 0
    removes the edge.

    Examples
    --------
    >>> import msrf_graph as mg
    >>> float(Grid(mg.Potts(2.0)).cost(np.array([[0, 0], [0, 1]])))
    4.0
    """

    learned: ClassVar[tuple[str, ...]] = ("pair_factor",)

    pair_factor: Factor = attrs.field()
    weights: tuple[np.ndarray, ...] | None = attrs.field(default=None, converter=_weights, repr=False)

    @pair_factor.validator
    def _is_factor(self, _: Any, value: Any) -> None:
        if not isinstance(value, Factor):
            raise ModelError(f"in mg.Grid, {not_a_factor(value)}")

    def cost(self, states: np.ndarray) -> np.ndarray:
        sides = [
            (np.where(weights == 0, 0, self.pair_factor.cost(pairs)) * weights).sum(axis=(-2, -1))
            for pairs, weights in zip(_neighbours(states), self.weights or _UNWEIGHTED)
        ]
        return sides[0] + sides[1]

    def counts(self, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sides = [
            self.pair_factor.counts(
                pairs.reshape(-1, 2), np.broadcast_to(weights[:, None, None] * own, pairs.shape[:-1]).ravel()
            )
            for pairs, own in zip(_neighbours(states), self.weights or _UNWEIGHTED)
        ]
        return sides[0] + sides[1]

    def expand(self, variables: np.ndarray, builder: Builder) -> None:
        if variables.ndim != 2:
            raise ModelError("it needs one array node of shape (H, W)")
        for side, pairs, weights in zip(
            ("down", "right"), _neighbours(variables), self.weights or _UNWEIGHTED
        ):
            if weights.ndim and weights.shape != pairs.shape[:2]:
                raise ModelError(f"its '{side}' weights have shape {weights.shape}, not {pairs.shape[:2]}")
            builder.add(self.pair_factor, pairs.reshape(-1, 2), weights.ravel())


def _neighbours(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertical pairs (..., H - 1, W, 2) and the horizontal pairs (..., H, W - 1, 2)."""
    return (
        np.stack([image[..., :-1, :], image[..., 1:, :]], axis=-1),
        np.stack([image[..., :-1], image[..., 1:]], axis=-1),
    )
