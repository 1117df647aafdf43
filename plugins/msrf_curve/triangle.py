"""The shape of three points, and the factor that compares it with a template's.

With points as complex numbers, z = (m - (s + e) / 2) / (e - s) is the triangle's Bookstein coordinate.
Stereographic projection takes z / sqrt(0.75) to a unit 3-vector u, and the squared Procrustes distance

    0.75 |z - w|^2 / ((0.75 + |z|^2) (0.75 + |w|^2)) = (1 - u.v) / 2

is one dot product, finite when the ends meet. Three coincident points have no shape, and get the cap.

With s at 0, and the template's points at 0, M and E, the same distance is

    0.75 |E m - M e|^2 / (size(m, e) size(M, E)),    where size(m, e) = (|m|^2 + |e|^2 + |m - e|^2) / 2

This takes fewer operations for a whole table, and shows that it does not matter which corner comes first.
"""

import attrs
import numpy as np

import msrf_graph as mg

_HEIGHT = 0.75**-0.5  # makes an equilateral triangle as high as its base is long
_LARGEST = 1e150  # coordinate whose square floating point still holds

SHAPELESS = 0.5
"""The distance of any shape from three coincident points of a template."""


def shape_of(s: np.ndarray, m: np.ndarray, e: np.ndarray) -> np.ndarray:
    """The unit vectors (..., 3) of triangles of complex points, or 0 where all three coincide."""
    height = (m - (s + e) * 0.5) * _HEIGHT  # exactly 0 if the points coincide
    base = e - s
    cross = 2 * height * base.conj()
    height_squared = height.real**2 + height.imag**2
    base_squared = base.real**2 + base.imag**2
    size = height_squared + base_squared
    size = np.where(size > 0, size, 1)
    return np.stack([cross.real / size, cross.imag / size, (height_squared - base_squared) / size], axis=-1)


def distance_between(found: np.ndarray, wanted: np.ndarray, cap: float) -> np.ndarray:
    """The capped squared Procrustes distance between results of `shape_of`."""
    dot = np.einsum("...i,...i", found, wanted)
    has_shape = np.einsum("...i,...i", found, found) > 0
    return np.where(has_shape, (1 - dot) / 2, cap).clip(0, cap)


def distance_tables(middles: np.ndarray, ends: np.ndarray, templates: np.ndarray, cap: float) -> np.ndarray:
    """The capped distances (N, K, K) to templates (N, 3), for s at 0 and `middles` and `ends` (N, K)."""
    m = middles[:, :, None]
    e = ends[:, None, :]
    wanted_m, wanted_e = (templates[:, 1:] - templates[:, :1]).T[..., None, None]
    wanted_size = _size(wanted_m, wanted_e)
    scale = np.sqrt(0.75 / np.where(wanted_size > 0, wanted_size, 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        distances = _squared_gap(scale * wanted_e * m, scale * wanted_m * e) / _size(m, e)
    distances += np.where(wanted_size > 0, 0, SHAPELESS)
    return np.fmin(distances, cap)  # coincident points give NaN, and so get the cap


def _size(m: np.ndarray, e: np.ndarray) -> np.ndarray:
    return (np.abs(m) ** 2 + np.abs(e) ** 2 + _squared_gap(m, e)) / 2


def _squared_gap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a.real - b.real) ** 2 + (a.imag - b.imag) ** 2


@attrs.frozen(eq=False, repr=False)
class Triangle(mg.Factor):
    """On (s, m, e), whose states are the complex `points` (3, K): weight * min(distance to `shape`, cap)."""

    points: np.ndarray
    shape: np.ndarray
    weight: float
    cap: float

    def check(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 3 or any(len(own) < states for own, states in zip(self.points, shape)):
            raise mg.ModelError("it joins 3 variables, and needs a point for each state of each")
        if np.size(self.shape) != 3 or np.ndim(self.weight) or np.ndim(self.cap):
            raise mg.ModelError("its shape is one unit 3-vector, and its weight and cap are numbers")
        if not all(np.abs(own).max(initial=0) < _LARGEST for own in (*self.points, self.shape)):
            raise mg.ModelError(f"its points and its shape must be numbers below {_LARGEST:g}")

    def cost(self, states: np.ndarray) -> np.ndarray:
        corners = [self.points[axis][states[..., axis]] for axis in range(3)]
        return self.weight * distance_between(shape_of(*corners), self.shape, self.cap)
