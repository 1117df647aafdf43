"""E(x) is the sum of costs[level, pattern] over the 3x3 window of every pixel of every level."""

import itertools
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

import msrf_graph as mg
from msrf_patterns.pyramid import blocks, pattern_codes, pyramid, windows

_OUTSIDE = -1  # in place of a variable


def _costs(costs: ArrayLike) -> np.ndarray:
    return mg.frozen_array(costs, "pattern costs", infinite=True)


@attrs.frozen(eq=False, repr=False)
class Patterns(mg.Factor):
    """On one binary array node: a cost for each 3x3 pattern, at each level of its OR pyramid.

    `costs` is (levels, 512), indexed as `pattern_codes` numbers the patterns. The coarser levels are
    derived variables.
    """

    costs: np.ndarray = attrs.field(converter=_costs)

    @costs.validator
    def _check(self, _: Any, costs: np.ndarray) -> None:
        if costs.ndim != 2 or costs.shape[1] != 512 or not len(costs):
            raise mg.ModelError(f"pattern costs are shaped (levels, 512), not {costs.shape}")

    def cost(self, states: np.ndarray) -> np.ndarray:
        levels = zip(self.costs, pyramid(states, len(self.costs)))
        return np.sum([costs[pattern_codes(image)].sum(axis=(-2, -1)) for costs, image in levels], axis=0)

    def expand(self, variables: np.ndarray, builder: mg.Builder) -> None:
        if variables.ndim != 2 or (builder.states(variables) != 2).any():
            raise mg.ModelError("it needs one array node with shape (H, W) and 2 states")
        for level, costs in enumerate(self.costs):
            if level:
                coarse = blocks(variables, _OUTSIDE)
                variables = np.empty(coarse.shape[:2], np.int32)
                for region, _, inputs in _alike(coarse):
                    variables[region] = builder.derive(_any, inputs, 2).reshape(variables[region].shape)
            by_pixel = costs.reshape((2,) * 9).T  # axis i is the pixel of bit i
            for _, inside, cliques in _alike(windows(variables, _OUTSIDE)):
                builder.add(
                    mg.Table(by_pixel[tuple(slice(None) if present else 0 for present in inside)]), cliques
                )

    def __repr__(self) -> str:
        return f"Patterns({len(self.costs)} levels)"


def _any(states: np.ndarray) -> np.ndarray:
    return states.max(axis=-1)


def _alike(patches: np.ndarray) -> Iterator[tuple[tuple[slice, slice], np.ndarray, np.ndarray]]:
    """Cut patches (H, W, h, w) into the middle, sides and corners, each of which overhangs in one way.

    Yields the region, which of a patch's pixels are inside the image, and their variables (n, inside).
    """
    cuts = [itertools.pairwise(sorted({0, 1, side - 1, side})) for side in patches.shape[:2]]
    for rows, columns in itertools.product(*cuts):
        region = slice(*rows), slice(*columns)
        flat = patches[region].reshape(-1, patches[0, 0].size)
        inside = flat[0] != _OUTSIDE
        yield region, inside, flat if inside.all() else flat[:, inside]
