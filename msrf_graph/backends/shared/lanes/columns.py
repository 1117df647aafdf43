"""Per-state vectors in lanes: the variables of K states are one array (K, variables), for each K in turn."""

import numpy as np

from msrf_graph.kernels import kernel, loop
from msrf_graph.kernels.interpreting import interpretable
from msrf_graph.model.field import Field


class Columns:
    """Moves per-state vectors (..., states) between the layout of `Field.unary` and that of the lanes.

    A variable of K states has state x at `first[variable] + x * strides[K]`.
    """

    def __init__(self, field: Field) -> None:
        self._offsets = field.offsets
        self.strides = np.bincount(field.cardinalities)
        """For each K, how many variables have so many states."""
        sizes = self.strides * np.arange(len(self.strides))
        self.starts = sizes.cumsum() - sizes
        """For each K, where its array starts."""
        self.first = _first_columns(field.cardinalities, self.starts)
        """(V,): where each variable's state 0 is."""
        self._arrays = [
            (int(self.starts[states]), states, int(self.strides[states]))
            for states in self.strides.nonzero()[0].tolist()
        ]

    def to_lanes(self, flat: np.ndarray) -> np.ndarray:
        vector = np.empty(flat.shape)
        self._copy(np.require(flat, float, ["C", "W"]), vector, to_lanes=True)
        return vector

    def to_flat(self, vector: np.ndarray) -> np.ndarray:
        flat = np.empty(vector.shape)
        self._copy(flat, np.ascontiguousarray(vector, float), to_lanes=False)
        return flat

    def split(self, vector: np.ndarray) -> list[np.ndarray]:
        """Views (..., K, variables), one for each K."""
        return [
            vector[..., start : start + states * count].reshape(*vector.shape[:-1], states, count)
            for start, states, count in self._arrays
        ]

    def _copy(self, flat: np.ndarray, vector: np.ndarray, to_lanes: bool) -> None:
        if flat.size:
            shape = -1, flat.shape[-1]
            _copy(
                self._offsets, self.first, self.strides, flat.reshape(shape), vector.reshape(shape), to_lanes
            )


@interpretable
@kernel
def _first_columns(cardinalities: np.ndarray, starts: np.ndarray) -> np.ndarray:
    first = np.empty(len(cardinalities), np.uint32)
    taken = np.zeros(len(starts), np.int64)
    for variable, states in enumerate(cardinalities):
        first[variable] = starts[states] + taken[states]
        taken[states] += 1
    return first


@loop
def _copy(
    offsets: np.ndarray,
    first: np.ndarray,
    strides: np.ndarray,
    flats: np.ndarray,
    vectors: np.ndarray,
    to_lanes: bool,
) -> None:
    for row in range(len(flats)):
        flat = flats[row]
        vector = vectors[row]
        for variable in range(len(first)):
            stride = np.uint64(strides[np.uint64(offsets[variable + 1] - offsets[variable])])
            place = np.uint64(first[variable])
            for entry in range(np.uint64(offsets[variable]), np.uint64(offsets[variable + 1])):
                if to_lanes:
                    vector[place] = flat[entry]
                else:
                    flat[entry] = vector[place]
                place += stride
