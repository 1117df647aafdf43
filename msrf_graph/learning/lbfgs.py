"""Minimises a smooth loss plus l1 * |w|, by L-BFGS (Nocedal, 1980) within orthants (Andrew and Gao, 2007).

Each step goes along -H g, where g is the slope and H estimates the inverse of the curvature from the last few
steps. With an L1 penalty, g is the steepest slope on either side of a kink, and a step stops each parameter
at 0 rather than let it change sign.

scipy's L-BFGS-B has no L1 penalty and no preconditioner, and its own work outweighs a gradient at a million
parameters.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import get_blas_funcs

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
Preconditioner = Callable[[np.ndarray], np.ndarray]

_REMEMBERED = 10  # steps
_MANY_PARAMETERS = 100_000  # from which steps are remembered in float32, to halve the time and the memory
_ENOUGH = 1e-4  # of the decrease that the slope promises (Armijo's rule)
_MOST_TRIES = 30  # of ever shorter steps. The last is too short for floating point to see
_LEAST_SHRINK = 0.1  # the next try is between these two shares of the last one's length
_MOST_SHRINK = 0.5
_CURVED = 1e-10  # the least cosine between a step and its change of slope, for the step to be remembered


class Point(NamedTuple):
    parameters: np.ndarray
    value: float  # with the L1 penalty
    gradient: np.ndarray  # of the smooth loss


class Iterate(NamedTuple):
    point: Point
    expected_gain: float
    """What the next step would gain, if H were right. It is 0 at a minimum."""


class _Step(NamedTuple):
    moved: np.ndarray
    turned: np.ndarray  # the change of the gradient
    curvature: float  # moved . turned


def iterates(
    loss: Loss, start: np.ndarray, l1: np.ndarray | None, precondition: Preconditioner
) -> Iterator[Iterate]:
    """The start, and then each point in turn. It ends when no step lowers the loss.

    `l1` has a penalty for each parameter. `precondition` multiplies a gradient by a first guess at H.
    """

    def point_at(parameters: np.ndarray) -> Point:
        value, gradient = loss(parameters)
        return Point(parameters, value if l1 is None else value + l1 @ np.abs(parameters), gradient)

    kinked = l1 is not None
    precision = np.float32 if len(start) >= _MANY_PARAMETERS else np.float64
    steps: deque[_Step] = deque(maxlen=_REMEMBERED)
    point: Point | None = point_at(start)
    while point is not None:
        slope = point.gradient if l1 is None else _steepest_slope(point, l1)
        direction = -_times_inverse_curvature(slope.astype(precision), steps, precondition).astype(float)
        yield Iterate(point, -float(slope @ direction) / 2)
        before = point
        point = _line_search(point_at, before, slope, direction, kinked)
        if point is not None:
            _remember(steps, before, point, kinked, precision)
        elif steps:  # they may have misled
            steps.clear()
            point = before


def _steepest_slope(point: Point, l1: np.ndarray) -> np.ndarray:
    """At 0 the penalty has every slope from -l1 to l1, and takes the one that best cancels the gradient."""
    at_zero = -np.clip(point.gradient, -l1, l1)
    return point.gradient + np.where(point.parameters == 0, at_zero, l1 * np.sign(point.parameters))


def _times_inverse_curvature(
    slope: np.ndarray, steps: deque[_Step], precondition: Preconditioner
) -> np.ndarray:
    """H times the slope, by the two-loop recursion. It overwrites the slope."""
    add = get_blas_funcs("axpy", [slope])  # add(x, y, a=) is y += a * x, in one pass
    shares = []
    for moved, turned, curvature in reversed(steps):
        shares.append(float(moved @ slope) / curvature)
        slope = add(turned, slope, a=-shares[-1])
    product = precondition(slope)
    if steps:
        _, turned, curvature = steps[-1]
        product *= curvature / float(turned @ precondition(turned))
    for (moved, turned, curvature), share in zip(steps, reversed(shares)):
        product = add(moved, product, a=share - float(turned @ product) / curvature)
    return product


def _line_search(
    point_at: Callable[[np.ndarray], Point],
    start: Point,
    slope: np.ndarray,
    direction: np.ndarray,
    kinked: bool,
) -> Point | None:
    """The whole step or, if that does not lower the loss enough, a shorter one."""
    if kinked:
        orthant = np.sign(np.where(start.parameters == 0, -slope, start.parameters))
    length = 1.0
    for _ in range(_MOST_TRIES):
        parameters = start.parameters + length * direction
        promised = -length * float(slope @ direction)
        if kinked:
            parameters *= parameters * orthant > 0  # a mask, which stops those that would change sign at 0
            promised = float(slope @ (start.parameters - parameters))
        if start.value - abs(promised) == start.value:
            return None
        point = point_at(parameters)
        gained = start.value - point.value
        if gained >= _ENOUGH * promised > 0:
            return point
        shrink = _MOST_SHRINK
        if promised > gained:
            shrink = promised / (promised - gained) / 2  # to the bottom of the parabola through what is known
        length *= min(max(shrink, _LEAST_SHRINK), _MOST_SHRINK)
    return None


def _remember(steps: deque[_Step], before: Point, after: Point, kinked: bool, precision: type) -> None:
    """The parameters that an L1 penalty holds at 0 are no part of the step."""
    moved = np.subtract(after.parameters, before.parameters, out=np.empty(len(after.parameters), precision))
    turned = np.subtract(after.gradient, before.gradient, out=np.empty_like(moved))
    if kinked:
        turned *= moved != 0
    curvature = float(moved @ turned)
    if curvature > _CURVED * np.linalg.norm(moved) * np.linalg.norm(turned):
        steps.append(_Step(moved, turned, curvature))
