"""The shape of three points, and the factor that compares it with a template's.

With points as complex numbers, z = (m - (s + e) / 2) / (e - s) is the triangle's Bookstein coordinate.
Stereographic projection takes z / sqrt(0.75) to a unit 3-vector u, and the squared Procrustes distance

    0.75 |z - w|^2 / ((0.75 + |z|^2) (0.75 + |w|^2)) = (1 - u.v) / 2

is one dot product, finite when the ends meet. Three coincident points have no shape, and get the cap.
"""

from collections.abc import Mapping

import attrs
import numpy as np

import msrf_graph as mg
from msrf_graph.kernels import exp, in_parallel, inline, kernel, log

_HEIGHT = 1 / np.sqrt(0.75)
_COEFFICIENTS = np.array([[-1, -1], [1, 0], [0, 1]])  # of s, m and e, in m - s and in e - s
_LARGE = 1 << 18  # triples from which threads repay


def shape_of(s: np.ndarray, m: np.ndarray, e: np.ndarray) -> np.ndarray:
    """The unit vectors (..., 3) of triangles of complex points, or 0 where all three coincide."""
    height, base = (m - (s + e) / 2) * _HEIGHT, e - s  # exactly 0 if the points coincide
    cross, above, below = 2 * height * base.conj(), np.abs(height) ** 2, np.abs(base) ** 2
    size = above + below
    return np.stack([cross.real, cross.imag, above - below], axis=-1) / np.where(size > 0, size, 1)[..., None]


def distance_between(found: np.ndarray, wanted: np.ndarray, cap: float) -> np.ndarray:
    """The capped squared Procrustes distance between results of `shape_of`."""
    dot, size = np.einsum("...i,...i", found, wanted), np.einsum("...i,...i", found, found)
    return np.where(size > 0, (1 - dot) / 2, cap).clip(0, cap)


@inline
def unit_vector(mx: float, my: float, ex: float, ey: float) -> tuple[float, float, float, float]:
    """`shape_of` a triangle whose s is at 0, for kernels. The fourth number is 1 if it has no shape."""
    x, y = (mx - 0.5 * ex) * _HEIGHT, (my - 0.5 * ey) * _HEIGHT
    above, below = x * x + y * y, ex * ex + ey * ey
    scale = 1 / (above + below + 1e-300)
    void = 0.0 if above + below > 0 else 1.0
    return 2 * scale * (x * ex + y * ey), 2 * scale * (y * ex - x * ey), scale * (above - below), void


@inline
def capped_distance(found: tuple[float, ...], wanted: tuple[float, ...], cap: float) -> float:
    distance = 0.5 + found[3] - 0.5 * (found[0] * wanted[0] + found[1] * wanted[1] + found[2] * wanted[2])
    return distance if distance < cap else cap


@attrs.frozen(eq=False, repr=False)
class Triangle(mg.Factor):
    """On (s, m, e), whose states are the complex `points` (3, K): weight * min(distance to `shape`, cap)."""

    points: np.ndarray
    shape: np.ndarray
    weight: float
    cap: float

    def cost(self, states: np.ndarray) -> np.ndarray:
        shapes = shape_of(*(self.points[axis][states[..., axis]] for axis in range(3)))
        return self.weight * distance_between(shapes, self.shape, self.cap)

    def reduce(
        self,
        shape: tuple[int, ...],
        incoming: Mapping[tuple[int, ...], np.ndarray],
        keep: tuple[int, ...],
        minimise: bool,
    ) -> np.ndarray:
        """Eliminate one point in K^3 time and K^2 memory, and any other from the resulting pairs."""
        if len(keep) == 3:
            return self.tabulate(shape).reshape(shape) + sum(
                _spread(costs, axes, (0, 1, 2)) for axes, costs in incoming.items()
            )
        gone = max({0, 1, 2} - set(keep))
        row, column = sorted({0, 1, 2} - {gone})
        count = shape[0]
        pairs = {sides: np.zeros((count, count)) for sides in ((row, gone), (gone, column), (row, column))}
        whole = np.empty((0, 0, 0))
        for axes, costs in incoming.items():
            if len(axes) == 3:
                whole = np.array(costs.transpose(row, gone, column), float, order="C")
            else:
                sides = next(sides for sides in pairs if set(axes) <= set(sides))
                pairs[sides] += _spread(costs, axes, sides)
        arrays = parts_of(self.points, [row, gone, column]), np.array(self.shape)
        settings = float(self.weight), float(self.cap), bool(minimise)
        before, after, result = pairs.values()
        step = count if count**3 < _LARGE else -(-count // 8)
        in_parallel(
            lambda first: eliminate(
                *arrays, *settings, before, after, whole, result, first, min(first + step, count)
            ),
            range(0, count, step),
        )
        others = tuple(place for place, axis in enumerate((row, column)) if axis not in keep)
        if not others or minimise:
            return result.min(axis=others)
        return -np.logaddexp.reduce(-result, axis=others)


def parts_of(points: np.ndarray, order: list[int]) -> np.ndarray:
    """From candidates (..., 3, K), what `eliminate` takes (..., 3, 4, K), with the corners in this order."""
    parts = _COEFFICIENTS[order, :, None] * points[..., order, None, :]
    return np.ascontiguousarray(np.concatenate([parts.real, parts.imag], axis=-2))


def _spread(costs: np.ndarray, axes: tuple[int, ...], onto: tuple[int, ...]) -> np.ndarray:
    """A view of costs on ascending `axes` that broadcasts over the axes `onto`, in that order."""
    present = [axes.index(axis) for axis in onto if axis in axes]
    return np.asarray(costs).transpose(present)[tuple(slice(None) if axis in axes else None for axis in onto)]


@kernel
def eliminate(
    parts: np.ndarray,
    shape: np.ndarray,
    weight: float,
    cap: float,
    minimise: bool,
    before: np.ndarray,
    after: np.ndarray,
    whole: np.ndarray,
    result: np.ndarray,
    first: int,
    last: int,
) -> None:
    """result[a, c] += (soft) min over b of cost(a, b, c) + before[a, b] + after[b, c] + whole[a, b, c].

    `parts` (3, 4, K) has, for a, b and c, the point's part of the x of m - s and of e - s, and
    then of their y. Rows first..last-1 are done. `whole` may be empty.
    """
    count = len(result)
    low, mass, costs = np.empty(count), np.empty(count), np.empty(count)
    hx, bx, hy, by = parts[2, 0], parts[2, 1], parts[2, 2], parts[2, 3]
    wanted = shape[0], shape[1], shape[2]
    for a in range(first, last):
        low[:], mass[:] = np.inf, 0.0
        for b in range(count):
            if before[a, b] == np.inf:
                continue
            hx0, bx0 = parts[0, 0, a] + parts[1, 0, b], parts[0, 1, a] + parts[1, 1, b]
            hy0, by0 = parts[0, 2, a] + parts[1, 2, b], parts[0, 3, a] + parts[1, 3, b]
            known, later = before[a, b], after[b]
            for c in range(count):
                found = unit_vector(hx0 + hx[c], hy0 + hy[c], bx0 + bx[c], by0 + by[c])
                costs[c] = weight * capped_distance(found, wanted, cap) + known + later[c]
            if len(whole):
                for c in range(count):
                    costs[c] += whole[a, b, c]
            if not minimise:
                for c in range(count):  # mass is relative to the least cost so far
                    ratio = exp(-abs(costs[c] - low[c]))
                    mass[c] = mass[c] * ratio + 1 if costs[c] < low[c] else mass[c] + ratio
            for c in range(count):
                low[c] = costs[c] if costs[c] < low[c] else low[c]
        for c in range(count):
            result[a, c] += low[c] if minimise else low[c] - log(mass[c])
