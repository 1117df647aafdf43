"""The append operator on distributions (Eq. 5): p(i, x) = p(Y_i = x) / k for k variables."""

import numbers
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

import msrf_graph as mg


def _weights(values: ArrayLike, what: str) -> np.ndarray:
    array = mg.frozen_array(values, what)
    if array.ndim != 1 or not len(array) or array.min() < 0:
        raise mg.ModelError(f"{what} must be a vector of one or more numbers, none negative")
    return array


def _normalised(weights: np.ndarray) -> np.ndarray:
    scaled = weights / weights.max()  # first, or the sum of very large weights would overflow
    return scaled / scaled.sum()


def append(*distributions: ArrayLike) -> np.ndarray:
    """The distribution of the appended variable: the parts end to end, each holding 1/k of the mass.

    Parts may differ in size, and are normalised first. The operator is not associative.

    Examples
    --------
    >>> append([0.2, 0.8], [0.5, 0.25, 0.25])
    array([0.1  , 0.4  , 0.25 , 0.125, 0.125])
    """
    if not distributions:
        raise mg.ModelError("append needs at least one distribution")
    parts = [_weights(part, f"distribution {index}") for index, part in enumerate(distributions)]
    for index, part in enumerate(parts):
        if not part.any():
            raise mg.ModelError(f"distribution {index} has no mass")
    return np.concatenate([_normalised(part) for part in parts]) / len(parts)


def split(p: ArrayLike, sizes: Iterable[int]) -> list[np.ndarray]:
    """The parts of an appended distribution, each renormalised. A part with no mass becomes uniform.

    Examples
    --------
    >>> split([0.1, 0.6, 0.1, 0, 0.1, 0.1], [3, 3])
    [array([0.125, 0.75 , 0.125]), array([0. , 0.5, 0.5])]
    """
    whole = _weights(p, "p")
    counts = list(sizes)
    positive = all(isinstance(count, numbers.Integral) and count > 0 for count in counts)
    if not positive or sum(counts) != len(whole):
        raise mg.ModelError(f"the sizes {counts} must be positive whole numbers that add up to {len(whole)}")
    parts = np.split(whole, np.cumsum(counts)[:-1])
    return [_normalised(part) if part.any() else np.full(len(part), 1 / len(part)) for part in parts]
